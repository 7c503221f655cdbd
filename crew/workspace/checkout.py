"""A folder that an agent or a check works in."""

from dataclasses import dataclass, field
from pathlib import Path

from crew.paths import project_state

DEPENDENCY_FOLDERS = (".venv", "venv", "node_modules")
"""Installed packages, at any depth: they outlast a wipe, and enter a snapshot only where git tracks them."""


@dataclass(frozen=True)
class Checkout:
    path: Path
    origin: Path
    """The user's tree. For that tree itself, the same as `path`."""
    home: Path
    """crew's private folder for this checkout, which no agent can write. It lasts as long as the checkout."""
    number: int = 0
    """0 for the user's tree and the lead's worktree; else unique among the project's worktrees."""
    generation: str = ""
    """Changes whenever a worktree is wiped for another task."""
    shared: dict[str, bool] = field(default_factory=dict, compare=False)
    """In the lead's worktree: the paths at which commands see the user's own files, and whether they can write them."""

    @property
    def is_users(self) -> bool:
        return self.path == self.origin

    @property
    def is_leads(self) -> bool:
        """Whether it is the worktree that stands for the user's tree, and has their packages and their repository."""
        return not self.is_users and not self.number

    def own(self, path: Path) -> Path:
        """An absolute path as it is in this checkout. Commands may see a worktree at the path of the user's tree."""
        theirs = path.is_relative_to(self.origin) and not path.is_relative_to(self.path)
        return self.path / path.relative_to(self.origin) if theirs else path


def users_checkout(root: Path) -> Checkout:
    """The user's own tree, in a repository or not."""
    home = project_state(root) / "checkout"
    home.mkdir(exist_ok=True)
    return Checkout(root, root, home)
