import numpy as np
import pandas as pd
import pytest

from evenstep import transform
from loadtest.benchmarks.accuracy import backtest
from tests.support.calls import START_S, floats, only, public_file, refusal, run, series
from tests.support.reference import assert_same, ragged_frame

COLUMNS = ["value_forecast", "value_q0.1", "value_q0.9"]


def hourly(values, id="a"):
    return series(values, [START_S + 3600 * hour for hour in range(len(values))], id)


def forecast(values, device, query=""):
    result = only(hourly(values), f"step=1h&{query}", pipeline="forecast", device=device)
    return [floats(column) for column in list(result.values())[2:]]


def daily_cycle(hours, seed=0):
    return 100 + 20 * np.sin(np.arange(hours) * np.pi / 12) + np.random.default_rng(seed).normal(0, 2, hours)


def test_rows_are_the_future_cells(device):
    result = only(series([1, 2, 3], ["2024-11", "2024-12", "2025-01"]), "horizon=2", pipeline="forecast", device=device)
    assert list(result) == ["step", "timestamps", *COLUMNS]
    assert result["timestamps"] == ["2025-02-01T00:00:00Z", "2025-03-01T00:00:00Z"]


@pytest.mark.parametrize(
    "shape",
    [
        lambda t: np.full(len(t), 4e9 + 0.1),
        lambda t: 50 - 0.5 * t,
        lambda t: t % 24 * 1e-200,
        lambda t: t % 24 + 2.0 * t,
    ],
)
def test_an_exact_pattern_is_continued_exactly_across_gaps(device, shape):
    values = shape(np.arange(124))
    history = values[:100].copy()
    history[[3, 50, 51, 99]] = np.nan
    for column in forecast(history, device):
        np.testing.assert_allclose(column, values[100:], rtol=0, atol=1e-7 * np.ptp(values))


def test_bands_are_ordered_and_cover_about_what_they_claim(device):
    truths = [daily_cycle(424, seed) for seed in range(40)]
    body = {"series": [hourly(truth[:400], str(number)) for number, truth in enumerate(truths)]}
    results = run(body, "quantiles=0.1,0.5,0.9", pipeline="forecast", device=device).values()
    point, low, median, high = np.array([list(result.values())[2:] for result in results]).swapaxes(0, 1)
    future = np.array(truths)[:, 400:]
    assert ((low < point) & (point == median) & (point < high)).all()
    assert 0.72 < ((low < future) & (future < high)).mean() < 0.88
    assert np.abs(point - future).mean() < 2


def test_the_season_can_be_set(device):
    values = np.arange(70) % 5 * 1.0
    np.testing.assert_allclose(forecast(values, device, "season=5&horizon=5")[0], [0, 1, 2, 3, 4], atol=1e-9)


def test_intermittent_demand_counts_its_zeros_and_stays_non_negative(device):
    demand = np.where(np.random.default_rng(0).random(500) < 0.2, 5.0, np.nan)
    point, low, high = forecast(demand, device, "fill=zero&season=1")
    assert ((point > 0.5) & (point < 1.6) & (low == 0) & (high > point)).all()


def test_one_or_two_readings_are_repeated_and_leave_neighbours_alone(device):
    good = hourly(daily_cycle(100), "good")
    body = {"series": [hourly([-4], "one"), hourly([1, None, None, 3], "two"), good, hourly([None] * 9, "none")]}
    results = run(body, "step=1h", pipeline="forecast", device=device)
    assert results["good"] == only(good, pipeline="forecast", device=device)
    assert [results[name]["value_forecast"] for name in ("one", "two", "none")] == [[-4] * 24, [3] * 24, [None] * 24]
    errors = np.log(9) / np.log(4) * np.sqrt(np.arange(1, 25))
    np.testing.assert_allclose(results["one"]["value_q0.1"], -4 - 4 * errors)
    np.testing.assert_allclose(results["two"]["value_q0.1"], np.maximum(3 - 2 * errors, 0))


@pytest.mark.parametrize("cells_after_change", [-30, -1, 0, 1, 5, 30, 200])
@pytest.mark.parametrize(
    ("zone", "change", "freq"),
    [
        ("Europe/Berlin", "2025-03-30T01:00Z", "1h"),
        ("America/Chicago", "2025-11-02T07:00Z", "15min"),
        ("Australia/Lord_Howe", "2025-10-04T15:30Z", "30min"),
    ],
)
def test_a_daily_peak_keeps_its_local_hour_across_a_clock_change(device, zone, change, freq, cells_after_change):
    last = pd.Timestamp(change) + pd.Timedelta(freq) * cells_after_change
    times = pd.date_range(last - pd.Timedelta("9D"), last + 100 * pd.Timedelta(freq), freq=freq)
    frame = pd.DataFrame({"timestamp": times, "x": np.where(times.tz_convert(zone).hour == 18, 70.0, 20.0)})
    result = transform(frame[:-100], "forecast", tz=zone, horizon=100, device=device)
    assert result["timestamp"].tolist() == times[-100:].tolist()
    for column in ("x_forecast", "x_q0.9"):
        np.testing.assert_allclose(result[column], frame["x"][-100:], atol=1e-6)


def test_a_trend_and_a_season_of_no_whole_days_go_by_elapsed_time(device):
    times = pd.date_range("2025-03-25", periods=200, freq="h", tz="UTC")
    for values, options in ((np.arange(200.0), {}), (np.arange(200.0) % 5, {"season": 5})):
        frame = pd.DataFrame({"timestamp": times, "x": values})
        result = transform(frame[:-24], "forecast", tz="Europe/Berlin", device=device, **options)
        np.testing.assert_allclose(result["x_forecast"], values[-24:], atol=1e-6)


def test_business_days_keep_their_weekday_across_holidays(device):
    days = pd.bdate_range("2025-09-02", "2025-12-31").drop(["2025-10-13", "2025-11-11", "2025-11-27", "2025-12-25"])
    frame = pd.DataFrame({"timestamp": days, "x": days.day_of_week**2 * 1.0})
    result = transform(frame[:-10], "forecast", step="B", holidays="US", horizon=10, device=device)
    np.testing.assert_allclose(result["x_forecast"], frame["x"][-10:], atol=1e-6)


@pytest.mark.parametrize("share_of_days", [0.05, 0.1, 0.3])
def test_the_total_of_intermittent_demand_is_not_pulled_to_zero(device, share_of_days):
    items, days = np.nonzero(np.random.default_rng(0).random((60, 364)) < share_of_days)
    rows = pd.DataFrame({"id": items, "timestamp": pd.to_datetime(START_S + 86_400 * days, unit="s"), "units": 5})
    options = {"step": "1d", "agg": "sum", "fill": "zero", "end": "2026-01-05", "horizon": 28}
    totals = transform(rows, "forecast", device=device, **options).groupby("id")["units_forecast"].sum()
    assert totals.median() == pytest.approx(28 * 5 * share_of_days, rel=0.2)


def test_sales_rows_give_each_item_its_daily_rate_from_one_day_on(device):
    sold = {
        "often": pd.date_range("2025-01-01", "2025-09-30", freq="3D"),
        "old": pd.date_range("2025-01-01", "2025-01-09"),
    }
    rows = pd.concat(pd.DataFrame({"id": item, "timestamp": days, "units": 6}) for item, days in sold.items())
    options = {"step": "1d", "agg": "sum", "fill": "zero", "end": "2025-10-01", "horizon": 28}
    items = transform(rows, "forecast", device=device, **options).groupby("id")
    assert set(items["timestamp"].min()) == {pd.Timestamp("2025-10-01", tz="UTC")}
    assert items["units_forecast"].sum().to_dict() == pytest.approx({"often": 56, "old": 0}, abs=6)


def test_tail_and_since_select_among_future_rows(device):
    whole = forecast(daily_cycle(100), device)
    for query in ("tail=3", f"since={START_S + 3600 * 121}"):
        np.testing.assert_array_equal(forecast(daily_cycle(100), device, query), [column[-3:] for column in whole])


@pytest.mark.parametrize(
    ("query", "mention"),
    [
        ("horizon=0", "horizon"),
        ("quantiles=1", "quantiles"),
        ("features=diff", "features"),
        ("step=1y&horizon=900", "2249"),
    ],
)
def test_bad_options(query, mention):
    assert mention in refusal(hourly([1, 2, 3]), query, pipeline="forecast")


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{"season": 7}, {"season": 100, "horizon": 300, "fill": "zero"}, {"season": 1}, {}])
def test_both_devices_agree(options):
    frame = ragged_frame(0, ids=30, minutes=(1, 3, 5, 40, 257, 900, 12_000), columns=("x", "y"))
    assert_same(*(transform(frame, "forecast", step="1min", device=device, **options) for device in ("cuda", "cpu")))


def test_it_beats_seasonal_naive_on_electricity_load(device):
    for zone in backtest(pd.read_csv(public_file("data/pjm_load.csv")), device=device).itertuples():
        assert zone.error_ratio <= 0.9
        assert 0.7 <= zone.coverage <= 0.9
