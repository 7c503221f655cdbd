from pathlib import Path

import pytest

from crew.config.instructions import MAX_INSTRUCTIONS, for_paths
from crew.config.load import load
from tests.support.scratch import write_files

HEADING = "# The project's instructions\n"


def test_agents_md_or_else_claude_md(root):
    (root / "CLAUDE.md").write_text("Use tabs.\n")
    assert load(root).instructions == f"{HEADING}Use tabs."
    (root / "Agents.md").write_bytes(b"\xef\xbb\xbfOne.\r\nTwo.\r\n")
    assert load(root).instructions == f"{HEADING}One.\nTwo."
    (root / "AGENTS.md").write_text("x" * 2 * MAX_INSTRUCTIONS)
    config = load(root)
    assert len(config.instructions) < MAX_INSTRUCTIONS + 100
    assert "AGENTS.md" in config.warnings[0]


@pytest.mark.parametrize(("target", "used"), [("../notes.md", False), (".env", False), ("CLAUDE.md", True)])
def test_a_link_is_followed_only_to_the_projects_markdown(root, target, used):
    (root / target).write_text("text")
    (root / "AGENTS.md").symlink_to(target)
    config = load(root)
    assert (config.instructions == f"{HEADING}text", not config.warnings) == (used, used)


def test_imports_come_once_and_only_from_the_projects_markdown(root):
    text = "See @docs/a.md. Not `@docs/c.md`, me@docs/c.md, @.env, @../out.md or @nobody.\n```\n@docs/c.md\n```"
    write_files(root, {"CLAUDE.md": text, "docs/a.md": "FIRST @b.md", "docs/b.md": "SECOND @a.md @../CLAUDE.md"})
    write_files(root, dict.fromkeys(["docs/c.md", ".env", "../out.md"], "UNWANTED"))
    config = load(root)
    assert [config.instructions.count(word) for word in ("See", "FIRST", "SECOND", "UNWANTED")] == [1, 1, 1, 0]
    assert ["@../out.md" in warning for warning in config.warnings] == [True]


def test_the_users_file_comes_first_and_rules_may_be_for_some_files(root, home, user):
    write_files(home, {".claude/CLAUDE.md": "THEIRS"})
    write_files(root, {".claude/CLAUDE.md": "HIDDEN", ".claude/rules/all/a.md": "ALWAYS", "api/CLAUDE.md": "NESTED"})
    write_files(root, {".claude/rules/ts.md": "---\npaths: **/*.{ts,tsx}, docs\n---\nSCOPED"})
    config = load(root)
    assert [word for word in config.instructions.split() if word.isupper()] == ["THEIRS", "HIDDEN", "ALWAYS"]
    user("MINE", "AGENTS.md")
    assert "MINE" in load(root).instructions and "THEIRS" not in load(root).instructions

    def given(name):
        return [section.split()[-1] for section in for_paths(root, [Path(name)], config.rules)]

    assert given("api/v1/a.tsx") == ["NESTED", "SCOPED"]
    assert (given("api"), given("docs/a.txt"), given("a.py"), given(".")) == (["NESTED"], ["SCOPED"], [], [])
