import holidays
import numpy as np
import pandas as pd
import pytest

from evenstep import transform
from loadtest.support.demand import promoted_sales
from tests.support.reference import assert_same


def forecast(frame, horizon, device, **options):
    """Hide each series' last values of `y`, and forecast them from the other columns. Gives them as `truth`."""
    is_future = frame.groupby("id").cumcount(ascending=False) < horizon
    covariates = [name for name in frame if name not in ("id", "timestamp", "y")]
    if covariates:
        known = frame.assign(y=frame["y"].mask(is_future))
        result = transform(known, "forecast", future_columns=covariates, explain=True, device=device, **options)
    else:
        result = transform(frame[~is_future], "forecast", horizon=horizon, explain=True, device=device, **options)
    return result.assign(truth=frame["y"][is_future].to_numpy())


def wape(result):
    return (result["y_forecast"] - result["truth"]).abs().sum() / result["truth"].sum()


def daily(**columns):
    return pd.DataFrame({"id": "a", "timestamp": pd.date_range("2022-01-01", periods=len(columns["y"])), **columns})


def test_promotions_are_forecast_nearly_as_well_as_their_noise_allows(device):
    sales, expected = promoted_sales(items=20, days=392)
    result = forecast(sales, 28, device)
    least = wape(result.assign(y_forecast=expected[:, -28:].ravel()))
    assert wape(result) < 1.1 * least
    assert wape(forecast(sales.drop(columns="promo"), 28, device)) > 1.6 * least
    assert 0.72 < result["truth"].between(result["y_q0.1"], result["y_q0.9"]).mean() < 0.88
    assert result["y_model"].str.endswith("multiplicative; with promo").all()


@pytest.mark.parametrize("unit", [1, 1e-150, 1e150])
def test_exact_effects_are_told_apart_from_trend_season_and_each_other(device, unit):
    random = np.random.default_rng(0)
    days = np.arange(100)
    price = random.uniform(5, 9, 100)
    price[-1] = 30
    weekend_offer = (days % 7 < 2) & (random.random(100) < 0.5)
    y = days % 7 + 0.3 * days - 4 * price + 11 * weekend_offer
    frame = daily(y=y, price=price * unit, offer=weekend_offer * 1.0, copy=price * unit, fixed=3.0, day=days * 1.0)
    result = forecast(frame.drop([20, 21, 50]), 14, device)
    np.testing.assert_allclose(result["y_forecast"], result["truth"], atol=1e-6)
    assert (
        result["y_model"][0]
        == "rising trend, season 7, additive; with price, offer; no effect found for copy, fixed, day"
    )


def test_a_response_may_bend(device):
    random = np.random.default_rng(0)
    temperature = 15 + 8 * np.sin(np.arange(300) / 9) + random.normal(0, 3, 300)
    load = 500 + 2 * (temperature - 16) ** 2 + random.normal(0, 5, 300)
    assert wape(forecast(daily(y=load, temperature=temperature), 30, device)) < 0.02


def test_a_covariate_that_only_wanders_as_the_target_does_is_seldom_used(device):
    random = np.random.default_rng(0)
    walks = [daily(y=random.normal(size=200).cumsum(), x=random.normal(size=200).cumsum()) for _ in range(40)]
    result = forecast(pd.concat([walk.assign(id=n) for n, walk in enumerate(walks)], ignore_index=True), 7, device)
    assert result["y_model"].str.contains("with x").mean() <= 0.2


def test_a_covariate_may_start_late(device):
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    frame = daily(y=100 + 5 * x + random.normal(size=300), x=np.where(np.arange(300) < 150, np.nan, x))
    assert wape(forecast(frame, 20, device)) < 0.015


def shop(first_day, last_day, freq):
    """Sales that halve on public holidays, and nearly stop at Christmas."""
    times = pd.date_range(first_day, last_day, freq=freq)
    calendar = holidays.country_holidays("DE")
    factor = np.array([0.5 if day in calendar else 1.0 for day in times.date])
    factor[(times.month == 12) & (times.day == 25)] = 0.05
    noise = np.random.default_rng(0).lognormal(0, 0.03, len(times))
    usual = (200 + 10 * times.day_of_week) * (1 + times.hour // 8)
    return pd.DataFrame({"id": "a", "timestamp": times, "y": usual * factor * noise})


@pytest.mark.parametrize("first_day", ["2022-01-01", "2023-11-01"])
def test_each_holiday_has_its_effect(device, first_day):
    result = forecast(shop(first_day, "2025-01-05", "D"), 21, device, holidays="DE")
    np.testing.assert_allclose(result["y_forecast"], result["truth"], rtol=0.1, atol=10)
    assert result["y_model"][0].endswith("with holidays")


def test_a_holiday_that_was_never_seen_has_the_effect_of_the_others(device):
    result = forecast(shop("2025-03-31", "2025-05-30", "h"), 72, device, holidays="DE")
    np.testing.assert_allclose(result["y_forecast"], result["truth"], rtol=0.15)


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"holidays": "US"}, {"backtest": 3, "horizon": 9, "season": [7, 30]}])
def test_both_devices_agree(options):
    sales, _ = promoted_sales(items=12, days=900)
    random = np.random.default_rng(0)
    sales["price"] = random.uniform(1, 2, len(sales))
    sales["y"] = sales["y"] // (sales["price"] * (1 + sales["id"] * 3))
    days_left = sales.groupby("id").cumcount(ascending=False)
    sales["y"] = sales["y"].mask((days_left < 20) | (random.random(len(sales)) < 0.05) & (days_left > 20))
    sales = sales[days_left < 900 - 75 * sales["id"]]
    options = {"future_columns": ["promo", "price"], "explain": True, **options}
    on_gpu, on_cpu = (transform(sales, "forecast", device=device, **options) for device in ("cuda", "cpu"))
    assert on_gpu.pop("y_model").tolist() == on_cpu.pop("y_model").tolist()
    assert_same(*(result.drop(columns="cutoff", errors="ignore") for result in (on_gpu, on_cpu)))
