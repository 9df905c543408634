"""A first or last cell that the readings only partly cover neither teaches a model nor is flagged."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenstep import transform


def frame_of(times, values=1.0):
    return pd.DataFrame({"timestamp": times, "x": values})


def hidden_cells(frame, device, **options):
    """The outliers pipeline gives no score to a cell that it leaves out."""
    result = transform(frame, "outliers", device=device, **{"agg": "sum"} | options)
    pd.testing.assert_series_equal(result["x"], transform(frame, device=device, **{"agg": "sum"} | options)["x"])
    return np.flatnonzero(result["x_score"].isna() & result["x"].notna()).tolist(), len(result) - 1


def test_a_month_that_has_just_begun_does_not_drag_the_forecast_down(device):
    frame = frame_of(pd.date_range("2022-01-20", "2025-06-05"), 100.0)
    result = transform(frame, "forecast", step="1mo", agg="sum", horizon=2, device=device)
    assert result["timestamp"].dt.month.tolist() == [7, 8]
    np.testing.assert_allclose(result["x_forecast"], 3100, rtol=0.02)


@pytest.mark.parametrize("agg", ["sum", "count", "increase", "mean", "max"])
def test_the_forecast_is_that_of_the_whole_cells(device, agg):
    times = pd.date_range("2025-01-01 15:00", "2025-03-01 03:00", freq="h")
    values = np.random.default_rng(0).uniform(1, 2, len(times)) + (times.hour > 8)
    frame = frame_of(times, values.cumsum() if agg == "increase" else values)
    whole = transform(frame, step="1d", agg=agg)[["timestamp", "x"]][1:-1]
    expected = transform(whole, "forecast", step="1d", horizon=8, tail=7, device=device)
    pd.testing.assert_frame_equal(transform(frame, "forecast", step="1d", agg=agg, horizon=7, device=device), expected)


@pytest.mark.parametrize("pipeline", ["anomaly", "outliers"])
def test_a_healthy_counter_is_not_flagged_but_one_that_stalls_is(device, pipeline):
    times = pd.date_range("2025-01-01", periods=6 * 301, freq="10s")
    rises = np.random.default_rng(0).uniform(9, 11, len(times))
    options = {"step": "1min", "agg": "increase", "threshold": 4, "device": device}
    assert not transform(frame_of(times, rises.cumsum())[:-4], pipeline, **options)["x_anomaly"].any()
    rises[-6:] = 0
    assert transform(frame_of(times, rises.cumsum()), pipeline, **options)["x_anomaly"].iloc[-1]


@given(
    st.sampled_from([("10s", "1min"), ("12h", "1d"), ("h", "1d"), ("D", "1w"), ("D", "1mo"), ("MS", "1y")]),
    st.sampled_from(["UTC", "Europe/Berlin"]),
    st.sampled_from(["floor", "end"]),
    st.integers(0, 200),
    st.integers(0, 200),
)
def test_a_regular_series_loses_the_cells_that_lack_a_reading(device, steps, zone, snap, before, after):
    freq, step = steps
    times = pd.date_range("2023-11-01", periods=700, freq=freq).tz_localize(zone, nonexistent="NaT").dropna()
    options = {"step": step, "snap": snap, "tz": zone}
    whole = transform(frame_of(times), agg="count", **options).set_index("timestamp")["x"]
    frame = frame_of(times[40 + before : -40 - after])
    part = transform(frame, agg="count", **options).set_index("timestamp")["x"]
    assert hidden_cells(frame, device, **options)[0] == np.flatnonzero(part < whole[part.index]).tolist()


def test_a_shops_day_is_complete_at_closing_time(device):
    times = pd.date_range("2025-01-01", "2025-01-20 23:00", freq="h")
    frame = frame_of(times[(times.hour >= 9) & (times.hour <= 17)])
    assert hidden_cells(frame, device, step="1d")[0] == []
    assert hidden_cells(frame[:-4], device, step="1d")[0] == [19]


def test_a_quiet_end_among_random_events_or_a_jittering_clock_is_not_partial(device):
    random = np.random.default_rng(0)
    events = np.sort(random.integers(0, 100 * 86_400, (300, 400)))
    jittered = 3600 * np.arange(2400) + 1800 + random.integers(-600, 600, (300, 2400))
    for seconds, most in ((events, 9), (jittered, 0)):
        frame = frame_of(pd.to_datetime(seconds.ravel(), unit="s")).assign(id=np.arange(300).repeat(seconds.shape[1]))
        result = transform(frame, "outliers", step="1d", agg="sum", fill="zero", device=device)
        assert result["x_score"].isna().sum() <= most


def test_one_time_in_each_cell_covers_it_however_many_rows_it_has(device):
    frame = frame_of(pd.date_range("2025-02-01", periods=2, freq="MS").repeat(40))
    assert hidden_cells(frame, device, step="1mo")[0] == []


def test_each_column_is_judged_by_its_own_readings(device):
    frame = frame_of(pd.date_range("2025-01-01", "2025-06-30")).assign(y=1.0)
    frame.loc[frame["timestamp"] > "2025-06-05", "x"] = np.nan
    result = transform(frame, "outliers", step="1mo", agg="sum", device=device)
    assert result[["x_score", "y_score"]].iloc[-1].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("options", "hidden"),
    [
        ({}, [0, 5]),
        ({"end": "2025-09-01"}, [0, 5]),
        ({"start": "2025-02-01", "end": "2025-06-01"}, []),
        ({"fill": "zero"}, [0, 5]),
        ({"fill": "zero", "start": "2025-01-01", "end": "2025-06-30T23:59:59"}, []),
        ({"fill": "zero", "start": "2025-01-10", "end": "2025-07-10"}, [0, 6]),
        ({"agg": "last"}, []),
    ],
)
def test_bounds_say_how_far_zeros_reach(device, options, hidden):
    frame = frame_of(pd.date_range("2025-01-20", "2025-06-05"))
    assert hidden_cells(frame, device, step="1mo", **options)[0] == hidden


def test_a_short_cells_mean_is_judged_at_once(device):
    values = np.random.default_rng(0).normal(size=6 * 300 + 1)
    values[-1] = 100
    frame = frame_of(pd.date_range("2025-01-01", periods=len(values), freq="10s"), values)
    assert transform(frame, "anomaly", step="1min", device=device)["x_anomaly"].iloc[-1]


def test_a_derived_column_is_partial_where_an_input_is(device, tmp_path):
    (config := tmp_path / "c.toml").write_text(
        '[pipelines.p]\nstep = "1mo"\nagg = "sum"\nderive = { both = "x + y" }\nmodel = { kind = "outliers" }'
    )
    frame = frame_of(pd.date_range("2025-01-01", "2025-06-05")).assign(y=2.0)
    last = transform(frame, "p", config=config, device=device).iloc[-1]
    assert (last["both"], np.isnan(last["both_score"]), last["both_anomaly"]) == (15, True, False)
