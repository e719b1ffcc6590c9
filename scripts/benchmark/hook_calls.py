"""Times one hook call for each event of a turn, as Claude Code sends it, with 20 guardrails."""

import itertools
import json
from functools import partial
from pathlib import Path

import projects
from figures import print_medians, sample_interleaved
from peers import measure_after
from processes import BINARY, HOME, run_command, time_command

import guardrails

Fields = dict[str, object]

CONFIG = projects.CONFIG + "".join(map(guardrails.format_guardrail, range(20)))
PYTHON_HOOK = "import json, sys; sys.exit(2 * ('.countersign' in json.load(sys.stdin)['tool_input']['command']))"
SOURCE_PATH, TEST_PATH = "src/cart.py", "tests/test_cart.py"
CALL_COUNTER = itertools.count()


def build_event(name: str, **fields: object) -> Fields:
    return {"hook_event_name": name, **fields}


def build_tool_call(name: str, **tool_input: str) -> Fields:
    return {"tool_name": name, "tool_input": tool_input, "tool_use_id": "call-NUMBER"}


SHELL_CALL, READ_CALL = (
    build_tool_call("Bash", command=projects.SIMPLE_COMMAND),
    build_tool_call("Read", file_path=SOURCE_PATH),
)
PENDING_EDIT = build_tool_call(
    "Edit",
    file_path=SOURCE_PATH,
    old_string="total(1) + 17\n",
    new_string="total(1) + 17\n    # Seventeen is the fee.\n",
)
COMPLETED_EDIT = build_tool_call(
    "Edit", file_path=SOURCE_PATH, old_string="return 0", new_string="return cart.total(1) + 17"
)
DELETION_EDIT = build_tool_call("Edit", file_path=SOURCE_PATH, old_string="    return 0\n", new_string="")
TEST_EDIT = build_tool_call("Edit", file_path=TEST_PATH, old_string="== 0", new_string="== 17")
OUTPUT = {"tool_response": {"stdout": "passed in NUMBER ms", "stderr": "", "interrupted": False}}

COMMON_EVENTS = {
    "before a plain command": build_event("PreToolUse", **SHELL_CALL),
    "before a read": build_event("PreToolUse", **READ_CALL),
    "before an edit": build_event("PreToolUse", **PENDING_EDIT),
    "before a write": build_event(
        "PreToolUse", **build_tool_call("Write", file_path="src/new.py", content=guardrails.generate_module(1))
    ),
    "after a tool": build_event("PostToolUse", **SHELL_CALL, **OUTPUT),
    "after an edit": build_event("PostToolUse", **COMPLETED_EDIT, **OUTPUT),
    "after a failure": build_event("PostToolUseFailure", **SHELL_CALL, error="Exit code 1\nNUMBER failed"),
    "after a batch": build_event("PostToolBatch", tool_calls=[READ_CALL | {"tool_response": "line NUMBER"}]),
    "a prompt": build_event("UserPromptSubmit", prompt="Go on."),
    "a request for permission": build_event("PermissionRequest", **SHELL_CALL),
    "a notification": build_event("Notification", notification_type="idle_prompt", message="Waiting"),
    "a subagent's start": build_event("SubagentStart", agent_id="agent-NUMBER", agent_type="general-purpose"),
    "a subagent's stop": build_event("SubagentStop", agent_id="agent-NUMBER", agent_type="general-purpose"),
    "a compaction": build_event("PostCompact", trigger="auto"),
    "an API error": build_event("StopFailure", error="rate_limit"),
    "a session's end": build_event("SessionEnd", reason="other"),
}
# The first needs a file system lookup. The others diff the file against git to detect alerts.
EXPENSIVE_EVENTS = {
    "before an intricate command": build_event(
        "PreToolUse", **build_tool_call("Bash", command=projects.COMPLEX_COMMAND)
    ),
    "after one that wrote a file": build_event(
        "PostToolUse", **build_tool_call("Bash", command=projects.WRITE_COMMAND), **OUTPUT
    ),
    "after a deletion": build_event("PostToolUse", **DELETION_EDIT, **OUTPUT),
    "after an edit of a test": build_event("PostToolUse", **TEST_EDIT, **OUTPUT),
}
# A batch writes a journal line only for a denied call.
UNRECORDED_EVENTS = {"after a batch"}


def create_edited_project(name: str, commit_count: int, file_count: int, feature_count: int) -> Path:
    """Creates a project whose source file and test file have 100 lines each and an uncommitted edit."""
    root = projects.create_sized_project(name, commit_count, file_count, feature_count, config=CONFIG)
    source = guardrails.generate_module(1)
    tests = "".join(f"def test_step_{n}(cart):\n    assert step_{n}(cart) == {n}\n" for n in range(50))

    (root / TEST_PATH).parent.mkdir()
    (root / SOURCE_PATH).write_text(source.replace("return cart.total(1) + 17", "return 0"))
    (root / TEST_PATH).write_text(tests.replace("== 17", "== 0"))
    run_command(root, "git", "add", SOURCE_PATH, TEST_PATH)
    run_command(root, "git", "commit", "-qm", "Add the cart")
    (root / SOURCE_PATH).write_text(source)
    (root / TEST_PATH).write_text(tests)
    return root


def write_payload(root: Path, fields: Fields) -> Path:
    """Writes an event file with a unique id and result, so that the hook does not treat it as a duplicate."""
    common = {"session_id": "one", "transcript_path": str(HOME / "one.jsonl"), "cwd": str(root), "prompt_id": "p"}
    file = HOME / "event.json"
    file.write_text(json.dumps(common | fields).replace("NUMBER", str(next(CALL_COUNTER))))
    return file


def assert_events_are_processed(root: Path) -> None:
    """Checks the journal after each event, since an event that the hook ignores would give a misleading time."""
    journal = root / ".countersign-local/journal.jsonl"
    for name, fields in (COMMON_EVENTS | EXPENSIVE_EVENTS).items():
        before = journal.read_bytes() if journal.exists() else b""
        run_command(root, BINARY, "hook", stdin=write_payload(root, fields).read_bytes())
        if (journal.read_bytes() == before) != (name in UNRECORDED_EVENTS):
            raise AssertionError(f"the journal is not as it should be for this call: {name}")


def measure_overhead() -> None:
    root = create_edited_project("large-guarded", 100_000, 20_000, 500)
    assert_events_are_processed(root)

    def time_call(fields: Fields, *command: str) -> float:
        return time_command(root, *command, stdin=write_payload(root, fields))

    simple_event = COMMON_EVENTS["before a plain command"]
    cases = {"empty process": partial(time_call, simple_event, "/bin/true")}
    cases |= {
        name: partial(time_call, fields, BINARY, "hook") for name, fields in (COMMON_EVENTS | EXPENSIVE_EVENTS).items()
    }
    cases["python"] = partial(time_call, simple_event, "/usr/bin/python3", "-c", PYTHON_HOOK)

    print_medians(
        "hook, ms", sample_interleaved(300, {name: partial(measure_after, case, case) for name, case in cases.items()})
    )
    cold_cases = {name: partial(measure_after, cases["python"], case) for name, case in cases.items()}
    print_medians("hook, with the processor's caches cold, ms", sample_interleaved(100, dict(cold_cases)))
