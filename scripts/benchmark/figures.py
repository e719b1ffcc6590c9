"""Collects interleaved samples and prints their statistics."""

import statistics
from collections.abc import Callable

Samples = dict[str, list[float]]


def sample_interleaved(rounds: int, cases: dict[str, Callable[[], float]]) -> Samples:
    samples: Samples = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            samples[name].append(case())
    return samples


def print_medians(title: str, samples: Samples) -> None:
    """Prints the median of each case in `samples`, and its ratio to the first case's median."""
    medians = {name: statistics.median(values) for name, values in samples.items()}
    baseline = next(iter(medians.values()))
    columns = (
        f"{name} {value:.2f}" + (f" ({value / baseline:.2f}x)" if baseline else "") for name, value in medians.items()
    )
    print(f"{title}: {'; '.join(columns)}", flush=True)


def print_percentiles(title: str, values: list[float]) -> None:
    median, p99 = statistics.median(values), statistics.quantiles(values, n=100)[98]
    print(f"{title}: median {median:.1f}; 99th percentile {p99:.1f}; of {len(values)}", flush=True)
