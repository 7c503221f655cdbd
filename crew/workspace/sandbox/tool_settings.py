"""The user's settings of git and the package tools. Commands get a copy of one that holds a token, without it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from crew.text import mask
from crew.workspace.disk import write_whole
from crew.workspace.sandbox.rules import Bind, Rule

# Where nothing can be mounted, the variable points the tool at the copy.
_IN_HOME = {".gitconfig": "GIT_CONFIG_GLOBAL", ".pip/pip.conf": "PIP_CONFIG_FILE", ".condarc": "CONDARC"}
_IN_HOME |= dict.fromkeys(
    (".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".gemrc", ".bundle/config", ".cargo/config.toml"), ""
)
_IN_CONFIG = {"git/config": "GIT_CONFIG_GLOBAL", "pip/pip.conf": "PIP_CONFIG_FILE", "uv/uv.toml": "UV_CONFIG_FILE"}
_IN_CONFIG |= {"go/env": "GOENV", "mise/config.toml": "MISE_GLOBAL_CONFIG_FILE", "pypoetry/config.toml": ""}
_IN_CONFIG |= {"pdm/config.toml": "PDM_CONFIG_FILE", "pnpm/rc": ""}
_INDEX = re.compile(r"(PIP|UV)_\w*(INDEX|LINKS)\w*|GOPROXY")
CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_SECRET_LINE = re.compile(
    r"""^[ \t"']*[\w./:@-]*(token|passw|pass\b|secret|_auth|authident|extraheader|BUNDLE_\w+__)"""
    r"""[\w-]*["']?[ \t]*[=: ].*$""",
    re.IGNORECASE | re.MULTILINE,
)
_FILE = re.compile(
    r"""^\s*(?:path|excludesfile|attributesfile|cert|cafile|sslcainfo|constraint|find-links)\s*=\s*"?([^"\r\n]+)""",
    re.IGNORECASE | re.MULTILINE,
)


def _files() -> Iterator[tuple[Path, str]]:
    home = Path.home()
    for base in dict.fromkeys((os.environ.get("XDG_CONFIG_HOME") or ".config", "Library/Application Support")):
        yield from ((home / base / name, variable) for name, variable in _IN_CONFIG.items())
    yield from ((home / name, variable) for name, variable in _IN_HOME.items())
    for variable in {*_IN_HOME.values(), *_IN_CONFIG.values(), "NPM_CONFIG_USERCONFIG", "npm_config_userconfig"}:
        if os.path.isabs(os.environ.get(variable, "")):
            yield Path(os.environ[variable]), variable


def shown(copies: Path, mounts: bool) -> tuple[dict[Path, Rule], dict[str, str], list[Path]]:
    """The rules, by each file's path as it is named, the variables, and the folders that the settings name. No command
    can write `copies`."""
    rules: dict[Path, Rule] = {}
    variables, files = dict[str, str](), list(_files())
    folders = named_in(" ".join(value for name, value in os.environ.items() if _INDEX.fullmatch(name)))
    for file, variable in files:
        with suppress(OSError):
            if file in rules or not file.is_file():
                continue
            text = file.read_text(errors="replace")
            folders += filter(os.path.isdir, named_in(text))
            files += [(file.parent / os.path.expanduser(name.strip()), "") for name in _FILE.findall(text)]
            lines = _SECRET_LINE.sub("", CREDENTIALS.sub("", text)).split("\n")
            if (clean := "\n".join(line for line in lines if mask(line) == line)) == text:
                rules[file] = "read"
                continue
            write_whole(copy := copies / str(file).replace("/", "-")[-200:], clean)
            rules |= {file: Bind(copy, writable=False)} if mounts else {file: "hide", copy: "read"}
            variables |= {variable: str(copy)} if variable and not mounts else {}
    return rules, variables, folders


def named_in(text: str) -> list[Path]:
    """The certificates, included files and local mirrors that a tool's settings name."""
    names = [*_FILE.findall(text), *map(unquote, re.findall(r"""file://(/[^\s"'<,]+)""", text))]
    return [Path.home() / os.path.expanduser(name.strip()) for name in names]
