"""JavaScript's parts: packages, their workspaces, and the scripts that check them."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from crew.engine.detect.files import Files, Part, inside, upwards
from crew.engine.verify.files import is_test
from crew.workspace.worktrees.toolchains import BY_NAME, TOOLCHAINS, Toolchain

SUFFIXES = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte")
_TEST = ("test", "test:ci", "test:unit", "unit")
_LINT = ("lint", "test:lint", "lint:check")
_TYPES = ("typecheck", "type-check", "check-types", "check:types", "test:types", "lint:types", "tsc")
_UNFIT = re.compile(r"no test specified|--watch(All)?(?![\w=])|--(fix|write)\b")
_MANAGERS = [toolchain for toolchain in TOOLCHAINS if toolchain.packages == "node"]


class _Package:
    def __init__(self, files: Files, folder: str) -> None:
        self.folder = folder
        try:
            data = json.loads(files.text(folder, "package.json"))
        except (ValueError, RecursionError):
            data = {}
        self.data: dict[str, Any] = data if isinstance(data, dict) else {}
        self.scripts = {name: str(text) for name, text in self.table("scripts").items() if text}
        listed = self.table("workspaces").get("packages", self.data.get("workspaces"))
        pnpm = re.search(r"(?ms)^packages:(.*?)(?=^\w|\Z)", files.text(folder, "pnpm-workspace.yaml"))
        globs = re.findall(r"!?[\w.*@][\w./*@-]*", pnpm[1]) if pnpm else listed if isinstance(listed, list) else []
        self._members = [str(glob).removeprefix("./").rstrip("/") for glob in globs]

    def table(self, key: str) -> dict[str, Any]:
        return value if isinstance(value := self.data.get(key), dict) else {}

    def has_member(self, folder: str) -> bool:
        name = folder.removeprefix(self.folder).rstrip("/")
        matching = [glob for glob in self._members if fnmatchcase(name, glob.removeprefix("!"))]
        return folder != self.folder and bool(matching) and not any(glob.startswith("!") for glob in matching)

    def script(self, names: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in self.scripts and not _UNFIT.search(self.scripts[name])), None)

    def runs(self, name: str | None) -> str:
        """A script's text, with that of its pre- and post- scripts and of those that it names."""
        text = " ".join(self.scripts.get(f"{when}{name}", "") for when in ("pre", "", "post"))
        return " ".join([text, *(self.scripts.get(word, "") for word in text.split())])


def parts(files: Files) -> Iterator[Part]:
    packages = {folder: _Package(files, folder) for folder in files.folders_with("package.json", "pnpm-workspace.yaml")}
    tops = {
        folder: next((up for up in upwards(folder) if up in packages and packages[up].has_member(folder)), folder)
        for folder in packages
    }
    for folder in (folder for folder, top in tops.items() if top == folder):
        members = [packages[each] for each, top in tops.items() if top == folder and each != folder]
        yield from _workspace(files, packages[folder], members)


def _manager(files: Files, package: _Package) -> Toolchain:
    declared = str(package.data.get("packageManager")).partition("@")[0]
    for up in upwards(package.folder):
        for each in _MANAGERS:
            marks = (name for name in (*each.locks, *each.manifests) if name != "package.json")
            if each.name == declared or (
                declared not in BY_NAME and any((files.root / up / name).exists() for name in marks)
            ):
                return each
    return BY_NAME["npm"]


def _script(tool: Toolchain, name: str) -> str:
    return f"{tool.name} test" if name == "test" and tool.name != "bun" else f"{tool.name} run {name}"


def _workspace(files: Files, top: _Package, members: list[_Package]) -> Iterator[Part]:
    tool = _manager(files, top)
    build = _build(files, tool, top, members)

    def commands(names: tuple[str, ...], first: str = "") -> dict[str, str]:
        """By package, the command that runs this kind of script for it."""
        having = {each.folder: name for each in members if (name := each.script(names))}
        found = {}
        if own := top.script(names):
            builds = re.search(r"\b(build|turbo|nx)\b", top.runs(own))
            command = inside(top.folder, ("" if builds else first) + _script(tool, own))
            # A script that does not reach the members' own leaves those to be run too.
            spreads = re.search(
                r"\b(turbo|nx|lerna|workspaces?|recursive|filter|vitest|jest)\b| -(r|ws)\b", top.runs(own)
            )
            found = {each.folder: command for each in (top, *members) if spreads or each.folder not in having}
        for folder, name in having.items():
            each = tool.each.format(name) or inside(folder.removeprefix(top.folder), _script(tool, name))
            found.setdefault(folder, inside(top.folder, first + each))
        return found

    tests, lints, types = commands(_TEST, build), commands(_LINT), commands(_TYPES, build if members else "")
    for package in (top, *members):
        folder, script = package.folder, package.script(_TEST)
        test = tests.get(folder)
        if (
            not test
            and tool.test
            and any(re.search(r"[._](test|spec)\.[jt]sx?$", path) for path in files.under(folder))
        ):
            test = tests.get(top.folder) or inside(top.folder, build + tool.test)
        in_tests = package.runs(script).split()
        linters = [
            found[folder]
            for found, names in ((lints, _LINT), (types, _TYPES))
            if folder in found and package.script(names) not in in_tests
        ]
        scripts = (each.runs(each.script(names)) for each in (top, package) for names in (_TEST, _LINT, _TYPES))
        already = " ".join(scripts)
        installed = {name for each in (top, package) for name in each.table("devDependencies")}
        for command in files.linters(folder, BY_NAME["npm"], by_ci=False):
            program = command.split()[0]
            has = {program, f"@biomejs/{program}", "typescript" if program == "tsc" else ""} & installed
            if has and program not in already and not (program == "tsc" and (folder in types or members)):
                linters.append(inside(folder, f"{tool.run} {command}"))
        yield Part(folder, tool, SUFFIXES, [test] if test else [], linters)


def _build(files: Files, tool: Toolchain, top: _Package, members: list[_Package]) -> str:
    """What goes before the tests, if they import the output of a build."""
    wanted = {name for each in members for key in ("dependencies", "devDependencies") for name in each.table(key)}

    def needed(package: _Package) -> bool:
        if "build" not in package.scripts:
            return False
        unbuilt = [name for name in ("dist", "lib", "build", "out") if not files.under(f"{package.folder}{name}/")]
        output = re.compile(rf"""(["' ]|\./)({"|".join(unbuilt) or "dist"})[/"']""")
        entries = json.dumps([package.data.get(key) for key in ("main", "module", "exports", "types", "bin")])
        name, script = str(package.data.get("name")), package.runs(package.script(_TEST))
        if output.search(entries) and name in wanted:
            return True
        if re.search(r"\bbuild\b(?!/)", script):
            return False
        tests = [path for path in files.under(package.folder) if path.endswith(SUFFIXES) and is_test(path)]
        text = "\n".join(map(files.read, tests[:50]))
        by_entry = re.search(rf"""(from |require\()["'](\.\./?|\./|{re.escape(name)})["']""", text)
        by_path = re.search(rf"""["'][./]+({"|".join(unbuilt) or "dist"})[/"']""", text)
        return bool(output.search(script) or by_path or (by_entry and output.search(entries)))

    if not (built := [each for each in (top, *members) if needed(each)]):
        return ""
    if "build" in top.scripts:
        return f"{tool.name} run build && "
    if tool.each:
        return f"{tool.each.format('build')} && "
    # Those that need the fewest others come first.
    built.sort(key=lambda each: sum(str(other.data.get("name")) in each.table("dependencies") for other in built))
    return "".join(f"({inside(each.folder.removeprefix(top.folder), _script(tool, 'build'))}) && " for each in built)
