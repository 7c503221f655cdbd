"""Memory through whole runs of the installed command."""

import pytest

from crew.demo.script import Reply, call, cast, steps
from crew.demo.server import ScriptedServer
from crew.memory.bank import MemoryBank
from tests.support import providers
from tests.support.plans import plan_file, write
from tests.support.scratch import commit

CHECK = "python check.py"
CHECKER = """\
import pathlib
for file in pathlib.Path().glob("*.sql"):
    assert "IF NOT EXISTS" in file.read_text(), "migration is not idempotent"
"""
FIX = call("edit", path="users.sql", old="TABLE", new="TABLE IF NOT EXISTS")
slow = pytest.mark.slow


def seed(repo, *texts):
    with MemoryBank(repo) as bank:
        for text in texts:
            bank.add(text)


def stored(repo):
    with MemoryBank(repo) as bank:
        return {hit.memory.id: hit.memory for hit in bank.newest(100)}


def test_a_fix_and_a_note_from_one_run_reach_the_next_and_its_checks_count_for_them(repo, crew, model):
    commit(repo, {"check.py": CHECKER})
    note = call("remember", text="A migration names its table in the plural.")
    first = [[write("users.sql", "CREATE TABLE users;\n"), note], "Added.", FIX, "Guarded the statement."]
    server = model(cast({"for users": first, "for orders": [write("orders.sql", "IF NOT EXISTS"), "Added."]}))
    assert crew("run", "Add a migration for users.", "--check", CHECK).code == 0
    assert "<memory>" not in server.requests[0].text
    lesson = stored(repo)["p2"]
    assert lesson.text == (
        '`python check.py` failed with "AssertionError: migration is not idempotent". Fixed in users.sql: '
        "`CREATE TABLE users;` became `CREATE TABLE IF NOT EXISTS users;`. The fixer said: Guarded the statement."
    )
    assert lesson.kind == "fix" and "users.sql" in lesson.files
    assert len(server.requests) == 4
    # What was written in the middle of the conversation changed nothing that had been sent.
    assert all(later.messages[:1] == server.requests[0].messages for later in server.requests)
    assert len({(request.system, tuple(request.tools)) for request in server.requests}) == 1

    seed(repo, "Buttons take their colours from the theme.")
    assert crew("run", "Add a migration for orders.", "--check", CHECK).code == 0
    told = server.requests[4]
    assert lesson.text in told.prompt and "in the plural" in told.prompt and "Buttons" not in told.prompt
    assert told.system == server.requests[0].system.replace(
        "Uncommitted: nothing", "Uncommitted: users.sql (untracked)"
    )
    assert {id_: (m.uses, m.utility > 0.5) for id_, m in stored(repo).items() if m.uses} == {
        "p1": (1, True),
        "p2": (1, True),
    }

    usage = crew("usage", "--json").json
    assert [len(usage[group]) for group in ("runs", "agents", "models")] == [2, 1, 1]
    assert usage["total"]["input_tokens"] == sum(len(request.raw) // 4 for request in server.requests)


def test_each_task_of_a_plan_is_judged_by_its_own_checks(repo, crew, model):
    seed(repo, "Invoices round half up.", "Webhooks are signed.", "Avatars are square.", "Exports use semicolons.")
    wrong = call("tools", name="mark_memory_wrong", args={"id": "p3"})
    script = {
        "Do the invoices": [[write("a"), call("recall", query="export format")], "Done."],
        "Do the webhooks": [write("b"), "Done."],
        "Do the avatars": [[write("c"), wrong, wrong], "Done."],
    }
    server = model(cast(script), max_attempts=2)
    verify = {"invoices": "true", "webhooks": "false", "avatars": "true"}
    plan = plan_file(repo, *({"id": k, "prompt": f"Do the {k}.", "verify": v} for k, v in verify.items()))
    assert crew("team", "run", plan).code == 1
    utility = {id_: round(memory.utility, 3) for id_, memory in stored(repo).items()}
    assert utility == {"p1": 0.6, "p2": 0.425, "p3": 0.2, "p4": 0.6}
    assert all(request.text.count("Webhooks are signed") <= 1 for request in server.requests)


@slow
@pytest.mark.parametrize("failing", ["verify", "merge", "final"])
def test_a_fix_is_learned_wherever_the_check_failed(repo, crew, model, configure, failing):
    commit(repo, {"check.py": CHECKER})
    configure(checks=[] if failing == "verify" else [{"run": CHECK, "when": failing}])
    model(cast({"Do a.": [write("users.sql", "CREATE TABLE users;\n"), "Added.", FIX, "Ok."], "": [FIX, "Ok."]}))
    assert (
        crew("team", "run", plan_file(repo, {"id": "a"} | ({"verify": CHECK} if failing == "verify" else {}))).code == 0
    )
    (lesson,) = crew("memory", "list", "--json").json
    assert "not idempotent" in lesson["text"] and "IF NOT EXISTS" in lesson["text"] and lesson["stale"] is None


@slow
def test_what_fixed_a_review_is_learned(repo, crew, model):
    finding = "greet.txt must end with a full stop."
    script = {
        "@strategist": call("submit_plan", tasks=[{"id": "a", "prompt": "Do a."}], checks=["true"]),
        "@critic": lambda r: call("submit_review", approved="+Hi\n" not in r.last + "\n", findings=[finding]),
        "@sage": call("submit_review", approved=True),
        "@cadet": [write("greet.txt", "Hi\n"), "Done.", write("greet.txt", "Hi.\n"), "Added the stop."],
        "": "Fine.",
    }
    model(cast(script))
    assert crew("run", "ulw greet people").code == 0
    (lesson,) = stored(repo).values()
    assert lesson.text.startswith(f"A review found: {finding} Fixed in greet.txt: `Hi` became `Hi.`.")


@slow
def test_no_check_or_an_outage_is_no_evidence_and_a_failed_check_is(repo, crew, model):
    seed(repo, "Invoices round half up.")
    script = {"unchecked": [write("a"), "Done."], "refused": Reply("No.", status=400), "red": [write("b"), "Done."]}
    model(cast(script), max_attempts=1)
    assert [crew("run", f"{word} invoices").code for word in ("unchecked", "refused")] == [0, 1]
    assert stored(repo)["p1"].uses == 0
    assert crew("run", "red invoices", "--check", "test ! -e b").code == 1
    assert [memory.utility for memory in stored(repo).values()] == [0.425]


@slow
def test_a_conversation_that_is_nearly_full_gets_nothing_also_in_a_later_run(repo, crew, model):
    server = model(steps(Reply("Ok.", input_tokens=90_000), "Ok."), models={"local/m": {"context_window": 100_000}})
    crew("run", "Hello.")
    seed(repo, "Invoices round half up.")
    for _ in range(3):
        crew("run", "--continue", "And the invoices?")
    assert ["half up" in request.last for request in server.requests] == [False, False, True, False]


@slow
def test_secrets_that_an_agent_repeats_are_not_stored(repo, crew, model, home):
    (repo / ".env").write_text("LICENCE=zebra-77-quartz\n")
    key = "ghp_" + "a1B2" * 9
    text = f"Deploys to staging-7.corp need zebra-77-quartz and {key}."
    server = model(steps([call("remember", text=text), call("remember", text="Port is set.", files=[".env"])], "Ok."))
    assert crew("run", "Deploy. <private>The host is staging-7.corp</private>").code == 0
    assert "holds secrets" in server.requests[1].results[1]
    data = b"".join(path.read_bytes() for path in home.rglob("memory.db*"))
    assert b"Deploys to" in data and not any(word in data for word in (b"zebra", b"corp", b"a1B2"))


@slow
def test_a_run_goes_on_with_memory_off_or_damaged(repo, crew, model, home):
    seed(repo, "Invoices round half up.")
    server = model(steps("Ok."))
    assert crew("run", "Invoices?", env={"CREW_MEMORY_ENABLED": "false"}).code == 0
    assert "half up" not in server.requests[0].text and "remember" not in server.requests[0].tools
    next(home.rglob("memory.db")).write_text("no database " * 100)
    result = crew("run", "Invoices?", "--json")
    assert result.code == 0 and "damaged" in result.json["warnings"][-1]


@pytest.mark.parametrize("kind", [providers.runner(kind) for kind in providers.CLIS])
def test_what_is_learned_on_a_provider_cli_reaches_the_next_run_on_it(repo, crew, configure, kind):
    commit(repo, {"check.py": CHECKER})
    note = call("remember", text="A migration names its table in the plural.")
    first = [write("users.sql", "CREATE TABLE users;\n"), note, "Added.", FIX, "Guarded the statement."]

    def script(request):
        if "orders" in request.text:
            return steps(call("recall", query="plural"), "Noted.")(request)
        return steps(*first)(request) if request.tools else "A title"

    with ScriptedServer(providers.hosted(script)) as server:
        providers.install("gemini" if kind == "acp" else kind)
        configure(**providers.settings_for(kind, server))
        result = crew("run", "Add a migration for users.", "--check", CHECK)
        assert result.code == 0, result
        assert crew("run", "Add a migration for orders.").code == 0
    told = server.requests[-1]
    assert "not idempotent" in told.text and "became `CREATE TABLE IF NOT EXISTS users;`" in told.text
    assert "[p1] A migration names" in told.results[0]
