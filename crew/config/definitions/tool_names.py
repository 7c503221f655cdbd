"""What other coding tools call the tools that crew has too."""

from crew.config.fields import fold

_OTHERS = {
    "read": "readfile view ls list listdir listdirectory notebookread",
    "write": "writefile createfile",
    "edit": "multiedit editfile strreplace replace",
    "edit_cell": "notebookedit",
    "apply_patch": "patch",
    "bash": "shell shellcommand runshellcommand execcommand",
    "grep": "grepsearch searchfilecontent",
    "glob": "",
    "todo": "todowrite writetodos updateplan",
    "delegate": "task agent",
    "web_fetch": "",
    "skill": "",
}
_OWN = {other: name for name, others in _OTHERS.items() for other in (fold(name), *others.split())}


def own_name(name: str) -> str:
    """Empty for a tool that has no counterpart."""
    return _OWN.get(fold(name), "")
