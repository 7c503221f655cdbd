"""Fetching one skill from a git repository. Nothing is checked out, so nothing of the repository runs."""

import io
import os
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from crew.errors import CrewError, Refused, suggest
from crew.workspace.git.command import Git, GitError, split

MOST_FILES = 2000
MOST_BYTES = 50_000_000
_GITHUB_FOLDER = re.compile(r"(https://github\.com/[^/]+/[^/]+)/(?:tree|blob)/([^?#]+).*", re.IGNORECASE)
_SIGN_IN = ("GIT_SSH", "GIT_ASKPASS", "GIT_SSL", "GIT_PROXY", "GIT_CONFIG_COUNT", "GIT_CONFIG_KEY", "GIT_CONFIG_VALUE")


@dataclass(frozen=True)
class Origin:
    url: str
    path: str | None = None
    """The skill's folder. None: the repository's only skill."""
    ref: str = "HEAD"


CATALOG = {
    "emil-design-eng": (
        Origin("https://github.com/emilkowalski/skills", "skills/emil-design-eng"),
        "Emil Kowalski's design engineering: motion and the details of components",
    ),
    "impeccable": (
        Origin("https://github.com/pbakaus/impeccable", ".claude/skills/impeccable"),
        "Impeccable: designing, critiquing and polishing interfaces",
    ),
    "ponytail": (
        Origin("https://github.com/DietrichGebert/ponytail", "skills/ponytail"),
        "Ponytail: the least code that solves the problem",
    ),
    "taste-skill": (
        Origin("https://github.com/Leonxlnx/taste-skill", "skills/taste-skill"),
        "Taste Skill: front ends that do not look generic",
    ),
}


@dataclass(frozen=True)
class Fetched:
    origin: Origin
    commit: str
    files: dict[str, bytes]
    executable: frozenset[str]
    links: list[str]
    """Symlinks and submodules, which are left out."""


def _git(folder: Path) -> Git:
    return Git(folder, {name: value for name, value in os.environ.items() if name.startswith(_SIGN_IN)})


def origin_of(source: str) -> Origin:
    """From a name in the catalog, a GitHub folder's address, a git address or a local repository."""
    source = source.strip()
    if source.lower() in CATALOG:
        return CATALOG[source.lower()][0]
    source = re.sub(r"^(https?://)?(www\.)?github\.com/", "https://github.com/", source, flags=re.IGNORECASE)
    if found := _GITHUB_FOLDER.fullmatch(source):
        url, rest = found[1], re.sub(r"/skill\.md$", "", unquote(found[2]).rstrip("/"), flags=re.IGNORECASE)
        # A branch's name may hold slashes too, and only the repository knows where it ends.
        listed = _reach(_git(Path.cwd()), url, "ls-remote", "--heads", "--tags", "--refs", "--", url)
        names = [line.split("/", 2)[2] for line in listed.splitlines()]
        ref = max((name for name in names if f"{rest}/".startswith(f"{name}/")), key=len, default=rest.split("/")[0])
        return Origin(url, rest[len(ref) + 1 :] or None, ref)
    if re.match(r"https?://[^/]*@", source):
        raise Refused("The address holds a sign-in, which would be saved with the skill. Use git's credential helper.")
    if re.match(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:", source):
        return Origin(source)
    if source and Path(source).is_dir():
        return Origin(str(Path(source).resolve()))
    raise Refused(f"'{source}' is neither a git address nor in the catalog. {suggest(source, CATALOG)}")


def _reach(git: Git, url: str, *args: str) -> str:
    try:
        return git(*args)
    except GitError as error:
        raise CrewError(f"{url} could not be read. Check the address and your access to it.\n{error}") from None


def _folder(origin: Origin, names: list[str]) -> str:
    paths = map(PurePosixPath, names)
    skills = sorted(str(path.parent) for path in paths if path.name.lower() == "skill.md")
    if origin.path is not None:
        wanted = str(PurePosixPath(origin.path.strip("/")))
        skills = [skill for skill in skills if wanted in (skill, PurePosixPath(skill).name)] or skills
        if wanted in skills or [PurePosixPath(skill).name for skill in skills] == [wanted]:
            return wanted if wanted in skills else skills[0]
    elif len(skills) == 1 or "." in skills:
        return "." if "." in skills else skills[0]
    if not skills:
        raise Refused(f"{origin.url} holds no SKILL.md at {origin.ref}. Check the address.")
    missing = f"has no skill in {origin.path}" if origin.path else "holds several skills"
    raise Refused("\n  ".join([f"{origin.url} {missing}. Choose one with --path:", *skills[:50]]))


def fetch(origin: Origin) -> Fetched:
    with tempfile.TemporaryDirectory() as temp:
        git = _git(Path(temp))
        git("init", "-q", "--bare")
        _reach(git, origin.url, "fetch", "-q", "--depth=1", "--no-tags", "--", origin.url, origin.ref)
        commit = git("rev-parse", "FETCH_HEAD^{commit}")
        rows = (row.partition("\t") for row in split(git("ls-tree", "-r", "-l", "-z", commit)))
        entries = {name: facts.split() for facts, _, name in rows}
        folder = _folder(origin, [name for name, facts in entries.items() if facts[0].startswith("100")])
        prefix = "" if folder == "." else f"{folder}/"
        entries = {name.removeprefix(prefix): facts for name, facts in entries.items() if name.startswith(prefix)}
        if any({"", ".", "..", ".git"} & set(name.lower().split("/")) for name in entries):
            raise Refused(f"{origin.url} holds a path that leads out of the skill's folder. It was not installed.")
        plain = {name: facts for name, facts in entries.items() if facts[0].startswith("100")}
        if len(plain) > MOST_FILES or sum(int(facts[3]) for facts in plain.values()) > MOST_BYTES:
            raise Refused(f"The skill is over {MOST_FILES:,} files or {MOST_BYTES // 10**6} MB. Copy it in by hand.")
        wanted = "".join(f"{facts[2]}\n" for facts in plain.values()).encode()
        blobs = io.BytesIO(git.start("cat-file", "--batch", stdin=wanted)())
    files = {name: blobs.read(int(blobs.readline().split()[2]) + 1)[:-1] for name in plain}
    executable = frozenset(name for name, facts in plain.items() if facts[0] == "100755")
    return Fetched(replace(origin, path=folder), commit, files, executable, sorted(entries.keys() - plain.keys()))
