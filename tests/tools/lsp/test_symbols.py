import asyncio
import sys

import psutil
import pytest

from tests.support.context import seated, working
from tests.support.scratch import commit, git, write_files
from tests.support.shells import worktree

PYTHON = {
    "lib.py": "def total(a: int) -> int:\n    return a\n\n\nclass Cart:\n    def add(self): ...\n",
    "é use.py": '\ufefffrom lib import total\r\n\r\nlabel = "😀 é"; x = total(1)  # the total\r\n',
    "other.py": "def f(total):\n    return total\n",
}
TYPESCRIPT = {
    "lib.ts": "export function total(a: number): number {\n  return a;\n}\n\nexport class Cart {\n  add() {}\n}\n",
    "é use.ts": '\ufeffimport { total } from "./lib";\r\n\r\nconst label = "😀 é", x = total(1); // the total\r\n',
    "other.ts": "export function f(total: number) {\n  return total;\n}\n",
}
BOTH = pytest.mark.parametrize(
    "files",
    [
        pytest.param(PYTHON, id="python", marks=pytest.mark.needs("ty", "bwrap")),
        pytest.param(
            TYPESCRIPT,
            id="typescript",
            marks=[pytest.mark.slow, pytest.mark.needs("typescript-language-server", "bwrap")],
        ),
    ],
)
python = pytest.mark.needs("ty", "bwrap")


def servers():
    return [child for child in psutil.Process().children(recursive=True) if child.name() == "ty"]


@BOTH
def test_questions_about_a_symbol(seat, repo, files):
    commit(repo, files)
    lib, use, _ = files
    at = {"path": use, "line": 3, "symbol": "total"}
    assert seat("lsp", action="definition", **at).text == f"{lib}:1:{files[lib].splitlines()[0]}"
    found = seat("lsp", action="references", **at).text.split("\n")
    assert [row.split(":")[:2] for row in found] == [[lib, "1"], [use, "1"], [use, "3"]]
    assert "total(a: " in seat("lsp", action="hover", **at).text
    assert "can be" in seat("lsp", action="prepare_rename", **at).text
    assert "cannot" in seat("lsp", action="prepare_rename", **at, nth=2).text
    assert "\n  method add 6" in seat("lsp", action="symbols", path=lib).text
    assert seat("lsp", action="symbols", path=use, symbol="Cart").text.startswith(f"{lib}:5:")
    assert "It is on lines 1, 3." in seat("lsp", action="definition", **at | {"line": 2}).text


@BOTH
def test_rename_reaches_every_use_even_in_a_file_that_a_command_just_made(seat, repo, files):
    commit(repo, files)
    lib, use, other = files
    assert not seat("lsp", action="symbols", path=other).error
    write_files(repo, {f"late {use}": files[use]})
    result = seat("tools", name="rename", args={"path": use, "line": 3, "symbol": "total", "new_name": "größe"})
    assert "in 5 places" in result.text and "New errors" not in result.text and f"still in late {use}" in result.text
    for name in (use, f"late {use}"):
        assert (repo / name).read_bytes() == files[use].replace("total", "größe", 2).encode()
    assert (repo / lib).read_text() == files[lib].replace("total", "größe")
    assert (repo / other).read_text() == files[other] and seat.recordings == 1


@BOTH
def test_an_edit_reports_only_the_errors_that_it_causes_once_a_server_runs(seat, repo, files):
    commit(repo, files)
    lib, use, _ = files
    assert seat("edit", path=use, old="total(1)", new="total(missing)").text == f"Edited {use} at line 3."
    assert f"{use}:3: error: " in seat("lsp", action="diagnostics", path=use).text
    text = seat("edit", path=use, old="\n\n", new="\n\nunheard_of()\n").text
    assert f"New errors:\n{use}:3: " in text and "unheard_of" in text and "missing" not in text
    assert seat("lsp", action="diagnostics", path=lib).text == "No errors or warnings."
    assert "New errors" in seat("write", path=f"new{lib}", content="unheard_of()\n").text


@python
def test_a_rename_that_cannot_be_whole_changes_nothing(seat, repo):
    commit(repo, PYTHON | {"a.py": "import os\nos.getcwd()\n"})
    write_files(repo, {"old.py": b"from lib import total  # caf\xe9\ntotal(2)\n"})
    assert "not UTF-8" in seat("rename", path="lib.py", line=1, symbol="total", new_name="größe").text
    assert seat("rename", path="a.py", line=2, symbol="os.getcwd", new_name="here").error
    assert seat("rename", path="lib.py", line=1, symbol="total", new_name="two words").error
    assert git(repo, "diff") == ""


@python
def test_a_server_starts_on_first_use_starts_again_after_a_crash_and_ends_with_the_work(repo):
    with seated(repo, writes=False) as seat:
        assert not servers()
        assert seat("lsp", action="symbols", path="app.py").text == "function greet 1-2"
        (first,) = servers()
        first.kill()
        seat("lsp", action="symbols", path="app.py")
        assert seat("lsp", action="symbols", path="app.py").text == "function greet 1-2"
        (second,) = servers()
    assert not second.is_running()


@python
def test_agents_with_the_same_rights_share_a_workspaces_server_until_the_last_has_ended(repo):
    async def outline(seat):
        assert (await seat.call("lsp", action="symbols", path="app.py")).text == "function greet 1-2"
        return servers()

    async def scene():
        async with working(repo, writes=False) as last:
            async with working(repo, writes=False, config=last.context.config) as first:
                (server,) = await outline(first)
                assert await outline(last) == [server]
            assert await outline(last) == [server]
            async with working(repo, config=last.context.config) as writer:
                assert len(await outline(writer)) == 2
        assert not servers()

    asyncio.run(scene())


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"lsp": {"python": {"command": ["no-such-server"]}}}, "Check lsp.python.command"),
        ({"lsp": {"python": {"command": [sys.executable, "-c", "exit('broken')"]}}}, "broken"),
        ({"lsp": {"python": {"disabled": True}}}, "No language server is set"),
        ({"permissions": {"shell": "deny"}}, "may not run commands"),
        ({"permissions": {"shell": "ask"}}, "has not allowed"),
    ],
)
@python
def test_a_server_that_cannot_run_costs_one_error(repo, settings, advice):
    with seated(repo, settings=settings) as seat:
        result = seat("lsp", action="symbols", path="app.py")
        assert result.error and advice in result.text and "\n" not in result.text
        assert not seat("edit", path="app.py", old="Hello", new="Hi").error


def test_a_missing_server_is_named_with_how_to_install_it(repo, monkeypatch):
    commit(repo, {"main.go": "package main\n"})
    monkeypatch.setenv("PATH", "")
    with seated(repo, settings={"permissions": {"shell": "allow"}}) as seat:
        assert "`go install golang.org/x/tools/gopls@latest`" in seat("lsp", action="symbols", path="main.go").text


@BOTH
def test_in_a_worktree_a_rename_changes_its_files_alone(repo, files):
    commit(repo, files)
    lib, use, _ = files
    with worktree(repo) as run, seated(repo, checkout=run.checkout) as seat:
        at = {"path": use, "line": 3, "symbol": "total"}
        assert seat("lsp", action="definition", **at).text.startswith(f"{lib}:1:")
        assert not seat("rename", new_name="added", **at).error
        assert all("added(" in (run.checkout.path / name).read_text() for name in (lib, use))
    assert git(repo, "status", "--porcelain") == ""
