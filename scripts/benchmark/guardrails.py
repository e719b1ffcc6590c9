"""Measures the overhead of guardrails on a hook call, and the duration of their back-test."""

import json
from functools import partial
from pathlib import Path

import projects
from figures import print_medians, sample_interleaved
from peers import measure_after
from processes import BINARY, HOME, run_command, time_command

PATTERN_TEMPLATES = [r"\blegacy_call_N\(", r"(?i)old_table_N\s+join", r"^\s*import banned_N$", r"\w+\.unsafe_N\(\)"]


def format_guardrail(number: int) -> str:
    kind = "command" if number % 5 == 4 else "forbid"
    pattern = PATTERN_TEMPLATES[number % len(PATTERN_TEMPLATES)].replace("N", str(number))
    advice = 'why = "It broke the build twice."\nfix = "Use the wrapper in src/safe.py."\n'
    return f"[[guardrails]]\nname = 'rule-{number}'\n{kind} = '{pattern}'\npaths = ['src/**']\n{advice}"


def generate_module(number: int) -> str:
    lines = [f"def step_{line}(cart):\n    return cart.total({number}) + {line}\n" for line in range(50)]
    return "".join(lines) + ("legacy_call_0(cart)\n" if number % 100 == 7 else "")


def create_guardrail_project(count: int) -> Path:
    """Creates a project with `count` guardrails, 2,000 files, and 500 commits that each rewrite four files."""
    initial_files = {f"src/m{n}.py": generate_module(n) for n in range(2000)} | {
        projects.FEATURE_LIST_PATH: projects.format_feature_list(24)
    }
    commits = [{f"src/m{n * 4 + k}.py": generate_module(n + 2000) for k in range(4)} for n in range(500)]
    config = projects.CONFIG + "".join(map(format_guardrail, range(count)))
    return projects.create_project(f"guardrails-{count}", [initial_files, *commits], [{"README.md": "Shop\n"}], config)


def create_write_event(root: Path) -> Path:
    payload = {"hook_event_name": "PreToolUse", "session_id": "one", "cwd": str(root), "tool_name": "Write"}
    file = HOME / f"{root.name}-write.json"
    file.write_text(json.dumps(payload | {"tool_input": {"file_path": "src/m1.py", "content": generate_module(1)}}))
    return file


def measure_overhead() -> None:
    roots = {count: create_guardrail_project(count) for count in (0, 20, 100)}
    for title, create_event in (
        ("a shell command", partial(projects.write_event_file, name="PreToolUse")),
        ("a write", create_write_event),
    ):
        calls = {"empty process": partial(time_command, roots[0], "/bin/true", stdin=create_event(roots[0]))}
        for count, root in roots.items():
            calls[f"{count}"] = partial(time_command, root, BINARY, "hook", stdin=create_event(root))
        samples = sample_interleaved(300, {name: partial(measure_after, call, call) for name, call in calls.items()})
        print_medians(f"hook before {title}, by the number of guardrails, ms", samples)

    root = roots[100]
    if json.loads(run_command(root, BINARY, "guardrails", "--json"))["guardrails"][0]["commits"] == 0:
        raise AssertionError("the back-test found nothing")
    back_tests = {
        "git log -p": partial(time_command, root, "/usr/bin/env", "git", "log", "-p", "-500"),
        "20 guardrails": partial(time_command, roots[20], BINARY, "guardrails"),
        "100 guardrails": partial(time_command, root, BINARY, "guardrails"),
    }
    print_medians("back-test of 500 commits, ms", sample_interleaved(5, dict(back_tests)))
