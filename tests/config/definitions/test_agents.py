import pytest

from crew.config import documents, layers
from crew.config.load import load
from crew.config.settings import AgentFile
from crew.errors import Refused

WRITERS = {"captain", "craftsman", "cadet"}
READERS = {"strategist", "assessor", "critic", "archivist", "lookout", "spotter", "relay", "sage"}


def test_the_built_in_agents(root):
    agents = load(root).agents
    for name in WRITERS | READERS:
        agent = agents[name]
        assert agent.prompt.startswith(f"You are {name.title()},")
        assert agent.description
        assert agent.category
        assert agent.writes == ("edit" in agent.tools) == (name in WRITERS)


def test_names_ignore_case_and_have_aliases(root):
    config = load(root)
    names = [config.agent(name).name for name in ("SAGE", "Explore", "build", "general")]
    assert names == ["sage", "lookout", "craftsman", "cadet"]
    with pytest.raises(Refused, match="Did you mean 'lookout'"):
        config.agent("lokout")


def test_each_layer_changes_only_the_fields_that_it_sets(root, user, project):
    built_in = load(root).agent("lookout")
    user("model: claude\neffort: low\ndescription: Mine", "agents/Lookout.yml")
    user("agents: {explore: {effort: HIGH, description: Also mine}}")
    ours = project("description: Ours", "agents/lookout.yaml")
    config = load(root, trust=True)
    changes = {"model": ["claude"], "effort": "high", "description": "Ours"}
    assert config.agent("lookout").model_dump() == built_in.model_dump() | changes
    assert config.sources["agents", "lookout", "description"] == f"{ours}:1"


@pytest.mark.parametrize(
    ("fields", "writes", "tools"),
    [
        ("", False, "read grep glob bash"),
        ("writes: yes", True, "read grep glob bash edit write"),
        ("tools: Read, Edit", True, "read edit"),
        ("tools: edit\nwrites: false", False, "edit"),
        ("tools: []", False, ""),
    ],
)
def test_a_new_agent_needs_only_a_prompt(root, user, fields, writes, tools):
    user(f"prompt: You migrate.\n{fields}", "agents/migrator.yaml")
    agent = load(root).agent("migrator")
    assert (agent.writes, agent.tools) == (writes, tools.split())


def test_a_disabled_agent_says_where_it_was_disabled(root, user):
    path = user("agents:\n  lookout: {disabled: true}")
    config = load(root)
    assert "lookout" not in config.agents
    with pytest.raises(Refused, match=f"disabled in {path}:2"):
        config.agent("explore")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("description: No prompt", "needs a `prompt`"),
        ("prompt: a\ntool: read", ":2: tool: Unknown key. Did you mean 'tools'?"),
        ("prompt: a\nmodel: nowhere/m", ":2: model[0]: There is no provider 'nowhere'"),
        ("prompt: a\nname: Code Reviewer", "cannot be a name"),
        ("prompt: a\nname: first", "also the agent in"),
    ],
)
def test_a_bad_agent_file_is_named(root, user, text, words):
    user("prompt: a", "agents/first.yaml")
    path = user(text, "agents/second.yaml")
    with pytest.raises(Refused) as error:
        load(root)
    assert str(error.value).startswith(f"{path}:")
    assert words in str(error.value)


def test_an_agent_in_another_format_is_not_ignored_silently(root, user):
    path = user("You review.", "agents/reviewer.md")
    assert str(path) in load(root).warnings[0]


@pytest.mark.parametrize(("kind", "name"), [("skills", "Go/skill.md"), ("commands", "Go.MD"), ("teams", "Go.json")])
def test_other_kinds_layer_the_same_way(root, user, project, kind, name):
    mine = user("{}", f"{kind}/{name}")
    assert load(root).files(kind)["go"] == mine
    ours = project("{}", f"{kind}/{name}")
    assert load(root, trust=True).files(kind)["go"] == ours
    assert [layers.layer_of(path, kind) for path in layers.find(kind, root)["go"]] == ["user", "project"]


def test_front_matter(user):
    head, body = documents.read_front_matter(user("\ufeff---\r\nname: a\r\n---\r\nOne\r\n---\r\nTwo\r\n", "a.md"))
    assert (head.data, body) == ({"name": "a"}, "One\n---\nTwo")
    assert documents.read_front_matter(user("Only text", "a.md"))[1] == "Only text"
    with pytest.raises(Refused, match=r"a\.md:3: nme: Unknown key"):
        documents.read_front_matter(user("---\n\nnme: a\n---\n", "a.md"))[0].to(AgentFile)
    with pytest.raises(Refused, match="never ends"):
        documents.read_front_matter(user("---\nname: a\n", "a.md"))
