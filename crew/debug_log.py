"""`--debug FILE`: everything that is logged under the `crew` logger, with secrets masked."""

import logging
import os
import sys
from pathlib import Path

import crew
from crew.errors import Refused
from crew.text import mask, printable

file: Path | None = None
"""Where this process logs, and so where the processes that it detaches do."""


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask(printable(mask(super().format(record)))).replace("\n", "\n    ")


def enable(path: Path | None) -> None:
    """Append to the file, which only its owner can then read."""
    global file
    if path is None:
        return
    try:
        stream = open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "a", 1, "utf-8", "replace")  # noqa: SIM115
        if path.is_file():
            path.chmod(0o600)
    except OSError as error:
        raise Refused(f"Cannot write the debug log to {path}: {error.strerror}. Name another file.") from None
    file, handler, logger = path.resolve(), logging.StreamHandler(stream), logging.getLogger("crew")
    handler.setFormatter(_MaskingFormatter("%(asctime)s [%(process)d] %(name)s: %(message)s"))
    logger.handlers, logger.propagate, logging.raiseExceptions = [handler], False, False
    logger.setLevel(logging.DEBUG)
    logger.debug("crew %s, Python %s on %s, in %s", crew.__version__, sys.version.split()[0], sys.platform, Path.cwd())
