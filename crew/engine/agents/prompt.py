"""An agent's system prompt. It holds nothing that changes from turn to turn, so that providers can cache it."""

from crew.config.definitions.agents import Agent
from crew.engine.jobs import Job
from crew.engine.run import NEEDS_GIT, Run
from crew.engine.run_log import Memo
from crew.text import mask
from crew.tools.agent.skills import skill_sections

CHOOSES_AGENTS = {"delegate", "background", "submit_plan", "team_create"}
_TOLD_IN: Memo[list[str]] = Memo("attachments/note")
"""By conversation, the task and turn in which it heard of the attachments."""


def system_prompt(run: Run, agent: Agent) -> str:
    parts = [agent.prompt.strip(), "Your working folder is the project's root. Give paths relative to it."]
    if run.request.folder:
        parts[-1] += f" The user started in its subfolder {run.request.folder}."
    if not run.has_repo and agent.writes:
        parts.append(f"You can read but not write. If the request needs changes, tell the user: {NEEDS_GIT}")
    if CHOOSES_AGENTS & set(agent.tools):
        others = (o for o in run.config.agents.values() if o.listed and o.name not in {agent.name, "captain"})
        roster = [f"- {o.name} ({'writes' if o.writes else 'read-only'}): {o.description}" for o in others]
        parts.append("\n".join(["# The crew", *roster]))
    parts += skill_sections(run.config, agent)
    if run.config.instructions:
        parts.append(f"# The project's instructions\n{run.config.instructions.strip()}")
    return mask("\n\n".join(parts))


def with_attachments(run: Run, job: Job) -> str:
    """The job's prompt. Each task of the workflow hears once of the attachments; a delegate hears from its caller."""
    note, task = run.state.attachments_note, run.state.tasks.get(job.task)
    if not note or task is None or task.parent is not None:
        return job.prompt
    if not _TOLD_IN.get(run, job.session):
        _TOLD_IN.set(run, [job.task, job.turn], job.session)
    return f"{job.prompt}\n\n{note}" if _TOLD_IN.get(run, job.session) == [job.task, job.turn] else job.prompt
