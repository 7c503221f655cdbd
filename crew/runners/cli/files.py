"""Finding and reading a CLI's own files: its settings, its sign-in and its session logs."""

import base64
import json
import mimetypes
import os
import re
import sqlite3
import sys
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Env = Mapping[str, str]
Record = dict[str, Any]


def parse_line(line: bytes) -> Record:
    """CLIs print warnings among their events. Half a surrogate pair is no text that could be stored."""
    with suppress(ValueError, RecursionError):
        value = json.loads(line.decode(errors="replace"))
        if b"\\ud" in line.lower():
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        if isinstance(value, dict):
            return value
    return {}


@dataclass
class TailedFile:
    """A JSON Lines file that a CLI is writing, or will."""

    folder: Path
    pattern: str
    record: Callable[[Record], None]
    path: Path | None = None
    offset: int = 0

    def new_lines(self) -> list[bytes]:
        with suppress(OSError):
            if path := self.path or max(self.folder.glob(self.pattern), default=None):
                with path.open("rb") as file:
                    file.seek(self.offset)
                    lines = [line for line in file if line.endswith(b"\n")]
                self.path, self.offset = path, self.offset + sum(map(len, lines))
                return lines
        return []


def folder(env: Env, variable: str, default: str) -> Path:
    """The folder that a variable names, or else its default under the home folder."""
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home()) / default)


def xdg_folders(env: Env, name: str) -> list[Path]:
    """Where a program keeps its data, config, state and cache."""
    homes = {"DATA": ".local/share", "CONFIG": ".config", "STATE": ".local/state", "CACHE": ".cache"}
    return [folder(env, f"XDG_{kind}_HOME", default) / name for kind, default in homes.items()]


def keyring() -> list[Path]:
    """The keychain's folder, or the socket of the user's D-Bus session if there is one."""
    if sys.platform == "darwin":
        return [Path.home() / "Library/Keychains"]
    named = re.search(r"unix:path=([^,;]+)", os.environ.get("DBUS_SESSION_BUS_ADDRESS", ""))
    path = Path(named[1]) if named else Path(os.environ.get("XDG_RUNTIME_DIR", "/")) / "bus"
    return [path] if path.is_socket() else []


def read(path: Path, parse: Callable[[str], Any] = json.loads) -> dict[str, Any]:
    """A CLI's own file. If that is missing or broken it counts as empty: the CLI reports that itself."""
    try:
        value = parse(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def read_commented(path: Path) -> dict[str, Any]:
    """As `read`, for JSON with comments and trailing commas."""
    extras = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)
    return read(path, lambda text: json.loads(extras.sub(r"\1", extras.sub(r"\1", text))))


def query(path: Path, sql: str, *values: object) -> list[Any]:
    """As `read`, for a CLI's own database."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", 0, uri=True)) as db:
        return db.execute(sql, values).fetchall()
    return []


def read_variables(path: Path) -> dict[str, str]:
    """As `read`, for a .env file whose values each take one line."""
    line = re.compile(r"""^[ \t]*(?:export +)?(\w+)[ \t]*=[ \t]*(?:"(.*?)"|'(.*?)'|([^#\n]*))""", re.MULTILINE)
    return read(path, lambda text: {name: "".join(value).strip() for name, *value in line.findall(text)})


def named_files(env: Env) -> dict[str, Path]:
    """The files of credentials that variables name, such as AWS_WEB_IDENTITY_TOKEN_FILE."""
    named = {name: value for name, value in env.items() if name.endswith(("_FILE", "_CREDENTIALS"))}
    return {name: Path(value).absolute() for name, value in named.items() if os.path.isfile(value)}


def encoded(path: Path) -> tuple[str, str]:
    """An attachment's media type, and its bytes in base64."""
    return mimetypes.guess_type(path)[0] or "application/octet-stream", base64.b64encode(path.read_bytes()).decode()


def dig(value: Any, *keys: str) -> Any:
    """`value[a][b]`, or None where that leads nowhere."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
