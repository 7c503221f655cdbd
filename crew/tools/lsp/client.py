"""The connection to one language server. Messages stay plain JSON, since servers deviate from the schema."""

import asyncio
import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pygls.client import JsonRPCClient
from pygls.exceptions import JsonRpcException
from pygls.io_ import run_async
from pygls.protocol import JsonRPCNotification, JsonRPCRequestMessage, JsonRPCResponseMessage, default_converter

from crew.tools.core.base import ToolError
from crew.tools.lsp.catalog import Language, language_id
from crew.tools.lsp.positions import path_of
from crew.workspace.shell.shell import Child

TIMEOUT = 120
PUSH_SECONDS = 8
QUIET_SECONDS = 0.3
RETRY_CODES = (-32801, -32802)
"""The errors of a server that is still taking in a change."""
CAPABILITIES = {
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
        "workspaceEdit": {"documentChanges": True},
    },
    "textDocument": {
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "rename": {"prepareSupport": True},
        "hover": {"contentFormat": ["plaintext", "markdown"]},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {},
    },
    "experimental": {"serverStatusNotification": True},
}

logging.getLogger("pygls").addHandler(logging.NullHandler())


def _converter() -> Any:
    def plain(data: dict[str, Any], kind: Any) -> Any:
        return kind(**{name: data.get(name) for name in kind.__match_args__})

    converter = default_converter()  # type: ignore[no-untyped-call]
    for kind in (JsonRPCNotification, JsonRPCRequestMessage, JsonRPCResponseMessage):
        converter.register_structure_hook(kind, plain)
    return converter


class LspClient:
    def __init__(self, language: Language, child: Child, root: Path, seen: Path) -> None:
        """The server sees the workspace, `root`, at `seen`."""
        self._root, self._seen = root, seen
        self.language, self.child = language, child
        self.capabilities: dict[str, Any] = {}
        self.texts: dict[Path, str] = {}
        """The open files, as the server has them."""
        self.stamps: dict[str, tuple[int, int, int]] | None = None
        """The language's files when the server was last told of changes."""
        self._version = 0
        self._versions: dict[Path, int] = {}
        self._pushed: dict[Path, list[Any]] = {}
        self._push, self._ready = asyncio.Event(), asyncio.Event()
        self._stderr = b""
        rpc = JsonRPCClient(converter_factory=_converter)
        self._protocol = rpc.protocol
        handlers: dict[str, Callable[[Any], Any]] = {
            "textDocument/publishDiagnostics": lambda params: self._store_diagnostics(params),
            "experimental/serverStatus": lambda params: self._ready.set() if params["quiescent"] else None,
            "workspace/configuration": lambda params: [None] * len(params["items"]),
            "client/registerCapability": lambda params: None,
            "client/unregisterCapability": lambda params: None,
        }
        for method, handler in handlers.items():
            rpc.feature(method)(handler)
        self._protocol.set_writer(child.stdin)
        self._reading = asyncio.create_task(run_async(threading.Event(), child.stdout, self._protocol))
        self._reading_stderr = asyncio.create_task(self._read_stderr())

    @property
    def alive(self) -> bool:
        return not self._reading.done()

    async def initialize(self, root: Path) -> None:
        place = {"rootUri": self._uri(root), "workspaceFolders": [{"uri": self._uri(root), "name": self._seen.name}]}
        options = {"initializationOptions": self.language.options, "capabilities": CAPABILITIES}
        reply = await self.request("initialize", {"processId": None, **place, **options})
        self.capabilities = reply["capabilities"]
        self._protocol.notify("initialized", {})
        if (reply.get("serverInfo") or {}).get("name") == "rust-analyzer":  # It answers "nothing" while it loads.
            await self._wait_while_alive(asyncio.ensure_future(self._ready.wait()))

    async def close(self) -> None:
        await self.child.end()
        for task in (self._reading, self._reading_stderr):
            task.cancel()
        await asyncio.gather(self._reading, self._reading_stderr, return_exceptions=True)

    async def request(self, method: str, params: Mapping[str, Any], tries: int = 8) -> Any:
        try:
            return self._located(await self._wait_while_alive(self._protocol.send_request_async(method, params)))
        except JsonRpcException as error:
            if error.code not in RETRY_CODES or tries == 1:
                raise ToolError(f"The {self.language.name} server refused: {error.message[:500]}") from None
        await asyncio.sleep(0.25)
        return await self.request(method, params, tries - 1)

    async def request_for(self, file: Path, method: str, **params: Any) -> Any:
        return await self.request(f"textDocument/{method}", {"textDocument": {"uri": self._uri(file)}, **params})

    def sync(self, file: Path, text: str | None) -> None:
        """Open the file with this text, or bring it up to date. None closes it."""
        if self.texts.get(file) == text:
            return
        self._version += 1
        self._versions[file] = self._version
        self._pushed.pop(file, None)
        document = {"uri": self._uri(file), "version": self._version}
        if text is None:
            del self.texts[file]
            self._protocol.notify("textDocument/didClose", {"textDocument": {"uri": self._uri(file)}})
            return
        if file in self.texts:
            change = {"textDocument": document, "contentChanges": [{"text": text}]}
            self._protocol.notify("textDocument/didChange", change)
        else:
            document |= {"languageId": language_id(self.language, file), "text": text}
            self._protocol.notify("textDocument/didOpen", {"textDocument": document})
        self.texts[file] = text

    def changed(self, kinds: Mapping[Path, int]) -> None:
        """Report files that were created (1), changed (2) or deleted (3)."""
        changes = [{"uri": self._uri(file), "type": kind} for file, kind in kinds.items()]
        self._protocol.notify("workspace/didChangeWatchedFiles", {"changes": changes})

    async def diagnostics(self, file: Path) -> list[Any]:
        """Those of an open file. They are asked for where a server allows it: silence may only mean that it is slow."""
        if self.capabilities.get("diagnosticProvider"):
            return list((await self.request_for(file, "diagnostic") or {}).get("items", []))
        if "typescript.tsserverRequest" in (self.capabilities.get("executeCommandProvider") or {}).get("commands", []):
            return [*await self._from_tsserver(file, "syntactic"), *await self._from_tsserver(file, "semantic")]
        with suppress(TimeoutError):
            async with asyncio.timeout(PUSH_SECONDS):
                while True:
                    self._push.clear()
                    async with asyncio.timeout(QUIET_SECONDS if file in self._pushed else None):
                        await self._push.wait()
        if file not in self._pushed:
            raise ToolError(f"The {self.language.name} server has not reported on {file.name} yet.")
        return self._pushed[file]

    async def _from_tsserver(self, file: Path, kind: str) -> list[Any]:
        arguments = [f"{kind}DiagnosticsSync", {"file": self._uri(file)}]
        command = {"command": "typescript.tsserverRequest", "arguments": arguments}
        return [
            {
                "range": {"start": {"line": item["start"]["line"] - 1}},
                "message": item["text"],
                "severity": 1 if item["category"] == "error" else 2,
            }
            for item in (await self.request("workspace/executeCommand", command))["body"]
        ]

    def _uri(self, file: Path) -> str:
        return (self._seen / file.relative_to(self._root) if file.is_relative_to(self._root) else file).as_uri()

    def _located(self, value: Any) -> Any:
        """A server's answer, with the addresses of its files as crew sees them."""
        if isinstance(value, dict):
            return {
                self._located(key): item if key == "newText" else self._located(item) for key, item in value.items()
            }
        if isinstance(value, list):
            return list(map(self._located, value))
        if isinstance(value, str) and value.startswith("file:") and path_of(value).is_relative_to(self._seen):
            return (self._root / path_of(value).relative_to(self._seen)).as_uri()
        return value

    def _store_diagnostics(self, params: Any) -> None:
        file = path_of(self._located(params["uri"]))
        if params.get("version") in (None, self._versions.get(file)):
            self._pushed[file] = params["diagnostics"]
            self._push.set()

    async def _wait_while_alive(self, answer: "asyncio.Future[Any]") -> Any:
        try:
            await asyncio.wait([answer, self._reading], timeout=TIMEOUT, return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
        finally:
            answer.cancel()
        if self.alive:
            await self.close()
            raise ToolError(f"The {self.language.name} server did not answer in {TIMEOUT} s, and was stopped.")
        await asyncio.wait([self._reading_stderr], timeout=1)
        raise ToolError(f"The {self.language.name} server ended: {self._stderr.decode(errors='replace').strip()}")

    async def _read_stderr(self) -> None:
        while chunk := await self.child.stderr.read(65536):
            self._stderr = (self._stderr + chunk)[-600:]
