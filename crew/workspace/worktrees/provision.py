"""Keeps a worktree able to run its project: dependency folders, copied files, installs and `workspace.setup`."""

import asyncio
import json
import os
import shlex
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import unquote

from crew.config.settings import Workspace
from crew.errors import CrewError
from crew.workspace.checkout import Checkout
from crew.workspace.disk import async_lock, is_plain, remove, write_whole
from crew.workspace.git.command import threaded
from crew.workspace.worktrees import copy_deps, toolchains
from crew.workspace.worktrees.tree_scan import scan_tree, untracked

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
class ProvisionRecord:
    """What has been done to a worktree. It is a cache: one that cannot be read only costs doing it all again."""

    version: int = VERSION
    generation: str | None = None
    sources: dict[str, str] = field(default_factory=dict)
    """For each dependency folder, a fingerprint of all that it was made from."""
    copies: dict[str, str] = field(default_factory=dict)
    """And its own, before its user's first command."""
    installed: dict[str, str] = field(default_factory=dict)
    """The digests of the manifests that the folders satisfy."""
    at_start: dict[str, str] = field(default_factory=dict)
    """`installed`, when `copies` was taken."""
    ready: bool = False
    failed_on: dict[str, str] | None = None
    failure: str = ""


def extra_packages(checkout: Checkout) -> Path:
    """Takes the Python packages that a task adds to a project with no environment of its own."""
    return checkout.home / "python-packages"


def _load(checkout: Checkout) -> ProvisionRecord:
    try:
        record = ProvisionRecord(**json.loads((checkout.home / "provision.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return ProvisionRecord()
    return record if record.version == VERSION else ProvisionRecord()


def _save(checkout: Checkout, record: ProvisionRecord) -> None:
    write_whole(checkout.home / "provision.json", json.dumps(asdict(record)))


def _digests(root: Path) -> dict[str, str]:
    return {path: toolchains.digest(root / path) for path in scan_tree(root).manifests}


@threaded
def _reset(checkout: Checkout, workspace: Workspace, last: ProvisionRecord) -> ProvisionRecord:
    """Leaves nothing of the last task or check, and keeps the folders that are as a fresh start would make them."""
    root, origin = checkout.path, checkout.origin
    theirs, manifests = scan_tree(origin).dependencies, _digests(origin)
    changes = sorted(_digests(root).items() - manifests.items())
    names = untracked(root, dict.fromkeys([*theirs, *scan_tree(root).dependencies]))
    sources = {
        name: json.dumps([name in theirs and copy_deps.fingerprint(origin / name), changes, workspace.setup])
        for name in names
        if (root / name).parent.is_dir() and is_plain(root, Path(name).parent)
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
                copy_deps.copy_relocated(origin, root, name)
        for cache in copy_deps.CACHES:
            remove(root / name / cache)
    remove(extra_packages(checkout))
    extra_packages(checkout).mkdir()
    python = any(path.endswith(("pyproject.toml", "setup.py")) for path in manifests)
    for path in [*copy_deps.matching(origin, workspace.copy_), *(copy_deps.generated(origin) if python else ())]:
        copy_deps.fill_in(origin, root, Path(path))
    reused = changes and intact and set(intact) == set(last.copies) == set(sources) and last.at_start
    return ProvisionRecord(generation=checkout.generation, sources=sources, installed=reused or manifests)


def _record_fingerprints(checkout: Checkout, record: ProvisionRecord) -> None:
    record.copies = {name: copy_deps.fingerprint(checkout.path / name) for name in record.sources}
    record.at_start = {} if any(extra_packages(checkout).iterdir()) else record.installed


async def provision(checkout: Checkout, workspace: Workspace, execute: Execute, *, retry: bool) -> str | None:
    """Does what is still to do. Returns what went wrong, which without `retry` stands until a manifest changes."""
    checkout.home.mkdir(parents=True, exist_ok=True)
    async with async_lock(checkout.home / "provision.lock"):  # Readers share a checkout, also across processes.
        record = _load(checkout)
        if fresh := record.generation != checkout.generation:
            try:
                record = await _reset(checkout, workspace, record)
            except (ValueError, CrewError) as error:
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
        commands = toolchains.worktree_installs(checkout.path, checkout.origin, changed, extra_packages(checkout))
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
            await asyncio.to_thread(_record_fingerprints, checkout, record)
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
        path.endswith(("pyproject.toml", "setup.py")) for path in (await asyncio.to_thread(scan_tree, origin)).manifests
    ):
        return []
    if (key := (origin, os.environ.get("PATH", ""))) not in _outer_roots:
        _, output = await execute(f"cd / && PYTHONPATH= python3 -c {shlex.quote(_IMPORT_ROOTS)}", False)
        _outer_roots[key] = output.splitlines()
    roots = [Path(line) for line in _outer_roots[key] if "site-packages" not in line]
    return [checkout.path / root.relative_to(origin) for root in roots if root.is_relative_to(origin)]
