"""Which language server serves a file, and where its program is."""

import os
import shutil
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from crew.config.settings import Settings


@dataclass(frozen=True)
class Language:
    name: str
    extensions: Sequence[str] = ()
    commands: Sequence[Sequence[str]] = ()
    """The first that is installed and starts is used."""
    install: str = ""
    options: dict[str, Any] = field(default_factory=dict)

    def installed(self, *projects: Path) -> list[list[str]]:
        """Its commands that can be found, in a project's own dependencies first."""
        folders = [project / folder for project in projects for folder in (".venv/bin", "node_modules/.bin")]
        path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", ""), sysconfig.get_path("scripts")])
        found = []
        for program, *args in self.commands:
            if os.sep in program:
                program = str(projects[0] / os.path.expanduser(program))
            if (executable := shutil.which(program, path=path)) and not _is_empty_proxy(Path(executable)):
                found.append([executable, *args])
        return found

    @property
    def hint(self) -> str:
        return f"Install one with `{self.install}`." if self.install else f"Check lsp.{self.name}.command in config."


def _is_empty_proxy(program: Path) -> bool:
    """rustup puts a rust-analyzer on PATH whether or not the component is installed."""
    rustup, home = program.with_name("rustup"), Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    return rustup.exists() and rustup.samefile(program) and not any(home.glob(f"toolchains/*/bin/{program.name}"))


DEFAULTS = (
    Language(
        "python",
        (".py", ".pyi"),
        (("ty", "server"), ("basedpyright-langserver", "--stdio"), ("pyright-langserver", "--stdio")),
        "uv tool install ty",
    ),
    Language(
        "typescript",
        (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs"),
        (("typescript-language-server", "--stdio"), ("tsc", "--lsp", "--stdio")),
        "npm install -g typescript@7",
        # Its syntax server would answer from one file alone while the project loads.
        {"tsserver": {"useSyntaxServer": "never"}, "disableAutomaticTypingAcquisition": True},
    ),
    Language("go", (".go",), (("gopls",),), "go install golang.org/x/tools/gopls@latest"),
    Language("rust", (".rs",), (("rust-analyzer",),), "rustup component add rust-analyzer"),
)
_IDS = {
    **dict.fromkeys((".js", ".mjs", ".cjs"), "javascript"),
    ".tsx": "typescriptreact",
    ".jsx": "javascriptreact",
}


def languages(settings: Settings) -> list[Language]:
    """The user's first, so that theirs win an extension."""
    defaults = {language.name: language for language in DEFAULTS}
    chosen = []
    for name, server in settings.lsp.items():
        language = defaults.pop(name, Language(name))
        if server.command:
            language = replace(language, commands=[server.command], install="")
        if not server.disabled and (server.extensions or language.extensions):
            extensions = server.extensions or language.extensions
            chosen.append(replace(language, extensions=extensions, options=language.options | server.options))
    return [*chosen, *defaults.values()]


def language_id(language: Language, file: Path) -> str:
    return _IDS.get(file.suffix.lower(), language.name)
