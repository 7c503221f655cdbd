"""Runs the named benchmarks, or all of them."""

import importlib
import itertools
import pkgutil
import sys

import benchmarks
from benchmarks.harness import show

known = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name not in ("__main__", "harness", "hiding")
]
names = list(itertools.takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
options = sys.argv[1 + len(names) :]
if options and names != ["verdicts"]:
    sys.exit("Only `verdicts` takes options, and it must be named alone.")
if unknown := set(names) - set(known):
    sys.exit(f"No benchmark is called {', '.join(sorted(unknown))}. There are: {', '.join(known)}.")
for name in names or known:
    print(f"\n{name}", flush=True)
    show(importlib.import_module(f"benchmarks.{name}").measure(*options))
