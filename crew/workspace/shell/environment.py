"""The environment variables that a child gets."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from crew.config.settings import Settings
from crew.text import is_secret_name, mask, remember_secret
from crew.workspace.checkout import Checkout
from crew.workspace.programs import users_path, writable_last
from crew.workspace.worktrees.python_env import venv_in

_PROVIDER = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|AZURE_OPENAI|CODEX|GEMINI|OPENROUTER|OPENCODE|OLLAMA|GROQ|MISTRAL|DEEPSEEK|XAI|CREW)_"
    r"|GOOGLE_(GENERATIVE_AI_)?API_KEY|AWS_BEARER_TOKEN_BEDROCK"
)
_PROXIES_AND_INDEXES = re.compile(r".*_PROXY|(PIP|UV)_(\w+_)?INDEX(_URL)?|\w*REGISTRY|GOPROXY", re.IGNORECASE)
"""Installs need these, even with a password in the address."""
_LOCAL_URL = re.compile(
    r"[\w+:.-]+://([^/?#@\s]*@)?(localhost|[\w.-]+\.localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\]|(?=/))(:\d+)?"
    r"([/?](?!.*\bhost(addr)?=[^/%])\S*)?"
)
"""Of a service on this machine, such as a test database. Its password is of no use anywhere else."""
_DROPPED = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR)|OLDPWD")
_NON_INTERACTIVE = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


def _without_provider_keys(settings: Settings) -> dict[str, str]:
    named = {settings.workers.api_key_env, *(provider.api_key_env for provider in settings.providers.values())}
    for name in named:
        if name and name in os.environ:
            remember_secret(os.environ[name])
    for provider in settings.providers.values():
        for name in filter(is_secret_name, provider.env):
            remember_secret(provider.env[name])
    return {
        name: value
        for name, value in {**os.environ, "PATH": users_path()}.items()
        if name not in named and not (_PROVIDER.match(name) and is_secret_name(name))
    }


def workspace_last(env: dict[str, str], checkout: Checkout) -> dict[str, str]:
    """For what runs outside the sandbox: a program that an agent put in `.venv/bin` must not replace `git`."""
    return env | {"PATH": writable_last(env.get("PATH", os.defpath), checkout.path, checkout.origin)}


def with_git_setting(env: dict[str, str], key: str, value: str) -> dict[str, str]:
    number = int(env.get("GIT_CONFIG_COUNT") or 0)
    return env | {
        f"GIT_CONFIG_KEY_{number}": key,
        f"GIT_CONFIG_VALUE_{number}": value,
        "GIT_CONFIG_COUNT": str(number + 1),
    }


def as_the_user(checkout: Checkout, settings: Settings) -> dict[str, str]:
    env = workspace_last(_without_provider_keys(settings) | _NON_INTERACTIVE, checkout)
    return with_git_setting(env, "core.fsmonitor", "false")


def without_secrets(settings: Settings) -> dict[str, str]:
    variables = _without_provider_keys(settings)
    everything = "\n".join(variables.values())
    plain = mask(everything) == everything
    env = {}
    for name, value in variables.items():
        safe = plain or name in ("PATH", "HOME") or _PROXIES_AND_INDEXES.fullmatch(name) or mask(value) == value
        if _LOCAL_URL.fullmatch(value) or (safe and not is_secret_name(name) and not _DROPPED.fullmatch(name)):
            env[name] = value
        elif name.startswith("GIT_CONFIG_VALUE_"):  # git fails if one that it counts on is missing.
            env[name] = ""
    return env | {name: os.environ[name] for name in settings.workspace.env if name in os.environ} | _NON_INTERACTIVE


def withheld(env: dict[str, str]) -> frozenset[str]:
    """The user's variables that `without_secrets` left out."""
    return frozenset(name for name in os.environ if name not in env and not _DROPPED.fullmatch(name))


def in_checkout(base: dict[str, str], checkout: Checkout, seen: Path, import_roots: Sequence[Path]) -> dict[str, str]:
    """Activates the checkout's own environment. Commands see the checkout at `seen`."""
    root, origin = checkout.path, checkout.origin

    def moved(entry: str) -> str:
        there = checkout.own(Path(entry)) if f"{entry}/".startswith(f"{origin}/") else None
        return str(there) if there and os.path.exists(there) else entry

    env = dict(base)
    if seen != origin:
        env = {name: os.pathsep.join(map(moved, value.split(os.pathsep))) for name, value in base.items()}
    path = [*os.get_exec_path(env), str(seen / "node_modules/.bin")]
    if runtime := env.get("XDG_RUNTIME_DIR"):  # It is hidden, and Node's version managers keep links there.
        path = [os.path.realpath(entry) if entry.startswith(runtime) else entry for entry in path]
    active, own = Path(env.get("VIRTUAL_ENV", "/")), venv_in(root)
    if venv := active if active.is_relative_to(seen) else own and seen / own.name:
        env["VIRTUAL_ENV"] = str(venv)
        path.insert(0, str(venv / "bin"))
    env |= {"PATH": os.pathsep.join(dict.fromkeys(path)), "PWD": str(seen), "CREW_SLOT": str(checkout.number)}
    if checkout.number:
        for name in ("UV_PROJECT_ENVIRONMENT", "CARGO_TARGET_DIR", "PYTHONPYCACHEPREFIX"):
            env.pop(name, None)
        env["POETRY_VIRTUALENVS_IN_PROJECT"] = env["PIPENV_VENV_IN_PROJECT"] = "true"  # Not one that others share.
    if import_roots:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [*map(str, import_roots), env.get("PYTHONPATH")]))
    return env


def redirect_paths(checkout: Checkout, check: str) -> str:
    """A check such as `cd ~/project && pytest`, with the project's full path, would test the user's code where
    the worktree is not mounted there."""
    root = str(checkout.path)

    def moved(found: re.Match[str]) -> str:
        if not checkout.is_leads and not os.path.lexists(root + found[1]):
            return found[0]
        before = re.sub(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""", "", check[: found.start()])
        mark = next((character for character in before if character in "'\""), "")
        return f"{mark}{shlex.quote(root)}{mark}{found[1]}"

    path = rf"""(?<![\w./-]){re.escape(str(checkout.origin))}((?:/[^\s"';&|):*?]*)?)(?=[\s"';&|):*?]|$)"""
    return re.sub(path, moved, check)
