"""Cursor's CLI, over ACP."""

import json
import os
from pathlib import Path

from crew.runners.base import Outcome
from crew.runners.cli import acp
from crew.runners.cli.files import Env, folder, xdg_folders
from crew.runners.cli.process import CliProcess, CliProgram
from crew.runners.cli.server import BRIDGE


def folders(env: Env) -> list[Path]:
    return [folder(env, "CURSOR_CONFIG_DIR", ".cursor"), *xdg_folders(env, "cursor"), *xdg_folders(env, "cursor-agent")]


async def run_session(cli: CliProcess) -> Outcome | None:
    """It drops the servers of `session/new`, so crew's is also that of the working folder, which is crew's own."""
    server = {"command": BRIDGE[0], "args": BRIDGE[1:], "env": {"CREW_TOOLS": "${env:CREW_TOOLS}"}}
    (cli.folder / ".cursor").mkdir(exist_ok=True)
    os.replace(cli.file("mcp.json", json.dumps({"mcpServers": {"crew": server}})), cli.folder / ".cursor/mcp.json")
    return await acp.run_session(cli, (["--approve-mcps", "acp"], {}))


PROGRAM = CliProgram(
    run_session,
    lambda env: None,
    folders,
    executable="cursor-agent",
    variables=("CURSOR_*",),
    tools_off=False,
)
