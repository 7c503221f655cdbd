"""The files and sockets that stay hidden where the folder around them is shown."""

import os
from collections.abc import Iterator
from pathlib import Path

from crew import paths
from crew.config.settings import Settings
from crew.workspace.sandbox import visible
from crew.workspace.sandbox.rules import TMP
from crew.workspace.worktrees.copy_deps import not_copied
from crew.workspace.worktrees.tree_scan import scan_tree, untracked

_IN_HOME = """
.ssh .gnupg .aws .azure .kube .docker .oci .password-store .netrc .git-credentials .npmrc .yarnrc.yml .pypirc .pgpass
.my.cnf .vault-token .s3cfg .boto .env .terraform.d/credentials.tfrc.json .terraformrc .cargo/credentials
.cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties .cache/huggingface/token
.bash_history .zsh_history .python_history .psql_history .mozilla .1password .colima .orbstack .lima .rd
.git-credential-cache .cache/git/credential .claude .claude.json .claude.json.backup .codex .gemini .qwen .copilot
.m2/settings-security.xml .rye/credentials .pub-cache/credentials.json Library/Keychains Library/Cookies Library/Safari
""".split()  # noqa: SIM905
_IN_CONFIG = """
gh hub glab-cli gcloud git/credentials op rclone doctl sops containers/auth.json pypoetry/auth.toml github-copilot
opencode goose claude anthropic google-chrome chromium BraveSoftware
""".split()  # noqa: SIM905
_IN_DATA = ("opencode", "keyrings", "uv/credentials", "gem/credentials", "fish/fish_history")
_IN_NAMED = {"CARGO_HOME": ("credentials", "credentials.toml"), "GRADLE_USER_HOME": ("gradle.properties",)}
_IN_RUN = """
user secrets docker.sock docker containerd podman crio dbus systemd/private libvirt snapd.socket screen WSL media
""".split()  # noqa: SIM905
_NAMED_BY = """
SSH_AUTH_SOCK DOCKER_HOST DOCKER_CONFIG KUBECONFIG GNUPGHOME GH_CONFIG_DIR CLAUDE_CONFIG_DIR CODEX_HOME CLOUDSDK_CONFIG
GOOGLE_APPLICATION_CREDENTIALS AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE XDG_RUNTIME_DIR XAUTHORITY
""".split()  # noqa: SIM905
RESOLVERS = [Path("/run", name) for name in ("systemd/resolve", "avahi-daemon", "nscd")]
"""They would look up any name for a command, and a name can carry data."""
MAX_SECRETS = 500


def of_the_user(settings: Settings) -> Iterator[Path]:
    homes = visible.homes()
    for home in homes:
        yield from (home / name for name in _IN_HOME)
        for variable, default, names in (("CONFIG", ".config", _IN_CONFIG), ("DATA", ".local/share", _IN_DATA)):
            for base in {home / default, Path(os.environ.get(f"XDG_{variable}_HOME") or home / default)}:
                yield from (base / name for name in names)
    for variable, files in _IN_NAMED.items():
        yield from (Path(os.environ[variable], name).expanduser() for name in files if os.environ.get(variable))
    yield from (Path(base, name) for base in ("/run", "/var/run") for name in _IN_RUN)
    for env in (os.environ, *(provider.env for provider in settings.providers.values())):
        named = [Path(part) for name in _NAMED_BY for part in env.get(name, "").removeprefix("unix://").split(":")]
        yield from (path for path in named if path.is_absolute() and path not in (*homes, TMP, Path("/")))
    if settings.workers.tls and settings.workers.tls.key:
        yield Path(settings.workers.tls.key).expanduser()
    yield from (paths.state_home(), paths.config_home(), paths.cache_home())


def of_the_project(origin: Path, settings: Settings) -> list[Path]:
    """Those that `workspace.copy` names stay visible: the user has said that commands need them."""
    files = [origin / name for name in not_copied(origin, scan_tree(origin).secrets, settings.workspace.copy_)]
    real = [Path(os.path.realpath(file)) for file in files if file.is_file()]
    inside = [str(file.relative_to(origin)) for file in real if file.is_relative_to(origin)]
    hidden = [origin / name for name in untracked(origin, inside)]
    return [*hidden, *(file for file in real if not file.is_relative_to(origin))][:MAX_SECRETS]
