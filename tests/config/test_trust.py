import pytest

from crew.config import trust
from crew.config.load import load
from crew.errors import Refused
from tests.support.scratch import write_files

PLAN = "tasks: [{id: a, prompt: b}]"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yaml", "checks: [make]"),
        ("config.yaml", "checks: []"),
        ("config.yaml", "workspace: {setup: make}"),
        ("config.yaml", "mcp: {a: {command: a}}"),
        ("config.yaml", "lsp: {a: {}}"),
        ("config.yaml", "workers: {tls: true}"),
        ("config.yaml", "providers: {openai: {base_url: 'http://127.0.0.1:1'}}"),
        ("config.yaml", "permissions: {shell: allow}"),
        ("config.yaml", "max_parallel: 9"),
        ("config.yaml", "budget: {tokens: 5, usd: 21}"),
        ("Config.YML", "Checks: make"),
        ("agents/sage.yml", "writes: true"),
        ("commands/go.md", "Do it."),
        ("teams/a.json", '{"tasks": []}'),
    ],
)
def test_what_needs_trust_is_not_used_until_it_has_it(root, project, name, text):
    before = load(root)
    path = project(text, name)
    with pytest.raises(trust.Untrusted, match="crew trust") as error:
        load(root)
    assert error.value.files == [path]

    without = load(root, lenient=True)
    assert without.settings.model_dump(exclude={"budget": {"tokens"}}) == before.settings.model_dump(
        exclude={"budget": {"tokens"}}
    )
    assert without.agents == before.agents
    assert path not in [*without.files("commands").values(), *without.files("teams").values()]
    assert without.untrusted == (path,) and not without.trusts(path)
    assert name in without.warnings[0]

    assert load(root, trust=True).trusts(path)
    with pytest.raises(trust.Untrusted):
        load(root)
    trust.record(root, trust.pending(root)[0])
    assert not load(root).untrusted and not trust.pending(root)[0]

    project(text + "\n", name)
    with pytest.raises(trust.Untrusted):
        load(root)


def test_an_untrusted_project_may_lower_limits_and_disable_more_tools(root, user, project):
    user("disabled_tools: [bash]")
    project("disabled_tools: [write]\nmax_parallel: 2\nbudget: {usd: 1, seconds: 60}\nlimits: {depth: 0}")
    settings = load(root).settings
    assert settings.disabled_tools == ["bash", "write"]
    assert (settings.max_parallel, settings.budget.usd, settings.budget.seconds, settings.limits.depth) == (2, 1, 60, 0)


def test_a_limit_is_lower_only_if_it_is_below_the_users(root, user, project):
    user("budget: {usd: 2}")
    project("budget: {usd: 5}")
    with pytest.raises(trust.Untrusted):
        load(root)


@pytest.mark.parametrize(
    "name", [".mcp.json", ".crew/skills/a/SKILL.md", ".claude/skills/a/SKILL.md", ".agents/skills/b/mcp.json"]
)
def test_mcp_servers_need_trust_but_do_not_stop_a_run(root, name):
    write_files(root, {".agents/skills/b/SKILL.md": "---\nname: b\n---\nPlain."})
    earlier = load(root)
    assert not trust.pending(root)[0]
    write_files(root, {name: "---\nmcp: {a: {command: a}}\n---\n"})
    assert not load(root).untrusted and root / name in trust.pending(root)[0]
    assert not earlier.trusts(root / name)
    trust.record(root, trust.pending(root)[0])
    assert not load(root).untrusted and not trust.pending(root)[0]
    assert load(root).trusts(root / name)
    trust.revoke(root)
    assert not load(root).trusts(root / name)


def test_what_crew_writes_is_trusted_and_nothing_else_with_it(root, project):
    running = load(root)
    foreign = project("prompt: Hi", "agents/x.yaml")
    mine = trust.write_trusted(root, "teams/a.yaml", PLAN)
    assert running.files("teams") == {"a": mine}
    with pytest.raises(trust.Untrusted) as error:
        load(root)
    assert error.value.files == [foreign]


def test_crew_writes_only_inside_its_folder(root, tmp_path):
    with pytest.raises(Refused, match="leads out"):
        trust.write_trusted(root, "../a.yaml", PLAN)
    (root / ".crew").symlink_to(tmp_path)
    with pytest.raises(Refused, match="leads out"):
        trust.write_trusted(root, "a.yaml", PLAN)
    assert not list(tmp_path.rglob("a.yaml"))


def test_trust_belongs_to_one_folder(root, project, tmp_path):
    project("checks: make")
    trust.record(root, trust.pending(root)[0])
    with pytest.raises(trust.Untrusted):
        load(root.rename(tmp_path / "clone"))
