"""Benchmarks the cockpit under load."""

import itertools
import multiprocessing
import random
import time
from pathlib import Path

import projects
from figures import print_percentiles
from processes import BINARY, Screen, run_command, time_command


def generate_writes(root: Path, write_count: int, file_count: int) -> None:
    """Writes several thousand times per second across 200 files, and to the log on every 500th write."""
    for number in range(write_count):
        (root / projects.get_source_path(number % 200, file_count)).write_text(f"churn {number}\n")
        if number % 500 == 0:
            (root / "progress.md").write_text(projects.format_progress_log(5) + f"Change {number}\n")
        if number % 10 == 0:
            time.sleep(0.001)


def measure_key_latency() -> None:
    for root, file_count in (
        (projects.get_large_project(), 20_000),
        (projects.create_sized_project("long-list", 200, 200, 10_000), 200),
    ):
        writer = multiprocessing.Process(target=generate_writes, args=(root, 10**9, file_count), daemon=True)
        with Screen(root, BINARY) as screen, Screen(root, "sh", "-c", "stty raw -echo; exec cat") as echo:
            screen.wait_for_text("Firstfeature", screen.start_time)
            screen.drain_output(2)
            screen.press_and_wait("R", "yes")
            writer.start()
            key_latencies, echo_latencies = [], []
            for key in itertools.islice(itertools.cycle("jk"), 1000):
                screen.drain_output(random.uniform(0.005, 0.02))
                key_latencies.append(screen.press_and_wait(key, "▸"))
                screen.drain_output(random.uniform(0.005, 0.02))
                echo_latencies.append(echo.press_and_wait(key, key))
            writer.kill()
            run_command(root, "pgrep", "--session", str(screen.process.pid), "yes")
        print_percentiles(f"{root.name}, a key during a flood and a storm, ms", key_latencies)
        print_percentiles(f"{root.name}, `cat` beside it, ms", echo_latencies)
        run_command(root, "git", "checkout", "-q", ".")


def measure_memory_under_writes() -> None:
    root = projects.get_large_project()
    with Screen(root, BINARY) as screen:
        screen.drain_output(3)
        sizes = [f"0: {screen.get_resident_megabytes():.1f}"]
        for step in range(1, 11):
            writer = multiprocessing.Process(target=generate_writes, args=(root, 20_000, 20_000))
            writer.start()
            while writer.is_alive():
                screen.drain_output(0.1)
            screen.drain_output(2)
            sizes.append(f"{step * 20_000}: {screen.get_resident_megabytes():.1f}")
    print(f"large, resident MB by changes so far: {'; '.join(sizes)}", flush=True)
    run_command(root, "git", "checkout", "-q", ".")


def measure_long_diff() -> None:
    commits: list[projects.Files] = []
    for number in range(300):
        commits.append({f"src/f{number % 50}.py": "".join(f"x{line} = {number}\n" for line in range(1000))})
        if number % 10 == 9:
            feature_list = projects.format_feature_list(60, (number + 1) * 40 // 300)
            commits[-1] |= {
                projects.FEATURE_LIST_PATH: feature_list,
                "progress.md": projects.format_progress_log(number // 10 + 1),
            }
    root = projects.create_project(
        "diffs", [{projects.FEATURE_LIST_PATH: projects.format_feature_list(60), "progress.md": ""}], commits
    )
    with Screen(root, BINARY) as screen:
        screen.wait_for_text("Cockpit", screen.start_time)
        screen.press_and_wait("3", "TO STAMP")
        screen.press_and_wait("/FILES\x7f\x7f\x7f\x7f\x7ff9.py\r", "src/f9.py")
        print(f"a 50,000-line diff open, ms: {screen.press_and_wait(chr(13), 'Diff:'):.0f}")
        screen.press_and_wait("g", "")
        page_latencies = []
        for _ in range(500):
            screen.drain_output(0.002)
            page_latencies.append(screen.press_and_wait("\x1b[6~", ""))
    print_percentiles("a page of it drawn, ms", page_latencies)


def measure_rejected_files() -> None:
    root, max_duration_ms = projects.get_small_project(), 0.0
    for name in (projects.FEATURE_LIST_PATH, "progress.md", ".countersign/approvals.jsonl", ".countersign/config.toml"):
        for create_command in ("truncate -s 4G", "mkfifo", "{ printf 'a = '; printf '[%.0s' $(seq 200000); } >"):
            run_command(root, "bash", "-c", f"rm {name}; {create_command} {name}")
            max_duration_ms = max(max_duration_ms, time_command(root, BINARY, "status"))
        run_command(root, "bash", "-c", f"rm {name}; git checkout -q {name}")
    print(f"the slowest `status` on a file past its limits, ms: {max_duration_ms:.0f}", flush=True)
