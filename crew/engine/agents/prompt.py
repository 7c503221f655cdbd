"""An agent's system prompt. It holds nothing that changes from turn to turn, so that providers can cache it."""

import re
from collections.abc import Sequence

from crew.config.definitions.agents import Agent
from crew.config.load import Config
from crew.config.settings import CATEGORIES
from crew.engine.agents.environment import sandbox_rules
from crew.engine.jobs import Job
from crew.engine.run import NEEDS_GIT, Run
from crew.engine.run_log import Memo
from crew.text import headline, mask
from crew.tools.agent.skills import skill_sections
from crew.tools.core.base import Tool, offers
from crew.tools.core.context import Context

CHOOSES_AGENTS = {"delegate", "background", "submit_plan", "team_create"}
_CONDITIONAL = re.compile(r"<when ([\w-]+)>(.*?)</when>(\n?)", re.DOTALL)
_TOLD_IN: Memo[list[str]] = Memo("attachments/note")
"""By conversation, the task and turn in which it heard of the attachments."""


def system_prompt(run: Run, context: Context, tools: Sequence[Tool], environment: str) -> str:
    """What holds for every run comes first, then the project's part, and last the conversation's."""
    agent, config = context.agent, run.config
    has = {offer.name for offer in offers(tools, context, None)}
    parts = [_fitted(agent.prompt, has | ({"writes"} if context.writes else set())), _workplace(run, context, has)]
    if CHOOSES_AGENTS & has:
        parts += [_roster(config, agent), _categories(config)]
    parts += [*skill_sections(config, agent), config.instructions.strip()]
    return mask("\n\n".join(filter(None, [*parts, environment])))


def _fitted(prompt: str, true: set[str]) -> str:
    """Without the parts that are for rights or tools which the agent lacks in this task."""
    text = _CONDITIONAL.sub(lambda part: part[2] + part[3] if part[1] in true else "", prompt)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _workplace(run: Run, context: Context, tools: set[str]) -> str:
    lines = ["Your working folder is the project's root. Give paths relative to it."]
    if not run.has_repo and context.agent.writes:
        lines.append(f"You can read but not write. If the request needs changes, tell the user: {NEEDS_GIT}")
    elif not context.writes:
        lines += ["In this task you and those you delegate to can change no file."] * context.agent.writes
    elif context.checkout.is_users:
        lines.append(
            "It is the user's own tree, and may hold their uncommitted work: never revert, stash, reset or reformat "
            "what you did not write."
        )
    else:
        lines.append("It is a copy of your own, on no branch. Leave your changes uncommitted: crew merges them.")
    if "bash" in tools:
        lines.append(sandbox_rules(context))
        if context.lead and context.writes and context.shell.confined:
            lines.append(
                "To act as the user (git commit, gh, docker), give `bash` `outside: true`, one command a call."
            )
    if "ask" in context.agent.tools and not context.can_ask:
        lines.append("Nobody can be asked in this run.")
    return " ".join(lines)


def _roster(config: Config, agent: Agent) -> str:
    others = (o for o in config.agents.values() if o.listed and o.name not in {agent.name, "captain"})
    rows = (f"- {o.name} ({'writes' if o.writes else 'read-only'}): {headline(o.description, 300)}" for o in others)
    return "\n".join(["# The crew", *rows])


def _categories(config: Config) -> str:
    own = {name: category.description or CATEGORIES.get(name) for name, category in config.settings.categories.items()}
    rows = (f"- {name}: {purpose}" if purpose else f"- {name}" for name, purpose in (CATEGORIES | own).items())
    return "\n".join(["# Categories\nEach agent has its own. Give a job another only if it is of that kind.", *rows])


def with_attachments(run: Run, job: Job) -> str:
    """The job's prompt. Each task of the workflow hears once of the attachments; a delegate hears from its caller."""
    note, task = run.state.attachments_note, run.state.tasks.get(job.task)
    if not note or task is None or task.parent is not None:
        return job.prompt
    if not _TOLD_IN.get(run, job.session):
        _TOLD_IN.set(run, [job.task, job.turn], job.session)
    return f"{job.prompt}\n\n{note}" if _TOLD_IN.get(run, job.session) == [job.task, job.turn] else job.prompt
