"""The figures of one run, and whether it met the target."""

import math
from dataclasses import dataclass

import numpy as np

from loadtest.harness.service_stats import ServiceStats
from loadtest.support.traffic import UNANSWERED, UNSENT, Load, Outcomes

_MAX_FAILED = 0.001
_MIN_KEPT_UP = 0.97
_IN_FLIGHT_SLACK = 5
_SATURATED_CORE = 0.9
_LATE_OF_TARGET = 0.1
_LATE_OF_LATENCY = 0.25


@dataclass(frozen=True)
class GeneratorStats:
    """The load generator's own load."""

    processes: int
    cpu_share: float
    """Of one core, for its busiest process."""
    machine_cpu_share: float
    """Of all its machine's cores, by every process."""
    cpu_us_per_request: float
    late_p99_ms: float | None
    starved_share: float
    """Of arrivals, those that found every connection in use."""
    bottleneck: str | None
    """Why the generator limited the run, if it did."""


@dataclass(frozen=True)
class Run:
    """The figures of one run at one rate."""

    label: str
    rate: float | None
    """What was asked for. None in a closed loop."""
    seconds: float
    connections: int
    offered_per_s: float
    achieved_per_s: float
    statuses: dict[str, int]
    failed: int
    mean_ms: float
    """Of successes. In the quantiles, a failure counts as infinitely slow."""
    p50_ms: float
    p90_ms: float
    p99_ms: float
    checked: int
    wrong: list[str]
    miss: str | None
    """How the run missed the target."""
    generator: GeneratorStats
    inside: ServiceStats | None


def summarise(
    label: str,
    load: Load,
    outcomes: Outcomes,
    lead_in_s: float,
    target_ms: float,
    faults: list[str | None],
    inside: ServiceStats | None,
    machine_cpu_share: float,
) -> Run:
    """Requests that were due in the lead-in are not counted; they bring the service to a steady state."""
    seconds = load.seconds - lead_in_s
    counted = outcomes.finished_s - outcomes.latency_s >= lead_in_s
    status = outcomes.status[counted]
    due = int(counted.sum())
    latency_ms = np.where(status == 200, 1e3 * outcomes.latency_s[counted], math.inf)
    p50, p90, p99 = np.quantile(latency_ms if due else [math.inf], [0.5, 0.9, 0.99], method="higher").tolist()
    failed = int((status != 200).sum())
    wrong = [fault for fault in faults if fault]
    achieved = outcomes.successes_per_second(lead_in_s, load.seconds)
    misses = {
        "wrong replies": wrong,
        "no requests": not due,
        f"{failed / max(due, 1):.1%} failed": failed > _MAX_FAILED * due,
        "too slow": p99 > target_ms,
        # In a short run, a queue that grows without end may not yet show in the latency.
        "falling behind": load.rate and achieved * seconds < _MIN_KEPT_UP * due - _IN_FLIGHT_SLACK,
    }
    names = {UNSENT: "unsent", UNANSWERED: "unanswered"}
    return Run(
        label=label,
        rate=load.rate,
        seconds=seconds,
        connections=load.connections,
        offered_per_s=due / seconds,
        achieved_per_s=achieved,
        statuses={names.get(code, str(code)): int((status == code).sum()) for code in np.unique(status).tolist()},
        failed=failed,
        mean_ms=float(latency_ms[status == 200].mean()) if failed < due else math.inf,
        p50_ms=p50,
        p90_ms=p90,
        p99_ms=p99,
        checked=len(faults),
        wrong=wrong,
        miss=next((name for name, missed in misses.items() if missed), None),
        generator=_generator(load, outcomes, target_ms, machine_cpu_share),
        inside=inside,
    )


def _p99_ms(seconds: np.ndarray) -> float:
    return 1e3 * float(np.quantile(seconds, 0.99))


def _generator(load: Load, outcomes: Outcomes, target_ms: float, machine_cpu_share: float) -> GeneratorStats:
    shares = outcomes.cpu_shares
    arrivals = len(outcomes.late_s)
    late_ms = _p99_ms(outcomes.late_s) if arrivals else None
    bottleneck = None
    bounds_ms = (_LATE_OF_TARGET * target_ms, target_ms)
    if max(shares) >= _SATURATED_CORE:
        bottleneck = f"a process used {max(shares):.0%} of a core"
    elif late_ms and late_ms > np.clip(_LATE_OF_LATENCY * _p99_ms(outcomes.latency_s), *bounds_ms):
        bottleneck = f"1% of requests left over {late_ms:.1f} ms late"
    cost_us = 1e6 * sum(shares) * load.seconds / max(1, int((outcomes.status != UNSENT).sum()))
    starved = outcomes.starved / max(1, arrivals)
    return GeneratorStats(len(shares), max(shares), machine_cpu_share, cost_us, late_ms, starved, bottleneck)
