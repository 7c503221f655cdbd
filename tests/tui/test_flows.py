"""The app on real runs, with only the model scripted."""

import pytest

from crew.demo.script import Reply, call, cast, steps
from crew.journal.store import Journal
from tests.support.pilot import opened, piloted
from tests.support.plans import Hold, write, writer
from tests.support.scratch import wait_for, write_files

APPROVE = call("submit_review", approved=True)
UNSANDBOXED = {"permissions": {"shell": "allow"}}
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d4944415478da63f8cfc0f01f00050001ff56c72f0d0000000049454e44ae426082"
)


def plan(*names):
    return call("submit_plan", tasks=[{"id": name, "prompt": f"Do {name}."} for name in names], checks=["true"])


def ultrawork(**parts):
    usual = {
        "@captain": ["The digest.", "The report."],
        "@assessor": "1. A requirement.",
        "@critic": lambda request: APPROVE,
        "@sage": [APPROVE],
        "@cadet": writer,
    }
    return cast(parts | {key: part for key, part in usual.items() if key not in parts})


@piloted
async def test_a_request_from_the_prompt_to_its_review(repo, model):
    todo = call("todo", items=[{"text": "Change the greeting", "status": "doing"}])
    edit = Hold(call("edit", path="app.py", old="Hello", new="Howdy"))
    script = steps(
        Reply("I will **look** first.", [todo, call("read", path="app.py")], chunks=5),
        edit,
        call("ask", question="Add a comma?", options=["with", "without"]),
        "All done.",
    )
    script = cast({"@spotter": "A red dot.", "": script})
    server = model(script, checks=["grep -q H app.py && echo the-evidence"], **UNSANDBOXED)
    write_files(repo, {"shot.png": PNG})
    async with opened(repo) as user:
        await user.type("change @ap")
        await user.sees("@app.py")
        await user.press("tab", "ctrl+j")
        await user.send("as in @shot.png.")
        await user.sees("I will look first.", "✓ read app.py", "▶ Change the greeting", "attached shot.png")
        assert server.requests.pop(0).images == ["image/png"]
        assert "change @app.py \nas in @shot.png." in server.requests[0].prompt

        assert "def greet" not in user.screen
        await user.click("read app.py")
        await user.sees("def greet")

        await user.send("keep it short")
        await user.sees("queued")
        await user.until(lambda: user.app.session.feed.lead.notes)
        await user.type("half a th")
        edit.release()
        await user.sees('-     return f"Hello', '+     return f"Howdy', "Add a comma?", "1 in the inbox")
        assert "keep it short" in server.requests[2].last
        await user.press("1", "o")
        await user.sees("half a th1o")
        assert user.state.questions

        await user.press("ctrl+o")
        await user.click("2 without")
        await user.sees("All done.", "Done and checked", "1 file in your tree", "half a th1o")
        assert server.requests[3].results == ["without"]

        await user.press("ctrl+r")
        await user.sees("│ the-evidence", "app.py")
        await user.press("down")
        await user.sees('+     return f"Howdy')
        for key, greeting in [("u", "Hello"), ("a", "Howdy")]:
            await user.press(key)
            await user.sees("Leave as is")
            await user.press("right", "enter")
            await user.until(lambda greeting=greeting: greeting in (repo / "app.py").read_text())
            await user.until(lambda: not user.app.journal.is_live(user.state.id))


@pytest.mark.slow
@piloted
async def test_a_plan_is_sent_back_edited_and_steered(repo, model):
    first, second = Hold(write("a.txt")), Hold(write("b.txt"))
    parts = {
        "@strategist": [plan("a"), plan("a", "b")],
        "@cadet Do a.": lambda request: "Wrote a." if "a.txt" in request.text else first(request),
        "@cadet Do b.": [second, "Wrote b."],
    }
    server = model(ultrawork(**parts), **UNSANDBOXED)
    async with opened(repo, size=(200, 60)) as user:
        await user.send("ultrawork two files")
        await user.sees("Build this plan?")
        await user.press("ctrl+o")
        await user.sees("1 task ·")
        await user.click("Or say what should change")
        await user.send("make it two")
        await user.sees("you answered make it two", "ctrl+o to answer")
        assert any("The user added: make it two" in request.last for request in server.requests)

        await user.press("ctrl+o")
        await user.sees("2 tasks ·")
        await user.press("2")
        await user.sees("Edit the plan")
        await user.press("escape")
        await user.sees("2 tasks ·")
        await user.press("2")
        await user.sees("Edit the plan")
        area = user.app.screen.area
        area.text = area.text.replace("Do b.", "Do b. As edited.")
        assert not first.reached.is_set()
        await user.press("ctrl+s")
        await user.until(lambda: first.reached.is_set() and second.reached.is_set())
        await user.sees("▶ a cadet", "▶ b cadet", "As edited")

        await user.click("▶ a cadet")
        await user.sees("project › a ", "Other tasks")
        await user.press("x", "right", "enter")
        await user.until(lambda: user.state.tasks["a"].status == "failed")
        first.release()
        await user.press("r")
        await user.until(lambda: user.state.tasks["a"].status == "done")

        await user.press("right", "n")
        await user.send("mind the gap")
        await user.until(lambda: user.state.tasks["b"].notes)
        second.release()
        await user.press("escape")
        await user.sees("The report.", "Done and checked", "2 landed")
    told = [request for request in server.requests if "mind the gap" in request.last]
    assert "Do b. As edited." in told[0].prompt and {"critic", "sage"} <= {request.agent for request in told}
    assert (repo / "a.txt").exists() and (repo / "b.txt").exists()


@pytest.mark.slow
@piloted
async def test_detach_return_stop_resume_and_go_on(repo, model):
    hold = Hold("First answer.")
    server = model(lambda request: "Second answer." if "and then" in request.last else hold(request))
    journal = Journal(repo)
    async with opened(repo, leave_running=True) as user:
        await user.send("think hard")
        await user.until(hold.reached.is_set)
        await user.press("ctrl+q")
        await user.click("Detach  ")
        await user.until(lambda: not user.app.is_running)
    run = journal.find()
    assert journal.is_live(run)

    async with opened(repo, run, leave_running=True) as user:
        await user.sees("think hard")
        await user.press("ctrl+q", "right", "enter")
        await user.until(lambda: not user.app.is_running)
    wait_for(lambda: not journal.is_live(run))
    assert journal.state(run).status == "stopped"

    hold.release()
    async with opened(repo) as user:
        await user.press("ctrl+l")
        await user.sees("think hard")
        await user.press("enter")
        await user.sees("/resume carries on")
        await user.send("/resume")
        await user.sees("First answer.", "✓ Done")
        await user.send("/model local/other")
        await user.sees("local/other")
        await user.send("and then?")
        await user.sees("Second answer.")
    assert "First answer." in server.requests[-1].text and server.requests[-1].model == "other"

    async with opened(repo, journal.find()) as user:
        await user.sees("think hard", "First answer.", "and then?", "Second answer.")


@pytest.mark.slow
@piloted
async def test_trust_a_saved_command_and_a_request_that_waits_its_turn(repo, model):
    hold = Hold("Looked.")
    server = model(lambda request: "Greeted." if "Greet Ada" in request.last else hold(request))
    write_files(repo, {".crew/commands/hello.md": "---\ndescription: Says hello\n---\nGreet $ARGUMENTS.\n"})
    async with opened(repo) as user:
        await user.sees("not trusted yet")
        await user.send("look around")
        await user.sees("Trust this project?", "Greet $ARGUMENTS.")
        await user.press("enter")
        await user.until(lambda: user.app.home.editor.text == "look around")
        assert not user.app.journal.runs()

        await user.press("enter")
        await user.click("Trust these files")
        await user.until(hold.reached.is_set)
        await user.type("/hell")
        await user.sees("Says hello")
        await user.press("tab")
        await user.send("Ada")
        await user.sees("queued")
        hold.release()
        await user.sees("Looked.", "❯ /hello Ada", "Greeted.")
    assert "Looked." in server.requests[-1].text


@piloted
async def test_with_no_provider_the_first_screen_says_how_to_get_one(repo, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    async with opened(repo, size=(80, 24)) as user:
        await user.sees("No model provider was found", "ANTHROPIC_API_KEY", "crew demo")
        await user.send("hello")
        await user.until(lambda: user.app.home.editor.text == "hello")
        assert not user.app.journal.runs()


@piloted
async def test_replies_stay_apart_and_a_long_answer_can_be_read(repo, model):
    todo = call("todo", items=[{"text": "Look", "status": "pending"}])
    ask = call("ask", question="Which?", options=["Short", "A long one, " * 9 + "ENDING"])
    answers = [Reply("First.", [todo]), Reply("Second.", [ask]), "Third.", "Fourth."]
    model(lambda request: answers[min(request.step, 3)], max_attempts=1)
    async with opened(repo, size=(80, 40)) as user:
        await user.send("go")
        await user.sees("ctrl+o to answer")
        await user.press("ctrl+o")
        await user.sees("ENDING")
        await user.press("1")
        await user.sees("What next?", *(f" {word}.\n" for word in ("First", "Second", "Third", "Fourth")))


@piloted
async def test_the_trust_dialog_says_that_there_is_more_to_read(repo):
    (repo / ".crew").mkdir()
    (repo / ".crew/config.yaml").write_text("# A remark.\n" * 12 + "checks: [the-last-line]\n")
    async with opened(repo, size=(80, 24)) as user:
        await user.send("/trust")
        await user.sees("Trust this project?", "↑↓ read on")
        await user.press("pagedown")
        await user.sees("the-last-line")
        await user.press("right", "enter")
        await user.until(lambda: not user.app.setup.untrusted)


@piloted
async def test_history_pickers_palette_and_help(repo, model):
    model(lambda _: "")
    async with opened(repo, size=(80, 24)) as user:
        await user.send("/nonesuch thing")
        await user.sees("There is no command /nonesuch", "│ /nonesuch thing")
        await user.press("ctrl+c", "f2")
        await user.send("sage")
        await user.sees("sage  local/m")
        await user.press("ctrl+p")
        await user.type("theme")
        await user.sees("Switch between dark and light")
        await user.press("enter")
        await user.until(lambda: not user.app.current_theme.dark)
        await user.press("f1")
        await user.sees("In the prompt")
    async with opened(repo) as user:
        assert not user.app.current_theme.dark
        await user.press("up")
        await user.sees("/nonesuch thing")


@pytest.mark.slow
@piloted
async def test_captain_answers_while_background_work_runs(repo, model):
    job = Hold("Found it.")

    def captain(request):
        if not request.step:
            return call("background", agent="lookout", prompt="Search.")
        answers = {"Found it.": "It is back.", "How is it going?": "Still searching."}
        return next((answer for heard, answer in answers.items() if heard in request.last), "Started.")

    model(cast({"@captain": captain, "@lookout": job}))
    async with opened(repo) as user:
        await user.send("look into it")
        await user.sees("Started.", "crew 0/1")
        await user.send("How is it going?")
        await user.sees("❯ How is it going?", "Still searching.")
        assert user.app.session.live
        job.release()
        await user.sees("It is back.", "✓ Done")
        assert len(user.app.journal.runs()) == 1


@pytest.mark.slow
@piloted
async def test_a_message_that_a_stopped_run_never_read_comes_back_and_is_sent_once(repo, model):
    hold = Hold("Too late.")
    server = model(lambda request: "Heard." if "use tabs" in request.text else hold(request))
    async with opened(repo) as user:
        await user.send("think hard")
        await user.until(hold.reached.is_set)
        await user.send("use tabs")
        await user.until(lambda: user.app.session.feed.lead.notes)
        await user.press("ctrl+c")
        await user.click("Stop now")
        await user.until(lambda: user.app.home.editor.text == "use tabs")
        hold.release()
        await user.press("enter")
        await user.sees("Heard.", "✓ Done")
    assert server.requests[-1].text.count("use tabs") == 1
