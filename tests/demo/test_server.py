"""The scripted model, as the real SDKs see it."""

import asyncio
import json
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic_ai import BinaryContent, ModelRequest, ToolDefinition, ToolReturnPart, UserPromptPart
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.providers import infer_provider_class

from crew.demo.server import Reply, ScriptedCall, ScriptedServer, call, cast, steps
from tests.support.scratch import WIRES

TOOLS = ModelRequestParameters(function_tools=[ToolDefinition(name="read")])
FIRST = ModelRequest(
    [UserPromptPart(["Look", BinaryContent(b"png", media_type="image/png")])], instructions="You are Sage, who knows."
)
every_wire = pytest.mark.parametrize("wire", WIRES)
both_ways = pytest.mark.parametrize("stream", [True, False])


def ask(server, wire, messages=(FIRST,), stream=True):
    kind = {"openai-compatible": "openai-chat", "openai": "openai-responses"}.get(wire, wire)
    provider = infer_provider_class(kind)(base_url=server.provider(wire)["base_url"], api_key="dummy")

    async def request():
        async with infer_model(f"{kind}:m", lambda _: provider) as model:
            options = {"model_request_parameters": TOOLS, "model_settings": {"max_tokens": 100}}
            if not stream:
                return await model_request(model, messages, **options)
            async with model_request_stream(model, messages, **options) as response:
                async for _ in response:
                    pass
                return response.get()

    return asyncio.run(request())


def post(server, path, body):
    with urllib.request.urlopen(server.url + path, json.dumps(body).encode()) as response:
        return json.load(response)


def chat(server, prompt, system=""):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    return post(server, "/v1/chat/completions", {"model": "m", "messages": messages})["choices"][0]["message"][
        "content"
    ]


@every_wire
@both_ways
def test_a_conversation_with_tools_is_the_same_on_every_wire(wire, stream):
    calls = [call("read", path="a"), call("read", path="b")]
    with ScriptedServer(steps(Reply("Reading both é", calls, chunks=4, thinking="Hm"), "Done")) as server:
        first = ask(server, wire, stream=stream)
        results = [
            ToolReturnPart("read", part.args_as_dict()["path"] * 2, part.tool_call_id) for part in first.tool_calls
        ]
        second = ask(server, wire, [FIRST, first, ModelRequest(results, instructions=FIRST.instructions)], stream)
    assert (first.text, first.thinking, second.text) == ("Reading both é", "Hm", "Done")
    assert first.usage.input_tokens == len(server.requests[0].raw) // 4
    assert (first.usage.cache_read_tokens, second.usage.cache_read_tokens) == (0, first.usage.input_tokens)
    seen = server.requests[1]
    assert (seen.wire, seen.model, seen.agent, seen.prompt, seen.tools) == (wire, "m", "sage", "Look", ["read"])
    assert (seen.step, seen.results, seen.images, seen.stream) == (1, ["aa", "bb"], ["image/png"], stream)
    assert seen.messages[1].calls == calls


@every_wire
def test_errors_have_the_vendors_shape(wire):
    with ScriptedServer(lambda _: Reply("Bad key", status=401)) as server, pytest.raises(ModelHTTPError) as raised:
        ask(server, wire)
    assert raised.value.status_code == 401
    assert "Bad key" in str(raised.value.body)


@every_wire
def test_a_reply_can_be_cut_off(wire):
    reply = Reply("So", [ScriptedCall("read", '{"path": "a')], truncated=True, input_tokens=70, output_tokens=9)
    with ScriptedServer(lambda _: reply) as server:
        response = ask(server, wire)
    assert (response.finish_reason, response.usage.input_tokens, response.usage.output_tokens) == ("length", 70, 9)
    assert [part.args for part in response.tool_calls] == ([] if wire == "google" else ['{"path": "a'])


@every_wire
def test_a_broken_stream_fails_in_the_client(wire):
    reply = Reply("Half of it", chunks=4, broken=True)
    with ScriptedServer(lambda _: reply) as server, pytest.raises(Exception, match=r"(?i)connection"):
        ask(server, wire)


def test_scripts_run_at_once():
    barrier = threading.Barrier(64, timeout=30)
    with ScriptedServer(lambda _: str(barrier.wait())) as server, ThreadPoolExecutor(64) as pool:
        assert len(set(pool.map(lambda _: chat(server, "Go"), range(64)))) == 64


def test_a_cast_picks_by_agent_and_marker_and_fails_loudly_without_a_part():
    script = cast({"@critic plan": "Fine plan", "@critic": ["Fine"], "[a]": lambda request: request.prompt})
    with pytest.raises(LookupError, match="Stranger"), ScriptedServer(script) as server:
        assert chat(server, "The plan", "You are Critic, who") == "Fine plan"
        assert chat(server, "The diff of [a]", "You are Critic, who") == "Fine"
        assert chat(server, "Do [a]") == "Do [a]"
        with pytest.raises(urllib.error.HTTPError, match="400"):
            chat(server, "Stranger")


def test_probes_are_not_requests():
    with ScriptedServer(lambda _: "") as server:
        assert post(server, "/v1/messages/count_tokens?beta=true", {"messages": []})["input_tokens"] > 0
        urllib.request.urlopen(urllib.request.Request(server.url, method="HEAD")).close()
        with pytest.raises(urllib.error.HTTPError, match="404"):
            post(server, "/elsewhere", {})
    assert server.requests == []


def test_responses_tools_may_be_custom_and_namespaced():
    tools = [{"type": "namespace", "name": "box", "tools": [{"type": "custom", "name": "exec"}]}]
    with ScriptedServer(lambda _: ScriptedCall("exec", "text(1)")) as server:
        (item,) = post(server, "/v1/responses", {"model": "m", "input": "Go", "tools": tools})["output"]
    assert server.requests[0].tools == ["box.exec"]
    assert (item["type"], item["namespace"], item["name"], item["input"]) == (
        "custom_tool_call",
        "box",
        "exec",
        "text(1)",
    )
