"""Several edits at once, edits with the wrong whitespace, patches and notebooks."""

import base64
import json

import pytest

from tests.support.scratch import write_files


def test_several_edits_are_made_all_or_none(seat, repo):
    write_files(repo, {"a": "x\ny\n"})
    failed = seat("edit", path="a", edits=[{"old": "x", "new": "1"}, {"old": "z", "new": "2"}])
    assert "Edit 2" in failed.text and (repo / "a").read_text() == "x\ny\n"
    seat("edit", path="a", old="", new="", edits=[{"old": "x", "new": "z"}, {"old": "z\ny", "new": "2"}])
    assert (repo / "a").read_text() == "2\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("if x:  \r\n  y\r\n", "if x:\n  y", "if x:\n  z", "if x:  \r\n  z\r\n"),
        ("a\n    if x:\n        y\n", "if x:\n    y\n", "if x:\n    z\nw\n", "a\n    if x:\n        z\n    w\n"),
        (
            "\tif x:\n\t\ty\n",
            "    if x:\n        y",
            "    if x:\n        if q:\n            y",
            "\tif x:\n\t\tif q:\n\t\t\ty\n",
        ),
        ("  f(a,  b)\n", "f(a, b)", "f(b)", "  f(b)\n"),
        ("if x:\n  y\n", "    if x:\n      y", "    if z:\n      y", "if z:\n  y\n"),
        ("a  b\na   b\n", "a b", "c", None),
        ("if x:\n    y\nz\n", "if x:\n    y\n    z", "if x:\n    w\n    z", None),
        ("ab\n", "a b", "c", None),
    ],
)
def test_whitespace_may_differ_if_the_place_and_the_indentation_are_clear(seat, repo, before, old, new, after):
    write_files(repo, {"a": before})
    assert seat("edit", path="a", old=old, new=new).error == (after is None)
    assert (repo / "a").read_bytes().decode() == (after or before)


def patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch"


def test_a_patch_adds_updates_moves_and_deletes(seat, repo):
    write_files(repo, {"a.sh": "def f():\r\n  x\r\ndef g():\r\n  x\r\nend", "gone": "1\n"})
    (repo / "a.sh").chmod(0o755)
    update = "*** Update File: a.sh\n*** Move to: b.sh\n@@ def g():\n-  x\n+  y\n@@\n end\n+more\n*** End of File"
    result = seat("apply_patch", input=patch(f"*** Add File: d/new\n+one\n+\n{update}\n*** Delete File: gone"))
    assert not result.error, result.text
    assert (repo / "b.sh").read_bytes() == b"def f():\r\n  x\r\ndef g():\r\n  y\r\nend\r\nmore"
    assert (repo / "b.sh").stat().st_mode & 0o111 and (repo / "d/new").read_text() == "one\n\n"
    assert not (repo / "a.sh").exists() and not (repo / "gone").exists()
    seat("bash", command=f"apply_patch <<'EOF'\n{patch('*** Delete File: b.sh')}\nEOF\n")
    assert not (repo / "b.sh").exists()


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("*** Update File: a\n@@\n-x\n+y", "2 places"),
        ("*** Update File: a\n@@\n-q\n+y", "is not in a"),
        ("*** Add File: a\n+y", "exists already"),
        ("*** Update File: a\n*** Move to: app.py", "exists already"),
        ("*** Delete File: ../a", "outside"),
        ("*** Add File: .git/a\n+y", "never change"),
        ("*** Update File: a\nx", "no place"),
    ],
)
def test_a_patch_with_a_fault_changes_nothing(seat, repo, rest, words):
    write_files(repo, {"a": "x\nx\n"})
    assert words in seat("apply_patch", input=patch(f"*** Add File: new\n+1\n{rest}")).text
    assert (repo / "a").read_text() == "x\nx\n" and not (repo / "new").exists()


def test_a_notebook_is_read_and_edited_by_cell(seat, repo):
    plot = {"output_type": "display_data", "data": {"image/png": base64.b64encode(b"\x89PNG" * 50_000).decode()}}
    code = {"cell_type": "code", "execution_count": 1, "id": "a", "metadata": {}, "outputs": [plot]}
    cells = [code | {"source": ['t = "é"\n', "draw(t)"]}, code | {"id": "b", "source": ["draw(2)"]}]
    saved = json.dumps({"cells": cells, "nbformat": 4, "nbformat_minor": 5}, indent=1, ensure_ascii=False) + "\n"
    write_files(repo, {"n.ipynb": saved})
    text = seat("read", path="n.ipynb").text
    assert 't = "é"\ndraw(t)' in text and "[cell 2: code]" in text and len(text) < 400
    assert seat("read", path="n.ipynb", cell=2).media[0].read_bytes() == b"\x89PNG" * 50_000
    assert "cells 1, 2" in seat("edit", path="n.ipynb", old="draw", new="plot").text
    seat("edit", path="n.ipynb", old='"é"\ndraw', new='"é"\nplot')
    assert (repo / "n.ipynb").read_text() == saved.replace("draw(t)", "plot(t)")
    seat("edit_cell", path="n.ipynb", cell=0, mode="insert", kind="markdown", source="# Title")
    seat("NotebookEdit", notebook_path="n.ipynb", cell_id="b", edit_mode="delete", new_source="")
    first, second = json.loads((repo / "n.ipynb").read_text())["cells"]
    assert first == {"cell_type": "markdown", "id": first["id"], "metadata": {}, "source": ["# Title"]}
    assert second["outputs"] == [plot]
