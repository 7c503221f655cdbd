"""Tools that start or steer work, and so need the engine. Each module here adds the Tools that it defines."""

import importlib
import pkgutil
from dataclasses import dataclass
from functools import cache

from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.tools.core.base import Tool
from crew.tools.core.context import Context


@dataclass(frozen=True, kw_only=True)
class EngineContext(Context):
    caller: tuple[Run, Job]


@cache
def handed() -> list[Tool]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return list({v.name: v for module in modules for v in vars(module).values() if isinstance(v, Tool)}.values())


def caller(context: Context) -> tuple[Run, Job]:
    assert isinstance(context, EngineContext)
    return context.caller
