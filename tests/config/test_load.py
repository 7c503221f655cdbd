import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from crew.config.load import load
from crew.config.settings import Check, Settings
from crew.errors import Refused
from tests.support.scratch import write_files

EXAMPLE = Path(__file__).parents[2] / "config.example.yaml"


def test_later_layers_win_and_each_value_knows_its_source(root, user, project):
    mine = user("max_parallel: 1\nmax_attempts: 1\nbudget:\n  usd: 1\n  tokens: 1\n")
    ours = project("max_attempts: 2\nbudget: {usd: 2, tokens: 2}\n")
    os.environ.update(CREW_BUDGET_USD="3", CREW_BUDGET__TOKENS="3")
    config = load(root, {"budget": {"tokens": 4, "usd": None}}, trust=True)
    settings = config.settings
    assert (settings.max_parallel, settings.max_attempts, settings.budget.usd, settings.budget.tokens) == (1, 2, 3, 4)
    keys = [("max_parallel",), ("max_attempts",), ("budget", "usd"), ("budget", "tokens")]
    assert [config.sources[key] for key in keys] == [f"{mine}:1", f"{ours}:1", "$CREW_BUDGET_USD", "command line"]
    assert ("limits", "depth") not in config.sources


def test_maps_merge_by_key_and_lists_replace(root, user, project):
    user("checks: [a, b]\nproviders: {claude: {env: {A: 1}, command: c}}\nworkers: {tls: {ca: ca.pem}}")
    project("checks: [c]\nproviders: {Claude: {env: {B: true}}}\nworkers: {tls: false}")
    settings = load(root, trust=True).settings
    assert settings.checks == [Check(run="c")]
    assert settings.providers["claude"].env == {"A": "1", "B": "true"}
    assert settings.providers["claude"].command == ["c"]
    assert settings.workers.tls is None


@pytest.mark.parametrize("text", ["memory:\n", "memory: {}", "memory:\n  enabled:\n", "", "# nothing\n", "---\n"])
def test_false_stays_false_where_the_project_omits_it(root, user, project, text):
    user("memory: {enabled: false}")
    project(text)
    assert load(root).settings.memory.enabled is False


CLEAN = """\
model: [claude/Opus-4.10]
max_parallel: 2
checks: [{run: pytest -q}]
permissions: {shell: ask}
workspace: {copy: [.env]}
budget: {tokens: 2000000}
memory: {enabled: false}
"""


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        f"\n\n---\n{CLEAN}\n---\n",
        CLEAN.replace("[", "").replace("]", ""),
        CLEAN.replace("[{run: pytest -q}]", "pytest -q"),
        CLEAN.replace("max_parallel", "Max-Parallel").replace("ask", "ASK").replace("claude", "Claude"),
        CLEAN.replace("max_parallel: 2", "maxParallel: '2'").replace("false", "No").replace("2000000", "2_000_000"),
        CLEAN.replace("2000000", "2e6").replace("false", "off"),
    ],
)
def test_a_file_as_people_type_it_means_the_same(root, user, text):
    user(CLEAN)
    clean = load(root).settings
    user(text)
    assert load(root).settings == clean
    assert (clean.model, clean.workspace.copy_) == (["claude/Opus-4.10"], [".env"])


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("\nmax_paralel: 2", 2, "max_paralel: Unknown key. Did you mean 'max_parallel'?"),
        ("providers:\n  openai:\n    api_key: x", 3, "Did you mean 'api_key_env'?"),
        ("workspace:\n  cop: x", 2, "Did you mean 'copy'?"),
        ("checks:\n  - a\n  - {run: b, timout: 1}", 3, "checks[1].timout: Unknown key. Did you mean 'timeout'?"),
        ("agents:\n  sage:\n    modle: x", 3, "Did you mean 'model'?"),
        ("max_parallel: many", 1, "Write a whole number, not 'many'"),
        ("max_parallel: true", 1, "Write a number"),
        ("max_parallel: 0", 1, "greater than or equal to 1"),
        ("budget: {usd: nan}", 1, "Write a number"),
        ("budget: 5", 1, "Write a map"),
        ("- a", 1, "Write a map"),
        ("permissions:\n  shell: alow", 2, "Did you mean 'allow'?"),
        ("checks: [true]", 1, 'write "true"'),
        ("checks: ['  ']", 1, "empty"),
        ("checks:\n  - [ -f x ]", 2, "in quotes"),
        ("checks:\n  - when: final", 2, "'run' is missing"),
        ("model:\n  - claude\n  - antropic/x", 3, "There is no provider 'antropic'. Did you mean 'anthropic'?"),
        ("categories:\n  quick: {model: gpt-5}", 2, "provider/model"),
        ("models:\n  locl/m: {context_window: 1}", 2, "There is no provider 'locl'"),
        ("agents:\n  sage: {category: quik}", 2, "Did you mean 'quick'?"),
        ("agents:\n  sag: {model: claude}", 2, "Did you mean 'sage'?"),
        ("providers:\n  mine: {base_url: 'http://127.0.0.1'}", 2, "needs a `type`"),
        ("providers:\n  mine: {type: openai-compatibel}", 2, "Did you mean 'openai-compatible'?"),
        ("providers:\n  mine: {type: openai-compatible}", 2, "`base_url`"),
        ("providers:\n  mine: {type: acp}", 2, "`command`"),
        ("providers:\n  openai: {base_url: localhost}", 2, "http://"),
        ("providers:\n  openai: {}\n  OpenAI: {}", 1, "letter case"),
        ("workspace: {copy: ../x}", 1, "inside the project"),
        ("workers:\n  tls: {cert: a.pem}", 2, "both `cert` and `key`"),
        ("model: claude\n\nmodel: codex", 3, "already set on line 1"),
        ("model: claude\nModel: codex", 1, "given twice"),
        ("budget:\n\tusd: 1", 2, "not tabs"),
        ("model: claude\nchecks: echo a: b", 2, "in quotes"),
        ("model: claude\n---\nmodel: codex", 3, "second document"),
        ("checks: !!python/object/apply:os.getcwd []", 1, "YAML tag"),
        ("checks: ! grep -r TODO .", 1, "in quotes"),
        ("checks: &a [*a]", 1, "no earlier &anchor"),
        ("model: claude\n# \x01", 2, "control character"),
        (b"model: claude\n# caf\xe9", 2, "Save it as UTF-8"),
        pytest.param("checks: " + "[" * 100_000, 1, "nested more than", id="deep"),
        pytest.param(
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            17,
            "aliases expanded",
            id="aliases",
        ),
    ],
)
def test_an_error_names_the_place_and_the_remedy(root, user, text, line, words):
    path = user(text)
    with pytest.raises(Refused) as error:
        load(root)
    assert f"{path}:{line}: " in str(error.value)
    assert words in str(error.value)


def test_a_huge_file_is_refused(root, user):
    user("#" * 6_000_000)
    with pytest.raises(Refused, match="limit of 5 MB"):
        load(root)


def test_a_key_put_where_its_variable_belongs_is_not_repeated(root, user):
    user("providers: {openai: {api_key_env: abc-123-private}}")
    with pytest.raises(Refused, match="not the key itself") as error:
        load(root)
    assert "private" not in str(error.value).partition("api_key_env:")[2]


def test_anchors_and_merge_keys_work(root, user):
    user("models:\n  openai/a: &a {context_window: 5, input_price: 1}\n  openai/b: {<<: *a, input_price: 2}")
    facts = load(root).settings.models["openai/b"]
    assert (facts.context_window, facts.input_price) == (5, 2)


def test_free_form_options_keep_their_types(root, user):
    user("lsp: {ruby: {command: ruby-lsp --stdio, extensions: 'rb, *.RAKE', options: {a: 1, b: true, c: no}}}")
    server = load(root).settings.lsp["ruby"]
    assert (server.command, server.extensions) == (["ruby-lsp", "--stdio"], [".rb", ".rake"])
    assert server.options == {"a": 1, "b": True, "c": "no"}


def test_variables(root):
    os.environ.update(CREW_MODEL="claude, codex/m", CREW_CHECKS="[a, b]", CREW_WORKSPACE_SETUP="make a,b")
    os.environ.update(CREW_MEMORY_ENABLED="0", CREW_BUDGET="2.5", CREW_MAX_ATTEMPTS="", CREW_MAX_PARALEL="1")
    os.environ.update(CREW_SLOT="1", CREW_TESTS_NO_SKIP="1", CREW_CI_TOOLS="/x", CREW_PROJECT="x")
    config = load(root)
    assert config.settings.model == ["claude", "codex/m"]
    assert [check.run for check in config.settings.checks] == ["a", "b"]
    assert config.settings.workspace.setup == ["make a,b"]
    assert (config.settings.memory.enabled, config.settings.budget.usd, config.settings.max_attempts) == (False, 2.5, 3)
    assert config.warnings == ("$CREW_MAX_PARALEL is no setting. Did you mean CREW_MAX_PARALLEL?",)
    os.environ["CREW_MAX_PARALLEL"] = "x"
    with pytest.raises(Refused, match=r"\$CREW_MAX_PARALLEL: max_parallel: Write a whole number"):
        load(root)


def test_the_example_loads_and_its_defaults_are_the_defaults(root, user):
    text = EXAMPLE.read_text()
    user(text.replace("# workers:", "workers:"))
    assert load(root).agent("sage").model == ["work/some-model"]
    user(text.partition("# The rest are the defaults.")[2])
    assert load(root).settings.model_dump() == Settings().model_dump()


def test_loading_imports_nothing_heavy(root):
    code = """
import pathlib, sys
from crew.config import load
from crew.config.definitions import plans
plans.parse_plan({"tasks": [{"id": "a", "prompt": "b"}]}, load.load(pathlib.Path.cwd()))
print({"networkx", "git", "rich"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "set()\n"


def test_a_changed_copy_of_the_config_does_not_read_skills_or_servers_again(repo, tmp_path):
    write_files(repo, {".crew/skills/old/SKILL.md": "First."})
    config = load(repo, trust=True)
    assert replace(config, agents={}).skills.get("old").body == "First." and "db" not in config.servers.by_name
    written = {f".crew/skills/{name}/SKILL.md": "Second." for name in ("old", "chosen", "other")}
    write_files(repo, written | {".mcp.json": '{"mcpServers": {"db": {"command": "db"}}}'})

    copy = replace(config, settings=config.settings.model_copy(update={"max_parallel": 2}))
    copy.add_skills(["old", "chosen"])

    own = {name: skill.body for name, skill in copy.skills.active.items() if skill.layer == "project"}
    assert own == {"old": "First.", "chosen": "Second."}
    assert "db" not in copy.servers.by_name
    assert "old" not in replace(config, root=tmp_path / "another").skills.active
