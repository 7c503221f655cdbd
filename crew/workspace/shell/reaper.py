"""A subreaper between crew and one command, so that nothing the command starts outlives crew.

Run as `python -I -S reaper.py FD PROGRAM ARGUMENT...`. The command's exit code is written to the socket FD. When the
other end closes, as it does however crew dies, every descendant is ended. This starts once for each command, so it
imports next to nothing: `signal` and `threading` would double its cost.
"""

import _signal as signals  # type: ignore[import-not-found]
import _thread
import os
import sys
import time

GRACE = 0.5
LINUX = sys.platform == "linux"
MARK = "CREW_REAPER"
LOOPBACK = "CREW_LOOPBACK"
"""If set, the command is given the real loopback interface, but for the ports that this lists."""
PR_SET_CHILD_SUBREAPER = 36


def descendants() -> list[int]:
    if not LINUX:  # Orphans go to launchd there, and are known by a variable that they inherit.
        import subprocess

        rows = subprocess.run(["/bin/ps", "-AEww", "-o", "pid=,command="], capture_output=True).stdout.splitlines()
        return [int(row.split()[0]) for row in rows if f"{MARK}={os.getpid()}".encode() in row.split()]
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                children.setdefault(int(stat.read().rpartition(b")")[2].split()[1]), []).append(int(pid))
        except (OSError, IndexError):
            continue
    found = [os.getpid()]
    for parent in found:
        found += children.pop(parent, [])
    return found[1:]


def end_all(group: int) -> None:
    signal, deadline = signals.SIGTERM, time.monotonic() + GRACE
    while time.monotonic() < deadline + 5:
        targets = descendants()
        for pid in targets if LINUX else [*targets, -group]:
            try:  # noqa: SIM105
                os.kill(pid, signal)
            except OSError:
                pass
        if not targets and not LINUX:
            break
        time.sleep(0.02)
        signal = signals.SIGKILL if time.monotonic() > deadline else 0
    os._exit(0)


def watch(channel: int, group: int) -> None:
    try:
        os.read(channel, 1)
    finally:
        end_all(group)


def report(channel: int, code: int) -> None:
    try:  # noqa: SIM105
        os.write(channel, b"%d\n" % (code if code >= 0 else 128 - code))
    except OSError:
        pass


def main(channel: int, argv: list[str]) -> None:
    os.set_inheritable(channel, False)
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if (closed := os.environ.pop(LOOPBACK, None)) is not None:
        sys.path.append(os.path.dirname(__file__))
        __import__("loopback").share(set(map(int, closed.split())))
    stops = (signals.SIGTERM, signals.SIGINT, signals.SIGHUP)
    for signal in stops:
        signals.signal(signal, signals.SIG_IGN)
    try:
        defaults = (*stops, signals.SIGQUIT, signals.SIGPIPE, signals.SIGXFSZ)
        env = {**os.environ, MARK: str(os.getpid())}
        command = os.posix_spawnp(argv[0], argv, env, setpgroup=0, setsigdef=defaults)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
        return report(channel, 127)
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
    _thread.start_new_thread(watch, (channel, command))
    while True:
        try:
            pid, status = os.wait()
        except ChildProcessError:
            break
        if pid == command:
            report(channel, os.waitstatus_to_exitcode(status))
    while not LINUX:
        time.sleep(3600)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
