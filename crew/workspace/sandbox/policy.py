"""What one task's commands may see and write, and the folders that the sandbox needs for it."""

import fcntl
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from crew import paths
from crew.config.settings import Settings
from crew.workspace import sandbox
from crew.workspace.checkout import Checkout
from crew.workspace.disk import is_folder, is_plain, parents, remove, try_lock
from crew.workspace.sandbox import bubblewrap, credentials, tool_settings, visible
from crew.workspace.sandbox.caches import Caches
from crew.workspace.sandbox.rules import TMP, Access, Bind, Link, Overlay, Rule, Rules, Scratch, access_at, with_shown
from crew.workspace.worktrees import mirror, provision
from crew.workspace.worktrees.tree_scan import scan_tree
from crew.workspace.worktrees.worktree import STORE_LINKS

_UNDER_TMP = re.compile(rf"(?<![\w.-]){TMP}/(?!ssh-|tmux-|\.X11-unix)([^/:\0]+)")


def can_mount(checkout: Checkout) -> bool:
    """Whether a worktree can be shown at the project's path. It must not cover the home folder or crew's own."""
    needed = (Path.home(), paths.state_home(), paths.cache_home(), TMP)
    return (
        sandbox.MOUNTS
        and not checkout.is_users
        and not any(p.resolve().is_relative_to(checkout.origin) for p in needed)
    )


def _links(named: Iterable[Path], known: dict[str, visible.Followed]) -> dict[Path, Rule]:
    """A link in a hidden folder is made again, so that what is shown is found under the name by which it is known."""
    links = dict(link for path in named for link in visible.follow(str(path), known)[1])
    return {} if sandbox.MACOS else {Path(link): Link(Path(text)) for link, text in links.items()}


def _shown(named: Iterable[Path], checkout: Checkout) -> dict[Path, Rule]:
    """Nothing is shown by way of a link in the project, which an agent could point anywhere."""
    known, kept = dict[str, visible.Followed](), dict[Path, Path]()
    own = (f"{checkout.origin}/", f"{checkout.path}/")
    for path in filter(os.path.exists, dict.fromkeys(named)):
        real, links = visible.follow(str(path), known)
        if not visible.is_too_wide(Path(real)) and not any(link.startswith(own) for link, _ in links):
            kept[path] = Path(real)
    return _links(kept, known) | dict.fromkeys(kept.values(), "read")


def _outside(folder: Path, rules: Rules) -> dict[Path, Rule]:
    return {path: rule for path, rule in rules.items() if path.parts[: len(folder.parts)] != folder.parts}


def _kept_from_tmp(texts: Iterable[object]) -> dict[Path, Rule]:
    """/tmp is private. Folders of the real one that these texts mention, such as the project, are shown in it."""
    found = set(_UNDER_TMP.findall("\0".join(map(str, texts))))
    tops = {TMP / name for whole in found for name in (whole, re.split(r"""[\s"';]""", whole)[0]) if name.strip(".")}
    return {top: "read" for top in tops if os.path.isdir(top) and not top.is_symlink()}


@contextmanager
def _shared_lock(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _private_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for other in parent.iterdir():  # Left by a crew that was killed.
        with suppress(OSError), _shared_lock(other) as descriptor:
            if time.time() - other.stat().st_mtime > 60 and try_lock(descriptor):
                remove(other)
    folder = Path(tempfile.mkdtemp(prefix="", dir=parent))
    with _shared_lock(folder):
        try:
            yield folder
        finally:
            with suppress(OSError):
                remove(folder)


@contextmanager
def _placeholder(folder: Path) -> Iterator[None]:
    """Only what exists can be mounted read-only. An empty folder, which git does not show, is there for as long as
    some sandbox needs it. Its sticky bit says that crew made it."""
    with ExitStack() as stack:
        for _ in range(5):  # Another sandbox may be removing it just now.
            with suppress(OSError):
                folder.mkdir(0o1755, exist_ok=True)
                descriptor = stack.enter_context(_shared_lock(folder))
                if os.path.samestat(os.fstat(descriptor), folder.stat()):
                    stack.callback(_remove_placeholder, folder, descriptor)
                    break
        yield


def _remove_placeholder(folder: Path, descriptor: int) -> None:
    with suppress(OSError):
        if os.fstat(descriptor).st_mode & stat.S_ISVTX and try_lock(descriptor):
            folder.rmdir()


class Policy:
    """Made off the event loop, before a task's first confined command: a secret-looking file that a command makes
    later is its own."""

    def __init__(
        self, checkout: Checkout, settings: Settings, readable: Sequence[Path], writes: bool, mounted: bool
    ) -> None:
        root, origin = checkout.path, checkout.origin
        self._checkout, self._mounted, self._scan = checkout, mounted, scan_tree(root)
        self.seen = origin if mounted else root
        self._stack, self._work = ExitStack(), dict[Path, Path]()
        self.private = self._stack.enter_context(_private_folder(paths.cache_home().resolve() / "tmp"))
        """No command sees it."""
        self.temp = self.private / "t"
        self.temp.mkdir()
        inside = self.temp if sandbox.MACOS else TMP
        self._caches = Caches(checkout, self._scan.manifests, self.temp, inside, sandbox.MOUNTS)
        read = visible.configured(settings.permissions.read, origin)
        write = visible.configured(settings.permissions.write, origin)
        granted = map(visible.real, write)
        self._granted = [path for path in granted if not (mounted and path.is_relative_to(origin)) or path.is_socket()]
        # A write to a granted path that is not there yet must fail, and not be dropped.
        absent = [path for path in self._granted if not os.path.exists(path)]
        homes = filter(os.path.isdir, visible.homes() if sandbox.MOUNTS else ())
        self._homes = [home for home in homes if not any(path.is_relative_to(home) for path in absent)]
        self._secrets = credentials.of_the_project(origin, settings)
        users = scan_tree(origin)
        beside = visible.path_dependencies(origin, users.manifests)
        files, self._variables, mirrors = tool_settings.shown(self.private, sandbox.MOUNTS)
        environments = [*(origin / name for name in users.dependencies), *self._caches.installed]
        needed = [*visible.toolchains(origin, environments), *beside, *readable, *mirrors, *self._caches.named]
        needed += [*visible.git_folders(origin), *(visible.git_folders(root) if checkout.number else ())]
        needed += visible.local_repositories(root, self._scan.manifests)
        self._shown = _shown(needed, checkout)
        self._shown |= _links([Path.home(), paths.state_home(), paths.cache_home(), *files, *read, *write], {})
        self._shown |= {visible.real(path): rule for path, rule in files.items() if rule == "read"}
        self._private: dict[Path, Rule] = dict.fromkeys([*visible.private_folders(), *credentials.RESOLVERS], "hide")
        self._rules = _kept_from_tmp([root, origin, *self._shown, *self._caches.rules, *os.environ.values()])
        self._rules |= {
            visible.real(path): "hide" for path in credentials.of_the_user(settings) if os.path.exists(path)
        }
        theirs = [credentials.of_the_project(visible.real(path), settings) for path in beside if path.is_dir()]
        self._rules |= dict.fromkeys([*self._secrets, *(file for found in theirs for file in found)], "hide")
        self._rules |= {visible.real(path): rule for path, rule in files.items() if rule != "read"}
        self._rules |= {origin: "read", TMP: "hide"} if sandbox.MACOS else {origin: "read"}
        self._rules |= self._caches.rules
        self._rules |= {path: "read" for path in map(visible.real, read) if not path.is_relative_to(root)}
        if checkout.number:
            for store in (checkout.home / name for name in STORE_LINKS):
                if sandbox.MOUNTS:
                    self._rules[store] = Bind(store.resolve(), writable=False)
                else:
                    self._rules[store] = self._rules[store.resolve()] = "read"
        if mounted:  # The user's tree is out of sight.
            self._rules = _outside(origin, self._rules)
        self._shown = _outside(self.seen, self._shown)
        if writes and not sandbox.MACOS:
            self._stack.enter_context(_placeholder(root / ".crew"))

    def close(self) -> None:
        self._stack.close()

    def variables(self, base: dict[str, str], *, writes: bool) -> dict[str, str]:
        return self._caches.variables(base, writes=writes) | self._variables

    def access(self, paths: Iterable[Path]) -> dict[Path, Rule]:
        """The rule under which a writer's command finds each of these real paths."""
        own_tmp: dict[Path, Rule] = {TMP: "hide"}
        rules = self.with_scratch_home(with_shown(own_tmp | self._private | self._rules | self._own(True), self._shown))
        return {path: access_at(rules, path) for path in paths}

    def rules(
        self,
        writes: bool,
        extra: Mapping[Path, Access],
        mentioned: Iterable[str],
        named: Iterable[Path],
        *,
        any_file: bool,
    ) -> dict[Path, Rule]:
        """For one command. With `any_file`, only credentials are hidden."""
        rules = _kept_from_tmp(mentioned) | ({} if any_file else self._private) | self._rules | self._own(writes)
        rules |= {self._as_seen(path.resolve()): access for path, access in extra.items()}
        for path, rule in rules.items():
            if isinstance(rule, Overlay) and rule.upper and (writes or not path.is_relative_to(self.seen)):
                rules[path] = replace(rule, work=self._work_folder(rule.upper))
        return with_shown(rules, self._shown | _outside(self.seen, _shown(named, self._checkout)))

    def with_scratch_home(self, rules: Rules) -> dict[Path, Rule]:
        """Tools keep caches in the home folder. What is written beside the project is meant to last, so that fails."""
        result = {**rules, **{home: Scratch() for home in self._homes if access_at(rules, home) == "hide"}}
        beside = self.seen.parent
        return result | {beside: "hide"} if beside not in result and access_at(result, beside) == Scratch() else result

    def _own(self, writes: bool) -> dict[Path, Rule]:
        access: Access = "write" if writes else "read"
        rules: dict[Path, Rule] = dict.fromkeys([*self._granted, *self._caches.installed], access)
        if self._checkout.number:
            rules[provision.extra_packages(self._checkout)] = access
        return rules | self._workspace(writes) | self._shared()

    def _as_seen(self, path: Path) -> Path:
        root = self._checkout.path
        return self.seen / path.relative_to(root) if path.is_relative_to(root) else path

    def _workspace(self, writes: bool) -> dict[Path, Rule]:
        root, origin, seen = self._checkout.path, self._checkout.origin, self.seen
        parts = {".": writes}
        if writes:
            fixed = [".git", *self._scan.git[: credentials.MAX_SECRETS]]
            secrets = [str(path.relative_to(root)) for path in self._secrets if path.is_relative_to(root)]
            # A folder that was renamed would take these out of their rules' reach.
            parts |= dict.fromkeys((above for name in (*fixed, *secrets) for above in parents(name)), True)
            parts |= dict.fromkeys([*fixed, ".crew/config.yaml"], False)
            parts[".crew"] = (root / ".crew/config.yaml").is_file()  # A mount of its own cannot be renamed.
        # A rule for a link would apply to wherever an agent made it lead.
        parts = {name: writable for name, writable in parts.items() if is_plain(root, name)}
        layers = provision.overlays(self._checkout) if self._mounted else {}
        layers = {name: layers[name] for name in layers if is_folder(root / name) and is_folder(origin / name)}
        layers = {name: layers[name] for name in layers if is_plain(root, name)}
        # A read-only agent's tools keep their caches among the packages, for as long as a command lasts.
        packages = [] if writes or not sandbox.MOUNTS else self._scan.dependencies[: mirror.MAX_OVERLAYS]
        rules: dict[Path, Rule] = {
            seen / name: Overlay(root / name, None)
            for name in packages
            if is_plain(root, name) and bubblewrap.can_overlay(self._caches.folder)
        }
        if not self._mounted:
            if not sandbox.MACOS and not self._checkout.is_users:  # Links to `../sibling`, in a folder that is hidden.
                rules |= {link: Link(link.readlink()) for link in root.parent.iterdir() if link.is_symlink()}
            return rules | {root / name: "write" if writable else "read" for name, writable in parts.items()}
        # As mounts, the folders above an overlay cannot be swapped for links while another command starts.
        parts = dict.fromkeys((above for name in layers for above in parents(name)), writes) | parts
        parts = {name: writable for name, writable in parts.items() if not mirror.within(name, layers)}
        rules |= {seen / name: Bind(root / name, writable) for name, writable in parts.items()}
        for name, writable in layers.items():
            rules[seen / name] = Overlay(origin / name, root / name) if writable else "read"
        beneath = (path for path in self._secrets if any(path.is_relative_to(origin / name) for name in layers))
        rules |= dict.fromkeys(beneath, "hide")
        return rules | {root: Link(origin)}

    def _shared(self) -> dict[Path, Rule]:
        """The parts of the user's own tree that the lead's worktree shows."""
        root, origin = self._checkout.path, self._checkout.origin
        shared = {name: writes for name, writes in self._checkout.shared.copy().items() if is_plain(origin, name)}
        rules: dict[Path, Rule] = {}
        if self._mounted:
            shared = {name: writes for name, writes in shared.items() if is_plain(root, name)}
            # As mounts, the folders above cannot be renamed, which would take an empty mount point for the file.
            above = (folder for name, writes in shared.items() if not writes for folder in parents(name))
            rules = {origin / folder: Bind(root / folder, True) for folder in above if not folder.startswith(".crew")}
        rules |= {origin / name: "write" if writes else "read" for name, writes in shared.items()}
        inside = (path for path in self._secrets if any(path.is_relative_to(origin / name) for name in shared))
        return rules | dict.fromkeys(inside, "hide")

    def _work_folder(self, upper: Path) -> Path:
        parent = self._checkout.home if upper.is_relative_to(self._checkout.path) else self._caches.folder
        if parent not in self._work:
            self._work[parent] = self._stack.enter_context(_private_folder(parent / "work"))
        return Path(tempfile.mkdtemp(dir=self._work[parent]))
