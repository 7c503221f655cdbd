"""Images and PDFs reach Spotter, and only its words reach the rest."""

import pytest

from crew.demo.script import Reply, call, cast
from tests.support.pictures import PDF, PNG
from tests.support.scratch import WIRES, write_files

BLIND = {"models": {"local/m": {"vision": False}}}
ONE_SEES = {"models": {"local/m": {"vision": False}, "local/eyes": {"vision": True}}}


def by(server, agent):
    return [request for request in server.requests if request.agent == agent]


@pytest.mark.parametrize(
    "wire", [pytest.param(wire, marks=[pytest.mark.slow] * bool(n)) for n, wire in enumerate(WIRES)]
)
def test_attachments_and_look_at_go_to_a_model_that_can_see(crew, model, repo, tmp_path, wire):
    write_files(tmp_path, {"é shot.JPG": PNG, "spec.pdf": PDF, "log.txt": "It broke."})
    write_files(repo, {"logo.png": PNG})

    def read_the_log(request):
        return call("read", path=next(line for line in request.prompt.splitlines() if line.endswith(".txt")))

    look = call("tools", name="look_at", args={"paths": "logo.png", "question": "Which colour?"})
    captain = [read_the_log, look, call("read", path="logo.png"), "Done."]
    script = {"@spotter Which colour?": "Crimson.", "@spotter": "A login form.", "@captain": captain}
    server = model(cast(script), wire, **ONE_SEES)
    files = [word for name in ("é shot.JPG", "spec.pdf", "log.txt") for word in ("--attach", f"../{name}")]
    result = crew("run", "Build this", *files)
    assert result.code == 0, result
    seen = [(request.model, request.images) for request in by(server, "spotter")]
    assert seen == [("eyes", ["image/png", "application/pdf"]), ("eyes", ["image/png"])]
    first, second, third, fourth = by(server, "captain")
    assert "A login form." in first.prompt and "It broke." in second.last and "Crimson." in third.last
    assert "look_at" in fourth.last and not fourth.images


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "settings", "advice"),
    [
        (None, {}, "shot.png"),
        (b"", {}, "empty"),
        (b"\0\1\2", {}, "Convert it"),
        (PNG + bytes(6 << 20), {}, "smaller copy"),
        (PNG, BLIND, "agents.spotter.model"),
    ],
    ids=["missing", "empty", "binary", "large", "blind"],
)
def test_what_cannot_be_seen_is_refused_before_anything_is_spent(crew, model, repo, content, settings, advice):
    write_files(repo, {} if content is None else {"shot.png": content})
    server = model(cast({}), **settings)
    result = crew("run", "Build this", "--attach", "shot.png")
    assert result.code == 2 and advice in result.err and not server.requests, result


@pytest.mark.slow
def test_a_resumed_run_keeps_the_description_though_the_file_is_gone(crew, model, tmp_path):
    write_files(tmp_path, {"shot.png": PNG})
    spotter = Reply("A login form.", input_tokens=5000)
    server = model(cast({"@spotter": spotter, "@captain": "Done."}))
    assert crew("run", "Build this", "--attach", tmp_path / "shot.png", "--max-tokens", 4000).code == 3
    (tmp_path / "shot.png").unlink()
    assert (result := crew("resume", "--max-tokens", 100_000)).code == 0, result
    assert len(by(server, "spotter")) == 1 and by(server, "captain")[-1].text.count("A login form.") == 1


def test_read_goes_by_what_an_image_is_and_not_by_its_name(seat, repo):
    write_files(repo, {"photo.jpg": PNG, "notes.png": "Only text."})
    assert [file.suffix for file in seat("read", path="photo.jpg").media] == [".png"]
    assert seat("read", path="notes.png").text == "1\tOnly text."


@pytest.mark.slow
def test_in_ultrawork_the_planner_the_builders_and_the_reviewers_get_the_description(crew, model, tmp_path):
    write_files(tmp_path, {"shot.png": PNG})
    parts = {
        "@spotter": "A login form.",
        "@strategist": call("submit_plan", tasks=[{"id": "form", "prompt": "Build it."}], checks=["true"]),
        "@cadet": [call("write", path="form.html", content="<form>"), "Built."],
        "": lambda request: call("submit_review", approved=True) if "submit_review" in request.tools else "Fine.",
    }
    server = model(cast(parts))
    assert (result := crew("run", "ulw build this", "--attach", tmp_path / "shot.png")).code == 0, result
    assert {request.agent for request in server.requests if request.images} == {"spotter"}
    for agent in ("assessor", "strategist", "cadet", "critic"):
        assert by(server, agent)[-1].text.count("A login form.") == 1, agent


@pytest.mark.slow
def test_without_spotter_the_lead_gets_the_image(crew, model, repo):
    write_files(repo, {"shot.png": PNG})
    server = model(cast({"@captain": "Done."}), agents={"spotter": {"disabled": True}})
    assert crew("run", "What is this?", "--attach", "shot.png").code == 0
    assert server.requests[0].images == ["image/png"] and b"look_at" not in server.requests[0].raw
