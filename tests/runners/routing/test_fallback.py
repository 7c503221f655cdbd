"""Retries, fallback, cool-downs and slots, and what a local server changes."""

import asyncio
import threading
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from crew.demo.server import Reply, ScriptedServer, call, steps
from crew.errors import Stop
from crew.journal.events import ModelChosen, Notice, Spent
from crew.runners import rate_limits
from crew.runners.cli.errors import classify
from crew.runners.routing import fallback
from crew.runners.routing.router import chain
from tests.support import scratch
from tests.support.plans import together
from tests.support.providers import seated_at
from tests.support.turns import desk, in_order, one_turn

AN_HOUR = Reply("Slow down", status=429, headers={"Retry-After": "3600"})
DOWN = Reply("It is down", status=500)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(rate_limits, "BACKOFF", {"outage": 0.001, "rate": 0.001})


def crowd(place, count):
    return asyncio.gather(*(place.turn(context=place.colleague(f"agent-{n}")) for n in range(count)))


@pytest.mark.parametrize(
    ("reply", "why", "requests"),
    [(AN_HOUR, "rate limit", 1), (Reply("No", status=401), "cannot sign in", 1), (DOWN, "not answering", 5)],
)
def test_the_next_model_takes_over_announced_and_with_the_work_so_far(repo, reply, why, requests):
    first = steps(call("write", path="new.txt", content="1"), reply)
    outcome, place = one_turn(repo, {"a": first, "b": lambda request: f"Finished at step {request.step}."})
    assert (outcome.text, len(place.requests)) == ("Finished at step 1.", 1 + requests)
    (notice,) = place.events(Notice)
    assert "Moving on to b/m" in notice.text and why in notice.text
    assert [event.model for event in place.events(ModelChosen)] == ["a/m", "b/m"]


def test_thirty_agents_share_one_cool_down(repo):
    async def main():
        async with desk(repo, {"a": lambda _: AN_HOUR, "b": lambda _: "Done."}, provider={"max_parallel": 2}) as place:
            assert {outcome.text for outcome in await crowd(place, 30)} == {"Done."}
            assert len(place.requests) <= 2

    asyncio.run(main())


@pytest.mark.parametrize("trouble", [AN_HOUR, Reply("No", status=401), replace(AN_HOUR, status=503)])
@pytest.mark.parametrize("whole", [True, False])
def test_one_agent_finds_out_whether_a_failure_is_the_whole_providers(repo, trouble, whole):
    scripts = {"a": lambda request: trouble if whole or request.model == "m" else "a", "b": lambda _: "b"}

    async def main():
        async with desk(repo, scripts, settings={"model": ["a/m", "a/other", "b/m"]}) as place:
            assert {outcome.text for outcome in await crowd(place, 30)} == {"b" if whole else "a"}
            assert sum(request.model == "other" for request in place.requests) == (1 if whole else 30)

    asyncio.run(main())


def test_a_used_up_quota_stops_with_the_time_or_is_waited_for(repo, monkeypatch):
    with pytest.raises(Stop, match=r"crew resume.*in 60 minutes"):
        one_turn(repo, lambda _: AN_HOUR)
    monkeypatch.setattr(fallback, "LONGEST_WAIT", 0)
    script = in_order(Reply("Slow down", status=429, headers={"Retry-After": "2"}), "Done.")
    outcome, place = one_turn(repo, script, turn={"wait_for_quota": True})
    assert outcome.text == "Done."
    assert place.requests[1].at - place.requests[0].at >= 2


def test_a_rate_limit_that_names_no_time_is_retried_a_few_times_and_then_stops(repo, monkeypatch):
    monkeypatch.setattr(rate_limits, "BACKOFF", {"rate": 0.02})
    assert one_turn(repo, in_order(Reply("Busy", status=429), "Done."))[0].text == "Done."
    with pytest.raises(Stop, match="rate limit"):
        one_turn(repo, lambda _: Reply("Busy", status=429))


@pytest.mark.slow
def test_an_outage_fails_and_a_quota_stops_resumably_both_with_valid_json(crew, model):
    server = model(lambda _: DOWN)
    result = crew("run", "Say hello.", "--json")
    assert (result.code, result.json["status"]) == (1, "failed"), result
    assert "It is down" in result.json["reason"] and len(server.requests) == fallback.TRIES
    model(in_order(AN_HOUR, "Hello."))
    result = crew("run", "Say hello.", "--json")
    assert (result.code, result.json["status"]) == (3, "stopped"), result
    assert "in 60 minutes" in result.json["reason"]
    assert crew("resume").out == "Hello.\n"


@pytest.mark.parametrize(
    ("kind", "options", "most"),
    [("ollama", {}, 1), ("openai", {"billing": "local"}, 1), ("openai", {"billing": "subscription"}, 4)],
)
def test_a_local_server_gets_one_request_at_a_time_and_a_subscription_four(repo, kind, options, most):
    meet, lock, counts = together(most, "Done."), threading.Lock(), [0]

    def script(request):
        with lock:
            counts.append(counts[-1] + 1)
        answer = meet(request)
        with lock:
            counts.append(counts[-1] - 1)
        return answer

    async def main():
        async with seated_at(kind, repo, script, provider=options, tools=[]) as place:
            await crowd(place, 8)
            assert max(counts) == most
            assert {event.billed for event in place.events(Spent)} == {False}
            (route,) = chain(place.seat.context.config, place.seat.context.agent)
            assert rate_limits.limiter(route).limit == most

    asyncio.run(main())


def test_a_prompt_that_ollama_would_truncate_is_refused_unsent_and_no_cloud_is_asked(crew, configure):
    with ScriptedServer(lambda _: "Hello.") as local, ScriptedServer(lambda _: "Hello.") as cloud:
        local.pages["/api/ps"] = lambda: {"models": [{"name": "m:latest", "context_length": 2048}]}
        configure(providers={"anthropic": cloud.provider("anthropic")})
        env = {"OLLAMA_HOST": local.url, "ANTHROPIC_API_KEY": scratch.KEY}
        result = crew("run", "Say hello.", "--model", "ollama/m", env=env)
    assert result.code and "OLLAMA_CONTEXT_LENGTH" in result.err and "2048" in result.err, result
    assert local.requests == cloud.requests == []


@pytest.mark.parametrize(
    ("message", "error_kind", "wait"),
    [
        ("You've hit your usage limit. Try again in 2 hours 5 minutes.", "rate", 7500),
        ("You have exhausted your capacity on this model. Your quota will reset after 1h2m3s.", "rate", 3723),
        ("Quota exceeded. Check your plan and billing details.", "rate", rate_limits.UNKNOWN_RESET),
        ("You've hit your weekly limit", "rate", rate_limits.UNKNOWN_RESET),
        ("API Error: Server is temporarily limiting requests (not your usage limit)", "rate", None),
        ("Not logged in · Please run /login", "auth", None),
        ("unexpected status 503 Service Unavailable: check your API key", "outage", None),
        ("The 'x' model is not supported when using Codex with a ChatGPT account.", "request", None),
        ("We're currently experiencing high demand", "outage", None),
    ],
)
def test_a_clis_words_tell_the_fault_and_the_wait(message, error_kind, wait):
    assert (classify(message).error_kind, classify(message).retry_after) == (error_kind, wait)


def test_a_reset_on_another_day_is_read():
    then = datetime.now() + timedelta(days=3)
    message = f"You've hit your usage limit. Upgrade, or try again at {then:%b} {then.day}th, {then:%Y %-I:%M %p}."
    assert classify(message).retry_after == pytest.approx(3 * 86400, abs=3700)
