import shutil

from tests.support.scratch import write_files


def test_doctor_gives_one_line_for_each_missing_program(crew, configure, home, repo):
    (folder := home / "bin").mkdir()
    for name, real in {"git": "git", "rustup": "true", "rust-analyzer": "true"}.items():
        (folder / name).symlink_to(shutil.which(real))
    configure(mcp={"db": {"command": "uvx db-server"}}, browser={"executable": "no-such"})
    write_files(repo, {".claude/skills/torn/SKILL.md": "---\nopen"})
    report = crew("doctor", "--json", env={"PATH": folder}).json
    fixes = {row["name"]: row["fix"] for row in report["optional"] if row["state"] == "absent"}
    expected = {
        "typescript language server": "npm install",
        "go language server": "go install",
        "rust language server": "rustup component add",
        "browser": "browser.executable",
        "db MCP server": "Install uv",
        "playwright MCP server": "Install Node.js",
    }
    assert fixes.keys() == expected.keys()
    assert all(words in fixes[name] and "\n" not in fixes[name] for name, words in expected.items())
    assert any("torn/SKILL.md:1" in row["detail"] for row in report["system"])
