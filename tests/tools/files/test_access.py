import pytest

from tests.support.context import seated
from tests.support.scratch import commit, write_files


def test_no_path_leads_out_of_the_workspace(seat, repo, tmp_path):
    write_files(tmp_path, {"other/private.txt": "hidden words"})
    (repo / "out").symlink_to(tmp_path / "other")
    (repo / "loop").symlink_to("loop")
    for path in (tmp_path / "other/private.txt", "../other/private.txt", "out/private.txt", "loop/../out/private.txt"):
        assert seat("read", path=str(path)).error
        assert seat("grep", pattern="hidden", path=str(path)).error
        assert seat("write", path=str(path), content="x").error
        assert seat("edit", path=str(path), old="hidden", new="x").error
    assert seat("glob", pattern="../other/*").error and seat("glob", pattern=f"{tmp_path}/other/*").error
    assert (tmp_path / "other/private.txt").read_text() == "hidden words"
    assert "greet" in seat("read", path=str(repo / "app.py")).text


@pytest.mark.parametrize(
    "path", [".git/hooks/pre-commit", ".GIT/config", "sub/.git", ".crew/config.yaml", ".Crew/CONFIG.yaml", "g/config"]
)
def test_git_and_the_project_settings_are_never_written(seat, repo, path):
    (repo / "g").symlink_to(".git")
    assert "never change" in seat("write", path=path, content="x").text


def test_the_project_settings_are_guarded_where_they_really_are(seat, repo):
    (repo / "conf").mkdir()
    (repo / ".crew").symlink_to("conf")
    assert seat("write", path="conf/config.yaml", content="x").error
    assert not seat("write", path=".github/.gitignore", content="x").error


def test_secret_files_are_private_unless_git_tracks_them(seat, repo):
    commit(repo, {"tests/server.pem": "fixture"})
    write_files(repo, {".env": "WORD=hunter", ".env.example": "WORD=sample"})
    (repo / "notes").symlink_to(".env")
    for result in (
        seat("read", path=".env"),
        seat("read", path="notes"),
        seat("grep", pattern="WORD", path=".env"),
        seat("edit", path=".env", old="WORD=hunte", new="x"),
        seat("write", path=".env", content=""),
    ):
        assert result.error and "hunter" not in result.text
    assert seat("grep", pattern="WORD").text == ".env.example:1:WORD=sample"
    assert seat("glob", pattern=".env*").text == ".env.example"
    assert "fixture" in seat("read", path="tests/server.pem").text


def test_skills_can_be_read_but_a_repository_cannot_lend_other_folders(repo, home, tmp_path):
    write_files(tmp_path, {"mine/SKILL.md": "method", "other/private.txt": "hidden"})
    (home / ".claude/skills").mkdir(parents=True)
    (home / ".claude/skills/mine").symlink_to(tmp_path / "mine")
    (tmp_path / "mine/more").symlink_to(tmp_path / "other")
    (repo / ".claude").mkdir()
    (repo / ".claude/skills").symlink_to(tmp_path / "other")
    with seated(repo) as seat:
        assert "method" in seat("read", path="~/.claude/skills/mine/SKILL.md").text
        assert seat("write", path="~/.claude/skills/mine/SKILL.md", content="").error
        assert seat("read", path="~/.claude/skills/mine/more/private.txt").error
        assert seat("read", path=".claude/skills/private.txt").error
