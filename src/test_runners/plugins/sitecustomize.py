"""Loaded at Python startup. Attaches the matching plugin when a test runner is imported."""

from __future__ import annotations

import importlib
import os
import sys

# Importing `typing` would slow the start of every Python process.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

PLUGIN_DIRECTORY = os.path.dirname(os.path.abspath(__file__))
PLUGINS = {"_pytest.config": "countersign_pytest", "unittest.runner": "countersign_unittest"}


def import_plugin_module(name: str) -> ModuleType:
    """Imports the module `name` from the plugin directory, which is otherwise not in `sys.path`."""
    sys.path.append(PLUGIN_DIRECTORY)
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(PLUGIN_DIRECTORY)


class RunnerImportHook:
    """A meta path finder that delegates to `PathFinder` and wraps the loader of each module in `PLUGINS`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in PLUGINS:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_attach(module: ModuleType) -> None:
            load(module)
            if module.__name__ == name:
                import_plugin_module(PLUGINS[name]).attach(module)

        vars(spec.loader)["exec_module"] = load_and_attach
        return spec


def load_shadowed_sitecustomize() -> None:
    """Imports the system's or the project's `sitecustomize`, which this file shadows."""
    current_module = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, current_module)


sys.path[:] = [entry for entry in sys.path if entry != PLUGIN_DIRECTORY]
sys.meta_path.insert(0, RunnerImportHook())
if "COUNTERSIGN_COPY" in os.environ:
    import_plugin_module("countersign_report").redirect_imports_to_copy()
load_shadowed_sitecustomize()
