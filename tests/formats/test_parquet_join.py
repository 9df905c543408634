import io

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evenstep.errors import InvalidInputError
from evenstep.formats import parquet_reply
from evenstep.formats.media import Media, encode
from evenstep.formats.parquet_join import join_files
from tests.formats.test_reply_chunks import result_of


def file_of(tables, **options):
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, tables[0].schema, write_page_index=False, **options) as writer:
        for table in tables:
            writer.write_table(table)
    return sink.getvalue()


def table_of(rows, columns):
    random = np.random.default_rng(rows)
    numbers = {f"é{at}": pa.array(random.normal(size=rows), mask=random.random(rows) < 0.1) for at in range(columns)}
    times = pa.array(np.arange(rows) - 5, pa.timestamp("ns", "UTC"))
    keys = {"id": random.choice(["a", "b" * 200], rows), "time": times, "flag": random.random(rows) < 0.5}
    return pa.table(keys | numbers, metadata={"note": "x" * 300})


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "write_statistics": False, "compression": "none"}])
@pytest.mark.parametrize(
    ("rows", "columns"),
    [([5], 1), ([1, 1], 0), ([3, 100_000, 1, 20], 3), ([2] * 70, 1), ([10, 20, 30], 11), ([9, 9], 200)],
)
def test_joined_files_are_the_bytes_that_one_writer_gives(rows, columns, options):
    tables = [table_of(count, columns) for count in rows]
    joined = b"".join(join_files(file_of([table], **options) for table in tables))
    assert joined == file_of(tables, **options).to_pybytes()


@pytest.mark.parametrize("errors", [None, {"b": InvalidInputError("bad")}])
def test_a_reply_of_many_row_groups_holds_the_table_that_arrow_does(monkeypatch, errors):
    monkeypatch.setattr(parquet_reply, "LARGE_BATCH_BYTES", 10_000)
    result = result_of([50, 0, *[700] * 10], ["x", "y"], errors)
    arrow, parquet = (b"".join(encode(result, each, "iso")) for each in (Media.ARROW, Media.PARQUET))
    expected = pa.ipc.open_stream(arrow).read_all()
    assert pq.read_metadata(pa.BufferReader(parquet)).num_row_groups > 20
    assert pq.read_table(pa.BufferReader(parquet)).equals(expected, check_metadata=True)
    assert pl.read_parquet(io.BytesIO(parquet)).equals(pl.from_arrow(expected))
