"""Benchmarks countersign against similar tools: python3 scripts/benchmark target/release/countersign [PART...]

Linux only. gitui, lazygit and pytest must be on PATH. docs/speed.md has the figures and the method.
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial

import hook_calls
import live
import night
import peers
import plans
import scaling
import strain
import week
from processes import HOME

import guardrails
import isolation
import proof

BENCHMARKS: dict[str, Callable[[], None]] = {
    "hook": hook_calls.measure_overhead,
    "guardrails": guardrails.measure_overhead,
    "cockpits": peers.compare_tuis,
    "bare": peers.measure_before_init,
    "fingerprint": peers.measure_fingerprint,
    "keys": strain.measure_key_latency,
    "storm": strain.measure_memory_under_writes,
    "night": night.measure_review,
    "diff": strain.measure_long_diff,
    "refusals": strain.measure_rejected_files,
    "scaling": scaling.measure_scaling,
    "list": scaling.measure_list_hooks,
    "week": partial(week.simulate_week, is_attended=True),
    "unattended": partial(week.simulate_week, is_attended=False),
    "plans": plans.measure_many_plans,
    "proof": proof.measure_all,
    "isolation": isolation.measure_all,
    "states": live.measure_state_latency,
    "transcript": live.measure_transcript,
}

try:
    for benchmark_name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[benchmark_name]()
finally:
    shutil.rmtree(HOME)
