"""Requests to each family of Chronos, against the stock pipeline."""

import weakref

import holidays
import numpy as np
import pandas as pd
import pytest

from evenstep import transform
from evenstep.errors import InvalidInputError
from loadtest.support.service import Service
from tests.models.chronos_checkpoints import (
    BOLT,
    COLUMNS,
    deviations_apart,
    history,
    promoted,
    small_chronos_2,
    small_chronos_3,
    stock,
    stock_with_covariates,
    write_config,
)
from tests.models.loading import first_output, forecast_call, load, spec_for
from tests.support.calls import floats, only, refusal, run, series

pytestmark = pytest.mark.filterwarnings("ignore:We recommend keeping prediction length")


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chronos")
    small_chronos_2(folder / "two")
    small_chronos_3(folder / "three")
    return write_config(folder, {"bolt": f"name = '{BOLT}'", "two": "name = 'two'", "three": "name = 'three'"})


@pytest.mark.parametrize(("pipeline", "horizon"), [("bolt", 24), ("bolt", 150), ("two", 24), ("two", 100)])
def test_a_ragged_gappy_batch_equals_the_stock_pipeline_on_each_series_alone(config, device, pipeline, horizon):
    lengths = [5, 2500, 64, 333, 65, *[40] * (30 if horizon == 24 else 0)]
    histories = {str(seed): history(length, seed) for seed, length in enumerate(lengths)}
    body = {
        "series": [series([None] * 9, id="empty"), *(series(values, id=name) for name, values in histories.items())]
    }
    results = run(body, f"step=1min&horizon={horizon}", pipeline=pipeline, config=config, device=device)
    assert results["empty"]["value_forecast"] == [None] * horizon
    for name, values in histories.items():
        expected = stock(BOLT if pipeline == "bolt" else str(config.parent / "two"), values, horizon)
        assert deviations_apart(results[name], expected, values) < 1e-3, name


def test_under_fill_zero_an_empty_cell_is_a_zero(config, device):
    days = np.arange(0, 271, 9)
    body = series([5] * len(days), (86_400 * days).tolist())
    result = only(body, "step=1d&fill=zero&horizon=28", pipeline="bolt", config=config, device=device)
    values = 5.0 * (np.arange(271) % 9 == 0)
    assert deviations_apart(result, stock(BOLT, values, 28), values) < 1e-3
    assert sum(result["value_forecast"]) < 20  # 15 would be sold


@pytest.mark.parametrize("pipeline", ["bolt", "two"])
def test_a_partly_covered_cell_is_a_gap(config, device, pipeline):
    values = history(24 * 60 + 3, gaps=0)
    body = series(values, (3600 * np.arange(len(values))).tolist())
    result = only(body, "step=1d&agg=sum", pipeline=pipeline, config=config, device=device)
    days = np.append(values[:-3].reshape(-1, 24).sum(axis=1), np.nan)
    expected = stock(BOLT if pipeline == "bolt" else str(config.parent / "two"), days, 24)
    assert deviations_apart(result, expected, days) < 1e-3


@pytest.mark.parametrize("last", ["2025-03-29 12:00", "2025-04-02 12:00", "2025-10-25 12:00", "2025-10-29 12:00"])
def test_the_network_sees_cells_by_the_wall_clock(config, device, last):
    times = pd.date_range(end=pd.Timestamp(last, tz="UTC") + pd.Timedelta("24h"), periods=324, freq="h")
    wall = times.tz_convert("Europe/Berlin").tz_localize(None).as_unit("s").asi8 // 3600
    values = 30 + 10 * np.sin(wall * np.pi / 12)
    body = series(values[:300], times[:300].as_unit("s").asi8.tolist())
    result = only(body, "tz=Europe/Berlin", pipeline="bolt", config=config, device=device)
    context = pd.Series(values[:300]).groupby(wall[:300]).last().reindex(np.arange(-299, 1) + wall[299]).to_numpy()
    assert deviations_apart(result, stock(BOLT, context, 25)[:, wall[300:] - wall[299] - 1], values) < 1e-3


def test_one_or_two_readings_have_a_forecast(config, device):
    body = {"series": [series([4], id="one"), series([4, 6], id="two")]}
    results = run(body, "step=1min", pipeline="bolt", config=config, device=device)
    assert results["one"]["value_forecast"] == [4] * 24
    assert deviations_apart(results["two"], stock(BOLT, [4, 6], 24), [4, 6]) < 1e-3


def test_more_series_than_one_pass_takes(config, device):
    body = {"series": [series(history(20, seed % 3), id=str(seed)) for seed in range(1100)]}
    results = run(body, "step=1min", pipeline="bolt", config=config, device=device)
    for seed in (0, 1, 1023, 1024, 1099):
        assert deviations_apart(results[str(seed)], stock(BOLT, history(20, seed % 3), 24), history(20)) < 1e-3


def test_a_large_level_costs_no_accuracy_and_columns_stay_apart(config, device):
    values = history(300)
    body = series({"value": (4e12 + values).tolist(), "flat": [7.1] * 300})
    result = only(body, "step=1min&tail=5", pipeline="bolt", config=config, device=device)
    shifted = {column: floats(result[column]) - 4e12 for column in COLUMNS}
    assert deviations_apart(shifted, stock(BOLT, values, 24)[:, -5:], values) < 1e-3
    assert result["flat_q0.9"] == [7.1] * 5


def test_what_the_model_cannot_give_is_refused(config, device):
    request = {"config": config, "device": device}
    assert "0.05" in refusal(series([1, 2, 3]), "quantiles=0.05,0.9", pipeline="bolt", **request)
    assert "128" in refusal(series([1, 2, 3]), "horizon=129", pipeline="two", **request)


def test_a_folder_is_read_anew_and_the_loaded_model_keeps_its_weights(tmp_path):
    small_chronos_2(tmp_path / "served")
    small_chronos_2(tmp_path / "next", seed=1)
    spec = spec_for(tmp_path, "chronos", name="served")
    assert [path.name for path in spec.files()] == ["config.json", "model.safetensors"]
    request = history(50, gaps=0), forecast_call(spec)
    old = load(tmp_path, "chronos", name="served")
    before = first_output(old, *request)
    (tmp_path / "served/model.safetensors").write_bytes((tmp_path / "next/model.safetensors").read_bytes())
    assert first_output(old, *request) == before != first_output(load(tmp_path, "chronos", name="served"), *request)
    reference = weakref.ref(old)
    del old
    assert reference() is None


def test_the_model_flag_serves_forecasts(device):
    with Service(device=device, front_ends=1, model=BOLT) as service:
        reply = service.client.post(
            "/v1/pipelines/forecast?step=1min", json=series([None if v != v else v for v in history(333)])
        )
        assert (
            deviations_apart(reply.json()["series"][0]["columns"], stock(BOLT, history(333), 24), history(333)) < 1e-3
        )
        assert service.client.post("/v1/pipelines/forecast?quantiles=0.99", json=series([1, 2, 3])).status_code == 422
        if device == "cuda":
            metrics = service.metrics()
            assert metrics("transfers_total", direction="h2d") == metrics("transfers_total", direction="d2h") == 1
            assert metrics("gpu_memory_high_water_bytes") >= metrics("gpu_memory_used_bytes") > 30e6  # the weights


@pytest.mark.parametrize("pipeline", ["two", "three"])
def test_covariates_and_holidays_reach_the_network_as_in_the_stock_pipeline(config, device, pipeline):
    frames = [promoted(100, 7), promoted(350, 30, seed=1), promoted(41, 16, seed=2)]
    options = {"future_columns": "promo", "past_columns": "visits", "holidays": "US", "explain": True}
    result = transform(pd.concat(frames), pipeline, config=config, device=device, **options)
    assert list(result.columns[2:]) == ["sales_forecast", "sales_q0.1", "sales_q0.9", "sales_model"]
    assert set(result.sales_model) == {f"Chronos-{2 if pipeline == 'two' else 3}, with promo, visits, holidays"}
    for frame in frames:
        frame["holiday"] = [float(day in holidays.US()) for day in frame.date]
        expected = stock_with_covariates(config.parent / pipeline, frame, ["promo", "holiday"], ["visits"])
        np.testing.assert_allclose(result[result.id == frame.id[0]].iloc[:, 2:5], expected, atol=2e-3)


def test_future_covariates_follow_the_wall_clock(config, device):
    times = pd.date_range("2025-03-20", "2025-03-30 12:00", freq="h", tz="Europe/Berlin")
    frame = promoted(len(times) - 20, 20).assign(date=times).drop(columns="visits")
    result = transform(frame, "two", config=config, device=device, future_columns="promo")
    by_wall = frame.set_index(times.tz_localize(None)).drop(columns="date").asfreq("h")
    expected = stock_with_covariates(config.parent / "two", by_wall, ["promo"], [])
    np.testing.assert_allclose(result.iloc[:, 2:], expected[by_wall.promo[-21:].notna()], atol=2e-3)


def test_chronos_3_equals_its_stock_pipeline_on_each_series_alone(config, device):
    histories = {"long": history(700), "short": history(30, 1), "floored": (history(90, 2) - 30).clip(0)}
    histories["negative"] = history(60, 3) - 35
    body = {"series": [series(values, id=name) for name, values in histories.items()]}
    results = run(body, "step=1min&horizon=10", pipeline="three", config=config, device=device)
    for name, values in histories.items():
        assert deviations_apart(results[name], stock(str(config.parent / "three"), values, 10), values) < 1e-3, name


def test_only_a_series_that_was_negative_is_forecast_below_zero(config, device):
    falling = np.linspace(100, 1, 60)
    body = {"series": [series(falling, id="stock"), series(falling - 2, id="balance")]}
    results = run(body, "step=1min", pipeline="bolt", config=config, device=device)
    assert min(results["stock"]["value_q0.1"]) == 0
    assert min(results["balance"]["value_q0.1"]) < -2


@pytest.mark.parametrize("option", [{"future_columns": "promo"}, {"past_columns": "promo"}, {"holidays": "US"}])
def test_bolt_refuses_covariates_and_names_a_model_that_takes_them(config, device, option):
    with pytest.raises(InvalidInputError, match="amazon/chronos-2") as caught:
        transform(promoted(50, 5 if "future_columns" in option else 0), "bolt", config=config, device=device, **option)
    assert (caught.value.code, caught.value.option) == ("inapplicable_option", *option)


def test_angles_are_refused(config):
    assert "built-in" in refusal(series([350, 10]), "agg=circular_mean", pipeline="bolt", config=config)


@pytest.mark.parametrize(("pipeline", "covariates"), [("bolt", {}), ("two", {"future_columns": "promo"})])
def test_each_window_of_a_back_test_equals_a_request_that_ended_there(config, device, pipeline, covariates):
    frame = promoted(90, 0)
    request = {"config": config, "device": device, "value_columns": "sales", "horizon": 9} | covariates
    windows = transform(frame, pipeline, backtest=3, **request).groupby("cutoff")
    assert len(windows) == 3
    for cutoff, window in windows:
        seen = frame.date <= cutoff.tz_localize(None)
        alone = transform(
            frame.assign(sales=frame.sales.where(seen)) if covariates else frame[seen], pipeline, **request
        )
        np.testing.assert_allclose(window[alone.columns[2:]], alone.iloc[:, 2:], atol=2e-3)
