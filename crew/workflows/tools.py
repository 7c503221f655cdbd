"""The tools that a run gives its agents on top of the built-in ones."""

from crew.engine.agents.tools import background, delegate, finish, history, look, planning, teams
from crew.tools.core.base import Tool
from crew.workflows.project import tools as project

_MODULES = (background, delegate, finish, history, look, planning, teams, project)
TOOLS = list({v.name: v for module in _MODULES for v in vars(module).values() if isinstance(v, Tool)}.values())
