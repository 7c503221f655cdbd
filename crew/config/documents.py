"""Reading what users write (YAML, JSON, front matter) into models, with errors that name the place and the remedy."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from crew.config.fields import Keys, fold, keys_of, spelled
from crew.errors import Refused, suggest
from crew.text import headline

MAX_BYTES = 5_000_000
MAX_PROBLEMS = 20

_BARE_PROSE = re.compile(
    r"^((?:description|argument[-_]hint|paths|globs):)[ \t]+([^\s\"'|>].*(?:\n[ \t]+\S.*)*)",
    re.MULTILINE | re.IGNORECASE,
)

Model = TypeVar("Model", bound=BaseModel)

_WANTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "string": "text (in quotes if it holds ': ' or starts with a bracket)",
    "list": "a list",
    "dict": "a map of `key: value` lines",
    "model": "a map of `key: value` lines",
}


@dataclass(frozen=True)
class Document:
    """Data, and where it came from."""

    data: Any
    source: str = ""
    lines: Mapping[Keys, int] = field(default_factory=dict)

    def place(self, keys: Keys = ()) -> str:
        """`file:line` of the value, or of the nearest one around it."""
        for end in range(len(keys), -1, -1):
            if line := self.lines.get(tuple(map(fold, keys[:end]))):
                return f"{self.source}:{line}"
        return self.source

    def problem(self, keys: Keys, message: str) -> str:
        return ": ".join(filter(None, (self.place(keys), headline(dotted(keys), 120), message)))

    def to(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            raise refusal(self._explain(model, error)) from None

    def _explain(self, model: type[BaseModel], error: ValidationError) -> Iterator[str]:
        for detail in error.errors(include_url=False):
            keys = tuple(key for key in detail["loc"] if key != "[key]")
            kind, context, given = detail["type"], detail.get("ctx", {}), detail["input"]
            if kind == "extra_forbidden":
                message = f"Unknown key. {_nearest_key(model, keys)}"
            elif kind == "missing":
                keys, message = keys[:-1], f"'{keys[-1]}' is missing. Add it."
            elif kind == "value_error":
                message = str(context["error"])
            elif kind == "literal_error":
                choices = re.findall(r"'([^']*)'", context["expected"])
                message = f"{_shown(given)} is not allowed. {suggest(str(given), choices)}"
            elif wanted := _WANTED.get(kind.partition("_")[0]):
                message = f"Write {wanted}, not {_shown(given)}."
            else:
                message = f"{detail['msg'].replace('Input should', 'It must')}, not {_shown(given)}."
            yield self.problem(keys, message)


def dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


def _shown(value: Any) -> str:
    kinds: dict[type, str] = {dict: "a map", list: "a list", type(None): "nothing"}
    return kinds.get(type(value)) or f"'{headline(str(spelled(value)), 60)}'"


def section_in(annotation: Any) -> type[BaseModel] | None:
    """The model that a field holds, alone or in a list or map."""
    if inner := get_args(annotation):
        return next(filter(None, map(section_in, inner)), None)
    return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None


def _nearest_key(model: type[BaseModel], keys: Keys) -> str:
    for key in keys[:-1]:
        if inner := model.model_fields.get(str(key)):
            model = section_in(inner.annotation) or model
    return suggest(str(keys[-1])[:100], keys_of(model).values())


def refusal(problems: Iterable[str]) -> Refused:
    found = list(dict.fromkeys(problems))
    if len(found) == 1:
        return Refused(found[0])
    more = [f"… and {len(found) - MAX_PROBLEMS} more."] if len(found) > MAX_PROBLEMS else []
    return Refused("\n  ".join([f"{len(found)} problems:", *found[:MAX_PROBLEMS], *more]))


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}. Check the path and its permissions.") from None
    if len(content) > MAX_BYTES:
        raise Refused(f"{path}: The file is over the limit of {MAX_BYTES // 1_000_000} MB. Shorten it.")
    return content


def read_text(path: Path) -> str:
    content = read_bytes(path)
    try:
        return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Refused(f"{path}:{line}: The file is not UTF-8. Save it as UTF-8.") from None


def parse(text: str, source: str) -> Document:
    from crew.config.syntax import parse_yaml

    data, lines = parse_yaml(text, source)
    return Document(data, source, lines)


def read(path: Path) -> Document:
    """A YAML or JSON file. `read(path).to(Model)` checks it."""
    return parse(read_text(path), str(path))


def split_front_matter(text: str, path: Path) -> tuple[str, str]:
    """Markdown's front matter, which may be empty and keeps its line numbers, and the text after it."""
    if not (opening := re.match(r"\s*---[ \t]*\n", text)):
        return "", text
    if not (closing := re.compile(r"^---[ \t]*$", re.MULTILINE).search(text, opening.end())):
        raise Refused(f"{path}:1: The front matter never ends. Close it with a line of ---.")
    return "\n" * opening[0].count("\n") + text[opening.end() : closing.start()], text[closing.end() :]


def read_front_matter(path: Path) -> tuple[Document, str]:
    head, body = split_front_matter(read_text(path), path)
    try:
        return parse(head, str(path)), body.strip()
    except Refused:
        return parse(quote_prose(head), str(path)), body.strip()


def quote_prose(head: str) -> str:
    """Other tools accept a description such as `Use when: …`, which is not YAML until it is quoted."""

    def quoted(found: re.Match[str]) -> str:
        return f"{found[1]} {json.dumps(' '.join(found[2].split()), ensure_ascii=False)}" + "\n" * found[2].count("\n")

    return _BARE_PROSE.sub(quoted, head)
