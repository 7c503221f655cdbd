"""Making text from models, tools and files safe to store and to show."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache

MASK = "[masked secret]"

Span = tuple[int, int]

_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY)(_|$)|(^|_)(KEYS?|PASS|PAT|AUTH|DSN|COOKIE)(_|$)"
    r"|_PWD$|WEBHOOK|CONNECTION_STRING|_HEADERS$",
    re.IGNORECASE,
)

# Keys that say what they are: how each begins, and the rest. Every pattern here starts with a literal, which `re`
# finds far faster than one of several alternatives, and none can scan the same stretch twice.
_KEYS = {
    "sk-": r"(?=[\w-]{0,60}?(?:\d|[A-Za-z]{16}))[\w-]{20,}",
    "sk_": r"(?:live|test)_\w{16,}",
    "rk_": r"(?:live|test)_\w{16,}",
    "whsec_": r"[\w+/]{24,}",
    "AKIA": r"[A-Z0-9]{16}\b",
    "ASIA": r"[A-Z0-9]{16}\b",
    "AIza": r"[\w-]{30,}",
    "ya29": r"\.[\w.-]{20,}",
    "GOCSPX-": r"[\w-]{20,}",
    "gh": r"[pousr]_[A-Za-z0-9]{20,}",
    "github_pat_": r"\w{30,}",
    "glpat-": r"[\w.-]{20,}",
    "xox": r"[a-z]-[\w-]{10,}",
    "xapp-": r"\d-[\w-]{10,}",
    "npm_": r"[A-Za-z0-9]{36,}",
    "pypi-": r"AgE[\w-]{30,}",
    "hf_": r"[A-Za-z0-9]{30,}",
    "gsk_": r"[A-Za-z0-9]{30,}",
    "xai-": r"[A-Za-z0-9]{30,}",
    "dop_v1_": r"[a-f0-9]{40,}",
    "dckr_pat_": r"[\w-]{20,}",
    "shpat_": r"[a-f0-9]{32,}",
    "hvs": r"\.[\w-]{40,}",
    "SG": r"\.[\w-]{22}\.[\w-]{40,}",
    "AGE-SECRET-KEY-": r"1[A-Z0-9]{40,}",
    "eyJ": r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}+",
}
_ASSIGNED = r"""["']?(?:[ \t]{0,8}(?::=|=>|[:=])[ \t]{0,8}["']|=|: | = (?=[\w+/=-]{40}))([\w+/=.~-]{16,}+)(?![(\[])"""


def _is_random(value: str) -> bool:
    """Whether digits or capitals are strewn through it, as in no name that a programmer chose."""
    changes = len(re.findall(r"\d[A-Za-z]|[a-z][A-Z](?![a-z]{2})", value[:200]))
    return changes >= 3 or re.search(r"[A-Za-z]\d{6}|\d{6}[A-Za-z]", value[:200]) is not None


def _is_literal(value: str) -> bool:
    """Whether a password is one, and not a placeholder for one."""
    return not re.match(r"[$<\[*]|%[s(]|.*[{}]|(pass(word|wd)?|pwd?|secret|token|x+|\.+)$", value, re.IGNORECASE)


def _has_digit(value: str) -> bool:
    return re.search(r"\d", value) is not None


# Secrets that are known by what stands before them. These are matched against the text in lower case.
_CONTEXTS: dict[str, Callable[[str], bool]] = {
    r"""://[^\s/:?#"'`]{0,256}+:([^\s/?#"'`]{1,512})@""": _is_literal,
    r"bearer ([\w+/=.~-]{16,}+)": lambda value: _has_digit(value) or _is_random(value),
    r"""authorization["']?: ["']?(?:basic|token) ([\w+/=-]{12,}+)""": _is_random,
    r"hooks\.slack\.com/services/([\w/]{20,}+)": _has_digit,
    r"accountkey=([\w+/=]{40,}+)": _is_random,
    r"password=(?<=[a-z_;]password=)([^\s\"'`;,()]{6,}+)(?![(,)])": lambda v: _is_literal(v) and _has_digit(v),
    rf"key(?:(?<=api.key)|(?<=apikey)|(?<=access.key)|(?<=accesskey)|(?<=secret.key)){_ASSIGNED}": _is_random,
    **{word + _ASSIGNED: _is_random for word in ("token", "secret", "password")},
}
_remembered: set[str] = set()


@cache
def _patterns() -> tuple[list[re.Pattern[str]], list[tuple[re.Pattern[str], Callable[[str], bool]]]]:
    # A key starts a word, or follows an escaped line break or a colour code.
    start = r"{0}(?:(?<![\w-]{0})|(?<=\\[nrt]{0})|(?<=\dm{0})(?<![\w-]{{4}}{0})|(?<=[^\w-]-{0})|(?<=^-{0}))"
    keys = [re.compile(start.format(prefix) + rest, re.ASCII) for prefix, rest in _KEYS.items()]
    return keys, [(re.compile(pattern, re.ASCII), test) for pattern, test in _CONTEXTS.items()]


def is_secret_name(variable: str) -> bool:
    """Whether an environment variable is named like one that holds a secret."""
    return bool(_SECRET_NAME.search(variable)) and not variable.startswith("GIT_CONFIG_KEY_")


def remember_secret(value: str) -> None:
    """Masks this value from now on, though no variable's name gives it away."""
    _remembered.add(value)


@lru_cache(maxsize=1)
def _known(variables: tuple[tuple[str, str], ...], remembered: frozenset[str]) -> list[str]:
    """The values to mask. A plain word such as `postgres` is left out: masking it would garble ordinary text."""
    values = {value.strip() for name, value in variables if is_secret_name(name)} | remembered
    return [
        value
        for value in values
        if (len(value) >= 16 or (len(value) >= 8 and not re.fullmatch(r"[A-Za-z_.-]+|\d+", value)))
        and not (value.startswith("/") and os.path.exists(value))
    ]


def _private_keys(text: str) -> Iterator[Span]:
    """Each line of a key on its own, so that line numbers, diff marks and quotes around it stay."""
    for header in re.finditer(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----", text):
        line = re.compile(r"(?<![\\A-Za-z0-9/])[A-Za-z0-9+/=]{24,}|(?<=\\n)[A-Za-z0-9+/=]{24,}")
        last = re.compile(r"""(?:\\n|[\s"'-])([A-Za-z0-9+/=]++)(?=(?:\\[nr]|[\s\d"'+,:|-]){1,24}?-----END)""")
        end = text.find("-----", header.end())
        body = text[header.end() : end + 12 if end >= 0 else len(text)]
        at = 0
        for found in line.finditer(body):
            if found.start() - at > (60 if at else 160) or MASK in body[at : found.start()]:
                break
            if at or len(found[0]) >= 40 or not found[0].isalpha():
                yield header.end() + found.start(), header.end() + found.end()
                at = found.end()
        if at and (short := last.search(body, at, at + 100)) and not short[1].isdigit():
            yield header.end() + short.start(1), header.end() + short.end(1)


def _found(text: str) -> Iterator[Span]:
    keys, contexts = _patterns()
    for pattern in keys:
        yield from (match.span() for match in pattern.finditer(text))
    lower = text.replace("İ", "I").lower()  # The one letter that is longer in lower case.
    for pattern, test in contexts:
        for match in pattern.finditer(lower):
            if test(text[match.start(1) : match.end(1)]):
                yield match.span(1)
    yield from _private_keys(text)
    for value in _known(tuple(os.environ.items()), frozenset(_remembered)):
        at = 0
        while (at := text.find(value, at)) >= 0:
            yield at, (at := at + len(value))


def secret_spans(text: str) -> list[Span]:
    """The start and end of each stretch that `mask` replaces, in order and apart."""
    spans: list[Span] = []
    for start, end in sorted(_found(text)):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def mask(text: str) -> str:
    """Replace secrets with MASK. Masking twice changes nothing more."""
    edges = [0, *(edge for span in secret_spans(text) for edge in span), len(text)]
    return MASK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def printable(text: str) -> str:
    """Drop terminal escapes and control characters, other than newlines and tabs."""
    return _CONTROL.sub("", text)


def headline(text: str, width: int = 80) -> str:
    """The start of the text as one printable line."""
    line = " ".join(printable(text[: width * 20]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail of a text that has more than `limit` characters."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]}\n[… {len(text) - limit} characters left out …]\n{text[head - limit :]}"


def fitting(text: str, size: int) -> int:
    """How many of its first characters fit in `size` bytes."""
    return len(text[:size].encode(errors="replace")[:size].decode(errors="ignore"))


def listed(names: Iterable[str], most: int = 10) -> str:
    """Names for a message."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def clock(at: float) -> str:
    return time.strftime("%b %d %H:%M", time.localtime(at))


def escape_unprintable(text: str) -> str:
    """For what the user is asked to approve: nothing in it is dropped, so nothing in it can hide."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def sections(**parts: str | None) -> str:
    """A prompt of the parts that are not empty, each in a tag of its name."""
    return "\n\n".join(f"<{name}>\n{text.strip()}\n</{name}>" for name, text in parts.items() if text and text.strip())
