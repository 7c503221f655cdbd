"""Finding, loading and installing skills. Every repository here is local."""

import json

import pytest

from crew.config.load import load
from crew.demo.script import call, cast
from crew.demo.server import ScriptedServer
from crew.errors import Refused
from crew.skills import install
from crew.skills.sources import CATALOG, fetch, origin_of
from tests.support.context import seated
from tests.support.mcp_server import local
from tests.support.providers import CLIS, hosted, runner, settings_for
from tests.support.scratch import commit, git, make_repo, write_files


def skill(body, about="Does a thing.", more=""):
    return f"---\nname: thing\ndescription: {about}\n{more}---\n{body}\n"


def as_github(monkeypatch, url, folder):
    """Has git read `folder` in the place of `url`."""
    for name, value in {"COUNT": "1", "KEY_0": f"url.{folder.as_uri()}.insteadOf", "VALUE_0": url}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)


def test_skills_are_found_in_every_place_and_a_broken_one_spares_the_rest(repo, home):
    write_files(home, {".claude/skills/a/SKILL.md": skill("Mine."), ".agents/skills/b/SKILL.md": skill("Mine.")})
    saved_on_windows = "\ufeff" + skill("Ours.", "Use when: it rains\n  or snows").replace("\n", "\r\n")
    write_files(repo, {".claude/skills/B/skill.md": saved_on_windows, ".agents/skills/c/SKILL.md": "# Bare\nText."})
    write_files(repo, {".crew/skills/git-master/SKILL.md": skill("Ours."), ".crew/skills/d/SKILL.md": "---\nopen"})
    skills = load(repo).skills
    assert {name: found.layer for name, found in skills.active.items()} == {
        "a": "user",
        **dict.fromkeys(("b", "c", "git-master"), "project"),
        "crew-project": "built-in",
        **dict.fromkeys(("frontend-ui-ux", "playwright"), "built-in"),
    }
    assert (skills.get("B").description, skills.get("b").body) == ("Use when: it rains or snows", "Ours.")
    assert "d/SKILL.md:1: The front matter never ends" in skills.broken["d"]


def test_a_projects_skill_cannot_be_a_link_to_a_file_outside(repo, home):
    write_files(home, {"diary.md": "Private."})
    (repo / ".claude/skills/a").mkdir(parents=True)
    (repo / ".claude/skills/a/SKILL.md").symlink_to(home / "diary.md")
    assert "a" not in load(repo).skills.active


def test_one_browser_skill_is_active_and_an_unknown_skill_is_refused(repo, configure):
    configure(browser={"skill": "dev-browser"})
    skills = load(repo).skills
    assert [found.name for found in skills.given(["playwright", "dev-browser"])] == ["dev-browser"]
    with seated(repo, settings={"browser": {"skill": "dev-browser"}}) as seat:
        assert "is off" in seat("skill", name="playwright").text
        assert "no tool" in seat("tools", name="playwright.browser_snapshot", args={}).text
    configure(agents={"cadet": {"skills": "git-mastr"}})
    with pytest.raises(Refused, match=r"config.yaml.*agents.cadet.skills.*git-master"):
        load(repo).check_agent_skills()


@pytest.mark.needs("bwrap")
def test_a_skills_server_needs_a_shell_and_in_a_project_trust(repo, home):
    embedded = skill("Ping it.", more=f"mcp: {json.dumps({'mine': local()})}\n")
    write_files(home, {".config/crew/skills/a/SKILL.md": embedded})
    write_files(
        repo, {".claude/skills/b/SKILL.md": skill("Too."), ".claude/skills/b/mcp.json": '{"b": {"command": "b"}}'}
    )
    with seated(repo, tools=["skill", "bash"]) as seat:
        assert "mine" not in seat.tools[-1].description and "group mine" in seat("skill", name="a").text
        assert "ping done" in seat("tools", name="mine.ping", args={}).text
        assert "crew trust" in seat("skill", name="b").text and "no tool" in seat("tools", name="b").text
    with seated(repo, tools=["skill"]) as seat:
        assert "may not run programs" in seat("skill", name="a").text


@pytest.mark.slow
@pytest.mark.parametrize("kind", [runner(kind) for kind in ("openai-compatible", *CLIS)])
def test_every_runner_has_its_agents_skills_and_loads_others_on_demand(kind, crew, configure, home, repo):
    folder = home / ".agents/skills/release"
    write_files(folder, {"SKILL.md": skill("Follow steps.md.", "Ships a version."), "steps.md": "Tag it first."})
    write_files(repo, {".claude/skills/style/SKILL.md": skill("Write in haiku.")})
    steps = [
        call("skill", name="release"),
        call("read", path=str(folder / "steps.md")),
        call("tools", name="db.ping", args={}),
        "Done.",
    ]
    with ScriptedServer(hosted(cast({"@cadet": steps}))) as server:
        configure(**settings_for(kind, server, None), agents={"cadet": {"skills": ["style"]}}, mcp={"db": local()})
        result = crew("run", "--agent", "cadet", "Ship it")
    assert result.code == 0, result
    first, *_, last = server.requests
    assert "Write in haiku." in first.system and "release: Ships a version." in first.system
    assert b"Follow steps.md." not in first.raw
    assert all(text in last.text for text in ("Follow steps.md.", "Tag it first.", "ping done")), last.text


@pytest.mark.slow
def test_add_pins_update_spares_edits_and_remove(crew, home, tmp_path):
    files = {"skills/one/SKILL.md": skill("First."), "skills/one/run.sh": "echo\n", "skills/two/SKILL.md": skill("2")}
    source, file = make_repo(tmp_path / "source", files), home / ".config/crew/skills/one/SKILL.md"

    def pinned():
        return {row["name"]: row["commit"] for row in crew("skills", "list", "--json").json}.get("one")

    assert "--path" in crew("skills", "add", source.as_uri()).err
    added = crew("skills", "add", source.as_uri(), "--path", "one")
    assert added.code == 0 and "holds scripts" in added.err and "run.sh" in added.err, added
    first = git(source, "rev-parse", "HEAD")
    second = commit(source, {"skills/one/SKILL.md": skill("Second.")})
    assert pinned() == first
    file.write_text("My own.")
    assert crew("skills", "update").code and crew("skills", "remove", "one").code and file.read_text() == "My own."
    assert crew("skills", "update", "--yes").code == 0 and "Second." in file.read_text() and pinned() == second
    assert crew("skills", "remove", "one").code == 0 and not file.parent.exists()


def test_a_catalog_name_and_a_github_folder_lead_to_the_folder(tmp_path, monkeypatch, home):
    origin = CATALOG["ponytail"][0]
    source = make_repo(tmp_path / "source", {f"{origin.path}/SKILL.md": skill("Less."), "other/SKILL.md": skill("No.")})
    as_github(monkeypatch, origin.url, source)
    (source / origin.path / "link").symlink_to(home)
    commit(source)
    folder, warnings = install.add("Ponytail")
    assert sorted(file.name for file in folder.iterdir()) == [".crew-source.json", "SKILL.md"] and "link" in warnings[0]
    git(source, "switch", "-qc", "next/big")
    tip = commit(source)
    fetched = fetch(origin_of(f"{origin.url}/tree/next/big/other"))
    assert (fetched.commit, fetched.origin.ref, fetched.origin.path) == (tip, "next/big", "other")


@pytest.mark.slow
def test_a_skill_with_a_server_is_installed_only_on_a_yes(crew, tmp_path):
    source = make_repo(tmp_path / "source", {"SKILL.md": skill("Use it."), "mcp.json": '{"db": {"command": "db"}}'})
    asked = crew("skills", "add", source)
    assert asked.code == 2 and '"command": "db"' in asked.err and not install.home().exists()
    assert "Added thing" in crew("skills", "add", source, "--yes").out
