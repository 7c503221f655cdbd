"""Google Antigravity, through the ACP server that Google ships apart from `agy`."""

import sys

from crew.runners.cli import acp
from crew.runners.cli.files import folder
from crew.runners.cli.process import CliProgram

PROGRAM = CliProgram(
    lambda cli: acp.run_session(cli, (["--uid="] if sys.platform == "linux" else [], {})),
    lambda env: None,
    lambda env: [folder(env, "GEMINI_HOME", ".gemini")],
    executable="agy_acp_server.par",
    keys=("GEMINI_API_KEY",),
    tools_off=False,
)
