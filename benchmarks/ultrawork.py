"""What a planned run sends, and how many replies it waits for before anything is built."""

from benchmarks.harness import Row, world
from crew.demo.script import ScriptedRequest, call, cast

APPROVE = call("submit_review", approved=True)
MODULE = "".join(f"def helper_{n}(value):\n    return value + {n}\n\n\n" for n in range(40))


def builder(name: str) -> list[object]:
    """It reads, edits and reports. The last two steps are for a finding."""
    path = f"{name}.py"
    edits = (call("edit", path=path, old=f"def helper_{n}(", new=f"NEW_{n} = 1\n\n\ndef helper_{n}(") for n in (0, 1))
    return [call("read", path=path), next(edits), f"Extended {path}.", next(edits), "Fixed."]


def feature(names: str) -> list[ScriptedRequest]:
    tasks = [{"id": name, "prompt": f"Extend {name}.py.", "files": [f"{name}.py"]} for name in names]
    parts = {
        "@captain": [call("research", repository=["How are the modules laid out?"]), "Done."],
        "@lookout": " ".join(f"{name}.py holds forty helpers." for name in names),
        "@assessor": call("submit_requirements", requirements=[f"{name}.py is extended." for name in names]),
        "@strategist": call("submit_plan", tasks=tasks),
        "@critic Review this plan": APPROVE,
        "@critic": [call("submit_review", approved=False, findings=["a.py lacks its second constant."]), APPROVE],
        "@sage": APPROVE,
        **{f"@cadet Extend {name}.py": builder(name) for name in names},
    }
    with world({f"{name}.py": MODULE for name in names}) as place, place.model(cast(parts)) as server:
        place.run("run", "ultrawork: extend the modules")
        return server.requests


def before_building(requests: list[ScriptedRequest]) -> int:
    """Assessor works beside the research."""
    agents = [request.agent for request in requests if request.agent != "assessor"]
    return agents.index("cadet")


def measure() -> list[Row]:
    four, one = feature("abcd"), feature("a")
    return [
        Row("Replies in a row before the first builder", before_building(four), "", 4),
        Row("The same for a plan of one task", before_building(one), "", 3),
        Row("Four tasks and one finding: requests", len(four), "", 24),
        Row("Four tasks and one finding: sent", sum(len(request.raw) for request in four) / 1000, "kB", 320),
    ]
