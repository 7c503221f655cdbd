"""What commands may read outside the project: the system, the toolchains and the project's path dependencies."""

import os
import pwd
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from crew import paths
from crew.workspace.git.command import Git, GitError
from crew.workspace.sandbox.rules import TMP
from crew.workspace.worktrees.toolchains import LOCK_FILES, toolchain_of

_SYSTEM = {
    "/": "bin sbin lib lib32 lib64 libx32 usr etc opt nix gnu snap sys proc dev run var tmp System Library"
    " Applications private",
    "/var": "lib cache run lock opt db select folders empty",
}
_TOOLCHAINS = """
.pyenv .rbenv .nodenv .goenv .jenv .rvm .asdf .nvm .fnm .volta .bun/bin .deno/bin .rustup .cargo/bin .cargo/env .sdkman
.jdks .ghcup .opam .dotnet .nuget/packages .pub-cache .gem .rye .pixi .proto .juliaup .nix-profile .linuxbrew
.conda/envs .conda/pkgs .virtualenvs .local/bin .local/lib .local/include .local/pipx/venvs .local/pipx/shared .swiftly
go/bin sdk miniconda3 miniforge3 mambaforge anaconda3 micromamba Android/Sdk Library/Android/sdk Library/Python
Library/Java Library/pnpm Library/Developer/Toolchains Library/Fonts .fonts .terminfo .agents/skills .claude/skills
.tool-versions .python-version .nvmrc .node-version .ruby-version .gitignore .gitignore_global .gitattributes
.editorconfig .m2/toolchains.xml
""".split()  # noqa: SIM905
_IN_XDG = {
    ("DATA", ".local/share", "Library/Application Support"): "uv/python uv/tools mise fnm pnpm pipx/venvs pipx/shared"
    " pypoetry/venv virtualenvs virtualenv hatch pdm gem mamba coursier fonts",
    ("CACHE", ".cache", "Library/Caches"): "ms-playwright puppeteer Cypress selenium pypoetry/virtualenvs node-gyp",
    ("CONFIG", ".config"): "nvm git/ignore git/attributes ruff fontconfig",
    ("STATE", ".local/state"): "mise nix/profiles",
}
_VARIABLE = re.compile(
    r"(JAVA|JDK|MAVEN|M2|GRADLE|RUSTUP|VOLTA|PNPM|GEM|ANDROID|ANDROID_SDK|ANDROID_NDK|CUDA|DOTNET|FLUTTER|PYENV|RBENV"
    r"|NVM|FNM|SDKMAN|VCPKG|ASDF_DATA|MISE_DATA|UV_PYTHON_INSTALL|UV_TOOL|CONDA|MAMBA_ROOT)_(HOME|ROOT|DIR|PREFIX)"
    r"|(PYTHON|CLASS|C)PATH|(NODE|GEM|(DY)?LD_LIBRARY|LIBRARY|PKG_CONFIG|CMAKE_PREFIX|PLAYWRIGHT_BROWSERS)_PATH"
    r"|GOROOT|VIRTUAL_ENV|(PIP|UV)_(FIND_LINKS|CONSTRAINT|PYTHON)|SSL_CERT_(FILE|DIR)|\w+_(CERT|CA_CERTS|CA_BUNDLE|CAINFO|CAFILE)",
    re.IGNORECASE,
)
_PATH = re.compile(r"""(?:(?<=file://)|(?<![\w./~-]))(?:\.\./|~/|/(?!/))[^\s"'<>,;|&():`]*""")
_IN_STORE = re.compile(
    r"(.+\.(pom|jar|aar|module|whl|gem)|maven-metadata.*\.xml|_remote\.repositories)(\.(sha\d+|md5|asc))?"
)
MAX_DEPENDENCIES = 100
MAX_LINKS = 40
CS_DARWIN_USER_TEMP_DIR = 65537


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def homes() -> set[Path]:
    found = {real(Path.home())}
    with suppress(KeyError):
        found.add(real(pwd.getpwuid(os.getuid()).pw_dir))
    return {home for home in found if len(home.parts) > 1 and home != TMP and not home.match("/usr/*bin")}


def _is_empty(folder: Path) -> bool:
    """Each folder that is hidden costs every command two mounts."""
    with suppress(OSError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return not os.access(folder, os.X_OK)


def private_folders() -> Iterator[Path]:
    """All that is not the system's."""
    for parent, names in _SYSTEM.items():
        with suppress(OSError), os.scandir(real(parent)) as entries:
            folders = [Path(e.path) for e in entries if e.name not in names.split() and e.is_dir(follow_symlinks=False)]
            yield from (folder for folder in folders if folder.name == "tmp" or not _is_empty(folder))
    yield from homes()
    if sys.platform == "darwin":
        yield real(os.confstr(CS_DARWIN_USER_TEMP_DIR) or TMP)


@lru_cache(8)
def _too_wide(home: str | None) -> set[Path]:
    general = [
        each / name for each in homes() for name in (".local/share", ".local/state", ".config", ".cache", "Library")
    ]
    return {TMP, Path("/"), *general, *(above for folder in general for above in folder.parents)}


def is_too_wide(path: Path) -> bool:
    """Whether it holds the user's files in general, and so is shown only if a setting names it."""
    return path in _too_wide(os.environ.get("HOME"))


Followed = tuple[str, tuple[tuple[str, str], ...]]


def follow(path: str, known: dict[str, Followed], depth: int = 0) -> Followed:
    """A real path, and the links on the way to it, each with its text. `known` saves the steps that paths share."""
    above, name = os.path.split(path)
    if above == path:
        return os.path.realpath(path), ()
    if path not in known:
        folder, links = follow(above, known, depth)
        step = os.path.normpath(os.path.join(folder, name))
        known[path] = step, links
        if depth < MAX_LINKS and os.path.islink(step):
            target, more = follow(os.path.join(folder, text := os.readlink(step)), known, depth + 1)
            known[path] = target, (*links, (step, text), *more)
    return known[path]


def _is_package(folder: Path) -> bool:
    with suppress(OSError):
        return not is_too_wide(real(folder)) and any(map(toolchain_of, os.listdir(folder)))
    return False


def _installation(programs: Path) -> Iterator[Path]:
    """A folder of programs, with what they need. A project's `bin` does not bring the project with it."""
    yield programs
    top = real(programs).parent
    if "node_modules" in (parts := real(programs).parts):
        yield Path(*parts[: parts.index("node_modules") + 1])
    elif (top / "pyvenv.cfg").exists():
        yield top
        yield from _interpreter(top)
    elif any(os.path.isdir(top / name) for name in ("lib", "libexec", "pkg/tool")) and not is_too_wide(top):
        is_project = (top / ".git").exists() or _is_package(top)
        yield from [top / "libexec"] if is_project else [top]


def _interpreter(venv: Path) -> Iterator[Path]:
    python = venv / "bin/python"
    if any((prefix := real(python).parent.parent).glob("lib/p*/os.py")):
        yield from (Path(link) for link, _ in follow(str(python), {})[1] if real(link).is_relative_to(prefix))
        yield from [real(python), prefix / "lib" if is_too_wide(prefix) else prefix]


def program(path: Path) -> Iterator[Path]:
    yield path
    folder = real(path).parent
    if folder.name in ("bin", "sbin") or "node_modules" in folder.parts:
        yield from _installation(folder)


@lru_cache(256)
def _on_path(folder: Path, changed: int) -> list[Path]:
    found = list(_installation(folder))
    if str(real(folder)) not in ("/usr/bin", "/usr/sbin", "/bin", "/sbin"):
        links = [Path(entry.path) for entry in os.scandir(folder) if entry.is_symlink() and entry.is_file()]
        found += [path for link in links if real(link).parent != real(folder) for path in program(link)]
    return list(dict.fromkeys(found))


def toolchains(origin: Path, environments: Iterable[Path]) -> Iterator[Path]:
    """`environments` are the project's folders of installed packages."""
    yield from map(Path, (sys.prefix, sys.base_prefix, sys.executable, "/etc/resolv.conf"))
    yield from (Path(paths.__file__).parent, paths.builtin("skills"), paths.config_home() / "skills")
    for home in {Path.home(), *homes()}:
        yield from (home / name for name in _TOOLCHAINS)
        for (kind, *defaults), names in _IN_XDG.items():
            bases = {home / base for base in (*defaults, os.environ.get(f"XDG_{kind}_HOME") or defaults[0])}
            yield from (base / name for base in bases if os.path.isdir(base) for name in names.split())
    for name, value in os.environ.items():
        if _VARIABLE.fullmatch(name):
            yield from (Path(part) for part in value.split(os.pathsep) if os.path.isabs(part))
    for entry in map(Path, filter(os.path.isabs, os.get_exec_path())):
        with suppress(OSError):
            if not real(entry).is_relative_to(origin):  # An agent could put a link to anything there.
                yield from _on_path(entry, entry.stat().st_mtime_ns)
    for folder in map(real, environments):  # It may be a link to another disk.
        yield from [folder] if folder.name == "node_modules" or (folder / "pyvenv.cfg").exists() else []
        yield from _interpreter(folder)


def named_in(words: Iterable[str]) -> Iterator[Path]:
    """What the user's own command lines name: a folder, or a file with the package or installation that it is in."""
    for word in words:
        for path in {Path(os.path.expanduser(text)) for text in (word, *_PATH.findall(word))}:
            if path.is_absolute() and os.path.exists(path):
                yield from program(path)
                packages = filter(_is_package, real(path).parents) if os.path.isfile(path) else iter(())
                yield from filter(None, [next(packages, None)])


def references(folder: Path, text: str) -> set[Path]:
    return {Path(os.path.normpath(folder / os.path.expanduser(name))) for name in _PATH.findall(text)}


@lru_cache(1024)
def _outside(origin: Path, file: Path, changed: int) -> list[Path]:
    """The packages outside the project that a manifest names. An agent can edit the project's, so only the committed
    text counts."""

    def packages(text: str) -> list[Path]:
        named = (path for path in references(file.parent, text) if not path.is_relative_to(origin))
        archives = (".whl", ".tgz", ".tar.gz", ".jar", ".gem")
        found = [path for path in named if _is_package(path) or (path.name.endswith(archives) and path.is_file())]
        return [path for path in found if not origin.is_relative_to(real(path))]

    found = packages(file.read_text(errors="replace"))
    if found and file.is_relative_to(origin):
        return packages(Git(origin)("cat-file", "blob", f"HEAD:{file.relative_to(origin)}"))
    return found


def path_dependencies(origin: Path, manifests: Sequence[str]) -> list[Path]:
    def declares(name: str) -> bool:
        return bool(toolchain_of(name)) and Path(name).name not in LOCK_FILES

    files, found = [origin / name for name in manifests if declares(name)], dict[Path, None]()
    for file in files:
        with suppress(OSError, GitError):
            for path in _outside(origin, file, file.stat().st_mtime_ns):
                if path not in found and len(found) < MAX_DEPENDENCIES:
                    found[path] = None
                    files += [path / name for name in os.listdir(path) if declares(name)] if path.is_dir() else []
                    workspaces = (above / "Cargo.toml" for above in path.parents if file.name == "Cargo.toml")
                    found |= dict.fromkeys(filter(os.path.isfile, workspaces))
    return list(found)


def _holds_only_packages(folder: Path) -> bool:
    names = (name for _, _, files in os.walk(folder) for name in files)
    first = next(names, "")
    return all(_IN_STORE.fullmatch(name) for name in chain([first], names))


@lru_cache(1024)
def _stores(file: Path, changed: int) -> list[Path]:
    urls = re.findall(r"""file://(/[^\s"'<,)]+)""", file.read_text(errors="replace"))
    return [path for path in (Path(unquote(url)) for url in set(urls)) if _holds_only_packages(path)]


def local_repositories(root: Path, manifests: Sequence[str]) -> Iterator[Path]:
    """The `file://` repositories that manifests name, committed or not, if they hold nothing but packages."""
    for file in (root / name for name in manifests if Path(name).name not in LOCK_FILES):
        with suppress(OSError):
            yield from _stores(file, file.stat().st_mtime_ns)


def git_folders(root: Path) -> Iterator[Path]:
    """A checkout's git folder, the one that it shares as a linked worktree, and the stores that it borrows from."""
    folder = root / ".git"
    with suppress(OSError):
        if folder.is_file():
            folder = real(root / folder.read_text().removeprefix("gitdir:").strip())
        yield folder
        if (folder / "commondir").is_file():
            yield (folder := real(folder / (folder / "commondir").read_text().strip()))
        lines = (folder / "objects/info/alternates").read_text().splitlines()
        yield from (real(folder / "objects" / line) for line in lines if line and not line.startswith(("#", '"')))


def hook_folders(origin: Path) -> list[str]:
    """The user may keep git's hooks outside the project."""
    with suppress(GitError):
        named = Git(origin)("config", "--show-scope", "--path", "--get-all", "core.hooksPath", ok=(0, 1))
        return [path for scope, _, path in (row.partition("\t") for row in named.splitlines()) if scope != "command"]
    return []


def configured(names: Iterable[str], origin: Path) -> list[Path]:
    """The paths of `permissions.read` or `permissions.write`."""
    return [origin / os.path.expanduser(name) for name in names]
