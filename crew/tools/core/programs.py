"""The optional programs that tools use, and how to get those that are missing."""

import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from crew.config.fields import words
from crew.config.settings import Settings

PLAYWRIGHT = "@playwright/mcp@0.0.88"
NODE = "Install Node.js 20 or newer, which brings npx."
HINTS = {
    "playwright-mcp": NODE,
    "npx": NODE,
    "node": NODE,
    "uvx": "Install uv, which brings uvx: `pipx install uv`.",
}
_BROWSERS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge", "brave-browser"),
    *(f"/Applications/{app}.app/Contents/MacOS/{app}" for app in ("Google Chrome", "Chromium", "Microsoft Edge")),
)


@dataclass(frozen=True)
class OptionalProgram:
    purpose: str
    path: str | None
    """None if it is missing."""
    hint: str
    """One line on how to get it."""


def ast_grep() -> OptionalProgram:
    path = shutil.which("ast-grep", path=sysconfig.get_path("scripts")) or shutil.which("ast-grep")
    return OptionalProgram("ast-grep", path, "Install it with `uv tool install ast-grep-cli`.")


def browser(settings: Settings) -> OptionalProgram:
    if chosen := settings.browser.executable:
        return OptionalProgram(
            "browser", shutil.which(os.path.expanduser(chosen)), "Check browser.executable in config."
        )
    install = "brew install --cask google-chrome" if sys.platform == "darwin" else "sudo apt install chromium"
    path = next(filter(None, map(shutil.which, _BROWSERS)), None)
    return OptionalProgram("browser", path, f"Install one with `{install}`, or set browser.executable in config.")


def hint(program: str) -> str:
    return HINTS.get(program, f"Install {program}, or correct `command`.")


def command(line: str, root: Path) -> tuple[str, list[str]]:
    """The program in an MCP server's `command`, and how to start it if it is there. npx can fetch Playwright's."""
    program, *args = [line] if (root / line).exists() else words(line)
    if path := shutil.which(str(root / program) if os.sep in program else program):
        return program, [path, *args]
    if program == "playwright-mcp" and (npx := shutil.which("npx")):
        return program, [npx, "--yes", PLAYWRIGHT, *args]
    return program, []
