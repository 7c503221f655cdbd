"""What goes to a worker once for a whole run: the history, the project's skills and the user's attachments."""

from pathlib import Path

from crew.engine.remote.checkpoints import Checkpoints
from crew.engine.run import Run
from crew.text import listed
from crew.workspace.git.command import Git, join, threaded
from crew.workspace.git.repo import Repo

LOG = "base"


def project_in(folder: Path) -> Path:
    """The root of a worker's config for a run. It is among the run's files, so that agents may read their skills'."""
    return folder / "files" / "project"


async def send(run: Run, checkpoints: Checkpoints, commit: str) -> None:
    copies = [Path(copy) for copy in run.state.attached.files] if run.state.attached else []
    attached = await _tree_of(run.repo, copies) if copies else None
    skills = (skill for skill in run.config.skills.active.values() if skill.layer == "project")
    folders = [str(skill.file.parent.relative_to(run.config.root)) for skill in skills]
    entry = {"commit": commit, "skills": folders, "attached": attached}
    await checkpoints.push(LOG, await checkpoints.write(None, entry, filter(None, [commit, attached])))


async def receive(repo: Repo, checkpoints: Checkpoints, folder: Path) -> None:
    _, (entry,) = await checkpoints.fetch(LOG)
    await repo.keep("history", entry["commit"])
    project_in(folder).mkdir(parents=True, exist_ok=True)
    if entry["skills"]:
        await _unpack(repo, entry["commit"], entry["skills"], project_in(folder), folder / "skills.index")
    if entry["attached"]:
        await _unpack(repo, entry["attached"], ["."], folder / "files", folder / "attached.index")


def left_behind(run: Run) -> list[str]:
    """Warnings of what tasks would have here, and lack on a worker."""
    found = []
    if (run.config.root / ".gitmodules").exists():
        found.append("Submodules are empty on workers. Have `workspace.setup` fetch any that the checks need.")
    if patterns := run.settings.workspace.copy_:
        found.append(f"Workers do not get the files of `workspace.copy`: {listed(patterns)}.")
    if servers := [name for name, s in run.config.servers.by_name.items() if s.tier == "project" and s.on]:
        found.append(f"Workers use their own `mcp` settings, and not the project's servers: {listed(servers)}.")
    return found


@threaded
def _tree_of(repo: Repo, files: list[Path]) -> str:
    blobs = {file.name: repo.own("hash-object", "-w", "--no-filters", "--", str(file)) for file in files}
    return repo.own("mktree", "-z", stdin=join(f"100644 blob {blob}\t{name}" for name, blob in blobs.items()))


@threaded
def _unpack(repo: Repo, tree: str, paths: list[str], into: Path, index: Path) -> None:
    """Those of the paths that the tree has."""
    git = Git(into, repo.own.env, repo.own.settings).using(GIT_WORK_TREE=into, GIT_INDEX_FILE=index)
    git("read-tree", tree)
    found = git.using(GIT_LITERAL_PATHSPECS="1").start("ls-files", "-z", "--", *paths)()
    git("checkout-index", "-f", "-z", "--stdin", stdin=found)
