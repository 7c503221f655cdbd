"""Takes one agent through one turn in a checkout."""

import itertools
from contextlib import AsyncExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from crew.config.definitions.agents import Agent
from crew.engine.agents import brief, environment
from crew.engine.agents.background import BackgroundJobs
from crew.engine.agents.followups import follow_up
from crew.engine.agents.permissions import agent_shell
from crew.engine.agents.prompt import system_prompt, with_attachments
from crew.engine.agents.tools.caller import Caller, CallerContext
from crew.engine.jobs import AttemptResult, Job
from crew.engine.run import Run
from crew.journal import events as ev
from crew.journal.conversations import Conversation
from crew.runners.base import Route, Turn
from crew.runners.routing.fallback import run_turn, runner_for
from crew.runners.routing.router import budget_problem, chain
from crew.text import mask
from crew.tools.registry import tools_for
from crew.workspace.checkout import Checkout


def routes_for(run: Run, job: Job) -> list[Route]:
    agent = run.config.agent(job.agent)
    routes = chain(run.config, agent, model=job.model, category=job.category, avoid_vendor_of=job.avoid)
    return [*routes[1:], routes[0]] if job.escalate else routes


def _agent_for(run: Run, job: Job) -> Agent:
    agent = run.config.agent(job.agent)
    names = [name for name in dict.fromkeys([*agent.tools, *job.tools]) if job.shell or name != "bash"]
    return agent.model_copy(update={"tools": names})


async def take_turn(run: Run, job: Job, checkout: Checkout) -> AttemptResult:
    """The turn, and any that follow from a late note or from the agent's background work."""
    background = BackgroundJobs(run, job.task, checkout)
    async with background.running():
        work = await _run_agent(run, job, checkout, background)
        for number in itertools.count(1):
            turn = f"{job.turn}+{number}"
            if work.error or not (prompt := await follow_up(run, job, turn, background)):
                break
            more = await _run_agent(run, replace(job, turn=turn, prompt=prompt, media=[]), checkout, background)
            submitted = work.submitted if more.submitted is None else more.submitted
            work = replace(more, text=more.text or work.text, submitted=submitted)
    return work


async def _run_agent(run: Run, job: Job, checkout: Checkout, background: BackgroundJobs) -> AttemptResult:
    """A turn that has ended is not taken again, and one that was interrupted is continued."""
    key = f"{run.id}/{job.task}/{job.turn}"
    agent, prompt = _agent_for(run, job), mask(with_attachments(run, job))
    conversation = Conversation(run.journal, job.session)
    conversation.claim(run.id, job.task, agent.name)
    if job.turn not in run.state.tasks[job.task].turns:
        run.emit(ev.TurnStarted(job.task, job.turn))
        run.emit(ev.Prompted(job.task, prompt))
    scratch = run.folder / "files"
    scratch.mkdir(exist_ok=True)

    async def ask(text: str, options: list[str]) -> str | None:
        return await run.ask(f"{key}/{text}", job.task, text, options)

    def notes() -> list[str]:
        taken = run.take_notes(job.task)
        # This is not worth a request of its own, so it never follows the agent's last reply.
        if brief.has_news(run, job.session) and conversation.last_role() != "assistant":
            taken += brief.unheard(run, job.session, taken)
        return taken

    async with AsyncExitStack() as cleanup:
        context = CallerContext(
            config=run.config,
            run=run.id,
            task=job.task,
            agent=agent,
            writes=job.writes,
            lead=job.lead,
            checkout=checkout,
            shell=await cleanup.enter_async_context(agent_shell(run, job.task, checkout, job.writes, [scratch])),
            conversation=conversation,
            scratch=scratch,
            emit=run.emit,
            guard=run.guard,
            notes=notes,
            ask=ask,
            recording=run.applier.writing if job.writes and checkout.is_users else nullcontext,
            cleanup=cleanup,
            can_ask=not run.request.no_input,
            caller=Caller(run, job, background),
        )
        media = [Path(path) for path in job.media]
        given, routes = tools_for(context, run.tools), routes_for(run, job)
        if "usd" in run.request.settings.get("budget", {}) and (problem := budget_problem(run.settings, routes)):
            return AttemptResult("", None, problem)
        facts, news = await environment.told(run, context, key, partial(runner_for, routes[0]))
        turn = Turn(key, system_prompt(run, context, given, facts), prompt + news, given, context, media)
        outcome = await run_turn(routes, turn, wait_for_quota=run.request.wait_for_quota)
    return AttemptResult(outcome.text, outcome.submitted, outcome.error and mask(outcome.error))
