"""Running the product in the user's folder. A detached process supervises it, so it outlives the command."""

import json
import re
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from crew.config import documents
from crew.errors import Refused
from crew.journal import locks
from crew.workflows import launch
from crew.workflows.project import docs
from crew.workflows.project.schemas import RunFile
from crew.workflows.project.store import Store, required

LOG, SPEC, STOP = "app.log", "order.json", "stop"
SHOWN_BYTES = 20_000
FIRST_OUTPUT_SECONDS = 5


@dataclass(frozen=True)
class App:
    running: bool
    url: str | None
    log: str
    """Its end."""
    log_file: str


def _folder(store: Store) -> Path:
    (folder := store.folder / "app").mkdir(exist_ok=True)
    return folder


def status(store: Store) -> App:
    folder = _folder(store)
    running = locks.is_held(folder / locks.DRIVER)
    with (folder / LOG).open("a+b") as file:
        file.seek(max(file.tell() - SHOWN_BYTES, 0))
        log = file.read().decode(errors="replace")
    spec = (folder / SPEC).read_text() if running and (folder / SPEC).exists() else ""
    return App(running, json.loads(spec)["url"] if spec else None, log, str(folder / LOG))


def start(store: Store, confirm: Callable[[str], None]) -> App:
    from crew.workspace import sandbox

    folder, file = _folder(store), docs.path(store.root, docs.RUN)
    if status(store).running:
        return status(store)
    if not file.is_file():
        raise Refused(f"There is no run file yet. The CTO writes it with the plan, or write {file}: `command: …`")
    wanted, policy = documents.read(file).to(RunFile), store.config().settings.permissions.shell
    commands = [*wanted.setup, wanted.command]
    if policy != "allow" and (policy != "auto" or not sandbox.available()):
        confirm(f"Run this{'' if sandbox.available() else ', with no sandbox'}?\n" + "\n".join(commands))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    url = wanted.url and re.sub(r"\$PORT\b|\$\{PORT\}", port, wanted.url)
    if lock := locks.drive(folder):
        with lock:
            (folder / STOP).unlink(missing_ok=True)
            (folder / LOG).write_bytes(b"")
            (folder / SPEC).write_text(json.dumps({"commands": commands, "port": port, "url": url}))
            launch.spawn(__name__, store.root, lock)
    deadline = time.monotonic() + FIRST_OUTPUT_SECONDS
    while (app := status(store)).running and app.log.count("\n") <= len(commands) and time.monotonic() < deadline:
        time.sleep(0.1)
    time.sleep(0.3)  # one that only prints something has then ended
    return status(store)


def stop(store: Store) -> bool:
    """Whether it was running."""
    was = status(store).running
    (_folder(store) / STOP).touch()
    locks.wait_while(lambda: status(store).running, "The app was told to stop, and has not yet.")
    return was


async def _supervise(store: Store) -> None:
    import asyncio

    from crew.workspace.checkout import users_checkout
    from crew.workspace.shell.output import LogFile
    from crew.workspace.shell.shell import Shell

    async def approved(command: str, outside: bool) -> bool:
        return True

    async def copy(output: asyncio.StreamReader) -> None:
        while data := await output.read(2**16):
            log.add(data)

    folder = _folder(store)
    spec, log = json.loads((folder / SPEC).read_text()), LogFile(folder / LOG)
    log.add("".join(f"$ {command}\n" for command in spec["commands"]).encode())
    # One shell for all, so that a set-up command can activate an environment.
    script = " && ".join(f"{{ {command}\n}}" for command in spec["commands"])
    async with Shell(users_checkout(store.root), store.config().settings, writes=True, approve=approved) as shell:
        child = await shell.spawn(["bash", "-c", script], env={"PORT": spec["port"], "PYTHONUNBUFFERED": "1"})
        output = asyncio.gather(copy(child.stdout), copy(child.stderr))
        while not (output.done() and child.returncode is not None) and folder.exists() and not (folder / STOP).exists():
            await asyncio.sleep(0.1)
        ending = "stopped" if child.returncode is None else f"exit code {child.returncode}"
        await child.end()
        await output
    log.add(f"\n[{ending}]\n".encode())


if __name__ == "__main__":
    import asyncio

    launch.spawned_args()
    asyncio.run(_supervise(required(Path.cwd())))
