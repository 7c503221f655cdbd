"""Giving a worktree the user's ignored files, such as build output, so that a build redoes only what differs.

A folder is copied, or if it is large and the system can, overlaid: the sandbox then shows the user's folder beneath the
worktree's, which takes all writes. One that can be neither is shown read-only. These calls block.
"""

import filecmp
import hashlib
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from crew.errors import CrewError
from crew.workspace.checkout import Checkout
from crew.workspace.disk import is_folder, is_plain, parents, remove, status
from crew.workspace.git.command import list_files
from crew.workspace.git.index_sync import is_generated
from crew.workspace.secrets import is_secret
from crew.workspace.worktrees import copy_deps
from crew.workspace.worktrees.toolchains import is_output, tracks_inputs
from crew.workspace.worktrees.tree_scan import scan_tree, untracked

MB = 2**20
OVERLAY_FROM = 5 * MB
OVERLAY_OUTPUT_FROM = 50 * MB
"""Higher, because a mounted folder cannot be removed, which builds often do."""
MAX_COPY, MAX_OUTPUT_COPY = 50 * MB, 2048 * MB
MAX_OVERLAYS = 32
_NOISE = re.compile(r"__pycache__|\.\w*_cache|\.(DS_Store|idea|coverage)|.*\.(log|pid|py[co]|sw[op])")
_GENERATED = (".py", ".pyi", ".so", ".pyd", ".dylib", ".mo")


class Measure(NamedTuple):
    fingerprint: str
    size: int
    owned: bool
    """In a sandbox, an overlay cannot write to a file of another user or group."""


def measure(path: Path, limit: float = float("inf")) -> Measure:
    """Of a file or a folder, without its caches. It looks at no more than `limit` files, shallowest first."""
    rows, size, owners = [], 0, set()
    for name in copy_deps.walk(path) if is_folder(path) else [path]:
        with suppress(OSError):
            found = os.lstat(name)
            size += max(found.st_size, 4096)
            owners.add((found.st_uid, found.st_gid))
            if not os.fspath(name).endswith(".log"):
                # A package manager's store changes the ctime of a file whenever it links to it.
                moment = found.st_ctime_ns if found.st_nlink == 1 else found.st_mtime_ns
                rows.append(f"{os.fspath(name)} {moment} {found.st_size}")
        if len(rows) >= limit:
            break
    digest = hashlib.sha256(os.fsencode("\n".join(sorted(rows)))).hexdigest()
    return Measure(digest, size, owners <= {(os.geteuid(), os.getegid())})


def ignored(root: Path) -> list[str]:
    """The outermost ignored files and folders, without caches and logs."""
    return without_noise(list_files(root, "--others", "--ignored", "--exclude-standard", "--directory"))


def without_noise(listing: Iterable[str]) -> list[str]:
    return [name for name in outermost(name.rstrip("/") for name in listing) if not _NOISE.fullmatch(Path(name).name)]


def outermost(paths: Iterable[str]) -> list[str]:
    every = dict.fromkeys(paths)
    return [path for path in every if not within(path.rpartition("/")[0], every)]


def within(path: str, folders: Collection[str]) -> bool:
    return any(name in folders for name in (*parents(path), path))


def is_portable(origin: Path, name: str) -> bool:
    """Whether an ignored file works at any path, as does what a Python build leaves among the sources."""
    path = Path(name)
    in_package = any((origin / folder / "__init__.py").exists() for folder in path.parents[:-1])
    return path.suffix == ".egg-info" or (path.suffix in _GENERATED and (in_package or path.name == "_version.py"))


@dataclass
class Mirror:
    """What a worktree has of the user's ignored files."""

    fingerprints: dict[str, str] = field(default_factory=dict)
    overlays: dict[str, bool] = field(default_factory=dict)
    """The folders that the sandbox takes from the user's tree, and whether they can be written."""


@dataclass(frozen=True)
class Mounts:
    possible: bool
    has_overlays: Callable[[], bool]
    never: Collection[str]
    """Folders on whose mount a command has failed."""

    def can_overlay(self, name: str) -> bool:
        return self.possible and name not in self.never and self.has_overlays()


def update(
    checkout: Checkout,
    last: Mirror,
    names: Iterable[str],
    required: Collection[str],
    kept: Collection[str],
    mounts: Mounts,
) -> tuple[Mirror, list[str]]:
    """Copies or overlays `names`, and `required` whatever their size. Also returns what stays of `kept`, which is the
    worktree's own earlier output: it goes once the user's has changed."""
    root, origin = checkout.path, checkout.origin
    theirs = {
        name: measure(origin / name, float("inf") if is_output(origin / name) else 20_000)
        for name in outermost([*names, *required])
        if (name in required or not is_secret(name)) and is_plain(root, name) and ".git" not in name.split("/")
    }
    mirror = Mirror({name: found.fingerprint for name, found in theirs.items()})
    changed = {name for name, _ in mirror.fingerprints.items() ^ last.fingerprints.items()}
    alone = {name for name in {*kept, *changed} if tracks_inputs(origin / name) or tracks_inputs(root / name)}
    # All other output stays or goes together: `dist` is only right beside the `.tsbuildinfo` that was written with it.
    staying = [name for name in kept if not (name in changed if name in alone else changed - alone)]
    for name in set(kept) - set(staying):
        if is_plain(root, Path(name).parent):
            remove(root / name)
    mirror.overlays = {name: writable for name, writable in last.overlays.items() if name in staying}
    room, copied = MAX_COPY, []
    for name, found in sorted(theirs.items(), key=lambda item: item[1].size):
        if within(name, staying):
            continue
        output = is_output(origin / name)
        large = found.size > (OVERLAY_OUTPUT_FROM if output else OVERLAY_FROM) and is_folder(origin / name)
        copyable = name in required or name in mounts.never or found.size <= (MAX_OUTPUT_COPY if output else room)
        overlaid = large and found.owned and mounts.can_overlay(name)
        shown = overlaid or (mounts.possible and not copyable and not output and is_folder(origin / name))
        if shown and len(mirror.overlays) < MAX_OVERLAYS and not (root / name).is_file() and untracked(root, [name]):
            (root / name).mkdir(parents=True, exist_ok=True)
            mirror.overlays[name] = overlaid
        elif copyable:
            room -= 0 if output else found.size
            try:
                copy_deps.fill_in(origin, root, Path(name), follow=name in required)
            except (OSError, CrewError):  # Unreadable, as a container's volume is, or removed meanwhile.
                if name in required:
                    raise
            copied.append(name)
    _drop_secrets(checkout, copied, required)
    return mirror, staying


def _drop_secrets(checkout: Checkout, folders: Collection[str], required: Collection[str]) -> None:
    found = [name for name in scan_tree(checkout.origin).secrets if within(name, folders)] if folders else []
    for name in untracked(checkout.path, (name for name in found if not within(name, required))):
        if is_plain(checkout.path, Path(name).parent):
            (checkout.path / name).unlink(missing_ok=True)


def set_times(checkout: Checkout, skipped: Collection[str], *, backwards: bool, folder: str = "") -> None:
    """Dates each source against the user's build output: as theirs if it is the same, else now.

    Against output that the worktree built itself, no time may go `backwards`.
    """
    names = set(os.listdir(checkout.path / folder)) - {".git"}
    for path in [*(folder + name for name in names if folder + name not in skipped), folder]:
        ours, theirs = f"{checkout.path}/{path}", f"{checkout.origin}/{path}"
        with suppress(OSError):
            own, users = os.lstat(ours), status(theirs)
            if path == folder:
                same = is_folder(theirs) and names == set(os.listdir(theirs)) - {".git"}
            elif stat.S_ISDIR(own.st_mode):
                set_times(checkout, skipped, backwards=backwards, folder=path + "/")
                continue
            elif stat.S_ISLNK(own.st_mode):
                continue
            else:
                same = users is not None and filecmp.cmp(ours, theirs)
            if not same or not users:
                os.utime(ours, follow_symlinks=False)
            elif users.st_mtime_ns > own.st_mtime_ns or (backwards and users.st_mtime_ns < own.st_mtime_ns):
                os.utime(ours, ns=(users.st_atime_ns, users.st_mtime_ns), follow_symlinks=False)


def is_worth_copying(folder: Path) -> bool:
    return is_output(folder) or measure(folder, MAX_OUTPUT_COPY // 4096).size < MAX_OUTPUT_COPY


def _is_whiteout(path: Path) -> bool:
    return (found := status(path)) is not None and stat.S_ISCHR(found.st_mode)


def flatten(checkout: Checkout, name: str, required: Collection[str]) -> None:
    """Turns an overlaid folder into a copy of what the overlay showed."""

    def merge(path: Path, opaque: bool) -> None:
        with suppress(OSError, AttributeError):  # It was removed and made again.
            opaque = opaque or getattr(os, "getxattr")(checkout.path / path, "user.overlay.opaque") == b"y"  # noqa: B009
        own = set(os.listdir(checkout.path / path))
        if not opaque and is_folder(checkout.origin / path):
            for child in set(os.listdir(checkout.origin / path)) - own:
                copy_deps.fill_in(checkout.origin, checkout.path, path / child, follow=False)
        for child in own:
            if _is_whiteout(checkout.path / path / child):
                (checkout.path / path / child).unlink()
            elif is_folder(checkout.path / path / child):
                merge(path / child, opaque)

    if is_plain(checkout.path, name) and is_folder(checkout.path / name):
        merge(Path(name), False)
        _drop_secrets(checkout, [name], required)


def beneath(checkout: Checkout, overlays: Collection[str], file: Path) -> Path:
    """Where to read a path of the worktree from: the user's tree, if an overlay takes it from there."""
    name = str(file.relative_to(checkout.path)) if file.is_relative_to(checkout.path) else ""
    if not within(name, overlays) or file.is_file() or not os.path.lexists(checkout.origin / name):
        return file
    deleted = any(_is_whiteout(checkout.path / path) for path in (*parents(name), name))
    return file if deleted else checkout.origin / name


def missed_by(checkout: Checkout, output: str) -> list[str]:
    """Ignored files that the user has and the worktree has not, and that a failed command names or may have read."""

    def suspect(path: Path) -> bool:
        name = re.escape(path.name)
        named = re.search(rf"(?<![\w.-]){name}(?![\w-])" if "." in path.name else rf"\b{name}/", output)
        return bool(named or path.name in (".env", ".env.test"))

    return [
        path + "/" * is_folder(checkout.origin / path)
        for path in ignored(checkout.origin)
        if suspect(Path(path)) and not is_generated(checkout.origin, path) and not os.path.lexists(checkout.path / path)
    ]
