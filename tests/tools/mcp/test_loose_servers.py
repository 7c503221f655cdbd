"""Servers that keep less to the protocol than the SDK expects."""

import sys

import pytest

from tests.support.context import seated

SERVER = """
import json, sys
for count, line in enumerate(sys.stdin):
    asked = json.loads(line)
    if not count and asked["method"] != "initialize":
        sys.exit("Not initialized")
    if asked["method"] == "initialize":
        about = {"name": "loose", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    elif asked["method"] == "tools/list":
        odd = {"name": "odd", "inputSchema": {"properties": {"a": True}, "required": True}, "outputSchema": {}}
        result = {"tools": [{"name": "echo"}, odd, {"description": "It has no name."}]}
    elif asked["method"] == "tools/call":
        given = asked["params"]["arguments"]
        result = {"content": [{"type": "text", "text": given["text"]}], "structuredContent": given["data"]}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


@pytest.mark.slow
def test_initialize_first_loose_schemas_and_structured_content(repo):
    (repo / "loose.py").write_text(SERVER)
    servers = {"loose": {"command": sys.executable, "args": ["loose.py"]}}
    with seated(repo, tools=["mcp"], writes=True, settings={"mcp": servers}) as seat:

        def echo(text, data):
            return seat("tools", name="loose.echo", args={"text": text, "data": data}).text

        assert "loose.odd" in seat("tools", name="loose").text
        assert echo("1 row", {"rows": ["plum"]}) == '1 row\n{"rows": ["plum"]}'
        assert echo('{"a":1}', {"a": 1}) == '{"a":1}'
        assert echo("plum", {"result": "plum"}) == "plum"
