"""Matching a command against `permissions.allow`."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase

# Only text that the shell takes literally: no substitution, variable, redirection, glob, comment or subshell.
# No group is possessive, because Python 3.11.2, which Debian 12 has, gets those wrong.
_WORD = r"""(?:[\w@%+=:,./^-]|(?<=\w)~|'[^']*+'|"(?:[^"\\$`]|\\["\\])*")+"""
_SIMPLE = re.compile(rf"[ \t\n]*+({_WORD}(?:[ \t]++{_WORD})*)[ \t]*+(?:&&|\|\||[;|\n]|\Z)", re.ASCII)


def _matches(words: list[str], pattern: str) -> bool:
    try:
        wanted = shlex.split(pattern)
    except ValueError:
        return False
    if len(wanted) > 1 and wanted[-1] == "*":
        wanted.pop()
    return 0 < len(wanted) <= len(words) and all(map(fnmatchcase, words, wanted))


def allowed(command: str, patterns: Sequence[str]) -> bool:
    """Whether the command is plain words, and each of its parts begins with the words of some pattern."""
    command, at = command.strip(" \t\n"), 0
    while at < len(command):
        part = _SIMPLE.match(command, at)
        if not part or not any(_matches(shlex.split(part[1]), pattern) for pattern in patterns):
            return False
        at = part.end()
    return at > 0
