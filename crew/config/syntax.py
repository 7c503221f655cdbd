"""YAML text to plain data and back.

A scalar is given a type only if it can be spelled back as it was written. Every other stays text, and the field that it
lands in decides: `id: no`, `id: 010` and `id: 4.10` mean what they say. Data is built from the parser's events, because
the library's own builder lets a repeated key win silently and has no limits.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from crew.config.fields import Keys, fold
from crew.errors import Refused

MAX_DEPTH = 30
MAX_VALUES = 500_000

_TOO_DEEP = f"Values are nested more than {MAX_DEPTH} deep. Flatten them."
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,9})?")
_CUT_SHORT = re.compile(r" #\w")
_JSON_ESCAPE = re.compile(r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)


def _typed(text: str) -> Any:
    if _NUMBER.fullmatch(text) and str(number := json.loads(text)) == text:
        return number
    return _CONSTANTS.get(text.lower(), text)


class _Builder:
    def __init__(self, text: str, source: str) -> None:
        self.text = text
        self.events: Iterator[Any] = yaml.parse(text, _LOADER)
        self.source = source
        self.lines: dict[Keys, int] = {}
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0

    def refuse(self, event: Any, message: str) -> Refused:
        return Refused(f"{self.source}:{event.start_mark.line + 1}: {message}")

    def until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def document(self) -> Any:
        data = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.value(event, ())) is not None:
                if data is not None:
                    raise self.refuse(event, "A second document starts here. Remove the --- line before it.")
                data = value
        return {} if data is None else data

    def value(self, event: Any, keys: Keys) -> Any:
        self.lines.setdefault(keys, event.start_mark.line + 1)
        if len(keys) > MAX_DEPTH:
            raise self.refuse(event, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(event, f"*{event.anchor} names no earlier &anchor. If it is text, put it in quotes.")
            value, size = self.anchors[event.anchor]
            self.count(event, size)
            return value
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|seq|map)", event.tag):
            raise self.refuse(event, "Text that starts with ! is a YAML tag. Put it in quotes.")
        before = self.values
        self.count(event, 1 + len(getattr(event, "value", "")) // 100)
        if isinstance(event, yaml.ScalarEvent):
            plain = not event.style and not (event.tag or "").endswith("str")
            end = event.end_mark
            if plain and keys[-1:] == ("prompt",) and end and _CUT_SHORT.match(self.text, end.index):
                raise self.refuse(event, "YAML takes the prompt from ' #' on for a comment. Put the prompt in quotes.")
            value = _typed(event.value) if plain else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, (*keys, str(n))) for n, item in enumerate(self.until(yaml.SequenceEndEvent))]
        else:
            value = self.mapping(keys)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before
        return value

    def count(self, event: Any, values: int) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            raise self.refuse(event, f"The file holds over {MAX_VALUES:,} values, with aliases expanded. Shorten it.")

    def mapping(self, keys: Keys) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key in self.until(yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self.refuse(key, "A key must be plain text. Put a value that starts with a bracket in quotes.")
            inner = (*keys, fold(key.value))
            if key.value in own:
                raise self.refuse(key, f"'{key.value}' is already set on line {self.lines[inner]}. Keep one of them.")
            self.lines.setdefault(inner, key.start_mark.line + 1 if key.start_mark else 1)
            value = self.value(next(self.events), inner)
            if key.value != "<<":
                own[key.value] = value
                continue
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, dict):
                    raise self.refuse(key, "<< takes a map, such as *defaults.")
                inherited = base | inherited
        return inherited | own


def _join_surrogates(escape: re.Match[str]) -> str:
    return "\\U" + format(ord(json.loads(f'"{escape[1].lower()}"')), "08x") if escape[1] else escape[0]


def parse_yaml(text: str, source: str) -> tuple[Any, dict[Keys, int]]:
    """The data, and the line of each value by its folded keys."""
    if text.lstrip().startswith("{"):  # JSON writes an emoji as two escapes, which YAML does not read
        text = _JSON_ESCAPE.sub(_join_surrogates, text)
    builder = _Builder(text, source)
    try:
        return builder.document(), builder.lines
    except yaml.MarkedYAMLError as error:
        line = getattr(error.problem_mark, "line", 0)
        if "nesting depth" in str(error.problem):  # The parser looks ahead, and can meet its own limit first.
            raise Refused(f"{source}:{line + 1}: {_TOO_DEEP}") from None
        start = getattr(error.context_mark, "line", line)
        within = f" ({error.context}, from line {start + 1})" if start != line else ""
        remedy = "Check the indentation and brackets, and put text that holds ': ' or starts with a symbol in quotes."
        if re.match(r" *[\t\xa0]", "".join(text.split("\n")[line : line + 1])):
            remedy = "Indent with plain spaces, not tabs or no-break spaces."
        raise Refused(f"{source}:{line + 1}: This is not valid YAML: {error.problem}{within}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise Refused(f"{source}:{line}: There is a control character. Remove it, and save as UTF-8.") from None


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else "'" if data.lower() in _CONSTANTS else None
        if re.search("[\x85\u2028\u2029]", data):  # line breaks to YAML, which only an escape keeps
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def dump_yaml(data: Any) -> str:
    """YAML for people to edit: keys in their order, and long text as blocks."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
