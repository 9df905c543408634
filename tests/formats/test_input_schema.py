"""`schema=input`: a reply has the input's id and time columns, so that it joins back."""

import json
import uuid
from datetime import date, time

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evenstep import transform
from evenstep.errors import InvalidInputError
from evenstep.formats.media import Media
from tests.formats.test_binary import arrow
from tests.support.calls import reply, run

DAYS = [date(2026, 3, 28), date(2026, 3, 29), date(2026, 3, 30)]
MIDNIGHTS = pd.to_datetime(DAYS)
SECONDS = [1_774_656_000 + 86_400 * day for day in range(3)]

KEYS = {
    "dates": {"Site": ["a"] * 3, "Day": DAYS},
    "wall-clock times": {"id": pa.array([7] * 3, pa.int16()), "ds": pa.array(MIDNIGHTS, pa.timestamp("ms"))},
    "zoned times": {"at": pa.array(MIDNIGHTS.tz_localize("Europe/Berlin"), pa.timestamp("us", "Europe/Berlin"))},
    "a UUID": {"device": pa.array([uuid.UUID(int=5).bytes] * 3, pa.uuid()), "time": pa.array(SECONDS, pa.int32())},
    "categories": {"tag": pa.array(["a"] * 3).dictionary_encode(), "time": [1000 * s for s in SECONDS]},
    "digits": {"day": [20260328, 20260329, 20260330]},
    "text": {"day": ["28.03.2026", "29.03.2026", "30.03.2026"]},
    "a date and a clock": {"day": DAYS, "at": pa.array([time()] * 3, pa.time64("us"))},
    "parts": {"year": [2026] * 3, "month": pa.array([3] * 3, pa.int8()), "day": [28, 29, 30]},
}
READERS = {Media.ARROW: lambda body: pa.ipc.open_stream(body).read_all(), Media.PARQUET: pq.read_table}


@pytest.mark.parametrize("accept", READERS)
@pytest.mark.parametrize("name", KEYS)
def test_typed_columns_come_back_as_they_were(name, accept):
    table = pa.table(KEYS[name] | {"x": [1.0, 2, 3]})
    query = "schema=input&step=1d&columns=x" + ("" if name in ("a UUID", "categories") else "&tz=Europe/Berlin")
    body = reply(arrow(table.take([2, 0])), query, media=Media.ARROW, accept=accept)
    assert READERS[accept](pa.BufferReader(body)).equals(table)


@pytest.mark.parametrize(
    ("names", "keys", "query"),
    [
        ("ID,Read at", ["007,2026-03-16 08:00:00", "007,2026-03-16 09:00:00", "007,2026-03-16 10:00:00"], ""),
        ("site,room,t", [f"a,b/c,2026-03-16T0{hour}:00:00.000Z" for hour in "123"], "id_column=site,room"),
        ("t", ["2026-03-29T01:00+01:00", "2026-03-29T03:00+02:00", "2026-03-29T04:00+02:00"], ""),
        ("t", ["3/16/26 9:00", "3/16/26 10:00", "3/16/26 11:00"], ""),
        ("t", ["1773648000", "1773651600", "1773655200"], ""),
        ("Time (GMT-07:00)", ["2026-03-16 08:00", "2026-03-16 09:00", "2026-03-16 10:00"], ""),
        ("day,hour", ["2026-03-16,23", "2026-03-16,24", "2026-03-17,1"], ""),
        ("day,clock", ["16.03.2026,23:00", "17.03.2026,00:00", "17.03.2026,01:00"], "tz=Asia/Tokyo"),
        ("t", ["2026-01", "2026-02", "2026-03"], "step=1mo"),
        ("t", ["2026-Q1", "2026-Q2", "2026-Q3"], "step=1q"),
        ("year", ["2024", "2025", "2026"], "step=1y"),
        ("t", ["2024-01-31", "2024-02-29", "2024-03-31"], "step=1mo"),
        ("t", ["2026-03-31", "2026-06-30", "2026-09-30"], "step=1q&tz=Europe/Berlin"),
        ("t", ["2024-06-30", "2025-06-30", "2026-06-30"], "step=1y"),
    ],
)
def test_a_csv_file_comes_back_as_it_was_written(names, keys, query):
    lines = [f"{names},x", *(f"{key},{x}" for x, key in enumerate(keys, 1))]
    step = "" if "step" in query else "step=1h"
    sent = "\n".join([*lines[:2], lines[2].removesuffix("2"), lines[3]])
    result = reply(sent, f"schema=input&columns=x&{step}&{query}", accept=Media.CSV).decode().splitlines()
    if "step" in query:  # months differ in length, so the filled value is of no interest here
        result[2] = result[2].rpartition(",")[0] + ",2"
    assert result == lines


def csv_reply(body, query, **request):
    return reply(body, f"schema=input&columns=x&{query}", accept=Media.CSV, **request).decode().splitlines()[1:]


@pytest.mark.parametrize(
    "days",
    [
        pd.date_range("2025-01-31", periods=5, freq="QE-JAN"),
        pd.date_range("2021-06-30", periods=4, freq="YE-JUN"),
        pd.date_range("2025-01-31", periods=5, freq="ME", tz="Europe/Berlin"),
        pd.date_range("2025-03-28", periods=5, tz="Europe/Berlin"),
        pd.date_range("2025-01-01", periods=5, freq="W-WED"),
    ],
)
def test_a_regular_frame_joins_back_with_no_other_option(days):
    frame = pd.DataFrame({"when": days, "x": 1.0})
    pd.testing.assert_frame_equal(transform(frame, schema="input", columns="x"), frame)


def test_month_ends_go_on_into_the_future_and_date_a_longer_cell_by_its_last():
    body = "date,x\n" + "".join(f"{day:%Y-%m-%d},1\n" for day in pd.date_range("2025-01-31", periods=12, freq="ME"))
    assert csv_reply(body, "step=1q&agg=sum")[:2] == ["2025-03-31,3", "2025-06-30,3"]
    assert run(body, "schema=input&horizon=2", pipeline="forecast")["0"]["timestamps"] == ["2026-01-31", "2026-02-28"]
    assert csv_reply(body, "step=1d")[:2] == ["2025-01-31,1", "2025-02-01,1"]


def test_times_that_the_input_s_column_cannot_hold_get_a_finer_one():
    assert csv_reply("day,x\n16.03.2026,1\n17.03.2026,3\n", "step=12h")[1] == "2026-03-16T12:00:00,2"
    for column in (DAYS, pa.array(SECONDS, pa.timestamp("s")), SECONDS):
        result = transform(pa.table({"time": column, "x": [1, 2, 3]}), step="43200500ms", schema="input")
        assert result["time"].type.unit == "ns"
        assert len(set(result["time"].to_pylist())) == len(result)


def test_time_format_outranks_the_input_s_spelling():
    assert csv_reply("day,x\n28.03.2026,1\n", "time_format=epoch_ms") == [f"{SECONDS[0]}000,1"]


def test_json_keeps_its_keys_and_takes_the_input_s_spelling():
    for body in ({"id": 7, "timestamps": SECONDS, "values": [1, 2, 3]}, [{"id": 7, "t": s, "x": 1} for s in SECONDS]):
        (entry,) = json.loads(reply(body, "schema=input"))["series"]
        assert (entry["id"], entry["timestamps"]) == (7, SECONDS)


def test_ids_stay_text_in_a_spreadsheet():
    assert csv_reply('a,b,date,x\n=1,"p,q",2026-03-16,1\n', "id_column=a,b") == ['"\'=1","p,q","2026-03-16",1']


def test_a_skipped_series_does_not_shift_the_ids():
    assert csv_reply("n,date,x\n1,soon,1\n2,2026-03-16,5\n", "id_column=n&on_error=skip") == ["2,2026-03-16,5"]


def test_a_name_that_the_reply_also_needs_is_refused():
    frame = pd.DataFrame({"date": DAYS, "hour": 0, "x": 1})
    with pytest.raises(InvalidInputError, match="'hour'"):
        transform(frame, time_column=["date", "hour"], features="calendar", schema="input")


@pytest.mark.parametrize(
    "keys",
    [
        {"store": pd.Categorical(["b"] * 3, ["a", "b"], ordered=True), "when": MIDNIGHTS.as_unit("s")},
        {"id": pd.array([4] * 3, "Int32"), "month": pd.period_range("2026-01", periods=3, freq="M")},
        {"unique_id": "a", "ds": pd.date_range("2026-01-31", periods=3, freq="ME")},
        {"date": DAYS},
    ],
)
def test_a_pandas_frame_keeps_its_types(keys):
    frame = pd.DataFrame(keys | {"x": 1.0})
    pd.testing.assert_frame_equal(transform(frame, schema="input", columns="x"), frame)


def test_a_polars_frame_keeps_its_types():
    frame = pl.DataFrame({"store": pl.Series(["b"] * 3, dtype=pl.Enum(["a", "b"])), "day": DAYS, "x": 1.0})
    result = transform(frame, schema="input", columns="x")
    assert (result.schema, result.rows()) == (frame.schema, frame.rows())
