"""The one step that accepts or rejects a result, for every workflow: check, audit, approve."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from crew.engine.agents.ask import adviser
from crew.engine.jobs import describe
from crew.engine.run import Run
from crew.engine.verify.audit import audit
from crew.engine.verify.checks import Checks
from crew.engine.verify.review import review_findings, shown_diff
from crew.errors import CrewError
from crew.journal.events import Verdict
from crew.text import bullets, clip, sections
from crew.workspace.checkout import Checkout

UNREVIEWED = "The result has not been approved."
UNAPPROVED = "Tests were deleted or skipped without Critic's approval."
REVIEW_TESTS = """\
This change deletes or skips tests. Approve only if the request calls for each one: the behaviour was removed on \
purpose, or an equal test took its place. Silencing a failure is never a reason."""


@dataclass
class Candidate:
    """A change, from commit `base` to commit `tip`, on its way to `checkout`."""

    key: str
    title: str
    goal: str
    checkout: Checkout
    checks: Checks
    base: str
    tip: str
    nested: bool = False
    """It goes to the agent that started it, and is not the run's own result."""
    applied: bool = False
    branch: str | None = None
    builds_on_unapproved: bool = False
    """The user let an earlier result of the run through, though it had lost tests."""
    prompts: list[str] = field(default_factory=list)
    """Those of its tasks, which stand for the request if there is no `goal`."""
    verdict: Verdict | None = None
    """The latest, which may be of an earlier tip."""


Reviewer = Callable[[str, Checkout], Awaitable[tuple[list[str], list[str]]]]
"""Gets the facts of a result that passes its checks, and a folder that holds it. Returns findings and advice."""


async def accept(
    run: Run,
    candidate: Candidate,
    turn: str,
    reviewer: Reviewer | None = None,
    *,
    fresh: bool = False,
    replay: bool = True,
) -> Verdict:
    """Judge the candidate's tip. With `replay`, a resumed run gets the verdict that it had in this turn.

    Without a `reviewer`, Critic is asked only about tests that no longer hold. `fresh` uses no earlier check result.
    """
    verdict = run.state.verdicts.get((candidate.key, turn)) if replay else None
    if not (verdict and await _holds(run, candidate, verdict)):
        # Should the review fail, this is all that is known of the tip.
        verdict = candidate.verdict = replace(await check(run, candidate, candidate.tip, fresh=fresh), turn=turn)
        if not verdict.problem:
            found = await audit(run.repo, candidate.base, candidate.tip, candidate.checks)
            verdict = candidate.verdict = replace(verdict, evidence=found.evidence)
            findings, advice = await _review(run, candidate, verdict, found.weakened, reviewer)
            verdict = replace(verdict, findings=findings, advice=advice)
        run.emit(verdict)
    candidate.verdict = verdict
    return verdict


async def _holds(run: Run, candidate: Candidate, verdict: Verdict) -> bool:
    """Whether a resumed run can go by it. That run may have more checks, or a later tip, than were judged."""
    if verdict.tree == await run.repo.tree_of(candidate.tip):
        return all(each.run in verdict.checks for each in candidate.checks.all)
    return bool(verdict.problem or verdict.findings or verdict.advice)  # the later tip is the answer to these


async def check(run: Run, candidate: Candidate, commit: str, *, fresh: bool = False) -> Verdict:
    """What the checks alone say of a commit."""
    results = await candidate.checks.on(commit, "final", fresh=fresh)
    passed = {result.command: result.passed for result in results}
    problem = describe(await candidate.checks.blocking(results))
    return Verdict(candidate.key, "", await run.repo.tree_of(commit), passed, problem, [UNREVIEWED])


def raise_unless_accepted(verdict: Verdict) -> None:
    if verdict.problem:
        raise CrewError(f"The result fails its checks.\n{clip(verdict.problem, 3000)}")
    if verdict.findings:
        raise CrewError(f"Critic did not approve the result.\n{bullets(verdict.findings)}")


def summary(verdict: Verdict) -> str:
    """For an agent: how the checks did, and what they are worth."""
    ran = [f"`{command}` {'passed' if passed else 'failed'}" for command, passed in verdict.checks.items()]
    return bullets([*(ran or ["No check ran."]), *verdict.evidence])


async def _review(
    run: Run, candidate: Candidate, verdict: Verdict, weakened: list[str], reviewer: Reviewer | None
) -> tuple[list[str], list[str]]:
    if not reviewer and not weakened:
        return [], []
    if not reviewer and "critic" not in run.config.agents:
        return [UNAPPROVED, *weakened, "Critic is disabled."], []
    facts = sections(
        request=candidate.goal or clip("\n\n".join(candidate.prompts), 20_000),
        checks=summary(verdict),
        deleted_or_skipped_tests=bullets(weakened),
        diff=await shown_diff(run.repo, candidate.base, candidate.tip),
    )
    async with run.pool.reading(candidate.tip) as checkout:
        if reviewer:
            return await reviewer(facts, checkout)
        critic = adviser(run, f"{candidate.key}/tests", "review-tests", "critic", "Review the deleted or skipped tests")
        findings = await review_findings(run, critic, verdict.tree, f"{REVIEW_TESTS}\n\n{facts}", checkout)
    return [UNAPPROVED, *weakened, *findings] if findings else [], []
