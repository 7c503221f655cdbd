"""How a CLI is signed in, and who pays."""

import json
import os
import time
from dataclasses import replace

import pytest

from crew.config.load import load
from crew.demo.server import Reply, call, steps
from crew.errors import Refused
from crew.journal.events import Notice, Spent
from crew.runners import catalog
from crew.runners.base import Turn
from crew.runners.cli.errors import classify
from crew.runners.routing import fallback, router
from tests.runners.cli.test_clis import attempt, attempt_with, result
from tests.support import scratch
from tests.support.providers import play, runner, stand_ins, subscribe

RETIRED = "IneligibleTierError: This client is no longer supported for Gemini Code Assist for individuals."


@pytest.mark.parametrize("kind", [runner("claude")])
def test_a_subscriptions_extra_usage_is_billed_from_its_first_reply(kind, repo):
    limits = {"status": "rejected", "reset": str(int(time.time()) + 3600), "overage-status": "allowed"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limits.items()}
    script = steps(
        Reply(calls=[call("read", path="app.py")], input_tokens=1000),
        Reply(calls=[call("bash", command="true")], input_tokens=50_000, cached_tokens=0, headers=headers),
        Reply("Done.", input_tokens=60_000, cached_tokens=0, headers=headers),
    )

    async def scene(desk):
        assert (await desk.turn()).text == "Done."
        assert [event.cost_usd for event in desk.events(Spent) if event.billed] == pytest.approx([0.05, 0.06])
        assert ["extra usage" in notice.text for notice in desk.events(Notice)] == [True]

    play(kind, repo, script, scene, subscription=True, prices={"input_price": 1, "output_price": 0})


def test_used_up_extra_usage_is_a_quota():
    outcome = classify("You're out of extra usage. Add more and keep going.", 400)
    assert outcome.error_kind == "rate" and outcome.retry_after > fallback.LONGEST_WAIT


@pytest.mark.needs("bwrap")
def test_a_cli_on_a_cloud_reads_the_files_that_its_variables_name(repo, home):
    files = {"GOOGLE_APPLICATION_CREDENTIALS": "keys/google.json", "AWS_WEB_IDENTITY_TOKEN_FILE": ".ssh/aws"}
    scratch.write_files(home, {**dict.fromkeys(files.values(), "x"), ".ssh/other": "x"})
    os.environ.update({name: str(home / path) for name, path in files.items()})
    os.environ.update(CLAUDE_CODE_USE_BEDROCK="1", CLAUDE_CODE_SKIP_BEDROCK_AUTH="1")
    seen = f"[open(os.environ[name]).read() for name in {list(files)}], os.listdir('{home}/.ssh')"
    outcome = attempt_with(repo, result(f"str([{seen}, os.environ['CLAUDE_CODE_SKIP_BEDROCK_AUTH']])"))
    assert (outcome.error, outcome.text) == (None, "[['x', 'x'], ['aws'], '1']")


@pytest.mark.parametrize("kind", [runner("codex")])
def test_codex_gets_the_highest_effort_that_its_model_takes(kind, repo):
    async def scene(desk):
        for model in (catalog.TYPES[kind].models["large"], "gpt-5.5"):
            context = desk.colleague(model)
            route = replace(router.named(context.config.settings, f"codex/{model}"), effort="max")
            await fallback.attempt(route, Turn(model, "System.", "Do it.", [], context))
        assert [request.body["reasoning"]["effort"] for request in desk.requests] == ["max", "xhigh"]

    play(kind, repo, lambda _: "Done.", scene)


def test_gemini_counts_as_a_subscription_only_for_an_organisation(repo, home):
    def first():
        config = load(repo)
        route = router.chain(config, config.agent("cadet"))[0]
        return route.name, route.billing

    stand_ins("gemini")
    subscribe("gemini")
    with pytest.raises(Refused, match="No model provider"):
        first()
    os.environ["GEMINI_API_KEY"] = scratch.KEY
    assert first() == ("google", "api")
    scratch.write_files(home, {".gemini/.env": "\ufeffexport GOOGLE_CLOUD_PROJECT = 'work' # ours\r\n"})
    assert first() == ("gemini", "subscription")


def test_a_sign_in_that_is_no_longer_served_is_not_retried_and_says_how_to_use_a_key(repo):
    stand_ins("gemini", text=f"#!/bin/sh\necho '{RETIRED}' >&2; exit 1\n")
    subscribe("gemini")
    outcome = attempt(repo, model="gemini")
    assert outcome.error_kind == "auth" and "export GEMINI_API_KEY and pass `--model google`" in outcome.error


@pytest.mark.parametrize("kind", [runner("gemini")])
def test_gemini_gets_the_key_in_its_own_env_file(kind, repo, home):
    async def scene(desk):
        scratch.write_files(home, {".gemini/.env": f'GEMINI_API_KEY="{os.environ.pop("GEMINI_API_KEY")}"\n'})
        assert (await desk.turn()).text == "Done."
        assert scratch.KEY in json.dumps(desk.requests[0].headers)

    play(kind, repo, lambda _: "Done.", scene)
