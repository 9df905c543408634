"""Streams of `anomaly` with full histories: one new minute for every series, a restart, memory, and remote write."""

import argparse
import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from evenstep import transform
from evenstep.core.instants import MILLISECOND, MINUTE
from evenstep.formats.media import Media
from evenstep.formats.remote_write_messages import Label, RawRequest, Sample, TimeSeries
from evenstep.kernels.constants import BLOCK
from evenstep.models.model import StateRef
from evenstep.plan.config import load_config
from evenstep.runtime.engine import Engine
from evenstep.runtime.packed_job import PackedJob
from evenstep.streams.definition import define
from evenstep.streams.jobs import RowRanges, make_job
from evenstep.streams.plan import make_plan
from evenstep.streams.ragged import Ragged
from loadtest.support import stream_fleet as fleet
from loadtest.support.measure import print_machine, report, require_equal
from loadtest.support.raw_client import Connection, post_bytes
from loadtest.support.service import Service

_OPTIONS = {"step": "1min", "silence": "off", "forget_after": "off"}
_ROUNDS = 21
_SHARDS = 4
_SCRAPES_A_MINUTE = 4
_STEPS_BEFORE_BLOCK = 3
_REBUILT_AT_ONCE = 2000


@contextlib.contextmanager
def serving(series: int, cells: int, device: str, pipeline: str = "anomaly") -> Iterator[tuple[Service, float]]:
    """A service that has started on a full folder, and the seconds that it took to be ready."""
    with tempfile.TemporaryDirectory() as folder:
        fleet.write_folder(Path(folder), "fleet", _OPTIONS | {"pipeline": pipeline}, series, cells)
        began = time.perf_counter()
        with Service(device=device, data_dir=folder) as service:
            yield service, time.perf_counter() - began


def cpu_seconds(service: Service) -> float:
    """Of all its processes, to the nanosecond."""
    threads = (path for child in service.children() for path in Path(f"/proc/{child.pid}/task").glob("*/schedstat"))
    if ran := [int(path.read_text().split()[0]) for path in threads]:
        return sum(ran) / 1e9
    return sum(sum(psutil.Process(child.pid).cpu_times()[:2]) for child in service.children())


def append_minutes(service: Service, series: int, cells: int, media: Media) -> tuple[float, float]:
    """The median milliseconds from request to reply, and the mean milliseconds of CPU. The last reply is checked."""
    names = fleet.ids(series)
    connection = Connection(service.port)
    headers = {"Host": "localhost", "Content-Type": media, "Accept": Media.ARROW}
    minutes = range(cells, cells + _ROUNDS + 2)
    requests = [
        post_bytes("/v1/streams/fleet", headers, _body(fleet.one_minute(names, each), media)) for each in minutes
    ]
    for request in requests[:2]:
        connection.call(request)
    cpu_s = cpu_seconds(service)
    times = []
    for request in requests[2:]:
        began = time.perf_counter()
        reply = connection.call(request)
        times.append(time.perf_counter() - began)
    cpu_s = cpu_seconds(service) - cpu_s

    rows = pa.ipc.open_stream(reply.body).read_all()
    assert rows.num_rows == series
    whole = fleet.readings(np.array([series - 1]), minutes[-1])
    expected = transform(pa.table({"timestamp": whole.times, "value": whole.values[0]}), "anomaly", step="1min", tail=1)
    require_equal({name: rows[name][-1:] for name in ("value", "value_score", "value_expected")}, expected)
    return 1e3 * statistics.median(times), 1e3 * cpu_s / _ROUNDS


def _body(table: pa.Table, media: Media) -> bytes:
    sink = pa.BufferOutputStream()
    if media is Media.CSV:
        pyarrow.csv.write_csv(table, sink)
    else:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    return sink.getvalue().to_pybytes()


def remote_write(service: Service, series: int, first_minute: int, batch: int) -> float:
    """Samples a second of CPU. Several shards send at once, each its own series, scraped every 15 seconds."""
    shards: list[list[bytes]] = [[] for _ in range(_SHARDS)]
    scrapes = 3 * _SCRAPES_A_MINUTE
    headers = {"Host": "localhost", "Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
    for number, start in enumerate(range(0, series, batch)):
        members = np.arange(start, min(start + batch, series))
        named = [{"__name__": "temperature"} | fleet.labels(each) for each in members.tolist()]
        labels = [[Label(name=name.encode(), value=text.encode()) for name, text in each.items()] for each in named]
        for scrape in range(scrapes):
            time_ms = (fleet.START + MINUTE * first_minute + MINUTE * scrape // _SCRAPES_A_MINUTE) // MILLISECOND
            values = fleet.values(members, np.array([first_minute + scrape // _SCRAPES_A_MINUTE]))[:, 0]
            entries = [
                TimeSeries(labels=own, samples=[Sample(bits=bits, time_ms=time_ms)]).SerializeToString()
                for own, bits in zip(labels, values.view(np.uint64).tolist(), strict=True)
            ]
            body = pa.compress(RawRequest(series=entries).SerializeToString(), "snappy", asbytes=True)
            shards[number % _SHARDS].append(post_bytes("/v1/streams/fleet/api/v1/write", headers, body))

    def send(requests: list[bytes]) -> None:
        connection = Connection(service.port)
        for request in requests:
            connection.call(request)

    stored = service.metrics()("stream_readings_total", outcome="stored")
    cpu_s = cpu_seconds(service)
    with ThreadPoolExecutor(_SHARDS) as pool:
        list(pool.map(send, shards))
    cpu_s = cpu_seconds(service) - cpu_s
    assert service.metrics()("stream_readings_total", outcome="stored") - stored == series * scrapes
    return series * scrapes / cpu_s


def step_kernel_ms(series: int, cells: int) -> tuple[float, float]:
    """The model's time on the GPU for one new cell of each series, as one batch: as a rule, and when a block starts."""
    cells = cells // BLOCK * BLOCK - _STEPS_BEFORE_BLOCK
    config = load_config()
    engine = Engine(config.pipelines.values(), "cuda", owns_process=True)
    plan = make_plan(define(config, _OPTIONS), ("value",), None)
    first = plan.cells.of(np.array([fleet.START])).item()

    def pack(readings: Ragged, stop: int, *, rebuilds: bool) -> PackedJob:
        slots = np.arange(len(readings))
        wanted = RowRanges(slots, *(np.full(len(slots), first + cell) for cell in (0, stop - 1, stop)))
        job = make_job(plan, wanted, readings, StateRef((0, 0), 0, series, plan.ring_cells, rebuilds), slots)
        return PackedJob(job, empty=engine.gpu.empty_pinned, pinned=True)

    rebuild = pack(fleet.readings(np.arange(_REBUILT_AT_ONCE), cells), cells, rebuilds=True)
    for start in range(0, series, _REBUILT_AT_ONCE):
        rebuild.slices[0].batch().series["slot"] = np.minimum(start + np.arange(_REBUILT_AT_ONCE), series - 1)
        engine.start(rebuild.recipe, rebuild.slices, "cuda").finish()
    times = []
    for minute in range(cells, cells + 2 * _STEPS_BEFORE_BLOCK):
        minutes = np.array([minute - 1, minute])
        values = fleet.values(np.arange(series) % _REBUILT_AT_ONCE, minutes).reshape(1, -1)
        readings = Ragged(2 * np.arange(series + 1), np.tile(fleet.START + MINUTE * minutes, series), values)
        step = pack(readings, minute + 1, rebuilds=False)
        times.append(engine.start(step.recipe, step.slices, "cuda").finish().stage_seconds["model"])
        assert not step.outputs[0].series_stats[-1].any()
        assert np.isfinite(step.outputs[0].numbers[1]).all()
    return 1e3 * statistics.median(times[1:]), 1e3 * max(times[1:])


def on_cpu(series: int, cells: int) -> None:
    with serving(500, cells, "cpu") as (service, _):
        wall_ms, cpu_ms = append_minutes(service, 500, cells, Media.CSV)
        report("500 series, one reading each in CSV: CPU of all processes", cpu_ms, "ms", at_most=50)
        report("500 series: request to reply", wall_ms, "ms")
        base_mb = service.footprint().megabytes
    with serving(series, cells, "cpu") as (service, ready_s):
        report(f"{series:,} series of {cells:,} cells: start until ready", ready_s, "s", at_most=30)
        report(f"{series:,} series: CPU until ready", cpu_seconds(service), "s")
        wall_ms, cpu_ms = append_minutes(service, series, cells, Media.CSV)
        report(f"{series:,} series, one reading each in CSV: request to reply", wall_ms, "ms", at_most=500)
        report(f"{series:,} series: CPU of all processes", cpu_ms, "ms")
        report(
            "Memory for each series", 1e3 * (service.footprint().megabytes - base_mb) / (series - 500), "KB", at_most=40
        )
        report("Disk for each reading", service.metrics()("stream_disk_bytes") / series / cells, "bytes")
        for minute, batch in ((cells + _ROUNDS + 2, 500), (cells + _ROUNDS + 5, 2000)):
            rate = remote_write(service, series, minute, batch)
            report(f"Remote write in batches of {batch:,}, scored too: samples a CPU second", rate, "")
    with serving(series, 10, "cpu", "preprocess") as (service, _):
        for minute, batch in ((10, 500), (13, 2000)):
            rate = remote_write(service, series, minute, batch)
            report(f"Remote write in batches of {batch:,}, with no model", rate, "", at_least=200_000)


def on_gpu(series: int, cells: int, kernel_series: int) -> None:
    with serving(series, cells, "cuda") as (service, ready_s):
        report(f"{series:,} series of {cells:,} cells: start until ready", ready_s, "s")
        wall_ms, _ = append_minutes(service, series, cells, Media.ARROW)
        report(f"{series:,} series, one reading each in Arrow: request to reply", wall_ms, "ms", at_most=100)
    usual_ms, longest_ms = step_kernel_ms(kernel_series, cells)
    report(f"The detector's step for {kernel_series:,} series", usual_ms, "ms", at_most=50)
    report(f"  at every {BLOCK}th cell, when the limits are set anew", longest_ms, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--series", type=int, help="10,000 on the CPU and 100,000 on a GPU")
    parser.add_argument("--cells", type=int, default=4608, help="of history; a step reads 4,544 (default: 4608)")
    parser.add_argument("--kernel-series", type=int, default=1_000_000)
    arguments = parser.parse_args()
    print_machine()
    if arguments.device == "cpu":
        on_cpu(arguments.series or 10_000, arguments.cells)
    else:
        on_gpu(arguments.series or 100_000, arguments.cells, arguments.kernel_series)


if __name__ == "__main__":
    main()
