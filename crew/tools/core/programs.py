"""The optional programs that tools use, and how to get those that are missing."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from crew.config.fields import words
from crew.config.load import Config
from crew.config.mcp_servers import load_servers
from crew.config.settings import Settings
from crew.tools.lsp.catalog import languages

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
class Program:
    purpose: str
    path: str | None
    """None if it is missing."""
    hint: str
    """One line on how to get it."""


def ast_grep() -> Program:
    path = shutil.which("ast-grep", path=sysconfig.get_path("scripts")) or shutil.which("ast-grep")
    return Program("ast-grep", path, "Install it with `uv tool install ast-grep-cli`.")


def browser(settings: Settings) -> Program:
    if chosen := settings.browser.executable:
        return Program("browser", shutil.which(os.path.expanduser(chosen)), "Check browser.executable in config.")
    install = "brew install --cask google-chrome" if sys.platform == "darwin" else "sudo apt install chromium"
    path = next(filter(None, map(shutil.which, _BROWSERS)), None)
    return Program("browser", path, f"Install one with `{install}`, or set browser.executable in config.")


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


def optional(config: Config) -> list[Program]:
    """For `crew doctor`. It starts nothing."""
    root = config.root
    servers = [
        Program(f"{language.name} language server", next((c[0] for c in language.installed(root)), None), language.hint)
        for language in languages(config.settings)
    ]
    return [ast_grep(), *servers, browser(config.settings), *_of_mcp_servers(config)]


def _of_mcp_servers(config: Config) -> Iterator[Program]:
    for name, server in sorted(load_servers(config).by_name.items()):
        if server.on and (line := server.spec.command) and "${" not in line:
            program, argv = command(os.path.expanduser(line), config.root)
            yield Program(f"{name} MCP server", argv[0] if argv else None, hint(program))
