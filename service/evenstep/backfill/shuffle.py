"""The Dask graph of a backfill.

Dask shuffles a row for each pair of an input and an output partition, which holds that pair's pieces as bytes. So it
does the moving, the spilling to disk and the recovery from a lost worker, and has no work for each reading.
Where all tasks share a disk, the pieces can wait in files, and a row then says only where.
"""

import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa

from evenstep.backfill.gather import Partition, gather
from evenstep.backfill.pieces import Transfer, cut
from evenstep.backfill.settings import Settings
from evenstep.backfill.tables import InputTable


class _InFile(NamedTuple):
    """Where a `Transfer` waits."""

    path: Path
    offset: int

    def load(self) -> Transfer:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return cast(Transfer, pickle.load(file))


def _to_file(transfers: list[Transfer], path: Path) -> Iterator[_InFile]:
    with path.open("wb") as file:
        for each in transfers:
            yield _InFile(path, file.tell())
            pickle.dump(each, file, protocol=5)


class _Step:
    """A function of a partition. Dask neither looks into it nor takes its results for those of an earlier backfill."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._token = uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token


class _Cut(_Step):
    __name__ = "evenstep-read"

    def __init__(
        self, settings: Settings, read: Callable[[Any, int], list[InputTable]], partitions: int, folder: Path | None
    ) -> None:
        super().__init__(settings)
        self._read = read
        self._partitions = partitions
        self._folder = folder

    def __call__(self, partition: Any, partition_info: dict[str, int]) -> pd.DataFrame:
        number = partition_info["number"]
        transfers = cut(self._read(partition, number), self._settings, self._partitions)
        payloads = _to_file(transfers, self._folder / str(number)) if self._folder else transfers
        return _shuffled_rows(number, [pickle.dumps(each, protocol=5) for each in payloads])


class _Gather(_Step):
    __name__ = "evenstep-run"

    def __init__(self, settings: Settings, finish: Callable[[Partition], Any], names_files: bool) -> None:
        super().__init__(settings)
        self._finish = finish
        self._names_files = names_files

    def __call__(self, rows: pd.DataFrame) -> Any:
        return self._finish(self._gather(rows))

    def _gather(self, rows: pd.DataFrame) -> Partition:
        # A shuffle does not keep the input's order, which breaks ties of time.
        payloads = pa.array(rows["pieces"])
        order = rows["origin"].to_numpy().argsort()
        arrivals = (pickle.loads(payloads[row].as_buffer()) for row in order)
        transfers = [each.load() if isinstance(each, _InFile) else each for each in arrivals]
        return gather(transfers, self._settings, names_files=self._names_files)


def _shuffled_rows(origin: int, payloads: list[bytes]) -> pd.DataFrame:
    pieces = pd.arrays.ArrowExtensionArray(pa.array(payloads, pa.large_binary()))
    return pd.DataFrame({"target": np.arange(len(pieces)), "origin": np.full(len(pieces), origin), "pieces": pieces})


def map_series(
    frame: Any,
    read: Callable[[Any, int], list[InputTable]],
    finish: Callable[[Partition], Any],
    settings: Settings,
    *,
    partitions: int,
    meta: Any,
    names_files: bool,
    shuffle_method: str | None = None,
    piece_folder: Path | None = None,
) -> Any:
    """A lazy Dask frame, whose partitions are what `finish` makes of whole series.

    `read` gives the tables in one of `frame`'s partitions, from that and its number.
    `meta` is an empty frame like those of `finish`. The pieces wait in `piece_folder`, if there is one.
    """
    step = _Cut(settings, read, partitions, piece_folder)
    rows = frame.map_partitions(step, meta=_shuffled_rows(0, []), clear_divisions=True)
    rows = rows.set_index("target", divisions=list(range(partitions + 1)), shuffle_method=shuffle_method)
    return rows.map_partitions(_Gather(settings, finish, names_files), meta=meta, clear_divisions=True)
