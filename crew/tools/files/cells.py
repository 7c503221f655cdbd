"""Replacing, adding and deleting a notebook's cells."""

import secrets
from typing import Literal

from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context
from crew.tools.files.access import shown, writable
from crew.tools.files.content import Text, load
from crew.tools.files.notebook import Cell, as_notebook
from crew.tools.files.read import is_stale
from crew.tools.files.write import commit


@tool("writes", rare=True, group="edit", repeatable=False, max_tokens=None)
async def edit_cell(
    context: Context,
    path: str,
    cell: str,
    source: str = "",
    mode: Literal["replace", "insert", "delete"] = "replace",
    kind: Literal["code", "markdown", "raw"] | None = None,
) -> Result:
    """Replace or delete a notebook's cell, by the number that `read` shows, or insert one after it (0: at the top).
    To change part of a cell, use edit."""
    file = await writable(context, path)
    before = load(file, path)
    if not (notebook := as_notebook(Text(before, path))):
        raise ToolError(f"{path} is not a valid notebook. Use edit.")
    if is_stale(context, file, before):
        raise ToolError(f"{path} has changed since you last saw it, so its cells may have moved. Read it again.")
    if mode == "replace" and not source and not kind:
        raise ToolError("Give the cell's new `source`, or delete it.")
    cells, index = notebook.cells, -1 if (mode, cell) == ("insert", "0") else notebook.index(cell)
    if mode == "delete":
        del cells[index]
    else:
        if mode == "insert":
            has_ids = (notebook.data.get("nbformat", 4), notebook.data.get("nbformat_minor", 0)) >= (4, 5)
            cells.insert(index := index + 1, {"metadata": {}} | ({"id": secrets.token_hex(4)} if has_ids else {}))
        if source or mode == "insert":
            notebook.set_source(index, source)
        kind = kind or cells[index].get("cell_type", "code")
        if kind != cells[index].get("cell_type"):
            kept = {key: value for key, value in cells[index].items() if key in ("id", "metadata", "source")}
            fresh: Cell = {"cell_type": kind} | ({"execution_count": None, "outputs": []} if kind == "code" else {})
            cells[index] = dict(sorted((kept | fresh).items()))
    done = {"replace": "Replaced", "insert": "Inserted", "delete": "Deleted"}[mode]
    then = "Nothing was run." if mode == "replace" else "The cells after it have new numbers."
    report = f"{done} cell {index + 1} of {shown(context, file)}. {then}"
    return await commit(context, {file: (before, notebook.saved())}, report)
