"""Adds a plugin to each run of pytest. With pytest-xdist it runs in the controller, which gets every report."""

import os


def install(module, output_type):
    prepare = getattr(module, "_prepareconfig", None)
    if prepare is None:
        return

    def prepare_with_plugin(args=None, plugins=None, *more, **options):
        _drop_junit_option(output_type.folder)
        if not output_type.wanted():
            return prepare(args, plugins, *more, **options)
        output = output_type()
        try:
            config = prepare(args, plugins, *more, **options)
        except BaseException as error:
            if type(error).__name__ == "ConftestImportFailure":
                output.write(str(error.path), "", "failed", str(error))
            output.close()
            raise
        config.pluginmanager.register(Plugin(config, output), "crew-report")
        config.add_cleanup(output.close)
        return config

    module._prepareconfig = prepare_with_plugin


def _drop_junit_option(folder):
    """It is there for a pytest that this hook does not reach."""
    try:
        with open(os.path.join(folder, "pytest.option"), encoding="utf-8") as file:
            option = file.read()
    except OSError:
        return
    if option in os.environ.get("PYTEST_ADDOPTS", ""):
        os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(option, "").strip()


class Plugin:
    def __init__(self, config, output):
        self.root = str(getattr(config, "rootpath", None) or config.rootdir)
        self.output = output
        self.running = {}

    def write(self, nodeid, status, message=""):
        file, _, name = nodeid.partition("::")
        self.output.write(self.root + "/" + file if file else self.root, name, status, message)

    def pytest_collectreport(self, report):
        if not report.passed:
            self.write(report.nodeid, report.outcome, _message(report))

    def pytest_runtest_logreport(self, report):
        key = report.nodeid, getattr(report, "node", None)
        status, message = self.running.get(key, (None, ""))
        if report.outcome == "rerun":
            status, message = None, ""
        elif report.failed:
            status, message = "failed", message or _message(report)
        elif status != "failed" and (report.skipped or report.when == "call"):
            status = "skipped" if report.skipped or hasattr(report, "wasxfail") else "passed"
        self.running[key] = status, message
        if report.when not in ("setup", "call"):  # the teardown, or a worker's crash
            del self.running[key]
            if status:
                self.write(report.nodeid, status, message)


def _message(report):
    crash = getattr(report.longrepr, "reprcrash", None)
    if not report.failed or crash is None:
        return str(report.longrepr)
    return str(crash.path) + ":" + str(crash.lineno) + ": " + crash.message
