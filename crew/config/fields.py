"""The kinds of value that users write, each with the short forms that it accepts."""

import os
import re
import shlex
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WrapValidator, model_validator

Keys = tuple[str | int, ...]


def fold(key: object) -> str:
    """The same text for max_parallel, Max-Parallel and maxParallel."""
    return re.sub(r"[-_\s]", "", str(key)).lower()


@cache
def keys_of(model: type[BaseModel]) -> dict[str, str]:
    """A model's keys as users write them, by their folded form."""
    return {fold(name): field.alias or name for name, field in model.model_fields.items()}


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        validate_by_name=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        """Keys ignore case, and a key with no value is as good as left out."""
        if not isinstance(data, dict):
            return {} if data is None else data
        tidy = {}
        for key, value in data.items():
            name = keys_of(cls).get(fold(key))
            if name in tidy:
                raise ValueError(f"'{name}' is given twice, once as '{key}'. Keep one.")
            if value is not None or name is None:
                tidy[name or key] = value
        return tidy


def listed(value: Any) -> Any:
    """One value stands for a list of one."""
    if isinstance(value, list | tuple):
        return [item for item in value if item is not None]
    return [] if value in ("", None) else [value]


def separated(value: Any) -> Any:
    """As `listed`, for values that never hold a comma."""
    return [part for part in map(str.strip, value.split(",")) if part] if isinstance(value, str) else listed(value)


def words(value: Any) -> Any:
    """A command line stands for its words."""
    if not isinstance(value, str):
        return listed(value)
    try:
        return [value] if os.path.exists(value) else shlex.split(value)
    except ValueError:
        raise ValueError("A quote is not closed. Close it, or write a list of words.") from None


def lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def spelled(value: Any) -> Any:
    """Where text is wanted, true and false are the words."""
    return str(value).lower() if isinstance(value, bool) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"Write a number, not {spelled(value)}.")
    if isinstance(value, str) and re.fullmatch(r"[\d.]+e\+?\d+", value, re.IGNORECASE):
        return float(value)
    return value.strip() if isinstance(value, str) else value


def _command(value: Any) -> Any:
    # Taken as the program `true`, `verify: true` would be a check that cannot fail.
    if isinstance(value, bool):
        word = spelled(value)
        raise ValueError(f'Write the command to run, such as "pytest -q". For the program {word}, write "{word}".')
    return value


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("It is empty. Fill it in.")
    if re.search(r"[\x00\ud800-\udfff]", text):
        raise ValueError("It holds a NUL or a broken Unicode character. Remove it.")
    return text


def _model(text: str) -> str:
    provider, slash, model = map(str.strip, text.partition("/"))
    if not provider or (slash and not model):
        raise ValueError(f"'{text}' is no model. Write provider/model, or a provider alone.")
    return provider.lower() + slash + model


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]+\S*", text, re.IGNORECASE):
        raise ValueError("Write an address that starts with http:// or https://.")
    return text


def _variable(text: str) -> str:
    # The value is not repeated: it may well be the key itself.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("Write the name of an environment variable, such as WORK_KEY: no $, and not the key itself.")
    return text


def _distinct(value: Any, validate: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
    entries = validate(value)
    if len(entries) < len(value):
        raise ValueError("Two names here differ only in letter case, which is ignored. Keep one.")
    return entries


def name_problem(name: str) -> str | None:
    """Why this cannot name a task, an agent or a saved plan. Such names become parts of file names and git refs."""
    if re.fullmatch(r"\w[\w.-]{0,79}", name) and not re.search(r"\.\.|\.$|\.lock$", name):
        return None
    return f"'{name[:90]}' cannot be a name. Use up to 80 letters, digits, '-' and '_', such as add-login."


Distinct = WrapValidator(_distinct)

Text = Annotated[str, BeforeValidator(spelled)]
Filled = Annotated[Text, AfterValidator(_filled)]
Word = Annotated[Filled, AfterValidator(str.strip)]
Name = Annotated[Word, AfterValidator(str.lower)]
Command = Annotated[str, BeforeValidator(_command), AfterValidator(_filled), AfterValidator(str.strip)]
ModelName = Annotated[Word, AfterValidator(_model)]
Url = Annotated[Word, AfterValidator(_url)]
Variable = Annotated[Word, AfterValidator(_variable)]

Count = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Rounds = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Dollars = Annotated[float, Field(ge=0), BeforeValidator(_number)]

Names = Annotated[list[Name], BeforeValidator(separated)]
Words = Annotated[list[Word], BeforeValidator(separated)]
Models = Annotated[list[ModelName], BeforeValidator(separated)]
Paths = Annotated[list[Word], BeforeValidator(listed)]
Commands = Annotated[list[Command], BeforeValidator(listed)]
Argv = Annotated[list[Text], BeforeValidator(words)]

Effort = Literal["minimal", "low", "medium", "high", "max"]
AnyCaseEffort = Annotated[Effort, BeforeValidator(lower)]
