"""A reviewer's verdict, from a model that writes it down and does not call `submit_review`."""

import json
import re
from contextlib import suppress
from typing import Any

from crew.engine.jobs import AttemptResult

_LABEL = r"(?:(?:final )?(?:verdict|review|status|decision|result): )?"
_YES = re.compile(_LABEL + r"(?:(?:i )?approved?|lgtm|looks good(?: to me)?)")
_NO = re.compile(_LABEL + r"(?:(?:i )?reject(?:ed)?|not approved|i (?:do not|cannot) approve|changes requested)\b")


def verdict(work: AttemptResult) -> dict[str, Any] | None:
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
