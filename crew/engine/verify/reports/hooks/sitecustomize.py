"""Loaded by every Python that a check starts, of any version. It waits for pytest or unittest to be imported."""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_HOOKS = {"_pytest.config": "crew_report_pytest", "unittest.runner": "crew_report_unittest"}


class _Finder:
    def find_spec(self, name, path=None, target=None):
        if name not in _HOOKS:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next((spec for spec in specs if spec), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)
        return spec


class _Loader:
    def __init__(self, loader):
        self._loader = loader

    def __getattr__(self, name):
        return getattr(self._loader, name)

    def exec_module(self, module):
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        try:
            hook, output = _load(_HOOKS[module.__name__]), _load("crew_report_output")
        except OSError:  # the process has outlived the check
            return
        hook["install"](module, output["Output"])


def _load(name):
    file = os.path.join(_FOLDER, name + ".py")
    names = {"__name__": name, "__file__": file}
    with open(file, "rb") as source:
        exec(compile(source.read(), file, "exec"), names)
    return names


def _start():
    if sys.version_info[0] > 2:  # noqa: UP036
        sys.meta_path.insert(0, _Finder())
    # This file hides any other of its name, such as Debian's or the project's.
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


_start()
