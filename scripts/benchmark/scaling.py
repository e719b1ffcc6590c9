"""Measures how time and memory scale when one input dimension grows tenfold."""

import functools
import hashlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path

import projects
from figures import print_medians, sample_interleaved
from processes import (
    BINARY,
    HOME,
    PASSPHRASE,
    Screen,
    measure_peak_megabytes,
    run_as_reviewer,
    run_command,
    time_command,
)


def create_with_features(name: str, count: int) -> Path:
    """Creates a project with `count` features, half of which are completed over ten commits."""
    commits = (
        {projects.FEATURE_LIST_PATH: projects.format_feature_list(count, count * step // 20)} for step in range(1, 11)
    )
    return projects.create_project(
        name,
        [
            {
                projects.FEATURE_LIST_PATH: projects.format_feature_list(count),
                "progress.md": projects.format_progress_log(5),
            }
        ],
        commits,
    )


def create_with_log(name: str, entry_count: int) -> Path:
    commits = ({"progress.md": projects.format_progress_log(entry_count + step, 300)} for step in range(1, 11))
    return projects.create_project(
        name,
        [
            {
                projects.FEATURE_LIST_PATH: projects.format_feature_list(100),
                "progress.md": projects.format_progress_log(entry_count, 300),
            }
        ],
        commits,
    )


def create_with_commits(name: str, count: int) -> Path:
    return projects.create_sized_project(name, count + 10, 100, 100, since_init=count)


def create_with_journal(name: str, event_count: int) -> Path:
    root = projects.create_sized_project(name, 200, 100, 100)
    journal = root / ".countersign-local/journal.jsonl"
    run_command(root, BINARY, "hook", stdin=projects.write_event_file(root, "PreToolUse").read_bytes())
    start, call = (json.loads(line) for line in journal.read_text().splitlines()[-2:])
    lines = (json.dumps((call if n % 50 else start) | {"session": f"s{n // 50}"}) + "\n" for n in range(event_count))
    journal.write_text("".join(lines))
    return root


def create_with_ledger(name: str, record_count: int) -> Path:
    """Creates a ledger of one real stamp and copies of it with different notes, signed by `ssh-keygen`."""
    root, records_directory, key = (
        projects.create_sized_project(name, 200, 100, 100),
        HOME / f"{name}-records",
        HOME / f"{name}-key",
    )
    run_as_reviewer(root, "stamp", "feature", "F1", "--verdict", "reject", "--yes")
    ledger = root / ".countersign/approvals.jsonl"
    record = json.loads(ledger.read_text())
    del record["signature"]
    records_directory.mkdir()
    for number in range(record_count - 1):
        previous_record = json.dumps(record, sort_keys=True, separators=(",", ":"))
        record |= {"note": f"Note {number}", "after": [hashlib.sha256(previous_record.encode()).hexdigest()]}
        (records_directory / str(number)).write_text(json.dumps(record, sort_keys=True, separators=(",", ":")))
    names = [file.name for file in records_directory.iterdir()]
    shutil.copy(HOME / ".config/countersign/key", key)
    run_command(HOME, "ssh-keygen", "-p", "-P", PASSPHRASE, "-N", "", "-f", str(key))
    run_command(records_directory, "ssh-keygen", "-Y", "sign", "-n", "countersign", "-f", str(key), *names)
    with ledger.open("a") as file:
        for file_name in names:
            signature = {"signature": (records_directory / f"{file_name}.sig").read_text()}
            signed = json.loads((records_directory / file_name).read_text()) | signature
            file.write(json.dumps(signed, sort_keys=True, separators=(",", ":")) + "\n")
    if json.loads(run_command(root, BINARY, "status", "--json"))["stamps"]["valid"] != record_count:
        raise AssertionError("the records do not verify")
    return root


DIMENSIONS: dict[str, tuple[Callable[[str, int], Path], int]] = {
    "features": (create_with_features, 1000),
    "log entries": (create_with_log, 1000),
    "ledger records": (create_with_ledger, 500),
    "journal events": (create_with_journal, 3000),
    "commits since init": (create_with_commits, 900),
}


def measure_scaling() -> None:
    for dimension, (create_project, size) in DIMENSIONS.items():
        roots = {f"{count}": create_project(f"{dimension.split()[0]}-{count}", count) for count in (size, size * 10)}
        measures: dict[str, tuple[int, Callable[[Path], float]]] = {
            "status, ms": (9, lambda root: time_command(root, BINARY, "status", "--json")),
            "status, peak MB": (3, lambda root: measure_peak_megabytes(root, BINARY, "status", "--json")),
            "cockpit with its history, ms": (5, lambda root: measure_cockpit(root)[0]),
            "cockpit, resident MB": (1, lambda root: measure_cockpit(root)[1]),
            "hook before and after a tool, ms": (200, time_tool_call),
            "the same when the list has changed, ms": (9, time_tool_call_after_list_change),
        }
        for title, (rounds, measure) in measures.items():
            cases: dict[str, Callable[[], float]] = {
                name: functools.partial(measure, root) for name, root in roots.items()
            }
            print_medians(f"{dimension}, {title}", sample_interleaved(rounds, cases))


def measure_cockpit(root: Path) -> tuple[float, float]:
    with Screen(root, BINARY) as screen:
        elapsed_ms = screen.wait_for_text("litter", screen.start_time)
        screen.drain_output(0.5)
        return elapsed_ms, screen.get_resident_megabytes()


def time_tool_call(root: Path) -> float:
    return sum(
        time_command(root, BINARY, "hook", stdin=projects.write_event_file(root, name))
        for name in ("PreToolUse", "PostToolUse")
    )


def time_tool_call_after_list_change(root: Path) -> float:
    (root / projects.FEATURE_LIST_PATH).touch()
    return time_tool_call(root)


def measure_list_hooks() -> None:
    """Times the hooks before and after a tool call that changes the feature list."""
    for root in (create_with_features("changing-list", 10_000), create_with_ledger("long-ledger", 5000)):
        feature_list = (root / projects.FEATURE_LIST_PATH).read_text()
        old = feature_list[feature_list.rindex('"See result') :]
        edit = {
            "file_path": projects.FEATURE_LIST_PATH,
            "old_string": old,
            "new_string": old.replace("todo", "in_progress"),
        }
        payload = {"session_id": "one", "cwd": str(root), "tool_name": "Edit", "tool_input": edit}
        before, after = (HOME / f"{name}.json" for name in ("PreToolUse", "PostToolUse"))
        for event in (before, after):
            event.write_text(json.dumps(payload | {"hook_event_name": event.stem}))

        updated_list = feature_list.replace(old, edit["new_string"])
        cases: dict[str, Callable[[], float]] = {
            "sha256sum of the list and ledger": functools.partial(
                time_command, root, "sha256sum", projects.FEATURE_LIST_PATH, ".countersign/approvals.jsonl"
            ),
            "before an edit that starts a feature": functools.partial(time_hook_with_list, root, feature_list, before),
            "after it": functools.partial(time_hook_with_list, root, updated_list, after),
            "before and after a command that changed the list": functools.partial(
                time_tool_call_after_list_change, root
            ),
        }
        print_medians(f"{root.name}, ms", sample_interleaved(15, cases))


def time_hook_with_list(root: Path, feature_list: str, event: Path) -> float:
    (root / projects.FEATURE_LIST_PATH).write_text(feature_list)
    return time_command(root, BINARY, "hook", stdin=event)
