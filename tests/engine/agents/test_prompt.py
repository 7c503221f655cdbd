"""What a model is told, through the installed command."""

import time

import pytest

from crew.demo.script import Reply, call
from tests.support.scratch import commit, configure, git, write_files


def test_the_facts_come_last_and_a_continued_conversation_only_grows(crew, model, repo):
    commit(repo, {"src/pkg/a.py": "", "src/AGENTS.md": "NESTED"})
    write_files(
        repo,
        {f".claude/skills/s{n}/SKILL.md": f"---\ndescription: TOPIC{n}. {'x ' * 300}\n---\nGo." for n in range(60)},
    )
    reads = [call("read", path="src/pkg/a.py"), call("read", path="src/AGENTS.md"), call("read", path="nowhere")]
    server = model(lambda request: Reply(calls=reads) if request.step in (0, 2) else "Done.")
    result = crew("run", "Look", "--check", "test -d src")
    first = server.requests[0]
    stable, _, facts = first.system.partition("# When this conversation began")
    for fact in (time.strftime("%Y-%m"), "Branch: main", ".claude/ (untracked)", "`test -d src`", "src/ (2: pkg/)"):
        assert fact in facts
    assert all(f"TOPIC{n}." in stable for n in range(60)) and "- ultrabrain: the hardest" in stable
    assert server.requests[1].last.count("instructions for src/") == 1
    assert server.requests[1].results[2].startswith("[failed]\nThere is no file")
    assert "[captain] read failed: There is no file nowhere" in result.err

    git(repo, "switch", "-qc", "plum")
    crew("run", "--continue", "Again", "--check", "test -d src")
    before, later = server.requests[1].body, server.requests[2].body
    assert later["tools"] == before["tools"] and later["messages"][: len(before["messages"])] == before["messages"]
    assert server.requests[2].last == "Again\n\n[Changed since then]\nBranch: plum"
    assert "instructions for src/" not in server.requests[3].last


def test_a_read_only_lead_is_not_told_to_edit(crew, model):
    server = model(lambda request: "Fine.")
    crew("run", "/review", "--no-input")
    system = server.requests[0].system
    assert "can change no file" in system and "Nobody can be asked" in system
    assert not any(words in system for words in ("do it yourself", "own tree", "outside: true", "`ask`", "when>"))


@pytest.mark.needs("bwrap")
def test_approved_commands_stop_at_the_first_failure(crew, model, repo, home):
    configure(home, permissions={"allow": ["false", "touch"]})
    batch = [call("bash", command=command, outside=True) for command in ("touch one", "false", "touch two")]
    server = model(lambda request: "Done." if request.step else Reply(calls=batch))
    result = crew("run", "Go")
    assert (repo / "one").exists() and not (repo / "two").exists()
    assert "Not run" in server.requests[1].results[2] and "bash failed: exit code 1" in result.err


def test_start_work_in_words_goes_to_relay(crew, model, repo):
    write_files(repo, {".crew/teams/docs.yaml": "tasks: [{id: a, prompt: Write.}]"})
    first = {"relay": call("team_run", plan_id="docs"), "cadet": call("write", path="new.md", content="Hi\n")}
    model(lambda request: "Done." if request.step else Reply(calls=[first[request.agent]]))
    assert crew("run", "/start-work the plan for the docs", "--trust").code == 0
    assert (repo / "new.md").exists()
