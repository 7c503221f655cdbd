"""Each tool's time for one call, on a small repository and on one of 50,000 files."""

import shutil
import statistics
import time
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

from benchmarks.harness import REPEATS, Row, World, median_seconds, show, world
from crew.demo.script import call, cast
from tests.support.context import Seat, seated
from tests.support.mcp_server import local, serving
from tests.support.pictures import PNG
from tests.support.plans import events

SIZES = (100, 50_000)
TARGETS = {100: 50, 50_000: 300}
"""Milliseconds for a command of the lead's."""
CORE = "MAX_RETRIES = 3\n\n\ndef send_request(url):\n    return url\n"
MODULE = '''"""Part {n} of the order service."""

{imports}

def handle_{n}(order, config):
    total = sum(line.price for line in order.lines)
    if total > config.limit:
        print("order too large", total)
    return {call}
'''
PAGE = "<title>Docs</title><button>Add</button>" + "<h2>Part</h2><p>Some <a href=/a>linked</a> text.</p>" * 1000
SERVERS = {"many": local(194)}
"""200 tools."""


def files(count: int) -> dict[str, str]:
    """Twenty of the modules use `send_request`."""

    def module(n: int) -> str:
        uses = n % (count // 20) == 0
        imports, call = ("from core import send_request\n", "send_request(total)") if uses else ("", "total")
        return MODULE.format(n=n, imports=imports, call=call)

    return {"core.py": CORE} | {f"part{n // 100}/m{n}.py": module(n) for n in range(count)}


def use(seat: Seat, tool: str, expected: str, **args: Any) -> None:
    result = seat(tool, **args)
    if expected not in result.text:
        raise RuntimeError(f"{tool} answered: {result.text}")


def there_and_back(seat: Seat, tool: str, expected: str, names: dict[str, str], **args: Any) -> float:
    """The time of one change, from making it and undoing it."""

    def both() -> None:
        use(seat, tool, expected, **args, **names)
        use(seat, tool, expected, **args, **dict(zip(names, reversed(names.values()), strict=True)))

    return median_seconds(both) / 2


def first(seat: Seat, tool: str, expected: str, **args: Any) -> float:
    began = time.monotonic()
    use(seat, tool, expected, **args)
    return time.monotonic() - began


def timings(seat: Seat, url: str) -> Iterator[tuple[str, float | None]]:
    def timed(tool: str, expected: str, **args: Any) -> float:
        return median_seconds(partial(use, seat, tool, expected, **args))

    edit = partial(there_and_back, seat, "edit", "Edited", {"old": "= 3", "new": "= 4"}, path="core.py")
    rule = {"pattern": "send_request($A)", "lang": "python"}
    symbol = {"path": "core.py", "line": 4}
    yield "read", timed("read", "MAX_RETRIES", path="core.py")
    yield "write", timed("write", "Wrote", path="core.py", content=CORE)
    yield "edit", edit()
    yield "glob", timed("glob", "part0/m1.py", pattern="m1.py")
    yield "grep, one match", timed("grep", "core.py", pattern="MAX_RETRIES")
    yield "grep, a match in every file", timed("grep", "total", pattern="total")
    yield "search", timed("search", "MAX_RETRIES", query="where are retries configured")
    yield "ast_search", timed("ast_search", "m0.py", **rule)
    yield "ast_replace, preview", timed("ast_replace", "20 matches", **rule, rewrite="send_request($A, 1)")
    yield "lsp, starting ty", first(seat, "lsp", "send_request", action="symbols", path="core.py")
    yield "lsp, references", timed("lsp", "m0.py", action="references", symbol="send_request", **symbol)
    yield "edit, with ty running", edit()
    names = {"symbol": "send_request", "new_name": "post"}
    yield "rename in 21 files", there_and_back(seat, "rename", "in 41 places", names, **symbol)
    yield "bash", timed("bash", "hello", command="echo hello")
    yield "skill", timed("skill", "git reflog", name="git-master")
    yield "web_fetch, 50 kB of HTML", timed("web_fetch", "## Part", url=f"{url}/long")
    yield "MCP, starting a server of 200 tools", first(seat, "many.ping", "done")
    yield "MCP, a call", timed("many.ping", "done")
    if not (shutil.which("playwright-mcp") and shutil.which("chromium")):
        yield "browser", None
        return
    yield "browser, starting", first(seat, "playwright.browser_navigate", "Docs", url=url)
    yield "browser, a click", timed("playwright.browser_click", "click()", target="button")
    yield "browser, a screenshot", timed("playwright.browser_take_screenshot", ".png")


def in_a_run(place: World, size: str) -> list[Row]:
    """`look_at` needs the engine. It is timed at the model, whose own replies take no time."""
    (place.repo / "shot.png").write_bytes(PNG)
    look = call("tools", name="look_at", args={"paths": ["shot.png"], "question": "What is it?"})
    captain = [call("delegate", agent="lookout", prompt="Find the retries."), *[look] * REPEATS, "Done."]
    with place.model(cast({"@captain": captain, "": "A dot."}), mcp=SERVERS) as server:
        place.run("run", "Look at it")
    leads = [request for request in server.requests if request.agent == "captain"]
    if not all("A dot." in request.last for request in leads[1:]):
        raise RuntimeError(f"look_at answered: {leads[-1].last}")
    seconds = statistics.median(after.at - before.at for before, after in pairwise(leads[1:]))
    return [
        Row(f"look_at, {size}", seconds * 1000, "ms"),
        Row(f"Lead's first request with 200 MCP tools, {size}", len(leads[0].raw) / 1000, "kB", 15),
        Row(f"A job's first request with 200 MCP tools, {size}", len(server.requests[1].raw) / 1000, "kB", 4),
    ]


def leads_command(place: World, size: str, target: int) -> Row:
    """The command runs in the lead's worktree, and its change is recorded and carried over."""
    commands = [call("bash", command=f"echo {number} > changed.txt") for number in range(21)]
    with place.model(cast({"@captain": [*commands, "Done."]})) as server:
        place.run("run", "Change it")
    if (place.repo / "changed.txt").read_text() != "20\n":
        raise RuntimeError(f"bash answered: {server.requests[-1].last}")
    calls = zip(events(place.repo, "tool_called"), events(place.repo, "tool_returned"), strict=True)
    first, *others = (returned.at - called.at for called, returned in calls)
    note = f"the project's first took {first:.1f} s"
    return Row(
        f"A lead's bash call that changes one file, {size}", statistics.median(others) * 1000, "ms", target, note
    )


def measure() -> list[Row]:
    rows = []
    with serving(lambda r: r.reply(200, PAGE if r.path == "/long" else PAGE[:200], "text/html")) as site:
        settings = {"mcp": SERVERS, "permissions": {"private_hosts": [site.url]}}
        for count in SIZES:
            with world(files(count)) as place:
                size = f"{count:,} files"
                with seated(place.repo, settings=settings) as seat:
                    for name, seconds in timings(seat, site.url):
                        note = "" if seconds else "needs playwright-mcp and chromium"
                        rows.append(Row(f"{name}, {size}", seconds and seconds * 1000, "ms", note=note))
                rows += [*in_a_run(place, size), leads_command(place, size, TARGETS[count])]
    return rows


if __name__ == "__main__":
    show(measure())
