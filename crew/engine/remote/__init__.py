"""Attempts and checks on other machines.

Three things pass between a coordinator and a worker, each by its own way:

- That there is work, and who has it: a Temporal workflow with one activity (`temporal`). Its history holds only names.
- All that must last, the code and the conversation included: a chain of commits on a git remote (`checkpoints`).
- What the agent does, and how it is steered: workflow queries, which Temporal relays and never stores (`protocol`).

An order is the coordinator's request for one attempt, or for one run of checks.
"""

from crew.errors import Refused


def check_settings(git_remote: str | None) -> None:
    from importlib.util import find_spec

    if not git_remote:
        raise Refused("Workers need `workers.git_remote`: a git repository that every machine can push to.")
    if not find_spec("temporalio"):
        raise Refused("Workers need the Temporal SDK. Install crew with its `temporal` extra: see docs/workers.md.")
