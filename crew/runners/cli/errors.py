"""What a CLI's words and status codes say about why it failed."""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta

from crew.runners.base import ErrorKind, Outcome, failed
from crew.runners.rate_limits import UNKNOWN_RESET

_STATUS = re.compile(r'(?:status|HTTP|API Error|"code")\W{0,3}([45]\d\d)\b', re.IGNORECASE)
_QUOTA = (
    r"(?<!not your )usage limit|hit your .{0,20}limit|limit reached.{0,5}resets|credit balance|insufficient.quota"
    r"|(exceeded|exhausted) your .{0,20}(quota|capacity)|check your plan and billing|out of (extra )?usage"
)
"""A quota, which a short pause will not bring back."""
_PATTERNS: dict[ErrorKind, str] = {
    "rate": rf"{_QUOTA}|rate.?limit|limiting requests|quota|too many requests|resource.exhausted",
    "auth": r"\b(log|sign)(ged|ned|ed)?.?in\b|unauthori[sz]ed|authenticat|api.key|auth method|token.{0,20}expired"
    r"|ineligible.?tier|client is no longer supported",
    "request": r"too long|context (window|length)|model.{0,60}not (found|supported|exist)|unknown (option|argument)"
    r"|unexpected argument",
    "agent": r"output token maximum|reason: max_output_tokens",
}
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


def classify(message: str, status: int | None = None, retry_after: float | None = None) -> Outcome:
    error_kind, wait = _error_kind(message, status), retry_after or _wait(message)
    if error_kind == "rate" and not wait and re.search(_QUOTA, message, re.IGNORECASE):
        wait = UNKNOWN_RESET
    return failed(error_kind, message.strip(), wait)


def _error_kind(message: str, status: int | None) -> ErrorKind:
    if not status and (stated := _STATUS.search(message)):
        status = int(stated[1])
    if status in (401, 403):
        return "auth"
    if status in (402, 429):
        return "rate"
    if status and (status >= 500 or status == 408):
        return "outage"
    named = (error_kind for error_kind, words in _PATTERNS.items() if re.search(words, message, re.IGNORECASE))
    return next(named, "request" if status and status >= 400 else "outage")


def _wait(message: str) -> float | None:
    """Reads "try again in 2 hours 5 minutes", "reset after 1h2m3s" and "try again at [Jan 5th, 2027] 3:45 PM"."""
    if span := re.search(r"(?:again|retry|resets?) (?:in|after) ((?:\d+(?:\.\d+)? ?[a-z]+[, ]*)+)", message.lower()):
        parts = re.findall(r"([\d.]+) ?(ms|[dhms])", span[1])
        return sum(float(count) * _SECONDS[unit] for count, unit in parts) or None
    if clock := re.search(r"again at (1[0-2]|0?[1-9]):([0-5]\d) ?([AP])M", message):
        now = datetime.now()
        then = now.replace(hour=int(clock[1]) % 12 + 12 * (clock[3] == "P"), minute=int(clock[2]), second=59)
        return ((then - now) % timedelta(days=1)).total_seconds()
    if date := re.search(r"again at (\w{3} \d+)\w\w(, \d{4} \d+:\d\d [AP]M)", message):
        with suppress(ValueError):
            return max(datetime.strptime(date[1] + date[2], "%b %d, %Y %I:%M %p").timestamp() + 59 - time.time(), 1)
    return None
