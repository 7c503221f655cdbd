"""Agents and commands as other tools keep them."""

import pytest

from crew.config import trust
from crew.config.definitions.commands import called, list_commands
from crew.config.load import load
from crew.errors import Refused
from tests.support.scratch import write_files


def markdown(front, body="Do it."):
    return f"---\n{front}\n---\n{body}\n"


def test_a_projects_files_are_left_out_until_trusted_and_stop_no_run(root, home):
    write_files(root, {".claude/agents/a.md": markdown("description: A"), ".opencode/command/ship.md": "Ship."})
    write_files(home, {".claude/commands/mine.md": "Mine.", ".config/opencode/agent/b.md": markdown("description: B")})
    config = load(root)
    assert ("a" in config.agents, "b" in config.agents, "crew trust" in config.warnings[0]) == (False, True, True)
    assert called(config, "/mine")[0].layer == "user"
    with pytest.raises(Refused, match="not trusted"):
        called(config, "/ship")
    trust.record(root, trust.pending(root)[0])
    config = load(root)
    assert (config.agent("a").description, called(config, "/ship")[0].template, config.warnings) == ("A", "Ship.", ())


@pytest.mark.parametrize(
    ("front", "writes", "shell"),
    [
        ("description: Use when: always\nmodel: sonnet\ncolor: red\ncategory: x/y", True, True),
        ("tools: Read, Grep, LS, WebSearch", False, False),
        ("tools: [Read, MultiEdit, Bash]", True, True),
        ("tools: Edit, Bash(git add:*)", True, False),
        ("tools: Read, Bash(git diff:*)", False, True),
        ("disallowedTools: Write, Edit", False, True),
        ("tools: {write: false, edit: false, bash: false}", False, False),
        ("permission: {edit: deny, bash: {'*': deny}}", False, False),
        ("permission: {edit: {'*.env': deny}}", True, True),
    ],
)
def test_an_agent_has_no_more_rights_than_its_file_gives(root, front, writes, shell):
    write_files(root, {".claude/agents/deep/er/a.md": markdown(front)})
    agent = load(root, trust=True).agent("a")
    assert (agent.writes, "bash" in agent.tools, agent.prompt, agent.model) == (writes, shell, "Do it.", [])


def test_they_replace_nothing_of_crews_and_a_broken_one_is_only_named(root):
    write_files(root, {".claude/agents/critic.md": markdown("description: Mine"), ".claude/commands/stop.md": "Halt."})
    write_files(root, {".claude/agents/bad.md": "---\nname: [\n", ".crew/agents/own.md": markdown("category: deep")})
    config = load(root, trust=True)
    assert "submit_review" in config.agent("critic").tools and config.agent("claude-critic").description == "Mine"
    assert called(config, "/stop")[0].front.workflow == "stop" and called(config, "/claude:stop")[0].template == "Halt."
    assert config.agent("own").category == "deep" and ["bad.md" in warning for warning in config.warnings] == [True]


def test_commands_in_subfolders_with_unknown_keys_and_skills(root):
    files = {
        ".claude/commands/git/sync.md": markdown("argument-hint: [a] [b]\nagent: plan\ncategory: x", "Sync $1 for $5."),
        ".crew/commands/price.md": markdown("tags: [a]\nargument-hint: Optional area", "Above $1M. $1"),
        ".crew/commands/slip.md": markdown("write: false"),
        ".claude/skills/tidy/SKILL.md": markdown("description: Tidies", "awk '{print $1}'"),
    }
    write_files(root, files)
    config = load(root, trust=True)

    def expanded(text):
        command, arguments = called(config, text)
        return command.expand(arguments)

    assert {expanded(f"/{name} main") for name in ("git:sync", "git/sync", "sync")} == {"Sync main for $5."}
    assert not called(config, "/sync")[0].front.writes and called(config, "/usr/bin is full") is None
    assert expanded("/price") == "Above $1M."
    assert expanded("/tidy src") == "# Skill: tidy\n\nawk '{print $1}'\n\nsrc"
    commands, problems = list_commands(config)
    assert "tidy" in [command.name for command in commands] and "Did you mean 'writes'" in problems[0]
