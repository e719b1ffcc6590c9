"""Measures what isolation adds to a run, and how soon a scratch checkout is ready."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import projects
from figures import print_medians, sample_interleaved
from processes import BINARY, ENVIRONMENT, HOME, get_elapsed_ms, run_command, time_command

CONFIG = "[checks]\nbuild = false\ntests = false\nstartup = false\n"
# `prove` runs the control and the older tree.
RUNS_PER_PROOF = 2


def create_finished_feature(name: str, files: projects.Files, config: str) -> Path:
    """Creates a project with `files` and a finished feature F1, whose command exits immediately."""
    features = [{"id": "F1", "title": "Cart", "status": "todo", "verify": "sh check.sh"}]
    base_files = {
        projects.FEATURE_LIST_PATH: json.dumps(features),
        "check.sh": "test -e cart.txt\n",
        ".gitignore": "node_modules\n",
    }
    root = projects.create_project(name, [files | base_files], [], config)
    run_command(root, BINARY, "start", "F1")
    (root / "cart.txt").write_text("works\n")
    run_command(root, BINARY, "verify", "F1")
    return root


def measure_overhead() -> None:
    """Reports the time of `prove` for each of its runs. The self-test is included."""
    unisolated = create_finished_feature("unisolated", {}, CONFIG + '[proof]\nisolation = "off"\n')
    isolated = create_finished_feature("isolated", {}, CONFIG)
    cases = {
        "isolation off": lambda: time_command(unisolated, BINARY, "prove", "F1", "--again") / RUNS_PER_PROOF,
        "isolation on": lambda: time_command(isolated, BINARY, "prove", "F1", "--again") / RUNS_PER_PROOF,
    }
    print_medians("one run of prove, ms", sample_interleaved(21, cases))


def time_first_command(root: Path) -> float:
    """Returns the milliseconds from the launch of `prove` until it starts its first command."""
    start = time.perf_counter()
    command = (BINARY, "prove", "F1", "--again")
    with subprocess.Popen(
        command, cwd=root, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as prove:
        times = [get_elapsed_ms(start) for line in prove.stdout or () if b"$ sh check.sh" in line]
    if prove.returncode:
        raise ChildProcessError(f"prove exited with {prove.returncode}")
    return times[0]


def time_recursive_copy(root: Path) -> float:
    """Returns the milliseconds that `cp -r` takes for the sources and dependencies of `root`."""
    destination = HOME / "copy"
    destination.mkdir()
    duration = time_command(root, "cp", "-r", "src", "node_modules", str(destination))
    shutil.rmtree(destination)
    return duration


def measure_checkout(dependency_count: int) -> None:
    """Reports how soon a checkout of 20,000 files and `dependency_count` installed files is ready."""
    sources = {projects.get_source_path(index, 20_000): f"{index}\n" for index in range(20_000)}
    root = create_finished_feature(f"checkout-{dependency_count}", sources, CONFIG)
    (root / "node_modules").mkdir()
    for index in range(dependency_count):
        package_directory = root / f"node_modules/package{index // 40}"
        package_directory.mkdir(exist_ok=True)
        (package_directory / f"{index}.js").write_text(f"{index}\n")

    cases = {"cp -r": lambda: time_recursive_copy(root), "prove": lambda: time_first_command(root)}
    print_medians(f"a copy of 20,000 files and {dependency_count:,} installed ones, ms", sample_interleaved(7, cases))


def measure_all() -> None:
    measure_overhead()
    measure_checkout(0)
    measure_checkout(20_000)
