import gzip
import io
import json
import uuid
from datetime import date, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from evenstep import transform
from evenstep.core.limits import Limits
from evenstep.formats.media import Media, reply_media
from loadtest.support.workload import reference_workload
from tests.support.calls import START_S, only, refusal, reply, run, series

SECONDS = [START_S, START_S + 120, START_S]
TABLE = pa.table(
    {"id": ["a", "a", "b"], "timestamp": pa.array(SECONDS, pa.timestamp("s", "UTC")), "value": [1.0, 3.0, None]}
)
EXPECTED = run({"series": [series([1, 3], SECONDS[:2]), series([None], id="b")]}, "step=1min")
SMALL = Limits(max_body_bytes=2**20)


def arrow(table, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2 if len(table) < 9 else None)
    return sink.getvalue()


def arrow_file(table, **options):
    sink = io.BytesIO()
    with pa.ipc.new_file(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def parquet(table, **options):
    pq.write_table(table, sink := io.BytesIO(), **options)
    return sink.getvalue()


WRITERS = pytest.mark.parametrize(("media", "write"), [(Media.ARROW, arrow), (Media.PARQUET, parquet)])


def with_column(name, column):
    return TABLE.set_column(TABLE.column_names.index(name), name, column)


@WRITERS
@pytest.mark.parametrize(
    ("name", "column"),
    [
        *(("id", TABLE["id"].cast(kind)) for kind in (pa.large_string(), pa.string_view(), pa.binary())),
        ("id", pa.DictionaryArray.from_arrays([2, 2, 0], ["b", "unused", "a"])),
        *(
            ("timestamp", TABLE["timestamp"].cast(pa.timestamp(unit, tz)))
            for unit, tz in [("ns", None), ("us", "Asia/Tokyo")]
        ),
        *(("timestamp", pa.array(SECONDS, kind)) for kind in (pa.int32(), pa.uint64(), pa.float64())),
        ("timestamp", TABLE["timestamp"].cast(pa.string())),
        ("timestamp", TABLE["timestamp"].cast(pa.string()).dictionary_encode()),
        *(("value", pa.array([1, 3, None], kind)) for kind in (pa.int8(), pa.uint64(), pa.float32())),
        ("value", pa.array([Decimal("1.00"), Decimal("3.00"), None])),
        ("value", pa.array(["1", "3", "unknown"])),
    ],
)
def test_column_types(media, write, name, column):
    assert run(write(with_column(name, column)), "step=1min", media=media) == EXPECTED


@WRITERS
def test_other_columns_are_left_out(media, write):
    table = TABLE.append_column("tags", pa.array([[1], [], None])).append_column(
        "took", pa.array([1] * 3, "duration[s]")
    )
    assert run(write(table), "step=1min", media=media) == EXPECTED


@WRITERS
def test_typed_ids_dates_and_clock_times(media, write):
    name = uuid.UUID(int=7)
    table = pa.table({"id": pa.array([name.bytes], pa.uuid()), "day": [date(1950, 2, 3)], "at": [time(4, 5)], "x": [1]})
    assert run(write(table), media=media)[str(name)]["timestamps"] == ["1950-02-03T04:05:00Z"]
    assert list(run(write(with_column("id", pa.array([7, 7, 10]))), media=media)) == ["7", "10"]


@WRITERS
@pytest.mark.parametrize("bad", [None, 2**40])
def test_a_bad_typed_time_is_named(media, write, bad):
    table = with_column("timestamp", pa.array([START_S, START_S, bad], pa.timestamp("s")))
    assert "series 'b', row 3" in refusal(write(table), media=media)


def test_packed_forms():
    bodies = [arrow(TABLE, compression="zstd"), arrow(TABLE, compression="lz4")]
    assert all(run(body, "step=1min", media=Media.ARROW) == EXPECTED for body in [*bodies, arrow_file(TABLE)])
    delta = parquet(TABLE, use_dictionary=False, column_encoding={"id": "DELTA_BYTE_ARRAY"})
    assert run(delta, "step=1min", media=Media.PARQUET) == EXPECTED


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_content_encodings(codec):
    halves = [pa.compress(half, codec, asbytes=True) for half in (b"date,x\n2025-01-01,1\n", b"2025-01-02,2\n")]
    assert only(b"".join(halves), encoding=codec)["x"] == [1, 2]
    assert codec in refusal(halves[0][:-6], encoding=codec, status=400)
    assert codec in refusal(b"date,x\n2025-01-01,1\n", encoding=codec, status=400)


@WRITERS
def test_damage_is_a_400(media, write):
    assert "not a valid" in refusal(write(TABLE)[:-30], media=media, status=400)


def repeated(rows, name="a"):
    return pa.table({"id": pa.repeat(name, rows), "timestamp": np.zeros(rows, np.int64), "value": np.zeros(rows)})


def many_views():
    one = pa.array(["x" * 100_000], pa.string_view())
    views = pa.py_buffer(one.buffers()[1].to_pybytes()[:16] * 1000)
    return repeated(1000).set_column(0, "id", pa.Array.from_buffers(one.type, 1000, [None, views, one.buffers()[2]]))


BOMBS = {
    "gzip": lambda: (gzip.compress(b"0" * 2**25), Media.CSV, "gzip"),
    "zstd": lambda: (pa.compress(b"0" * 2**25, "zstd", asbytes=True), Media.JSON, "zstd"),
    "Parquet rows": lambda: (parquet(repeated(2_000_000)), Media.PARQUET, ""),
    "Parquet prefixes": lambda: (
        parquet(repeated(20_000, "x" * 2000), use_dictionary=False, column_encoding={"id": "DELTA_BYTE_ARRAY"}),
        Media.PARQUET,
        "",
    ),
    "Arrow buffers": lambda: (arrow(repeated(1000, "x" * 30_000), compression="zstd"), Media.ARROW, ""),
    "Arrow file": lambda: (arrow_file(repeated(1000, "x" * 30_000), compression="zstd"), Media.ARROW, ""),
    "Arrow nulls": lambda: (arrow(pa.table({"timestamp": pa.nulls(2**30), "x": pa.nulls(2**30)})), Media.ARROW, ""),
    "Arrow views": lambda: (arrow(many_views()), Media.ARROW, ""),
    "JSON index": lambda: (json.dumps({f"k{i}": {str(i): 1} for i in range(5000)}), Media.JSON, ""),
    "JSON keys": lambda: (json.dumps([{f"k{i}": 1} for i in range(5000)]), Media.JSON, ""),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_body_that_would_expand_past_the_limit_is_refused_before_it_does(name):
    body, media, encoding = BOMBS[name]()
    assert len(body) < SMALL.max_body_bytes
    assert "limit" in refusal(body, media=media, encoding=encoding, limits=SMALL, status=413)


@pytest.mark.parametrize(
    ("media", "read"),
    [
        (Media.ARROW, lambda b: pa.ipc.open_stream(b).read_all()),
        (Media.PARQUET, pq.read_table),
        (Media.CSV, pa.csv.read_csv),
    ],
)
def test_every_reply_format_holds_the_same_table(media, read):
    body, query = arrow(reference_workload(1200)), "step=1min&fill=none&features=calendar"
    table = read(pa.BufferReader(reply(body, query, media=Media.ARROW, accept=media)))
    expected = run(body, query, media=Media.ARROW)
    assert table.column_names == ["id", "timestamp", "value", "value_imputed", "hour", "weekday"]
    assert table["id"].to_pylist() == [name for name, each in expected.items() for _ in each["value"]]
    times = np.datetime_as_string(table["timestamp"].to_numpy(), "s", timezone="UTC").tolist()
    for name, actual in [("timestamps", times), *((name, table[name].to_pylist()) for name in table.column_names[2:])]:
        assert actual == [value for each in expected.values() for value in each[name]]


@pytest.mark.parametrize(
    ("media", "read"), [(Media.ARROW, lambda b: pa.ipc.open_stream(b).read_all()), (Media.PARQUET, pq.read_table)]
)
def test_skipped_series_are_listed_in_the_schema(media, read):
    table = read(pa.BufferReader(reply(series([1, "x"]), "on_error=skip", accept=media)))
    assert (len(table), json.loads(table.schema.metadata[b"errors"])[0]["id"]) == (0, "a")


@pytest.mark.parametrize(
    ("accept", "media"),
    [
        ("", Media.JSON),
        ("*/*", Media.JSON),
        ("text/html, TEXT/CSV", Media.CSV),
        (f"text/csv;q=0.2, {Media.ARROW}", Media.ARROW),
    ],
)
def test_accept(accept, media):
    assert reply_media(accept) is media


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("width", [1, 2, 3, 7, 8, 9, 16, 17, 40, 41])
def test_ids_of_one_length_are_told_apart_by_any_one_letter(kind, width):
    ids = ["a" * at + "b" + "a" * (width - at - 1) for at in range(width)]
    column = pa.array(["unseen", *(name for each in ids for name in ("a" * width, each, each))], kind)[1:]
    table = pa.table({"id": column, "time": [START_S] * len(column), "value": [1] * len(column)})
    result = transform(table, agg="count").to_pydict()
    assert dict(zip(result["id"], result["value"], strict=True)) == {"a" * width: width} | dict.fromkeys(ids, 2)
