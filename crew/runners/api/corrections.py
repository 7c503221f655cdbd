"""Noticing a model that has lost its way, and what to tell it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from crew.runners.api.history import Step
from crew.runners.base import Failure
from crew.text import headline
from crew.tools.core.base import Tool

CORRECTIONS = 3
"""Malformed replies in a row that are corrected. One more ends the turn."""
WARN_AT, GIVE_UP_AT = 3, 6
"""Steps in a row that only repeat a recent one."""
RECENT = 8

EMPTY = "Your reply was empty. Call a tool if work is left; otherwise give your final answer."
CUT = "Your reply hit the limit on output. Carry on exactly where it stopped, and keep each reply or call shorter."
PRINTED = (
    "You wrote a tool call as text, so nothing was run. Make it through the tool-calling interface. "
    "If it was only an example, give your final answer without ending on it."
)
REPEATING = (
    "You are repeating the same calls and getting the same results. Use what they told you and try something "
    "different, or stop and report what blocks you. If this goes on, the task fails."
)


@dataclass
class LoopDetector:
    tools: Sequence[Tool]
    malformed: int = 0
    repeats: int = 0
    recent: list[int] = field(default_factory=list)

    def advise(self, reply: Step | None) -> str | None:
        """What to tell the model about a reply whose calls are answered. None stands for an empty reply."""
        if reply is None:
            return self._correct("sent empty replies", EMPTY)
        names = {tool.name for item in self.tools for tool in (item, *item.behind)}
        if not reply.calls and reply.cut:
            return self._correct("ran into its limit on output", CUT)
        if not reply.calls and _printed(reply.text) in names:
            return self._correct("wrote its tool calls as text", PRINTED)
        if reply.calls and all(c.error and (c.name not in names or isinstance(c.args, str)) for c in reply.calls):
            # The results say what was wrong.
            return self._correct("made malformed tool calls", CUT if reply.cut else None)
        self.malformed = 0
        return self._repeated(reply) if reply.calls else None

    def _correct(self, fault: str, advice: str | None) -> str | None:
        self.malformed += 1
        if self.malformed > CORRECTIONS:
            raise Failure("agent", f"The model {fault}, even after {CORRECTIONS} corrections. Try a stronger model.")
        return advice

    def _repeated(self, reply: Step) -> str | None:
        mark = hash(tuple((str(call), call.output) for call in reply.calls))
        self.repeats = self.repeats + 1 if mark in self.recent else 0
        self.recent = [*self.recent[1 - RECENT :], mark]
        if self.repeats >= GIVE_UP_AT:
            raise Failure("agent", f"The model kept repeating a call after a warning: {headline(str(reply.calls[0]))}")
        return REPEATING if self.repeats == WARN_AT else None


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
