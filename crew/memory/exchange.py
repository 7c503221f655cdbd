"""Memories as a JSON file, to back them up or hand them on."""

import json
from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from crew.config.fields import lower
from crew.errors import Refused
from crew.memory import files, rules
from crew.memory.bank import MemoryBank, storable
from crew.memory.files import MOST_FILES
from crew.memory.privacy import Scrubber
from crew.memory.store import NEUTRAL, Memory, Scope

VERSION = 1
LARGEST = 100_000_000


def _as_map(value: Any) -> Any:
    value = [value] if isinstance(value, str) else value
    return dict.fromkeys(map(str, value)) if isinstance(value, list) else value


class ExportedMemory(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    text: str
    scope: Annotated[Scope, BeforeValidator(lower)] = "project"
    kind: Annotated[Literal["note", "fix", "preference"], BeforeValidator(lower)] = "note"
    source: str = Field("import", max_length=200)
    created: float | None = Field(None, ge=0)
    confirmed: float | None = Field(None, ge=0)
    utility: float = Field(NEUTRAL, ge=0, le=1)
    uses: int = Field(0, ge=0, le=10**9)
    files: Annotated[dict[str, list[int] | None], BeforeValidator(_as_map), Field(max_length=MOST_FILES)] = {}


def export(bank: MemoryBank, scope: Scope) -> tuple[str, int]:
    """The file, with a memory on each line, and their number. Rules are left out: they form again from the evidence."""
    memories = bank.stores[scope].where("kind != 'rule' ORDER BY number")
    lines = [json.dumps({name: getattr(memory, name) for name in ExportedMemory.model_fields}) for memory in memories]
    return f'{{"version": {VERSION}, "memories": [\n' + ",\n".join(lines) + "\n]}\n", len(lines)


def load(bank: MemoryBank, data: bytes, name: str, scope: Scope | None = None) -> tuple[int, int]:
    """Add all of a file's memories or none, to `scope` or else each to its own. Returns the new and the total."""
    scrub, memories = Scrubber(bank.root), []
    for number, given in enumerate(_entries(data, name), 1):
        try:
            entry = ExportedMemory.model_validate({"text": given} if isinstance(given, str) else given)
            memories.append(_memory(bank, entry, scope or entry.scope, scrub))
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "it"
            raise Refused(f"{name}, memory {number}: {place}: {fault['msg']}. Nothing was imported.") from None
        except Refused as error:
            raise Refused(f"{name}, memory {number}: {error} Nothing was imported.") from None
    stores = [bank.stores[used] for used in sorted({memory.scope for memory in memories})]
    with ExitStack() as stack:
        for store in stores:
            stack.enter_context(store.writing())
        new = sum(bank.merge(memory)[1] for memory in memories)
        for store in stores:
            rules.promote(store, bank.clock(), bank.stale)
    return new, len(memories)


def _entries(data: bytes, name: str) -> list[Any]:
    remedy = "It should be a file from `crew memory export`, or a JSON list of texts."
    if len(data) > LARGEST:
        raise Refused(f"{name} is larger than {LARGEST // 10**6} MB. Import it in parts.")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Refused(f"{name} is not valid JSON in UTF-8: {error}. {remedy}") from None
    if isinstance(document, dict):
        if str(version := document.get("version", VERSION)).strip() not in (f"{VERSION}", f"{VERSION}.0"):
            raise Refused(f"{name} has format version {version!r}, and this crew reads {VERSION}. Upgrade crew.")
        document = document.get("memories")
    if isinstance(document, dict | str):
        return [document]
    if not isinstance(document, list):
        raise Refused(f"{name} has no list `memories`. {remedy}")
    return document


def _memory(bank: MemoryBank, entry: ExportedMemory, scope: Scope, scrub: Scrubber) -> Memory:
    now, text = bank.clock(), storable(entry.text, scrub)
    created = min(entry.created or now, now)
    memory = Memory(text, entry.kind, scrub(entry.source), created, min(entry.confirmed or created, now))
    if scope == "project":
        samples = {files.checked(bank.tree, path): sample for path, sample in entry.files.items() if sample}
        memory.files = files.concerned(bank.tree, text, entry.files) | samples
    return replace(memory, utility=entry.utility, uses=entry.uses, scope=scope)
