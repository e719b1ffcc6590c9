"""Benchmarks a project with many plans, and a plan with many files."""

from functools import partial
from pathlib import Path

import projects
from figures import Samples, print_medians, sample_interleaved
from processes import BINARY, Screen, time_command

STORY = "### User Story 1 - Buy\n\n" + "1. **Given** a cart, **When** I add a pear, **Then** the badge counts it\n" * 5


def generate_spec_directories(count: int) -> projects.Files:
    files = {}
    for plan in range(count):
        checkbox = " " if plan % 10 == 9 else "X"
        tasks = (
            f"- [{checkbox}] T{n:03} [US1] Firstfeature, step {n} of {plan}, in src/{n}.py\n" for n in range(1, 31)
        )
        files[f"specs/{plan:03}-part/tasks.md"] = "# Tasks\n\n" + "".join(tasks)
        files[f"specs/{plan:03}-part/spec.md"] = STORY
    return files


def generate_task_files(count: int) -> projects.Files:
    def format_task(n: int) -> str:
        front_matter = (
            f"---\nid: task-{n}\ntitle: Firstfeature {n}\nstatus: To Do\nlabels: []\ndependencies: []\n---\n\n"
        )
        return (
            front_matter
            + "## Description\n\nAdd a part.\n\n## Acceptance Criteria\n\n- [ ] #1 It opens\n- [ ] #2 It counts\n"
        )

    return {f"backlog/tasks/task-{n} - Part.md": format_task(n) for n in range(1, count + 1)}


def time_first_frame(root: Path) -> float:
    with Screen(root, BINARY) as screen:
        return screen.wait_for_text("Firstfeature", screen.start_time)


def measure_many_plans() -> None:
    roots = {
        "a JSON list": projects.create_project(
            "listed", [{projects.FEATURE_LIST_PATH: projects.format_feature_list(24)}], [{"a": "a"}]
        ),
        "200 plans": projects.create_project("specs", [generate_spec_directories(200)], [{"a": "a"}]),
        "5,000 task files": projects.create_project("backlog", [generate_task_files(5000)], [{"a": "a"}]),
    }

    for name, root in list(roots.items())[1:]:
        time_grep = partial(time_command, root, "grep", "-rc", "Firstfeature", ".", "--exclude-dir=.git")
        frames: Samples = sample_interleaved(9, {"grep -r": time_grep, "first frame": partial(time_first_frame, root)})
        print_medians(f"{name}, ms", frames)

    for event in ("PreToolUse", "PostToolUse"):
        calls = {
            name: partial(time_command, root, BINARY, "hook", stdin=projects.write_event_file(root, event))
            for name, root in roots.items()
        }
        print_medians(f"{event} that touches no plan, ms", sample_interleaved(300, dict(calls)))
