"""Which models an agent gets."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from crew.config import settings as settings_module
from crew.config.load import load
from crew.errors import Refused
from crew.runners import catalog
from crew.runners.routing import router
from tests.support.providers import stand_ins, subscribe


@pytest.fixture
def models(repo, home):
    """`models("sage")` is that agent's chain. No CLI is installed until a test says so."""
    stand_ins()

    def names(agent, **options):
        config = load(repo)
        return [str(route) for route in router.chain(config, config.agent(agent), **options)]

    return names


def test_the_first_setting_that_names_a_model_gives_the_whole_chain(models, configure):
    os.environ["ANTHROPIC_API_KEY"] = "dummy"
    configure(model=["ollama/top", "ollama/spare"])
    assert models("sage") == ["ollama/top", "ollama/spare"]
    configure(
        categories={"ultrabrain": {"model": "ollama/agents-category"}, "Mine": {"model": "ollama/tasks-category"}}
    )
    assert models("sage") == ["ollama/agents-category"]
    configure(agents={"sage": {"model": "ollama/agent"}})
    assert models("sage") == ["ollama/agent"]
    assert models("sage", category="mine") == ["ollama/tasks-category"]
    assert models("sage", category="mine", model=["Ollama/task"]) == ["ollama/task"]
    with pytest.raises(Refused, match=r"no category 'quik'.*quick"):
        models("sage", category="quik")
    with pytest.raises(Refused, match=r"no provider 'cluade'.*claude"):
        models("sage", model=["cluade/opus"])


def test_what_is_detected_is_sized_by_category_and_a_subscription_never_falls_back_to_a_key(models, repo):
    with pytest.raises(Refused, match="No model provider was found"):
        models("cadet")
    stand_ins("claude", "codex")
    with pytest.raises(Refused, match="No model provider was found"):
        models("cadet")
    os.environ["OPENROUTER_API_KEY"] = "dummy"
    assert models("lookout") == [f"openrouter/{catalog.TYPES['openrouter'].models['small']}"]
    subscribe("claude")
    os.environ["ANTHROPIC_API_KEY"] = "dummy"
    assert [models(agent) for agent in ("lookout", "cadet", "sage")] == [
        ["claude/haiku"], ["claude/sonnet"], ["claude/opus"],
    ]  # fmt: skip
    config = load(repo)
    (route,) = router.chain(config, config.agent("sage"), category="quick")
    assert (route.model, route.effort, route.billing) == ("haiku", "low", "subscription")


def test_a_reviewer_is_of_another_vendor_unless_the_user_chose_or_it_would_cost_money(models, configure):
    stand_ins("claude", "codex")
    subscribe("claude", "codex")
    codex = f"codex/{catalog.TYPES['codex'].models['large']}"
    assert models("critic", avoid_vendor_of=["claude/sonnet"]) == [codex, "claude/opus"]
    assert models("critic", avoid_vendor_of=["openrouter/openai/gpt-6"]) == ["claude/opus", codex]
    os.environ["OPENAI_API_KEY"] = "dummy"
    configure(model=["claude", "openai"])
    assert models("critic", avoid_vendor_of=["claude/sonnet"])[0] == "claude/opus"
    configure(agents={"critic": {"model": ["claude", "codex"]}})
    assert models("critic", avoid_vendor_of=["claude/sonnet"])[0] == "claude/opus"


@pytest.mark.parametrize(
    ("model", "remedy"),
    [("codex", "npm install -g @openai/codex"), ("openai", "OPENAI_API_KEY is not set"), ("ollama", "ollama/MODEL")],
)
def test_a_model_that_cannot_be_used_is_refused_with_the_remedy(models, repo, model, remedy):
    config = load(repo)
    with pytest.raises(Refused, match=remedy):
        router.preflight(config, router.chain(config, config.agent("cadet"), model=[model]), explicit_budget=False)


def test_a_dollar_budget_is_refused_for_a_billed_cli_whose_model_has_no_price(models, repo):
    stand_ins("gemini")
    os.environ["GEMINI_API_KEY"] = "dummy"
    config = load(repo)
    known, unknown = (router.named(config.settings, name) for name in ("gemini", "gemini/unheard-of"))
    assert router.preflight(config, [known], explicit_budget=True) == []
    with pytest.raises(Refused, match="no known price"):
        router.preflight(config, [unknown], explicit_budget=True)


def test_the_catalog_has_every_category_and_type_and_its_models_have_prices_and_windows(repo):
    assert set(catalog.CATEGORIES) == set(settings_module.CATEGORIES)
    assert set(catalog.TYPES) == set(settings_module.PROVIDER_TYPES)
    settings = load(repo).settings
    for name, kind in catalog.TYPES.items():
        for size in () if kind.cli else kind.models:
            route = router.named(settings, name, size)
            assert catalog.cost(settings, route, 1000, 1000) and catalog.window(settings, route), route


@pytest.mark.slow
def test_the_catalogs_ids_are_in_the_lists_that_come_with_the_sdks():
    import anthropic.types.model
    import openai.types.shared.chat_model
    import pydantic_ai.models.google

    lists = {
        "anthropic": anthropic.types.model,
        "openai": openai.types.shared.chat_model,
        "google": pydantic_ai.models.google,
    }
    for name, module in lists.items():
        listed = set(re.findall(r"""["']([\w.-]+)["']""", Path(module.__file__).read_text()))
        assert set(catalog.TYPES[name].models.values()) <= listed


@pytest.mark.slow
@pytest.mark.needs("codex")
def test_the_catalogs_ids_are_in_codexs_own_list(home):
    command = [shutil.which("codex"), "debug", "models", "--bundled"]
    listing = json.loads(subprocess.run(command, cwd=home, capture_output=True, check=True).stdout)
    assert set(catalog.TYPES["codex"].models.values()) <= {model["slug"] for model in listing["models"]}
