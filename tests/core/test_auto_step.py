"""What `step=auto` finds: the step, where its cells start, and whether the clock jitters."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenstep import transform
from evenstep.core.cadence import median_gaps
from tests.support.calls import only, run, series

ZONES = st.sampled_from(["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe"])


def dates(result):
    return [time[:10] for time in result["timestamps"]]


def numbered(timestamps, id="a"):
    return series(list(range(len(timestamps))), timestamps, id)


@given(
    st.sampled_from(
        [
            "6h",
            "8h",
            "D",
            "W-WED",
            "W-SUN",
            "2W-FRI",
            "4W-TUE",
            "MS",
            "2MS",
            "QS-FEB",
            "6MS",
            "YS-JUL",
            "2YS",
            "5YS-APR",
        ]
    ),
    ZONES,
    st.integers(0, 4000),
    st.integers(8, 30),
    st.booleans(),
)
def test_a_regular_series_keeps_its_times(freq, zone, day, count, has_gap):
    times = pd.date_range(pd.Timestamp("2010-01-01") + pd.Timedelta(days=day), periods=count, freq=freq)
    frame = pd.DataFrame({"timestamp": times.tz_localize(zone).tz_convert("UTC"), "x": np.arange(count, dtype=float)})
    result = transform(frame.drop(3) if has_gap else frame, tz=zone)
    assert result["timestamp"].tolist() == frame["timestamp"].tolist()
    assert result["x"].tolist() == frame["x"].tolist()


@pytest.mark.parametrize(
    ("timestamps", "step", "labels"),
    [
        (["2024-03-31", "2024-06-30", "2024-09-30"], "1q", ["2024-01-01", "2024-04-01", "2024-07-01"]),
        (["2024-03-28", "2024-06-28", "2024-09-30"], "1q", ["2024-01-01", "2024-04-01", "2024-07-01"]),
        (["2024-01-31", "2024-04-30", "2024-07-31"], "1q", ["2023-11-01", "2024-02-01", "2024-05-01"]),
        (["2023-06-30", "2023-12-31", "2024-06-30"], "6mo", ["2023-01-01", "2023-07-01", "2024-01-01"]),
        (["2022-12-31", "2023-12-31"], "1y", ["2022-01-01", "2023-01-01"]),
        (["2024-02-15", "2024-05-15", "2024-08-15"], "1q", ["2024-02-01", "2024-05-01", "2024-08-01"]),
        (["2025-01-03", "2025-03-06", "2025-05-02"], "2mo", ["2025-01-01", "2025-03-01", "2025-05-01"]),
        (["2025-03-01", "2025-05-01", "2025-07-01"], "2mo", ["2025-03-01", "2025-05-01", "2025-07-01"]),
        (["2020-01-01", "2020-07-01", "2021-07-01"], "6mo", ["2020-01-01", "2020-07-01", "2021-01-01", "2021-07-01"]),
        (["2025-01-31T23:58", "2025-03-01T00:02", "2025-04-01"], "1mo", ["2025-02-01", "2025-03-01", "2025-04-01"]),
        (["2025-01-07T23:58", "2025-01-15T00:01", "2025-01-22"], "1w", ["2025-01-08", "2025-01-15", "2025-01-22"]),
        (["2025-01-08T20:00", "2025-01-15T20:00"], "1w", ["2025-01-08", "2025-01-15"]),
        (["2025-01-07", "2025-01-17", "2025-01-22"], "1w", ["2025-01-06", "2025-01-13", "2025-01-20"]),
        (["1970-01-01", "1970-03-02", "1970-05-01"], "60d", ["1970-01-01", "1970-03-02", "1970-05-01"]),
    ],
)
def test_steps_and_labels(timestamps, step, labels):
    result = only(numbered(timestamps))
    assert (result["step"], dates(result)) == (step, labels)


def test_an_origin_or_a_step_gives_monday_weeks_and_calendar_quarters():
    for query in ("origin=epoch", "step=1w"):
        assert dates(only(numbered(["2025-01-08", "2025-01-15"]), query)) == ["2025-01-06", "2025-01-13"]
    for query in ("origin=epoch", "step=1q"):
        assert dates(only(numbered(["2025-02-01", "2025-05-01"]), query)) == ["2025-01-01", "2025-04-01"]


@given(
    st.sampled_from(["10s", "1min", "1h", "6h", "D"]), ZONES, st.sampled_from([0.001, 0.04, 0.06]), st.integers(0, 999)
)
def test_readings_within_a_twentieth_of_a_step_go_to_the_nearest_label(device, freq, zone, jitter, seed):
    labels = pd.date_range("2025-03-28", periods=60, freq=freq)
    labels = labels.tz_localize(zone, nonexistent="NaT").dropna().tz_convert("UTC")
    shares = np.random.default_rng(seed).uniform(-1, 1, len(labels))
    shares[[7, 20]] = -1, 1
    length = pd.Timedelta("1D" if freq == "D" else freq)
    frame = pd.DataFrame({"timestamp": labels + pd.to_timedelta(shares * jitter * length), "x": shares})
    expected = transform(frame, tz=zone, snap="nearest" if jitter < 0.05 else "floor", device=device)
    pd.testing.assert_frame_equal(transform(frame, tz=zone, device=device), expected)
    if jitter < 0.05:
        assert expected["timestamp"].tolist() == labels.tolist()


def test_a_given_step_or_snap_is_not_second_guessed():
    body = numbered(["2025-01-06 10:00:01", "2025-01-06 10:00:59", "2025-01-06 10:02:00"])
    assert [only(body, query)["value"][0] for query in ("", "snap=floor", "step=1min")] == [0, 0.5, 0.5]


@pytest.mark.parametrize("clock", ["23:00", "23:59", "23:59:59.999"])
@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
def test_readings_at_the_end_of_each_day_keep_their_dates(clock, zone):
    days = pd.date_range("2026-03-27", periods=5)
    frame = pd.DataFrame({"day": [f"{day:%Y-%m-%d} {clock}" for day in days], "x": range(5)})
    assert transform(frame, tz=zone)["timestamp"].tolist() == days.tz_localize(zone).tolist()
    assert dates(only(numbered(frame["day"].tolist())))[0] == "2026-03-27"


def test_a_mean_over_time_is_not_shifted_by_a_clock_that_jitters():
    body = series([0, 100, 0, 0], ["2026-03-02 00:00", "2026-03-02 00:57", "2026-03-02 02:00", "2026-03-02 03:00"])
    assert only(body, "agg=time_mean")["value"] == pytest.approx([5, 100, 0, 0])


def test_readings_on_their_labels_hold_from_there():
    body = numbered(["2025-01-06 10:00", "2025-01-06 10:01", "2025-01-06 10:02"])
    assert only(body, "agg=time_mean")["value"] == [0, 1, 2]


@pytest.mark.parametrize("query", ["", "tz=Europe/Berlin", "tz=Australia/Lord_Howe&snap=end"])
@pytest.mark.parametrize("pipeline", ["preprocess", "forecast"])
def test_a_series_does_not_depend_on_the_others(device, query, pipeline):
    random = np.random.default_rng(0)
    entries = []
    for freq in ("min", "h", "6h", "D", "W-WED", "W-SAT", "MS", "QS-FEB", "QE", "YS"):
        for start in ("1999-12-01", "2025-03-29", "2025-04-05"):
            seconds = pd.date_range(start, periods=random.integers(2, 60), freq=freq).as_unit("s").asi8
            seconds = seconds + random.choice([0, 2]) * random.integers(-1, 2, len(seconds))
            entries.append(series(random.normal(size=len(seconds)), seconds.tolist(), f"{freq} {start}"))
    together = run({"series": entries}, query, pipeline=pipeline, device=device)
    assert together == {entry["id"]: only(entry, query, pipeline=pipeline, device=device) for entry in entries}


def ragged_times(seed):
    random = np.random.default_rng(seed)
    each = []
    for count in random.choice([0, 1, 2, 9, 9, 9, 14, 100], 30):
        step = random.choice([1, 60, 420, 86_400]) * 10**9
        times = step * np.sort(random.integers(-count, count + 1, count))
        each.append(np.sort(times + random.choice([0, 1]) * random.integers(-step // 9, step // 9, count)))
    return each, np.concatenate(each), np.cumsum([0, *map(len, each)])


@given(st.integers(0, 999))
def test_one_series_is_measured_as_many_are(seed):
    each, times, offsets = ragged_times(seed)
    alone = [median_gaps(one, np.array([0, len(one)])) for one in each]
    np.testing.assert_array_equal(median_gaps(times, offsets), np.hstack(alone))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(5))
def test_cupy_measures_as_numpy_does(seed):
    import cupy

    _, times, offsets = ragged_times(seed)
    np.testing.assert_array_equal(median_gaps(cupy.asarray(times), offsets, cupy).get(), median_gaps(times, offsets))
