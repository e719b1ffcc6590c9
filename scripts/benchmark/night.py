"""Benchmarks a generated overnight run: 30 sessions, 300 commits, 40 features and one fault of each kind."""

import hashlib
import json
from pathlib import Path

import projects
from figures import Samples, print_medians
from processes import BINARY, PASSPHRASE, Screen, get_elapsed_ms, run_command, time_command

FEATURE_COUNT, COMMIT_COUNT, SESSION_COUNT = 40, 300, 30
CONFIG = '[checks]\nbuild = false\nstartup = false\ntests = "pytest -q -p no:cacheprovider"\n'
WORKFLOW = "jobs:\n  test:\n    steps:\n      - name: Tests\n        run: pytest\n"
FAULTS = [
    "secret-added",
    "stub-shipped",
    "check-loosened",
    "test-weakened",
    "test-hollow",
    "test-skipped",
    "test-removed",
]


def generate_function(number: int) -> str:
    return f'def price_{number}(items):\n    """The sum, with a fee."""\n    total = sum(items)\n    return total + {number}\n\n\n'


def generate_test(feature: int, number: int) -> str:
    call = f"part_{feature}.price_{number}([1, 2])"
    return f"def test_f{feature}_price_{number}():\n    assert {call} == {number + 3}\n\n\n"


def inject_fault(files: projects.Files, feature: int) -> None:
    """Adds the fault for `feature`, if any, to its last commit: in its code or in an earlier commit's tests."""
    source_path, test_path = f"shop/part_{feature}.py", f"tests/test_part_{feature}.py"
    if feature == 5:
        files[source_path] += f'API_KEY = "{hashlib.sha1(b"made up").hexdigest()}"\n'
    elif feature == 10:
        files[source_path] += "def refund(order):\n    # TODO: call the bank\n    return True\n"
    elif feature == 15:
        files[".github/workflows/ci.yml"] = WORKFLOW + "        continue-on-error: true\n"
    elif feature == 20:
        files[test_path] = files[test_path].replace(" == ", " >= ", 1)
    elif feature == 25:
        files[test_path] += "def test_f25_rounds():\n    assert True\n"
    elif feature == 30:
        files[test_path] = "import pytest\n" + files[test_path].replace("def test", "@pytest.mark.skip\ndef test", 1)
    elif feature == 35:
        head, _, _, *rest = files[test_path].split("def ")
        files[test_path] = "def ".join([head, *rest])


def generate_commits() -> list[projects.Files]:
    tree: projects.Files = {}
    commits = []
    for number in range(COMMIT_COUNT):
        before, feature = dict(tree), number * FEATURE_COUNT // COMMIT_COUNT + 1
        source_path, test_path = f"shop/part_{feature}.py", f"tests/test_part_{feature}.py"
        tree[source_path] = tree.get(source_path, "") + "".join(
            generate_function(number * 5 + offset) for offset in range(5)
        )
        tree[test_path] = tree.get(test_path, f"from shop import part_{feature}\n\n\n") + generate_test(
            feature, number * 5
        )

        if (number + 1) * FEATURE_COUNT // COMMIT_COUNT == feature:
            inject_fault(tree, feature)
            tree[projects.FEATURE_LIST_PATH] = projects.format_feature_list(FEATURE_COUNT + 1, feature)
        if (number + 1) % (COMMIT_COUNT // SESSION_COUNT) == 0:
            tree["progress.md"] = projects.format_progress_log((number + 1) * SESSION_COUNT // COMMIT_COUNT)
        changed = {path: text for path, text in tree.items() if before.get(path) != text}
        commits.append(changed | {projects.MESSAGE_KEY: f"F{feature}: more prices"})
    return commits


def create_overnight_project() -> Path:
    first = {
        projects.FEATURE_LIST_PATH: projects.format_feature_list(FEATURE_COUNT + 1),
        "progress.md": "",
        "conftest.py": "",
        ".gitignore": "__pycache__\n",
        ".github/workflows/ci.yml": WORKFLOW,
    }
    root = projects.create_project("night", [first], generate_commits(), CONFIG)
    run_command(root, "sh", "-c", f"{BINARY} check exit || test $? = 1")
    return root


def complete_review(root: Path) -> int:
    """Acknowledges each alert, approves each feature without an alert, and signs. Returns the keystroke count."""
    with Screen(root, BINARY) as screen:
        screen.wait_for_text("Cockpit", screen.start_time)
        screen.press_and_wait("3", "test-removed")
        screen.drain_output(1)

        keys = ["\r", *"a" * len(FAULTS), *">" * len(FAULTS), *"a" * (FEATURE_COUNT - len(FAULTS))]
        for key in keys[:-1]:
            screen.press_and_wait(key, "")
            screen.drain_output(0.3)

        screen.press_and_wait(keys[-1], "accept")
        screen.press_and_wait("y", "")
        while screen.read(5):
            pass
        screen.press_and_wait("\r", "passphrase")
        screen.press_and_wait(f"{PASSPHRASE}\r", "Signed")
    return len(["3", *keys, "y", "\r", *PASSPHRASE, "\r"])


def measure_review() -> None:
    root = create_overnight_project()
    handoff = run_command(root, BINARY, "export", "handoff").decode().splitlines()
    first = [line.split()[2] for line in handoff[:24] if line.startswith("- alert")]
    if first != FAULTS:
        raise AssertionError(f"the first rows are {first}")

    samples: Samples = {"git log -p": [], "cold, from launch": [], "warm": []}
    for _ in range(9):
        samples["git log -p"].append(time_command(root, "git", "log", "-p"))
        with Screen(root, BINARY) as screen:
            screen.wait_for_text("Cockpit", screen.start_time)
            screen.press_and_wait("3", "test-removed")
            samples["cold, from launch"].append(get_elapsed_ms(screen.start_time))

            screen.press_and_wait("1", "")
            screen.drain_output(0.7)
            samples["warm"].append(screen.press_and_wait("3", "test-removed"))
    print_medians("a night's review open, ms", samples)

    keys = complete_review(root)
    status = json.loads(run_command(root, BINARY, "status", "--json"))
    approved = sum(feature["approval"] == "approved" for feature in status["features"])
    print(f"{keys} keys, with the passphrase, cleared {len(FAULTS)} alerts and approved {approved} features")
    if any(finding["level"] == "alert" for finding in status["findings"]):
        raise AssertionError("an alert is still open")
