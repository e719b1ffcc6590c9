"""A pytest plugin that records each test's result, and runs only the requested tests if there is a filter."""

from __future__ import annotations

import atexit
import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from countersign_report import RUN_TO_END, Report, get_requested_files, is_nested, is_never_awaited, is_requested

if TYPE_CHECKING:
    import pytest

# The option in PYTEST_ADDOPTS that prints each result in case this plugin does not load.
FALLBACK_OPTION = "-rpsfE"
INTERNAL_ERROR = 3
NO_TESTS_COLLECTED = 5


def attach(config_module: ModuleType) -> None:
    get_config = config_module.get_config

    def get_config_with_recorder(*args: object, **kwargs: object) -> pytest.Config:
        config: pytest.Config = get_config(*args, **kwargs)
        options = os.environ.get("PYTEST_ADDOPTS", "")
        os.environ["PYTEST_ADDOPTS"] = options.replace(FALLBACK_OPTION, "", 1).strip()
        config.pluginmanager.register(WorkerOptions() if is_nested() else Recorder(), "countersign")
        return config

    vars(config_module)["get_config"] = get_config_with_recorder


def disable_fail_fast(config: pytest.Config) -> None:
    if RUN_TO_END:
        config.option.continue_on_collection_errors = True
        config.option.maxfail = 0


def disable_cached_selection(config: pytest.Config) -> None:
    """Turns off `--lf` and `--sw`, which skip the tests that passed on an earlier tree."""
    for name in ("lf", "stepwise", "stepwise_skip", "stepwise_reset"):
        if hasattr(config.option, name):
            setattr(config.option, name, False)


class WorkerOptions:
    """A pytest-xdist worker parses the command line again. Any other nested pytest is unchanged."""

    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        if hasattr(config, "workerinput"):
            disable_cached_selection(config)

    def pytest_configure(self, config: pytest.Config) -> None:
        if hasattr(config, "workerinput"):
            disable_fail_fast(config)


class Recorder:
    def __init__(self) -> None:
        self.report = Report("pytest")
        self.tests: dict[str, dict[str, object]] = {}
        self.root = os.getcwd()
        self.is_collected_here = False
        self.has_listed_tests = False
        self.unawaited_ids: set[str] = set()
        # With `-x`, a collection error aborts the collection.
        self.has_collection_error = False
        # Whether a fixture with a scope wider than `function` was finalized since the last report.
        self.has_finalized_shared_fixture = False
        # If a conftest.py cannot be imported, no hook is ever called.
        atexit.register(self.end)

    def pytest_plugin_registered(self, manager: pytest.PytestPluginManager) -> None:
        """Records a conftest.py that fails to import, which pytest reports to no plugin."""
        load = getattr(manager, "_importconftest", None)
        if load is None or "_importconftest" in vars(manager):
            return

        def load_and_record_failure(path: object, *args: object, **kwargs: object) -> object:
            try:
                return load(path, *args, **kwargs)
            except Exception:
                self.record_load_failure(str(path), str(sys.exc_info()[1]))
                raise

        vars(manager)["_importconftest"] = load_and_record_failure

    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        disable_cached_selection(config)

    def pytest_configure(self, config: pytest.Config) -> None:
        self.root = str(getattr(config, "rootpath", self.root))
        disable_fail_fast(config)
        files = get_requested_files()
        if files is None:
            return

        # One command may start pytest for several directories.
        search_paths = [os.path.abspath(argument.split("::")[0]) + os.sep for argument in config.args]
        matching_files = [file for file in files if (file + os.sep).startswith(tuple(search_paths))]
        matching_files = [file for file in matching_files if file.endswith(".py") and os.path.exists(file)]
        config.args[:] = matching_files or config.args

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if is_requested(*self.parse_node_id(item.nodeid))]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        # Under pytest-xdist the workers collect, and this is not called.
        self.is_collected_here = True
        self.unawaited_ids = {
            item.nodeid
            for item in session.items
            if is_never_awaited(getattr(item, "cls", None), getattr(item, "originalname", ""))
        }
        self.write_collected_tests([item.nodeid for item in session.items])

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        # Each worker collects the same tests.
        if not self.has_listed_tests:
            self.write_collected_tests(ids)

    def write_collected_tests(self, node_ids: list[str]) -> None:
        self.has_listed_tests = bool(node_ids)
        locations = (self.parse_node_id(node_id) for node_id in node_ids)
        self.report.write(*({"collected": {"file": file, "name": name}} for file, name in locations))

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[object]) -> None:
        self.has_finalized_shared_fixture |= fixturedef.scope != "function"

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        file, _ = self.parse_node_id(report.nodeid)
        if report.failed:
            self.has_collection_error = True
            self.record_load_failure(file, get_failure_message(report))
        elif report.skipped:
            name = os.path.basename(file)
            self.tests[file] = {"file": file, "name": name, "outcome": "skip"}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        file, name = self.parse_node_id(report.nodeid)
        test = self.tests.setdefault(report.nodeid, {"file": file, "name": name, "outcome": "skip"})
        if report.location[1] is not None:
            test["line"] = report.location[1] + 1

        may_be_shared = self.has_finalized_shared_fixture or not self.is_collected_here
        self.has_finalized_shared_fixture = False
        if report.failed and report.when == "teardown" and may_be_shared:
            # pytest attributes a shared fixture's failure to the last test that used it.
            self.report.write({"problem": f"a teardown failed after {name}"})

        is_subtest = type(report).__name__.lower() == "subtestreport"
        if report.failed and test["outcome"] != "fail":
            test.update(outcome="fail", message=get_failure_message(report))
        elif str(report.outcome) == "rerun":
            test.update(outcome="skip", message=None, was_retried=True)
        elif report.nodeid in self.unawaited_ids:
            return
        elif report.passed and report.when == "call" and test["outcome"] != "fail" and not is_subtest:
            test.update(outcome="pass", flaky="was_retried" in test)

    def pytest_keyboard_interrupt(self) -> None:
        if all(test["outcome"] != "fail" for test in self.tests.values()):
            self.report.write({"problem": "pytest was stopped before its last test"})

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == INTERNAL_ERROR:
            self.report.write({"problem": "pytest ended with an internal error"})
        elif self.has_listed_tests and not self.has_collection_error:
            self.report.write({"complete": None})

        # The requested tests may belong to a later command.
        if get_requested_files() is not None and session.exitstatus == NO_TESTS_COLLECTED:
            session.exitstatus = 0

    def pytest_unconfigure(self) -> None:
        atexit.unregister(self.end)
        self.end()

    def end(self) -> None:
        self.report.end(list(self.tests.values()))

    def parse_node_id(self, node_id: str) -> tuple[str, str]:
        file, _, name = node_id.partition("::")
        return os.path.normpath(os.path.join(self.root, file)), name

    def record_load_failure(self, file: str, message: str) -> None:
        failure = {"outcome": "fail", "unloaded": True, "message": message}
        self.tests[file] = {"file": file, "name": file, **failure}


# Equivalent to `pytest.hookimpl(optionalhook=True)`, since pytest is still being imported.
vars(Recorder.pytest_xdist_node_collection_finished)["pytest_impl"] = {"optionalhook": True}


def get_failure_message(report: pytest.TestReport | pytest.CollectReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = report.longreprtext.splitlines()
    error_lines = "\n".join(line[1:].strip() for line in lines if line.startswith("E "))
    return str(crash.message if crash else error_lines or report.longreprtext)[:2000]
