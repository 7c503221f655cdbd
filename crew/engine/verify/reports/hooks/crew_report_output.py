"""The report of one run of pytest or unittest."""

import json
import os

FOLDER = os.path.dirname(__file__)
SWITCH = "CREW_TEST_REPORTS"


class Output:
    """Until it is closed, other runners record nothing: a test has started them."""

    folder = FOLDER

    @staticmethod
    def wanted():
        return os.environ.get(SWITCH) == FOLDER

    def __init__(self):
        del os.environ[SWITCH]
        name = os.path.join(FOLDER, "python-" + os.urandom(8).hex() + ".jsonl")
        # Opened and bound now, since tests replace `open` and others with mocks.
        self._file = open(name, "ab", buffering=0)  # noqa: SIM115
        self._dumps = json.dumps

    def write(self, file, name, status, message=""):
        if len(message) > 6000:
            message = message[:3000] + message[-3000:]
        self._file.write((self._dumps([file, name, status, message]) + "\n").encode())

    def close(self):
        self._file.close()
        os.environ[SWITCH] = FOLDER
