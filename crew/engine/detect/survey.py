"""All of a repository's parts, and the config that checks them."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from crew.config.syntax import dump_yaml
from crew.engine.detect import node, others, python
from crew.engine.detect.files import Files, Part, folder_of, upwards
from crew.engine.verify.files import is_source
from crew.text import listed

HEADER = "# crew's settings for this project. `crew config show` lists them all. After a change, run `crew trust`.\n"


@dataclass(frozen=True)
class Survey:
    tests: list[str]
    linters: list[str]
    untested: list[str]
    """In words, the source that none of `tests` is for."""

    @property
    def checks(self) -> list[str]:
        return [*self.tests, *self.linters]


def survey(root: Path) -> Survey:
    """Of the project's own text, commands hold only quoted paths and plain names."""
    files = Files(root)
    parts = [*python.parts(files), *node.parts(files), *others.parts(files)]
    if not any(part.tests for part in parts if not part.folder) and (whole := others.fallback(files)):
        # Beside parts with tests of their own, a Makefile mostly runs those again.
        if not any(part.tests for part in parts):
            parts = [whole, *(part for part in parts if part.linters and not whole.linters)]
        elif any(not folder_of(paths[0]) for paths in _untested(files, parts).values()):
            parts.append(whole)
    tests = dict.fromkeys(command for part in parts for command in part.tests)
    linters = dict.fromkeys(command for part in parts for command in part.linters if command not in tests)
    untested = [f"{folder or './'} ({listed(paths, 3)})" for folder, paths in _untested(files, parts).items()]
    return Survey(list(tests), list(linters), untested)


def _untested(files: Files, parts: list[Part]) -> dict[str, list[str]]:
    if any(part.suffixes == ("",) for part in parts):
        return {}
    owners = {
        (part.folder, suffix): part for part in sorted(parts, key=lambda p: bool(p.tests)) for suffix in part.suffixes
    }
    found = defaultdict(list)
    for path in (path for path in files.paths if not path.endswith((".sh", ".d.ts")) and is_source(path)):
        suffix = PurePosixPath(path).suffix.lower()
        owner = next((owners[up, suffix] for up in upwards(folder_of(path)) if (up, suffix) in owners), None)
        if not owner or not owner.tests:
            found[owner.folder if owner else path[: path.find("/") + 1]].append(path)
    return found


def checks_section(checks: list[str], left_out: list[str]) -> str:
    text = "\n# What must pass before work counts as done.\n"
    text += dump_yaml({"checks": checks}) if checks else "# checks: [make test]\n"
    if left_out:
        text += "# These did not pass when they were found. Add each once it does.\n"
    return text + "".join(f"#   - {command}\n" for command in left_out)
