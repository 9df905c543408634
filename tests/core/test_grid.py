"""Where cells start and which readings they take, against pandas and a minute-by-minute reference."""

import tracemalloc

import holidays
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenstep import transform
from evenstep.core.zones import Clock
from evenstep.errors import InvalidInputError
from tests.support.calls import START_S, only, plan, refusal, series

CHANGES = [
    ("Europe/Berlin", "2025-03-30"),
    ("Europe/Berlin", "2025-10-26"),
    ("Australia/Lord_Howe", "2025-04-05"),
    ("Australia/Lord_Howe", "2025-10-04"),
    ("Australia/Adelaide", "2025-04-05"),
    ("America/Sao_Paulo", "2017-10-15"),
    ("America/Sao_Paulo", "2018-02-18"),
    ("America/St_Johns", "2006-10-29"),
    ("Asia/Kathmandu", "1985-12-31"),
    ("Asia/Kolkata", "2025-01-01"),
    ("Pacific/Apia", "2011-12-30"),
    ("UTC", "1969-12-31"),
]
SNAPS = st.sampled_from(["floor", "nearest", "end"])
SEEDS = st.integers(0, 999)


def random_times(seed, around, span, unit, count=300):
    """In UTC, within `span` units to either side. Many fall on a label."""
    ticks = np.sort(np.random.default_rng(seed).integers(-span, span, count))
    return (pd.Timestamp(around, tz="UTC") + pd.to_timedelta(ticks * pd.Timedelta(unit))).as_unit("ns")


def assert_cells(device, times, labels, snap, **options):
    """The grid is a run of these labels, and counts the readings that `snap` gives to each."""
    labels = labels.tz_convert("UTC").as_unit("ns")
    edges = labels.asi8.copy()
    if snap == "nearest":
        edges[1:] -= np.diff(edges) // 2
    cells = edges.searchsorted(times.asi8, "left" if snap == "end" else "right") - 1
    assert 0 < cells[0] <= cells[-1] < len(labels) - 3
    frame = pd.DataFrame({"timestamp": times, "x": 1.0})
    options |= {"snap": snap, "agg": "count", "device": device}
    result = transform(frame, **options)
    assert result["timestamp"].tolist() == labels[cells[0] : cells[-1] + 1].tolist()
    assert result["x"].tolist() == np.bincount(cells - cells[0]).tolist()
    future = transform(frame, "forecast", horizon=3, since=labels[cells[-1] + 2].isoformat(), **options)
    assert future["timestamp"].tolist() == labels[cells[-1] + 2 : cells[-1] + 4].tolist()


def clock_labels(zone, around, minutes):
    """Watch the clock a minute at a time, and note when it enters a cell."""
    ticks = pd.date_range(pd.Timestamp(around, tz="UTC") - pd.Timedelta("9D"), periods=18 * 1440, freq="min")
    wall = ticks.tz_convert(zone).tz_localize(None).as_unit("s").asi8 // 60
    jumps = np.diff(wall, prepend=wall[0] - 1) - 1
    if not (jumps % minutes).any() or -jumps.min() >= minutes:
        return ticks[wall % minutes == 0]
    return ticks[np.diff(np.maximum.accumulate(wall) // minutes, prepend=wall[0] // minutes) > 0]


@settings(max_examples=150)
@given(st.sampled_from(CHANGES), st.sampled_from([5, 20, 30, 40, 60, 90, 120, 360, 480, 1440]), SNAPS, SEEDS)
def test_a_step_that_divides_a_day_follows_the_clock(device, change, minutes, snap, seed):
    zone, day = change
    times = random_times(seed, day, 2 * 288, "5min")
    assert_cells(device, times, clock_labels(zone, day, minutes), snap, step=f"{minutes}min", tz=zone)


@pytest.mark.parametrize(
    ("query", "is_even"),
    [
        ("step=1h&tz=Europe/Berlin", True),
        ("step=1h&tz=Australia/Adelaide", True),
        ("step=30min&tz=Australia/Lord_Howe", True),
        ("step=1d&tz=Asia/Kolkata", True),
        ("step=6h&tz=Europe/Berlin&end=2025-03-01", True),
        ("step=6h&tz=Europe/Berlin&origin=epoch", True),
        ("step=1h&tz=Australia/Lord_Howe", False),
        ("step=6h&tz=Europe/Berlin", False),
    ],
)
def test_edges_are_listed_only_where_cells_differ(query, is_even):
    job = plan(series([1, 2], ["2025-01-01", "2025-12-01"]), query)
    assert (job.series["edges"][0] == 0) == is_even


def test_a_stray_time_is_refused_before_any_edge_is_listed():
    body = series([1, 2], ["1890-01-01T00:00:00Z", "2025-01-01T00:00:00Z"])
    Clock.covering("Europe/Berlin", np.array([-2_600_000_000, START_S]) * 10**9)
    tracemalloc.start()
    detail = refusal(body, "step=1min&tz=Europe/Berlin")  # local mean time was 53:28 ahead, so the cells differ
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "stray" in detail
    assert peak < 5e6


@given(st.sampled_from(CHANGES), st.sampled_from(["7min", "1h", "8h"]), st.integers(-(10**6), 10**6), SNAPS, SEEDS)
def test_a_short_step_is_counted_from_the_origin_as_in_pandas(device, change, step, minutes, snap, seed):
    zone, day = change
    origin = pd.Timestamp(day, tz="UTC") + pd.Timedelta(minutes=minutes)
    span = pd.Series(0, pd.Timestamp(day, tz="UTC") + pd.to_timedelta([-4, 4], "D")).tz_convert(zone)
    labels = span.resample(step, origin=origin.tz_convert(zone)).sum().index
    assert_cells(device, random_times(seed, day, 2880, "1min"), labels, snap, step=step, tz=zone, origin=origin)


@given(
    st.sampled_from(["UTC", "Europe/Berlin", "Australia/Lord_Howe"]),
    st.sampled_from(
        [("1d", "days", 1), ("3d", "days", 3), ("2w", "days", 14), ("1mo", "months", 1), ("1q", "months", 3)]
    ),
    st.sampled_from(["2024-04-06", "2024-01-31", "2024-10-01 06:00", "2024-02-29 22:30"]),
    SNAPS,
    SEEDS,
)
def test_a_calendar_step_starts_at_the_origins_date_and_local_time(device, zone, step, origin, snap, seed):
    name, unit, size = step
    reach = (900 if unit == "days" else 40) // size
    labels = pd.DatetimeIndex([pd.Timestamp(origin) + pd.DateOffset(**{unit: size * n}) for n in range(-reach, reach)])
    times = random_times(seed, "2024-06-01", 48 * 300, "30min")
    assert_cells(device, times, labels.tz_localize(zone), snap, step=name, tz=zone, origin=origin)


def test_the_epoch_as_origin_counts_short_steps_in_utc():
    body = series([1], ["2025-01-06 09:10"])
    assert only(body, "step=1h&tz=Asia/Kolkata")["timestamps"] == ["2025-01-06T03:30:00Z"]
    assert only(body, "step=1h&tz=Asia/Kolkata&origin=epoch")["timestamps"] == ["2025-01-06T03:00:00Z"]
    assert only(body, "step=1d&tz=Asia/Kolkata&origin=epoch")["timestamps"] == ["2025-01-05T18:30:00Z"]
    assert "option 'origin'" in refusal(body, "origin=start")


@given(
    st.sampled_from(["UTC", "America/New_York", "Asia/Tokyo"]),
    st.sampled_from([None, "US", "DE-BY", "JP"]),
    st.sampled_from([1969, 2024]),
    SNAPS,
    SEEDS,
)
def test_business_days_are_those_of_pandas(device, zone, place, year, snap, seed):
    country, _, subdivision = (place or "").partition("-")
    closed = holidays.country_holidays(country, subdivision or None, range(year - 1, year + 2)) if place else {}
    labels = pd.bdate_range(f"{year - 1}-11-01", f"{year + 1}-03-01", freq="C", holidays=list(closed), tz=zone)
    times = random_times(seed, f"{year}-07-01", 24 * 200, "1h")
    assert_cells(device, times, labels, snap, step="B", tz=zone, holidays=place)


def test_a_weekend_or_holiday_joins_the_business_day_before(device):
    body = series([1, 2, 4, 8], ["2025-07-03", "2025-07-04", "2025-07-06", "2025-07-07"])
    result = only(body, "step=B&holidays=us&agg=sum", device=device)
    assert (result["step"], result["value"]) == ("B", [7, 8])


@pytest.mark.parametrize(
    ("options", "code", "mention"),
    [
        ({"holidays": "US"}, "inapplicable_option", "step=B"),
        ({"holidays": "US", "step": "1d"}, "inapplicable_option", "step=B"),
        ({"holidays": "Germny", "step": "B"}, "invalid_option", "'DE'"),
        ({"holidays": "utils", "step": "B"}, "invalid_option", "not a country"),
        ({"holidays": "DE-BYY", "step": "B"}, "invalid_option", "'BY'"),
        ({"step": "2B"}, "invalid_option", "business days"),
    ],
)
def test_bad_business_days(options, code, mention):
    with pytest.raises(InvalidInputError, match=mention) as caught:
        transform(pd.DataFrame({"timestamp": [START_S], "x": [1]}), **options)
    assert caught.value.code == code


@given(st.sampled_from([("15min", "15min"), ("1d", "D"), ("1mo", "MS")]), SEEDS)
def test_snap_end_is_pandas_closed_on_the_right(device, step, seed):
    unit = {"15min": "5min", "D": "6h", "MS": "5D"}[step[1]]
    frame = pd.DataFrame({"timestamp": random_times(seed, "2025-03-01", 100, unit), "x": np.arange(1.0, 301)})
    expected = frame.resample(step[1], on="timestamp", closed="right", label="left")["x"].sum()
    result = transform(frame, step=step[0], snap="end", agg="sum", fill="zero", device=device)
    expected = expected[expected.cumsum() > 0]  # pandas may open with an empty month
    assert dict(zip(result["timestamp"], result["x"], strict=True)) == expected.to_dict()


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
def test_under_snap_end_the_reading_at_end_counts_and_the_one_at_start_does_not(device, zone):
    body = series([1, 2, 4], ["2025-03-29", "2025-03-30", "2025-03-31"])
    query = f"step=1d&snap=end&start=2025-03-29&end=2025-03-31&tz={zone}"
    assert only(body, query, device=device)["value"] == [2, 4]


@pytest.mark.parametrize("step", ["10y", "520w", "3650d", "B"])
@pytest.mark.parametrize("snap", ["floor", "nearest", "end"])
def test_the_first_and_last_years_do_not_overflow(step, snap):
    body = series([1, 1], ["1690-01-02T00:00:00Z", "2249-12-30T00:00:00Z"])
    result = only(body, f"step={step}&snap={snap}&agg=sum&fill=zero&tz=Etc/GMT-3&origin=2019-05-05")
    assert result["timestamps"] == sorted(set(result["timestamps"]))
    assert (result["value"][0], result["value"][-1], sum(result["value"])) == (1, 1, 2)
