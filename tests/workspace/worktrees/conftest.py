import pytest

from crew.workspace.sandbox import bubblewrap
from crew.workspace.worktrees import mirror


@pytest.fixture
def overlays(monkeypatch, tmp_path):
    """Every ignored folder counts as large."""
    if not bubblewrap.can_overlay(tmp_path):
        pytest.skip("needs a bubblewrap that can overlay")
    monkeypatch.setattr(mirror, "OVERLAY_FROM", 0)
    monkeypatch.setattr(mirror, "OVERLAY_OUTPUT_FROM", 0)


@pytest.fixture(params=["copied", "overlaid", "apart"])
def mode(request):
    """`permissions.shell`, for each way in which a worktree gets the user's folders."""
    if request.param == "overlaid":
        request.getfixturevalue("overlays")
    return "allow" if request.param == "apart" else "auto"
