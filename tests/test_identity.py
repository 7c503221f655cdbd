"""A project keeps its state when its folder moves, and no other folder gets it."""

import json
import shutil

import pytest

from crew import paths
from crew.config import trust
from crew.demo.script import cast
from tests.support.plans import Hold, plan_file, write
from tests.support.scratch import git, write_files
from tests.support.trees import bash, done


def test_a_move_keeps_the_state_and_a_copy_or_a_clone_gets_its_own(repo, tmp_path):
    state = paths.project_state(repo)
    early, late = (shutil.copytree(repo, tmp_path / name) for name in ("early", "late"))
    assert paths.project_state(early) != state
    moved = repo.rename(tmp_path / "moved")
    git(tmp_path, "clone", "-q", "moved", str(repo))
    others = {paths.project_state(folder) for folder in (repo, early, late)}
    assert len(others) == 3 and state not in others and paths.project_state(moved) == state
    assert {paths.project_state(folder) for folder in (repo, early, late)} == others


def test_state_from_before_git_init_and_from_another_disk_is_kept(tmp_path):
    (root := tmp_path / "new").mkdir()
    state = paths.project_state(root)
    git(root, "init", "-q")
    assert paths.project_state(root) == state
    record = paths.state_home() / "marks" / (root / ".git/crew-id").read_text().strip()
    record.write_text(json.dumps({state.name: [str(root), -1, -1]}))
    assert paths.project_state(root.rename(tmp_path / "elsewhere")) == state


def test_trust_follows_only_a_rename(repo, tmp_path):
    trust.write_trusted(repo, "config.yaml", "checks: [../check.sh]\n")
    renamed = repo.rename(tmp_path / "renamed")
    assert not trust.pending(renamed)[0]
    (tmp_path / "shared").mkdir()
    assert trust.pending(renamed.rename(tmp_path / "shared/moved"))[0]


@pytest.mark.slow
def test_a_killed_run_is_resumed_and_undone_after_a_move(crew, repo, model, tmp_path):
    hold = Hold(bash("git log --format=%s >log.txt"))
    model(cast({"": [write("half.txt"), hold, "Done."]}))
    write_files(repo, {"mine.txt": "mine\n"})
    process = crew.start("team", "run", plan_file(repo, "a"))
    hold.wait()
    process.kill(), process.wait(), hold.release()
    crew.cwd = repo.rename(tmp_path / "moved")
    assert done(crew("resume", "--json"))["files"] == ["half.txt", "log.txt"]
    assert (crew.cwd / "log.txt").read_text() == "Snapshot\nStart\n"
    assert crew("undo").code == 0 and git(crew.cwd, "status", "--porcelain") == "?? mine.txt"
