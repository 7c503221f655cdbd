"""Images and PDFs, known by their content and kept in the run's folder."""

import hashlib
import re
from pathlib import Path

from crew.tools.core.base import Result
from crew.tools.core.context import Context

_KINDS = {
    ".png": rb"\x89PNG",
    ".jpg": rb"\xff\xd8\xff",
    ".gif": rb"GIF8[79]a",
    ".webp": rb"RIFF.{4}WEBP",
    ".pdf": rb"%PDF-\d",
}
KINDS = "a PNG, JPEG, GIF, WebP or PDF"


def kind_of(data: bytes) -> str | None:
    """The file ending that it should have, if a model can be shown it."""
    return next((suffix for suffix, start in _KINDS.items() if re.match(start, data, re.DOTALL)), None)


def too_large(suffix: str, size: int) -> str | None:
    limit = 20 if suffix == ".pdf" else 5
    return f"is over {limit} MB, more than a model takes. Make a smaller copy." if size > limit << 20 else None


def keep(folder: Path, name: str, suffix: str, data: bytes) -> Path:
    """Its name follows from its content, so a repeated call makes no second copy."""
    stem = re.sub(r"[^\w.-]+", "-", name)[:40]
    file = folder / f"{stem}-{hashlib.sha256(data).hexdigest()[:8]}{suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return file


def has_spotter(context: Context) -> bool:
    config = context.config
    return "spotter" in config.agents and "look_at" in {*context.agent.tools} - {*config.settings.disabled_tools}


def save_received(context: Context, name: str, data: bytes) -> Result:
    """What an agent is told of bytes from a server. One that can ask Spotter is spared the image itself."""
    suffix = kind_of(data)
    file = keep(context.scratch, name, suffix or ".bin", data)
    if not suffix or too_large(suffix, len(data)):
        return Result(f"[{len(data):,} bytes are saved as {file}.]")
    if has_spotter(context):
        return Result(f"[Saved as {file}. Use `look_at` to have it described.]")
    return Result(f"[Saved as {file}, and attached.]", media=[file])
