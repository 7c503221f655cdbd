"""Getting a review from an agent."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from crew.engine.agents.ask import submission
from crew.engine.jobs import AttemptResult, Job
from crew.engine.run import Run
from crew.text import bullets, clip
from crew.workspace.checkout import Checkout
from crew.workspace.git.repo import Repo

DIFF_LIMIT = 60_000
IN_WORDS = "If you cannot, reply with the one word APPROVED, or with REJECTED and then your findings."
_LABEL = r"(?:(?:final )?(?:verdict|review|status|decision|result): )?"
_YES = re.compile(_LABEL + r"(?:(?:i )?approved?|lgtm|looks good(?: to me)?)")
_NO = re.compile(_LABEL + r"(?:(?:i )?reject(?:ed)?|not approved|i (?:do not|cannot) approve|changes requested)\b")


def read_review(work: AttemptResult) -> dict[str, Any] | None:
    """Prose approves only by a last sentence that says nothing else, or by a first one that is just "approved"."""
    if work.submitted is not None:
        return dict(work.submitted)
    text = work.text.strip()
    with suppress(ValueError, RecursionError):
        data = json.loads(text.removeprefix("```json").strip("`"))
        if isinstance(data, dict) and isinstance(data.get("approved"), bool):
            return {"approved": data["approved"], "findings": [] if data["approved"] else [text]}
    parts = re.split(r"[.!\n]", re.sub(r"[*_#`]", "", text.lower()))
    sentences = [" ".join(part.split()) for part in parts if part.strip()] or [""]
    if any(map(_NO.match, sentences)):
        return {"approved": False, "findings": [text]}
    if _YES.fullmatch(sentences[-1]) or (_YES.fullmatch(sentences[0]) and "approve" in sentences[0]):
        return {"approved": True, "findings": []}
    return None


async def get_review(run: Run, job: Job, turn: str, prompt: str, checkout: Checkout | None = None) -> dict[str, Any]:
    """From a model of another vendor than the writers', if there is one."""
    job = replace(job, avoid=sorted({task.model for task in run.state.tasks.values() if task.writes and task.model}))
    return dict(
        await submission(run, job, turn, prompt, "submit_review", checkout, read=read_review, otherwise=IN_WORDS)
    )


def findings_of(review: dict[str, Any]) -> list[str]:
    """Why the reviewer does not approve. Empty if it does."""
    return [] if review["approved"] else review["findings"] or ["It was not approved, and no reason was given."]


async def review_findings(run: Run, job: Job, turn: str, prompt: str, checkout: Checkout | None = None) -> list[str]:
    return findings_of(await get_review(run, job, turn, prompt, checkout))


async def shown_diff(repo: Repo, base: str, tip: str) -> str:
    diff = await repo.diff(base, tip)
    if len(diff) <= DIFF_LIMIT:
        return diff or "Nothing was changed."
    files = bullets(await repo.changed(base, tip))
    return f"The diff is cut for length: read the files for the rest.\n{clip(files, 8000)}\n\n{clip(diff, DIFF_LIMIT)}"
