"""What one task's commands may see and write, and the folders that the sandbox needs for it."""

import fcntl
import os
import pwd
import re
import stat
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from crew import paths
from crew.config.settings import Settings
from crew.workspace import sandbox
from crew.workspace.checkout import Checkout
from crew.workspace.disk import is_plain, remove, try_lock
from crew.workspace.sandbox.rules import TMP, Access, Rules
from crew.workspace.worktrees.missing import not_copied
from crew.workspace.worktrees.provision import extra_packages
from crew.workspace.worktrees.tree_scan import scan_tree, untracked

_IN_HOME = """
.ssh .gnupg .aws .azure .kube .docker .oci .password-store .netrc .git-credentials .npmrc .yarnrc.yml .pypirc .pgpass
.my.cnf .vault-token .s3cfg .boto .env .terraform.d/credentials.tfrc.json .terraformrc .cargo/credentials
.cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties .cache/huggingface/token
.bash_history .zsh_history .python_history .psql_history .mozilla .1password .colima .orbstack .lima .rd
.git-credential-cache .cache/git/credential .claude .claude.json .claude.json.backup .codex .gemini .qwen .copilot
Library/Keychains Library/Cookies Library/Safari
""".split()  # noqa: SIM905
_IN_CONFIG = """
gh hub glab-cli gcloud git/credentials op rclone doctl sops containers/auth.json pypoetry/auth.toml github-copilot
opencode goose claude anthropic google-chrome chromium BraveSoftware
""".split()  # noqa: SIM905
_IN_DATA = ("opencode", "keyrings", "uv/credentials", "fish/fish_history")
_IN_RUN = """
user secrets docker.sock docker containerd podman crio dbus systemd/private libvirt snapd.socket screen WSL
""".split()  # noqa: SIM905
_NAMED_BY = """
SSH_AUTH_SOCK DOCKER_HOST DOCKER_CONFIG KUBECONFIG GNUPGHOME GH_CONFIG_DIR CLAUDE_CONFIG_DIR CODEX_HOME CLOUDSDK_CONFIG
GOOGLE_APPLICATION_CREDENTIALS AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE XDG_RUNTIME_DIR XAUTHORITY
""".split()  # noqa: SIM905
_UNDER_TMP = re.compile(rf"(?<![\w.-]){TMP}/(?!ssh-|tmux-|\.X11-unix)([^/:\0]+)")
_NPM_SECRET = re.compile(r"^.*(_auth|_password|token|\bkey\b).*$", re.IGNORECASE | re.MULTILINE)
MAX_SECRETS = 500
_CACHES = {
    "XDG_CACHE_HOME": "xdg",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "npm_config_cache": "npm",
    "YARN_GLOBAL_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "GOMODCACHE": "go/pkg/mod",
    "GOPATH": "go",
    "GOCACHE": "go-build",
    "GRADLE_USER_HOME": "gradle",
}


def package_caches(origin: Path) -> Path:
    """Each project has its own, so that an agent in one cannot spoil the packages of another."""
    return paths.cache_home().resolve() / "packages" / paths.project_state(origin).name


def _redirect_caches(base: dict[str, str], caches: Path, temp: Path) -> dict[str, str]:
    """Points tools at the only places, outside the workspace, that they can write."""
    replaced = {name.upper() for name in (*_CACHES, "CARGO_TARGET_DIR", "PYTHONPYCACHEPREFIX")}
    env = {name: value for name, value in base.items() if name.upper() not in replaced}
    browsers = Path(base.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ms-playwright"
    if browsers.is_dir():
        env.setdefault("PLAYWRIGHT_BROWSERS_PATH", str(browsers))
    env |= {name: str(caches / folder) for name, folder in _CACHES.items()}
    return env | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp)) | {"UV_LINK_MODE": "copy"}


def _credentials(settings: Settings) -> Iterator[Path]:
    homes = {Path.home()}
    with suppress(KeyError):
        homes.add(Path(pwd.getpwuid(os.getuid()).pw_dir))
    for home in homes:
        yield from (home / name for name in _IN_HOME)
        for variable, default, names in (("CONFIG", ".config", _IN_CONFIG), ("DATA", ".local/share", _IN_DATA)):
            for base in {home / default, Path(os.environ.get(f"XDG_{variable}_HOME") or home / default)}:
                yield from (base / name for name in names)
    yield from (Path(base, name) for base in ("/run", "/var/run") for name in _IN_RUN)
    for env in (os.environ, *(provider.env for provider in settings.providers.values())):
        named = [Path(part) for name in _NAMED_BY for part in env.get(name, "").removeprefix("unix://").split(":")]
        yield from (path for path in named if path.is_absolute() and path not in (*homes, TMP, Path("/")))
    if settings.workers.tls and settings.workers.tls.key:
        yield Path(settings.workers.tls.key).expanduser()
    yield from (paths.state_home(), paths.config_home(), paths.cache_home())


def _secret_files(origin: Path, settings: Settings) -> list[Path]:
    """Those that `workspace.copy` names stay visible: the user has said that commands need them."""
    files = [origin / name for name in not_copied(origin, scan_tree(origin).secrets, settings.workspace.copy_)]
    real = [Path(os.path.realpath(file)) for file in files if file.is_file()]
    inside = [str(file.relative_to(origin)) for file in real if file.is_relative_to(origin)]
    hidden = [origin / name for name in untracked(origin, inside)]
    return [*hidden, *(file for file in real if not file.is_relative_to(origin))][:MAX_SECRETS]


def _git_dir(root: Path) -> Path:
    link = root / ".git"
    return (root / link.read_text().removeprefix("gitdir:").strip()).resolve() if link.is_file() else link


def _kept_from_tmp(texts: Iterable[object]) -> dict[Path, Access]:
    """/tmp is private. Folders of the real one that these texts mention, such as the project, are shown in it."""
    found = set(_UNDER_TMP.findall("\0".join(map(str, texts))))
    tops = {TMP / name for whole in found for name in (whole, re.split(r"""[\s"';]""", whole)[0]) if name.strip(".")}
    return {top: "read" for top in tops if os.path.isdir(top) and not top.is_symlink()}


@contextmanager
def _shared_lock(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _private_temp() -> Iterator[Path]:
    parent = paths.cache_home().resolve() / "tmp"
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for other in parent.iterdir():  # Left by a crew that was killed.
        with suppress(OSError), _shared_lock(other) as descriptor:
            if time.time() - other.stat().st_mtime > 60 and try_lock(descriptor):
                remove(other)
    folder = Path(tempfile.mkdtemp(prefix="", dir=parent))
    with _shared_lock(folder):
        try:
            yield folder
        finally:
            with suppress(OSError):
                remove(folder)


@contextmanager
def _placeholder(folder: Path) -> Iterator[None]:
    """Only what exists can be mounted read-only. An empty folder, which git does not show, is there for as long as
    some sandbox needs it. Its sticky bit says that crew made it."""
    with ExitStack() as stack:
        for _ in range(5):  # Another sandbox may be removing it just now.
            with suppress(OSError):
                folder.mkdir(0o1755, exist_ok=True)
                descriptor = stack.enter_context(_shared_lock(folder))
                if os.path.samestat(os.fstat(descriptor), folder.stat()):
                    stack.callback(_remove_placeholder, folder, descriptor)
                    break
        yield


def _remove_placeholder(folder: Path, descriptor: int) -> None:
    with suppress(OSError):
        if os.fstat(descriptor).st_mode & stat.S_ISVTX and try_lock(descriptor):
            folder.rmdir()


class Policy:
    """Made off the event loop, before a task's first confined command: a secret-looking file that a command makes
    later is its own."""

    def __init__(self, checkout: Checkout, settings: Settings, readable: Sequence[Path], writes: bool) -> None:
        root = self._root = checkout.path
        self._checkout = checkout
        self._caches = package_caches(checkout.origin)
        for name in ("shared", "pnpm"):
            (self._caches / name).mkdir(parents=True, exist_ok=True)
        hidden = {Path(os.path.realpath(path)) for path in _credentials(settings) if os.path.exists(path)}
        programs = [Path(entry).resolve() for entry in os.get_exec_path() if not entry.startswith(str(checkout.origin))]
        shown = [
            *(folder for folder in programs if not hidden.isdisjoint(folder.parents)),
            *(path.resolve() for path in (*readable, paths.config_home() / "skills", checkout.origin)),
            _git_dir(root),
        ]
        needed = [root, *shown, *programs, _git_dir(checkout.origin), sys.prefix, sys.base_prefix, __file__]
        self._rules = _kept_from_tmp([*needed, *os.environ.values()])
        self._rules |= dict.fromkeys([*hidden, *_secret_files(checkout.origin, settings)], "hide")
        self._rules |= {path: "read" for path in shown if not path.is_relative_to(root)}
        self._rules |= {self._caches / "shared": "write", self._caches / "pnpm": "write"}
        self._repositories = [".git", *scan_tree(root).git[:MAX_SECRETS]]
        self._pnpm_store = self._users_pnpm_store()
        self._stack = ExitStack()
        self._temp = self._stack.enter_context(_private_temp())
        self._temp_inside = self._temp if sandbox.MACOS else TMP
        if writes and not sandbox.MACOS:
            self._stack.enter_context(_placeholder(root / ".crew"))
        self._variables = self._registry_settings()

    def close(self) -> None:
        self._stack.close()

    def _users_pnpm_store(self) -> Path | None:
        """pnpm refuses a node_modules that came from another store, so crew's is shown in the place of the user's."""
        record = self._checkout.origin / "node_modules/.modules.yaml"
        text = record.read_text(errors="replace") if record.is_file() and not sandbox.MACOS else ""
        found = re.search(r"""storeDir"?: ["']?(/.*pnpm.*)/v\d+""", text)
        usable = found and os.path.isdir(found[1]) and not self._root.is_relative_to(found[1])
        return Path(found[1]) if found and usable else None

    def _registry_settings(self) -> dict[str, str]:
        """Which registry to use, from files that are hidden or out of the tool's sight."""
        cargo = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo") / "config.toml"
        if cargo.exists() and is_plain(self._caches, "shared/cargo"):
            with suppress(OSError):
                (self._caches / "shared/cargo").mkdir(exist_ok=True)
                (self._caches / "shared/cargo/config.toml").symlink_to(cargo)
        npmrc = Path.home() / ".npmrc"
        if not npmrc.is_file() or "NPM_CONFIG_USERCONFIG" in map(str.upper, os.environ):
            return {}
        (self._temp / ".npmrc").write_text(_NPM_SECRET.sub("", npmrc.read_text(errors="replace")))
        return {"npm_config_userconfig": str(self._temp_inside / ".npmrc")}

    def variables(self, base: dict[str, str]) -> dict[str, str]:
        env = _redirect_caches(base, self._caches / "shared", self._temp_inside) | self._variables
        store = str(self._pnpm_store or self._caches / "pnpm")
        if any((self._root / name).exists() for name in ("pnpm-lock.yaml", "pnpm-workspace.yaml")):
            env["npm_config_store_dir"] = store  # For pnpm 10 and older. npm warns of it.
        return env | {"pnpm_config_store_dir": store}

    def prefix(self, *, writes: bool, extra: Rules, mentioned: Iterable[str] = ()) -> list[str]:
        root = self._root
        rules = _kept_from_tmp(mentioned) | self._rules
        rules[root] = "write" if writes else "read"
        if not self._checkout.is_users:
            rules[extra_packages(self._checkout)] = rules[root]
        if writes:
            guarded: dict[str, Access] = dict.fromkeys([*self._repositories, ".crew/config.yaml"], "read")
            # A mount of its own also keeps the folder from being renamed.
            guarded[".crew"] = "write" if (root / ".crew/config.yaml").is_file() else "read"
            # A rule for a link would apply to wherever an agent made it lead.
            rules |= {root / name: access for name, access in guarded.items() if is_plain(root, name)}
        rules |= {path.resolve(): access for path, access in extra.items()}
        swaps: Mapping[Path, Path] = {self._pnpm_store: self._caches / "pnpm"} if self._pnpm_store else {}
        return sandbox.prefix(rules, self._temp, root, swaps)
