"""Generates repositories, each initialized with `init` and with an active agent session."""

import functools
import json
import time
from collections.abc import Iterable
from pathlib import Path

from processes import BINARY, HOME, run_as_reviewer, run_command

Files = dict[str, str]
# The key of the commit message in a commit's `Files`.
MESSAGE_KEY = ""
FEATURE_LIST_PATH = "feature_list.json"
SIMPLE_COMMAND = "cd src && grep -rn 'fn main' . | head -n 5; cargo test 2>&1 | tail -n 40"
WRITE_COMMAND = "echo 1 | tee src/d0/e0/f0.txt"
COMPLEX_COMMAND = 'for f in *.md; do echo "$(wc -l < "$f") $f" >> sizes.txt; done'
CONFIG = '[checks]\nbuild = "yes a line of output"\ntests = false\nstartup = false\n'


def format_feature_list(count: int, done_count: int = 0, first_title: str = "Firstfeature") -> str:
    rows = [
        {
            "id": f"F{n}",
            "title": f"Feature {n}" if n else first_title,
            "steps": ["Open the page", f"See result {n}"],
            "status": "done" if 0 < n <= done_count else "todo",
        }
        for n in range(count)
    ]
    return json.dumps({"features": rows}, indent=1)


def format_progress_log(entry_count: int, word_count: int = 10) -> str:
    return "".join(f"## Session {n}\n{'Did a thing. ' * (word_count // 3)}\nNext: F{n}\n" for n in range(entry_count))


def get_source_path(number: int, files: int) -> str:
    number %= files
    return f"src/d{number % 25}/e{number // 25 % 25}/f{number}.txt"


def import_commits(root: Path, commits: Iterable[Files], timestamp: int) -> None:
    stream = []
    for number, files in enumerate(commits):
        message = files.pop(MESSAGE_KEY, "Work")
        stream.append(f"commit refs/heads/main\ncommitter A <a@example.org> {timestamp} +0000\n")
        stream.append(f"data {len(message)}\n{message}\n")
        if number == 0 and (root / ".git/refs/heads/main").exists():
            stream.append("from refs/heads/main^0\n")
        stream += [f"M 644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items()]
    run_command(root, "git", "fast-import", "--quiet", stdin="".join(stream).encode())
    run_command(root, "git", "reset", "-q", "--hard")


def write_event_file(root: Path, name: str, command: str = SIMPLE_COMMAND) -> Path:
    """Writes the hook event `name` for the shell `command` to a file, and returns its path."""
    payload = {"hook_event_name": name, "session_id": "one", "cwd": str(root), "tool_name": "Bash"}
    file = HOME / f"{root.name}-{name}-{len(command)}.json"
    file.write_text(json.dumps(payload | {"tool_use_id": "call-1", "tool_input": {"command": command}}))
    return file


def create_project(name: str, history: list[Files], since_init: Iterable[Files], config: str = CONFIG) -> Path:
    root = HOME / name
    run_command(HOME, "git", "init", "-q", "-b", "main", name)
    import_commits(root, history, 1_700_000_000)
    (root / ".countersign").mkdir()
    (root / ".countersign/config.toml").write_text(config)
    run_as_reviewer(root, "init", "--agent", "claude", "--yes")
    run_command(root, "git", "add", "-A")
    run_command(root, "git", "commit", "-qm", "Set up")
    run_command(root, BINARY, "hook", stdin=write_event_file(root, "SessionStart").read_bytes())
    import_commits(root, since_init, int(time.time()))
    # Git rereads every file whose mtime is not older than the index, until a later `git status` refreshes the index.
    time.sleep(1.1)
    run_command(root, "git", "status")
    return root


def create_sized_project(
    name: str, commits: int, files: int, feature_count: int, since_init: int = 50, config: str = CONFIG
) -> Path:
    first = {get_source_path(n, files): "0\n" for n in range(files)} | {
        FEATURE_LIST_PATH: format_feature_list(feature_count),
        "progress.md": format_progress_log(5),
    }
    edits = [{get_source_path(n, files): f"{n}\n"} for n in range(1, commits)]
    return create_project(name, [first, *edits[:-since_init]], edits[-since_init:], config)


@functools.cache
def get_small_project() -> Path:
    return create_sized_project("small", 200, 100, 24)


@functools.cache
def get_large_project() -> Path:
    return create_sized_project("large", 100_000, 20_000, 500)
