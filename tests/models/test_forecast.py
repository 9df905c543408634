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


def test_too_little_data_gives_nulls_and_leaves_neighbours_alone(device):
    good = hourly(daily_cycle(100), "good")
    body = {"series": [hourly([1], "one"), hourly([1, None, None, 2], "two"), good, hourly([None] * 9, "none")]}
    results = run(body, "step=1h", pipeline="forecast", device=device)
    assert results.pop("good") == only(good, pipeline="forecast", device=device)
    assert all(result[column] == [None] * 24 for result in results.values() for column in COLUMNS)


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
