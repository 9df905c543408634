"""The running service on the reference workload: each format, a lone small request, memory and scaling."""

import argparse
import time
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa

from evenstep.formats.media import Media
from loadtest.peers.with_pandas import with_pandas
from loadtest.peers.with_polars import with_polars
from loadtest.support.bodies import CODECS, json_request, table_request
from loadtest.support.loopback import round_trip_ms
from loadtest.support.measure import by_turns_ms, median_ms, print_machine, report, require_equal
from loadtest.support.raw_client import Connection
from loadtest.support.service import Service
from loadtest.support.workload import IDS, reference_workload

_MB = 1e6
_TARGETS_MS = {Media.ARROW: None, Media.PARQUET: 91, Media.CSV: 152}


def formats(service: Service, table: pa.Table) -> None:
    expected = with_pandas(table.to_pandas())
    connection = Connection(service.port)
    for media, target in _TARGETS_MS.items():
        request = table_request(table, media)
        reply = connection.call(request)
        result = CODECS[media][1](pa.BufferReader(reply.body))
        require_equal({name: result[name] for name in result.column_names[2:]}, expected)
        assert result["id"].to_pylist() == list(expected["id"])
        assert (result["timestamp"].to_numpy() == expected["timestamp"].to_numpy()).all()
        ms = connection.median_ms(request, 11)
        report(f"{media.name} in and out, on {reply.headers['x-device']}", ms, "ms", at_most=target)
        print(f"  {connection.call(request).headers['server-timing']}")
        if media is Media.ARROW:
            sizes = len(request), len(reply.body)
            timings = partial(connection.median_ms, request, 5, 1), partial(round_trip_ms, *sizes)
            ms, tcp_ms = by_turns_ms(*timings, rounds=3)
            report(f"  {sum(sizes) / _MB:.0f} MB there and back over bare loopback TCP", tcp_ms, "ms")
            report(f"  ARROW ({ms:.0f} ms) over that, by turns", ms / tcp_ms, "times", at_most=1.6)


def against_polars(service: Service, table: pa.Table) -> None:
    request = table_request(table, Media.ARROW)
    connection = Connection(service.port)
    frame = pl.from_arrow(table)
    theirs, ours = by_turns_ms(
        lambda: median_ms(lambda: with_polars(frame), 3, 1), lambda: connection.median_ms(request, 3, 1), rounds=9
    )
    name = f"ARROW over HTTP ({ours:.0f} ms) against polars in process ({theirs:.0f} ms)"
    report(name, theirs / ours, "times", at_least=1.5)


def time_for_ten_times(service: Service) -> None:
    connection = Connection(service.port)
    requests = [table_request(reference_workload(ids), Media.ARROW) for ids in (IDS, 10 * IDS)]
    ms, ms_10 = by_turns_ms(*(partial(connection.median_ms, request, 3, 1) for request in requests), rounds=5)
    report(f"ten times the ids: time ({ms:.0f} to {ms_10:.0f} ms)", ms_10 / ms, "times", at_most=12)


def lone_client(service: Service) -> None:
    request = json_request(reference_workload(1))
    connection = Connection(service.port)
    ms = connection.median_ms(request, 2000, warm_ups=200)
    report(f"a lone client, one series as JSON, on {connection.call(request).headers['x-device']}", ms, "ms", at_most=1)


def _status_mb(pid: int, field: str) -> float:
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024 / _MB


def memory_cost(device: str, ids: int) -> tuple[float, float, float]:
    """Return the seconds to be ready, the rise in peak memory, and the size of request and reply.

    Memory is resident memory summed over all processes, so a shared page counts in each.
    """
    request = table_request(reference_workload(ids), Media.ARROW)
    began = time.perf_counter()
    with Service(device=device) as service:
        ready_s = time.perf_counter() - began
        pids = [child.pid for child in service.children()]
        connection = Connection(service.port)
        idle = sum(_status_mb(pid, "VmRSS") for pid in pids)
        for pid in pids:
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
        for _ in range(7):  # memory that is kept between requests counts too
            size = len(request) + sum(map(len, connection.call(request).chunks))
        return ready_s, sum(_status_mb(pid, "VmHWM") for pid in pids) - idle, size / _MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = parser.parse_args().device
    table = reference_workload()
    print_machine()
    with Service(device=device) as service:
        idle = max(child.memory_info().rss for child in service.children("evenstep.frontend"))
        report("an idle front end, resident", idle / _MB, "MB", at_most=150)
        lone_client(service)
        formats(service, table)
        against_polars(service, table)
        time_for_ten_times(service)

    ready_s, mb, _ = memory_cost(device, IDS)
    again_s, mb_10, size_mb = memory_cost(device, 10 * IDS)
    report("start to ready, caches warm", (ready_s + again_s) / 2, "s", at_most=3)
    report(f"ten times the ids: memory ({mb:.0f} to {mb_10:.0f} MB)", mb_10 / mb, "times", at_most=12)
    report(f"  against request and reply together ({size_mb:.0f} MB)", mb_10 / size_mb, "times", at_most=4)


if __name__ == "__main__":
    main()
