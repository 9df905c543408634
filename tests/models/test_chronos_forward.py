"""Our own forward passes: which checkpoints they take, their precision, and their kernels and graphs."""

import logging
import os
import sys

import numpy as np
import pandas as pd
import pytest

from evenstep import transform
from evenstep.runtime.engine import Engine
from tests.models.chronos_checkpoints import (
    BOLT,
    deviations_apart,
    history,
    promoted,
    small_bolt,
    small_chronos_2,
    stock,
    stock_with_covariates,
    torch,
    write_config,
)
from tests.support.calls import only, run, series
from tests.support.nvrtc import compile_to_ptx

PRECISIONS = {"float32": 1e-4, "tf32": 1e-4, "float16": 0.02, "bfloat16": 0.15}
COVARIATES = {"future_columns": "promo", "past_columns": "visits"}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chronos")
    small_bolt(folder / "bolt", d_model=40, num_heads=3, num_decoder_layers=1)
    small_bolt(folder / "gated", feed_forward_proj="gated-gelu")
    small_chronos_2(folder / "two")
    small_chronos_2(folder / "narrow", d_kv=8)
    tables = {name: f"name = '{name}'" for name in ("bolt", "gated", "two", "narrow")}
    tables |= {f"two_{precision}": f"name = 'two', precision = '{precision}'" for precision in PRECISIONS}
    tables |= {f"bolt_{precision}": f"name = '{BOLT}', precision = '{precision}'" for precision in PRECISIONS}
    return write_config(folder, tables)


@pytest.mark.parametrize(
    ("pipeline", "cause"), [("bolt", None), ("two", None), ("gated", "is_gated_act"), ("narrow", "d_kv")]
)
def test_only_an_unusual_checkpoint_runs_the_stock_network_and_the_log_says_why(
    config, tmp_path, device, pipeline, cause, caplog
):
    unloaded = write_config(tmp_path, {pipeline: f"name = '{config.parent / pipeline}'"})
    histories = {str(length): history(length, length) for length in (5, 100, 700)}
    body = {"series": [series(values, id=name) for name, values in histories.items()]}
    with caplog.at_level(logging.INFO, "evenstep"):
        results = run(body, "step=1min", pipeline=pipeline, config=unloaded, device=device)
    assert [cause in record.cause for record in caplog.records if "stock" in record.msg] == ([True] if cause else [])
    for name, values in histories.items():
        assert deviations_apart(results[name], stock(str(config.parent / pipeline), values, 24), values) < 1e-4


@pytest.mark.parametrize("pipeline", ["narrow", *(f"two_{precision}" for precision in PRECISIONS)])
def test_covariates_at_each_precision(config, device, pipeline):
    frame = promoted(300, 20)
    result = transform(frame, pipeline, config=config, device=device, **COVARIATES)
    name, _, precision = pipeline.partition("_")
    expected = stock_with_covariates(config.parent / name, frame, ["promo"], ["visits"])
    np.testing.assert_allclose(result.iloc[:, 2:], expected, atol=PRECISIONS.get(precision, 1e-4) * frame.sales.std())


@pytest.mark.parametrize(("precision", "tolerance"), PRECISIONS.items())
def test_bolt_at_each_precision(config, device, precision, tolerance):
    spike = np.where(np.arange(2048) == 2000, 1e6, 1.0)  # the largest value that standardising can give
    for values in (history(300), spike):
        result = only(series(values), "step=1min", pipeline=f"bolt_{precision}", config=config, device=device)
        assert deviations_apart(result, stock(BOLT, values, 24), values) < tolerance


@pytest.mark.parametrize(("pipeline", "options"), [("bolt", {"value_columns": "sales"}), ("two", COVARIATES)])
def test_a_forecast_does_not_depend_on_the_rest_of_its_batch(config, device, pipeline, options):
    def forecast(*frames):
        result = transform(pd.concat(frames), pipeline, config=config, device=device, **options)
        return result[result.id == "0"].iloc[:, 2:]

    mine = promoted(100, 10)
    others = [promoted(20 + 37 * seed, 10, seed) for seed in range(1, 12)]
    others[0].loc[:5, "sales"] = 1e30
    others[1]["visits"] = np.nan
    others[2].loc[10:100, ["sales", "visits"]] = np.nan
    others[3]["promo"] = np.where(others[3].sales.isna(), 1e30, 0)
    alone = forecast(mine)
    # The later batches also find what the earlier ones left in a graph's input.
    for batch in ([*others, mine], [others[0], mine, *others[1:]], [mine, others[4]]):
        np.testing.assert_allclose(forecast(*batch), alone, atol=2e-5 * mine.sales.std())


@pytest.mark.skipif("EVENSTEP_TEST_CHRONOS_2" not in os.environ, reason="set it to amazon/chronos-2, or a folder")
def test_the_published_chronos_2_equals_its_stock_pipeline(device):
    name = os.environ["EVENSTEP_TEST_CHRONOS_2"]
    for frame in (promoted(60, 7), promoted(700, 40)):
        result = transform(frame, "forecast", model=name, device=device, **COVARIATES)
        expected = stock_with_covariates(name, frame, ["promo"], ["visits"])
        np.testing.assert_allclose(result.iloc[:, 2:], expected, atol=1e-4 * frame.sales.std())
    for values in (history(5), history(333), history(9000)):
        frame = pd.DataFrame({"timestamp": 60 * np.arange(len(values)), "value": values})
        result = transform(frame, "forecast", model=name, device=device, step="1min")
        assert deviations_apart(result, stock(name, values, 24), values) < 1e-4


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC ships for Linux only")
@pytest.mark.parametrize(("architecture", "split"), [("sm_75", True), ("sm_90", False)])
def test_nvrtc_compiles_the_fused_layers(architecture, split):
    from evenstep.models.chronos.fused_layers import OPTIONS, source

    ptx = compile_to_ptx(source(split), OPTIONS, architecture)
    assert ".entry attend" in ptx
    assert ".local" not in ptx, "an array has left the registers"


def test_weights_that_could_overflow_float16_are_left_to_the_stock_network():
    from evenstep.models.chronos.fused_layers import FusedLayers
    from evenstep.models.chronos.layers import UnknownNetworkError

    layers = FusedLayers(torch.device("cpu"), None, split=True)
    weights = torch.randn(8, 256, generator=torch.Generator().manual_seed(0))
    for scale in (1e-6, 100):
        halves, unit = layers.matrix(scale * weights)
        near, rest, _ = halves.T.double().chunk(3, dim=1)
        np.testing.assert_allclose(unit * (near + rest), scale * weights, rtol=0, atol=1e-6 * scale)
    with pytest.raises(UnknownNetworkError, match="overflow"):
        layers.matrix(300 * weights)


@pytest.fixture
def graph_calls(monkeypatch):
    calls = []

    def count(name, method):
        monkeypatch.setattr(torch.cuda.CUDAGraph, name, lambda *a, **k: (calls.append(name), method(*a, **k))[1])

    for name in ("capture_begin", "replay"):
        count(name, getattr(torch.cuda.CUDAGraph, name))
    return calls


@pytest.mark.gpu
def test_chronos_2_keeps_a_graph_for_each_shape_up_to_a_limit(tmp_path, graph_calls, monkeypatch):
    monkeypatch.setattr("evenstep.models.chronos.cuda_graphs._MOST_GRAPHS", 2)
    small_chronos_2(tmp_path)
    new = ["capture_begin", "replay"]
    for days, horizon, calls in [
        (100, 7, new),
        (120, 16, ["replay"]),
        (100, 17, new),
        (300, 7, []),
        (99, 3, ["replay"]),
    ]:
        graph_calls.clear()
        frame = promoted(days, horizon, seed=days)
        result = transform(frame, "forecast", model=str(tmp_path), device="cuda", **COVARIATES)
        assert graph_calls == calls
        expected = stock_with_covariates(tmp_path, frame, ["promo"], ["visits"])
        np.testing.assert_allclose(result.iloc[:, 2:], expected, atol=1e-4 * frame.sales.std())


@pytest.mark.gpu
def test_graphs_survive_those_of_another_model_on_the_same_stream():
    from evenstep.models.chronos.cuda_graphs import CudaGraphs, Shape
    from evenstep.models.torch.context import TorchContext

    gpu = Engine([], "cuda").gpu
    with gpu.current(), TorchContext(gpu.device).running():
        rows, weights = torch.randn(2, 16, 2**16, device="cuda")  # cuBLAS sums so long a product in its workspace
        sizes = {"sizes": [16], "most_cells": 2**20, "usual": [Shape((2**16,))], "tf32": False}
        models = [CudaGraphs(TorchContext(gpu.device), gpu.memory, lambda x: x @ weights.T, **sizes) for _ in range(2)]
        results = [model(rows).cpu() for model in models]
        del models[0]
        torch.cuda.empty_cache()
        assert torch.equal(models[0](rows).cpu(), results[1])
