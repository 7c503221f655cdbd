"""A server can run the project's code, so it starts on the same terms as a shell command."""

import os
import shlex

from crew.tools.core.base import ToolError
from crew.tools.core.context import Context
from crew.workspace.shell.allow import allowed


async def approve_server(context: Context, command: list[str], kind: str) -> None:
    permissions = context.config.settings.permissions
    free = permissions.shell == "allow" or (permissions.shell != "ask" and context.shell.confined)
    if free or allowed(shlex.join([os.path.basename(command[0]), *command[1:]]), permissions.allow):
        return
    answer = await context.ask(f"Start this {kind}? {shlex.join(command)}", ["yes", "no"])
    if (answer or "").strip().lower() not in ("y", "yes"):
        raise ToolError(f"The user has not allowed the {kind} to start. Work without it.")
