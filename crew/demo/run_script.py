"""What the scripted model says in the demo. All that follows from it is real.

Four writers start together. One gets the median wrong and is sent back by its test. Two add a line at the same place
in the README, so whichever merges second has a conflict to resolve.
"""

from pathlib import Path

from crew.demo.script import Reply, Script, ScriptedCall, call, cast, paced

SAMPLE = Path(__file__).parent / "sample"
REQUEST = "ultrawork: add the median, mode, spread and standard deviation to tally's report"

MEASURES = {
    "median": ("return sorted(numbers)[len(numbers) // 2]", [4, 1, 3, 2], 2.5),
    "mode": ("return min(numbers, key=lambda n: (-numbers.count(n), n))", [3, 1, 3, 2], 3),
    "spread": ("return max(numbers) - min(numbers)", [4, 1, 9], 8),
    "deviation": (
        "centre = sum(numbers) / len(numbers)\n"
        "    return (sum((n - centre) ** 2 for n in numbers) / len(numbers)) ** 0.5",
        [2, 4, 4, 4, 5, 5, 7, 9],
        2,
    ),
}
"""The body of each function as first written, and an example for its test."""
RIGHT_MEDIAN = (
    "ordered, middle = sorted(numbers), len(numbers) // 2\n    return (ordered[middle] + ordered[~middle]) / 2"
)
NOTES = {
    "mode": "- `mode`: the most frequent number, and the smallest in a tie\n",
    "spread": "- `spread`: the largest number less the smallest\n",
}
TEST = """\
import unittest

from tally.{name} import {name}


class Test(unittest.TestCase):
    def test_{name}(self):
        self.assertEqual({name}({numbers}), {expected})
"""
REPORT_TEST = """\
    def test_shows_every_measure(self):
        self.assertEqual(report([1, 3]), "mean: 2\\nmedian: 2\\nmode: 1\\nspread: 2\\ndeviation: 1")

"""


def _plan(python: str) -> ScriptedCall:
    measures = [
        {
            "id": name,
            "prompt": f"Write tally/{name}.py with a test." + " Define it in the README." * (name in NOTES),
            "files": [f"tally/{name}.py", f"tests/test_{name}.py"],
            "verify": f"{python} -m unittest tests.test_{name}",
        }
        for name in MEASURES
    ]
    report = {
        "id": "report",
        "agent": "craftsman",
        "prompt": "Show every measure in the report.",
        "depends_on": [*MEASURES],
    }
    return call("submit_plan", tasks=[*measures, report], checks=[f"{python} -m unittest"])


def _measure(name: str) -> list[Reply]:
    """A writer's steps. Those after its first report are reached only if crew sends it back."""
    body, numbers, expected = MEASURES[name]
    readme = (SAMPLE / "README.md").read_text()
    writes = [
        call("write", path=f"tally/{name}.py", content=f"def {name}(numbers):\n    {body}\n"),
        call("write", path=f"tests/test_{name}.py", content=TEST.format(name=name, numbers=numbers, expected=expected)),
    ]
    if name in NOTES:
        writes.append(call("write", path="README.md", content=readme + NOTES[name]))
    replies = [
        Reply(
            "I will follow the shape of the mean.", [call("read", path="tally/mean.py"), call("read", path="README.md")]
        ),
        Reply(f"Writing {name} and its test.", writes),
        Reply(f"Added {name}, with a test."),
    ]
    if name in NOTES:
        both = call("write", path="README.md", content=readme + "".join(NOTES.values()))
        replies += [
            Reply("Another task changed the same line of the README.", [call("read", path="README.md")]),
            Reply("Both definitions belong there.", [both]),
            Reply(f"Added {name}, with a test, and kept both sides of the conflict."),
        ]
    if name == "median":
        fix = call("edit", path="tally/median.py", old=body, new=RIGHT_MEDIAN)
        replies += [
            Reply("The test is right: an even count has two middle numbers.", [fix]),
            Reply("Added median, with a test. It averages the two middle numbers of an even count."),
        ]
    return replies


def _report() -> list[Reply]:
    imports = "".join(f"from tally.{name} import {name}\n" for name in sorted(["mean", *MEASURES]))
    first_test = "    def test_shows_the_mean"
    edits = [
        call("edit", path="tally/report.py", old="from tally.mean import mean\n", new=imports),
        call("edit", path="tally/report.py", old="[mean]", new=f"[mean, {', '.join(MEASURES)}]"),
        call("edit", path="tests/test_report.py", old=first_test, new=REPORT_TEST + first_test),
    ]
    return [
        Reply(
            "Reading the report and its test.",
            [call("read", path=p) for p in ("tally/report.py", "tests/test_report.py")],
        ),
        Reply("All four measures have merged, so I can list them.", edits),
        Reply("The report shows all five measures."),
    ]


def build_script(python: str, pace: float) -> Script:
    """`python` is the command that runs the sample's tests. Each reply takes `pace` seconds."""
    research = call(
        "research",
        repository=["How is a measure added, and how is it tested?"],
        outside=["How is the median of an even count defined?"],
    )
    required = {
        "The median works for an even count.": "tests/test_median.py",
        "The mode settles ties.": "tests/test_mode.py",
        "The report shows every measure.": "tests/test_report.py",
    }
    proofs = [{"number": n, "met": True, "proof": proof} for n, proof in enumerate(required.values(), 1)]
    parts = cast(
        {
            "@lookout": [
                Reply("Searching for the measures.", [call("grep", pattern="MEASURES|def mean")]),
                "Each measure is a module in tally/, listed in MEASURES in tally/report.py. The tests use unittest.",
            ],
            "@archivist": "The median of an even count is the mean of its two middle numbers.",
            "@assessor": call("submit_requirements", requirements=list(required)),
            "@strategist": Reply("The measures are independent, and the report needs them all.", [_plan(python)]),
            "@critic": Reply(
                "Every requirement is covered.", [call("submit_review", approved=True, requirements=proofs)]
            ),
            "@sage": Reply("The design is sound: one module for each measure.", [call("submit_review", approved=True)]),
            **{f"@cadet Write tally/{name}.py": _measure(name) for name in MEASURES},
            "@craftsman": _report(),
            "@captain": [
                Reply("Two questions come before a plan.", [research]),
                "The report now shows the median, mode, spread and standard deviation, each with a test.",
            ],
        }
    )
    return paced(parts, pace)
