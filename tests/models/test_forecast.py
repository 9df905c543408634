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


def test_equal_series_get_equal_forecasts_to_the_last_digit(device):
    body = {"series": [hourly(daily_cycle(400), str(number)) for number in range(100)]}
    results = run(body, pipeline="forecast", device=device).values()
    assert len({tuple(result["value_q0.9"]) for result in results}) == 1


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


def yearly(values, device, **options):
    frame = pd.DataFrame({"timestamp": pd.date_range("2000", periods=len(values), freq="YS"), "x": values})
    result = transform(frame, "forecast", device=device, **options)
    return [result[name].to_numpy() for name in ("x_forecast", "x_q0.1", "x_q0.9")]


@pytest.mark.parametrize("rate", [1.2, 1.1, 2.0, 0.8])
def test_exact_growth_is_continued_inside_its_band(device, rate):
    values = 100 * rate ** np.arange(44)
    point, low, high = yearly(values[:20], device)
    np.testing.assert_allclose(point, values[20:], rtol=1e-9)
    assert ((low < values[20:]) & (values[20:] < high)).all()


def test_noisy_growth_is_continued_but_does_not_compound_for_ever(device):
    values = 100 * 1.15 ** np.arange(26) * np.random.default_rng(0).lognormal(0, 0.02, 26)
    point, _, _ = yearly(values[:20], device, horizon=200)
    np.testing.assert_allclose(point[:6], values[20:], rtol=0.08)
    assert point[-1] < 10 * point[59]


def test_a_season_grows_with_the_level(device):
    hours = np.arange(168)
    values = (50 + hours) * (1 + 0.5 * np.sin(hours * np.pi / 12)) * np.random.default_rng(0).lognormal(0, 0.01, 168)
    np.testing.assert_allclose(forecast(values[:144], device)[0], values[144:], rtol=0.08)


def test_a_falling_positive_series_levels_off_above_zero(device):
    values = 9000 * 0.86 ** np.arange(21) * np.random.default_rng(0).lognormal(0, 0.02, 21)
    point, low, high = yearly(values[:15], device, horizon=6)
    np.testing.assert_allclose(point, values[15:], rtol=0.2)
    assert ((low > 0) & (low < point) & (point < high)).all()

    point, low, high = yearly([8000.0, 7400, 6100, 5200, 3900, 2900, 2100, 1540, 1334, 1189], device, horizon=3)
    assert ((point > 400) & (point < 1189) & (low < point) & (point < high)).all()


@pytest.mark.parametrize(
    "values",
    [
        [3, 2, 1],
        [900, 700, 520, 350, 200, 90, 30],
        [5] + [0] * 40,
        [7] * 30 + [8],
        list(range(40)),
        [1e15, 1e15 + 1] * 9,
        [1e300, 3e300, 2e300, 5e300],
        [1e-300, 3e-300, 2e-300, 5e-300],
    ],
)
def test_only_a_constant_has_an_empty_band(device, values):
    point, low, high = yearly(np.array(values, float), device)
    assert ((low >= 0) & (low <= point) & (point < high) & (high < np.inf)).all()


def test_noise_is_not_taken_for_a_season(device):
    noise = np.random.default_rng(0).normal(100, 10, (40, 72))
    body = {"series": [hourly(values, str(number)) for number, values in enumerate(noise)]}
    results = run(body, pipeline="forecast", device=device).values()
    assert np.mean([np.std(result["value_forecast"]) for result in results]) < 2.5  # each hour's mean would vary by 5.8


@pytest.mark.parametrize("wild", [0, 5000])
@pytest.mark.parametrize("cell", [100, -26, -3, -1])
def test_one_wild_reading_neither_comes_back_nor_widens_the_band(device, cell, wild):
    values = daily_cycle(240)
    clean = forecast(values, device)
    values[cell] = wild
    np.testing.assert_allclose(forecast(values, device), clean, atol=3)


def test_a_yearly_peak_that_slips_by_a_week_is_no_spike(device):
    values = np.random.default_rng(0).normal(100, 2, 130)
    values[[46, 99]] = 400
    assert forecast(values, device, "season=52")[0][20:22].min() > 125


def test_a_jump_that_ends_a_wandering_series_is_its_new_level(device):
    values = 100 + np.random.default_rng(0).normal(size=200).cumsum()
    values[-1] += 30
    assert forecast(values, device, "season=1")[0][0] > values[-1] - 10


def test_a_few_scattered_readings_are_not_taken_for_a_trend(device):
    point, _, _ = yearly([5.0, 7, 6], device)
    assert ((point > 5.5) & (point < 6.5)).all()


def test_the_band_of_a_few_readings_is_wide_but_of_use(device):
    truths = np.random.default_rng(0).normal(100, 15, (200, 9))
    body = {"series": [hourly(truth[:5], str(number)) for number, truth in enumerate(truths)]}
    results = run(body, "horizon=4", pipeline="forecast", device=device).values()
    _, low, high = np.array([list(result.values())[2:] for result in results]).swapaxes(0, 1)
    assert 0.75 < ((low < truths[:, 5:]) & (truths[:, 5:] < high)).mean() < 0.93


def weekly_cycle(times):
    return np.where(times.day_of_week < 5, 100.0, 70.0) + 10 * (times.hour // 6)


@pytest.mark.parametrize("options", [{}, {"season": [24, 168]}])
def test_hourly_data_has_a_day_and_a_week_across_a_clock_change(device, options):
    times = pd.date_range("2025-03-03", periods=6 * 168, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame({"timestamp": times, "x": weekly_cycle(times)})
    history = frame[:-168].drop(range(300, 330))
    result = transform(history, "forecast", tz="Europe/Berlin", horizon=168, explain=True, device=device, **options)
    np.testing.assert_allclose(result["x_forecast"], frame["x"][-168:], atol=1e-6)
    assert set(result["x_model"]) == {"no trend, seasons 24 and 168, additive"}


def test_two_seasons_need_not_divide_each_other(device):
    hours = np.arange(330)
    values = 50 + hours % 5 * 3.0 + (hours % 12 < 4) * 10.0
    np.testing.assert_allclose(forecast(values[:306], device, "season=5,12")[0], values[306:], atol=0.1)


def test_a_forecast_after_a_long_silence_is_the_end_of_a_longer_one(device):
    values = daily_cycle(200) + 0.1 * np.arange(200)
    late = forecast([*values, *[None] * 100], device)
    np.testing.assert_allclose(late, forecast(values, device, "horizon=124&tail=24"), rtol=1e-9)


@pytest.mark.parametrize(
    ("directions", "error"),
    [
        (lambda t: np.random.default_rng(0).normal(0, 10, len(t)), 35),
        (lambda t: 40 * np.sin(t * np.pi / 12), 1e-6),
        (lambda t: 7.0 * t, 1e-6),
        (lambda t: np.where(t % 24 < 12, 300.0, 50.0), 1e-6),
    ],
)
def test_a_direction_is_forecast_across_north(device, directions, error):
    values = directions(np.arange(224)) % 360
    columns = np.array(forecast(values[:200], device, "agg=circular_mean"))
    assert ((columns >= 0) & (columns < 360)).all()
    assert np.abs((columns - values[200:] + 180) % 360 - 180)[0].max() < error
    assert ((columns[2] - columns[1]) % 360 < 40).all()


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([4, 5], "last reading repeated"),
        ([4] * 9, "constant"),
        ([None] * 3, None),
        (50 - 0.5 * np.arange(30), "falling trend, no season, additive"),
        (1.05 ** np.arange(60) * (2 + np.arange(60) % 24), "rising trend, season 24, multiplicative"),
        ([0, 0, 3, 0, 0, 0, 1, 0, 4, 0, 0, 0, 0, 2] * 3, "intermittent demand, no trend, no season, additive"),
    ],
)
def test_explain_says_what_was_found(device, values, words):
    result = only(hourly(values), "step=1h&explain=true", pipeline="forecast", device=device)
    assert result["value_model"] == [words] * 24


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
    frame.loc[::97, "y"] *= 50
    assert_same(*(transform(frame, "forecast", step="1min", device=device, **options) for device in ("cuda", "cpu")))


def test_it_beats_seasonal_naive_on_electricity_load(device):
    for zone in backtest(pd.read_csv(public_file("data/pjm_load.csv")), device=device).itertuples():
        assert zone.error_ratio <= 0.74
        assert 0.72 <= zone.coverage <= 0.88


def test_the_week_improves_a_forecast_of_electricity_load(device):
    load = pd.read_csv(public_file("data/pjm_load.csv"))
    both, daily = (backtest(load, 1344, 168, device=device, **options) for options in ({}, {"season": 24}))
    assert both["error_ratio"].mean() < daily["error_ratio"].mean()
