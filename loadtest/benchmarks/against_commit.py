"""This checkout beside another, by turns: the small-request rate, and the time of bulk requests in each format."""

import argparse
import contextlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from evenstep.core.threads import usable_cores
from evenstep.formats.media import Media
from loadtest.support.bodies import json_request, table_request
from loadtest.support.measure import print_machine, report
from loadtest.support.raw_client import Connection
from loadtest.support.service import Service
from loadtest.support.traffic import Load, Traffic
from loadtest.support.workload import reference_workload

_TOLERANCE = 1.05
_WARM_UP_S = 0.25
_SECONDS = 1.0


def _cpu_s(service: Service) -> float:
    return sum(sum(child.cpu_times()[:2]) for child in service.children())


def _closed_loop(service: Service, request: bytes, connections: int) -> tuple[float, float]:
    """Microseconds for each request: of the clock, and of the service's CPU time."""
    cpu_s = _cpu_s(service)
    with Traffic(Load(service.port, request, _WARM_UP_S + _SECONDS, connections), max(1, usable_cores() // 5)) as load:
        outcomes = load.outcomes()
    assert outcomes.counts().keys() == {200}, outcomes.counts()
    rate = outcomes.successes_per_second(_WARM_UP_S, _WARM_UP_S + _SECONDS)
    return 1e6 / rate, 1e6 * (_cpu_s(service) - cpu_s) / len(outcomes.status)


def _one_client(service: Service, request: bytes, repeats: int) -> tuple[float]:
    return (Connection(service.port).median_ms(request, repeats, 1),)


def _compare(
    names: dict[str, str], measure: Callable[[Service], tuple[float, ...]], services: list[Service], rounds: int
) -> None:
    """The order is reversed in every other round, so that neither side always runs on warm caches."""
    orders = [1 if number % 2 else -1 for number in range(rounds)]
    figures = np.array([[measure(service) for service in services[::order]][::order] for order in orders])
    for index, (name, unit) in enumerate(names.items()):
        ours, theirs = figures[:, :, index].T
        label = f"{name} ({np.median(ours):,.3g} and {np.median(theirs):,.3g} {unit})"
        report(label, float(np.median(ours / theirs)), "times", at_most=_TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of the other commit, as from `git worktree add`")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--connections", type=int, default=32 * usable_cores())
    parser.add_argument("--only", choices=["small", "bulk"])
    flags = parser.parse_args()
    print_machine()
    print("Each figure is this checkout's time over the other's, as the median of the rounds.")

    with contextlib.ExitStack() as stack:
        services = []
        for checkout in (Path(__file__).parents[2], flags.checkout.absolute()):
            path = os.pathsep.join(filter(None, [str(checkout / "service"), os.environ.get("PYTHONPATH")]))
            services.append(stack.enter_context(Service({"PYTHONPATH": path}, device=flags.device)))
        compare = partial(_compare, services=services, rounds=flags.rounds)

        def checked(request: bytes) -> bytes:
            ours, theirs = (Connection(service.port).call(request).body for service in services)
            if ours.startswith(b"PAR1"):  # one table has many encodings
                ours, theirs = (pq.read_table(pa.BufferReader(body)) for body in (ours, theirs))
            assert ours == theirs, "the two replies differ"
            return request

        if flags.only != "bulk":
            small = {
                "one series": json_request(reference_workload(1), "outliers"),
                "one series, step=auto": json_request(reference_workload(1), "outliers", {}),
                "three series": json_request(reference_workload(3), "outliers"),
                "one series as CSV": table_request(reference_workload(1), Media.CSV, "outliers"),
            }
            for name, request in small.items():
                measure = partial(_closed_loop, request=checked(request), connections=flags.connections)
                compare({f"{name}: 1 / rate": "us", f"{name}: CPU time": "us"}, measure)
            compare({"a lone client": "ms"}, partial(_one_client, request=small["one series"], repeats=300))
        if flags.only != "small":
            table = reference_workload()
            for media in (Media.ARROW, Media.PARQUET, Media.CSV, Media.JSON):
                request = checked(table_request(table, media))
                compare({f"bulk {media.name}": "ms"}, partial(_one_client, request=request, repeats=3))


if __name__ == "__main__":
    main()
