"""Replies with text and time columns. The model's output is made up, so every expected value is exact."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evenstep.core.batch import BatchShape, OutputBuffer
from evenstep.core.reasons import Reason
from evenstep.formats.inference_reply import Output, output_tensors, write_outputs
from evenstep.formats.media import Media, encode
from tests.support.calls import START_S, flatten, plan, refusal, series

CELLS = 30
BODY = {"series": [series({"x": [0] * CELLS, "=y,é": [0] * CELLS}, id=name) for name in "01"]}
# By series, column and cell: the reason, and whether the cell is flagged.
MARKS = {
    (0, 0, 3): (Reason.SPIKE, True),
    (0, 0, 4): (Reason.SPIKE, False),
    (0, 0, 11): (Reason.SHIFT, True),
    (0, 0, 29): (Reason.STUCK, True),
    (0, 1, 3): (Reason.SPIKE, True),
}


def result_of(query, body=BODY, marks=MARKS):
    """A cell's score is its number."""
    job = plan(body, query, pipeline="anomaly")
    widths = job.layout.recipe.widths
    shape = BatchShape.of(job.series)
    output = OutputBuffer.over(np.zeros(widths.output_bytes(shape), np.uint8), shape, widths)
    for (index, column, cell), (reason, is_flagged) in marks.items():
        from_end = job.grid.cells[index] - cell
        if from_end <= job.series["rows"][index]:
            row = job.series["rows"][: index + 1].sum() - from_end
            output.numbers[widths.values + 5 * column :][:5, row] = cell, 0, -1, 1, reason
            output.flags[widths.values + column, row] = is_flagged
    return job.result([output]), job.query.options.time_format


def answer(query, media=Media.JSON, **made_up):
    result, time_format = result_of(query, **made_up)
    body = b"".join(encode(result, media, time_format))
    if media is Media.JSON:
        return flatten(json.loads(body))
    if media is Media.CSV:
        return list(csv.reader(io.StringIO(body.decode())))
    return pq.read_table(io.BytesIO(body)) if media is Media.PARQUET else pa.ipc.open_stream(body).read_all()


def at(minute):
    return f"2025-01-06T10:{minute:02}:00Z"


def test_a_reason_is_a_word_on_flagged_rows_and_else_null():
    expected = [{3: "spike", 11: "shift", 29: "stuck"}.get(cell) for cell in range(CELLS)]
    reply = answer("explain=true")["0"]
    assert list(reply)[2:10] == [
        "x",
        "x_imputed",
        "x_score",
        "x_expected",
        "x_lower",
        "x_upper",
        "x_reason",
        "x_anomaly",
    ]
    assert (reply["x_reason"], reply["x_lower"][3], reply["x_upper"][3]) == (expected, -1, 1)
    for media in (Media.ARROW, Media.PARQUET):
        column = answer("explain=true", media)["x_reason"]
        assert (column.type, column.to_pylist()) == (pa.string(), expected + [None] * CELLS)
    rows = answer("explain=true&columns=x_reason", Media.CSV)[1 : CELLS + 1]
    assert [row[2] for row in rows] == [word or "" for word in expected]
    assert answer("explain=true&only=anomalies")["0"]["=y,é_reason"] == ["spike", None, None]


def test_a_long_series_has_its_reasons_in_every_block():
    marks = {(0, 0, 19_999): (Reason.DRIFT, True)}
    reply = answer("explain=true", body=series([0] * 20_000), marks=marks)["a"]
    assert reply["value_reason"] == [None] * 19_999 + ["drift"]


def test_events_in_json():
    reply = answer("only=events")
    assert reply["0"] == {
        "step": "1min",
        "timestamps": [at(3), at(3), at(29)],
        "end": [at(12), at(4), None],
        "column": ["x", "=y,é", "x"],
        "reason": ["shift", "spike", "stuck"],
        "score": [11, 3, 29],
    }
    assert reply["1"] == {"step": "1min", "timestamps": [], "end": [], "column": [], "reason": [], "score": []}
    chosen = answer("only=events&explain=true&columns=end&time_format=epoch_s")["0"]
    assert (list(chosen)[2:], chosen["end"]) == (["end"], [START_S + 720, START_S + 240, None])


def test_events_in_csv_keep_a_columns_name_as_text():
    assert answer("only=events", Media.CSV) == [
        ["id", "timestamp", "end", "column", "reason", "score"],
        ["0", at(3), at(12), "x", "shift", "11"],
        ["0", at(3), at(4), "'=y,é", "spike", "3"],
        ["0", at(29), "", "x", "stuck", "29"],
    ]
    ends = [row[2] for row in answer("only=events&time_format=epoch_ms", Media.CSV)[1:]]
    assert ends == [f"{START_S + 720}000", f"{START_S + 240}000", ""]
    assert answer("only=events&tail=1", Media.CSV)[1:] == [["0", at(29), "", "x", "stuck", "29"]]


@pytest.mark.parametrize("media", [Media.ARROW, Media.PARQUET])
def test_events_are_typed_even_if_there_are_none(media):
    table = answer("only=events", media)
    time = pa.timestamp("ns", "UTC")
    assert table.schema.types == [pa.string(), time, time, pa.string(), pa.string(), pa.float64()]
    assert table["end"].cast(pa.int64()).to_pylist() == [(START_S + 720) * 10**9, (START_S + 240) * 10**9, None]
    empty = answer("only=events", media, marks={})
    assert (empty.schema, len(empty)) == (table.schema, 0)


@pytest.mark.parametrize("first", range(CELLS + 1))
def test_since_and_tail_give_the_events_that_start_in_those_rows(first):
    header, *every = answer("only=events", Media.CSV)
    expected = [header, *(row for row in every if row[1] >= at(first))]
    assert answer(f"only=events&since={at(first)}", Media.CSV) == expected
    if first < CELLS:
        assert answer(f"only=events&tail={CELLS - first}", Media.CSV) == expected


@pytest.mark.parametrize(
    ("header", "times", "end"),
    [
        ("when", ["13.03.2025", "14.03.2025", "15.03.2025"], "14.03.2025"),
        ("when", ["2025-01-31", "2025-02-28", "2025-03-31"], "2025-02-28"),
        ("time", [START_S, START_S + 60, START_S + 120], START_S + 60),
        ("year,month,day", ["2025,3,1", "2025,3,2", "2025,3,3"], "2025-03-02T00:00:00"),
    ],
)
def test_an_events_end_is_spelled_as_the_inputs_times(header, times, end):
    body = "\n".join([f"{header},x", *(f"{time},0.5" for time in times)])
    query = "only=events&schema=input"
    marks = {(0, 0, 0): (Reason.SPIKE, True), (0, 0, 2): (Reason.DRIFT, True)}
    assert answer(query, body=body, marks=marks)["0"]["end"][0] == end
    assert answer(query, Media.CSV, body=body, marks=marks)[1][-4] == str(end)
    table = answer(query, Media.ARROW, body=body, marks=marks)
    assert str(table["end"][0].as_py()) == str(end)
    assert answer(query, Media.ARROW, body=body, marks={}).schema == table.schema
    assert answer(query, body=body, marks={})["0"]["end"] == []
    lasting = {(0, 0, 2): (Reason.DRIFT, True)}
    assert answer(query, Media.ARROW, body=body, marks=lasting)["end"].to_pylist() == [None]


@pytest.mark.parametrize("is_binary", [True, False])
def test_tritons_client_reads_text_and_times(is_binary):
    triton = pytest.importorskip("tritonclient.http")

    def read(query):
        tensors = output_tensors(result_of(query)[0], 2, "s")
        length, chunks = write_outputs("m", "1", "", [Output(*each, is_binary) for each in tensors.items()], None)
        return triton.InferResult.from_response_body(b"".join(chunks), header_length=length).as_numpy

    def texts(array):
        return [each.decode() if is_binary else each for each in array]

    events = read("only=events")
    assert events("offsets").tolist() == [0, 3, 3]
    assert events("end").tolist() == [START_S + 720, START_S + 240, -(2**63)]
    assert texts(events("column")) == ["x", "=y,é", "x"]
    assert texts(read("explain=true&tail=2")("x_reason")) == ["", "stuck", "", ""]


def test_events_are_refused_where_there_can_be_none_or_names_are_too_long():
    assert "use only=anomalies" in refusal(BODY, "only=events", pipeline="outliers")
    assert "256 characters" in refusal(series({"x" * 257: [1, 2]}), "only=events", pipeline="anomaly")
