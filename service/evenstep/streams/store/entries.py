"""A log entry: one Arrow table with a row for each series that an append touched."""

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Array
from evenstep.streams.ragged import Ragged
from evenstep.streams.series_table import Progress

_PROGRESS_COLUMNS = len(Progress.empty(0).arrays())
_FEWEST_COMPRESSED_SERIES = 1024
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_ON_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def encode_entry(progress: Progress, readings: Ragged) -> memoryview:
    """Many series' progress is much alike, and compressing it takes less time than SQLite would to write it."""
    options = _COMPRESSED if len(readings) >= _FEWEST_COMPRESSED_SERIES else None
    offsets = arrow_array(readings.offsets)
    columns = {name: arrow_array(array) for name, array in progress.arrays().items()}
    for name, array in [
        ("time", readings.times),
        *zip(value_names(len(readings.values)), readings.values, strict=True),
    ]:
        columns[name] = pa.LargeListArray.from_arrays(offsets, arrow_array(array))
    batch = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())


def decode_entry(entry: bytes) -> tuple[Progress, Ragged]:
    columns = pa.ipc.open_stream(entry, options=_ON_ONE_THREAD).read_next_batch().columns
    progress = Progress(*(column.to_numpy() for column in columns[:_PROGRESS_COLUMNS]))
    progress.ended = progress.ended.view(np.bool_)
    times, *values = columns[_PROGRESS_COLUMNS:]
    stacked = np.stack([column.values.to_numpy() for column in values])
    return progress, Ragged(times.offsets.to_numpy(), times.values.to_numpy(), stacked)


def decoded_bytes(readings: Ragged) -> int:
    """About the size of their entry before compression."""
    lists = 1 + len(readings.values)
    return 8 * (len(readings) * (_PROGRESS_COLUMNS - 1 + lists) + len(readings.times) * lists)


def value_names(count: int) -> list[str]:
    """By position, since a user's own names could be anything."""
    return [f"value_{index}" for index in range(count)]


def arrow_array(array: Array) -> pa.Array:
    """Without a copy. A mask becomes bytes of 0 or 1."""
    array = np.ascontiguousarray(array.view(np.uint8) if array.dtype == np.bool_ else array)
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, pa.py_buffer(array)])
