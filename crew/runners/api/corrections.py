"""Noticing malformed and repeated replies, and what to tell the model."""

import re
from collections.abc import Sequence

from crew.runners.base import RunnerError
from crew.runners.history import HistoryStep
from crew.runners.tool_calls import RepeatDetector
from crew.tools.core.base import Tool

CORRECTIONS = 3
"""Malformed replies in a row that are corrected. One more ends the turn."""
MAX_REPEATS = 6

EMPTY = "Your reply was empty. Call a tool if work is left; otherwise give your final answer."
CUT = "Your reply hit the limit on output. Carry on exactly where it stopped, and keep each reply or call shorter."
PRINTED = (
    "You wrote a tool call as text, so nothing was run. Make it through the tool-calling interface. "
    "If it was only an example, give your final answer without ending on it."
)


class Corrector:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools, self.malformed, self.repeats = tools, 0, RepeatDetector(MAX_REPEATS)

    def advise(self, reply: HistoryStep | None) -> str | None:
        """What to tell the model about a reply whose calls are answered. None stands for an empty reply."""
        if reply is None:
            return self._correct("sent empty replies", EMPTY)
        names = {tool.name for item in self.tools for tool in (item, *item.behind)}
        if not reply.calls and reply.truncated:
            return self._correct("ran into its limit on output", CUT)
        if not reply.calls and _printed(reply.text) in names:
            return self._correct("wrote its tool calls as text", PRINTED)
        if reply.calls and all(c.error and (c.name not in names or isinstance(c.args, str)) for c in reply.calls):
            # The results say what was wrong.
            return self._correct("made malformed tool calls", CUT if reply.truncated else None)
        self.malformed = 0
        return self.repeats.check(reply.calls) if reply.calls else None

    def _correct(self, problem: str, advice: str | None) -> str | None:
        self.malformed += 1
        if self.malformed > CORRECTIONS:
            raise RunnerError(
                "agent", f"The model {problem}, even after {CORRECTIONS} corrections. Try a stronger model."
            )
        return advice


def _printed(text: str) -> str | None:
    """The tool's name, if the text ends in what looks like a call."""
    text = text.rstrip().removesuffix("```").rstrip()
    if not text.endswith(("}", "]", "</tool_call>", "</function>", "</invoke>", "</function_calls>")):
        return None
    found = re.search(
        r'"(?:name|tool)":\s*"([\w.-]+)",\s*"(?:arguments|parameters|args|input)":'
        r'|<function=([\w.-]+)|<invoke name="([\w.-]+)',
        text,
    )
    return found[found.lastindex or 0] if found else None
