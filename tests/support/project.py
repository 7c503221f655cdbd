"""The demo's project, and a customer at the command line."""

import json

from crew.demo import project_script
from crew.demo.script import call, cast

UNSANDBOXED = {"permissions": {"shell": "allow"}}
UNATTENDED = {"approve_spec": False, "approve_plan": False}


def jot():
    return project_script.build_script("python", 0)


class Customer:
    """Each command must end with the exit code `code`, and returns its JSON."""

    def __init__(self, crew, folder):
        self.crew, self.folder = crew, folder

    def run(self, *args, code=3):
        result = self.crew("project", *args, "--json", cwd=self.folder)
        assert result.code == code, result
        return result.json

    def __call__(self, action, *flags, code=3, **payload):
        return self.run("action", action, json.dumps(payload), *flags, code=code)

    @property
    def status(self):
        return self.run("status", code=0)


def statuses(report):
    return {phase["id"]: phase["status"] for phase in report["phases"]}


def phase(name, *steps, **more):
    """Each step's prompt is "Make NAME."."""
    planned = [{"id": step, "agent": "backend", "prompt": f"Make {step}."} for step in steps or [name]]
    return {"id": name, "title": name.title(), "checks": ["test ! -e broken"], "steps": planned} | more


def plan(*phases, **more):
    change = {"summary": "A plan.", "run": {"command": "true"}, "hires": [{"name": "backend"}], "phases": phases}
    return call("edit_plan", change=change | project_script.DOCUMENTS | more)


def verdict(*failures):
    found = [{"owner": "backend", "text": text} for text in failures]
    return call("submit_qa", verdict={"summary": "I ran it.", "failures": found})


def small(planned, **parts):
    """A team that builds `planned`, each step as one file. `parts` come first, as in `cast`."""

    def cto(request):
        if "submit_lessons" in request.tools:
            return call("submit_lessons", summary="Built.", lessons=["Plan the schema before the routes."])
        return planned if "edit_plan" in request.tools else "The map: app.py greets."

    def build(request):
        name = request.prompt.partition("Make ")[2].partition(".")[0] or "fix"
        return "Made." if request.results else call("write", path=f"{name}.txt", content=f"{name}\n")

    usual = {
        "@ceo": lambda _: call("submit_spec", title="Small", spec="R1: files.", assumptions=[]),
        "@cto": cto,
        "@qa": [call("bash", command="ls"), verdict()],
        "": build,
    }
    return cast(parts | {key: part for key, part in usual.items() if key not in parts})
