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
UNPARSED = (
    "Your tool call could not be parsed, so nothing was run. Make it again, to one of your tools and with valid JSON "
    "as its arguments. If it was long, split it into smaller calls."
)
PRINTED = (
    "You wrote a tool call as text, so nothing was run. Make it through the tool-calling interface. "
    "If it was only an example, give your final answer without ending on it."
)


class Corrector:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools, self.malformed, self.repeats = tools, 0, RepeatDetector(MAX_REPEATS)

    def advise(self, reply: HistoryStep | None, unparsed: bool = False) -> str | None:
        """What to tell the model about a reply whose calls are answered. None stands for an empty reply."""
        if unparsed:
            return self._correct("made malformed tool calls", UNPARSED)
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
        repeating = self.repeats.check(reply.calls) if reply.calls else None
        return repeating or (CUT if reply.truncated else None)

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
    if not re.search(r"(?:[]}]|</(?:tool_call|function|function_calls|invoke|parameter|arg_value)>)$", text[-20:]):
        return None
    found = re.search(
        r'"(?:name|tool)":\s*"([\w.-]+)",\s*"(?:arguments|parameters|args|input)":'
        r'|<function=([\w.-]+)|<invoke name="([\w.-]+)'
        r'|<tool_call>\s*\{.*"name":\s*"([\w.-]+)"\s*\}|✿FUNCTION✿:\s*([\w.-]+)'  # Qwen
        r"|\[TOOL_CALLS\]\s*([\w.-]+)"  # Mistral
        r"|<tool_call>\s*([\w.-]+)",  # GLM
        text,
    )
    return found[found.lastindex or 0] if found else None
