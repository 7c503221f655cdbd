"""A check in a worktree against the same check by hand and warm; how many worktrees a plan makes; and their disk."""

import asyncio
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import REPEATS, Row, World, world
from crew.config.settings import Settings
from crew.demo.script import call, cast
from crew.paths import project_state
from crew.workspace.git.repo import open_repo
from crew.workspace.sandbox import bubblewrap
from crew.workspace.shell.shell import Shell
from crew.workspace.snapshots.snapshot import snapshot
from crew.workspace.worktrees.pool import Pool
from tests.support import scratch
from tests.support.plans import plan_file

PARTS, FUNCTIONS = range(12), range(300)
BACKEND = """import os, zipfile
def build_wheel(wheel_directory, *_, **__):
    with zipfile.ZipFile(os.path.join(wheel_directory, "app-1-py3-none-any.whl"), "w") as wheel:
        wheel.write("app.py")
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
"""


def functions(template: str) -> str:
    return "".join(template.replace("N", str(number)) + "\n" for number in FUNCTIONS)


def projects() -> dict[str, tuple[str, str, str, dict[str, str]]]:
    """Each one's program, check, changed file and files. The change is in one of twelve parts."""
    rust = functions("pub fn fN(v: &[u64]) -> u64 { v.iter().map(|x| x * N).sum() }")
    cargo = {"Cargo.toml": '[workspace]\nresolver = "2"\nmembers = ["p*"]\n', ".gitignore": "target\n"}
    go = {"go.mod": "module app\ngo 1.20\n"}
    cmake = {".gitignore": "build\n", "main.cpp": "int main() {}\n"}
    cmake["CMakeLists.txt"] = (
        "cmake_minimum_required(VERSION 3.16)\nproject(t CXX)\nenable_testing()\nfile(GLOB S *.cpp)\n"
        "add_executable(t ${S})\nadd_test(NAME t COMMAND t)\n"
    )
    typescript = {".gitignore": "dist\n*.tsbuildinfo\n", "package.json": "{}"}
    typescript["tsconfig.json"] = json.dumps({"files": [], "references": [{"path": f"p{n}"} for n in PARTS]})
    for n in PARTS:
        cargo[f"p{n}/Cargo.toml"] = f'[package]\nname = "p{n}"\nversion = "0.1.0"\nedition = "2021"\n'
        cargo[f"p{n}/src/lib.rs"] = rust + "#[test] fn t() { assert_eq!(f1(&[2]), 2) }\n"
        go[f"p{n}/a.go"] = "package p\n" + functions("func FN(x int) int { return x * N }")
        go[f"p{n}/a_test.go"] = 'package p\nimport "testing"\nfunc TestA(t *testing.T) { F1(1) }\n'
        cmake[f"p{n}.cpp"] = f"#include <regex>\nnamespace p{n} {{\n{functions('int fN(int x) { return x * N; }')}}}\n"
        typescript[f"p{n}/tsconfig.json"] = '{"compilerOptions": {"composite": true, "outDir": "dist", "types": []}}'
        typescript[f"p{n}/index.ts"] = functions("export const fN = (x: number) => x * N")
    tox = {
        ".gitignore": ".tox\n__pycache__\n",
        "tox.ini": "[testenv]\npackage = wheel\ncommands = python -m unittest -q\n",
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": BACKEND,
        "app.py": functions("def fN(x): return x * N"),
        "test_app.py": "import unittest, app\nclass T(unittest.TestCase):\n    def test(self): assert app.f1(2) == 2\n",
    }
    return {
        "Cargo": ("cargo", "cargo test -q --offline", "p0/src/lib.rs", cargo),
        "Go": ("go", "go test ./...", "p0/a.go", go),
        "CMake": ("cmake", "cmake -S . -B build && cmake --build build && ctest --test-dir build", "p0.cpp", cmake),
        "tox": ("tox", "tox -q", "app.py", tox),
        "TypeScript": ("tsc", "tsc -b && node p0/dist/index.js", "p0/index.ts", typescript),
    }


async def approve(command: str, outside: bool) -> bool:
    return False


async def in_a_worktree(root: Path, check: str) -> float:
    """From asking for a worktree to having given it back."""
    repo = await open_repo(root)
    assert repo
    commit, start = await snapshot(repo, repo.checkout), time.monotonic()
    async with (
        Pool(repo).borrow(commit) as checkout,
        Shell(checkout, Settings(), writes=True, approve=approve) as shell,
    ):
        if (done := await shell.run(check, timeout=1800, check=True)).code:
            raise RuntimeError(done.output)
    return time.monotonic() - start


def by_hand(place: World, check: str) -> float:
    start = time.monotonic()
    subprocess.run(check, shell=True, cwd=place.repo, check=True, capture_output=True)
    return time.monotonic() - start


def warm_checks(name: str, program: str, check: str, changed: str, files: dict[str, str]) -> list[Row]:
    if not (found := shutil.which(program)):
        return [Row(f"{name}: check in a worktree, over by hand", None, note=f"needs {program}")]
    rustup = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    with world(files) as place:
        os.environ.update(PATH=f"{os.environ['PATH']}:{Path(found).parent}", RUSTUP_HOME=rustup)
        by_hand(place, check)
        first, later, hand = [], [], []
        for number in range(REPEATS):
            shutil.rmtree(project_state(place.repo) / "worktrees", ignore_errors=True)
            for times in (first, later):
                with (place.repo / changed).open("a") as file:
                    file.write(f"{'#' if changed.endswith('.py') else '//'} {number} {len(later)} {len(first)}\n")
                times.append(asyncio.run(in_a_worktree(place.repo, check)))
                if times is first:  # So that the user's build stays as the worktree found it.
                    continue
                hand.append(by_hand(place, check))
    base = statistics.median(hand)
    return [
        Row(f"{name}: {which}, over by hand", statistics.median(times) / base, "x", 1.2, f"by hand {base:.2f} s")
        for which, times in (("check in a new worktree", first), ("check in a used one", later))
    ]


def count_and_disk() -> list[Row]:
    packages = {f"node_modules/p{n // 20}/f{n}.js": "x" * 20_000 for n in range(10_000)}
    with world() as place:
        scratch.write_files(place.repo, packages)
        work = {
            f"Do t{n}.": [call("bash", command=f"wc -c node_modules/p1/f20.js > {n}.txt"), "Done."] for n in range(40)
        }
        with place.model(cast(work), checks=["sleep 3"], max_parallel=4):
            place.run("team", "run", plan_file(place.repo, *(f"t{n}" for n in range(40))))
        folder = project_state(place.repo) / "worktrees"
        count = sum(path.name.isdigit() for path in folder.iterdir())
        used = int(subprocess.run(["du", "-sk", folder], capture_output=True).stdout.split()[0]) / 1024
        how = "overlaid" if sys.platform == "linux" and bubblewrap.can_overlay(folder) else "du counts clones in full"
    return [
        Row("Worktrees for 40 tasks, 4 at a time", count, "", 8),
        Row("Disk for each, with 200 MB of packages", used / count, "MB", 20, how),
    ]


def measure() -> list[Row]:
    return [*(row for name, project in projects().items() for row in warm_checks(name, *project)), *count_and_disk()]
