"""Simulates a week of work with one cockpit process: a million events, 5,000 commits and 1,000 runs."""

import json
import string
import time
from pathlib import Path

import projects
from processes import BINARY, HOME, Screen, run_as_reviewer, run_command

ROUNDS, EVENTS_PER_ROUND, COMMITS_PER_ROUND, DAYS = 1000, 1000, 5, 7
# The maximum ratio of memory to that of day 3. Unattended, the cockpit retains each commit that awaits review.
MAX_MEMORY_GROWTH_RATIO = {"week": 1.06, "unattended week": 1.2}


def get_directory_megabytes(directory: Path) -> float:
    return sum(file.stat().st_size for file in directory.rglob("*") if file.is_file()) / 2**20


def simulate_round(root: Path, round_number: int, journal_entry: dict[str, object]) -> None:
    """Simulates one round. Only one of its events goes through the hook, which rotates the journal."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    with (root / ".countersign-local/journal.jsonl").open("a") as journal:
        journal.write(
            (json.dumps(journal_entry | {"at": now, "session": f"s{round_number // 5}"}) + "\n")
            * (EVENTS_PER_ROUND - 1)
        )
    run_command(root, BINARY, "hook", stdin=projects.write_event_file(root, "PreToolUse").read_bytes())

    edits = [
        {projects.get_source_path(round_number * COMMITS_PER_ROUND + n, 100): f"week {round_number}\n"}
        for n in range(COMMITS_PER_ROUND)
    ]
    projects.import_commits(root, edits, int(time.time()))
    run_command(root, BINARY, "verify", "F2")


def wait_for_refresh(root: Path, screen: Screen, day: int) -> None:
    """Waits until a new commit is displayed, since a stalled cockpit would also have constant memory usage."""
    marker = string.ascii_uppercase[day % 26] * 12
    run_command(root, "git", "-c", "maintenance.auto=false", "commit", "-q", "--allow-empty", "-m", marker)
    screen.wait_for_text(marker, time.perf_counter())
    screen.drain_output(2)


def simulate_week(is_attended: bool) -> None:
    """Simulates one session with a single log entry at its start. Unless `is_attended`, every commit awaits review."""
    name = "week" if is_attended else "unattended week"
    initial_files = {projects.get_source_path(n, 100): "0\n" for n in range(100)} | {
        projects.FEATURE_LIST_PATH: projects.format_feature_list(24)
    }
    root = projects.create_project(name, [initial_files], [], projects.CONFIG + '[verify]\ndefault = "true"\n')
    run_command(root, BINARY, "verify", "F1")
    with (root / "progress.md").open("a") as log:
        log.write(projects.format_progress_log(1))
    run_command(root, "git", "commit", "-qam", "Finish F1")
    run_command(root, BINARY, "ask", "question", "-m", "Which port?")
    run_command(root, BINARY, "hook", stdin=projects.write_event_file(root, "PreToolUse").read_bytes())
    journal_entry = json.loads((root / ".countersign-local/journal.jsonl").read_text().splitlines()[-1])

    memory_samples: list[float] = []
    with Screen(root, BINARY) as screen:
        for round_number in range(1, ROUNDS + 1):
            simulate_round(root, round_number, journal_entry)
            screen.drain_output(0.01)
            if round_number * DAYS % ROUNDS < DAYS:
                wait_for_refresh(root, screen, day=len(memory_samples) + 1)
                memory_samples.append(screen.get_resident_megabytes())
                stores = [root / ".countersign-local", root / ".git/countersign", HOME / ".local/state/countersign"]
                sizes = ", ".join(f"{get_directory_megabytes(store):.1f}" for store in stores)
                print(
                    f"{name}, round {round_number}: cockpit {memory_samples[-1]:.1f} MB; stores {sizes} MB", flush=True
                )
                if is_attended:
                    run_as_reviewer(root, "stamp", "seen", "--yes")

    if max(memory_samples) > memory_samples[2] * MAX_MEMORY_GROWTH_RATIO[name]:
        raise AssertionError("the cockpit's memory is not level")

    status = json.loads(run_command(root, BINARY, "status", "--json"))
    if not status["requests"] or not status["features"][1]["needs_you"]:
        raise AssertionError("something that awaited the reviewer was dropped")
