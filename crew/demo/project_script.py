"""The script of `crew project start --demo`: a notebook in three phases, with the failures of a real project."""

import re
from typing import Any

from crew.demo.project_files import FILES
from crew.demo.script import Answer, Script, ScriptedCall, ScriptedRequest, call, cast, paced

WISH = "A tiny notebook: I jot a line down in the terminal, and find it again later."
CUSTOMER: list[tuple[str, dict[str, Any]]] = [
    ("chat", {"text": WISH}),
    ("answer", {"option": "Only me"}),
    ("answer", {"option": "A plain text file"}),
    ("approve-spec", {}),
    ("cto-chat", {"text": "Never print a traceback."}),
    ("approve-plan", {}),
    ("change-request", {"text": "I want to see how many notes I have."}),
    ("apply-change-order", {}),
    ("rollback-phase", {"phase": "count"}),
    ("skip-phase", {"phase": "count"}),
]
CARDS = [
    {"topic": "users", "question": "Who writes in the notebook?", "options": ["Only me", "My whole team"]},
    {"topic": "data", "question": "Where should the notes be kept?", "options": ["A plain text file", "A database"]},
]
SPEC = """\
## Users

One person, on their own machine.

## Flows

- R1: `jot add TEXT` keeps a note, and `jot list` prints all of them.
- R2: `jot serve` shows the notes on a local page.
- R3: `jot find WORD` prints the notes that hold the word, in any letter case.
- R4: `jot export` prints the notes as a Markdown list.

## Data

One note a line, in `notes.log`, or in the file that `JOT_FILE` names."""
DOCUMENTS = {
    "architecture": "# Architecture\n\n`jot/store.py` keeps the notes. Each command is a module beside it.",
    "conventions": "# Conventions\n\nThe standard library only. Each module has a test file in `tests/`.",
    "contracts": "# Contracts\n\n- `store.load()` returns the notes, or `[]`.\n- A command has `run(words)`.",
    "decisions": "# Decisions\n\nA text file, not SQLite: the customer can read it with any editor.",
}
STEPS = {
    "store": ("backend", "Write the store, with load and add.", []),
    "commands": ("backend", "Write the entry point, and the add and list commands.", ["store"]),
    "page": ("frontend", "Write the serve command, which shows the notes as a page.", ["store"]),
    "find": ("backend", "Write the find command.", []),
    "markdown": ("frontend", "Write the export command.", []),
    "counter": ("backend", "Write the count command.", []),
}
PHASES = {
    "notes": ("Write and read notes", ["store", "commands", "page"], "list", "Milk"),
    "search": ("Find a note", ["find"], "find milk", "Milk"),
    "export": ("Export as Markdown", ["markdown"], "export", "- Milk"),
    "count": ("Count the notes", ["counter"], "count", "1"),
}
"""The title, the steps, and the command that QA tries with what it must print."""
LESSON = "Say in the plan whether matching ignores letter case: QA caught a search that did not."


def _phase(name: str, python: str) -> dict[str, Any]:
    title, steps, command, output = PHASES[name]
    return {
        "id": name,
        "title": title,
        "acceptance": [f"After `jot add Milk`, `jot {command}` prints `{output}`."],
        "checks": [f"{python} -m unittest -q"],
        "steps": [dict(zip(("id", "agent", "prompt", "depends_on"), (s, *STEPS[s]), strict=True)) for s in steps],
    }


def _write(*paths: str) -> list[ScriptedCall]:
    return [call("write", path=path, content=FILES[path]) for path in paths]


def _fix(path: str, old: str, new: str, report: str) -> list[Answer]:
    return [call("read", path=path), call("edit", path=path, old=old, new=new), report]


def _ceo(request: ScriptedRequest) -> Answer:
    if request.step == 0 and "ask_cards" in request.tools:
        covered = ["scope", "flows", "integrations", "platform", "non-functional", "done"]
        return call("ask_cards", message="Two things would change what we build.", cards=CARDS, covered=covered)
    return call("submit_spec", title="Jot", spec=SPEC, assumptions=["Notes are never edited or deleted."])


def _cto(request: ScriptedRequest, python: str) -> Answer:
    said = re.search(r"<the_customer_says>\n(.*?)\n</the_customer_says>", request.last, re.DOTALL)
    if "submit_lessons" in request.tools:
        return call("submit_lessons", summary="Jot is built. QA and a teammate each caught a fault.", lessons=[LESSON])
    if "propose_changes" in request.tools:
        if "- count: " in request.last:
            return "This demo's script knows one change order, and you have had it."
        change = {"summary": "Add a `count` command, as a small phase.", "phases": [_phase("count", python)]}
        return call("propose_changes", changes=[change])
    if said:
        return call("edit_plan", change={"summary": "Every step will be told that.", "note": said[1]})
    if "edit_plan" not in request.tools:
        return "# Codebase\n\nThere is nothing here that Jot builds on."
    plan = {
        "summary": "Three phases, each of which you can try. Two people build them.",
        "run": {"command": f"{python} -m jot serve", "url": "http://127.0.0.1:$PORT"},
        "hires": [{"name": "backend"}, {"name": "frontend"}],
        "skills": [{"name": "frontend-ui-ux", "reason": "For the page of notes.", "agents": ["frontend"]}],
        "phases": [_phase(name, python) for name in ("notes", "search", "export")],
    }
    return call("edit_plan", change=plan | DOCUMENTS)


def _qa(request: ScriptedRequest, python: str) -> Answer:
    """The verdict follows from what the product really prints."""
    command, output = next(phase[2:] for phase in PHASES.values() if f"<phase>\n{phase[0]}" in request.prompt)
    if not request.step:
        script = f'export JOT_FILE="$(mktemp)"; {python} -m jot add Milk && echo "[$({python} -m jot {command})]"'
        return call("bash", command=script)
    trial = f"After `jot add Milk`, `jot {command}` must print `{output}`."
    failures = [] if f"[{output}]" in request.text else [{"owner": "backend", "text": f"{trial} It does not."}]
    summary = f"I added a note and ran `jot {command}`."
    return call("submit_qa", verdict={"summary": summary, "failures": failures, "manual_steps": [trial]})


def build_script(python: str, pace: float) -> Script:
    """`pace` is the seconds that a reply takes."""
    prompts = {name: prompt for name, (_, prompt, _) in STEPS.items()}
    bug = "`store.load()` raises FileNotFoundError before the first note. The contract says that it returns []."
    parts = cast(
        {
            "@ceo": _ceo,
            "@cto": lambda request: _cto(request, python),
            "@qa": lambda request: _qa(request, python),
            "is blocked by a fault": _fix(
                "jot/store.py", ".splitlines()", ".splitlines() if _file().exists() else []", "It now returns []."
            ),
            "QA ran the software": _fix(
                "jot/find.py", "word in note", "word.lower() in note.lower()", "`find` now ignores letter case."
            ),
            "<handoff_note>": [_write("tests/test_export.py"), "`jot export` prints a Markdown list, and is tested."],
            prompts["store"]: [
                _write("jot/__init__.py", "jot/store.py", "tests/__init__.py", "tests/test_store.py"),
                call("post_message", to="frontend", text="Notes are raw text. Escape them in the page."),
                "`store.load` and `store.add` work.",
            ],
            prompts["commands"]: [
                _write("jot/__main__.py", "jot/add.py", "jot/list.py", "tests/test_commands.py", "README.md"),
                "`jot add` and `jot list` work.",
            ],
            prompts["page"]: [
                _write("jot/serve.py", "tests/test_serve.py"),
                call("report_bug", to="backend", text=bug),
                "`jot serve` shows the notes, escaped.",
            ],
            prompts["find"]: [_write("jot/find.py", "tests/test_find.py"), "`jot find` works."],
            prompts["markdown"]: [
                _write("jot/export.py"),
                call("handoff", note="jot/export.py is written. Its test is still to write."),
            ],
            prompts["counter"]: [_write("jot/count.py", "tests/test_count.py"), "`jot count` works."],
        }
    )
    return paced(parts, pace)
