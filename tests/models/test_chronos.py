"""Against the stock pipeline. The weights come from the hub, or from the folder in EVENSTEP_TEST_BOLT."""

import os
import weakref

import holidays
import numpy as np
import pandas as pd
import pytest

from evenstep import transform
from evenstep.errors import InvalidInputError
from loadtest.support.service import Service
from tests.models.loading import first_output, forecast_call, load, spec_for
from tests.support.calls import floats, only, refusal, run, series

torch = pytest.importorskip("torch")
chronos = pytest.importorskip("chronos")
pytestmark = pytest.mark.filterwarnings("ignore:We recommend keeping prediction length")

BOLT = os.environ.get("EVENSTEP_TEST_BOLT", "amazon/chronos-bolt-tiny")
COLUMNS = ["value_forecast", "value_q0.1", "value_q0.9"]


def small_chronos_2(folder, seed=0):
    """Random weights: what is tested is the feeding, and the real model is half a gigabyte."""
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    settings = {"context_length": 512, "input_patch_size": 16, "input_patch_stride": 16, "output_patch_size": 16}
    settings |= {"quantiles": [level / 10 for level in range(1, 10)], "use_reg_token": True, "use_arcsinh": False}
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 2, "initializer_factor": 0.5}
    torch.manual_seed(seed)
    config = Chronos2CoreConfig(
        **sizes, chronos_config=settings | {"max_output_patches": 8}, chronos_pipeline_class="Chronos2Pipeline"
    )
    Chronos2Model(config).save_pretrained(folder)


def small_chronos_3(folder):
    settings = {"context_length": 512, "input_patch_size": 16, "input_patch_stride": 16, "output_patch_size": 16}
    settings |= {"quantiles": [level / 10 for level in range(1, 10)], "max_output_patches": 6}
    torch.manual_seed(0)
    config = chronos.Chronos3Config(d_model=32, d_kv=8, d_ff=64, num_layers=2, num_heads=2, chronos_config=settings)
    model = chronos.Chronos3Model(config)
    for weights in model.parameters():
        if weights.dim() > 1:
            torch.nn.init.normal_(weights, std=0.15)
    model.save_pretrained(folder)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chronos")
    small_chronos_2(folder / "two")
    small_chronos_3(folder / "three")
    tables = {"bolt": f"name = '{BOLT}'", "two": "name = 'two'", "three": "name = 'three'"}
    tables |= {precision: f"name = '{BOLT}', precision = '{precision}'" for precision in ("tf32", "bfloat16")}
    (folder / "c.toml").write_text(
        "".join(f"[pipelines.{k}]\nmodel = {{ kind = 'chronos', {v} }}\n" for k, v in tables.items())
    )
    return folder / "c.toml"


def history(length, seed=0, gaps=0.1):
    random = np.random.default_rng(seed)
    values = 30 + 10 * np.sin(np.arange(length) / 5 + seed) + random.normal(size=length)
    values[2:-1][random.random(length - 3) < gaps] = np.nan
    return values


def stock(name, values, horizon):
    context = torch.tensor(values, dtype=torch.float32)
    pipeline = stock.loaded.get(name) or stock.loaded.setdefault(
        name, chronos.BaseChronosPipeline.from_pretrained(name)
    )
    quantiles, _ = pipeline.predict_quantiles([context], prediction_length=horizon, quantile_levels=[0.5, 0.1, 0.9])
    return quantiles[0].reshape(horizon, 3).numpy().T.clip(0 if np.nanmin(values) >= 0 else None)


stock.loaded = {}


def deviations_apart(result, expected, values):
    return np.abs(np.array([result[column] for column in COLUMNS], float) - expected).max() / np.nanstd(values)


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


@pytest.mark.parametrize(("precision", "tolerance"), [("tf32", 0.01), ("bfloat16", 0.15)])
def test_lower_precision_is_close(config, device, precision, tolerance):
    result = only(series(history(300)), "step=1min", pipeline=precision, config=config, device=device)
    assert deviations_apart(result, stock(BOLT, history(300), 24), history(300)) < tolerance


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


def promoted(days, horizon, seed=0):
    """Sales that a promotion doubles, with rows for the days to forecast."""
    random = np.random.default_rng(seed)
    promo = (random.random(days + horizon) < 0.2).astype(float)
    visits = 1e3 + 50 * random.normal(size=days + horizon)
    sales = (20 + random.normal(size=days + horizon)) * (1 + promo)
    sales[days:] = visits[days:] = np.nan
    dates = pd.date_range("2025-01-01", periods=days + horizon)
    return pd.DataFrame({"id": str(seed), "date": dates, "promo": promo, "sales": sales, "visits": visits})


def stock_with_covariates(folder, frame, future, past, **settings):
    known = frame[frame.sales.notna()]
    task = {
        "target": known.sales.to_numpy(),
        "past_covariates": {name: known[name].to_numpy() for name in future + past},
    }
    task["future_covariates"] = {name: frame[name].to_numpy()[len(known) :] for name in future}
    pipeline = chronos.BaseChronosPipeline.from_pretrained(folder)
    horizon = len(frame) - len(known)
    quantiles, _ = pipeline.predict_quantiles([task], horizon, quantile_levels=[0.5, 0.1, 0.9], **settings)
    return quantiles[0][0].numpy().clip(0)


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
        transform(promoted(50, 5), "bolt", config=config, device=device, **option)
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
