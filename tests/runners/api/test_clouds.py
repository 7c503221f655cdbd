"""Bedrock, Vertex and Azure through their real SDKs, with dummy credentials and a server on loopback."""

import asyncio
import base64
import json
import struct
import zlib

import pytest

from crew.demo import server
from crew.demo.server import Reply, call, steps
from crew.demo.wires import anthropic
from crew.journal import events as ev
from tests.support.turns import desk, one_turn

CLAUDE = "us.anthropic.claude-sonnet-4-6"
BEDROCK = {"type": "bedrock", "region": "eu-west-1"}


@pytest.fixture(autouse=True)
def dummies(repo, monkeypatch):
    for name in ("AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("CLOUD_KEY", "dummy-key")
    monkeypatch.setenv("TEAM", "blue")
    plain = anthropic.parse

    def parse(path, body):  # The clouds have the model in the path.
        return plain(path, {"model": "claude"} | body)

    monkeypatch.setattr(anthropic, "parse", parse)
    for ending in ("/invoke-with-response-stream", ":streamRawPredict"):
        monkeypatch.setitem(server.WIRES, ending, anthropic)


def frame(event):
    """One message of AWS's event stream."""
    named = {b":message-type": b"event", b":event-type": b"chunk", b":content-type": b"application/json"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in named.items())
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    sizes = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message = sizes + struct.pack(">I", zlib.crc32(sizes)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def work(repo, model, provider):
    script = steps(call("write", path="a.txt", content="a"), "Done.")
    provider = provider | {"headers": {"X-Team": "${TEAM}"}}
    outcome, place = one_turn(repo, script, "anthropic", provider=provider, settings={"model": [f"a/{model}"]})
    assert (outcome.text, outcome.error, (repo / "a.txt").exists()) == ("Done.", None, True)
    assert place.requests[1].headers["x-team"] == "blue"
    assert place.events(ev.Spent)[0].cost_usd
    return place.requests[1]


def test_bedrock_signs_its_requests_and_reads_the_binary_stream(repo, monkeypatch):
    def stream(handler, wire, request, reply):
        data = b"".join(frame(e.data) for e in wire.stream(request, reply, handler.server.usage(request, reply)))
        handler._begin(200, {"Content-Type": "application/vnd.amazon.eventstream", "Content-Length": str(len(data))})
        handler.wfile.write(data)

    monkeypatch.setattr(server._Handler, "_answer", stream)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    request = work(repo, CLAUDE, BEDROCK)
    assert request.path.startswith(f"/model/{CLAUDE}/") and "/eu-west-1/bedrock/" in request.headers["authorization"]


def test_bedrock_without_credentials_says_how_to_sign_in(repo):
    # The SDK keeps a session, with its credentials, for each region.
    provider = BEDROCK | {"region": "eu-west-2"}
    outcome, place = one_turn(repo, steps("ok"), "anthropic", provider=provider, settings={"model": [f"a/{CLAUDE}"]})
    assert outcome.error_kind == "auth" and "aws sso login" in outcome.error and not place.requests


@pytest.mark.parametrize(
    ("kind", "model", "path"),
    [
        ("vertex", "claude-sonnet-4-6", "/projects/shop/locations/global/publishers/anthropic/models/claude-sonnet"),
        ("vertex", "gemini-3.5-flash-lite", "publishers/google/models/gemini-3.5-flash-lite"),
        ("azure", "gpt-5", "/openai/v1/responses"),
    ],
)
def test_vertex_and_azure_work_with_tools(repo, kind, model, path):
    request = work(repo, model, {"type": kind, "project": "shop", "api_key_env": "CLOUD_KEY"})
    assert path in request.path and "dummy-key" in str(request.headers)


@pytest.mark.parametrize("wire", ["anthropic", "openai", "google", "openai-compatible"])
def test_headers_reach_each_api_and_replace_its_own(repo, wire):
    headers = {"X-Team": "${TEAM}", "Authorization": "Bearer ${CLOUD_KEY}"}
    (request,) = one_turn(repo, steps(Reply("ok")), wire, provider={"headers": headers})[1].requests
    assert (request.headers["x-team"], request.headers["authorization"]) == ("blue", "Bearer dummy-key")


@pytest.mark.parametrize(
    ("provider", "remedy"),
    [
        ({"headers": {"X-Team": "${NO_SUCH}"}}, "NO_SUCH, which is not set"),
        ({"headers": {"X-Team": "é\nb"}}, "providers.a.headers.X-Team"),
        (BEDROCK, "only Claude"),
    ],
)
def test_an_entry_that_cannot_work_says_why_and_sends_nothing(repo, provider, remedy):
    async def main():
        async with desk(repo, steps("ok"), provider=provider) as place:
            assert remedy in (await place.turn()).error and not place.requests

    asyncio.run(main())
