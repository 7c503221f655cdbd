import os
import re
import subprocess

from crew.tools.core.calls import call_tool
from tests.support.scratch import commit, write_files


def test_lines_are_numbered_as_an_editor_shows_them(seat, repo, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    (repo / "f").write_bytes(b"\xef\xbb\xbfa\r\nb\x0cc\ncaf\xe9")
    assert seat("read", path="f").text == "1\ta\n2\tb\x0cc\n3\tcaf\ufffd"
    assert seat("read", path="f", offset=2, limit=1).text == "2\tb\x0cc\n[Lines 2-2 of 3. Read on with offset=3.]"
    assert seat("read", path="f", offset=-1).text == "3\tcaf\ufffd"
    assert "only 3 lines" in seat("read", path="f", offset=9).text


def test_pages_fit_a_small_window_and_leave_nothing_out(seat, repo):
    lines = [f"line {n}" for n in range(500)]
    lines[100] = "".join(f"{n} " for n in range(2000))
    (repo / "f").write_text("\n".join(lines))
    seen, args = {}, {"offset": 1}
    while args:
        call = call_tool(seat.context, seat.tools, "c", "read", {"path": "f", **args}, max_tokens=300)
        text = seat.runner.run(call).text
        assert len(text) <= 900
        for number, line in re.findall(r"(?m)^(\d+)\t(.*)", text):
            seen[number] = seen.get(number, "") + line
        args = {name: int(value) for name, value in re.findall(r"(offset|column)=(\d+)", text)}
    assert list(seen.values()) == lines


def test_folders_media_and_what_cannot_be_read(seat, repo):
    write_files(repo, {"d/a.PNG": b"\x89PNG\r\n\0", "d/e/b.pdf": b"%PDF-1.4", "blob": b"\0\1", "empty": ""})
    os.mkfifo(repo / "pipe")
    assert seat("read", path="d").text == "a.PNG\ne/"
    assert seat("read", path="d/a.PNG").media == [repo / "d/a.PNG"]
    assert seat("read", path="d/e/b.pdf").media == [repo / "d/e/b.pdf"]
    assert seat("read", path="empty").text == "(empty file)"
    assert "binary" in seat("read", path="blob").text
    assert "not a regular file" in seat("read", path="pipe").text
    assert "Did you mean app.py?" in seat("read", path="ap.py").text


def test_a_page_that_begins_inside_a_private_key_does_not_show_it(seat, repo):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n" * 4
    commit(repo, {"notes.txt": f"-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\nafter\n"})
    text = seat("read", path="notes.txt", offset=3).text
    assert "MIIE" not in text and text.endswith("7\tafter")
