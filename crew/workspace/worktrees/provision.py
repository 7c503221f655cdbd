"""Keeps a worktree able to run its project: dependency folders, copied files, installs and `workspace.setup`."""

import asyncio
import json
import os
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import unquote

from crew.config.settings import Workspace
from crew.errors import CrewError
from crew.workspace.disk import remove, try_lock, write_whole
from crew.workspace.sandbox.tree_scan import survey, untracked
from crew.workspace.worktrees import copy_deps, toolchains
from crew.workspace.worktrees.checkout import Checkout

VERSION = 1
_IMPORT_ROOTS = """
import os, sys
roots = list(sys.path)
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        roots += map(os.path.dirname, getattr(module, "MAPPING", {}).values())
print("", *roots, sep="\\n")
"""

Execute = Callable[[str, bool], Awaitable[tuple[int, str]]]
"""Runs a command, given whether it can run an agent's code, and returns its exit code and output."""

_outer_roots: dict[tuple[Path, str], list[str]] = {}


@dataclass
class Record:
    """What has been done to a worktree. It is a cache: one that cannot be read only costs doing it all again."""

    version: int = VERSION
    tenancy: str | None = None
    sources: dict[str, str] = field(default_factory=dict)
    """For each dependency folder, a fingerprint of all that it was made from."""
    copies: dict[str, str] = field(default_factory=dict)
    """And its own, before the tenant's first command."""
    installed: dict[str, str] = field(default_factory=dict)
    """The digests of the manifests that the folders satisfy."""
    at_start: dict[str, str] = field(default_factory=dict)
    """`installed`, when `copies` was taken."""
    ready: bool = False
    failed_on: dict[str, str] | None = None
    failure: str = ""


def spare_packages(checkout: Checkout) -> Path:
    """Takes the Python packages that a task adds to a project with no environment of its own."""
    return checkout.home / "python-packages"


def _load(checkout: Checkout) -> Record:
    try:
        record = Record(**json.loads((checkout.home / "provision.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return Record()
    return record if record.version == VERSION else Record()


def _save(checkout: Checkout, record: Record) -> None:
    write_whole(checkout.home / "provision.json", json.dumps(asdict(record)))


def _digests(root: Path) -> dict[str, str]:
    return {path: toolchains.digest(root / path) for path in survey(root).manifests}


def _move_in(checkout: Checkout, workspace: Workspace, last: Record) -> Record:
    """Leaves nothing of the last tenant, and keeps the folders that are as a fresh start would make them."""
    root, origin = checkout.path, checkout.origin
    theirs, manifests = survey(origin).dependencies, _digests(origin)
    changes = sorted(_digests(root).items() - manifests.items())
    names = untracked(root, dict.fromkeys([*theirs, *survey(root).dependencies]))
    sources = {
        name: json.dumps([name in theirs and copy_deps.fingerprint(origin / name), changes, workspace.setup])
        for name in names
        if (root / name).parent.is_dir() and copy_deps.is_plain(root, Path(name).parent)
    }
    intact = [
        name
        for name, source in sources.items()
        if last.sources.get(name) == source and last.copies.get(name) == copy_deps.fingerprint(root / name)
    ]
    for name in sources:
        if name not in intact:
            remove(root / name)
            if name in theirs:
                copy_deps.transplant(origin, root, name)
        for cache in copy_deps.CACHES:
            remove(root / name / cache)
    remove(spare_packages(checkout))
    spare_packages(checkout).mkdir()
    python = any(path.endswith(("pyproject.toml", "setup.py")) for path in manifests)
    for path in [*copy_deps.matching(origin, workspace.copy_), *(copy_deps.generated(origin) if python else ())]:
        copy_deps.fill_in(origin, root, Path(path))
    reused = changes and intact and set(intact) == set(last.copies) == set(sources) and last.at_start
    return Record(tenancy=checkout.tenancy, sources=sources, installed=reused or manifests)


def _seal(checkout: Checkout, record: Record) -> None:
    record.copies = {name: copy_deps.fingerprint(checkout.path / name) for name in record.sources}
    record.at_start = {} if any(spare_packages(checkout).iterdir()) else record.installed


@asynccontextmanager
async def _alone(checkout: Checkout) -> AsyncIterator[None]:
    """Readers share a checkout, also across processes."""
    checkout.home.mkdir(parents=True, exist_ok=True)
    with (checkout.home / "provision.lock").open("a") as lock:
        while not try_lock(lock.fileno()):
            await asyncio.sleep(0.02)
        yield


async def _to_its_end(work: Callable[[], Record]) -> Record:
    """A thread cannot be cancelled, and the worktree must not change hands while it still copies."""
    thread = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(thread)
    finally:
        await asyncio.wait([thread])


async def provision(checkout: Checkout, workspace: Workspace, execute: Execute, *, retry: bool) -> str | None:
    """Does what is still to do. Returns what went wrong, which without `retry` stands until a manifest changes."""
    async with _alone(checkout):
        record = _load(checkout)
        if fresh := record.tenancy != checkout.tenancy:
            try:
                record = await _to_its_end(lambda: _move_in(checkout, workspace, record))
            except (OSError, ValueError, CrewError) as error:
                return f"crew could not set up this worktree. {error}"
            _save(checkout, record)
        manifests = await asyncio.to_thread(_digests, checkout.path)
        changed = [path for path, digest in manifests.items() if digest != record.installed.get(path)]
        if not all(manifests[path] for path in changed):
            changed = []
        if record.ready and not changed:
            return None
        if not retry and record.failed_on == manifests:
            return record.failure
        commands = toolchains.worktree_installs(checkout.path, checkout.origin, changed, spare_packages(checkout))
        for command in [*commands, *([] if record.ready else workspace.setup)]:
            code, output = await execute(command, True)
            if code:
                record.failed_on = manifests
                record.failure = f"Setting up the worktree failed: `{command}` exited with {code}.\n{output}"
                _save(checkout, record)
                return record.failure
        if changed:  # An install may have updated a lock file.
            record.installed = await asyncio.to_thread(_digests, checkout.path)
        if fresh:
            await asyncio.to_thread(_seal, checkout, record)
        record.ready, record.failed_on = True, None
        _save(checkout, record)
        return None


def _installed_as_copies(venv: Path, root: Path) -> list[Path]:
    """After a plain `pip install .`, the environment has the user's code as it was then."""
    found = []
    for record in venv.glob("lib/*/site-packages/*/direct_url.json"):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            facts = json.loads(record.read_bytes())
            project = Path(unquote(facts["url"].removeprefix("file://")))
            if not facts["dir_info"].get("editable") and project.is_relative_to(root):
                found.append(project / "src" if (project / "src").is_dir() else project)
    return found


async def import_roots(checkout: Checkout, execute: Execute) -> list[Path]:
    """What to put on PYTHONPATH, where the project is installed in a way that moving its environment does not mend."""
    origin = checkout.origin
    if venv := toolchains.venv_in(checkout.path):
        return await asyncio.to_thread(_installed_as_copies, venv, checkout.path)
    if not any(
        path.endswith(("pyproject.toml", "setup.py")) for path in (await asyncio.to_thread(survey, origin)).manifests
    ):
        return []
    if (key := (origin, os.environ.get("PATH", ""))) not in _outer_roots:
        _, output = await execute(f"cd / && PYTHONPATH= python3 -c {shlex.quote(_IMPORT_ROOTS)}", False)
        _outer_roots[key] = output.splitlines()
    roots = [Path(line) for line in _outer_roots[key] if "site-packages" not in line]
    return [checkout.path / root.relative_to(origin) for root in roots if root.is_relative_to(origin)]
