from crew.tools.core.base import offers
from tests.support.context import seated
from tests.support.scratch import write_files


def test_other_tools_names_mean_the_same(seat, repo):
    write_files(repo, {"a/b.txt": "one\nTwo\nthree\n"})
    assert seat("Read", file_path="a/b.txt", start_line=2, end_line=2).text.startswith("2\tTwo\n[")
    assert seat.events[0].tool == "read" and seat.events[0].args["path"] == "a/b.txt"
    assert seat("grep", pattern="two", include="*.txt", **{"-i": True, "-n": True}).text == "a/b.txt:2:Two"
    edits = [{"old_string": "one", "new_string": "1"}, {"oldText": "Two\n", "newText": ""}]
    assert not seat("MultiEdit", file_path="a/b.txt", edits=edits).error
    assert seat("shell", command=["cat", "b.txt"], workdir="a", description="Show", timeout=120000).text == "1\nthree"
    assert seat("shell", command=["bash", "-lc", "echo $PATH"]).text == seat("bash", cmd="echo $PATH").text
    assert "dry_run" in seat("write", path="c", content="", dry_run=True).text and not (repo / "c").exists()
    assert seat("edit", path="a/b.txt", old="three").error and "three" in (repo / "a/b.txt").read_text()


def test_a_folder_with_brackets_is_searched(seat, repo):
    write_files(repo, {"app/[lang]/page.tsx": "hit\n", "app/x/page.tsx": "hit\n"})
    for pattern in ("app/[lang]/*.tsx", "**/[lang]/**", f"{repo}/app/[lang]/*"):
        assert seat("glob", pattern=pattern).text == "app/[lang]/page.tsx"
    assert seat("glob", pattern="*", path="app/[lang]").text == "app/[lang]/page.tsx"
    assert seat("grep", pattern="hit", path="app/[lang]").text == "app/[lang]/page.tsx:1:hit"
    assert seat("glob", pattern="app/[xy]/*").text == "app/x/page.tsx"


def test_only_what_can_work_is_offered(repo):
    off = {"lsp": {name: {"disabled": True} for name in ("python", "typescript", "go", "rust")}}
    with seated(repo, lead=False, can_ask=False, settings=off) as seat:
        told = {offer.name: offer for offer in offers(seat.tools, seat.context, "anthropic")}
        assert not {"ask", "apply_patch"} & told.keys() and "outside" not in told["bash"].schema["properties"]
        assert "rename" not in told["tools"].description and "edit_cell" in told["tools"].description
        assert "apply_patch" in [offer.name for offer in offers(seat.tools, seat.context, "openai")]
