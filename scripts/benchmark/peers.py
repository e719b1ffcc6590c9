"""Benchmarks countersign against comparable programs."""

import itertools
import json
import random
import time
from collections.abc import Callable
from pathlib import Path

import projects
from figures import Samples, print_medians, sample_interleaved
from processes import BINARY, HOME, Screen, run_command, time_command

PROGRAMS = {"countersign": BINARY, "gitui": "gitui", "lazygit": "lazygit"}
IDLE_SECONDS = 10


def measure_after(warm_up: Callable[[], float], case: Callable[[], float]) -> float:
    """Runs `warm_up` and then measures `case`, since the preceding process determines the CPU cache state."""
    warm_up()
    return case()


def compare_tuis() -> None:
    (HOME / ".config/lazygit").mkdir(parents=True)
    (HOME / ".config/lazygit/config.yml").write_text(
        "disableStartupPopups: true\nupdate: {method: never}\ngit: {autoFetch: false}\n"
    )
    for root, feature_count in ((projects.get_small_project(), 24), (projects.get_large_project(), 500)):
        (root / "Changedfile").write_text("x")
        samples_by_title: dict[str, Samples] = {}
        for round_index, (name, program) in itertools.product(range(9), PROGRAMS.items()):
            with Screen(root, program) as screen:
                expected_text = "Firstfeature" if program == BINARY else "Changedfile"
                measurements = [("first frame, ms", screen.wait_for_text(expected_text, screen.start_time))]
                if round_index < 2:
                    measurements += measure_idle_usage(screen).items()
                    measurements += [
                        ("change shown, ms", time_change_display(screen, root, feature_count, letter))
                        for letter in "WXYZ"
                    ]
            for title, value in measurements:
                samples_by_title.setdefault(title, {}).setdefault(name, []).append(value)
        (root / "Changedfile").unlink()
        for title, samples in samples_by_title.items():
            print_medians(f"{root.name}, {title}", samples)


def measure_before_init() -> None:
    """Measures a clone of the large repository, reset to a commit before `init`."""
    run_command(HOME, "git", "clone", "-q", str(projects.get_large_project()), "bare")
    root = HOME / "bare"
    run_command(root, "git", "reset", "-q", "--hard", "HEAD~51")
    (root / "Changedfile").write_text("x")
    measure_baseline_search(root, "large before init")

    # `git gc` writes a commit-graph, and a fresh clone has none.
    run_command(root, "git", "commit-graph", "write", "--reachable")
    measure_baseline_search(root, "the same with a commit-graph")


def measure_baseline_search(root: Path, case: str) -> None:
    samples_by_title: dict[str, Samples] = {"baseline, or gitui's first view, ms": {}, "resident after 8 s, MB": {}}
    for _, name in itertools.product(range(3), ("countersign", "gitui")):
        with Screen(root, PROGRAMS[name]) as screen:
            elapsed_ms = screen.wait_for_text("Changedfile" if name == "gitui" else "added", screen.start_time)
            screen.drain_output(8)
            for samples, value in zip(
                samples_by_title.values(), (elapsed_ms, screen.get_resident_megabytes()), strict=True
            ):
                samples.setdefault(name, []).append(value)
    samples_by_title["baseline, or gitui's first view, ms"]["git rev-list"] = [
        time_command(root, "git", "rev-list", "HEAD") for _ in range(3)
    ]
    for title, samples in samples_by_title.items():
        print_medians(f"{case}, {title}", samples)


def measure_idle_usage(screen: Screen) -> dict[str, float]:
    screen.drain_output(4)
    before = screen.get_cpu_seconds()
    screen.drain_output(IDLE_SECONDS)
    return {
        "idle CPU, %": (screen.get_cpu_seconds() - before) * 100 / IDLE_SECONDS,
        "resident, MB": screen.get_resident_megabytes(),
    }


def time_change_display(screen: Screen, root: Path, feature_count: int, letter: str) -> float:
    """Times the display of a feature list edit and a new file, at a random phase of the other tools' polling."""
    marker, changed = letter * 12, projects.format_feature_list(feature_count, first_title=letter * 12)
    screen.drain_output(random.uniform(0.5, 3))
    start_time = time.perf_counter()
    (root / projects.FEATURE_LIST_PATH).write_text(changed)
    (root / marker).write_text("x")
    elapsed_ms = screen.wait_for_text(marker, start_time)
    (root / marker).unlink()
    (root / projects.FEATURE_LIST_PATH).write_text(projects.format_feature_list(feature_count))
    return elapsed_ms


def measure_fingerprint() -> None:
    """Measures upper bounds for the fingerprint, since no command computes only the fingerprint."""
    root = projects.get_large_project()
    edited_path, edit_counter = root / projects.get_source_path(0, 20_000), itertools.count()

    start = projects.write_event_file(root, "SessionStart")

    def time_after_edit(*command: str) -> float:
        edited_path.write_text(f"edit {next(edit_counter)}\n")
        return time_command(root, *command, stdin=start)

    initial_fingerprint = json.loads(run_command(root, BINARY, "status", "--json"))["fingerprint"]
    cases = {
        "git status": lambda: time_after_edit("git", "--no-optional-locks", "status"),
        "a session's start": lambda: time_after_edit(BINARY, "hook"),
        "all of countersign status": lambda: time_after_edit(BINARY, "status", "--json"),
    }
    print_medians("after one edit, ms", sample_interleaved(40, cases))
    if json.loads(run_command(root, BINARY, "status", "--json"))["fingerprint"] == initial_fingerprint:
        raise AssertionError("the fingerprint did not move")
    run_command(root, "git", "checkout", "-q", str(edited_path))
