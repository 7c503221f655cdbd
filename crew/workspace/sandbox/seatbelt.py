"""The macOS sandbox."""

from pathlib import Path

from crew.workspace.sandbox.rules import Rules, in_order

_PROFILE = """(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/ptmx" "/dev/dtracehelper") (subpath "/dev/fd")
  (regex #"^/dev/ttys[0-9]+$"))
(deny appleevent-send lsopen job-creation)
(deny signal)
(allow signal (target same-sandbox))"""
_CLAUSES = {
    "write": "(allow file-read* file-write* {0})\n(allow network-outbound (remote unix-socket {0}))",
    "read": "(allow file-read* {0})\n(deny file-write* {0})",
    "hide": "(deny file-read-data file-write* {0})\n(deny network-outbound (remote unix-socket {0}))",
}


def prefix(rules: Rules, temp: Path | None) -> list[str]:
    """Later clauses win. Paths are passed as parameters, so that none is ever read as part of the profile."""
    ordered = in_order({**rules, temp: "write"} if temp else rules)
    clauses = [_CLAUSES[str(access)].format(f'(subpath (param "P{n}"))') for n, (_, access) in enumerate(ordered)]
    parameters = [f"-DP{n}={path}" for n, (path, _) in enumerate(ordered)]
    return ["/usr/bin/sandbox-exec", "-p", "\n".join([_PROFILE, *clauses]), *parameters, "--"]
