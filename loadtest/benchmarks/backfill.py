"""`evenstep run` over daily files, beside the same job in Dask with pandas. Each runs as a process of its own."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from evenstep.core.instants import DAY, MINUTE, SECOND
from loadtest.support.measure import print_machine, report, require_equal

_DAYS = 100
_MINUTES = DAY // MINUTE
_KEPT = 0.95
_START = np.datetime64("2026-01-01", "ns").astype(np.int64)
_FEATURES = "zscore,lag:1,rolling_mean:12"
_COMPARED = ("value", "value_imputed", "value_zscore", "value_lag_1", "value_rolling_mean_12")


class Cost(NamedTuple):
    """What a process took."""

    wall_s: float
    cpu_s: float
    peak_gb: float


def write_days(folder: Path, readings: int, suffix: str) -> None:
    """Sensors that report each minute, up to 20 s late and not always. Each file is in order of time."""
    folder.mkdir()
    random = np.random.default_rng(0)
    sensors = max(1, round(readings / (_DAYS * _MINUTES * _KEPT)))
    ids = pa.array([f"sensor-{number:05}" for number in range(sensors)])
    for day in range(_DAYS):
        minutes, series = np.divmod(np.flatnonzero(random.random(_MINUTES * sensors) < _KEPT), sensors)
        times = _START + day * DAY + minutes * MINUTE + random.integers(0, 20, len(minutes)) * SECOND
        values = 50 + 10 * np.sin(minutes / _MINUTES * 2 * np.pi + series) + random.normal(size=len(minutes))
        stamps = pa.array(times, pa.timestamp("ns", "UTC"))
        table = pa.table({"id": ids.take(series), "timestamp": stamps, "value": values.round(3)})
        (pq.write_table if suffix == "parquet" else pyarrow.csv.write_csv)(table, folder / f"day-{day:03}.{suffix}")


def measure(*arguments: object) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stderr=subprocess.PIPE)
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(messages.decode())
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)


def with_evenstep(source: Path, output: Path, device: str) -> Cost:
    options = ["--step", "1min", "--features", _FEATURES, "--device", device]
    return measure("evenstep", "run", source, *options, "-o", f"{output}/")


def report_cost(name: str, cost: Cost, *, most_gb: float | None = None) -> None:
    report(f"{name}: time", cost.wall_s, "s")
    report(f"{name}: CPU time", cost.cpu_s, "s")
    report(f"{name}: peak memory", cost.peak_gb, "GB", at_most=most_gb)


def require_same_result(ours: Path, theirs: Path) -> None:
    rows = [sum(pq.read_metadata(part).num_rows for part in folder.iterdir()) for folder in (ours, theirs)]
    np.testing.assert_equal(*rows)
    first, second = (pd.read_parquet(folder, filters=[("id", "==", "sensor-00000")]) for folder in (ours, theirs))
    require_equal({name: first[name] for name in _COMPARED}, second)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readings", type=float, default=1e8, help="100 million need some 15 GB of disk")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--alone", action="store_true", help="leave out Dask with pandas")
    arguments = parser.parse_args()
    readings = int(arguments.readings)
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_days(folder / "tenth", readings // 10, arguments.format)
        write_days(folder / "all", readings, arguments.format)
        with_evenstep(next((folder / "tenth").iterdir()), folder / "ours", arguments.device)  # compiles the kernels
        tenth = with_evenstep(folder / "tenth", folder / "ours", arguments.device)
        report_cost(f"Evenstep, {readings // 10:,} readings", tenth)
        ours = with_evenstep(folder / "all", folder / "ours", arguments.device)
        report_cost(f"Evenstep, {readings:,} readings", ours, most_gb=4)
        report("time for ten times the data", ours.wall_s / tenth.wall_s, "x", at_most=12)
        if arguments.alone:
            return
        for style in ("vectorised", "resample"):
            theirs = measure("loadtest.peers.with_dask", style, folder / "all", folder / "theirs")
            require_same_result(folder / "ours", folder / "theirs")
            report_cost(f"Dask with pandas, {style}", theirs)
            report("  its time over Evenstep's", theirs.wall_s / ours.wall_s, "x", at_least=5)
            report("  its CPU time over Evenstep's", theirs.cpu_s / ours.cpu_s, "x")


if __name__ == "__main__":
    main()
