import asyncio

from crew.workspace.git.repo import open_repo
from crew.workspace.inplace import kinds
from tests.support.scratch import write_files

FOLDERS = {
    ".venv": (["pyvenv.cfg", "stray.py"], "packages"),
    "env": (["pyvenv.cfg", "bin/python", "lib/a.py"], "packages"),
    "analysis": (["pyvenv.cfg", "bin/python", "thesis.ipynb"], "read-only"),
    "target": ([".rustc_info.json"], "output"),
    ".tox": (["CACHEDIR.TAG"], "output"),
    "recordings": (["CACHEDIR.TAG", "1.wav"], "read-only"),
    "debug": (["CMakeCache.txt"], "output"),
    "experiment": (["CMakeCache.txt", "CMakeLists.txt", "main.c"], "read-only"),
    "web/.next": (["../package.json", "page.js"], "output"),
    "web/out": (["results.csv"], "read-only"),
    "build": (["weights.bin"], "read-only"),
    "data/target": (["labels.csv"], "read-only"),
}


def test_only_what_a_tool_can_make_again_is_written_without_a_copy(repo, monkeypatch):
    monkeypatch.setattr(kinds, "MAX_FOLDER_BYTES", 0)
    write_files(repo, {f"{folder}/{name}": "1" for folder, (names, _) in FOLDERS.items() for name in names})
    found = kinds.Kinds(asyncio.run(open_repo(repo)), mounted=True, is_hidden=lambda _: False)

    assert {folder: found.of_users_folder(folder, lambda _: True) for folder in FOLDERS} == {
        folder: kind for folder, (_, kind) in FOLDERS.items()
    }
