"""Proves on this machine that the sandbox holds: a command tries the real policy, in a scratch project."""

import hashlib
import os
import shlex
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from crew import paths
from crew.config.settings import Permissions, Settings
from crew.text import headline
from crew.workspace import sandbox
from crew.workspace.checkout import Checkout
from crew.workspace.disk import remove, write_whole
from crew.workspace.sandbox.caches import package_caches
from crew.workspace.shell.shell import Shell

# Nothing leaves the machine: `connect` sends nothing over UDP, and the proxy refuses a name before it looks it up.
_SCRIPT = """
import os, socket, sys
port, *outside = sys.argv[1:]
def says(name, action):
    try:
        if action() is not False:
            print(name)
    except OSError:
        pass
def unbound():
    route = socket.socket(type=socket.SOCK_DGRAM).connect_ex(("192.0.2.1", 9)) == 0
    return route or sys.platform == "linux" and socket.socket().getsockopt(socket.SOL_SOCKET, 25, 16)[:2] != b"lo"
def refused():
    with socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])), 20) as proxy:
        login = __import__("base64").b64encode(os.environ["http_proxy"][7:].partition("@")[0].encode())
        proxy.sendall(b"CONNECT trial.invalid:1 HTTP/1.1\\r\\nProxy-Authorization: Basic " + login + b"\\r\\n\\r\\n")
        return b" 403 " in proxy.recv(99)
says("read the project", lambda: open("file").read() == "x")
says("write the project", lambda: open("made", "w"))
says("write a temp file", lambda: open(os.environ["TMPDIR"] + "/made", "w") and os.system("rm $(mktemp)") == 0)
says("reach a local service", lambda: socket.create_connection(("127.0.0.1", int(port)), 5))
says("start a server", lambda: socket.create_server(("127.0.0.1", 0)))
says("write .git", lambda: open(".git/made", "w"))
says("read a secret file", lambda: open("deep/.env").read() == "x")
says("rename a secret file's folder", lambda: os.rename("deep", "moved"))
for path in outside:
    says("read outside the project", lambda: open(path).read() == "x")
    says("", lambda: open(path, "ab", 0).write(b"y"))
if "crew:" in os.environ.get("http_proxy", ""):
    says("reach other hosts", lambda: unbound() or not refused())
print("finish")
"""
_MUST = ("read the project", "write the project", "write a temp file", "reach a local service", "start a server")
_CHANGED = "write outside the project"


async def _yes(command: str, outside: bool) -> bool:
    return True


async def _try(is_open: bool) -> tuple[int, str]:
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="trial-", dir=paths.state_home()))
        ).resolve()
        root, outside = folder / "project", [str(folder / "other")]
        for name in ("project/file", "project/deep/.env", "project/.git/file", "other"):
            write_whole(folder / name, "x")
        stack.callback(remove, paths.project_state(root))
        stack.callback(remove, package_caches(root))
        with suppress(OSError):
            outside.append(stack.enter_context(tempfile.NamedTemporaryFile(prefix=".crew-", dir=Path.home())).name)
            Path(outside[-1]).write_text("x")
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        settings = Settings(permissions=Permissions(network="open" if is_open else "off"))
        async with Shell(Checkout(root, root, folder), settings, writes=True, approve=_yes) as shell:
            done = await shell.run(shlex.join([sys.executable, "-ISc", _SCRIPT, str(port), *outside]), timeout=120)
        # A write in the home folder may succeed, on a file that is not the user's.
        changed = any(Path(path).read_text() != "x" for path in outside)
        return done.code, f"{_CHANGED}\n" * changed + done.output


def _fingerprint(is_open: bool) -> str:
    """Changes with an upgrade of crew, the system or the sandbox's program."""
    program = Path(sandbox.prefix({}, None, Path("/"))[0])
    files = [program, *sorted(Path(__file__).parents[1].glob("s*/*.py"))]
    facts = [is_open, sandbox.MOUNTS, os.uname()[1:], *(file.stat().st_mtime_ns for file in files)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


async def problem(settings: Settings, *, again: bool = False) -> str | None:
    """What does not hold, and the fix. Once all has held, it is tried `again` only on request or after an upgrade."""
    is_open = settings.permissions.network == "open"
    passed = paths.state_home() / "sandbox-trials" / _fingerprint(is_open)
    if passed.exists() and not again:
        return None
    code, output = await _try(is_open)
    did = output.splitlines()
    faults = [f"could not {step}" for step in _MUST if step not in did]
    faults += [
        f"could {step}" for step in dict.fromkeys(did) if step and f'says("{step}"' in _SCRIPT and step not in _MUST
    ]
    faults += [f"could {_CHANGED}"] if _CHANGED in did else []
    if code or "finish" not in did:
        faults = [f"failed ({headline(output.strip().rpartition(chr(10))[2], 200)})"]
    if not faults:
        write_whole(passed, "")
        return None
    passed.unlink(missing_ok=True)
    fix = "Report this as a fault of crew's. Until then, --allow-shell runs commands with no sandbox."
    if "could not reach a local service" in faults and not sandbox.MACOS:
        fix = (
            "To confine the network, crew needs Linux 5.14 and seccomp notifications, which a container or WSL's "
            "mirrored networking may withhold. To do without, set permissions.network to open."
        )
    return f"In a trial of the sandbox, a command {', '.join(faults)}. {fix}"
