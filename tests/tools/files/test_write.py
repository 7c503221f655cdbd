import os
import stat

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from crew.text import MASK
from crew.tools.files import write
from tests.support.scratch import commit

KEY = "sk-" + "a1B2c3D4" * 5


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\ny", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\r\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nC\nd", b"a\r\nB\nC\r\nd\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"\xef\xbb\xbfa = 1\n", "a = 1", "b = 2", b"\xef\xbb\xbfb = 2\n"),
        (b"# caf\xe9\nx = 1\n", "x = 1", "x = 2", b"# caf\xe9\nx = 2\n"),
        (b"caf\xe9 = 1\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n"),
        (b"a\x0cb\xe2\x80\xa8c\rd\n", "d", "e", b"a\x0cb\xe2\x80\xa8c\re\n"),
        (b"x\n", "x", r"\1 \g<0>", b"\\1 \\g<0>\n"),
    ],
)
def test_an_edit_changes_only_the_bytes_it_names(seat, repo, before, old, new, after):
    (repo / "f").write_bytes(before)
    assert not seat("edit", path="f", old=old, new=new).error
    assert (repo / "f").read_bytes() == after


@settings(max_examples=300)
@given(
    pieces=st.lists(
        st.sampled_from([b"a", b"b", b" ", b"\n", b"\r\n", "é".encode(), "😀".encode(), b"\xff"]), max_size=30
    ),
    bom=st.sampled_from([b"", b"\xef\xbb\xbf"]),
    new=st.text("ab \n", max_size=8),
    data=st.data(),
)
def test_any_edit_gives_the_text_asked_for_and_keeps_all_bytes_around_it(seat, repo, pieces, bom, new, data):
    def seen(raw):
        return raw.decode(errors="replace").replace("\r\n", "\n")

    assume(pieces)
    start = data.draw(st.integers(0, len(pieces) - 1))
    end = data.draw(st.integers(start + 1, len(pieces)))
    head, middle, tail = (b"".join(part) for part in (pieces[:start], pieces[start:end], pieces[end:]))
    old, whole = seen(middle), seen(head + middle + tail)
    (repo / "f").write_bytes(bom + head + middle + tail)
    result = seat("edit", path="f", old=old, new=new)
    after = (repo / "f").read_bytes()
    assert result.error == (old == new or whole.find(old) != whole.rfind(old))
    if result.error:
        assert after == bom + head + middle + tail
    else:
        assert after.startswith(bom + head) and after.endswith(tail)
        assert seen(after[len(bom) :]) == seen(head) + new + seen(tail)


@pytest.mark.parametrize(
    ("before", "new", "reason"), [(b"caf\xe9 x\n", "é", "not UTF-8"), ("x\n".encode("utf-16"), "y", "UTF-16")]
)
def test_an_edit_that_would_mix_encodings_is_refused(seat, repo, before, new, reason):
    (repo / "f").write_bytes(before)
    assert reason in seat("edit", path="f", old="x", new=new).text
    assert (repo / "f").read_bytes() == before


def test_an_edit_keeps_the_mode_and_the_symlink_and_shows_people_a_diff(seat, repo):
    (repo / "run.sh").write_text("".join(f"echo {n}\n" for n in range(100)))
    (repo / "run.sh").chmod(0o751)
    (repo / "link").symlink_to("run.sh")
    result = seat("edit", path="link", old="echo 50\n", new="echo fifty\n")
    assert result.text == "Edited run.sh at line 51."
    assert "@@ -48,7 +48,7 @@" in result.diff and "-echo 50\n+echo fifty" in result.diff
    assert stat.S_IMODE((repo / "run.sh").stat().st_mode) == 0o751 and (repo / "link").is_symlink()
    assert seat.recordings == 1
    assert seat("write", path="new.txt", content="one\n").diff.endswith("@@ -0,0 +1 @@\n+one")


def test_an_ambiguous_edit_names_the_lines_and_all_changes_each(seat, repo):
    (repo / "f").write_text("x\ny\nx\n")
    assert "2 times (lines 1, 3)" in seat("edit", path="f", old="x", new="z").text
    assert "2 places" in seat("edit", path="f", old="x", new="z", all=True).text
    assert (repo / "f").read_text() == "z\ny\nz\n"


def test_a_miss_shows_the_nearest_lines_of_a_huge_file(seat, repo):
    (repo / "f.py").write_text("".join(f"def step_{n}(value):\n\treturn value + {n}\n" for n in range(100_000)))
    text = seat("edit", path="f.py", old="def step_87654(value):\nreturn value + 87654", new="pass").text
    assert "only in whitespace" in text and "175309\tdef step_87654(value):" in text
    assert "175310\t" in seat("edit", path="f.py", old="def step_87654(valeu):\n\treturn 87654", new="").text
    assert "nothing there is like it" in seat("edit", path="f.py", old="class Zebra: ...", new="").text


def test_masked_secrets_are_never_written_back(seat, repo):
    source = f'key = "{KEY}"\nretries = 1\n'
    commit(repo, {"settings.py": source})
    assert KEY not in seat("read", path="settings.py").text
    masked = source.replace(KEY, MASK)
    for result in (
        seat("write", path="settings.py", content=masked.replace("1", "2")),
        seat("write", path="copy.py", content=masked),
        seat("edit", path="settings.py", old=masked, new=masked.replace("1", "2")),
        seat("edit", path="settings.py", old="retries = 1", new=masked),
    ):
        assert result.error and "real value" in result.text
    result = seat("edit", path="settings.py", old="retries = 1", new="retries = 2")
    assert (repo / "settings.py").read_text() == f'key = "{KEY}"\nretries = 2\n'
    assert KEY not in result.diff and KEY not in repr(seat.events)


def test_write_makes_folders_and_keeps_a_files_endings_and_bom(seat, repo):
    seat("write", path="a/b/new.txt", content="é\n")
    assert (repo / "a/b/new.txt").read_text() == "é\n"
    (repo / "f").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    seat("write", path="f", content="a\nc\nd\n")
    assert (repo / "f").read_bytes() == b"\xef\xbb\xbfa\r\nc\r\nd\r\n"


def test_write_does_not_undo_what_the_user_changed_since_it_was_read(seat, repo):
    seat("read", path="app.py")
    seat("edit", path="app.py", old="Hello", new="Hi")
    assert not seat("write", path="app.py", content="mine = 1\n").error
    (repo / "app.py").write_text("mine = 1\nusers = 2\n")
    seat("edit", path="app.py", old="mine = 1", new="mine = 2")
    assert "Read it again" in seat("write", path="app.py", content="mine = 3\n").text
    assert "users" in seat("read", path="app.py").text
    assert not seat("write", path="app.py", content="mine = 3\nusers = 2\n").error


def test_a_failed_write_leaves_every_file_as_it_was(seat, repo, monkeypatch):
    def replace(source, target, real=os.replace):
        if target.name == "b":
            raise OSError(28, "No space left on device")
        real(source, target)

    commit(repo, {"a": "1", "b": "1"})
    names = sorted(os.listdir(repo))
    monkeypatch.setattr(os, "replace", replace)
    changes = {repo / "a": (b"1", b"2"), repo / "new": (None, b"2"), repo / "b": (b"1", b"2")}
    with pytest.raises(OSError, match="No space"):
        seat.runner.run(write.commit(seat.context, changes, ""))
    assert (repo / "a").read_text() == (repo / "b").read_text() == "1" and sorted(os.listdir(repo)) == names
