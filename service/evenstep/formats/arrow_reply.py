"""Arrow replies, and the record batches that CSV and Parquet replies are written from."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Array
from evenstep.core.table import TEXT, TIME, Result, Table
from evenstep.core.threads import parallel_stream
from evenstep.formats.input_reply import InputColumns, at_input_dates
from evenstep.formats.json_reply import errors_json

Encoded = TypeVar("Encoded")

TIMESTAMP = pa.timestamp("ns", "UTC")
ID = pa.field("id", pa.string())
_ENCODED_ID = pa.field("id", pa.dictionary(pa.int32(), pa.string()))
_TIME = pa.field("timestamp", TIMESTAMP)
_BATCH_BYTES = 2 * 2**20
_ARROW_BATCH_BYTES = 6 * 2**20
LARGE_BATCH_BYTES = 16 * 2**20


class Batches:
    """A result as record batches, whose first columns hold the id and the time."""

    def __init__(self, result: Result, *, as_text: bool = False, encodes_ids: bool = False) -> None:
        """`as_text` asks for an input's typed times as they are written in text, and for no names.

        `encodes_ids` asks for the `id` column as a dictionary, for a writer that would otherwise hash every row.
        """
        self._result = result
        self._as_text = as_text
        self._input = InputColumns.of(result)
        self._repeat = _as_dictionary if encodes_ids else _repeat
        keys = self._input.fields if self._input else [_ENCODED_ID if encodes_ids else ID, _TIME]
        self.keys = [field.name for field in keys]
        fields = [(name, self._type_of(dtype)) for name, dtype in result.dtypes.items()]
        metadata = None if result.errors is None or as_text else {"errors": errors_json(result.errors)}
        self.schema = pa.schema([*keys, *fields], metadata)

    def builders(self, batch_bytes: int) -> Iterator[Callable[[], pa.RecordBatch]]:
        for piece in self._result.pieces:
            table = piece()
            ids = pa.array(table.ids, pa.string())
            id_bytes = max(map(len, table.ids), default=0)
            row_bytes = max(id_bytes, self._input.id_bytes if self._input else 0) + 8 * len(self.schema)
            length = max(1, batch_bytes // row_bytes)
            rows = len(table.times)
            for start in range(0, rows, length):
                yield partial(self._build, table, ids, start, min(start + length, rows))

    def map(self, encode: Callable[[pa.RecordBatch], Encoded], batch_bytes: int = _BATCH_BYTES) -> Iterator[Encoded]:
        """Encode the rows in order, in record batches of bounded size, on all cores."""
        each = map if self._result.rows * len(self.schema) * 8 < batch_bytes else parallel_stream
        return each(lambda build: encode(build()), self.builders(batch_bytes))

    def _type_of(self, dtype: type) -> pa.DataType:
        if dtype is TIME:
            return self._column(np.empty(0, "M8[ns]")).type
        return pa.string() if dtype is TEXT else pa.from_numpy_dtype(dtype)

    def _column(self, values: Array) -> pa.Array:
        dtype = values.dtype.type
        if dtype is TEXT:
            return pa.array(values, pa.string())
        if dtype is TIME:
            return (
                self._input.other_times(values, as_text=self._as_text) if self._input else pa.array(values, TIMESTAMP)
            )
        return _with_nulls(values)

    def _build(self, table: Table, ids: pa.Array, start: int, stop: int) -> pa.RecordBatch:
        first, last = table.offsets.searchsorted([start, stop - 1], "right") - 1
        counts = np.diff(table.offsets[first : last + 2].clip(start, stop))
        columns = [self._column(column[start:stop]) for column in table.columns.values()]
        if self._input is None:
            keys = [self._repeat(ids[first : last + 1], counts), pa.array(table.times[start:stop], TIMESTAMP)]
        else:
            keys = self._input.ids(table.ids[first : last + 1], np.repeat(np.arange(len(counts)), counts))
            keys += self._input.times(table.times[start:stop], as_text=self._as_text)
        if self._as_text:
            return pa.record_batch(keys + columns, [""] * len(self.schema))  # the rows of text need no names
        return pa.record_batch(keys + columns, schema=self.schema)


def _as_dictionary(texts: pa.Array, counts: Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.arange(len(texts), dtype=np.int32).repeat(counts), texts, safe=False)


def _repeat(texts: pa.Array, counts: Array) -> pa.Array:
    """A run at a time, which is several times as fast as `take`."""
    lengths = pc.binary_length(texts).to_numpy()
    if lengths[0] and (lengths == lengths[0]).all():
        offsets = np.arange(0, counts.sum() * lengths[0] + 1, lengths[0], dtype=np.int32)
    else:
        offsets = np.zeros(counts.sum() + 1, np.int32)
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
    batches = Batches(at_input_dates(result))
    return pa.Table.from_batches(batches.map(lambda batch: batch, LARGE_BATCH_BYTES), batches.schema)


class _Spool(io.RawIOBase):
    """A file whose pieces can be taken away while it is being written."""

    def __init__(self) -> None:
        self._pieces = list[memoryview]()

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pieces.append(memoryview(data))
        return len(data)

    def take(self) -> list[memoryview]:
        pieces = self._pieces
        self._pieces = []
        return pieces


def write_arrow(result: Result) -> Iterator[bytes | memoryview]:
    """The values are views of the result. One thread builds the rest, because more are no faster."""
    spool = _Spool()
    batches = Batches(result)
    with pa.ipc.new_stream(spool, batches.schema) as writer:
        for build in batches.builders(_ARROW_BATCH_BYTES):
            writer.write_batch(build())
            yield from spool.take()
    yield from spool.take()
