"""What the project demo's team writes. The store and `find` each have a fault, for a teammate and QA to catch."""

_PRINTS = """\
import contextlib
import io

import tests
from jot import {command}, store


class Command(tests.Case):
    def test_what_it_prints(self):
        store.add("Milk")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            {command}.run({words})
        self.assertEqual(printed.getvalue(), "{output}\\n")
"""
FILES = {
    "README.md": "# Jot\n\n    python -m jot add Buy milk\n    python -m jot list\n",
    "jot/__init__.py": '"""A tiny notebook."""\n',
    "jot/store.py": """\
import os
from pathlib import Path


def _file():
    return Path(os.environ.get("JOT_FILE", "notes.log"))


def load():
    return _file().read_text().splitlines()


def add(note):
    with _file().open("a") as file:
        print(note, file=file)
""",
    "jot/__main__.py": """\
import importlib
import sys

name, *words = sys.argv[1:] or ["list"]
try:
    command = importlib.import_module(f"jot.{name}").run
except (ImportError, AttributeError):
    sys.exit(f"jot has no command '{name}'.")
command(words)
""",
    "jot/add.py": 'from jot import store\n\n\ndef run(words):\n    store.add(" ".join(words))\n',
    "jot/list.py": "from jot import store\n\n\ndef run(words):\n    for note in store.load():\n        print(note)\n",
    "jot/count.py": "from jot import store\n\n\ndef run(words):\n    print(len(store.load()))\n",
    "jot/find.py": """\
from jot import store


def run(words):
    for note in store.load():
        if all(word in note for word in words):
            print(note)
""",
    "jot/export.py": """\
from jot import store


def markdown(notes):
    return "\\n".join(f"- {note}" for note in notes)


def run(words):
    print(markdown(store.load()))
""",
    "jot/serve.py": """\
import html
import os
from wsgiref.simple_server import make_server

from jot import store


def page():
    return "<h1>Jot</h1>" + "".join(f"<p>{html.escape(note)}</p>" for note in store.load())


def respond(request, start):
    start("200 OK", [("Content-Type", "text/html; charset=utf-8")])
    return [page().encode()]


def run(words):
    server = make_server("127.0.0.1", int(os.environ.get("PORT", 8000)), respond)
    print(f"Jot is at http://127.0.0.1:{server.server_port}")
    server.serve_forever()
""",
    "tests/__init__.py": """\
import os
import tempfile
import unittest


class Case(unittest.TestCase):
    def setUp(self):
        os.environ["JOT_FILE"] = self.enterContext(tempfile.TemporaryDirectory()) + "/notes"
""",
    "tests/test_store.py": """\
import tests
from jot import store


class Store(tests.Case):
    def test_a_note_is_kept(self):
        store.add("Milk")
        self.assertEqual(store.load(), ["Milk"])
""",
    "tests/test_commands.py": """\
import subprocess
import sys

import tests


class Commands(tests.Case):
    def test_a_note_that_is_added_is_listed(self):
        subprocess.run([sys.executable, "-m", "jot", "add", "Milk"], check=True)
        self.assertEqual(subprocess.check_output([sys.executable, "-m", "jot", "list"]), b"Milk\\n")
""",
    "tests/test_find.py": _PRINTS.format(command="find", words=["Milk"], output="Milk"),
    "tests/test_count.py": _PRINTS.format(command="count", words=[], output="1"),
    "tests/test_serve.py": """\
import tests
from jot import serve, store


class Page(tests.Case):
    def test_before_the_first_note(self):
        self.assertEqual(serve.page(), "<h1>Jot</h1>")

    def test_a_note_stays_text(self):
        store.add("<b>")
        self.assertIn("&lt;b&gt;", serve.page())
""",
    "tests/test_export.py": """\
import tests
from jot import export


class Export(tests.Case):
    def test_each_note_is_an_item(self):
        self.assertEqual(export.markdown(["a", "b"]), "- a\\n- b")
""",
}
