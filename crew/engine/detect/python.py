"""Python's parts: which environment each runs in, and which runner finds its tests."""

import re
import shutil
from collections.abc import Iterator

from crew.engine.detect.files import Files, Part, argument, folder_of, inside, upwards
from crew.workspace.worktrees.python_env import venv_in
from crew.workspace.worktrees.toolchains import BY_NAME, TOOLCHAINS, Toolchain

_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements*.txt", "Pipfile", "environment.y*ml")
_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_MANAGERS = [toolchain for toolchain in TOOLCHAINS if toolchain.packages == "python" and toolchain.run]
_TOX_LINTERS = ("lint", "flake8", "ruff", "style", "mypy", "type", "types", "typing")


def parts(files: Files) -> Iterator[Part]:
    marks = (name for tool in ("pip", "tox", "pipenv", "conda") for name in BY_NAME[tool].manifests)
    django = [folder for folder in files.folders_with("manage.py") if _is_django(files, folder)]
    marked = list(dict.fromkeys([*files.folders_with(*marks, "pytest.ini"), *django]))
    tests: dict[str, list[str]] = {folder: [] for folder in ("", *marked)}
    for path in filter(_TEST.search, files.paths):
        tests[next(up for up in upwards(folder_of(path)) if up in tests)].append(path)
    covering = {folder: _covered_by(files, folder, marked) for folder in tests}
    commands: dict[str, list[str]] = {}
    for folder, own in tests.items():
        if folder not in marked and not own:
            continue
        toolchain, prefix = _environment(files, folder)
        if (above := covering[folder]) is not None:
            commands[folder] = commands[above] if own else []
        elif own or _pytest_settings(files, folder):
            apart = [f for f in tests if f != folder and f.startswith(folder) and tests[f] and covering[f] != folder]
            runner = _runner(files, folder, [path.removeprefix(folder) for path in own], apart)
            command = f"{prefix}{'python' if prefix else 'python3'} {runner}"
            commands[folder] = [inside(folder, toolchain.test or command)]
        if toolchain.test:
            settings = files.text(folder, "tox.ini")
            linters = [f"tox -e {name}" for name in _TOX_LINTERS if f"[testenv:{name}]" in settings]
        else:
            topmost = not any(up in marked for up in upwards(folder) if up != folder)
            linters = [
                prefix + command if toolchain.run or (files.root / folder / (prefix + command.split()[0])).exists()
                else command
                for command in files.linters(folder, BY_NAME["pip"], by_ci=topmost)
            ]  # fmt: skip
        yield Part(folder, toolchain, (".py", ".pyx"), commands.get(folder, []), [inside(folder, c) for c in linters])


def _is_django(files: Files, folder: str) -> bool:
    return "django" in files.text(folder, "manage.py")


def _manager(files: Files, folder: str) -> Toolchain | None:
    settings = files.text(folder, "pyproject.toml")
    locked = (each for each in _MANAGERS if any((files.root / folder / lock).exists() for lock in each.locks))
    # PDM's and Poetry's build backends have tables too, which say nothing of the environment.
    named = (
        each
        for each in _MANAGERS
        if re.search(rf"(?m)^\[tool\.{each.name}(\]|\.(?!build|version))", settings)
        and not venv_in(files.root / folder)
    )
    workspace = BY_NAME["uv"] if "[tool.uv.workspace" in settings else None
    return next(locked, None) or workspace or next(named, None)


def _environment(files: Files, folder: str) -> tuple[Toolchain, str]:
    """What manages the folder's environment, and what goes before a program's name to run it there."""
    for levels, up in enumerate(upwards(folder)):
        if manager := _manager(files, up):
            return manager, f"{manager.run}{_uv_options(files, up) if manager.name == 'uv' else ''} "
        here = files.root / up
        by_conda = next((here / name for name in (".venv", "venv") if (here / name / "bin/python").exists()), None)
        if venv := venv_in(here) or by_conda:
            return BY_NAME["pip"], f"{'../' * levels}{venv.name}/bin/"
        conda = BY_NAME["conda"]
        name = re.search(r"""(?m)^name: *["']?(\w[\w.-]*)["']? *(#.*)?$""", files.text(up, *conda.manifests))
        if name and (program := next(filter(shutil.which, ("conda", "mamba", "micromamba")), None)):
            return conda, f"{conda.run.replace('conda', program)} {name[1]} "
    tox = files.named(folder, "tox.toml") or re.search(
        r"(?m)^\[(testenv\]|tool\.tox)", files.text(folder, "tox.ini", "setup.cfg", "pyproject.toml")
    )
    return BY_NAME["tox" if tox and shutil.which("tox") else "pip"], ""


def _uv_options(files: Files, folder: str) -> str:
    """Those without which `uv run` would not have pytest, or a workspace's members."""
    settings = files.text(folder, "pyproject.toml")
    holders = [table.partition("]")[0] for table in settings.split("\n[") if re.search(r"[\"']pytest\b", table)]
    options = " --all-packages" if "[tool.uv.workspace" in settings else ""
    if "dependency-groups" in holders:
        table = settings.partition("[dependency-groups]")[2].partition("\n[")[0]
        groups = [each.split()[0] for each in re.split(r"(?m)^(?=[\w-]+ +=)", table) if re.search("[\"']pytest", each)]
        usual = "dev" in groups or "default-groups" in settings or not re.fullmatch(r"\w[\w-]*", groups[0])
        return options if usual else f"{options} --group {groups[0]}"
    return options + " --all-extras" * ("project.optional-dependencies" in holders)


def _pytest_settings(files: Files, folder: str) -> str:
    settings = files.text(folder, "pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
    configured = files.named(folder, "pytest.ini") or re.search(r"(?m)^\[(tool[.:])?pytest", settings)
    return f"{settings}\n" if configured else ""


def _covered_by(files: Files, folder: str, marked: list[str]) -> str | None:
    """The folder above whose pytest run is meant to take in this one's tests."""
    if _pytest_settings(files, folder):
        return None
    above = next((up for up in upwards(folder) if up in marked and _pytest_settings(files, up)), None)
    if above is None or _environment(files, folder)[0] != _environment(files, above)[0]:
        return None
    if any(_manager(files, up) or venv_in(files.root / up) for up in upwards(folder) if len(up) > len(above)):
        return None
    listed = re.search(r"(?ms)^testpaths *=(.*?)(?=^\w|^\[|\Z)", _pytest_settings(files, above))
    return above if not listed or folder.removeprefix(above).split("/")[0] in listed[1] else None


def _runner(files: Files, folder: str, tests: list[str], apart: list[str]) -> str:
    """`apart` are the folders below whose tests are run by themselves."""
    if not _pytest_settings(files, folder) and "pytest" not in files.text(folder, *_SETTINGS) + files.ci:
        if _is_django(files, folder):
            return "manage.py test"
        # unittest passes over whatever only pytest would find, so it serves only where it finds everything.
        folders = {folder_of(path).rstrip("/") or "." for path in tests}
        sources = (files.read(folder + path) for path in tests[:50])
        if (
            folders in ({"."}, {"tests"}, {"test"})
            and all(path.rpartition("/")[2].startswith("test") for path in tests)
            and all("TestCase" in text and not re.search(r"(?m)pytest|^def test", text) for text in sources)
        ):
            return f"-m unittest discover -s {folders.pop()}"
    named = " tests.py" if tests == ["tests.py"] else ""
    return f"-m pytest -q{named}" + "".join(f" --ignore {argument(f.removeprefix(folder).rstrip('/'))}" for f in apart)
