"""Python's collector, set for a process that imports much and then makes little lasting garbage."""

import atexit
import gc


def collect_rarely() -> None:
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # The last collection would only walk through every imported module.
