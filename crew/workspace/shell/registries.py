"""The hosts of a project's package registries. crew knows none by name.

Its committed lock files and the user's settings name some. For the rest, each package tool fetches a small package in
an empty folder, through a proxy that notes where it goes. That finds mirrors and download hosts too.
"""

import asyncio
import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from crew import paths
from crew.workspace.disk import async_lock, remove, write_whole
from crew.workspace.git.command import Git, GitError
from crew.workspace.sandbox.proxy import Proxy
from crew.workspace.shell import process
from crew.workspace.worktrees.toolchains import LOCK_FILES, in_use
from crew.workspace.worktrees.tree_scan import scan_tree

PROBE_SECONDS = 40
KEPT_SECONDS = 7 * 86_400


@dataclass(frozen=True)
class Probe:
    program: str
    used_by: str
    """The toolchains, and the words in a command, that need its registry."""
    script: str


_PYTHON = "pip pip3 pipx uv uvx poetry pdm pipenv tox nox hatch pre-commit"
_POM = "<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId><parent><groupId>org.apache</groupId>"
_POM += "<artifactId>apache</artifactId><version>30</version><relativePath/></parent></project>"
_GRADLE = 'buildscript { repositories { %s() }; dependencies { classpath "org.opentest4j:opentest4j:1.3.0" } }'
_PROBES = (
    Probe("uv", _PYTHON, "UV_HTTP_RETRIES=0 uv pip install --no-cache --no-deps --no-build --target t mdurl"),
    Probe("python3", _PYTHON, "python3 -m pip download --no-cache-dir --no-deps --only-binary :all: --retries 0 mdurl"),
    Probe(
        "npm",
        "npm npx pnpm pnpx yarn bun bunx corepack",
        "npm pack --cache c --ignore-scripts --fetch-retries 0 --no-update-notifier isarray",
    ),
    Probe("yarn", "yarn", "echo {} >package.json; yarn info isarray name || yarn npm info isarray"),
    Probe("cargo", "cargo", "cargo init --vcs none --name a; echo 'cfg-if = \"1\"' >>Cargo.toml; cargo fetch"),
    Probe("go", "go", 'GOPATH="$PWD" GOMODCACHE="$PWD/m" GOFLAGS=-modcacherw go mod download rsc.io/quote@v1.5.2'),
    Probe("mvn", "maven mvn mvnw gradle gradlew", f"echo '{_POM}' >pom.xml; mvn -B -Dmaven.repo.local=r validate"),
    Probe(
        "gradle",
        "gradle gradlew",
        f"touch settings.gradle; for r in mavenCentral gradlePluginPortal; do printf '{_GRADLE}' $r >build.gradle;"
        " gradle --no-daemon --refresh-dependencies help; done",
    ),
    Probe("gem", "bundler bundle gem", "gem fetch rake"),
    Probe("composer", "composer", "composer show --all --no-cache --no-interaction psr/log"),
)
_SETTINGS = """
.npmrc .yarnrc .yarnrc.yml .cargo/config.toml .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .m2/settings.xml
.config/go/env .gemrc .condarc
""".split()  # noqa: SIM905
_SOURCES = (*LOCK_FILES, ".npmrc", ".yarnrc.yml", "*requirements*.txt", "Gemfile", "Pipfile", "uv.toml")
_SOURCES += (".cargo/config.toml", "*-wrapper.properties")
# A quoted "url" is left out: in npm's and Composer's lock files it names sponsors' pages.
_KEYED_URL = (
    r"((resolved|tarball|registry|registryserver|index|source|remote|find-links)[\"']?|url)[ :=>]+[\"']?(sparse\+)?"
    r"https?\\?://[^[:space:]\"'<]+"
)
_URL = re.compile(_KEYED_URL.replace("[:space:]", r"\s"), re.IGNORECASE)
_HOST = re.compile(r"https?\\?://(?:[^/@\s]*@)?([\w.-]+)")
_VARIABLE = re.compile(r"(PIP|UV|NPM|YARN|COREPACK|CARGO|BUN)_\w*(INDEX|REGISTRY|FIND_LINKS)\w*|GOPROXY", re.IGNORECASE)


def _hosts(texts: Iterable[str]) -> set[str]:
    """A git repository is no registry: its host takes uploads from anybody."""
    return {host.lower() for text in texts if not re.search(r"\.git\b", text) for host in _HOST.findall(text)}


def _users_settings() -> Iterator[str]:
    yield from (value for name, value in sorted(os.environ.items()) if _VARIABLE.fullmatch(name))
    for name in _SETTINGS:
        with suppress(OSError):
            yield from (found[0] for found in _URL.finditer((Path.home() / name).read_text(errors="replace")))


def named(origin: Path) -> set[str]:
    """Only what the user has committed counts, since an agent can write any host into a lock file. This blocks."""
    found = list(_users_settings())
    if (origin / ".git").exists():
        files = [f":(glob)**/{name}" for name in _SOURCES]
        with suppress(GitError):
            found += Git(origin)("grep", "-IhoiE", _KEYED_URL, "HEAD", "--", *files, ok=(0, 1)).splitlines()
    return _hosts(found)


def _without(env: dict[str, str], *folders: Path) -> dict[str, str]:
    """A probe runs as the user, so nothing that an agent can write has a say in it."""

    def outside(entry: str) -> bool:
        return not any(f"{folder}/" in f"{text}/" for folder in folders for text in (entry, os.path.realpath(entry)))

    path = [entry for entry in os.get_exec_path(env) if os.path.isabs(entry) and outside(entry)]
    kept = {name: value for name, value in env.items() if outside(os.path.join("/", value))}
    return kept | {"PATH": os.pathsep.join(path), "CARGO_NET_RETRY": "0"}


async def _any_host(host: str, port: int) -> None:
    return None


async def _fetch(probe: Probe, env: dict[str, str], parent: Path) -> set[str]:
    folder, proxy = Path(tempfile.mkdtemp(dir=parent)), await Proxy(_any_host, lambda: [child.pid]).start()
    env = proxy.variables(env)
    if probe.program == "cargo":  # With the user's cache it would fetch nothing.
        settings = Path(env.get("CARGO_HOME") or Path.home() / ".cargo") / "config.toml"
        (folder / "home").mkdir()
        (folder / "home/config.toml").symlink_to(settings)
        env["CARGO_HOME"] = str(folder / "home")
    try:
        child, _ = await process.start_piped(["/bin/sh", "-c", probe.script], folder, env, lambda _: None)
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await child.wait()
        except TimeoutError:
            pass
        finally:
            await child.close()
    finally:
        await proxy.close()
        await asyncio.to_thread(remove, folder)
    return proxy.reached


async def _learned(probe: Probe, env: dict[str, str]) -> set[str]:
    if not (program := shutil.which(probe.program, path=env["PATH"])):
        return set()
    key = hashlib.sha256(repr([probe.script, program, *_users_settings()]).encode()).hexdigest()[:16]
    file = paths.cache_home() / "registries" / f"{probe.program}-{key}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    async with async_lock(file.with_suffix(".lock"), timeout=2 * PROBE_SECONDS):
        with suppress(OSError, ValueError):
            hosts = set(json.loads(file.read_text()))
            if time.time() - file.stat().st_mtime < (KEPT_SECONDS if hosts else 60):
                return hosts
        hosts = await _fetch(probe, env, file.parent)
        write_whole(file, json.dumps(sorted(hosts)))
        return hosts


async def is_probed(host: str, root: Path, origin: Path, words: set[str], env: dict[str, str]) -> bool:
    """Whether a tool fetches from this host that the tree at `root` uses, or that is among a command's `words`."""
    manifests = (await asyncio.to_thread(scan_tree, root)).manifests
    used, env = words | {toolchain.name for toolchain in in_use(manifests)}, _without(env, root, origin)
    for probe in sorted(_PROBES, key=lambda probe: words.isdisjoint(probe.used_by.split())):
        if not used.isdisjoint(probe.used_by.split()) and host in await _learned(probe, env):
            return True
    return False
