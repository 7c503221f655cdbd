"""crew worker"""

from typing import Annotated, Any

import typer

from crew import debug_log, paths
from crew.cli import common
from crew.cli.flags import Debug
from crew.errors import Refused

app = typer.Typer()


@app.command()
def worker(
    slots: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="The most tasks to work on at once.")] = 4,
    temporal: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Overrides workers.temporal.")] = None,
    git_remote: Annotated[str | None, typer.Option(metavar="URL", help="Overrides workers.git_remote.")] = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="What runs call it. Default: host:pid.")] = None,
    allow_shell: Annotated[bool, typer.Option("--allow-shell", help="Run commands with no sandbox.")] = False,
    debug: Debug = None,
) -> None:
    """Run other machines' tasks and checks here, with this user's providers and permissions."""
    import asyncio

    from crew.config.load import load
    from crew.engine.remote import check_settings

    debug_log.enable(debug)
    given = {"temporal": temporal, "git_remote": git_remote}
    flags: dict[str, Any] = {"workers": {key: value for key, value in given.items() if value is not None}}
    if allow_shell:
        flags["permissions"] = {"shell": "allow"}
    # It serves any project, so no project's settings apply.
    config = load(paths.state_home() / "workers", flags)
    if not config.settings.workers.temporal:
        raise Refused("Name the Temporal server: --temporal HOST:PORT, or `workers.temporal` in your user config.")
    check_settings(config.settings.workers.git_remote)
    from crew.engine.remote.worker.service import serve
    from crew.workflows.tools import TOOLS

    asyncio.run(serve(config, slots, name, common.tell, TOOLS))
