"""Readers report what they will spend, can be stopped, and do work in proportion to the body."""

import gzip
import io
import json
import sys
import tracemalloc
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest

from evenstep.core.budget import AbandonedError, budget
from evenstep.formats.media import Media
from tests.formats.reading import error_of, read, readings_of

TIMES = ["2026-01-01T00:00:00Z", "2026-01-01T01:00:00Z"]


class Meter:
    """A budget that notes what is asked of it, and gives up past a size or a number of checkpoints."""

    def __init__(self, most_bytes=np.inf, most_checkpoints=np.inf):
        self.most_bytes = most_bytes
        self.most_checkpoints = most_checkpoints
        self.charged = 0
        self.checkpoints = 0

    def charge(self, size):
        self.charged = max(self.charged, size)
        if size > self.most_bytes:
            raise AbandonedError
        self.checkpoint()

    def checkpoint(self):
        self.checkpoints += 1
        if self.checkpoints > self.most_checkpoints:
            raise AbandonedError

    def read(self, body, query="", **request):
        token = budget.set(self)
        try:
            return readings_of(body, query, **request)
        finally:
            budget.reset(token)


def columns(count, *cells, delimiter=","):
    rows = [["time", "v", *(f"c{at}" for at in range(count))]]
    rows += [[time, "1", *[cell] * count] for time, cell in zip(TIMES, cells, strict=True)]
    return "".join(delimiter.join(row) + "\n" for row in rows)


def dates_across(rows, dates):
    names = [str(date(2000, 1, 1) + timedelta(day)) for day in range(dates)]
    return ",".join(["id", *names]) + "\n" + "".join(f"s{row}" + ",1" * dates + "\n" for row in range(rows))


def own_columns(count, value=1):
    return {"series": [{"id": at, "timestamps": [1], "values": {f"c{at}": [value]}} for at in range(count)]}


def stream(*batches, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return sink.getvalue()


GROWING = {
    "numbers": lambda n: columns(n, "1", "NA"),
    "decimal commas": lambda n: columns(n, "1,5", "2,5", delimiter=";"),
    "amounts": lambda n: columns(n, "1 kW", "2 kW"),
    "states": lambda n: columns(n, "on", "off"),
    "an empty row": lambda n: columns(n, "1", "2") + "," * (n + 1),
    "notes that name a time": lambda n: ";".join(["time"] * n) + "\n" + columns(1, "1", "2"),
    "dates across": lambda n: dates_across(1, n),
    "a column for each series": own_columns,
    "a column for each row": lambda n: [{"time": 1767225600 + at, f"c{at}": 1} for at in range(n)],
}


def calls_to_read(body):
    calls = 0

    def count(_frame, event, _argument):
        nonlocal calls
        calls += event in ("call", "c_call")

    sys.setprofile(count)
    try:
        readings_of(body)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("shape", GROWING)
def test_work_grows_no_faster_than_the_body(shape):
    readings_of(GROWING[shape](2))  # compiles the patterns
    assert calls_to_read(GROWING[shape](200)) < 4.5 * calls_to_read(GROWING[shape](50))


@pytest.mark.parametrize("shape", GROWING)
def test_a_reader_that_is_stopped_can_start_again(shape):
    body = GROWING[shape](20)
    meter = Meter()
    expected = meter.read(body)
    for stop in np.linspace(0, meter.checkpoints - 1, 5, dtype=int):
        with pytest.raises(AbandonedError):
            Meter(most_checkpoints=stop).read(body)
    np.testing.assert_array_equal(readings_of(body).values, expected.values)


def test_skipped_comment_lines_can_be_interrupted():
    body = columns(1, "1", "2") + f"{TIMES[1]},2,3\n" * 500
    quiet = Meter()
    quiet.read(body)
    busy = Meter()
    busy.read(body + "#\n" * 50_000)
    assert busy.checkpoints > quiet.checkpoints + 40
    for stop in range(0, busy.checkpoints, 20):
        with pytest.raises(AbandonedError):
            Meter(most_checkpoints=stop).read(body + "#\n" * 50_000)


def joined_ids():
    long = pa.DictionaryArray.from_arrays(np.zeros(5000, np.int8), ["x" * 4000])
    table = {"a": long, "b": np.arange(5000), "time": np.full(5000, 1767225600), "v": np.ones(5000)}
    return stream(pa.record_batch(table))


def runs():
    column = pa.RunEndEncodedArray.from_arrays([400_000], [1767225600])
    return stream(pa.record_batch({"time": column, "v": column}))


def dictionary_deltas():
    words = ["x" * 200_000, *map(str, range(100))]
    ids = (pa.DictionaryArray.from_arrays([size], words[: size + 1]) for size in range(1, 101))
    return stream(*(pa.record_batch({"id": each, "time": [1], "v": [1]}) for each in ids), emit_dictionary_deltas=True)


EXPANDING = {
    "gzip": lambda: (gzip.compress(bytes(20 * 2**20)), "", {"encoding": "gzip"}),
    "dates across": lambda: (dates_across(500, 400), "", {}),
    "a column for each series": lambda: (json.dumps(own_columns(1200)), "", {"media": Media.JSON}),
    "empty lists": lambda: ('{"a":[' + "[]," * 200_000 + "[]]}", "", {"media": Media.JSON}),
    "joined ids": lambda: (joined_ids(), "id_column=a,b", {"media": Media.ARROW}),
    "runs": lambda: (runs(), "", {"media": Media.ARROW}),
    "dictionary deltas": lambda: (dictionary_deltas(), "", {"media": Media.ARROW}),
}


@pytest.mark.parametrize("shape", EXPANDING)
def test_an_expansion_is_charged_before_it_is_made(shape):
    body, query, request = EXPANDING[shape]()
    tracemalloc.start()
    try:
        with pytest.raises(AbandonedError):
            Meter(most_bytes=10 * 2**20).read(body, query, **request)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * 2**20


def test_an_ordinary_table_is_charged_a_few_times_its_size():
    body = "id,time,v\n" + "".join(f"s{at // 100},{1767225600 + at},{at / 8}\n" for at in range(20_000))
    meter = Meter()
    meter.read(body)
    assert len(body) < meter.charged < 8 * len(body)


def test_a_small_body_is_charged_little():
    meter = Meter()
    meter.read("time,v\n" + "".join(f"{1767225600 + at},{at}\n" for at in range(500)))
    assert meter.charged < 2**18


def test_series_with_columns_of_their_own():
    body = own_columns(3)
    body["series"][1]["values"] = {"c0": ["on"], "c1": ["2,5"]}
    found = read(body)
    assert [[found[name][column][0] for column in ("c0", "c1", "c2")] for name in "012"] == [
        [1, None, None],
        [1, 2.5, None],
        [None, None, 1],
    ]


def test_columns_that_are_read_together_keep_their_own_marks_and_units():
    body = f"time;a;b;c\n{TIMES[0]};1,5;2.5;3 kW\n{TIMES[1]};1.234;1,234;4 kW\n"
    found = read(body)["0"]
    assert [found[name] for name in "abc"] == [[1.5, 1234], [2.5, 1234], [3, 4]]


def test_many_missing_values():
    codes = ",".join(map(str, range(2, 40)))
    assert read(columns(1, "39", "40"), f"missing_values={codes}")["0"]["c0"] == [None, 40]


def test_an_index_past_a_shared_dictionary_is_refused():
    words = pa.array(["a"])
    ids = (pa.DictionaryArray.from_arrays(pa.array([index]), words, safe=False) for index in (0, 9))
    body = stream(*(pa.record_batch({"id": each, "time": [1], "v": [1]}) for each in ids))
    assert error_of(body, media=Media.ARROW).code == "malformed_body"


@pytest.mark.parametrize(("index", "ids"), [(1, ["a", "b"]), (9, None)])
def test_runs_of_a_shared_dictionary(index, ids):
    words = pa.array(["a", "b"])
    values = (pa.DictionaryArray.from_arrays(pa.array([each]), words, safe=False) for each in (0, index))
    kind = pa.run_end_encoded(pa.int64(), pa.dictionary(pa.int64(), pa.string()))
    encoded = (pa.Array.from_buffers(kind, 2, [None], children=[pa.array([2]), each]) for each in values)
    body = stream(*(pa.record_batch({"id": each, "time": [1, 2], "v": [1, 2]}) for each in encoded))
    if ids:
        assert readings_of(body, media=Media.ARROW).ids == ids
    else:
        assert error_of(body, media=Media.ARROW).code == "malformed_body"
