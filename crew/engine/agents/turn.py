"""Takes one agent through one turn in a checkout."""

from contextlib import AsyncExitStack, nullcontext
from functools import partial
from pathlib import Path

from crew.config.definitions.agents import Agent
from crew.engine.agents import tools
from crew.engine.agents.followups import converse
from crew.engine.agents.permissions import agent_shell
from crew.engine.agents.prompt import system_prompt, with_attachments
from crew.engine.delivery.apply import Recorder
from crew.engine.jobs import AttemptResult, Job
from crew.engine.run import Run
from crew.journal import events as ev
from crew.journal.conversations import Conversation
from crew.runners.base import Route, Turn
from crew.runners.routing.fallback import run_turn
from crew.runners.routing.router import chain
from crew.text import mask
from crew.tools.registry import tools_for
from crew.workspace.worktrees.checkout import Checkout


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
    return await converse(run, job, checkout, _speak)


async def _speak(run: Run, job: Job, checkout: Checkout) -> AttemptResult:
    """A turn that has ended is not taken again, and one that was interrupted is carried on."""
    key = f"{run.id}/{job.task}/{job.turn}"
    agent, prompt = _agent_for(run, job), mask(with_attachments(run, job))
    conversation = Conversation(run.journal, job.session)
    conversation.claim(run.id, job.task, agent.name)
    if f"begun/{key}" not in run.state.saved:
        run.emit(ev.Saved(f"begun/{key}", True))
        run.emit(ev.Prompted(job.task, prompt))
    scratch = run.folder / "files"
    scratch.mkdir(exist_ok=True)

    async def ask(text: str, options: list[str]) -> str | None:
        return await run.ask(f"{key}/{text}", job.task, text, options)

    async with AsyncExitStack() as cleanup:
        context = tools.EngineContext(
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
            notes=partial(run.take_notes, job.task),
            ask=ask,
            recording=run.one(Recorder).recording if job.writes and checkout.is_users else nullcontext,
            cleanup=cleanup,
            caller=(run, job),
        )
        media = [Path(path) for path in job.media]
        given = tools_for(context, [*tools.handed(), *run.stand_ins])
        turn = Turn(key, system_prompt(run, agent), prompt, given, context, media)
        outcome = await run_turn(routes_for(run, job), turn, wait_for_quota=run.request.wait_for_quota)
    return AttemptResult(outcome.text, outcome.submitted, outcome.error and mask(outcome.error))
