"""Times in several columns, digits that are dates, intervals, and the zone that the data states."""

import json
from datetime import date, datetime

import pandas as pd
import pyarrow as pa
import pytest

from evenstep.core.limits import Limits
from evenstep.core.options import Options
from evenstep.formats.cudf_tables import plain_roles, stated_zone
from evenstep.formats.media import Media
from evenstep.formats.parquet_body import ParquetBody
from evenstep.formats.single_series import read_single_series
from tests.formats.reading import error_of, read, readings_of
from tests.formats.test_binary import WRITERS, parquet


def csv(names, *rows):
    return f"{names},x\n" + "".join(f"{row},1\n" for row in rows)


def series(times):
    return {"timestamps": times, "values": [1] * len(times)}


@pytest.mark.parametrize(
    ("names", "rows", "query", "times"),
    [
        ("d,h", ["2026-03-16,0", "2026-03-16,23"], "", ["2026-03-16", "2026-03-16T23:00"]),
        ("d,h", ["16.03.2026,1", "16.03.2026,24"], "", ["2026-03-16", "2026-03-16T23:00"]),
        ("d,h", ["20260316,1", "20260316,24"], "snap=end", ["2026-03-16T01:00", "2026-03-17"]),
        ("d,h", ["2026-03-16,1.0"], "snap=floor", ["2026-03-16T01:00"]),
        ("d,h", ["2026-03-16,9"], "tz=Europe/Paris", ["2026-03-16T08:00"]),
        ("d,Hour Ending", ["3/16/2026,2"], "", ["2026-03-16T01:00"]),
        ("d,h,m", ["2026-03-16,1,5"], "", ["2026-03-16T01:05"]),
        ("y,m", ["2026,3"], "", ["2026-03-01"]),
        ("y,m", ["2026,March"], "", ["2026-03-01"]),
        ("y,m,d", ["2026,3,2"], "", ["2026-03-02"]),
        ("Day,Month,Year", ["2,3,2026"], "", ["2026-03-02"]),
        ("y,m,d,h", ["2026,3,2,24"], "", ["2026-03-02T23:00"]),
        ("y,m,d,h,n", ["2026,03,02,4,5"], "", ["2026-03-02T04:05"]),
        ("y,m,d,clock", ["2026,3,2,04:05"], "", ["2026-03-02T04:05"]),
        ("year,quarter", ["2026,3"], "", ["2026-07-01"]),
        ("year,week", ["2026,2"], "", ["2026-01-05"]),
        ("year,doy,hour", ["2024,366,6"], "", ["2024-12-31T06:00"]),
    ],
)
def test_a_time_in_parts(names, rows, query, times):
    assert read(csv(names, *rows), f"time_column={names}&{query}") == {"0": {"time": times, "x": [1] * len(rows)}}


@WRITERS
def test_typed_parts(media, write):
    for parts in ({"d": [date(2026, 3, 2)], "h": [4]}, {"y": [2026], "m": [3.0], "d": [2], "h": [4]}):
        result = read(write(pa.table(parts | {"x": [1]})), f"time_column={','.join(parts)}", media=media)
        assert result["0"]["time"] == ["2026-03-02T04:00"]


@pytest.mark.parametrize(
    ("names", "rows", "code"),
    [
        ("d,h", ["2026-03-16,1", "2026-03-16,2"], "ambiguous_time"),
        ("d,h", ["2026-03-16,24", "2026-03-16,25"], "invalid_time"),
        ("d,h", ["2026-03-16,9.5"], "invalid_time"),
        ("d,h", ["2026-03-16,"], "invalid_time"),
        ("y,m,d", ["2026,2,30"], "invalid_time"),
        ("year,doy", ["2026,366"], "invalid_time"),
        ("a,b,c,d,e", ["2026-03-16,1,2,3,4"], "invalid_option"),
    ],
)
def test_parts_that_make_no_time(names, rows, code):
    assert error_of(csv(names, *rows), f"time_column={names}").code == code


def test_an_hour_column_completes_dates_that_repeat():
    hourly = read(csv("id,date,hour", "a,2026-03-16,0", "a,2026-03-16,1"))["a"]
    assert hourly == {"time": ["2026-03-16", "2026-03-16T01:00"], "hour": [0, 1], "x": [1, 1]}
    assert read(csv("date,hour", "2026-03-16,7", "2026-03-17,9"))["0"]["time"] == ["2026-03-16", "2026-03-17"]
    unclear = csv("date,hour", "2026-03-16,1", "2026-03-16,2")
    assert (error_of(unclear).option, read(unclear, "step=1d")["0"]["x"]) == ("snap", [1, 1])


def test_start_and_end_clocks():
    body = csv("Datum,von,bis", "16.03.2026,23:45,00:00")
    assert (read(body)["0"]["time"], error_of(body, "snap=end").option) == (["2026-03-16T23:45"], "snap")


@pytest.mark.parametrize(
    ("body", "times"),
    [
        (csv("when", 2026031623, 2026031700), ["2026-03-16T23:00", "2026-03-17"]),
        (series([2026031623, 2026031624]), ["2026-03-16T23:00", "2026-03-17"]),
        (series([2026031623]), ["2034-03-15T10:33:43"]),
        (series([2026031623, 2026031683]), ["2034-03-15T10:33:43", "2034-03-15T10:34:43"]),
        (series(["1999", "2000"]), ["1999-01-01", "2000-01-01"]),
        (series([1980, 2040]), ["1970-01-01T00:33", "1970-01-01T00:34"]),
        (csv("period", 202512, 202601), ["2025-12-01", "2026-01-01"]),
        (csv("timestamp", 1999, 2000), ["1999-01-01", "2000-01-01"]),
        (csv("Year", 1695, "1696.0"), ["1695-01-01", "1696-01-01"]),
    ],
)
def test_digits_that_are_dates(body, times):
    readings = readings_of(body)
    assert read(body)["0"]["time"] == times
    if isinstance(body, dict) and (fast := read_single_series(json.dumps(body).encode(), Options())):
        assert fast.times.tolist() == readings.times.tolist()


@pytest.mark.parametrize("name", ["year", "date"])
def test_years_that_are_too_early_are_refused(name):
    for body in (csv(name, 1659, 2019), [{name: year, "x": 1} for year in (1659, 2019)]):
        assert "1659" in (detail := str(error_of(body)))
        assert "outside the years" in detail


def test_int96_times_do_not_wrap_around():
    def spark(*times):
        return parquet(pa.table({"time": pa.array(*times), "x": [1, 2]}), use_deprecated_int96_timestamps=True)

    body = spark([datetime(2026, 3, 16), datetime(9999, 12, 31)])
    error = error_of(body, media=Media.PARQUET)
    assert (error.row, "9999-12-31" in str(error), "outside" in str(error)) == (2, True, True)
    assert plain_roles(ParquetBody(body, Limits()).schema, Options()) is None
    assert readings_of(spark([1, 2], "timestamp[ns]"), media=Media.PARQUET).times.tolist() == [1, 2]


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-16 {0} - 2026-03-16 {1}",
        "16.03.2026 {0} - {1}",
        "16/03/2026 {0} to 16/03/2026 {1}",
        "2026-03-16 {0}\u2013{1}",
        "2026-03-16 {0}-{1}",
        "2026-03-16T{0}Z/2026-03-16T{1}Z",
        "2026-03-16T{0}:00+00:00/PT30M",
        "2026-03-16,{0}-{1}",
        "2026-03-16,{0} - {1}",
    ],
)
def test_an_interval_is_read_as_its_start(spelling):
    body = csv(
        "day,slot" if "," in spelling else "slot",
        *(spelling.format(*ends) for ends in [("08:00", "08:30"), ("08:30", "09:00")]),
    )
    assert read(body)["0"]["time"] == ["2026-03-16T08:00", "2026-03-16T08:30"]
    assert error_of(body, "snap=end").option == "snap"


@pytest.mark.parametrize(
    ("rows", "times"),
    [
        (["2026-03-16/2026-03-22"], ["2026-03-16"]),
        (["16.03.2026 - 22.03.2026"], ["2026-03-16"]),
        (["16.03.2026 - 08:30"], ["2026-03-16T08:30"]),
        (["2026-03-16 08:00-05:00", "2026-03-16 08:30-05:00"], ["2026-03-16T13:00", "2026-03-16T13:30"]),
    ],
)
def test_intervals_of_days_and_what_only_looks_like_one(rows, times):
    assert read(csv("week", *rows))["0"]["time"] == times


@pytest.mark.parametrize("names", ["valid_from,valid_to", "startDate,endDate", "Interval Start,Interval End"])
def test_start_and_end_columns(names):
    body = csv(names, "2026-03-16,2026-03-17")
    assert (read(body)["0"]["time"], read(body, "snap=end")["0"]["time"]) == (["2026-03-16"], ["2026-03-17"])


@pytest.mark.parametrize(
    ("name", "query", "time"),
    [
        ("Time (UTC+05:30)", "", "2026-07-01T06:30"),
        ("time_gmt-7", "tz=Europe/Paris", "2026-07-01T19:00"),
        ("timestamp_utc", "tz=Europe/Paris", "2026-07-01T12:00"),
        ("Local time (GMT/BST)", "", "2026-07-01T11:00"),
    ],
)
def test_a_zone_in_the_name_of_the_column(name, query, time):
    assert read(csv(name, "2026-07-01 12:00"), query)["0"]["time"] == [time]
    assert read(csv(name, "2026-07-01 12:00Z"), query)["0"]["time"] == ["2026-07-01T12:00"]


@WRITERS
@pytest.mark.parametrize(
    ("tz", "zone"), [("Europe/Berlin", "Europe/Berlin"), ("+05:30", "+05:30"), ("Etc/UTC", None), (None, None)]
)
def test_the_zone_of_a_typed_column(media, write, tz, zone):
    table = pa.table({"time": pa.array([0], pa.timestamp("ms", tz)), "x": [1]})
    assert readings_of(write(table), media=media).summary(with_gaps=False).zone == zone
    assert stated_zone(table.schema, plain_roles(table.schema, Options())) == zone


@pytest.mark.parametrize(
    ("tz", "zone"),
    [
        *(
            ("Europe/Rome", "Europe/Berlin"),
            ("Europe/London", "Europe/London"),
            ("America/Toronto", "America/New_York"),
        ),
        *(("Pacific/Chatham", "Pacific/Chatham"), ("Asia/Kolkata", "+05:30"), ("UTC", None)),
    ],
)
@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%S%z", "%d %b %Y %H:%M %z"])
def test_local_midnights_state_a_zone(tz, zone, spelling):
    days = pd.date_range("2026-01-01", "2026-12-31", tz=tz)
    body = series(days.strftime(spelling).tolist())
    readings = readings_of(body)
    assert (readings.zone, readings.times.tolist()) == (zone, days.as_unit("ns").asi8.tolist())
    assert zone is None or read_single_series(json.dumps(body).encode(), Options()) is None


def test_other_times_with_offsets_state_none():
    assert readings_of(series([f"2026-03-16T0{hour}:00:00+01:00" for hour in (0, 0, 0, 0, 1, 0)])).zone is None


def test_midnights_of_several_zones_keep_their_days():
    result = read(
        csv("id,date", "tokyo,2026-03-16T00:00+09:00", "lima,2026-03-16T00:00-05:00", "oslo,2026-03-16T00:00+01:00")
    )
    assert [each["time"] for each in result.values()] == [["2026-03-16"]] * 3
