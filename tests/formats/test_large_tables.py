"""A large table's passes are shared among threads by rows or chunks. Nothing may be lost where two shares meet."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from evenstep.formats.charsets import is_ascii
from evenstep.formats.columns import ROWS_A_THREAD, take, to_numpy
from evenstep.formats.media import Media
from tests.formats.reading import error_of, readings_of
from tests.support.calls import START_S

ROWS = 2 * ROWS_A_THREAD + 5
CHUNK_ROWS = 50_000
EDGES = [1, CHUNK_ROWS, ROWS_A_THREAD - 1, ROWS_A_THREAD, ROWS_A_THREAD + 1, ROWS - 1]


def in_chunks(array):
    return pa.chunked_array([array[:0], *(array[at : at + CHUNK_ROWS] for at in range(0, len(array), CHUNK_ROWS))])


def body_of(table, media):
    sink = io.BytesIO()
    if media == Media.CSV:
        pyarrow.csv.write_csv(table, sink)
    elif media == Media.PARQUET:
        pq.write_table(table, sink, row_group_size=CHUNK_ROWS)
    else:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table, CHUNK_ROWS)
    return sink.getvalue()


@pytest.mark.parametrize("kind", [pa.float64(), pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo")])
@pytest.mark.parametrize("nulls", [[], EDGES])
def test_chunks_are_joined_as_arrow_joins_them(kind, nulls):
    column = in_chunks(pa.array(np.arange(ROWS), mask=np.isin(np.arange(ROWS), nulls)).cast(kind))
    np.testing.assert_array_equal(to_numpy(column), column.to_numpy(), strict=True)


@pytest.mark.parametrize("rows", [[], [0], [0, *EDGES], EDGES[::-1], [CHUNK_ROWS] * 2])
def test_rows_are_taken_from_chunks_of_text(rows):
    column = in_chunks(pa.array(np.arange(ROWS)).cast(pa.string()))
    assert take(column, np.array(rows, np.int64)).to_pylist() == list(map(str, rows))


@pytest.mark.parametrize("media", [Media.ARROW, Media.PARQUET, Media.CSV])
def test_series_may_start_at_any_row(media):
    ids = np.searchsorted(EDGES, np.arange(ROWS), "right")
    table = pa.table({"id": np.char.add("s", ids.astype(str)), "time": START_S + np.arange(ROWS), "value": 0.5 + ids})
    readings = readings_of(body_of(table, media), media=media)
    assert readings.ids == [f"s{number}" for number in range(len(EDGES) + 1)]
    assert readings.offsets.tolist() == [0, *EDGES, ROWS]
    np.testing.assert_array_equal(readings.values[0], 0.5 + ids)


@pytest.mark.parametrize("row", EDGES)
def test_one_late_row_is_sorted_wherever_it_is(row):
    seconds = np.arange(ROWS)
    seconds[[row - 1, row]] = row, row - 1
    table = pa.table({"time": pa.array(START_S + seconds, pa.timestamp("s")), "value": 0.5 + seconds})
    readings = readings_of(body_of(table, Media.ARROW), media=Media.ARROW)
    np.testing.assert_array_equal(readings.values[0], 0.5 + np.arange(ROWS))


@pytest.mark.parametrize("row", EDGES)
@pytest.mark.parametrize("second", [-(10**10), 10**10])
def test_one_time_out_of_range_is_named_wherever_it_is(row, second):
    seconds = START_S + np.arange(ROWS)
    seconds[row] = second
    table = pa.table({"time": pa.array(seconds, pa.timestamp("s")), "value": np.ones(ROWS)})
    error = error_of(body_of(table, Media.ARROW), media=Media.ARROW)
    assert (error.code, error.row) == ("invalid_time", row + 1)


@pytest.mark.parametrize("at", [0, 2**21 - 1, 2**21, 5_000_000 - 1])
def test_one_byte_that_is_not_ascii_is_found_wherever_it_is(at):
    text = bytearray(b"\x7f" * 5_000_000)
    assert is_ascii(text)
    text[at] = 0x80
    assert not is_ascii(text)
