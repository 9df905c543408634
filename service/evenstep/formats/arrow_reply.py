"""Arrow and Parquet replies, and the record batches that CSV replies are written from."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evenstep.core.arrays import Array
from evenstep.core.table import Result, Table
from evenstep.core.threads import parallel_stream
from evenstep.formats.json_reply import errors_json

Encoded = TypeVar("Encoded")

TIMESTAMP = pa.timestamp("ns", "UTC")
_BATCH_BYTES = 2 * 2**20
_ARROW_BATCH_BYTES = 6 * 2**20
_ROW_GROUP_BYTES = 16 * 2**20


def schema_of(result: Result) -> pa.Schema:
    fields = [(name, pa.from_numpy_dtype(dtype)) for name, dtype in result.dtypes.items()]
    metadata = None if result.errors is None else {"errors": errors_json(result.errors)}
    return pa.schema([("id", pa.string()), ("timestamp", TIMESTAMP), *fields], metadata)


def _builders(result: Result, batch_bytes: int) -> Iterator[Callable[[], pa.RecordBatch]]:
    schema = schema_of(result)
    for piece in result.pieces:
        table = piece()
        ids = pa.array(table.ids, pa.string())
        row_bytes = max(map(len, table.ids), default=0) + 8 * len(schema)
        length = max(1, batch_bytes // row_bytes)
        rows = len(table.times)
        for start in range(0, rows, length):
            yield partial(_record_batch, schema, table, ids, start, min(start + length, rows))


def map_batches(
    result: Result, encode: Callable[[pa.RecordBatch], Encoded], batch_bytes: int = _BATCH_BYTES
) -> Iterator[Encoded]:
    """Encode the rows in order, in record batches of bounded size, on all cores."""
    each = map if result.rows * (2 + len(result.dtypes)) * 8 < batch_bytes else parallel_stream
    return each(lambda build: encode(build()), _builders(result, batch_bytes))


def _record_batch(schema: pa.Schema, table: Table, ids: pa.Array, start: int, stop: int) -> pa.RecordBatch:
    first, last = table.offsets.searchsorted([start, stop - 1], "right") - 1
    counts = np.diff(table.offsets[first : last + 2].clip(start, stop))
    columns = [_with_nulls(column[start:stop]) for column in table.columns.values()]
    return pa.record_batch(
        [_repeat(ids[first : last + 1], counts), pa.array(table.times[start:stop], TIMESTAMP), *columns], schema=schema
    )


def _repeat(texts: pa.Array, counts: Array) -> pa.Array:
    """A run at a time, which is several times as fast as `take`."""
    lengths = pc.binary_length(texts).to_numpy()
    offsets = np.arange(counts.sum() + 1, dtype=np.int32)
    if (lengths == lengths[0]).all():
        offsets *= lengths[0]
    else:
        np.repeat(lengths, counts).cumsum(out=offsets[1:])
    letters = pc.binary_repeat(texts, pa.array(counts)).buffers()[2]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, [None, pa.py_buffer(offsets), letters])


def _with_nulls(values: Array) -> pa.Array:
    if values.dtype == np.bool_:
        bits = pa.py_buffer(np.packbits(values, bitorder="little"))
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, bits])
    known = values == values
    validity = None if known.all() else pa.py_buffer(np.packbits(known, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(values)])


def to_arrow(result: Result) -> pa.Table:
    return pa.Table.from_batches(map_batches(result, lambda batch: batch, _ROW_GROUP_BYTES), schema_of(result))


class _Spool(io.RawIOBase):
    """A file whose pieces can be taken away while it is being written."""

    def __init__(self, keep: Callable[[bytes], bytes | memoryview]) -> None:
        self._keep = keep
        self._pieces = list[bytes | memoryview]()

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pieces.append(self._keep(data))
        return len(data)

    def take(self) -> list[bytes | memoryview]:
        pieces = self._pieces
        self._pieces = []
        return pieces


def write_arrow(result: Result) -> Iterator[bytes | memoryview]:
    """The values are views of the result. One thread builds the rest, because more are no faster."""
    spool = _Spool(memoryview)
    with pa.ipc.new_stream(spool, schema_of(result)) as writer:
        for build in _builders(result, _ARROW_BATCH_BYTES):
            writer.write_batch(build())
            yield from spool.take()
    yield from spool.take()


def write_parquet(result: Result) -> Iterator[bytes | memoryview]:
    spool = _Spool(bytes)  # the writer reuses its buffers
    # Measured values hardly repeat or compress, so only ids and times are worth the effort.
    settings = {"use_dictionary": ["id"], "column_encoding": {"timestamp": "DELTA_BINARY_PACKED"}}
    with pq.ParquetWriter(
        spool, schema_of(result), compression={"id": "snappy"}, write_statistics=["timestamp"], **settings
    ) as writer:
        for batch in map_batches(result, lambda batch: batch, _ROW_GROUP_BYTES):
            writer.write_batch(batch)
            yield from spool.take()
    yield from spool.take()
