"""Provider CLIs as runners.

A CLI brings the sign-in, the model and the loop. It works in an empty folder with its own tools switched off, and
reaches the project only through crew's tools, over MCP. So every rule is enforced by the same code on every runner.
"""

import os
import shutil
from importlib import import_module

from crew.config.settings import CLI_PROVIDERS, Provider
from crew.errors import Refused
from crew.runners import catalog
from crew.runners.base import Route
from crew.runners.cli.process import Billing, CliProgram

PROGRAMS: dict[str, CliProgram] = {name: import_module(f"{__name__}.{name}").PROGRAM for name in CLI_PROVIDERS}


def program_for(provider: Provider) -> CliProgram:
    if provider.type != "acp":
        return PROGRAMS[provider.type or ""]
    from crew.runners.cli import acp

    return acp.program(provider.command, PROGRAMS)


def signed_in(provider: Provider) -> Billing | None:
    """How the CLI would be paid for, or None if no sign-in is to be seen. Only files and variables are looked at."""
    program = program_for(provider)
    if provider.billing and provider.billing != "local":
        return provider.billing
    if provider.api_key_env or any(map(program.is_key, provider.env)):
        return "api"
    return program.signed_in({**os.environ, **provider.env})


def route_for(name: str, provider: Provider, size: str) -> Route:
    """The route to a CLI, with its command, its billing and its default model of that size filled in."""
    kind = provider.type or name
    known = PROGRAMS.get(kind)
    command = provider.command or [(known and known.executable) or kind]
    if provider.base_url:
        raise Refused(f"Provider '{name}' is a CLI and takes no `base_url`. Set it in its `env`, or in its own config.")
    if provider.billing == "local":
        raise Refused(f"Provider '{name}' is a CLI, so its `billing` is subscription or api.")
    if not (found := shutil.which(os.path.expanduser(command[0]), path=provider.env.get("PATH"))):
        fix = f"`npm install -g {known.package}`" if known and known.package else "its maker's instructions"
        raise Refused(
            f"Provider '{name}' needs the program '{command[0]}', which is not on PATH. Install it with {fix}."
        )
    provider = provider.model_copy(update={"type": kind, "command": [os.path.abspath(found), *command[1:]]})
    models = {} if program_for(provider).redirected({**os.environ, **provider.env}) else catalog.TYPES[kind].models
    return Route(name, provider, models.get(size), signed_in(provider) or "subscription", guessed=size in models)
