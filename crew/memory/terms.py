"""From text to the terms by which it is indexed, found and compared."""

import re
import sqlite3
import threading
import unicodedata
from functools import cache, lru_cache
from itertools import pairwise

_FILLER = """a about again all also always am an and any are as at be because been being both but by can could did do
does doing each else etc ever every for had has have he her here his how i if in into is it its just may me might more
most much must my now of on once one onto or other our out own please re s same shall she should so some such t that
the their them then there these they this those through too up us ve very via was we were what when where whether
which while who whom why will with would yet you your"""
_QUALIFIERS = """no not never don doesn isn aren cannot won without avoid stop longer except unless only
to from before after over under than instead"""
_COMMON = """became fixer found said
add allow already app apply ask back bad begin big bug build call case change check class clear close
code come command create current data default done edit empty end ensure error exist fail failure few file find first
fix folder follow full function get give given go good handle implement include issue item js keep large last let like
line list long look made main make many match md mean message method module name need new next number often old open
part pass place problem project provide put py read real remove repo report repository request result return review
run say script see set several short show simple small src start step still support sure take task tell test text
thing three time tool try ts two type update use value want way whole work write written wrong"""
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W{_UNSPACED}]+")
_JOINT = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SIGN = re.compile(r"[<>]=?|[!=]==?|&&|\|\||\?\?|(?<=\w)(?:\+\+|#)|(?<!\w)[-^~](?=\d)")
_lock = threading.Lock()


@cache
def _stemmer() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", check_same_thread=False)
    db.execute("CREATE VIRTUAL TABLE word USING fts5(text, tokenize = 'porter unicode61 remove_diacritics 2')")
    db.execute("CREATE VIRTUAL TABLE stem USING fts5vocab(word, instance)")
    return db


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    """By SQLite's Porter stemmer, which can only be reached through a table."""
    with _lock:
        db = _stemmer()
        db.execute("INSERT INTO word VALUES (?)", (word[:64],))
        found = "".join(term for (term,) in db.execute("SELECT term FROM stem ORDER BY offset"))
        db.rollback()
    return found


@cache
def _stems(listed: str) -> frozenset[str]:
    return frozenset(map(stem, listed.split()))


def is_common(term: str) -> bool:
    """Whether it could be in any request to a programmer, and so says little about this one."""
    return term in _stems(_COMMON) or len(term) < 2 or (term.isdigit() and len(term) < 3)


def changes_meaning(term: str) -> bool:
    """Whether adding it can turn a sentence into another claim."""
    return term in _stems(_QUALIFIERS) or len(term) < 2 or any(map(str.isdigit, term))


@lru_cache(maxsize=100_000)
def _parts(word: str) -> tuple[str, ...]:
    if re.match(f"[{_UNSPACED}]", word):
        return tuple(word[at : at + 2] for at in range(max(len(word) - 1, 1)))
    return tuple(part.lower() for part in _JOINT.split(word) if part)


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text))


@cache
def _skipped(qualifiers: bool) -> frozenset[str]:
    return frozenset(_FILLER.split() + (_QUALIFIERS.split() if qualifiers else []))


def claim(text: str) -> list[str]:
    """The terms in order, with those such as `not`, `before` and `<` that decide what it says."""
    spoken = _SIGN.sub(lambda sign: f" 0{sign[0].encode().hex()} ", text)  # As numbers, which change a claim.
    return [stem(part) for word in _words(spoken) for part in _parts(word) if part not in _skipped(False)]


def spellings(text: str) -> list[tuple[str, str]]:
    """Each term with its word. `AppError` and `app_error` give `app`, `error` and `apperror`."""
    found = []
    for word in _words(text):
        parts = _parts(word)
        found += [(stem(part), part) for part in parts if part not in _skipped(True)]
        if len(parts) > 1 and word.isascii():
            found.append((stem("".join(parts)), word))
    return [pair for pair in found if pair[0]]


def terms(text: str) -> list[str]:
    return [term for term, _ in spellings(text)]


def compounds(text: str) -> list[str]:
    """The names that neighbouring words may stand for: `apperror` for "app error"."""
    words = [word.lower() for word in _words(text)]
    pairs = pairwise(words)
    return [stem(a + b) for a, b in pairs if (a + b).isascii() and _skipped(True).isdisjoint((a, b))]


def restates(one: list[str], other: list[str]) -> bool:
    """Whether two claims are the same but for a few added words or a clause moved to the other end.

    A word that is replaced makes another claim, however long the rest: one port, file or service for another.
    """
    short, long = sorted((one, other), key=len)
    added = set(long) - set(short)
    if not short or len(short) < 0.7 * len(long) or not set(short) <= set(long) or any(map(changes_meaning, added)):
        return False
    kept = [term for term in long if term not in added]
    return any(kept == short[at:] + short[:at] for at in range(len(short)))
