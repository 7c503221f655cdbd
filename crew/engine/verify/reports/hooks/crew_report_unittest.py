"""Records what unittest's text runner, and any runner built on it, is told about each test."""

import os
import sys
import traceback

OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addSubTest": "failed",
}


def install(module, output_type):
    runner = module.TextTestRunner
    run = runner.run

    def run_recorded(self, test):
        if not output_type.wanted():
            return run(self, test)
        output, results, make = output_type(), {}, self._makeResult
        self._makeResult = lambda: _watch(make(), results)
        try:
            return run(self, test)
        finally:
            del self._makeResult
            for (file, name, _), (status, message) in results.items():
                output.write(file, name, status, message)
            output.close()

    runner.run = run_recorded


def _watch(result, results):
    def watching(method, original):
        def add(test, *details):
            passed_part = method == "addSubTest" and details[-1] is None
            key = _identify(getattr(test, "test_case", test))
            if not passed_part and results.get(key, ("",))[0] != "failed":
                results[key] = OUTCOMES[method], _message(method, details)
            return original(test, *details)

        return add

    for method in OUTCOMES:
        if hasattr(result, method):
            setattr(result, method, watching(method, getattr(result, method)))
    return result


def _identify(test):
    module, name = type(test).__module__, test.id()
    if module == "unittest.loader":  # a module that did not import, or that skipped itself
        return "", test._testMethodName, name
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or not name.startswith(module + "."):  # a doctest, or a failed setUpClass
        return "", name, name
    return os.path.abspath(file), name[len(module) + 1 :].replace(".", "::", 1), name


def _message(method, details):
    if method == "addUnexpectedSuccess":
        return "It passed, and was expected to fail."
    if OUTCOMES[method] != "failed" or not details[-1]:
        return ""
    lines = traceback.format_exception(*details[-1])
    return "".join(line for line in lines if "/unittest/" not in line.partition("\n")[0])
