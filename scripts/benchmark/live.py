"""Measures the display latency of an agent's state, and the cost of reading its transcript."""

import json
import time
from pathlib import Path

import projects
from figures import Samples, print_medians, sample_interleaved
from peers import measure_idle_usage
from processes import BINARY, HOME, Screen, measure_peak_megabytes, run_command, time_command

TRANSCRIPT_BYTES = 200 << 20


def send_event(root: Path, name: str, **fields: object) -> None:
    event = {"hook_event_name": name, "session_id": "live", "cwd": str(root)} | fields
    run_command(root, BINARY, "hook", stdin=json.dumps(event).encode())


def measure_state_latency() -> None:
    """Measures the time from hook launch until the state is displayed, against `tail -f` on the journal."""
    for root in (projects.get_small_project(), projects.get_large_project()):
        send_event(root, "SessionStart", source="startup")
        samples: Samples = {"tail -f": [], "the cockpit": []}
        viewers = {"tail -f": ("tail", "-fn0", ".countersign-local/journal.jsonl"), "the cockpit": (BINARY,)}

        for name, viewer in viewers.items():
            with Screen(root, *viewer) as screen:
                screen.drain_output(3)
                for _ in range(30):
                    send_event(root, "UserPromptSubmit", prompt="go")
                    screen.drain_output(0.3)
                    start_time = time.perf_counter()
                    send_event(root, "StopFailure", error="rate_limit")
                    samples[name].append(screen.wait_for_text("failed", start_time))
                    screen.drain_output(0.3)

                if viewer == (BINARY,):
                    send_event(root, "UserPromptSubmit", prompt="go")
                    print(f"{root.name}, beside a working agent: {measure_idle_usage(screen)}")

        print_medians(f"{root.name}, a state shown, ms", samples)


def format_exchange(number: int) -> str:
    """Returns the transcript lines for a response of 1,000 tokens and a tool result."""
    usage = {"input_tokens": 990, "output_tokens": 10}
    response = {"type": "assistant", "message": {"id": f"m{number}", "content": "word " * 200, "usage": usage}}
    return json.dumps(response) + "\n" + json.dumps({"type": "user", "message": {"content": "line " * 1400}}) + "\n"


def measure_transcript() -> None:
    root, path = projects.get_small_project(), HOME / "transcript.jsonl"
    path.write_text("")
    send_event(root, "SessionStart", source="startup", transcript_path=str(path))
    exchange_count = TRANSCRIPT_BYTES // len(format_exchange(0))

    def append_exchanges(numbers: range) -> None:
        with path.open("a") as file:
            file.writelines(map(format_exchange, numbers))

    def time_status() -> float:
        return time_command(root, BINARY, "status", "--json")

    def time_status_after_append() -> float:
        nonlocal exchange_count
        exchange_count += 1
        append_exchanges(range(exchange_count - 1, exchange_count))
        return time_status()

    empty_samples = [time_status() for _ in range(9)]
    append_exchanges(range(exchange_count))
    print_medians(
        "a transcript of 200 MB, ms",
        {"wc -l": [time_command(root, "wc", "-l", str(path))], "first status": [time_status()]},
    )
    print_medians(
        "later, ms",
        {"status with an empty one": empty_samples}
        | sample_interleaved(9, {"after it grew": time_status_after_append}),
    )
    print(f"memory, MB: {measure_peak_megabytes(root, BINARY, 'status'):.0f}")

    tokens = json.loads(run_command(root, BINARY, "status", "--json"))["agents"][0]["tokens"]
    if tokens != {"input": 990 * exchange_count, "output": 10 * exchange_count}:
        raise AssertionError(f"the tokens are {tokens}")
