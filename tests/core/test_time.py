from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenstep import transform
from evenstep.core.cadence import median_gaps
from evenstep.core.steps import parse_step
from evenstep.core.zones import Clock
from tests.support.calls import START_S, only, refusal, run, series

ZONES = ["UTC", "Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Havana"]


def ones(timestamps):
    return series([1] * len(timestamps), timestamps)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        *[("500ms", "500ms"), ("5m", "5min"), ("5T", "5min"), ("60s", "1min"), ("H", "1h"), ("1.5h", "90min")],
        *[("24h", "24h"), ("D", "1d"), ("W-MON", "1w"), ("MS", "1mo"), ("3mo", "1q"), ("QS", "1q"), ("YS", "1y")],
    ],
)
def test_step_spellings(text, name):
    assert str(parse_step(text)) == name


@pytest.mark.parametrize("text", ["", "5", "0s", "-1h", "1M", "ME", "1.5d", "11y", "1 fortnight", "9" * 30 + "s"])
def test_bad_steps(text):
    assert "option 'step'" in refusal(ones([0]), f"step={text}")


@pytest.mark.parametrize(
    ("gaps_s", "step"),
    [
        ([], "1s"),
        ([0, 0], "1s"),
        ([420, 420, 840, 0], "7min"),
        ([59, 61, 58, 63, 600], "1min"),
        ([1790, 1810, 1560, 50_000], "30min"),
        ([0.25, 0.25], "250ms"),
        ([84_000, 88_000, 86_000], "1d"),
        ([14 * 86_400] * 3, "2w"),
        ([86_400 * days for days in (31, 28, 31, 61)], "1mo"),
        ([86_400 * 31 + 3600], "1mo"),
        ([86_400 * days for days in (90, 91, 92)], "1q"),
        ([86_400 * days for days in (365, 366, 365)], "1y"),
    ],
)
def test_auto_step(gaps_s, step):
    assert only(ones((START_S + np.cumsum([0, *gaps_s])).tolist()))["step"] == step


def test_each_series_finds_its_own_step():
    months = series([1, 2], ["2025-01-31", "2025-02-28"], id="b")
    result = run({"series": [series([1, 2, 3]), months]})
    assert (result["a"]["step"], result["b"]["timestamps"]) == (
        "1min",
        ["2025-01-01T00:00:00Z", "2025-02-01T00:00:00Z"],
    )


@given(st.lists(st.lists(st.integers(0, 40), max_size=40), max_size=8))
def test_median_gaps_of_ragged_series(times):
    offsets = np.cumsum([0, *map(len, times)])
    medians, regular, *_ = median_gaps(2 * np.array([t for each in times for t in sorted(each)], np.int64), offsets)
    gaps = [np.diff(2 * np.unique(each)) for each in times]
    assert medians.tolist() == [np.median(each) if len(each) else 0 for each in gaps]
    assert regular.tolist() == [not len(each) or not (each % np.median(each)).any() for each in gaps]


@given(
    st.sampled_from(ZONES),
    st.sampled_from([("1d", "D"), ("1w", "W-SUN"), ("1mo", "M"), ("1q", "Q"), ("1y", "Y")]),
    st.sampled_from([1931, 1969, 2017, 2060]),
    st.integers(0, 999),
)
def test_calendar_cells_hold_what_the_local_calendar_says(zone, step, year, seed):
    seconds = np.sort(np.random.default_rng(seed).integers(0, 800 * 24, 1500)) * 3600
    times = [datetime(year, 1, 1, tzinfo=UTC) + timedelta(seconds=int(second)) for second in seconds]
    result = transform(pd.DataFrame({"timestamp": times, "x": 1.0}), step=step[0], tz=zone, agg="count")

    def periods(instants):
        return pd.DatetimeIndex([t.astimezone(ZoneInfo(zone)).replace(tzinfo=None) for t in instants]).to_period(
            step[1]
        )

    labels = [label.to_pydatetime() for label in result["timestamp"]]
    held = periods(times).value_counts()
    assert list(periods(labels)) == list(pd.period_range(held.index.min(), held.index.max()))
    assert result["x"].tolist() == held.reindex(periods(labels), fill_value=0).tolist()
    assert (periods([label - timedelta(seconds=1) for label in labels]) == periods(labels) - 1).all()


@pytest.mark.parametrize("zone", [*ZONES, "+05:30"])
@pytest.mark.parametrize("count", [100, 50_000])
def test_local_times_are_those_of_pandas(zone, count):
    times = pd.to_datetime(np.random.default_rng(0).integers(-50_000, 2_000_000, count) * 900 * 10**9, utc=True)
    expected = times.tz_convert(zone).tz_localize(None).asi8
    np.testing.assert_array_equal(Clock.covering(zone, times.asi8).to_local(times.asi8), expected)


def test_a_day_with_no_midnight_starts_at_its_first_instant():
    assert only(ones(["2017-10-15 12:00"]), "step=1d&tz=America/Sao_Paulo")["timestamps"] == ["2017-10-15T03:00:00Z"]


def test_a_day_that_never_happened_is_no_cell():
    result = only(ones(["2011-12-29 12:00", "2011-12-31 12:00"]), "step=1d&tz=Pacific/Apia")
    assert result["timestamps"] == ["2011-12-29T10:00:00Z", "2011-12-30T10:00:00Z"]


def test_multiples_count_from_the_epoch():
    assert only(ones(["1970-01-04 12:00"]), "step=2d&tz=Asia/Tokyo")["timestamps"] == ["1970-01-02T15:00:00Z"]
    assert only(ones(["1969-12-31T23:59:59Z"]), "step=7min")["timestamps"] == ["1969-12-31T23:53:00Z"]


def test_nearest_month():
    result = only(series([1, 2], ["2025-01-31T23:58:00Z", "2025-03-01T00:02:00Z"]), "step=1mo&snap=nearest")
    assert (result["timestamps"], result["value"]) == (["2025-02-01T00:00:00Z", "2025-03-01T00:00:00Z"], [1, 2])


@pytest.mark.parametrize("order", ["oldest first", "newest first", "interleaved", "by wall clock"])
def test_a_repeated_hour_is_settled_by_row_order(order):
    instants = pd.date_range("2025-10-25 23:00", periods=16, freq="15min", tz="UTC")
    wall = instants.tz_convert("Europe/Berlin").tz_localize(None)
    frame = pd.concat([pd.DataFrame({"id": name, "timestamp": wall, "x": range(16)}) for name in "ab"])
    frame = {
        "oldest first": frame,
        "newest first": frame[::-1],
        "interleaved": frame.sort_values("x", kind="stable"),
        "by wall clock": frame.sort_values("timestamp", kind="stable"),
    }[order]
    result = transform(frame, tz="Europe/Berlin")
    assert (result["x"].tolist(), result["timestamp"].tolist()) == ([*range(16)] * 2, [*instants] * 2)


def test_a_skipped_time_moves_forward():
    assert only(ones(["2025-03-30 02:30"]), "tz=Europe/Berlin")["timestamps"] == ["2025-03-30T01:30:00Z"]


def test_hour_and_weekday_are_local_and_appear_once(device):
    body = series({"x": [1, 2], "y": [3, 4]}, ["2025-01-05T22:30:00Z", "2025-01-05T23:30:00Z"])
    result = only(body, "step=1h&tz=europe/berlin&features=calendar", device=device)
    assert list(result)[2:] == ["x", "x_imputed", "y", "y_imputed", "hour", "weekday"]
    assert (result["hour"], result["weekday"]) == ([23, 0], [6, 0])


@pytest.mark.parametrize(
    "start", ["2025-01-06 11:01", "2025-01-06T11:01:00+01:00", "2025-01-06T11:01:00%2B01:00", "1736157660"]
)
def test_bounds_are_read_as_times_are(start):
    assert only(series([1, 2, 3]), f"tz=Europe/Berlin&start={start}")["value"] == [2, 3]


def test_since_counts_calendar_cells():
    assert only(series([1, 2, 3], ["2025-01", "2025-02", "2025-03"]), "since=2025-01-02")["value"] == [2, 3]


@pytest.mark.parametrize(
    ("time_format", "expected"),
    [
        ("iso", ["2025-01-06T10:00:00Z", "2025-01-06T10:00:00.500000Z"]),
        ("epoch_s", [START_S, START_S + 0.5]),
        ("epoch_ms", [START_S * 1000, START_S * 1000 + 500]),
    ],
)
def test_time_formats(time_format, expected):
    assert only(ones([START_S, START_S + 0.5]), f"time_format={time_format}")["timestamps"] == expected


def test_nanoseconds_survive():
    assert only(ones([START_S * 10**9 + 1, START_S * 10**9 + 2]))["timestamps"][1] == "2025-01-06T10:00:00.000000002Z"
