from tests.support.scratch import commit, git, write_files

RULE = {"pattern": "print($$$A)", "rewrite": "log(\n    $$$A)", "lang": "python"}


def test_search_goes_by_syntax_and_sees_what_grep_sees(seat, repo, tmp_path):
    commit(repo, {".hidden/a.py": '# print(0)\nx = "print(1)"\nprint(\n    2,\n)\n', "b.js": "print(3)\n"})
    write_files(repo, {"-new.py": "print(4)\n", ".venv/c.py": "print(5)\n", "../out.py": "print(6)\n"})
    (repo / "link.py").symlink_to(tmp_path / "out.py")
    for pattern in ("print($$$A)", "$F($$$A)"):
        text = seat("ast_search", pattern=pattern, lang="python").text
        assert text == "-new.py:1:print(4)\n.hidden/a.py:3:print( [+2 lines]"
    assert seat("ast_search", pattern="print($A)", lang="js", path="b.js").text == "b.js:1:print(3)"
    assert seat("ast_search", pattern="absent($A)", lang="python").text == "No matches."
    assert seat("ast_search", pattern="absent($A)", lang="klingon").error
    assert seat("ast_search", pattern="a; b", lang="python").error


def test_a_rewrite_is_previewed_first_and_keeps_every_other_byte(seat, repo):
    commit(repo, {"a.py": '\ufeffprint("é😀")\r\n# é\nx = 1; print(print(2))\r\n', "b.py": "print(3)"})
    preview = seat("ast_replace", **RULE).text
    assert "-print(3)\n+log(\n+    3)" in preview and "3 matches in 2 files. 1 more" in preview
    assert git(repo, "status", "--porcelain") == ""
    assert "Rewrote 3 matches" in seat("ast_replace", **RULE, apply=True).text
    assert (repo / "a.py").read_bytes() == '\ufefflog(\r\n    "é😀")\r\n# é\nx = 1; log(\r\n    print(2))\r\n'.encode()


def test_typescript_means_its_tsx_files_too_and_a_header_finds_its_block(seat, repo):
    commit(repo, {"a.ts": "old(1)\n", "b.tsx": "old(<p>x</p>)\n"})
    rule = {"pattern": "old($A)", "rewrite": "fresh($A)"}
    assert "2 matches in 2 files" in seat("ast_replace", **rule, lang="tsx").text
    assert "1 matches in 1 files" in seat("ast_replace", **rule | {"rewrite": "<b>{$A}</b>"}, lang="tsx").text
    seat("ast_replace", **rule, lang="typescript", apply=True)
    assert [(repo / name).read_text() for name in ("a.ts", "b.tsx")] == ["fresh(1)\n", "fresh(<p>x</p>)\n"]
    assert seat("ast_search", pattern="def $F($$$A):", lang="python").text.startswith("app.py:1:def greet")


def test_a_rewrite_that_would_drop_code_is_refused(seat, repo):
    commit(repo, {"a.py": "print(1)\n"})
    assert "does not capture $B" in seat("ast_replace", **RULE | {"rewrite": "log($B)"}, apply=True).text
    assert git(repo, "status", "--porcelain") == ""


def test_a_file_that_cannot_be_parsed_is_named(seat, repo):
    commit(repo, {"a.py": "print(1)\n", "old.py": b"print(2)  # caf\xe9\n"})
    assert "old.py" in seat("ast_replace", **RULE, apply=True).text
