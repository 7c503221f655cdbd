"""The tools as a model reaches them through the installed command."""

import json

import pytest

from crew.demo.script import Reply, call
from tests.support.scratch import WIRES, commit


@pytest.mark.needs("ty", "bwrap")
@pytest.mark.parametrize(
    "wire", [pytest.param(wire, marks=[pytest.mark.slow] * bool(n)) for n, wire in enumerate(WIRES)]
)
def test_a_task_renames_and_rewrites_through_the_gateway(crew, model, repo, tmp_path, wire):
    commit(repo, {"main.py": 'from app import greet\n\nprint(greet("é"))\n', "check.py": "import main\n"})
    rewrite = {"pattern": "print($A)", "rewrite": "print($A, flush=True)", "lang": "python", "apply": True}
    steps = [
        call("tools", name="rename"),
        call("tools", name="rename", args={"path": "app.py", "line": 1, "symbol": "greet", "new_name": "welcome"}),
        call("tools", name="ast_replace", args=rewrite),
        call("edit", path="main.py", old='"é"', new="nobody"),
        call("edit", path="main.py", old="nobody", new='"all"'),
    ]
    server = model(lambda request: Reply(calls=[steps[request.step]]) if request.step < len(steps) else "Done.", wire)
    (tmp_path / "plan.json").write_text(json.dumps({"tasks": [{"id": "a", "prompt": "Tidy up."}]}))
    result = crew("team", "run", tmp_path / "plan.json", "--json", "--check", "python check.py")
    assert result.code == 0 and result.json["verified"], result
    assert (repo / "main.py").read_text() == 'from app import welcome\n\nprint(welcome("all"), flush=True)\n'
    assert "new_name" not in server.requests[0].raw.decode() and "new_name" in server.requests[1].last
    assert "New errors" in server.requests[4].last
    assert len({json.dumps(request.body["tools"]) for request in server.requests}) == 1
