import asyncio
import os
import subprocess
import sys
import tracemalloc

import pytest

from crew.text import MASK
from crew.workspace.shell import output
from tests.support.scratch import wait_for
from tests.support.shells import sleepers, terminal, unique_seconds

pytestmark = pytest.mark.parametrize("mode", ["auto", "allow"])
STUBBORN = "(trap '' TERM; setsid env -i sleep {0} & sleep {0} &)"


def test_a_command_gives_its_code_and_both_streams_in_order(repo, mode):
    with terminal(repo, mode) as run:
        done = run(r"echo one; echo two >&2; cat; printf '\e[31mthree\xff\r\n'; yes | head -1; exit 3")
        assert (done.code, done.output, done.timed_out) == (3, "one\ntwo\nthree\ufffd\ny\n", False)
        assert run("kill -9 $$").code == 137
        assert run("trap 'kill 0' EXIT; echo ended").output.startswith("ended")
        assert "NUL" in run("echo \0").output
        assert "at most" in run("echo " + "x" * 200_000).output


def test_a_server_holding_stdout_lives_until_the_shell_closes(repo, mode):
    seconds = unique_seconds()
    with terminal(repo, mode) as run:
        assert run.out(f"sleep {seconds} & echo started") == "started"
        run("true")
        assert wait_for(lambda: sleepers(seconds))
    assert not sleepers(seconds)


def test_a_time_limit_ends_stubborn_grandchildren_and_no_stranger(repo, mode):
    seconds = unique_seconds()
    with subprocess.Popen(["sleep", seconds]) as stranger, terminal(repo, mode) as run:
        try:
            done = run(f"{STUBBORN.format(seconds)}; echo so far; sleep 300", timeout=1)
            assert (done.timed_out, done.output) == (True, "so far\n")
            assert [process.pid for process in sleepers(seconds)] == [stranger.pid]
        finally:
            stranger.kill()


def test_cancelling_ends_the_command(repo, mode):
    seconds = unique_seconds()

    async def cancel(shell):
        task = asyncio.create_task(shell.run(f"sleep {seconds}", timeout=300))
        await asyncio.to_thread(wait_for, lambda: sleepers(seconds))
        task.cancel()
        await asyncio.wait([task])

    with terminal(repo, mode) as run:
        run.wait(cancel(run.shell))
        assert not sleepers(seconds)


def test_nothing_outlives_a_killed_crew(repo, mode, pytestconfig):
    seconds = unique_seconds()
    script = f"""
import pathlib, tests.support.shells as shells
with shells.terminal(pathlib.Path({str(repo)!r}), {mode!r}) as run:
    run({STUBBORN.format(seconds)!r})
    run("sleep {seconds}")
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=pytestconfig.rootpath) as crew:
        try:
            wait_for(lambda: len(sleepers(seconds)) == 3)
        finally:
            crew.kill()
    wait_for(lambda: not sleepers(seconds), 10)
    with terminal(repo) as run:
        run("true")
    assert not (repo / ".crew").exists()


def test_a_flood_takes_bounded_memory_and_keeps_both_ends(repo, mode, monkeypatch):
    monkeypatch.setattr(output, "KEPT_BYTES", 100_000)
    with terminal(repo, mode) as run:
        run("true")
        tracemalloc.start()
        text = run.out("echo first; yes 'a line of output' | head -c 50000000; echo last")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert text.startswith("first\n") and text.endswith("last") and "bytes left out" in text
    assert peak < 10_000_000


def test_a_child_can_answer_with_a_5_mb_line_while_stderr_floods(repo, mode):
    script = "import sys; size = int(input()); sys.stderr.write('e' * size); print('x' * size)"

    async def talk(shell):
        child = await shell.spawn([sys.executable, "-c", script], stdin=True)
        child.stdin.write(b"5000000\n")
        await child.stdin.drain()
        line = await child.stdout.readline()
        missing = await shell.spawn(["no-such-program"])
        return len(line), await child.wait(), await missing.wait() != 0, await missing.stderr.read()

    with terminal(repo, mode) as run:
        *results, complaint = run.wait(talk(run.shell))
    assert results == [5_000_001, 0, True]
    assert b"no-such-program" in complaint


def test_commands_leak_no_descriptors(repo, mode):
    with terminal(repo, mode) as run:
        run("true")
        before = len(os.listdir("/dev/fd"))
        for _ in range(20):
            run("true")
        assert len(os.listdir("/dev/fd")) < before + 10


def test_output_is_masked(repo, mode):
    with terminal(repo, mode) as run:
        assert run.out(r"printf 'postgres://app:hun\e[0mter2@db'") == f"postgres://app:{MASK}@db"
