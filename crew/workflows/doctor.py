"""What works on this machine, and how to fix what does not. No model is asked anything, unless `live`."""

import asyncio
import re
import shutil
import socket
import sqlite3
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from crew.config.load import Config, load
from crew.errors import CrewError, Refused, Stop, explain
from crew.journal import database
from crew.journal.store import Journal
from crew.memory.bank import MemoryBank
from crew.runners import catalog, cli
from crew.runners.base import Route
from crew.runners.routing import router
from crew.text import headline
from crew.tools.registry import optional_programs
from crew.workflows.project import store as project_store
from crew.workspace import sandbox
from crew.workspace.git.command import Git
from crew.workspace.git.repo import open_repo
from crew.workspace.shell import environment, network, process, trial

VERSION_SECONDS = 60
BILLING = {"subscription": "subscription", "api": "billed per token", "local": "local"}


@dataclass(frozen=True)
class Finding:
    name: str
    state: Literal["ok", "problem", "absent"]
    """What is `absent` can be done without."""
    detail: str
    fix: str | None = None


def _optional(config: Config) -> list[Finding]:
    """What only some work needs."""
    return [
        Finding(one.purpose, "ok", one.path) if one.path else Finding(one.purpose, "absent", "not found", one.hint)
        for one in optional_programs(config)
    ]


async def examine(root: Path, *, live: bool = False) -> dict[str, list[Finding]]:
    """The findings by section. An untrusted project's settings are left out, since they can name programs."""
    stores = _stores(root)
    system = [await _git(root), _sandbox(), stores]
    try:
        config = load(root, lenient=True)
        config.check_agent_skills()
    except Refused as error:
        return {"system": [*system, Finding("config", "problem", str(error))]}
    if config.settings.permissions.shell in ("allow", "deny") and system[1].state == "problem":
        system[1] = replace(system[1], state="absent")
    if system[1].state == "ok":
        system[1] = await _trial(config)
    agents, routes = _agents(config)
    used = {route.name for route in routes}
    names = router.provider_names(config.settings)
    providers = await asyncio.gather(*(_provider(config, name, name in used) for name in names))
    return {
        "system": [*system, _config(config), _checks(config), *await _workers(config)],
        "providers": providers,
        "agents": agents,
        **({"live": await _live(config, routes)} if live else {}),
        "optional": _optional(config),
    }


async def _git(root: Path) -> Finding:
    if not shutil.which("git"):
        return Finding("git", "problem", "not found", "Install git 2.38 or newer.")
    try:
        repo, version = await open_repo(root), Git(root)("version").removeprefix("git version ")
    except CrewError as error:
        return Finding("git", "problem", str(error))
    if repo is None:
        return Finding("git", "absent", f"{version}; no repository here", "For agents to change files, run `git init`.")
    return Finding("git", "ok", version)


def _stores(root: Path) -> Finding:
    try:
        journal = Journal(root)
        for file in journal.folder.glob(f"runs/*/{project_store.FILE}"):
            project_store.Store(root, journal, file.parent.name)
        with MemoryBank(root) as bank:
            for store in bank.stores.values():
                store.rows("SELECT 1")
        database.repair_opened()
    except (CrewError, OSError, sqlite3.DatabaseError) as error:
        return Finding("stores", "problem", explain(error))
    if database.repairs:
        return Finding("stores", "problem", " ".join(database.repairs), "`crew status` shows which runs are left.")
    copies = database.set_aside()
    repaired = f"; damaged earlier, and set aside: {', '.join(map(str, copies))}" if copies else ""
    return Finding("stores", "ok", f"the journal and memory are sound{repaired}")


def _sandbox() -> Finding:
    if problem := sandbox.problem():
        return Finding("sandbox", "problem", "none works, so crew asks before each command", problem)
    return Finding("sandbox", "ok", f"a command ran in {'Seatbelt' if sandbox.MACOS else 'bubblewrap'}")


async def _trial(config: Config) -> Finding:
    if problem := await trial.problem(config.settings, again=True):
        state: Literal["absent", "problem"] = "absent" if config.settings.permissions.shell == "allow" else "problem"
        return Finding("sandbox", state, "it does not hold", problem)
    detail = f"{'Seatbelt' if sandbox.MACOS else 'bubblewrap'} held in a trial of files"
    detail += "; the network is open" if config.settings.permissions.network == "open" else " and network"
    if hosts := network.remembered(config.root):
        detail += f"; {network.remembered_file(config.root)} also allows {', '.join(hosts)}"
    return Finding("sandbox", "ok", detail)


def _config(config: Config) -> Finding:
    if config.untrusted:
        names = ", ".join(str(path.relative_to(config.root)) for path in config.untrusted)
        return Finding("config", "problem", f"not trusted, and left out below: {names}", "Run `crew trust`.")
    warnings = [*config.warnings, *config.skills.broken.values(), *config.servers.warnings]
    return Finding("config", "ok", " ".join(warnings) or "valid")


def _checks(config: Config) -> Finding:
    if checks := config.settings.checks:
        return Finding("checks", "ok", f"{', '.join(headline(check.run) for check in checks)} (not run now)")
    return Finding("checks", "absent", "none, so results are not checked", "Run `crew init` in your project.")


async def _workers(config: Config) -> list[Finding]:
    settings = config.settings.workers
    if not settings.temporal:
        return []
    from crew.engine.remote import check_settings

    try:
        check_settings(settings.git_remote)
        from crew.engine.remote.checkpoints import Checkpoints
        from crew.engine.remote.temporal import Cluster

        await Cluster(settings).connect()
        if repo := await open_repo(config.root):
            await Checkpoints(repo, str(settings.git_remote), "none").refs()
    except (CrewError, Stop) as error:
        return [Finding("workers", "problem", str(error))]
    return [Finding("workers", "ok", f"Temporal answers at {settings.temporal}")]


def _agents(config: Config) -> tuple[list[Finding], list[Route]]:
    """Each agent's chain, and the routes in any of them."""
    findings, used, writers = [], list[Route](), list[str]()
    for agent in sorted(config.agents.values(), key=lambda agent: not agent.writes):
        try:
            routes = router.chain(config, agent, avoid_vendor_of=writers if "submit_review" in agent.tools else ())
        except Refused as error:
            findings.append(Finding(agent.name, "problem", str(error)))
            continue
        used += routes
        if not (usable := [route for route in routes if not route.problem]):
            findings.append(Finding(agent.name, "problem", f"{routes[0]} cannot be used", routes[0].problem))
            continue
        writers += [str(usable[0])] if agent.writes else []
        effort = f" ({usable[0].effort} effort)" if usable[0].effort else ""
        findings.append(Finding(agent.name, "ok", ", then ".join(map(str, usable)) + effort))
    if len({(one.state, one.detail) for one in findings}) == 1:
        return [replace(findings[0], name="all")], used
    return sorted(findings, key=lambda one: one.name), used


async def _live(config: Config, routes: list[Route]) -> list[Finding]:
    from crew.workflows import live_check

    findings = []
    for name, route in {str(route): route for route in routes if not route.problem}.items():
        problem = await live_check.problem(config, route)
        detail = headline(problem, 600) if problem else "answered, and called a tool"
        findings.append(Finding(name, "problem" if problem else "ok", detail))
    return findings


async def _provider(config: Config, name: str, used: bool) -> Finding:
    try:
        route = router.named(config.settings, f"{name}/any")
    except Refused as error:
        return Finding(name, "problem", str(error))
    found = await (_cli(config, route) if catalog.is_cli(route) else _api(route, used))
    return replace(found, state="problem") if used and found.state == "absent" else found


async def _api(route: Route, used: bool) -> Finding:
    name, url, variable = route.name, route.provider.base_url, route.provider.api_key_env
    if route.problem:
        return Finding(name, "absent", "no key", f"Export {variable}.")
    address = urlsplit(url or "")
    if route.billing == "local" and not used:
        return Finding(name, "absent", "not in use", f"Name a model: --model {name}/NAME")
    if address.hostname in ("127.0.0.1", "localhost", "::1"):
        try:
            port = address.port or socket.getservbyname(address.scheme)
            (await asyncio.to_thread(socket.create_connection, (address.hostname, port), 5)).close()
        except OSError:
            fix = "Run `ollama serve`." if route.provider.type == "ollama" else "Start the server."
            return Finding(name, "absent", f"nothing listens at {url}", fix)
    facts = [url, f"key in {variable}" if variable else "no key", BILLING[route.billing] if variable else None]
    return Finding(name, "ok", ", ".join(filter(None, facts)))


async def _cli(config: Config, route: Route) -> Finding:
    name, program = route.name, cli.program_for(route.provider)
    if route.problem:
        fix = f"Run `npm install -g {program.package}`." if program.package and not route.provider.command else None
        return Finding(name, "absent", "not installed" if fix else "cannot be used", fix or route.problem)
    code, said = await _version(config, route)
    number = re.search(r"\d+(\.\d+)+", said)
    if code and program.package:
        fix = f"Run `npm install -g {program.package}`."
        return Finding(name, "absent", f"`{route.provider.command[0]} --version` failed: {headline(said, 200)}", fix)
    version = number[0] if number and not code else "installed"
    untried = program.tried and not version.startswith(tuple(f"{tried}." for tried in program.tried))
    note = f"; crew was tried with {' and '.join(program.tried)}, not this version" if untried else ""
    if not program.login:
        return Finding(name, "ok", f"{version}, signs in by itself, counted as {BILLING[route.billing]}")
    if not cli.signed_in(route.provider):
        return Finding(name, "absent", f"{version}, not signed in", f"Run `{program.login}`.")
    kept_back = "".join(f"; it does not get {key}" for key in program.withheld(route))
    return Finding(name, "ok", f"{version}, signed in, {BILLING[route.billing]}{kept_back}{note}")


async def _version(config: Config, route: Route) -> tuple[int, str]:
    """Asked in an empty folder, where no project can configure the program."""
    env = environment.without_secrets(config.settings) | route.provider.env
    with tempfile.TemporaryDirectory() as folder:
        child = await process.start([*route.provider.command, "--version"], Path(folder), env)
        try:
            async with asyncio.timeout(VERSION_SECONDS):
                out, err, code = await asyncio.gather(child.stdout.read(), child.stderr.read(), child.wait())
        except TimeoutError:
            return 1, f"no answer in {VERSION_SECONDS} s"
        finally:
            await child.close()
    return code, (err or out if code else out or err).decode(errors="replace")
