"""The lead's worktree: bringing it up to date with the user's tree, and finding what commands changed in it.

It holds a copy of every file of the user's, but for those that `kinds.py` names. For each path, it remembers what the
two files looked like when they were last the same. These calls block.
"""

import errno
import filecmp
import itertools
import marshal
import os
import shutil
import stat
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from crew.paths import project_state
from crew.workspace.checkout import Checkout
from crew.workspace.disk import file_status, is_folder, is_plain, parents, remove, save, scratch, try_lock
from crew.workspace.git.repo import Repo
from crew.workspace.inplace import shared
from crew.workspace.inplace.kinds import CACHE, Kind, Kinds, is_special
from crew.workspace.inplace.scan import FOLDER, UNKNOWN, Scanner, Stamp, Stamps, difference, stamp_of
from crew.workspace.open_files import database_of, in_use
from crew.workspace.snapshots import modes
from crew.workspace.worktrees.mirror import within

FULL = (errno.ENOSPC, errno.EDQUOT)


def claim(root: Path, stack: ExitStack) -> Checkout:
    """A worktree that no other lead is using, for as long as `stack` is open."""
    (folder := project_state(root).resolve() / "in-place").mkdir(exist_ok=True)
    for number in itertools.count(1):
        lock = (folder / f"{number}.lock").open("a")
        if try_lock(lock.fileno()):
            break
        lock.close()
    stack.enter_context(lock)
    for part in ("tree", "home/settings"):
        (folder / str(number) / part).mkdir(parents=True, exist_ok=True)
    return Checkout(folder / f"{number}/tree", root, folder / f"{number}/home")


def remove_idle(root: Path) -> int:
    """Removes the worktrees that no lead is using, and returns how many."""
    removed = 0
    for path in project_state(root).glob("in-place/*.lock"):
        with path.open("a") as lock:
            if try_lock(lock.fileno()) and path.with_suffix("").exists():
                removed += (path.with_suffix("") / "home/stamps").exists()
                remove(path.with_suffix("") / "home")
                remove(path.with_suffix(""))
    return removed


@dataclass
class Pending:
    """What commands have changed, and the user's tree still lacks."""

    stamps: dict[str, Stamp | None] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    """Those of the paths that are or were files."""
    folders: dict[str, Kind] = field(default_factory=dict)
    """New ones that are moved as a whole."""
    refused: list[str] = field(default_factory=list)
    """Read-only to commands, where no mount could enforce that."""


class LeadTree:
    def __init__(self, repo: Repo, checkout: Checkout, *, mounted: bool, is_hidden: Callable[[str], bool]) -> None:
        self.checkout, self._mounted, self._theirs = checkout, mounted, repo.checkout
        self._kinds = Kinds(repo, mounted=mounted, is_hidden=is_hidden)
        self._users, self._ours = Stamps(), Stamps()
        self._apart: dict[str, Kind] = {}
        self._users_scanner, self._scanner = Scanner(checkout.origin), Scanner(checkout.path)
        self._pointers = shared.Pointers(checkout)

    def open(self) -> None:
        """Starts from what the last lead left, if it ended in order. What it did not carry over is dropped."""
        top, record = self.checkout.path, self.checkout.home / "stamps"
        with suppress(OSError, ValueError, EOFError, TypeError):
            mounted, users, ours, names = marshal.loads(record.read_bytes())
            if mounted == self._mounted:
                self._users, self._ours = users, ours
                self.checkout.shared.update(dict.fromkeys(names, False))
        record.unlink(missing_ok=True)
        for name in list(self.checkout.shared):
            shared.withdraw(self.checkout, name)
        if not self._ours:
            remove(top)
            top.mkdir()
        pending = self.pending()
        for name in pending.folders:
            remove(top / name)
        self.settle(Pending(pending.stamps), lost=pending.stamps)
        self.refresh(anew=True)

    def stop_watching(self) -> None:
        self._users_scanner.close()
        self._scanner.close()

    def close(self) -> None:
        with suppress(OSError):
            facts = self._mounted, self._users, self._ours, list(self.checkout.shared)
            save(self.checkout.home / "stamps", marshal.dumps(facts))

    def _scan_users(self, *, anew: bool = False) -> tuple[Stamps, list[str], dict[str, Kind]]:
        """The user's files, those of them that changed, and what is not copied."""
        apart: dict[str, Kind] = {}
        ignored = cache(self._kinds.ignored_folders)

        def enters(path: str) -> bool:
            if kind := self._apart.get(path) or self._kinds.of_users_folder(path, lambda name: name in ignored()):
                apart[path] = kind
            return not kind

        now = self._users_scanner.scan({} if anew else self._users, enters)
        changed = difference(self._users, now)
        for path in list(now) if anew else changed:
            if len(stamp := now.get(path, FOLDER)) > 1 and (kind := self._kinds.of_users_file(path, stamp[2])):
                apart[path] = kind
                del now[path]
        if anew:
            changed = difference(self._users, now)
        return now, [path for path in changed if path in now or path in self._users], apart

    def users_changes(self) -> list[str]:
        """The files that changed in the user's tree since the last `refresh`, and whose old version is here."""
        now, changed, apart = self._scan_users()
        copied = (path for path in changed if (path in self._users) == (path in self._ours) and not within(path, apart))
        return [path for path in copied if {now.get(path), self._users.get(path)} - {FOLDER, None}]

    def refresh(self, *, anew: bool = False) -> list[str]:
        """Copies what changed in the user's tree, and returns those files. A command's own change stays for now."""
        top = self.checkout.path
        now, changed, self._apart = self._scan_users(anew=anew)
        for name in self.checkout.shared.keys() - self._apart.keys():
            shared.withdraw(self.checkout, name)
        is_real = cache(lambda folder: is_folder(top / folder) and is_plain(top, folder))
        changed = [path for path in changed if stamp_of(top, path) in (self._ours.get(path), _if_folder(now, path))]
        for path in changed[::-1]:
            was = self._ours.get(path)
            if was and (path not in now or (was == FOLDER) != (now[path] == FOLDER)):
                if is_real(path.rpartition("/")[0]) and not self._remove(path):
                    changed.remove(path)
                    continue
                del self._ours[path]
            if path not in now:
                del self._users[path]
        is_real.cache_clear()
        copied = []
        for path in changed:
            if path in now and is_real(path.rpartition("/")[0]):
                self._copy(path, now[path])
                self._users[path] = now[path]
                copied += [path] * (now[path] != FOLDER)
        shared.place(self.checkout, self._apart, mounted=self._mounted)
        if not self._mounted:
            self._pointers.correct(self._apart)
        return [*copied, *(path for path in changed if path not in now)]

    def _remove(self, path: str) -> bool:
        """A folder stays while it holds a file that a command has just made."""
        place = self.checkout.path / path
        if is_folder(place) and not all(map(CACHE.fullmatch, os.listdir(place))):
            return False
        remove(place)
        return True

    def _copy(self, path: str, stamp: Stamp) -> None:
        source, target = f"{self.checkout.origin}/{path}", f"{self.checkout.path}/{path}"
        try:
            if stamp == FOLDER:
                os.makedirs(target, os.lstat(source).st_mode & 0o777 | 0o700, exist_ok=True)
            elif path in self._ours:
                with scratch(self.checkout.home) as draft:  # A running server never sees half a file.
                    os.replace(shutil.copy2(source, draft, follow_symlinks=False), target)
            else:
                shutil.copy2(source, target, follow_symlinks=False)
        except OSError as error:  # Unreadable, or removed meanwhile.
            if path not in self._ours and stamp != FOLDER:
                with suppress(OSError):
                    os.unlink(target)
            if error.errno in FULL:
                raise
        else:
            self._ours[path] = stamp_of(self.checkout.path, path) or UNKNOWN

    def pending(self) -> Pending:
        top, found = self.checkout.path, Pending()

        def enters(path: str) -> bool:
            if path in self.checkout.shared:
                if not self._mounted and self.checkout.shared[path]:
                    found.folders[path] = self._apart[path]
                return False
            outermost = "/" not in path or path.rpartition("/")[0] in self._ours
            if (kind := self._kinds.of_new_folder(top, path, outermost=outermost)) and kind != "private":
                found.folders[path] = kind
            return not kind

        now = self._scanner.scan(self._ours, enters)
        for path in difference(self._ours, now):
            stamp = now.get(path)
            if path in self.checkout.shared:
                found.refused += [path] * (not self._mounted and not (top / path).is_symlink())
            elif ".git" in path.lower().split("/"):
                found.folders[path] = "git"
            elif not is_special(top / path) and (path != ".crew" or stamp != FOLDER):  # The sandbox makes that one.
                found.stamps[path] = stamp
                found.files += [path] * bool({stamp, self._ours.get(path)} - {FOLDER, None})
        return found

    def saved_meanwhile(self, paths: Collection[str]) -> list[str]:
        """Those that have also changed in the user's tree."""
        return [path for path in paths if stamp_of(self.checkout.origin, path) != self._users.get(path)]

    def in_use(self, paths: Collection[str]) -> list[str]:
        """Those that a program of the user's is writing. Two versions of a database's files must never be mixed."""
        origin = self.checkout.origin
        logs = [f"{name}-wal" for name in map(database_of, paths)]
        databases = {database_of(log) for log in logs if log in self._ours or os.path.lexists(origin / log)}
        saved = self.saved_meanwhile([name + part for name in databases for part in ("", "-wal")])
        written = {database_of(path) for path in saved if self._users.get(path) != UNKNOWN}
        return sorted({*in_use(origin, paths), *(path for path in paths if database_of(path) in written)})

    def settle(self, pending: Pending, *, lost: Collection[str] = (), merged: Collection[str] = ()) -> None:
        """Call this once the files are carried over. The next `refresh` replaces those that were `lost` or `merged`."""
        top, origin = self.checkout.path, self.checkout.origin
        made = {path for path, now in pending.stamps.items() if now == FOLDER != self._users.get(path)}
        for path, stamp in reversed(pending.stamps.items()):
            was = self._ours.pop(path, None)
            self._users.pop(path, None)
            if stamp:
                self._ours[path], self._users[path] = stamp, UNKNOWN
            if was == FOLDER and not stamp and path not in lost and path != ".crew" and is_plain(origin, path):
                with suppress(OSError):
                    if os.listdir(origin / path) == ["__pycache__"]:
                        remove(origin / path / "__pycache__")
                    modes.remove_folder(self._theirs, path)
        done = [path for path in pending.stamps if path not in lost]
        for path in sorted({folder for each in done for folder in (*parents(each), each)}):
            if self._ours.get(path) == FOLDER and is_plain(origin, path):  # An apply removes those that it empties.
                with suppress(OSError):
                    if not is_folder(origin / path):
                        modes.make_folder(self._theirs, modes.load(self._theirs), path)
                    if path in made and (mode := (top / path).stat().st_mode) & 0o077 == 0:
                        (origin / path).chmod(mode & 0o7777 | 0o700)
                    self._users[path] = FOLDER
        for path in done:
            if path not in merged and (ours := file_status(top, path)) and pending.stamps[path] != FOLDER:
                with suppress(OSError):
                    self._match(path, ours)

    def _match(self, path: str, ours: os.stat_result) -> None:
        """Gives the user's file the mode and the time of the command's, which build tools go by."""
        own, theirs = self.checkout.path / path, self.checkout.origin / path
        seen, found = stamp_of(self.checkout.origin, path), file_status(self.checkout.origin, path)
        if not (found and stat.S_ISREG(found.st_mode) and stat.S_ISREG(ours.st_mode)):
            return
        filecmp.clear_cache()
        if filecmp.cmp(own, theirs, shallow=False) and stamp_of(self.checkout.origin, path) == seen:
            if found.st_mode != ours.st_mode:
                theirs.chmod(ours.st_mode & 0o777)
            os.utime(theirs, ns=(ours.st_atime_ns, ours.st_mtime_ns))
            if (stamp := stamp_of(self.checkout.origin, path)) and stamp[1] == ours.st_mtime_ns:
                self._users[path] = stamp

    def hand_over(self, folders: dict[str, Kind]) -> list[str]:
        """Moves new packages and the like to the user's tree. Returns those that were dropped for one of theirs."""
        dropped = []
        for name, kind in folders.items():
            if shared.hand_over(self.checkout, name, kind, mounted=self._mounted):
                self._apart[name] = kind
            elif is_plain(self.checkout.path, name):
                remove(self.checkout.path / name)
                dropped.append(name)
        return dropped

    def remove_emptied(self, output: str) -> list[str]:
        """Finishes the removal of shared folders, which a command can empty and, as they are mounts, not remove."""
        removed = []
        for name, writable in self.checkout.shared.items():
            if writable and self._mounted and Path(name).name in output:
                with suppress(OSError):
                    (self.checkout.origin / name).rmdir()
                    removed.append(name)
        return removed


def _if_folder(stamps: Stamps, path: str) -> Stamp:
    """A folder that both sides have made is no conflict."""
    return FOLDER if stamps.get(path) == FOLDER else UNKNOWN
