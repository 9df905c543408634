"""Parquet replies. Each row group is written on a core of its own."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evenstep.core.table import TEXT, Result
from evenstep.core.threads import parallel_stream
from evenstep.formats.arrow_reply import ID, LARGE_BATCH_BYTES, Batches
from evenstep.formats.chunks import Chunk
from evenstep.formats.parquet_join import join_files

_PAGE_ROWS = 2**17
_SAMPLED_TIMES = 2**14


def write_parquet(result: Result) -> Iterator[Chunk]:
    batches = Batches(result, encodes_ids=True)
    builders = batches.builders(LARGE_BATCH_BYTES)
    first = next(builders, lambda: None)()
    write = partial(_file, batches.schema.remove_metadata(), _encodings(result, batches, first))
    # Readers take their types from here, and must not give the ids as a dictionary.
    schema = batches.schema if result.source else batches.schema.set(0, ID)
    metadata = (schema.metadata or {}) | {b"ARROW:schema": b64encode(schema.serialize())}
    writers = chain([partial(write, lambda: first, metadata)], (partial(write, build, {}) for build in builders))
    is_whole = first is None or len(first) == result.rows
    return join_files((map if is_whole else parallel_stream)(lambda writer: writer(), writers))


def _encodings(result: Result, batches: Batches, first: pa.RecordBatch | None) -> dict[str, Any]:
    """Measured values hardly repeat or compress, so only ids, times and text are worth the effort."""
    times = [name for name in batches.keys if pa.types.is_timestamp(batches.schema.field(name).type)]
    texts = [name for name in batches.keys if name not in times] + result.names_of(TEXT)
    repeating = [name for name in times if first and _mostly_repeats(first[name])]
    deltas = {name: "DELTA_BINARY_PACKED" for name in times if name not in repeating}
    return {
        "compression": dict.fromkeys(texts, "snappy") or "none",
        "use_dictionary": texts + repeating,
        "column_encoding": deltas | dict.fromkeys(result.names_of(np.bool_), "PLAIN"),
        "write_statistics": times,
    }


def _mostly_repeats(times: pa.Array) -> bool:
    """As those of many short series do. A dictionary of them is then smaller than their differences, and faster."""
    sample = times[:_SAMPLED_TIMES]
    return 4 * len(pc.unique(sample)) <= len(sample)


def _file(
    schema: pa.Schema,
    encodings: dict[str, Any],
    build: Callable[[], pa.RecordBatch | None],
    metadata: dict[bytes, bytes],
) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink, schema, max_rows_per_page=_PAGE_ROWS, write_page_index=False, store_schema=False, **encodings
    ) as writer:
        writer.add_key_value_metadata(metadata)
        if batch := build():
            writer.write_batch(batch)
    return sink.getvalue()
