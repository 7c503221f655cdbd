"""A model service on loopback whose replies come from a script."""

import contextlib
import json
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from crew.demo.script import Reply, Script, ScriptedCall, ScriptedRequest, as_reply, call, cast, steps
from crew.demo.wires import Json, SseEvent, TokenCounts, Wire, anthropic, chat, gemini, responses

__all__ = ["Reply", "ScriptedCall", "ScriptedRequest", "ScriptedServer", "call", "cast", "steps"]

BYTES_PER_TOKEN = 4
WIRES: dict[str, Wire] = {
    "/messages": anthropic,
    "/chat/completions": chat,
    "/responses": responses,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
}
COUNTERS = {"/count_tokens": "input_tokens", "/input_tokens": "input_tokens", ":countTokens": "totalTokens"}


class ScriptedServer(socketserver.ThreadingTCPServer):
    """Calls `script` in each request's own thread, so it may block. What it raises is raised again at exit."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests: list[ScriptedRequest] = []
        self.pages: dict[str, Callable[[], Json]] = {}
        """What else it serves, by path, as a local server does to describe itself."""
        self.software = "scripted"
        """Its Server header."""
        self.errors: list[BaseException] = []
        self.closing = threading.Event()
        self.connections: set[socket.socket] = set()
        self._sizes: dict[int, int] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.check()

    def check(self) -> None:
        """Raises the first thing that the script raised since the last check."""
        errors, self.errors = self.errors, []
        if errors:
            raise errors[0]

    def provider(self, wire: str = "openai-compatible") -> dict[str, str]:
        """This server as an entry of `providers`, without a key."""
        return {"type": wire, "base_url": self.url + ("/v1" if wire.startswith("open") else "")}

    def usage(self, request: ScriptedRequest, reply: Reply) -> TokenCounts:
        """What the script states, or else an estimate in which the conversation's previous request is cached."""
        conversation = hash((request.model, request.system, request.prompt))
        total = len(request.raw) // BYTES_PER_TOKEN if reply.input_tokens is None else reply.input_tokens
        earlier = self._sizes.get(conversation, 0) if request.step and reply.input_tokens is None else 0
        self._sizes[conversation] = total
        written = len(reply.thinking + reply.text) + sum(len(call.name + call.raw) for call in reply.calls)
        return TokenCounts(
            total,
            (earlier if earlier < total else 0) if reply.cached_tokens is None else reply.cached_tokens,
            1 + written // BYTES_PER_TOKEN if reply.output_tokens is None else reply.output_tokens,
        )


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def version_string(self) -> str:
        return self.server.software

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with contextlib.suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_HEAD(self) -> None:
        self._begin(200, {"Content-Length": "0"})

    def do_GET(self) -> None:
        if page := self.server.pages.get(self.path):
            return self._send(200, page())
        return self._send(404, {"error": {"message": f"Nothing is served at {self.path}"}})

    def do_POST(self) -> None:
        raw = self._body()
        path = self.path.partition("?")[0]
        if counter := next((key for ending, key in COUNTERS.items() if path.endswith(ending)), None):
            return self._send(200, {counter: len(raw) // BYTES_PER_TOKEN})
        wire = next((wire for ending, wire in WIRES.items() if path.endswith(ending)), None)
        if wire is None:
            return self.do_GET()
        try:
            body = json.loads(raw)
            request = wire.parse(path, body)
            request.body, request.raw, request.path = body, raw, self.path
            request.headers = {name.lower(): value for name, value in self.headers.items()}
            self.server.requests.append(request)
            reply = as_reply(self.server.script(request))
        except BaseException as error:  # pytest.fail raises no Exception
            self.server.errors.append(error)
            return self._send(400, wire.error(Reply(f"The script failed: {error!r}", status=400)))
        self._answer(wire, request, reply)
        request.ended = time.monotonic()
        return None

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            size = int(self.headers.get("Content-Length", 0))
            if len(raw := self.rfile.read(size)) < size:
                raise ConnectionError("The client left in the middle of its request")
            return raw
        chunks = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _answer(self, wire: Wire, request: ScriptedRequest, reply: Reply) -> None:
        self.close_connection |= reply.broken
        if request.stream and reply.status < 400:
            return self._stream(list(wire.stream(request, reply, self.server.usage(request, reply))), reply)
        self.server.closing.wait(reply.delay)
        failed = reply.status >= 400
        body = wire.error(reply) if failed else wire.whole(request, reply, self.server.usage(request, reply))
        return self._send(reply.status, body, reply.headers, reply.broken)

    def _begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, status: int, body: Json, headers: Mapping[str, str] = {}, broken: bool = False) -> None:
        data = json.dumps(body).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": str(len(data)), **headers})
        self.wfile.write(data[: len(data) // 2] if broken else data)

    def _stream(self, events: list[SseEvent], reply: Reply) -> None:
        paced = [n for n, event in enumerate(events) if event.paced] or [0]
        due = {n: time.monotonic() + reply.delay * (place + 1) / len(paced) for place, n in enumerate(paced)}
        if reply.broken:
            events = events[: min(paced[len(paced) // 2] + 1, len(events) - 1)]
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked", **reply.headers})
        for n, event in enumerate(events):
            if (wait := due.get(n, 0) - time.monotonic()) > 0:
                time.sleep(wait)
            data = _encode(event.data)
            # The end goes out with the last event: a client that stops reading there can still reuse the connection.
            end = b"0\r\n\r\n" if n == len(events) - 1 and not reply.broken else b""
            self.wfile.write(b"%x\r\n%s\r\n%s" % (len(data), data, end))


def _encode(data: Json | str) -> bytes:
    if isinstance(data, str):
        return f"data: {data}\n\n".encode()
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()
