"""A lead hands out 32 read-only jobs in one reply: crew beside opencode and Claude Code, on one scripted model.

The peers are looked for on PATH. `source .ci/install` puts them there.
"""

import contextlib
import json
import shutil
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import REPEATS, Row, World, show, world
from crew.demo.server import Reply, ScriptedCall, ScriptedRequest, ScriptedServer, call
from tests.support import scratch

JOBS, READS, SECONDS = 32, 4, 0.5
FLOOR = (READS + 1) * SECONDS
PROMPT, JOB = "Survey this project.", "Read the modules for area"
FILES = {
    f"module{n}.py": "".join(f"value_{line} = {line}  # module {n}\n" for line in range(100)) for n in range(READS)
}

Command = tuple[list[str], dict[str, str]]


@dataclass(frozen=True)
class Tool:
    name: str
    program: str
    command: Callable[[World, ScriptedServer], Command]
    hand_out: Callable[[str], ScriptedCall]
    read: Callable[[Path], ScriptedCall]


class Sample(NamedTuple):
    start: float
    over: float
    memory: float
    lead: float
    job: float
    sent: float


def crew_command(place: World, server: ScriptedServer) -> Command:
    scratch.use_model(place.home, server, max_parallel=64)
    return ["run", PROMPT], {}


def opencode_command(place: World, server: ScriptedServer) -> Command:
    options = {"baseURL": f"{server.url}/v1", "apiKey": "dummy"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
    config = {"share": "disabled", "enabled_providers": ["mock"], "provider": {"mock": provider}}
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    environment = {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
    return ["run", "--format", "json", "-m", "mock/m", "--title", "T", "--dir", str(place.repo), PROMPT], environment


def claude_command(place: World, server: ScriptedServer) -> Command:
    return ["-p", PROMPT, "--output-format", "stream-json", "--verbose", "--model", "sonnet"], {
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_API_KEY": "dummy",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
        "CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY": "64",
        "CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS": "64",
    }


CREW = Tool(
    "crew",
    str(scratch.BIN / "crew"),
    crew_command,
    lambda prompt: call("delegate", prompt=prompt, agent="lookout"),
    lambda path: call("read", path=str(path)),
)
OPENCODE = Tool(
    "opencode",
    "opencode",
    opencode_command,
    lambda prompt: call("task", description="Survey", prompt=prompt, subagent_type="explore"),
    lambda path: call("read", filePath=str(path)),
)
CLAUDE = Tool(
    "Claude Code",
    "claude",
    claude_command,
    lambda prompt: call("Agent", description="Survey", prompt=prompt, subagent_type="Explore"),
    lambda path: call("Read", file_path=str(path)),
)
FIGURES = {
    "start": ("Launch to first request", "s"),
    "over": ("Time over the floor", "s"),
    "memory": ("Peak memory (PSS)", "MB"),
    "lead": ("Lead's first request", "kB"),
    "job": ("A job's first request", "kB"),
    "sent": ("All requests", "MB"),
}
LIMITS = {"lead": 15, "job": 4}
RATIOS = {"start": (OPENCODE, 0.4), "over": (CLAUDE, 0.5), "memory": (CLAUDE, 0.7), "sent": (OPENCODE, 0.5)}


@contextlib.contextmanager
def memory_of(pid: int) -> Iterator[list[int]]:
    """Samples a process and its descendants. Where the system has no PSS, USS stands in."""
    samples, done, top = [0], threading.Event(), psutil.Process(pid)

    def watch() -> None:
        while not done.wait(0.2):
            with contextlib.suppress(psutil.Error):
                found = [process.memory_full_info() for process in [top, *top.children(recursive=True)]]
                samples.append(sum(getattr(memory, "pss", memory.uss) for memory in found))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def sample(tool: Tool, place: World, jobs: int = JOBS) -> Sample:
    def script(request: ScriptedRequest) -> Reply:
        if JOB not in request.prompt:
            return Reply("Done.") if request.step else Reply(calls=[tool.hand_out(f"{JOB} {n}.") for n in range(jobs)])
        assert not request.step or f"99  # module {request.step - 1}" in request.last, request.last
        reads = [tool.read(place.repo / f"module{request.step}.py")] if request.step < READS else []
        return Reply("word " * 100, reads, delay=SECONDS, chunks=100)

    with ScriptedServer(script) as server, scratch.Crew(place.repo, program=tool.program) as program:
        arguments, environment = tool.command(place, server)
        launch = time.monotonic()
        process = program.start(*arguments, env=environment)
        with memory_of(process.pid) as memory:
            result = program.finish(process, timeout=600)
        end = time.monotonic()
    first, of_jobs = server.requests[0], [request for request in server.requests if JOB in request.prompt]
    if result.code or len(of_jobs) != jobs * (READS + 1):
        raise RuntimeError(f"{tool.name} made {len(of_jobs)} requests for its jobs. {result!r}")
    sent = sum(len(request.raw) for request in server.requests)
    sizes = len(first.raw) / 1e3, len(of_jobs[0].raw) / 1e3, sent / 1e6
    return Sample(first.at - launch, end - first.at - FLOOR, max(memory) / 1e6, *sizes)


def medians(tool: Tool) -> dict[str, float]:
    with world(FILES) as place:
        sample(tool, place, jobs=1)  # A first start fills caches, and opencode's sets up its database.
        samples = [sample(tool, place) for _ in range(REPEATS)]
    return dict(zip(Sample._fields, map(statistics.median, zip(*samples, strict=True)), strict=True))


def measure() -> list[Row]:
    results = {tool: medians(tool) for tool in (CREW, OPENCODE, CLAUDE) if shutil.which(tool.program)}
    rows = []
    for key, (name, unit) in FIGURES.items():
        for tool, found in results.items():
            rows.append(Row(f"{name}: {tool.name}", found[key], unit, LIMITS.get(key) if tool is CREW else None))
        if key in RATIOS:
            peer, target = RATIOS[key]
            ratio = results[CREW][key] / results[peer][key] if peer in results else None
            note = "" if peer in results else f"skipped: {peer.program} is not on PATH"
            rows.append(Row(f"{name}: crew against {peer.name}", ratio, "x", target, note))
    return rows


if __name__ == "__main__":
    show(measure())
