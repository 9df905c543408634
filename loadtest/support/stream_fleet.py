"""A fleet of sensors that report each minute, and a data folder that already holds their history."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import offsets_of
from evenstep.core.instants import MINUTE
from evenstep.core.threads import parallel_map
from evenstep.streams.ragged import Ragged
from evenstep.streams.series_table import Progress
from evenstep.streams.store.catalog import StoredStream, save_stream
from evenstep.streams.store.database import Database
from evenstep.streams.store.folder import Folder
from evenstep.streams.store.history import Commit, History
from evenstep.streams.store.segments import SegmentInfo, write_segment

START = 1_736_121_600 * 10**9
_NOISE = np.random.default_rng(0).normal(0, 1, 2**20)
_SERIES_A_PART = 256
_MOST_SEGMENTS = 16


def labels(series: int) -> dict[str, str]:
    return {
        "cluster": "eu-west",
        "instance": f"node-{series // 20:05}:9100",
        "job": "node",
        "sensor": f"{series % 20:02}",
    }


def ids(count: int) -> list[str]:
    return ["temperature{" + ",".join(f'{k}="{v}"' for k, v in labels(series).items()) + "}" for series in range(count)]


def values(series: np.ndarray, minutes: np.ndarray) -> np.ndarray:
    """[series, minutes]: a daily cycle and noise, to two decimals."""
    noise = _NOISE[(series[:, None] * 7919 + minutes) % len(_NOISE)]
    return np.round(50 + series[:, None] % 30 + 10 * np.sin(2 * np.pi * minutes / 1440) + noise, 2)


def readings(series: np.ndarray, cells: int) -> Ragged:
    minutes = np.arange(cells)
    times = np.tile(START + MINUTE * minutes, len(series))
    return Ragged(offsets_of(np.full(len(series), cells)), times, values(series, minutes).reshape(1, -1))


def one_minute(names: list[str], minute: int) -> pa.Table:
    times = pa.array(np.full(len(names), START + MINUTE * minute), pa.timestamp("ns", "UTC"))
    return pa.table({"id": names, "timestamp": times, "value": values(np.arange(len(names)), np.array([minute]))[:, 0]})


def write_folder(path: Path, stream: str, options: dict[str, str], series: int, cells: int) -> None:
    """As if the stream had been sent so many minutes of each series, without the time that scoring them would take."""
    database = Database(Folder(path))
    number = save_stream(database, stream, options)
    numbers = np.arange(series) + 1
    last = np.full(series, START + MINUTE * (cells - 1))
    progress = Progress(numbers, np.full(series, START), last, last, last, np.zeros(series, np.bool_))
    new_series = list(zip(numbers.tolist(), ids(series), strict=True))
    commit = Commit(progress, Ragged.empty(series, 1), new_series, [], ("value",), None)
    History(database, StoredStream(number, stream, options)).commit(commit)

    def write(own: np.ndarray) -> SegmentInfo | None:
        parts = np.split(own, range(_SERIES_A_PART, len(own), _SERIES_A_PART))
        return write_segment(database.folder.segments, 1, ((part + 1, readings(part, cells)) for part in parts))

    segments = parallel_map(write, np.array_split(np.arange(series), _MOST_SEGMENTS))
    with database.write() as connection:
        for info in filter(None, segments):
            connection.execute("INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?, ?)", [number, *info])
    database.close()
