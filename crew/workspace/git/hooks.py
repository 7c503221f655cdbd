"""git's hooks run the project's code, which an agent may have written. So under a command that runs as the user, git is
given stand-ins that run each real hook in the sandbox. They run this file, which needs only the standard library.

A hook works on a copy of the git folder, since whoever can write the real one can make git run anything. The index, the
commit message and new objects are carried back.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

_NAMES = """
applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit
pre-rebase post-checkout post-merge pre-push post-rewrite reference-transaction post-index-change pre-auto-gc
sendemail-validate
""".split()  # noqa: SIM905
_STAND_IN = """#!/bin/sh
GIT_CONFIG_COUNT={count}
hook="$(git rev-parse --path-format=absolute --git-path hooks)/${{0##*/}}"
[ -x "$hook" ] || exit 0
exec {runner} "$hook" "$@"
"""
_PASSED_ON = re.compile(r"GIT_(AUTHOR_\w+|PREFIX|EDITOR|EXEC_PATH|REFLOG_ACTION)")
_LFS = re.compile(r'#!/bin/sh\n(command -v git-lfs .*\n)?git lfs [\w-]+ "\$@"\n*')
"""As `git lfs install` writes it. It needs the user's sign-in, and runs none of the project's code."""


def install(folder: Path, count: int, reaper: Sequence[str], prefix: Sequence[str], env: Mapping[str, str]) -> Path:
    """Returns what `core.hooksPath` must be, set by GIT_CONFIG_KEY_`count`. `prefix` and `env` confine a command, and
    of `folder` let it write only `work`."""
    (launch := folder / "launch.json").write_text(json.dumps({"reaper": reaper, "prefix": prefix, "env": env}))
    (stand_ins := folder / "hooks").mkdir()
    runner = shlex.join([sys.executable, "-I", "-S", __file__, str(launch)])
    for name in _NAMES:
        (stand_ins / name).write_text(_STAND_IN.format(count=count, runner=runner))
        (stand_ins / name).chmod(0o700)
    return stand_ins


def _git(*args: str) -> list[str]:
    return os.fsdecode(subprocess.run(["git", *args], stdout=subprocess.PIPE, check=True).stdout).splitlines()


def _copy_git_folder(own: Path, common: Path, copy: Path) -> None:
    for source in dict.fromkeys((common, own)):
        for entry in source.iterdir():
            if entry.name in ("refs", "reftable", "info") and entry.is_dir():
                shutil.copytree(entry, copy / entry.name, dirs_exist_ok=True)
            elif entry.name in ("hooks", "modules", "lfs", "rebase-merge", "rebase-apply") and entry.is_dir():
                (copy / entry.name).unlink(missing_ok=True)
                (copy / entry.name).symlink_to(entry)
            elif entry.is_file() and entry.name not in ("commondir", "gitdir") and entry.suffix != ".lock":
                shutil.copy2(entry, copy)
    (copy / "objects/info").mkdir(parents=True)
    (copy / "objects/info/alternates").write_text(f"{common / 'objects'}\n")


def _written(file: Path) -> bytes | None:
    """A link would have crew read, as the user, whatever it leads to."""
    return file.read_bytes() if os.path.realpath(file) == str(file) and file.is_file() else None


def _carry_objects(copy: Path, common: Path) -> None:
    for file in copy.glob("objects/??/*"):
        name, target = file.parent.name + file.name, common / file.relative_to(copy)
        if not target.exists() and (data := _written(file)):
            digest = hashlib.sha1 if len(name) == 40 else hashlib.sha256
            if digest(zlib.decompress(data)).hexdigest() == name:
                target.parent.mkdir(exist_ok=True)
                (partial := target.with_name(f"tmp_obj_{os.getpid()}")).write_bytes(data)
                partial.replace(target)


def _run(launch_file: Path, hook: Path, args: list[str]) -> int:
    if _LFS.fullmatch(hook.read_text(errors="replace")):
        return subprocess.run(["git", "lfs", hook.name, *args]).returncode
    launch = json.loads(launch_file.read_text())
    places = ("--git-dir", "--git-common-dir", "--git-path", "index")
    own, common, index = map(Path, _git("rev-parse", "--path-format=absolute", *places))
    copy = Path(tempfile.mkdtemp(dir=launch_file.parent / "work"))
    _copy_git_folder(own, common, copy)
    files = {index: copy / "index"}
    if hook.name.endswith("-msg"):
        files[Path(args[0])] = copy / Path(args[0]).name
        args = [str(files[Path(args[0])]), *args[1:]]
    before = {real: real.read_bytes() for real in files if real.exists()}
    for real in before:
        shutil.copy2(real, files[real])
    env = launch["env"] | {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    env |= {"GIT_DIR": str(copy), "GIT_WORK_TREE": os.getcwd(), "GIT_INDEX_FILE": str(copy / "index")}
    command = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', os.getcwd(), str(hook), *args]
    ours, theirs = socket.socketpair()
    argv = [*launch["reaper"], str(theirs.fileno()), *launch["prefix"], *command]
    with subprocess.Popen(argv, env=env, pass_fds=[theirs.fileno()]), ours:
        theirs.close()
        code = int(ours.recv(16) or 1)
    _carry_objects(copy, common)
    for real, own_copy in files.items():
        if (data := _written(own_copy)) not in (None, before.get(real)):
            real.write_bytes(data or b"")
    if code:
        print(
            f"[The {hook.name} hook ran in the sandbox. If that is why it failed, see permissions.read, "
            "permissions.write and permissions.network.]",
            file=sys.stderr,
        )
    return code


if __name__ == "__main__":
    sys.exit(_run(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
