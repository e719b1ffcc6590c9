"""Records the tests that unittest's text runner runs, and runs only the requested tests if there is a filter."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from countersign_report import RUN_TO_END, Report, get_requested_files, is_nested, is_never_awaited, is_requested

if TYPE_CHECKING:
    from unittest import TestCase, TestResult


def attach(runner_module: ModuleType) -> None:
    run, start = runner_module.TextTestRunner.run, runner_module.TextTestResult.startTest

    def start_and_record(result: TestResult, case: TestCase) -> None:
        vars(result).setdefault("countersign_started", []).append(case)
        start(result, case)

    def run_and_record(runner: object, test: object) -> TestResult:
        report = None if is_nested() else Report("unittest")
        if report and get_requested_files() is not None:
            filter_suite(test)
        cases = collect_cases(test) if report else []
        if report:
            identities = (describe_case(case) for case in cases)
            report.write(*({"collected": entry} for entry in identities if "unloaded" not in entry))
            report.write(*([{"complete": None}] if cases else []))
            if RUN_TO_END:
                vars(runner)["failfast"] = False
        result: TestResult = run(runner, test)
        if report:
            report.end(build_test_entries(result, cases))
        return result

    runner_module.TextTestResult.startTest = start_and_record
    runner_module.TextTestRunner.run = run_and_record


def filter_suite(test: Any) -> bool:
    """Removes the cases that are not requested from the suite `test`. Returns whether any case remains."""
    if hasattr(test, "_tests"):
        test._tests = [child for child in test._tests if filter_suite(child)]
        return bool(test._tests)
    if not hasattr(test, "id"):
        return True
    entry = describe_case(test)
    return "unloaded" in entry or is_requested(str(entry["file"]), str(entry["name"]))


def collect_cases(test: Any) -> list[TestCase]:
    if hasattr(test, "_tests"):
        return [case for child in test._tests for case in collect_cases(child)]
    return [test] if hasattr(test, "id") else []


def get_affected_cases(case: TestCase, cases: list[TestCase]) -> list[TestCase]:
    """Returns the tests in the scope of a fixture result such as `setUpClass (test_cart.Cart)`, else `[case]`."""
    if type(case).__name__ != "_ErrorHolder":
        return [case]
    group = case.id().partition(" (")[2].rstrip(")") + "."
    return [child for child in cases if child.id().startswith(group)] or [case]


def build_test_entries(result: TestResult, cases: list[TestCase]) -> list[dict[str, object]]:
    tests: dict[int, dict[str, object]] = {}

    def update_entries(case: TestCase, **fields: object) -> None:
        for affected_case in get_affected_cases(case, cases):
            tests.setdefault(id(affected_case), describe_case(affected_case)).update(fields)

    for case in vars(result).get("countersign_started", []):
        is_unawaited = is_never_awaited(type(case), getattr(case, "_testMethodName", ""))
        update_entries(case, outcome="skip" if is_unawaited else "pass")
    for case, _ in result.skipped + result.expectedFailures:
        if not hasattr(case, "test_case"):
            update_entries(case, outcome="skip")
    for case in result.unexpectedSuccesses:
        update_entries(case, outcome="fail", message="it passed, and was expected to fail")
    for case, traceback in result.failures + result.errors:
        # A failed subtest fails its parent test.
        update_entries(getattr(case, "test_case", case), outcome="fail", message=extract_last_error(traceback))
    return list(tests.values())


def describe_case(case: TestCase) -> dict[str, object]:
    case_class = type(case)
    method = getattr(case, "_testMethodName", "")
    if case_class.__name__ == "_FailedTest":
        return {"file": method.replace(".", "/") + ".py", "name": method, "unloaded": True}

    file = getattr(sys.modules.get(case_class.__module__), "__file__", None)
    # A test without a source module of its own, such as a doctest.
    if file is None or case_class.__module__.split(".")[0] in ("unittest", "doctest"):
        return {"file": None, "name": case.id()}
    return {"file": os.path.abspath(file), "name": f"{case_class.__qualname__}.{method}"}


def extract_last_error(traceback: str) -> str:
    """Returns the text after the last frame of `traceback`, truncated to 2,000 characters."""
    lines = traceback.splitlines()
    frames = [index for index, line in enumerate(lines) if line.startswith('  File "')]
    remaining_lines = lines[frames[-1] if frames else 0 :]
    while len(remaining_lines) > 1 and remaining_lines[0].startswith(" "):
        remaining_lines.pop(0)
    return "\n".join(remaining_lines)[:2000]
