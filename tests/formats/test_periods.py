"""Periods, hour numbers and dates in digits, as statistics offices, markets and pandas write them."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from evenstep import transform
from evenstep.formats.media import Media
from evenstep.formats.pandas_periods import with_period_starts
from tests.formats.reading import error_of, read, readings_of

MONTHS = ["2025-12-01", "2026-01-01"]


@pytest.mark.parametrize(
    ("body", "times"),
    [
        ("Month,x\nDec-25,1\nJan-26,2", MONTHS),
        ("period,x\n2025M12,1\n2026M01,2", MONTHS),
        ("Year,Period,x\n2025,M12,1\n2026,M01,2", MONTHS),
        ("shop,Dec-25,Jan-26\na,1,2", MONTHS),
        ("Year,Quarter,x\n2025,Q4,1\n2026,Q1,2", ["2025-10-01", "2026-01-01"]),
        ("Country,2025 [YR2025],2026 [YR2026]\nPeru,1,2", ["2025-01-01", "2026-01-01"]),
        ("Source,Bank,\n\nName,Code,Topic,Unit,2024,2025,2026,\nPeru,PER,a,b,1,2,3,", ["2024-01-01", "2025-01-01"]),
        ("date,x\n20251201.0,1\n20260101.0,2", MONTHS),
        ("Date,Time,x\n20260316,930,1\n20260316,1000,2", ["2026-03-16T09:30", "2026-03-16T10:00"]),
        ("Date,Time,x\n20260316,093015,1\n20260316,100000,2", ["2026-03-16T09:30:15", "2026-03-16T10:00"]),
        ("date,hour,x\n2026-03-16,0100,1\n2026-03-16,0200,2", ["2026-03-16T01:00", "2026-03-16T02:00"]),
        ("Date,Hours,x\n2026-03-16,22 - 23,1\n2026-03-16,23 - 00,2", ["2026-03-16T22:00", "2026-03-16T23:00"]),
        ("year,month,day,hour,minute,second,x\n2026,3,16,8,0,5,1", ["2026-03-16T08:00:05"]),
        ("Site,Lat,Lon,Zone\n17,39.7,-105.1,0\nYear,Month,Day,x\n2025,12,1,1\n2026,1,1,2", MONTHS),
        ("time,x\n20260316:0810,1", ["2026-03-16T08:10"]),
        ("date|x\n2025-12-01|1\n2026-01-01|2", MONTHS),
        ("date,x\n2025-12-01,1\n2026-01-01,2\nTotal,3\nSource: sales,", MONTHS),
        ("date,x,y\n2025-12-01,1,:\n2026-01-01,2,5\n\nx: irradiance\nMade by us, 2026", MONTHS),
        ("time (Asia/Tokyo),x\n2026-03-16 10:00,1", ["2026-03-16T01:00"]),
    ],
)
def test_times_as_they_are_exported(body, times):
    (series,) = read(body).values()
    assert series["time"][:2] == times


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("date", "2025365 2026001"),
        ("date", "260131 260201"),
        ("yearweek", "202601 202602"),
        ("week", "202552 202601"),
        ("time", "2026.042 2026.125"),
        ("Month", "Jan-05 Jan-12 Jan-19"),
    ],
)
def test_dates_that_would_be_misread_are_refused(name, values):
    body = f"{name},x\n" + "".join(f"{value},1\n" for value in values.split())
    assert error_of(body, f"time_column={name}").code == "ambiguous_time"


def test_a_year_of_two_digits_in_its_own_column():
    assert read("YY,MM,DD,x\n26,1,5,1", "time_column=YY,MM,DD")["0"]["time"] == ["2026-01-05"]


def test_a_minute_completes_a_date_and_an_hour():
    body = "id,date,hour,minute,x\n" + "".join(f"a,2026-03-16,8,{minute},1\n" for minute in range(0, 60, 10))
    assert read(body)["a"]["time"][:2] == ["2026-03-16T08:00", "2026-03-16T08:10"]


def test_a_year_alone_is_not_the_time_of_rows_that_share_it():
    body = "year,mes,x\n2025,11,1\n2025,12,2\n2026,1,3\n2026,2,4"
    assert error_of(body).option == "time_column"
    assert read(body, "time_column=year,mes")["0"]["time"][1:3] == MONTHS


def test_a_last_row_with_a_reading_and_a_bad_time_is_no_footer():
    assert error_of("date,x\n2026-03-16,1\nsoon,2").row == 2


def test_a_contract_month_is_still_an_id():
    assert list(read("date,contract,x\n2026-01-05,Mar-26,1\n2026-01-05,Jun-26,2")) == ["Mar-26", "Jun-26"]


@pytest.mark.parametrize(
    ("day", "hours"),
    [
        ("2026-03-29", range(1, 24)),
        ("2026-03-29", [1, 2, *range(4, 25)]),
        ("2026-03-29", [1, *range(3, 25)]),
        ("2026-10-25", range(1, 26)),
        ("2026-10-25", [1, 2, 3, *range(3, 25)]),
    ],
)
@pytest.mark.parametrize("options", [{}, {"snap": "end"}, {"schema": "input"}])
def test_each_numbered_hour_of_a_changed_day_has_its_own_cell(day, hours, options):
    frame = pd.DataFrame({"date": day, "HE": hours, "x": range(len(hours))})
    result = transform(frame, time_column="date,HE", tz="Europe/Rome", step="1h", **options)
    assert result["x"].tolist() == frame["x"].tolist()
    if "schema" not in options:
        assert result["timestamp"][0] == pd.Timestamp(day, tz="Europe/Rome")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("by_starting_offset", [True, False])
def test_intervals_that_end_in_a_repeated_hour(order, by_starting_offset):
    starts = pd.date_range("2026-10-25", periods=12, freq="30min", tz="Europe/Rome")
    step = pd.Timedelta("30min")
    ends = starts.tz_localize(None) + step if by_starting_offset else (starts + step).tz_localize(None)
    frame = pd.DataFrame({"time": ends, "x": range(12)})[::order]
    result = transform(frame, tz="Europe/Rome", snap="end")
    assert result["timestamp"].tolist() == starts.tolist()
    assert result["x"].tolist() == list(range(12))


def test_hour_25_of_an_ordinary_day_is_refused():
    body = "date,HE,x\n" + "".join(f"2026-10-24,{hour},1\n" for hour in range(1, 26))
    assert error_of(body, "time_column=date,HE&tz=Europe/Rome").row == 25


@pytest.mark.parametrize(
    "columns",
    [
        {"Year": [2025, 2026], "Quarter": ["Q4", "Q1"]},
        {"Date": [20260316, 20260316], "Time": [930, 1000]},
        {"Date": ["2026-03-16", "2026-03-16"], "Time": ["0930", "1000"]},
    ],
)
def test_parts_come_back_as_they_were_written(columns):
    result = transform(pd.DataFrame({**columns, "x": [1, 2]}), schema="input")
    assert result[list(columns)].to_dict("list") == columns


def test_days_are_those_of_the_zone_that_the_column_names():
    frame = pd.DataFrame({"Time, GMT-08:00": ["2026-03-16 09:00", "2026-03-16 21:00", "2026-03-17 09:00"], "x": 1})
    assert transform(frame, step="1d", agg="sum")["x"].tolist() == [2, 1]


def test_local_midnights_keep_their_days_where_the_clock_skips_one():
    days = pd.date_range("2024-04-24", periods=5).tz_localize("Africa/Cairo", nonexistent="shift_forward")
    frame = pd.DataFrame({"time": [day.isoformat() for day in days], "x": range(5)})
    assert transform(frame)["timestamp"].tolist() == days.tolist()


@pytest.mark.parametrize("frequency", ["M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "D", "h", "min"])
def test_pandas_periods_in_a_file_are_read_as_their_starts(frequency):
    periods = pd.period_range("2026-01-01", periods=3, freq=frequency)
    frame = pd.DataFrame({"date": periods, "x": 1})
    file = io.BytesIO()
    frame.to_parquet(file)
    expected = periods.start_time.as_unit("ns").to_numpy()
    assert (readings_of(file.getvalue(), media=Media.PARQUET).times == expected.view(np.int64)).all()

    # As a process sees it that has not imported pandas.
    metadata = {
        "ARROW:extension:name": "pandas.period",
        "ARROW:extension:metadata": json.dumps({"freq": periods.freqstr}),
    }
    table = pa.table([periods.asi8], schema=pa.schema([pa.field("date", pa.int64(), metadata=metadata)]))
    assert (with_period_starts(table)[0].to_numpy() == expected).all()


@pytest.mark.parametrize("orient", ["columns", "index"])
def test_a_multiindex_in_json(orient):
    index = pd.MultiIndex.from_product([["a", "o'b"], pd.date_range("2025-12-01", periods=2, freq="MS", tz="UTC")])
    body = json.loads(pd.DataFrame({"x": range(4)}, index).to_json(orient=orient, date_format="iso"))
    assert read(body) == {"a": {"time": MONTHS, "x": [0, 1]}, "o'b": {"time": MONTHS, "x": [2, 3]}}


def test_a_frame_with_dates_as_columns_has_its_ids_in_the_index():
    result = transform(pd.DataFrame([[1, 2], [3, 4]], ["a", "b"], pd.to_datetime(MONTHS)))
    assert list(zip(result["id"], result["value"], strict=True)) == [("a", 1), ("a", 2), ("b", 3), ("b", 4)]
