"""What an agent is told of where it works. A conversation keeps its first facts, and hears later what has changed."""

import asyncio
import platform
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path
from weakref import WeakKeyDictionary

from crew.config import instructions
from crew.engine.run import Run
from crew.journal.conversations import Message
from crew.text import headline, listed, mask
from crew.tools.core.base import ToolError
from crew.tools.core.context import Context
from crew.tools.files.listing import git
from crew.workspace.git.command import split
from crew.workspace.secrets import is_secret

GIT_SECONDS = 0.15
"""How long git may hold up a request that is otherwise ready. What it has not told by then is left out."""
FRESH_SECONDS = 60
MAP_CHARS = 420
_STATES = {"??": "untracked", " M": "modified", " T": "modified", " A": "new", " D": "deleted"}
_STATES |= dict.fromkeys(("UU", "AA", "DD", "AU", "UA", "DU", "UD"), "in conflict")
Facts = dict[str, str]
_surveys: WeakKeyDictionary[Run, dict[object, list[asyncio.Task[Facts]]]] = WeakKeyDictionary()


def _reach(context: Context) -> str:
    network = context.config.settings.permissions.network
    if network == "off" or not context.writes:
        return "only localhost"
    if network == "open":
        return "any host"
    return f"{', '.join(['localhost', *network])} and package registries; the user is asked about other hosts"


def sandbox_rules(context: Context) -> str:
    """What the agent's commands may do."""
    if not context.shell.confined:
        asks = context.config.settings.permissions.shell != "allow"
        return "Commands run as the user, with no sandbox" + (", once the user approves." if asks else ".")
    writable = "your working folder and $TMPDIR" if context.writes else "$TMPDIR"
    rules = f"Commands run in a sandbox: they can write only {writable}, and .git is read-only."
    rules += f" The user's other files are hidden. They reach {_reach(context)}."
    return rules + " The user is asked before each." * (context.config.settings.permissions.shell == "ask")


async def told(run: Run, context: Context, turn: str, ready: Callable[[], Awaitable[object]]) -> tuple[str, str]:
    """The end of the system prompt, and what to add to this turn's message. git works while `ready` is awaited."""
    messages, known = context.conversation.messages(), _known(run)
    rows = [row for row in messages if row.role == "environment"]
    before = {key: text for row in rows for key, text in row.data.items()}
    current = rows and rows[-1].turn.startswith(f"{run.id}/") and before["Date"] == known["Date"]
    if not rows or not (current or any(row.turn == turn for row in messages)):
        surveys = _survey(run, context)
        await ready()
        if surveys:
            await asyncio.wait(surveys, timeout=GIT_SECONDS)
        facts = known | {key: text for task in surveys if task.done() for key, text in task.result().items()}
        if sections := instructions.for_paths(context.checkout.path, [Path(run.request.folder or "")]):
            facts["Instructions for where the user started"] = "\n\n".join(["", *sections])
        changed = {key: mask(text) for key, text in facts.items() if before.get(key) != mask(text)}
        changed = {key: text.encode(errors="replace").decode() for key, text in changed.items()}
        rows.append(Message(turn, "environment", "\n".join(f"{k}: {text}" for k, text in changed.items()), changed))
        context.conversation.append(rows[-1])
    news = rows[-1].text if len(rows) > 1 and rows[-1].turn == turn else ""
    return f"# When this conversation began\n{rows[0].text}", news and f"\n\n[Changed since then]\n{news}"


def _known(run: Run) -> Facts:
    checks = [*(check.run for check in run.settings.checks), *run.request.checks]
    system = {"Darwin": "macOS"}.get(platform.system(), platform.system())
    return {
        "Date": time.strftime("%A %Y-%m-%d"),
        "System": f"{system} {platform.machine()}",
        "Checks that crew runs on a result": listed(f"`{headline(check, 300)}`" for check in checks) or "none",
    } | ({"The user started in the subfolder": run.request.folder} if run.request.folder else {})


def _survey(run: Run, context: Context) -> list[asyncio.Task[Facts]]:
    """Agents that start together share one."""
    if not run.has_repo:
        return []
    checkout, surveys = context.checkout, _surveys.setdefault(run, {})
    key = checkout.is_users, len(run.state.changes), (time.time() - run.state.started) // FRESH_SECONDS
    if key not in surveys:
        steps = [_branch(checkout.path), _uncommitted(run, checkout.path)] if checkout.is_users else []
        surveys[key] = [asyncio.create_task(_or_nothing(step)) for step in (*steps, _layout(checkout.path))]
        run.cleanup.push_async_callback(_end, surveys[key])
    return surveys[key]


async def _or_nothing(step: Awaitable[Facts]) -> Facts:
    try:
        return await step
    except (ToolError, OSError):
        return {}


async def _end(tasks: list[asyncio.Task[Facts]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def _branch(root: Path) -> Facts:
    name = await git(root, "symbolic-ref", "--quiet", "--short", "HEAD")
    return {"Branch": name.decode(errors="replace").strip() or "none (detached)"}


async def _uncommitted(run: Run, root: Path) -> Facts:
    filters = {key.rpartition(".")[0] for key in run.repo.config if key.startswith("filter.")}
    off = [
        part for name in filters for key in ("clean=", "process=", "required=false") for part in ("-c", f"{name}.{key}")
    ]
    status = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "--untracked-files=normal")
    entries = [entry for entry in split(await git(root, *off, *status)) if not is_secret(entry[3:])]
    names = (f"{headline(entry[3:])} ({_STATES.get(entry[:2], 'staged')})" for entry in entries)
    return {"Uncommitted": listed(names, 8) or "nothing"}


async def _layout(root: Path) -> Facts:
    names = split(await git(root, "ls-files", "-z"))
    endings = tuple(f"/{name}" for name in instructions.NAMES)
    nested = [headline(name) for name in names if name.lower().endswith(endings) and not name.startswith(".claude/")]
    facts = {"Tracked files": _map(names) or "none"}
    return facts | ({"Instructions for a folder, shown once you read there": listed(nested, 5)} if nested else {})


def _map(names: list[str]) -> str:
    """The top folders, each with its count of files and its largest subfolders, then the top files, as far as fits."""
    folders = Counter(name.rpartition("/")[0] for name in names)
    tops, inner = Counter[str](), Counter[tuple[str, ...]]()
    for folder, count in folders.items():
        parts = tuple(folder.split("/")[:2])
        tops[parts[0]] += count
        inner[parts] += count * (len(parts) > 1)
    files = sorted((name for name in names if "/" not in name), key=lambda name: name.startswith("."))
    largest = sorted(filter(None, tops), key=lambda top: (top.startswith("."), -tops[top]))

    def entry(top: str, most: int) -> str:
        below = [f"{parts[1]}/" for parts, count in inner.most_common() if count and parts[0] == top and top[0] != "."]
        return f"{top}/ ({tops[top]}{': ' + listed(below, most) if below and most else ''})"

    shown = [entry(top, 4 if rank < 3 else 0) for rank, top in enumerate(largest[:30]) if top[0] != "."]
    entries = [*shown, *files, *(f"{top}/" for top in largest if top[0] == "."), *largest[30:]]
    most = next(n for n in range(min(len(entries), 60), -1, -1) if len(", ".join(entries[:n])) <= MAP_CHARS)
    return headline(listed(dict.fromkeys(entries), most), MAP_CHARS + 30)
