"""The macOS sandbox."""

from collections.abc import Collection
from pathlib import Path

from crew.workspace.sandbox.rules import Rules, access_at, in_order

# A rule for one operation beats a rule for a wildcard, whatever their order. So whatever is denied by name is allowed
# again by the same name. The two fcntls change a file through a descriptor that is open for reading.
_PROFILE = """(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (literal "/dev/dtracehelper")
  (literal "/dev/tty") (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
(deny system-fcntl (fcntl-command 80 110))
(deny appleevent-send lsopen job-creation user-preference-write)
(deny mach-lookup (global-name "com.apple.pasteboard.1"))
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))"""
# A name that is looked up can carry data too, so the resolver is out of reach. `localhost` needs none.
_LOCAL_ONLY = """(deny network-outbound (remote ip "*:*"))
(allow network-outbound (remote ip "localhost:*"))
(deny network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(deny mach-lookup (global-name "com.apple.dnssd.service") (global-name "com.apple.nsurlsessiond"))"""
_READ = "({0} file-read-data file-read-xattr {1})\n({0} network-outbound (remote unix-socket {1}))"
_USERS_TEMP = "^/private/var/folders/[^/]+/[^/]+/T/"
# `mktemp` and bash's here-documents ignore TMPDIR. /usr/bin/git and its like read xcrun's cache, outside too.
_IGNORE_TMPDIR = f"""(allow file-read-data file-read-xattr file-write*
  (regex #"{_USERS_TEMP}(tmp\\.[^/]+|[^/]+\\.{"[A-Za-z0-9]" * 8}[A-Za-z0-9]?[A-Za-z0-9]?)(/|$)")
  (regex #"^/private(/var)?/tmp/sh-thd"))
(allow file-read-data (regex #"{_USERS_TEMP}xcrun_db$"))"""


def prefix(rules: Rules, temp: Path | None, closed_ports: Collection[int] | None = None) -> list[str]:
    """Later clauses win. Paths are passed as parameters, so that none is ever read as part of the profile."""
    rules = {**rules, temp: "write"} if temp else rules
    parameters: dict[Path, str] = {}

    def parameter(path: Path) -> str:
        name = parameters.setdefault(path, f"P{len(parameters)}")
        return f'(param "{name}")'

    clauses = [_PROFILE]
    if closed_ports is not None:
        clauses += [_LOCAL_ONLY, *(f'(deny network-outbound (remote ip "localhost:{port}"))' for port in closed_ports)]
    for path, access in in_order(rules):
        where = f"(subpath {parameter(path)})"
        clauses.append(_READ.format("deny" if access == "hide" else "allow", where))
        clauses.append(f"({'allow' if access == 'write' else 'deny'} file-write* {where})")
    # Rules go by path, so a folder that was renamed would take what it holds out of their reach.
    above = {folder for path, access in rules.items() if access != "write" for folder in path.parents}
    for folder in sorted(folder for folder in above if access_at(rules, folder) == "write"):
        clauses.append(f"(deny file-write-unlink (literal {parameter(folder)}))")
    profile = "\n".join([*clauses, _IGNORE_TMPDIR])
    return ["/usr/bin/sandbox-exec", "-p", profile, *(f"-D{name}={path}" for path, name in parameters.items()), "--"]
