"""A steady client's latency, and the service's memory, beside short requests that stand for much work."""

import argparse
import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import count
from time import monotonic
from typing import NamedTuple

import numpy as np

from loadtest.support.awkward_requests import AwkwardClients, awkward_mix
from loadtest.support.bodies import json_request
from loadtest.support.measure import by_turns_ms, print_machine, report
from loadtest.support.raw_client import AsyncConnection
from loadtest.support.service import Service
from loadtest.support.traffic import Load, Traffic
from loadtest.support.workload import OPTIONS, reference_workload

_RATE = 200
_MEMORY_INTERVAL_S = 0.1
_MEMORY_PER_BUDGET_BYTE = 4


class Round(NamedTuple):
    """What one stretch of load showed."""

    p99_ms: float
    steady_statuses: dict[int, int]
    awkward_statuses: Counter[int | str]
    most_megabytes: float


async def _client(port: int, kind: AwkwardClients, numbers: Iterator[int], statuses: Counter[int | str]) -> None:
    while True:
        connection = await AsyncConnection.to(port)
        try:
            if not kind.reads:
                connection.transport.pause_reading()
            reply = connection.call(kind.request(next(numbers)), keep_body=False)
            statuses[(await asyncio.wait_for(reply, kind.leaves_after_s)).status] += 1
        except TimeoutError:
            statuses["left"] += 1
        finally:
            connection.transport.abort()
        await asyncio.sleep(kind.pause_s)


async def run_round(service: Service, kinds: list[AwkwardClients], seconds: float) -> Round:
    statuses: Counter[int | str] = Counter()
    numbers = count()
    processes = service.children()
    most_bytes = 0
    with Traffic(Load(service.port, json_request(reference_workload(1), "outliers"), seconds, 200, _RATE)) as steady:
        each_client = [kind for kind in kinds for _ in range(kind.clients)]
        clients = asyncio.gather(*(_client(service.port, kind, numbers, statuses) for kind in each_client))
        while monotonic() < steady.start + seconds:
            # The resident size is cheap to read. It counts a shared page twice, so it errs on the high side.
            most_bytes = max(most_bytes, sum(process.memory_info().rss for process in processes))
            await asyncio.sleep(_MEMORY_INTERVAL_S)
        clients.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await clients
        outcomes = steady.outcomes()
    return Round(1e3 * float(np.quantile(outcomes.latency_s, 0.99)), outcomes.counts(), statuses, most_bytes / 1e6)


def _front_end_cpu_s(service: Service, requests: list[bytes]) -> float:
    """For each request."""

    def used_s() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in service.children("evenstep.frontend"))

    before_s = used_s()
    with Traffic(Load(service.port, requests, 1, 16)) as load:
        counts = load.outcomes().counts()
    assert counts.keys() == {200}, counts
    return (used_s() - before_s) / counts[200]


def _report_polling(device: str) -> None:
    """Each `since` is before the first reading, so both kinds of request get the same reply."""
    table = reference_workload(1)
    steady = [json_request(table, "outliers")]
    polls = [json_request(table, "outliers", OPTIONS | {"since": 1_700_000_000 + second}) for second in range(2000)]
    with Service(device=device) as service:
        timings = [partial(_front_end_cpu_s, service, requests) for requests in (polls, steady)]
        polling_s, steady_s = by_turns_ms(*timings, rounds=5)
    report("front-end CPU with a changing `since`, over that without", polling_s / steady_s, "times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=int, default=8, help="for each kind of request")
    parser.add_argument("--max-queue-mib", type=int, default=256)
    parser.add_argument("--only", default="", help="the kinds whose names hold this text")
    flags = parser.parse_args()
    print_machine()
    mix = awkward_mix()
    rounds = {name: [kind] for name, kind in mix.items()} | {"all at once": list(mix.values())}
    budget = flags.max_queue_mib * 2**20
    if flags.only in "polling":
        _report_polling(flags.device)
    for name, kinds in rounds.items():
        if flags.only not in name:
            continue
        with Service(device=flags.device, max_queue_bytes=budget) as service:
            quiet = asyncio.run(run_round(service, [], flags.seconds / 2))
            loaded = asyncio.run(run_round(service, kinds, flags.seconds))
            assert service.metrics()("worker_restarts_total") == 0
        print(f"{name}: {dict(loaded.awkward_statuses)}; the steady client: {loaded.steady_statuses}")
        report(
            f"  p99 {loaded.p99_ms:.1f} ms, quiet {quiet.p99_ms:.1f}", loaded.p99_ms / quiet.p99_ms, "times", at_most=3
        )
        added = loaded.most_megabytes - quiet.most_megabytes
        report("  memory added", added, "MB", at_most=round(_MEMORY_PER_BUDGET_BYTE * budget / 1e6))


if __name__ == "__main__":
    main()
