"""Three times capacity for a minute, first where the model is the limit and then where HTTP is."""

import argparse
import time

import numpy as np
import pyarrow as pa

from evenstep.core.threads import usable_cores
from loadtest.support.bodies import json_request
from loadtest.support.measure import print_machine, report
from loadtest.support.sender import allow_many_connections
from loadtest.support.service import Service
from loadtest.support.traffic import UNSENT, Load, Traffic
from loadtest.support.workload import reference_workload

_PEAK_S = 10
_WINDOW_S = 10


def overload(name: str, request: bytes, connections: int, device: str, seconds: int) -> None:
    processes = max(1, usable_cores() // 4)
    with Service(device=device) as service:
        with Traffic(Load(service.port, request, _PEAK_S, 128), processes) as traffic:
            peak = traffic.outcomes().successes_per_second(2, _PEAK_S)
        memory = []
        with Traffic(Load(service.port, request, seconds, connections, 3 * peak), processes) as traffic:
            while not traffic.done():
                time.sleep(1)
                memory.append(service.footprint().megabytes)
            outcomes = traffic.outcomes()
        assert service.metrics()("queue_depth") == 0

    print(f"{name}: statuses {outcomes.counts()}")
    report("  peak, closed loop", peak, "/s")
    report("  sent", (outcomes.status != UNSENT).sum() / seconds / peak, "times")
    report("  successes, against the peak", outcomes.successes_per_second(0, seconds) / peak, "", at_least=0.8)
    windows = [outcomes.successes_per_second(start, start + _WINDOW_S) for start in range(0, seconds, _WINDOW_S)]
    print(f"  the same for each {_WINDOW_S} s: {' '.join(f'{window / peak:.2f}' for window in windows)}")
    print("  most memory in each third, MB:", *(f"{part.max():.0f}" for part in np.array_split(memory[:seconds], 3)))
    if (outcomes.status == 429).any():
        report("  a 429, median", 1e3 * np.median(outcomes.latency_s[outcomes.status == 429]), "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=int, default=60, choices=range(_WINDOW_S, 601, _WINDOW_S), metavar="10..600")
    arguments = parser.parse_args()
    allow_many_connections()
    print_machine()
    short: pa.Table = reference_workload(1)
    # At this step the same few readings become 4,800 cells, for the detector to search.
    heavy = json_request(short, "anomaly", {"step": "5s", "tail": 1})
    overload("bound by the model", heavy, 6000, arguments.device, arguments.seconds)
    overload("bound by HTTP", json_request(short, "outliers"), 2000, arguments.device, arguments.seconds)


if __name__ == "__main__":
    main()
