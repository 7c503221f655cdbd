"""pytest, unittest, node:test, jest, vitest, mocha, RSpec and minitest, through a hook that the interpreter loads.

Their own options for a report would replace the user's reporters, or clash with them. A hook instead writes one file
for each run, with a line of JSON for each test.
"""

import json
import os
from collections.abc import Mapping

from crew.engine.verify.reports.cases import RANK, Report, Reported
from crew.engine.verify.reports.reader import Reader, joined, lines


class Hooked(Reader):
    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        folder = self.place.folder
        node = json.dumps(str(folder / "node.cjs"), ensure_ascii=False)
        switches = {
            "PYTHONPATH": joined(str(folder), env.get("PYTHONPATH"), separator=os.pathsep),
            "NODE_OPTIONS": joined(env.get("NODE_OPTIONS"), f"--require {node}"),
        }
        if len(str(folder).split()) == 1:
            switches["RUBYOPT"] = joined(env.get("RUBYOPT"), f"-r{folder}/ruby.rb")
        else:  # RUBYOPT has no quoting
            switches["RUBYOPT"] = joined(env.get("RUBYOPT"), "-rruby.rb")
            switches["RUBYLIB"] = joined(env.get("RUBYLIB"), str(folder), separator=os.pathsep)
        return switches

    def runs(self) -> list[Report]:
        files = sorted(self.place.folder.glob("*.jsonl"))
        return [[result for line in lines(file) if (result := _result(line))] for file in files]


def _result(line: str) -> Reported | None:
    try:
        file, name, status, message = json.loads(line)
        return Reported(str(name), status, str(file), str(message)) if status in RANK else None
    except (ValueError, TypeError):  # the runner was killed in the middle of a line
        return None
