"""What the user is shown of a built phase."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crew.errors import Refused
from crew.text import mask
from crew.workflows.project.state import Phase, Project


@dataclass(frozen=True)
class PhaseReview:
    phase: str
    title: str
    tag: str
    files: list[str]
    checks: dict[str, bool]
    evidence: list[str]
    qa: dict[str, Any] | None
    """The last round. None if the user went without."""
    skipped_steps: list[str]

    @property
    def markdown(self) -> str:
        qa = self.qa or {}
        failures = [f"**Open:** {failure['text']}" for failure in qa.get("failures", [])]
        verdict = (
            f"{'Failed' if failures else 'Passed'} in round {qa['round']}. {qa['summary']}" if qa else "Did not run."
        )
        parts = {
            "Try it yourself": qa.get("manual_steps", []),
            "Checks": [f"{'Passed' if ok else '**Failed**'}: `{run}`" for run, ok in self.checks.items()]
            + self.evidence,
            "QA": [verdict, *failures],
            "Steps that you skipped": self.skipped_steps,
            "Files": [f"`{file}`" for file in self.files],
        }
        lists = [
            "\n".join([f"## {name}\n", *(f"- {line}" for line in lines)]) for name, lines in parts.items() if lines
        ]
        return "\n\n".join([f"# {self.title}", *lists, f"Tagged `{self.tag}`."])


async def diff(root: Path, project: Project, phase: Phase) -> str:
    from crew.workspace.git.repo import open_repo

    repo = await open_repo(root)
    return mask("\n".join([await repo.diff(each.base, each.tip) for each in project.landed(phase)])) if repo else ""


def of(project: Project, phase: Phase) -> PhaseReview:
    if not (landings := project.landed(phase)):
        raise Refused(f"{project.name(phase)} is not built, so there is nothing to review yet.")
    rounds, last = phase.progress.rounds, landings[-1]
    return PhaseReview(
        phase.id,
        f"{project.name(phase)}: {phase.plan.title}",
        project.tag(phase.id),
        list(dict.fromkeys(file for landing in landings for file in landing.files)),
        last.checks,
        last.evidence,
        rounds[-1].verdict.model_dump() | {"round": len(rounds)} if rounds else None,
        [step.partition("/")[2] for step in phase.progress.skipped],
    )
