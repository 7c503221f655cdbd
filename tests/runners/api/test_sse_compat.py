import pytest

from crew.demo import server
from crew.demo.script import call, steps
from crew.demo.wires import SseEvent, chat


def without(value, keys):
    if isinstance(value, dict):
        return {key: without(item, keys) for key, item in value.items() if key not in keys}
    return [without(item, keys) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("streams", [True, False])
def test_a_server_that_sends_only_the_bare_message(crew, repo, model, monkeypatch, streams):
    extras, stream = {"usage", "finish_reason", "created", "object", "model"}, chat.stream

    def whole(handler, wire, request, reply):
        body = chat.whole(request, reply, handler.server.usage(request, reply))
        handler._send(200, without(body, extras))

    if streams:
        monkeypatch.setattr(chat, "stream", lambda *args: (SseEvent(without(e.data, extras)) for e in stream(*args)))
    else:
        monkeypatch.setattr(server._Handler, "_answer", whole)
    served = model(steps([call("write", path=name, content=name) for name in "ab"], "Both are written."))
    result = crew("run", "Write a and b.", "--json")
    assert (result.code, result.json["answer"], result.json["files"]) == (0, "Both are written.", ["a", "b"]), result
    assert result.json["usage"]["input_tokens"] > 0 and len(served.requests) == 2
