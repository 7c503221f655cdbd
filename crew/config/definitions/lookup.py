"""The part of a Config against which commands and plans are read."""

from pathlib import Path
from typing import Protocol

from crew.config.definitions.agents import Agent
from crew.config.layers import Kind
from crew.config.settings import Settings


class Lookup(Protocol):
    @property
    def root(self) -> Path: ...
    @property
    def settings(self) -> Settings: ...
    def agent(self, name: str) -> Agent: ...
    def files(self, kind: Kind) -> dict[str, Path]: ...
