"""A segment: a Parquet file of one stream's readings, sorted by series and time, that never changes."""

import secrets
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from evenstep.core.arrays import Floats, Ints
from evenstep.streams.ragged import Ragged
from evenstep.streams.store.entries import arrow_array, value_names
from evenstep.streams.store.folder import damaged, sync

_ROW_GROUP_ROWS = 2**16
_CHECKED_BYTES = 2**22


class SegmentInfo(NamedTuple):
    """A segment, as the database lists it."""

    name: str
    readings: int
    bytes: int
    checksum: int
    newest: int
    """The latest time in it."""


class Segment:
    """An open segment. It can still be read after its file has been removed, and by several threads."""

    def __init__(self, folder: Path, info: SegmentInfo) -> None:
        self.info = info
        self._path = folder / info.name
        try:
            if file_checksum(self._path) != info.checksum:
                raise damaged(self._path, "its checksum is wrong")
        except FileNotFoundError:
            raise damaged(self._path, "it is missing") from None
        self._file = pa.OSFile(str(self._path))
        self._metadata = pq.read_metadata(self._file)
        groups = [self._metadata.row_group(index) for index in range(self._metadata.num_row_groups)]
        self._first_series = np.array([group.column(0).statistics.min for group in groups], np.int64)
        self.last_series = np.array([group.column(0).statistics.max for group in groups], np.int64)
        self.group_rows = np.array([group.num_rows for group in groups], np.int64)

    def read(self, numbers: Ints) -> tuple[Ints, Ints, Floats] | None:
        """The series, times and values of the row groups that may hold these series, which are sorted."""
        groups = np.flatnonzero(
            numbers.searchsorted(self._first_series) < numbers.searchsorted(self.last_series, "right")
        )
        if not len(groups):
            return None
        try:
            file = pq.ParquetFile(self._file, metadata=self._metadata, page_checksum_verification=True)
            table = file.read_row_groups(groups.tolist(), use_threads=False).combine_chunks()
        except (OSError, pa.ArrowInvalid) as error:
            raise damaged(self._path, error) from None
        series, times, *values = (column.chunk(0) for column in table.columns)
        return series.to_numpy(), times.view(pa.int64()).to_numpy(), np.stack([each.to_numpy() for each in values])


def write_segment(folder: Path, columns: int, parts: Iterable[tuple[Ints, Ragged]]) -> SegmentInfo | None:
    """From (series' numbers, their readings), in order. It is on disk when this returns. None if it would be empty."""
    path = folder / f"{secrets.token_hex(12)}.parquet"
    time_type = pa.timestamp("ns", "UTC")
    schema = pa.schema(
        pa.field(name, kind, nullable=False)
        for name, kind in [
            ("series", pa.int64()),
            ("time", time_type),
            *((n, pa.float64()) for n in value_names(columns)),
        ]
    )
    rows = 0
    newest = np.iinfo(np.int64).min
    try:
        with pq.ParquetWriter(
            path,
            schema,
            compression="zstd",
            use_dictionary=False,
            column_encoding=dict.fromkeys(["series", "time"], "DELTA_BINARY_PACKED"),
            write_statistics=["series", "time"],
            write_page_checksum=True,
        ) as writer:
            for numbers, readings in parts:
                if len(readings.times):
                    arrays = [
                        arrow_array(each)
                        for each in (numbers.repeat(readings.counts), readings.times, *readings.values)
                    ]
                    arrays[1] = arrays[1].view(time_type)
                    writer.write_table(pa.Table.from_arrays(arrays, schema=schema), _ROW_GROUP_ROWS)
                    rows += len(readings.times)
                    newest = max(newest, int(readings.times.max()))
        if rows == 0:
            path.unlink()
            return None
        sync(path)
        sync(folder)
        return SegmentInfo(path.name, rows, path.stat().st_size, file_checksum(path), newest)
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def file_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while part := file.read(_CHECKED_BYTES):
            checksum = zlib.crc32(part, checksum)
    return checksum
