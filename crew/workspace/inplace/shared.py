"""What the lead's worktree shares with the user's tree, as a mount or else as a link. These calls block."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from crew import paths
from crew.workspace.checkout import Checkout
from crew.workspace.disk import is_folder, is_plain, point, remove, write_whole
from crew.workspace.git.repo import Repo
from crew.workspace.inplace.kinds import Kind
from crew.workspace.worktrees import copy_deps


def place(checkout: Checkout, kinds: Mapping[str, Kind], *, mounted: bool) -> None:
    """Makes the mount points or the links, and lists them in `checkout.shared`."""
    for name, kind in kinds.items():
        ours, theirs = checkout.path / name, checkout.origin / name
        if kind == "private" or not is_plain(checkout.path, Path(name).parent) or not ours.parent.is_dir():
            continue
        if mounted and (name not in checkout.shared or not os.path.lexists(ours)):
            remove(ours)
            ours.mkdir() if is_folder(theirs) else ours.touch()
            if kind == "packages":
                copy_deps.fill_in(checkout.origin, checkout.path, Path(name, "pyvenv.cfg"), follow=False)
        elif not mounted and not (name in checkout.shared and is_folder(ours) and kind in ("packages", "output")):
            if not ours.is_symlink():
                remove(ours)
            point(ours, theirs)
        checkout.shared[name] = kind in ("packages", "output")


def withdraw(checkout: Checkout, name: str) -> None:
    del checkout.shared[name]
    if is_plain(checkout.path, Path(name).parent):
        with suppress(NotADirectoryError):
            remove(checkout.path / name)


def hand_over(checkout: Checkout, name: str, kind: Kind, *, mounted: bool) -> bool:
    """Moves a folder that a command has made to the user's tree, unless something else of theirs is there."""
    ours, theirs = checkout.path / name, checkout.origin / name
    if not is_plain(checkout.path, name) or not is_plain(checkout.origin, name) or not theirs.parent.is_dir():
        return False
    if checkout.shared.get(name):  # A package manager has replaced the link.
        remove(theirs)
    if os.path.lexists(theirs):
        return False
    shutil.move(ours, theirs)
    if kind == "packages" and not mounted:
        copy_deps.repoint(theirs, ours, checkout.path, checkout.origin)
    return True


class Pointers:
    """With no mount, an install writes the worktree's path into the user's environment. This puts theirs there."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout, self._seen = checkout, dict[str, list[int]]()

    def correct(self, kinds: Mapping[str, Kind]) -> None:
        for name in (name for name, kind in kinds.items() if kind == "packages"):
            folder = self._checkout.origin / name
            if self._seen.setdefault(name, times := self._times(folder)) != times:
                copy_deps.repoint(folder, folder, self._checkout.path, self._checkout.origin)
                self._seen[name] = self._times(folder)

    @staticmethod
    def _times(folder: Path) -> list[int]:
        places = [folder, folder / "bin", folder / ".bin", *folder.glob("lib/*/site-packages")]
        return [place.stat().st_mtime_ns for place in places if place.exists()]


def _literal(name: str) -> str:
    return re.sub(r"([*?\[\\ ])", r"\\\1", name)


def git_settings(repo: Repo, checkout: Checkout, *, mounted: bool) -> tuple[str, str]:
    """A setting with which the user's repository takes the worktree's files for its own."""
    folder = checkout.home / "settings"
    # The copies have the times and sizes that the user's index knows, and other inodes.
    text = "[core]\ncheckStat = minimal\ntrustCtime = false\nfsmonitor = false\nuntrackedCache = false\n"
    if not mounted:  # A rule such as `node_modules/` matches no link.
        default = paths.config_home().parent / "git/ignore"
        theirs = Path(os.path.expanduser(repo.config.get("core.excludesfile") or default))
        rules = theirs.read_text(errors="surrogateescape") if theirs.is_file() else ""
        write_whole(folder / "ignore", "\n".join([rules, *(f"/{_literal(name)}" for name in checkout.shared), ""]))
        quoted = str(folder / "ignore").replace("\\", "\\\\").replace('"', '\\"')
        text += f'excludesFile = "{quoted}"\n'
    write_whole(folder / "config", text)
    return f"includeIf.gitdir:{_literal(str(repo.git_dir))}.path", str(folder / "config")
