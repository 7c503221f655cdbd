"""What it takes to start a server in a workspace: its variables filled in, and its program found."""

import os
from dataclasses import dataclass
from pathlib import Path

from crew.config.mcp_servers import Server, expanded
from crew.config.settings import McpServer
from crew.errors import Refused
from crew.tools.core import programs
from crew.workspace.shell.shell import Child, Shell


@dataclass(frozen=True)
class Launch:
    name: str
    spec: McpServer
    argv: list[str]
    """Empty for a remote server."""
    shell: Shell
    data: Path
    """A folder of the server's own."""

    async def spawn(self) -> Child:
        self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        await self.shell.prepare()
        return await self.shell.spawn(
            self.argv, env=self.spec.env, writable=[self.data], stdin=True, sandbox=self.spec.sandbox, any_host=True
        )


def prepare(server: Server, shell: Shell, data: Path) -> Launch:
    """Raises Refused with the remedy. Nothing is started."""
    root = seen = shell.checkout.path
    if shell.checkout.is_leads:  # Its worktree is filled only when something starts.
        root = shell.checkout.origin
        seen = root if shell.confined and not server.spec.sandbox else shell.seen_at
    own = dict.fromkeys(("CREW_PROJECT", "CLAUDE_PROJECT_DIR", "workspaceFolder"), str(seen))
    own["CREW_DATA"] = str(data)
    if server.folder:
        own["CREW_SKILL"] = str(server.folder)
    if "${CREW_BROWSER}" in server.spec.model_dump_json():
        if not (browser := programs.browser(shell.settings)).path:
            raise Refused(f"No browser was found. {browser.hint}")
        # Chromium's own sandbox starts neither inside another nor as root.
        alone = not (shell.confined and server.spec.sandbox) and os.geteuid() != 0
        own |= {"CREW_BROWSER": browser.path, "CREW_BROWSER_SANDBOX": str(alone).lower()}
    spec = expanded(server.spec, own)
    if not spec.command:
        if not str(spec.url).lower().startswith(("http://", "https://")):
            raise Refused("Its `url` must start with http:// or https://.")
        return Launch(server.name, spec, [], shell, data)
    program, start = programs.command(spec.command, root)
    if not start:
        raise Refused(f"{program} was not found. {programs.hint(program)}")
    return Launch(server.name, spec, [*start, *spec.args], shell, data)
