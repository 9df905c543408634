"""Timing, checking and printing, for every benchmark."""

import platform
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from shutil import which
from typing import Any

import numpy as np

from evenstep.core.threads import usable_cores


def median_ms(work: Callable[[], object], repeats: int, warm_ups: int = 2) -> float:
    times = []
    for _ in range(warm_ups + repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return 1e3 * statistics.median(times[warm_ups:])


def by_turns_ms(*timings: Callable[[], float], rounds: int) -> list[float]:
    """The median of each over alternating rounds, so that a noisy machine slows them all."""
    return np.median([[timing() for timing in timings] for _ in range(rounds)], axis=0).tolist()


def require_equal(ours: Mapping[str, Any], theirs: Any, tolerance: float = 1e-9) -> None:
    """Raise unless each of our columns equals theirs, since only then are the timings comparable."""
    for name, column in ours.items():
        expected = np.asarray(theirs[name].to_numpy(), float)
        np.testing.assert_allclose(np.asarray(column, float), expected, rtol=tolerance, atol=tolerance, err_msg=name)


def print_machine() -> None:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    gpu = subprocess.run(query, capture_output=True, text=True).stdout.strip() if which(query[0]) else ""
    print(f"{usable_cores()} cores of {cpu}; {gpu or 'no GPU'}; Python {platform.python_version()}")


def report(name: str, value: float, unit: str, *, at_most: float | None = None, at_least: float | None = None) -> None:
    verdict = ""
    if at_most is not None:
        verdict = f"{'meets' if value <= at_most else 'MISSES'} at most {at_most:g}"
    if at_least is not None:
        verdict = f"{'meets' if value >= at_least else 'MISSES'} at least {at_least:g}"
    print(f"{name:<64}{value:>12,.{2 if value < 100 else 0}f} {unit:<6}{verdict}", flush=True)
