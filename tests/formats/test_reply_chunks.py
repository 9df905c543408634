"""Replies come in bounded chunks whatever their shape, and the same bytes as if written whole."""

import json
import tracemalloc

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evenstep.core.arrays import offsets_of
from evenstep.core.instants import MILLISECOND, SECOND
from evenstep.core.table import Result, Table
from evenstep.errors import InvalidInputError
from evenstep.formats import inference_reply, json_reply
from evenstep.formats.chunks import CHUNK_BYTES
from evenstep.formats.inference import Inference
from evenstep.formats.media import REPLY_MEDIA, Media, encode
from tests.formats.reading import readings_of

START = 1767225600 * SECOND


def result_of(counts, names, errors=None, last_fraction=0, source=None):
    rows = sum(counts)
    times = START + np.arange(rows) * SECOND
    times[-1] += last_fraction
    values = np.where(np.arange(rows) % 7, np.arange(rows) / 3, np.nan)
    ids = [str(at) for at in range(len(counts))]
    table = Table(ids, ["1s"] * len(ids), offsets_of(counts), times, dict.fromkeys(names, values))
    return Result(dict.fromkeys(names, np.float64), rows, [lambda: table], errors, source)


def inference(series, **header):
    request = Inference.parse(json.dumps({"inputs": [], **header}).encode(), "")
    request.series = series
    return request


LONG_NAME = 'é"' * 15_000
ERRORS = {str(at): InvalidInputError("bad", column=LONG_NAME) for at in range(200)}
SHAPES = {
    "one long series": lambda: result_of([100_000], "abcdefghij"),
    "long names": lambda: result_of([1] * 200, [LONG_NAME]),
    "many long names": lambda: result_of([1], [f"{at:060000}" for at in range(200)]),
    "many columns": lambda: result_of([400], [f"c{at}" for at in range(2000)]),
    "many errors": lambda: result_of([1], "a", ERRORS),
}


@pytest.mark.parametrize("media", REPLY_MEDIA)
@pytest.mark.parametrize("shape", SHAPES)
def test_chunks_are_bounded(shape, media):
    assert max(map(len, encode(SHAPES[shape](), media, "iso"))) <= CHUNK_BYTES


@pytest.mark.parametrize("route", ["v1", "v2"])
@pytest.mark.parametrize("shape", SHAPES)
def test_json_is_never_whole_in_memory(shape, route):
    result = SHAPES[shape]()
    tracemalloc.start()
    try:
        chunks = encode(result, Media.JSON, "iso") if route == "v1" else inference(200).reply("m", "1", result)[1]
        size = sum(map(len, chunks))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * CHUNK_BYTES
    assert size > 9 * CHUNK_BYTES or (route, shape) == ("v2", "long names")


@pytest.mark.parametrize("spelling", [None, "2026-01-01 00:00:00", 1767225600])
@pytest.mark.parametrize("time_format", ["iso", "epoch_s", "epoch_ms"])
@pytest.mark.parametrize("last_fraction", [0, MILLISECOND, 1000, 1])
def test_a_series_in_blocks_is_spelled_as_it_is_whole(monkeypatch, last_fraction, time_format, spelling):
    body = {"series": [{"id": at, "timestamps": [spelling], "values": [1]} for at in range(4)]}
    source = spelling and readings_of(body, "schema=input").source
    result = result_of([1, 0, 1, 30], ["a", 'b"'], {}, last_fraction, source)
    whole = b"".join(encode(result, Media.JSON, time_format))
    assert orjson.dumps(orjson.loads(whole)) == whole
    monkeypatch.setattr(json_reply, "BLOCK_VALUES", 4)
    monkeypatch.setattr(json_reply, "_SPELLED_ROWS", 2)
    assert b"".join(encode(result, Media.JSON, time_format)) == whole


def test_json_and_raw_tensors_in_one_reply(monkeypatch):
    monkeypatch.setattr(inference_reply, "BLOCK_VALUES", 4)
    outputs = [{"name": "timestamps"}, {"name": "a", "parameters": {"binary_data": True}}]
    result = result_of([10], "a", ERRORS)
    length, chunks = inference(1, outputs=outputs).reply("m", "1", result)
    body = b"".join(chunks)
    header = orjson.loads(body[:length])
    assert orjson.dumps(header) == body[:length]
    assert header["outputs"][0]["data"] == list(range(START // SECOND, START // SECOND + 10))
    assert [error["column"] for error in json.loads(header["parameters"]["errors"])] == [LONG_NAME] * 200
    assert body[length:] == result.pieces[0]().columns["a"].tobytes()


@pytest.mark.parametrize("period", [50, 10**9], ids=["times that repeat", "times that do not"])
@pytest.mark.parametrize("errors", [None, {"b": InvalidInputError("bad")}])
def test_parquet_holds_the_table_that_arrow_does(period, errors):
    result = result_of([50, 0, *[50] * 400], ["x"], errors)
    table = result.pieces[0]()
    table.times = START + np.arange(result.rows) % period * SECOND
    table.columns["flag"] = table.columns["x"] > 100
    result.dtypes["flag"] = np.bool_
    arrow, parquet = (pa.BufferReader(b"".join(encode(result, each, "iso"))) for each in (Media.ARROW, Media.PARQUET))
    expected = pa.ipc.open_stream(arrow).read_all()
    assert pq.read_table(parquet).equals(expected, check_metadata=True)
    assert pq.read_metadata(parquet).metadata.get(b"errors") == (expected.schema.metadata or {}).get(b"errors")
