"""Package caches in the sandbox: commands have what the user has downloaded, and cannot change it."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from crew import paths
from crew.text import mask
from crew.workspace.checkout import Checkout
from crew.workspace.disk import is_plain, locked, write_whole
from crew.workspace.sandbox import bubblewrap, tool_settings
from crew.workspace.sandbox.rules import Bind, Overlay, Rule
from crew.workspace.worktrees import python_env
from crew.workspace.worktrees.toolchains import TOOLCHAINS, Cache, in_use

_ARCHIVES = (".zip", ".crate", ".jar", ".aar", ".pom", ".tgz", ".gz")
_NPM_SECRET = re.compile(r"^.*(_auth|_password|token|\bkey\b).*$", re.IGNORECASE | re.MULTILINE)
_MAVEN_SECRET = re.compile(r"<!--.*?-->|<(servers|properties|password|passphrase)\b.*?</\1\s*>", re.DOTALL)


def package_caches(origin: Path) -> Path:
    """Each project has its own, so that an agent in one cannot spoil the packages of another."""
    return paths.cache_home().resolve() / "packages" / paths.project_state(origin).name


def _users(cache: Cache, origin: Path) -> Path | None:
    named = [os.environ.get(cache.variable, ""), *map(os.path.expandvars, cache.defaults)] if cache.defaults else []
    folder = next((path for path in map(os.path.expanduser, named) if os.path.isabs(path)), None)
    if not folder or not os.path.isdir(folder):
        return None
    real = Path(folder).resolve()
    overlaps = real.is_relative_to(origin) or any(path.is_relative_to(real) for path in (origin, paths.cache_home()))
    return None if overlaps else real


@cache
def _seed(users: Path, own: Path, parts: tuple[str, ...]) -> None:
    """Adds what `own` lacks of the user's downloads: a link to each archive, and a copy of each index file."""
    for above, _, names in (entry for part in parts for entry in os.walk(own / part)):
        for link in (Path(above, name) for name in names):
            if not link.exists() and is_plain(own, link.parent):  # The user has cleaned their cache.
                link.unlink(missing_ok=True)
    files = [(str(users), [part]) for part in parts if (users / part).is_file()]
    for above, names in (*files, *((above, names) for part in parts for above, _, names in os.walk(users / part))):
        folder = Path(above).relative_to(users)
        with suppress(OSError):
            if not is_plain(own, folder):
                continue
            (own / folder).mkdir(parents=True, exist_ok=True)
            for name in set(names) - set(os.listdir(own / folder)):
                if name.endswith((*_ARCHIVES, "config.toml")) and "SNAPSHOT" not in name:
                    (own / folder / name).symlink_to(f"{above}/{name}")
                elif not name.endswith((".lock", ".lck")):
                    with open(f"{above}/{name}", "rb") as source, (own / folder / name).open("xb") as target:
                        shutil.copyfileobj(source, target)
                        os.fchmod(target.fileno(), os.fstat(source.fileno()).st_mode & 0o777)


class Caches:
    """Where the system can, each cache that the project uses is overlaid at its own path. Else the project has its own,
    which starts with the user's downloads."""

    def __init__(self, checkout: Checkout, manifests: Sequence[str], temp: Path, inside: Path, mounts: bool) -> None:
        self._checkout, self._temp, self._inside, self._mounts = checkout, temp, inside, mounts
        self.folder = package_caches(checkout.origin)
        shared = self.folder / "shared"
        shared.mkdir(parents=True, exist_ok=True)
        self.rules: dict[Path, Rule] = {shared: "write"}
        self._variables = {each.variable: str(shared / each.name) for tool in TOOLCHAINS for each in tool.caches}
        self._variables |= {"XDG_CACHE_HOME": str(shared / "xdg")} | dict.fromkeys(
            ("TMPDIR", "TMP", "TEMP", "CLAUDE_CODE_TMPDIR"), str(inside)
        )
        for each in (each for toolchain in in_use(manifests) for each in toolchain.caches):
            if users := _users(each, checkout.origin):
                self._share(each, users)
        environments = python_env.poetry_environments(checkout.origin, manifests) if not checkout.number else {}
        self.installed = list(environments.values())
        """The project's packages that lie outside it."""
        if environments:
            self._variables["POETRY_VIRTUALENVS_PATH"] = str(python_env.poetry_home())
        self.named: list[Path] = []
        """What the settings of npm and Maven name."""
        self._pnpm_store()
        self._registry_settings()

    def _share(self, each: Cache, users: Path) -> None:
        owner = users.stat()
        if (
            self._mounts
            and (owner.st_uid, owner.st_gid) == (os.geteuid(), os.getegid())
            and bubblewrap.can_overlay(self.folder)
        ):
            # Each worktree has its own layer: file locks do not reach from one mount to another.
            layer = self.folder / "layers" / str(self._checkout.number) / each.name
            layer.mkdir(parents=True, exist_ok=True)
            self.rules[users] = Overlay(users, layer)
            self._variables[each.variable] = str(users)
        elif each.downloads and is_plain(self.folder, f"shared/{each.name}"):
            self.rules[users] = "read"
            with locked(self.folder / "seed.lock"):
                _seed(users, self.folder / "shared" / each.name, each.downloads)

    def _pnpm_store(self) -> None:
        """pnpm refuses a node_modules that came from another store, so crew's is shown in the place of the user's."""
        store, root = self.folder / "pnpm", self._checkout.path
        store.mkdir(exist_ok=True)
        self.rules[store] = "write"
        record = self._checkout.origin / "node_modules/.modules.yaml"
        text = record.read_text(errors="replace") if record.is_file() and self._mounts else ""
        found = re.search(r"""storeDir"?: ["']?(/.*pnpm.*)/v\d+""", text)
        if found and os.path.isdir(found[1]) and not root.is_relative_to(found[1]):
            self.rules[Path(found[1]).resolve()] = Bind(store, writable=True)
            store = Path(found[1])
        self._variables["pnpm_config_store_dir"] = str(store)

    def _registry_settings(self) -> None:
        """Which registry to use, from files that are hidden because they also hold tokens."""
        npmrc, maven = Path.home() / ".npmrc", Path.home() / ".m2/settings.xml"
        if npmrc.is_file() and "NPM_CONFIG_USERCONFIG" not in map(str.upper, os.environ):
            text = _NPM_SECRET.sub("", tool_settings.CREDENTIALS.sub("", npmrc.read_text(errors="replace")))
            (self._temp / ".npmrc").write_text(text)
            self.named += tool_settings.named_in(text)
            self._variables["npm_config_userconfig"] = str(self._inside / ".npmrc")
        if maven.is_file():  # Not in the temp folder, where a command could swap it for a link before it is mounted.
            copy = self.folder / "maven-settings.xml"
            write_whole(copy, text := mask(_MAVEN_SECRET.sub("", maven.read_text(errors="replace"))))
            self.named += tool_settings.named_in(text)
            self.rules |= {maven.resolve(): Bind(copy, writable=False)} if self._mounts else {copy: "read"}
            self._variables |= {} if self._mounts else {"MAVEN_ARGS": f"--settings {copy}"}

    def variables(self, base: Mapping[str, str], *, writes: bool) -> dict[str, str]:
        """Points tools at the only places, outside the workspace, that they can write."""
        replaced = {name.upper() for name in (*self._variables, "CARGO_TARGET_DIR", "PYTHONPYCACHEPREFIX")}
        env = {name: value for name, value in base.items() if name.upper() not in replaced} | self._variables
        if self._inside == self._temp:  # On a Mac. Seatbelt does not know Java's IPv6 form of 127.0.0.1 as localhost.
            java = f'-Djava.net.preferIPv4Stack=true "-Djava.io.tmpdir={self._temp}"'
            env |= {"TMPPREFIX": f"{self._temp}/zsh", "JAVA_TOOL_OPTIONS": f"{java} {env.get('JAVA_TOOL_OPTIONS', '')}"}
        browsers = Path(base.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ms-playwright"
        if browsers.is_dir():
            env.setdefault("PLAYWRIGHT_BROWSERS_PATH", str(browsers))
        if any((self._checkout.path / name).exists() for name in ("pnpm-lock.yaml", "pnpm-workspace.yaml")):
            env["npm_config_store_dir"] = env["pnpm_config_store_dir"]  # For pnpm 10 and older. npm warns of it.
        known = defaultdict(str, env, temp=str(self._inside))
        for toolchain in TOOLCHAINS:
            templates = {**toolchain.variables, **({} if writes else toolchain.read_only)}
            env |= {name: template.format_map(known).strip() for name, template in templates.items()}
        return env
