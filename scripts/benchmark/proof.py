"""Measures the overhead of counting tests and of proving a feature. Requires pytest on PATH."""

import json
from pathlib import Path

import projects
from figures import print_medians, sample_interleaved
from processes import BINARY, HOME, measure_peak_megabytes, run_command, time_command

# A thousand tests of ten milliseconds each.
SUITE = """import time, pytest

@pytest.mark.parametrize("number", range(1000))
def test_waits(number):
    time.sleep(0.009)
"""
DISABLED_CHECKS = "build = false\nstartup = false\nprogress = false\nartifacts = false\n"


def create_repository(name: str, files: projects.Files, tests: str) -> Path:
    root = HOME / name
    run_command(HOME, "git", "init", "-q", "-b", "main", name)
    feature_list = json.dumps([{"id": "F1", "title": "Cart", "status": "todo", "steps": ["Add tea"]}])
    base_files = {
        projects.FEATURE_LIST_PATH: feature_list,
        ".gitignore": "__pycache__\n.pytest_cache\nout.xml\n",
        ".countersign/config.toml": f"[checks]\n{DISABLED_CHECKS}tests = {tests}\n",
    }
    projects.import_commits(root, [files | base_files], 1_700_000_000)
    return root


def assert_passed_count(root: Path, expected_count: int) -> None:
    rows = json.loads(run_command(root, BINARY, "status", "--json"))["exit"]
    if next(row for row in rows if row["id"] == "tests")["tests"]["passed"] != expected_count:
        raise AssertionError("the tests were not counted")


def measure_test_counting() -> None:
    root = create_repository("counting", {"test_suite.py": SUITE}, '"pytest -q"')
    cases = {
        "pytest": lambda: time_command(root, "pytest", "-q"),
        "check exit": lambda: time_command(root, BINARY, "check", "exit"),
    }
    print_medians("a ten-second suite, ms", sample_interleaved(5, cases))
    assert_passed_count(root, 1000)


def measure_large_report() -> None:
    case = '<testcase file="tests/test_{0}.py" classname="tests.test_{0}" name="test_case_{1}" time="0.01"/>\n'
    cases = "".join(case.format(number // 100, number) for number in range(100_000))
    (HOME / "large.xml").write_text(f"<testsuite>\n{cases}</testsuite>\n")
    root = create_repository("report", {}, f'{{ run = "cp {HOME}/large.xml out.xml", report = "out.xml" }}')

    python = ("/usr/bin/python3", "-c", f"import xml.etree.ElementTree as tree; tree.parse('{HOME}/large.xml')")
    programs = {"Python's parser": python, "check exit": (BINARY, "check", "exit")}
    times = {name: lambda command=command: time_command(root, *command) for name, command in programs.items()}
    peaks = {name: lambda command=command: measure_peak_megabytes(root, *command) for name, command in programs.items()}
    print_medians("a report of 100,000 tests, ms", sample_interleaved(5, dict(times)))
    print_medians("a report of 100,000 tests, MB", sample_interleaved(3, dict(peaks)))
    assert_passed_count(root, 100_000)


def measure_prove() -> None:
    files = {projects.get_source_path(number, 20_000): f"{number}\n" for number in range(20_000)}
    root = create_repository("proving", files | {"cart.py": "def add():\n    return 0\n"}, '"pytest -q tests"')
    run_command(root, BINARY, "start", "F1")
    (root / "cart.py").write_text("def add():\n    return 1\n")
    (root / "tests").mkdir()
    (root / "tests/test_cart.py").write_text(
        "import sys\nsys.path.append('.')\nimport cart\n\ndef test_adds():\n    assert cart.add()\n"
    )
    run_command(root, BINARY, "verify", "F1", "--test", "test_adds")

    cases = {
        "two runs": lambda: time_command(root, "pytest", "-q", "tests") + time_command(root, "pytest", "-q", "tests"),
        "prove": lambda: time_command(root, BINARY, "prove", "F1", "--again"),
        "cp -r and rm -r": lambda: time_command(root, "sh", "-c", f"cp -r src {HOME}/copy && rm -r {HOME}/copy"),
    }
    print_medians("prove among 20,000 files, ms", sample_interleaved(7, cases))


def measure_all() -> None:
    measure_test_counting()
    measure_large_report()
    measure_prove()
