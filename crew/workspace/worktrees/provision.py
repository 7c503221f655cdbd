"""Keeps a worktree able to run its project: packages, ignored files, installs and `workspace.setup`."""

import asyncio
import json
import os
import re
import shlex
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from crew.config.settings import Workspace
from crew.errors import CrewError
from crew.workspace.checkout import Checkout
from crew.workspace.disk import async_lock, is_folder, is_plain, point, remove, write_whole
from crew.workspace.git.command import threaded
from crew.workspace.git.repo import open_repo
from crew.workspace.worktrees import copy_deps, installs, mirror, python_env, worktree
from crew.workspace.worktrees.toolchains import toolchain_of
from crew.workspace.worktrees.tree_scan import scan_tree, untracked

VERSION = 2
_SAMPLE = 3000
"""How many files of a package folder say whether to overlay it. Counting them all would cost most of the gain."""
_MOUNT_ERROR = re.compile(
    r"resource busy|EBUSY|read-only file|cross-device|EXDEV|too large for defined|(Failed|Unable) to delete",
    re.IGNORECASE,
)
_outer_roots: dict[tuple[Path, str], list[str]] = {}


@dataclass(frozen=True)
class Runtime:
    """How the worktree's commands run."""

    execute: Callable[[str, bool], Awaitable[tuple[int, str]]]
    """Runs a command, given whether it can run an agent's code, and returns its exit code and output."""
    mounted: bool
    """Whether they see the worktree at the project's own path."""
    can_overlay: Callable[[], bool]


@dataclass
class ProvisionRecord:
    """What has been done to a worktree. It is a cache: one that cannot be read only costs doing it all again."""

    version: int = VERSION
    generation: str | None = None
    mounted: bool | None = None
    sources: dict[str, str] = field(default_factory=dict)
    """For each package folder, a fingerprint of all that it was made from."""
    copies: dict[str, str] = field(default_factory=dict)
    """And its own, before the first command."""
    ignored: dict[str, str] = field(default_factory=dict)
    """The fingerprints of the user's other ignored files."""
    overlays: dict[str, bool] = field(default_factory=dict)
    never_overlay: list[str] = field(default_factory=list)
    installed: dict[str, str] = field(default_factory=dict)
    """The digests of the manifests that the package folders satisfy."""
    at_start: dict[str, str] = field(default_factory=dict)
    """`installed`, when `copies` was taken."""
    ready: bool = False
    failed_on: dict[str, str] | None = None
    failure: str = ""


def extra_packages(checkout: Checkout) -> Path:
    """Takes the Python packages that a task adds to a project with no environment of its own."""
    return checkout.home / "python-packages"


def overlays(checkout: Checkout) -> dict[str, bool]:
    """The folders beneath which the user's belong, and whether they can be written."""
    record = _load(checkout)
    return record.overlays if record.generation == checkout.generation else {}


def _load(checkout: Checkout) -> ProvisionRecord:
    try:
        record = ProvisionRecord(**json.loads((checkout.home / "provision.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return ProvisionRecord()
    return record if record.version == VERSION else ProvisionRecord()


def _save(checkout: Checkout, record: ProvisionRecord) -> None:
    write_whole(checkout.home / "provision.json", json.dumps(asdict(record)))


def _digests(root: Path) -> dict[str, str]:
    manifests = (path for path in scan_tree(root).manifests if (found := toolchain_of(path)) and found.packages)
    return {path: installs.digest(root / path) for path in manifests}


def _place_packages(
    checkout: Checkout,
    folders: dict[str, Path | None],
    salt: object,
    last: ProvisionRecord,
    new: ProvisionRecord,
    mounts: mirror.Mounts,
) -> bool:
    """Gives the worktree the user's package folders. Returns whether all were as a fresh start would make them."""
    root, origin, intact = checkout.path, checkout.origin, True
    for name, source in folders.items():
        found, in_place = source and mirror.measure(source, _SAMPLE), new.mounted and source == origin / name
        large = found and found.size > mirror.OVERLAY_FROM and found.owned and len(new.overlays) < mirror.MAX_OVERLAYS
        if overlaid := bool(large and in_place and mounts.can_overlay(name)):
            new.overlays[name] = True
        elif source and large:
            found = mirror.measure(source)
        new.sources[name] = json.dumps([found and found.fingerprint, overlaid, salt])
        same = last.sources.get(name) == new.sources[name] and is_folder(root / name)
        if not same or last.copies.get(name) != mirror.measure(root / name).fingerprint:
            intact = False
            remove(root / name)
            if overlaid:
                (root / name).mkdir()
                copy_deps.fill_in(origin, root, Path(name, "pyvenv.cfg"), follow=False)  # crew knows a venv by it.
            elif source and in_place:
                copy_deps.clone(source, root / name)
            elif source:
                copy_deps.copy_relocated(source, root / name, origin, root)
        for cache in copy_deps.CACHES:
            remove(root / name / cache)
    return intact and set(last.copies) == set(folders)


def link_siblings(checkout: Checkout, manifests: Iterable[str]) -> None:
    """With no mount, a dependency at `../shared` needs a link beside the worktree."""
    for path in manifests:
        with suppress(OSError):
            for named in set(re.findall(r"(?:\.\./)+[\w@.-]+", (checkout.origin / path).read_text(errors="replace"))):
                target = Path(os.path.normpath((checkout.origin / path).parent / named))
                link = checkout.path.with_name(target.name or "home")
                if target.parent == checkout.origin.parent and target.exists() and not is_folder(link):
                    point(link, checkout.path if target == checkout.origin else target)


@threaded
def _reset(checkout: Checkout, workspace: Workspace, runtime: Runtime, last: ProvisionRecord) -> ProvisionRecord:
    """Makes a wiped worktree like the user's tree again, keeping what is still right."""
    root, origin, theirs = checkout.path, checkout.origin, scan_tree(checkout.origin)
    new = ProvisionRecord(generation=checkout.generation, mounted=runtime.mounted, never_overlay=last.never_overlay)
    (checkout.home / "provision.json").unlink(missing_ok=True)  # After a crash from here on, nothing is trusted.
    kept = [name for name in worktree.read_record(checkout.home).kept if is_plain(root, Path(name).parent)]
    mounts = mirror.Mounts(runtime.mounted, runtime.can_overlay, new.never_overlay)
    if last.mounted != runtime.mounted:  # What was built remembers the other path.
        for name in kept:
            remove(root / name)
        last, kept = ProvisionRecord(), []

    sources = {name: (origin / name).resolve() for name in theirs.dependencies}
    sources |= python_env.poetry_environments(origin, theirs.manifests)
    manifests, every = _digests(origin), dict.fromkeys([*sources, *scan_tree(root).dependencies])
    names = [name for name in mirror.ignored(origin) if not mirror.within(name, every)]
    names = [name for name in names if runtime.mounted or mirror.is_portable(origin, name)]
    folders = {
        name: sources.get(name)
        for name in untracked(root, every)
        if (root / name).parent.is_dir() and is_plain(root, Path(name).parent) and not mirror.within(name, names)
    }
    changes = sorted(_digests(root).items() - manifests.items())
    intact = _place_packages(checkout, folders, [changes, workspace.setup], last, new, mounts)
    new.installed = (changes and folders and intact and last.at_start) or manifests
    remove(extra_packages(checkout))
    extra_packages(checkout).mkdir()

    required = [name for name in copy_deps.matching(origin, workspace.copy_) if not mirror.within(name, folders)]
    if not runtime.mounted:
        link_siblings(checkout, theirs.manifests)
        required = [name for name in required if not (origin / name / "CMakeCache.txt").exists()]  # It builds `origin`.
    before, kept = mirror.Mirror(last.ignored, last.overlays), [name for name in kept if name not in folders]
    now, staying = mirror.update(checkout, before, names, required, kept, mounts)
    new.ignored, new.overlays = now.fingerprints, new.overlays | now.overlays
    if new.ignored != last.ignored:
        skipped = {*folders, *untracked(root, required), *names, *staying}
        mirror.set_times(checkout, skipped, backwards=runtime.mounted and not staying)
    _save(checkout, new)
    return new


def _record_fingerprints(checkout: Checkout, record: ProvisionRecord) -> None:
    record.copies = {name: mirror.measure(checkout.path / name).fingerprint for name in record.sources}
    record.at_start = {} if any(extra_packages(checkout).iterdir()) else record.installed


async def provision(checkout: Checkout, workspace: Workspace, runtime: Runtime, *, retry: bool) -> str | None:
    """Does what is still to do. Returns what went wrong, which without `retry` stands until a manifest changes."""
    checkout.home.mkdir(parents=True, exist_ok=True)
    async with async_lock(checkout.home / "provision.lock"):  # Readers share a checkout, also across processes.
        last = record = _load(checkout)
        if fresh := (record.generation, record.mounted) != (checkout.generation, runtime.mounted):
            try:
                record = await _reset(checkout, workspace, runtime, last)
                if record.ignored != last.ignored and (repo := await open_repo(checkout.origin)):
                    await threaded(worktree.refresh_index)(repo, checkout)
            except (ValueError, CrewError) as error:
                return f"crew could not set up this worktree. {error}"
        manifests = await asyncio.to_thread(_digests, checkout.path)
        changed = [path for path, digest in manifests.items() if digest != record.installed.get(path)]
        if not all(manifests[path] for path in changed):
            changed = []
        if record.ready and not changed:
            return None
        if not retry and record.failed_on == manifests:
            return record.failure
        commands = installs.worktree_installs(checkout.path, checkout.origin, changed, extra_packages(checkout))
        for command in [*commands, *([] if record.ready else workspace.setup)]:
            code, output = await runtime.execute(command, True)
            if code and await _flatten(checkout, workspace, record, output):
                code, output = await runtime.execute(command, True)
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


@threaded
def _flatten(checkout: Checkout, workspace: Workspace, record: ProvisionRecord, output: str) -> bool:
    def blamed(name: str, writable: bool) -> bool:
        word = re.compile(rf"(?<![\w.-]){re.escape(Path(name).name)}(?![\w.-])")
        errors = (found for line in output.splitlines() if (found := _MOUNT_ERROR.search(line)) and word.search(line))
        return any(not writable or found[0].lower() != "read-only file" for found in errors)

    named = [name for name, writable in record.overlays.items() if blamed(name, writable)]
    named = [name for name in named if name in record.sources or mirror.is_worth_copying(checkout.origin / name)]
    for name in named:
        mirror.flatten(checkout, name, copy_deps.matching(checkout.origin, workspace.copy_))
        del record.overlays[name]
        record.never_overlay.append(name)
        record.sources.pop(name, None)
        _save(checkout, record)
    return bool(named)


async def replace_overlays(checkout: Checkout, workspace: Workspace, output: str) -> bool:
    """If a command failed on what an overlay cannot do, such as remove its own folder, turns it into a copy."""
    if not checkout.number or not _MOUNT_ERROR.search(output):
        return False
    async with async_lock(checkout.home / "provision.lock"):
        return await _flatten(checkout, workspace, _load(checkout), output)


async def import_roots(checkout: Checkout, runtime: Runtime) -> list[Path]:
    """What to put on PYTHONPATH, where the environment would import other code than the worktree's."""
    root, origin = checkout.path, checkout.origin
    seen = origin if runtime.mounted else root
    venv = None if checkout.is_leads else python_env.venv_in(root)
    if venv:  # After a plain `pip install .`, it has the user's code as it was then.
        venv = mirror.beneath(checkout, overlays(checkout), venv)
        copies = (path for path, editable in python_env.local_installs(venv).items() if not editable)
        own = [path.relative_to(top) for path in copies for top in (root, origin) if path.is_relative_to(top)]
        return [seen / path / "src" if (root / path / "src").is_dir() else seen / path for path in own]
    manifests = [] if runtime.mounted else (await asyncio.to_thread(scan_tree, origin)).manifests
    if not any(path.endswith(("pyproject.toml", "setup.py")) for path in manifests):
        return []
    if (key := (origin, f"{checkout.is_leads}{os.environ.get('PATH', '')}")) not in _outer_roots:
        command = f"cd / && PYTHONPATH= python3 -c {shlex.quote(python_env.LIST_IMPORT_ROOTS)}"
        _outer_roots[key] = (await runtime.execute(command, False))[1].splitlines()
    roots = [Path(line) for line in _outer_roots[key] if "site-packages" not in line]
    return [root / path.relative_to(origin) for path in roots if path.is_relative_to(origin)]
