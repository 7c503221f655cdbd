"""The one thing that no experiment sees: an assertion taken out of a test that still passes."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from crew.engine.verify import files, sections

_ASSERTION = re.compile(
    r"\s*(?!#|//|/?\*|import |from |use |def |func |fn |function |(?:it|test|describe)\b)"
    r"(?:.*?(?:\b|_))??(?:assert\b(?!['\"]|\s*=)|assert\w+!? ?\(|assert_\w+ |expect(?:_\w+)? ?[({.]|must_|raises\("
    r"|(?<=\.)should\b|t\.(?:Error|Fatal)|require\.[A-Z]\w*\(t\b)",
    re.I,
)
_PYTHON_EXAMPLE = re.compile(r"^ *>>> .*(?:\n *(?!>>>|\"\"\"|'''|```)\S.*)*", re.M)
_LONGEST = 30


@dataclass(frozen=True)
class Loss:
    lines: list[str]
    """The assertions that no changed file has any more."""
    unanswered: bool
    """Fewer came in their place, or they were doctests of Python's, where the earlier ones cannot be run again."""


def lost_assertions(texts: Mapping[str, tuple[str, str]]) -> dict[str, Loss]:
    """By file, from its text before and after. An assertion that was moved or laid out anew is not lost."""
    sides = {path: (list(_found(path, old)), list(_found(path, new))) for path, (old, new) in texts.items()}
    gone, come, arrived = dict[str, Counter[str]](), dict[str, Counter[str]](), Counter[str]()
    for path, both in sides.items():
        old, new = (Counter(_words(statement) for statement, _ in side) for side in both)
        gone[path], come[path] = old - new, new - old
        arrived.update(come[path])
    lost: dict[str, list[tuple[str, bool]]] = {}
    for path, (before, _) in sides.items():
        for statement, documented in before:
            if gone[path][key := _words(statement)] > 0:
                gone[path][key] -= 1
                if arrived[key] > 0:
                    arrived[key] -= 1
                else:
                    lost.setdefault(path, []).append((statement, documented))
    return {
        path: Loss(
            [statement for statement, _ in found],
            len(found) > sum(min(count, arrived[key]) for key, count in come[path].items())
            or any(documented for _, documented in found),
        )
        for path, found in lost.items()
    }


def has_assertions(text: str) -> bool:
    return any(_statements(text))


def _found(path: str, text: str) -> Iterator[tuple[str, bool]]:
    """Each assertion, and whether it is a doctest of Python's."""
    if path.endswith(".rs") and not files.is_test(path):
        text = "\n".join([*sections.tests_in(path, text), *sections.rust_examples(text)])
    yield from ((statement, True) for statement in map(str.strip, _PYTHON_EXAMPLE.findall(text)))
    yield from ((statement, False) for statement in _statements(_PYTHON_EXAMPLE.sub("", text)))


def _statements(text: str) -> Iterator[str]:
    """With the lines that follow, until its parentheses close."""
    lines = text.splitlines()
    for number, line in enumerate(lines):
        if _ASSERTION.match(line[:300]):
            statement = ""
            for more in lines[number : number + _LONGEST]:
                statement += " " + more.strip()
                if statement.count("(") <= statement.count(")"):
                    break
            else:
                statement = line
            yield statement.strip()


def _words(statement: str) -> str:
    """Without what a formatter changes."""
    return re.sub(r"""[\s,;()'"`]""", "", statement)
