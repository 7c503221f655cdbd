"""The reviews of a planned run's result, and the way of each finding back to its author."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from crew.config.definitions.plans import Task
from crew.engine.agents import brief as views
from crew.engine.agents.ask import adviser, opinion
from crew.engine.agents.memory_hooks import FIX_FINDING
from crew.engine.concurrency import together
from crew.engine.jobs import Job
from crew.engine.run_log import Memo
from crew.engine.scheduling.plan_run import PlanRun
from crew.engine.verify.review import findings_of, get_review, read_review, shown_diff
from crew.journal import events as ev
from crew.text import bullets, clip, sections
from crew.workspace.checkout import Checkout

REVIEW = """\
Review the finished work against the request and each numbered requirement. Your folder holds the result. The \
builders' reports are claims: follow up whatever they assumed or left undone. What the user added is part of the \
request, and wins where the two differ. Approving also approves any weakened tests listed here, so do that only \
where the request asks for that change of behaviour.
End with `submit_review`. In `requirements` give each number, whether it is met, and as its proof the test or \
path:line that shows it. The user is shown those. Each finding goes to whoever wrote the file that it names, so name \
the path, the fault and what would be right."""
DESIGN = """\
Review the design of this finished change; Critic covers its completeness. Your folder holds the result. End with \
`submit_review`. Withhold approval only for what a maintainer would not merge: logic in the wrong place or written \
twice, a broken contract, a race, a leak. What the user asked for is never a finding. Each finding goes to whoever \
wrote the file that it names, so name the path and the remedy."""
AGAIN = """\
The work has gone on since your review, and your folder holds the result. Below is what its authors say and what has \
changed. An author may dispute a finding: drop it if they are right, and repeat it only with a case that shows the \
fault. Look at the changes too, then call `submit_review` again, in full."""
DISPUTE = """\
Your files now hold all the merged work. If a finding is mistaken, or goes against what the user asked for, change \
nothing for it and say why: the reviewer reads your reply."""
_SEEN: Memo[tuple[str, list[str], int]] = Memo("shown to")
"""By reviewer and turn: the tip, the writers that had reported, and how many amendments there were."""
_JUDGED: Memo[int] = Memo("amendments judged")
"""By plan, how many Critic's last review was shown."""


@dataclass
class Reviews:
    plan: PlanRun

    async def review(self, number: int, facts: dict[str, str], checkout: Checkout) -> tuple[list[str], list[str]]:
        """Critic's findings, which must be dealt with, and Sage's."""
        run = self.plan.run
        run.phase("review")
        findings, advice = await together(self._critic(number, facts, checkout), self._sage(number, checkout))
        for name, found in (("Critic", findings), ("Sage", advice)):
            if found:
                run.emit(ev.Notice(f"{name}'s findings:\n{bullets(found)}"))
        return findings, advice

    def unjudged(self) -> list[str]:
        """What the user has added since Critic's last review began."""
        run = self.plan.run
        return [each.text for each in run.state.amendments[_JUDGED.get(run, self.plan.candidate.key) or 0 :]]

    async def _critic(self, number: int, facts: dict[str, str], checkout: Checkout) -> list[str]:
        run, key = self.plan.run, self.plan.candidate.key
        critic = adviser(run, f"{key}/review", "review", "critic", "Review the result")
        shown = {name: text for name, text in facts.items() if name not in ("request", "diff")}
        turn, prompt = await self._prompt(critic, f"{run.state.failures}.{number}", REVIEW, shown)
        review = await get_review(run, critic, turn, prompt, checkout)
        proofs = {number: (met, proof) for number, met, proof in review.get("requirements", [])}
        judged = [
            ev.Requirement(text=text, met=met, proof=proof or None)
            for number, text in enumerate(views.requirements(run, run.state.briefs[key]), 1)
            for met, proof in [proofs.get(number, (None, None))]
        ]
        run.emit(ev.RequirementsJudged(judged))
        seen = _SEEN.get(run, f"{critic.task}/{turn}")
        assert seen
        _JUDGED.set(run, seen[2], key)
        return findings_of(review)

    async def _sage(self, number: int, checkout: Checkout) -> list[str]:
        """Once, and again while it has findings. A single task has no design between tasks to get wrong."""
        plan, run, key = self.plan, self.plan.run, self.plan.candidate.key
        verdicts = [each for (name, _), each in run.state.verdicts.items() if name == key and not each.problem]
        planned = sum(name.startswith((f"{key}/plan/", f"{key}/steer/")) for name in run.state.task_ids)
        task = run.state.tasks.get(run.state.task_ids.get(f"{key}/design", ""))
        content = task and task.status == "done" and verdicts and not verdicts[-1].advice
        if "sage" not in run.config.agents or planned < 2 or content:
            return []
        sage = adviser(run, f"{key}/design", "review-design", "sage", "Review the design")
        turn, prompt = await self._prompt(sage, f"{run.state.failures}.{number}", DESIGN, {})
        work = await opinion(plan.run, replace(sage, turn=turn, tools=["submit_review"]), prompt, checkout)
        if (review := read_review(work)) is None and work.text:
            run.emit(ev.Notice(f"Sage gave no verdict on the design. It said: {clip(work.text, 600)}", task=sage.task))
        return list(review["findings"]) if review and not review["approved"] else []

    async def _prompt(self, job: Job, turn: str, instructions: str, facts: dict[str, str]) -> tuple[str, str]:
        """The turn and its prompt. A reviewer that has seen an earlier tip gets only what is new."""
        plan, run, candidate = self.plan, self.plan.run, self.plan.candidate
        brief, done = run.state.briefs[candidate.key], [run.state.tasks[writer.task] for writer in plan.writers]
        turns, marked = run.state.tasks[job.task].turns, _SEEN.get(run, f"{job.task}/{turn}")
        if turn in turns and not (marked and marked[0] == candidate.tip):
            turn += f".{candidate.tip}"  # a resume has changed the result
        if turn not in turns:
            _SEEN.set(run, (candidate.tip, [task.id for task in done], len(run.state.amendments)), f"{job.task}/{turn}")
        earlier = [name for name, ended in turns.items() if ended and name != turn]
        seen = next(filter(None, (_SEEN.get(run, f"{job.task}/{name}") for name in reversed(earlier))), None)
        since, reported, _ = seen or (candidate.base, [], 0)
        diff = await shown_diff(run.repo, since, candidate.tip)
        reports = views.reports(task for task in done if task.id not in reported)
        new = sections(reports_of_the_builders=reports, **facts, diff=diff)
        if not seen:
            return turn, f"{instructions}\n\n{views.shared(run, brief, candidate.goal)}\n\n{new}"
        numbered = enumerate(views.requirements(run, brief), 1)
        added = "\n".join(f"{n}. {text}" for n, text in numbered if n > len(brief.requirements))
        return turn, f"{AGAIN}\n\n{sections(further_requirements=added)}\n\n{new}"

    async def send_back(self, group: str, findings: list[str]) -> None:
        """One task for each author, in its own conversation."""
        plan, tasks = self.plan, self.plan.run.state.tasks
        authors = [job for job in plan.writers if tasks[job.task].files]
        # A resumed run must ask the same authors, though more tasks have changed these files by then.
        owners = await plan.run.step(f"{plan.candidate.key}/{group}/authors", partial(self._owners, authors, findings))
        by_owner: dict[str, list[str]] = {}
        for owner, finding in zip(owners, findings, strict=True):
            by_owner.setdefault(owner, []).append(finding)
        fixes, sessions = [], dict[str, str]()
        for owner, own in by_owner.items():
            author = next((job for job in authors if job.task == owner), None)
            name, prompt = f"fix-{owner}"[:60].rstrip("-"), f"{FIX_FINDING}{bullets(own)}\n\n{DISPUTE}"
            like: dict[str, Any] = (
                {"agent": author.agent, "model": author.model, "category": author.category} if author else plan.fixer
            )
            fixes.append(Task(id=name, prompt=prompt, **like))
            sessions |= {name: author.session} if author else {}
        await plan.work(group, fixes, sessions)

    async def _owners(self, authors: list[Job], findings: list[str]) -> list[str]:
        """For each finding the first task of the conversation that wrote the first file that it names, or nobody."""
        tasks, first = self.plan.run.state.tasks, {job.session: job.task for job in reversed(authors)}
        wrote = {path: first[job.session] for job in reversed(authors) for path in tasks[job.task].files}
        only = next(iter(first.values())) if len(first) == 1 else ""

        return [wrote.get(first_named(finding, wrote), only) for finding in findings]


def first_named(text: str, paths: Collection[str]) -> str:
    """The path that the text names first, in full or else by its last part. Empty if it names none."""
    for names in ({path: path for path in paths}, {path.rpartition("/")[2]: path for path in paths}):
        choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        if names and (found := re.search(rf"(?<![\w.-])({choices})(?!\.?[\w-])", text)):
            return names[found[1]]
    return ""
