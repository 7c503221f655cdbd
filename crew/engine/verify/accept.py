"""The one step that accepts or rejects a result, for every workflow: the checks, the experiments and the review."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from crew.engine.agents.ask import adviser
from crew.engine.concurrency import cancel
from crew.engine.jobs import CheckResult
from crew.engine.run import Run
from crew.engine.verify.change import Change
from crew.engine.verify.checks import Checks
from crew.engine.verify.comparison import Failures
from crew.engine.verify.proof import proof_of
from crew.engine.verify.review import review_findings, shown_diff
from crew.engine.verify.unchecked import unchecked_files
from crew.engine.verify.weakened import Findings, weakened_tests
from crew.errors import CrewError
from crew.journal.display import test_counts
from crew.journal.events import Landed, Verdict
from crew.text import bullets, clip, listed, sections
from crew.workspace.checkout import Checkout

UNREVIEWED = "The result has not been approved."
UNAPPROVED = "Tests were weakened without Critic's approval."
REVIEW_TESTS = """\
This change passes its checks, but crew's experiments show that the tests below hold it to less than they did. For \
each one, decide: does the request ask for this change of behaviour, or has an equal test taken its place? Approve \
only if that is so for all of them. Making a failure go away is never a reason. Review nothing else."""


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
    earlier: list[Verdict] = field(default_factory=list)
    """Those of the run's results that it builds on, as a project's phase does."""
    gone: list[str] = field(default_factory=list)
    """Files that the run changed in place, and that somebody has changed back."""
    prompts: list[str] = field(default_factory=list)
    """Those of its tasks, which stand for the request if there is no `goal`."""
    verdict: Verdict | None = None
    """The latest, which may be of an earlier tip."""


Reviewer = Callable[[dict[str, str], Checkout], Awaitable[tuple[list[str], list[str]]]]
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
        tip, found = await candidate.checks.on_result(candidate.tip, "final", fresh=fresh)
        await _advance(run, candidate, tip)
        # Should the review fail, this is all that is known of the tip.
        verdict = candidate.verdict = replace(await _verdict(run, candidate, tip, found), turn=turn)
        if not verdict.problem:
            verdict = await _examine(run, candidate, verdict, [each.result for each in found], reviewer)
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
    _, found = await candidate.checks.on_result(commit, "final", fresh=fresh, carry=False)
    return await _verdict(run, candidate, commit, found)


async def _verdict(run: Run, candidate: Candidate, commit: str, found: list[Failures]) -> Verdict:
    passed = {each.result.command: each.passed for each in found}
    tests = {each.result.command: counts for each in found if (counts := each.counts)}
    problem = await candidate.checks.problem(found)
    return Verdict(candidate.key, "", await run.repo.tree_of(commit), passed, problem, [UNREVIEWED], tests=tests)


async def _advance(run: Run, candidate: Candidate, tip: str) -> None:
    """Take in what the checks changed."""
    if tip == candidate.tip:
        return
    await run.repo.keep(f"{run.id}/{candidate.key}/tip", tip)
    if candidate.applied:
        await run.applier.apply(f"{candidate.key}/{tip}", candidate.checkout, candidate.tip, tip)
    else:
        run.emit(Landed(candidate.key, [], tip))
    candidate.tip = tip


async def _examine(
    run: Run, candidate: Candidate, verdict: Verdict, results: list[CheckResult], reviewer: Reviewer | None
) -> Verdict:
    """Only the experiment whose findings Critic needs comes before the review. The others run beside both."""
    change = await Change.of(run, candidate.checks, candidate.base, candidate.tip, results)
    empty = [f"`{result.command}` ran no test, so it proves nothing." for result in results if result.ran_no_test]
    proof, unchecked = asyncio.ensure_future(proof_of(change)), asyncio.ensure_future(unchecked_files(change))
    try:
        weakened = await weakened_tests(change)
        verdict = candidate.verdict = replace(verdict, evidence=[*weakened.questions, *empty])
        findings, advice = await _review(run, candidate, verdict, weakened, reviewer)
        evidence = [*verdict.evidence, *await proof]
        return replace(verdict, findings=findings, advice=advice, evidence=evidence, unchecked=await unchecked)
    finally:
        await cancel([proof, unchecked])


def is_verified(verdict: Verdict) -> bool:
    """Every check passed, one of them could have failed, and so could one for each changed source file."""
    counts = [verdict.tests.get(command) for command in verdict.checks]
    proves = any(not each or each["passed"] for each in counts)
    return verdict.accepted and all(verdict.checks.values()) and proves and not verdict.unchecked


def raise_unless_accepted(verdict: Verdict) -> None:
    if verdict.problem:
        raise CrewError(f"The result fails its checks.\n{clip(verdict.problem, 3000)}")
    if verdict.findings:
        raise CrewError(f"Critic did not approve the result.\n{bullets(verdict.findings)}")


def summary(verdict: Verdict) -> str:
    """For an agent: how the checks did, and what they are worth."""
    ran = [
        f"`{command}` {'passed' if ok else 'failed'} {test_counts(verdict.tests.get(command))}".rstrip()
        for command, ok in verdict.checks.items()
    ]
    unchecked = [f"No check can fail for: {listed(verdict.unchecked)}"] if verdict.unchecked else []
    return bullets([*(ran or ["No check ran."]), *verdict.evidence, *unchecked])


async def _review(
    run: Run, candidate: Candidate, verdict: Verdict, weakened: Findings, reviewer: Reviewer | None
) -> tuple[list[str], list[str]]:
    if not reviewer and not weakened.questions:
        return [], []
    if not reviewer and "critic" not in run.config.agents:
        return [UNAPPROVED, *weakened.questions, "Critic is disabled."], []
    facts = {
        "request": candidate.goal or clip("\n\n".join(candidate.prompts), 20_000),
        "checks": summary(replace(verdict, evidence=verdict.evidence[len(weakened.questions) :])),
        "weakened_tests": "\n\n".join(weakened.details),
        "diff": await shown_diff(run.repo, candidate.base, candidate.tip),
    }
    async with run.pool.reading(candidate.tip) as checkout:
        if reviewer:
            return await reviewer(facts, checkout)
        critic = adviser(run, f"{candidate.key}/tests", "review-tests", "critic", "Review the weakened tests")
        findings = await review_findings(run, critic, verdict.tree, f"{REVIEW_TESTS}\n\n{sections(**facts)}", checkout)
    return [UNAPPROVED, *weakened.questions, *findings] if findings else [], []
