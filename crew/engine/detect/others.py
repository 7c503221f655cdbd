"""The parts of the toolchains whose one command builds and tests all that lies below its manifest."""

import os
import re
from collections.abc import Callable, Iterator

from crew.engine.detect.files import Files, Part, argument, inside, upwards
from crew.workspace.worktrees.toolchains import TOOLCHAINS, Toolchain


def parts(files: Files) -> Iterator[Part]:
    for toolchain in (each for each in TOOLCHAINS if each.suffixes):
        folders = files.folders_with(
            *(name for name in toolchain.manifests if name != "go.work"), *toolchain.task_files
        )
        for folder in folders:
            above = (files.text(up, *toolchain.manifests) for up in upwards(folder) if up != folder and up in folders)
            if toolchain.holds_members and any(re.search(toolchain.holds_members, text) for text in above):
                continue
            test = _TESTS.get(toolchain.name, _plain)(files, folder, toolchain)
            linters = files.linters(folder, toolchain, by_ci=True)
            commands = [[inside(folder, _as_run(files, folder, toolchain, c)) for c in cs] for cs in (test, linters)]
            yield Part(folder, toolchain, toolchain.suffixes, *commands)


def _as_run(files: Files, folder: str, toolchain: Toolchain, command: str) -> str:
    if toolchain.wrapper and (wrapper := files.root / folder / toolchain.wrapper).is_file():
        return f"{'./' if os.access(wrapper, os.X_OK) else 'sh '}{toolchain.wrapper} {command.partition(' ')[2]}"
    return f"{toolchain.run} {command}" if toolchain.run and files.named(folder, "Gemfile") else command


def _plain(files: Files, folder: str, toolchain: Toolchain) -> list[str]:
    return [toolchain.test]


def _cargo(files: Files, folder: str, toolchain: Toolchain) -> list[str]:
    return [toolchain.test + " --workspace" * ("[workspace" in files.text(folder, "Cargo.toml"))]


def _cmake(files: Files, folder: str, toolchain: Toolchain) -> list[str]:
    scripts = "\n".join(files.read(path) for path in files.under(folder) if path.endswith(("CMakeLists.txt", ".cmake")))
    if not re.search(r"(?i)\b(enable_testing *\(|include *\( *CTest|add_test *\()", scripts):
        return []
    used = (path.parent.name for path in sorted((files.root / folder).glob("*/CMakeCache.txt")))
    build = next((name for name in used if name.isprintable()), "build")
    switches = re.findall(r'(?i)\boption *\( *(\w*TEST(?:S|ING)?) +"[^"]*"\s*(?:OFF\s*)?\)', scripts)
    options = "".join(
        f" -D{name}=ON" for name in dict.fromkeys(switches) if re.search("(?i)BUILD|ENABLE|^[^_]+_T", name)
    )
    return [toolchain.test.format(build=argument(build), options=options)]


def _ruby(files: Files, folder: str, toolchain: Toolchain) -> list[str]:
    tasks = files.text(folder, "Rakefile")
    if re.search(r"TestTask|task\W+test\b|Rails\.application", tasks) and not files.named(folder, ".rspec"):
        return [toolchain.test]
    return ["rspec"] if any(path.endswith("_spec.rb") for path in files.under(f"{folder}spec/")) else []


_TESTS: dict[str, Callable[[Files, str, Toolchain], list[str]]] = {"cargo": _cargo, "cmake": _cmake, "bundler": _ruby}


def fallback(files: Files) -> Part | None:
    """The Makefile's target, or else the script that CI tests with."""
    rules = files.text("", "Makefile", "makefile", "GNUmakefile")
    targets = " ".join(re.findall(r"(?m)^([\w -]+):(?!:?=)", rules)).split()
    tests = [f"make {target}" for target in ("test", "check", "tests") if target in targets]
    for script in re.findall(r"(?<![\w./-])(?:\./)?((?:\w[\w-]*/)*[\w-]*(?:test|check)[\w-]*\.sh)\b", files.ci):
        if script in files.paths:
            tests.append(f"./{script}" if os.access(files.root / script, os.X_OK) else f"bash ./{script}")
    linters = [f"make {name}" for name in ("lint", "typecheck") if name in targets and f"make {name}" in files.ci]
    return Part("", Toolchain("make"), ("",), tests[:1], linters) if tests else None
