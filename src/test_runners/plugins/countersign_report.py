"""Shared code of the Python plugins: the run configuration (order.json) and the report writer."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

RUN_DIRECTORY = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Set while a runner is active. A nested runner that a test starts is not recorded: it may be expected to fail.
NESTING_VARIABLE = "COUNTERSIGN_COUNTING"
# Set when selected tests decide the result, so that another test's failure must not stop the run.
RUN_TO_END = bool(os.environ.get("COUNTERSIGN_RUN_TO_END"))

with open(os.path.join(RUN_DIRECTORY, "order.json"), encoding="utf-8") as config_file:
    RUN_CONFIG: dict[str, Any] = json.load(config_file)


def get_function_name(name: str) -> str:
    """Returns a test's name without its class and its parameters, which can change between runs."""
    return name.partition("[")[0].replace("::", ".").rpartition(".")[2]


REQUESTED_FUNCTIONS = {get_function_name(name) for name in (RUN_CONFIG["narrowing"] or {}).get("names", [])}


def is_nested() -> bool:
    return os.environ.get(NESTING_VARIABLE) == RUN_DIRECTORY


def get_requested_files() -> list[str] | None:
    """Returns the absolute paths of the requested test files, or None to run all files."""
    if RUN_CONFIG["narrowing"] is None:
        return None
    return [os.path.join(RUN_CONFIG["root"], file) for file in RUN_CONFIG["narrowing"]["files"]]


def is_requested(file: str, name: str) -> bool:
    narrowing = RUN_CONFIG["narrowing"]
    if narrowing is None:
        return True
    has_name = not REQUESTED_FUNCTIONS or get_function_name(name) in REQUESTED_FUNCTIONS
    return has_name and os.path.relpath(file, RUN_CONFIG["root"]) in narrowing["files"]


def is_never_awaited(test_class: type | None, method_name: str) -> bool:
    """Returns whether the test is a coroutine in a plain `TestCase`, which passes without running."""
    import inspect

    unittest = sys.modules.get("unittest")
    if unittest is None or test_class is None or not issubclass(test_class, unittest.TestCase):
        return False
    # A base class that awaits tests overrides one of these, or wraps the method on construction.
    hooks = ("__init__", "__call__", "run", "_callTestMethod")
    is_plain = all(getattr(test_class, name, None) is getattr(unittest.TestCase, name, None) for name in hooks)
    return is_plain and inspect.iscoroutinefunction(getattr(test_class, method_name, None))


class Report:
    def __init__(self, runner: str) -> None:
        name = f"{time.monotonic_ns():020}-{os.getpid()}.jsonl"
        # A raw file descriptor, since tests patch `open` and mock the file system.
        self.descriptor = os.open(os.path.join(RUN_DIRECTORY, "reports", name), os.O_WRONLY | os.O_CREAT, 0o600)
        self.write({"runner": runner})
        os.environ[NESTING_VARIABLE] = RUN_DIRECTORY

    def write(self, *entries: object) -> None:
        lines = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)
        os.write(self.descriptor, lines.encode("utf-8", "replace"))

    def end(self, tests: list[dict[str, object]]) -> None:
        self.write(*({"test": test} for test in tests))
        files = [vars(module).get("__file__") for module in get_loaded_modules()]
        original_tree_files = [file for file in files if isinstance(file, str) and map_path_to_copy(file) != file]
        if original_tree_files:
            self.write({"problem": f"it imports {original_tree_files[0]} from the real tree"})

        self.write({"end": None})
        os.close(self.descriptor)
        os.environ.pop(NESTING_VARIABLE, None)


def get_loaded_modules() -> list[object]:
    """Returns the non-lazy modules in a scratch copy, else an empty list. Inspecting a lazy module would load it."""
    modules = list(sys.modules.values()) if RUN_CONFIG["origin"] else []
    return [module for module in modules if type(module) is type(sys)]


def map_path_to_copy(path: str) -> str:
    """Maps a source `path` in the original work tree to the scratch copy. Returns any other path unchanged."""
    origin: str = RUN_CONFIG["origin"]
    is_installed = "-packages" in path or path.startswith(os.path.join(sys.base_prefix, "lib"))
    is_tool = os.path.realpath(path).startswith(os.path.join(os.path.realpath(sys.prefix), "bin"))
    if is_installed or is_tool or not (path + os.sep).startswith(origin + os.sep):
        return path
    if (path + os.sep).startswith(RUN_DIRECTORY + os.sep) or path.startswith(RUN_CONFIG["root"]):
        return path
    return str(RUN_CONFIG["root"]) + path[len(origin) :]


def redirect_imports_to_copy() -> None:
    """Redirects editable installs to the scratch copy, so that tests do not import the work tree's current code."""
    if not RUN_CONFIG["origin"]:
        return
    sys.path[:] = [map_path_to_copy(entry) for entry in sys.path]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            mapping = getattr(module, "MAPPING", {})
            mapping.update({package: map_path_to_copy(path) for package, path in mapping.items()})
