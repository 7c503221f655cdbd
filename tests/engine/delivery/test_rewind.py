import re

import pytest

from crew.demo.server import ScriptedServer
from tests.support.plans import write
from tests.support.providers import hosted, runner, settings_for
from tests.support.scratch import git, write_files
from tests.support.trees import bash, done

pytestmark = pytest.mark.slow


def test_files_and_conversation_go_back_together_and_an_undo_is_told(crew, repo, model):
    def script(request):
        said = "\n".join(message.text for message in request.messages if message.role == "user")
        word = re.findall(r"(?m)^(apple|berry|cherry|Well\?)$", said)[-1]
        return "Fine." if word == "Well?" or f"Wrote {word}" in request.text else write(word)

    server = model(script)
    first, second, third = (
        done(crew("run", word, "--json", *["--continue"] * (word != "apple"))) for word in ("apple", "berry", "cherry")
    )
    write_files(repo, {"cherry": "mine\n"})
    assert "edited since, in: cherry" in crew("rewind", second["run"]).err and (repo / "berry").exists()
    write_files(repo, {"cherry": "written\n", "notes": "mine\n"})

    rewound = crew("rewind", second["run"])

    assert rewound.code == 0 and git(repo, "status", "--short").split() == ["??", "apple", "??", "notes"]
    assert f"crew undo {second['run']} && crew undo {third['run']}" in rewound.err
    crew("undo", first["run"])
    done(crew("run", "Well?", "--continue", "--json"))
    sent = server.requests[-1].raw.decode()
    assert "Wrote apple" in sent and "berry" not in sent and "cherry" not in sent
    assert "The user undid your earlier changes to: apple" in sent
    assert "cherry" in crew("sessions", "show", rewound.err.split("kept as ")[1].partition(".")[0]).out


@pytest.mark.parametrize("kind", [runner("claude")])
def test_a_provider_clis_own_session_is_left_behind(kind, crew, repo, configure):
    def script(request):
        word = next(word for word in ("WELL", "BERRY", "APPLE") if word in request.text)
        return "Fine." if word == "WELL" or f"Made {word}" in request.text else bash(f"touch {word}; echo Made {word}")

    with ScriptedServer(hosted(script)) as server:
        configure(**settings_for(kind, server))
        done(crew("run", "APPLE", "--json"))
        assert done(crew("run", "BERRY", "--json", "--continue"))["files"] == ["BERRY"]
        assert crew("rewind").code == 0 and git(repo, "status", "--short") == "?? APPLE"
        done(crew("run", "WELL", "--json", "--continue"))

    assert "Made APPLE" in server.requests[-1].text and b"BERRY" not in server.requests[-1].raw
