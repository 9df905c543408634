"""Checkpoints and histories for the Chronos tests. Bolt's weights come from the hub, or from EVENSTEP_TEST_BOLT."""

import functools
import os

import numpy as np
import pandas as pd
import pytest

torch = pytest.importorskip("torch")
chronos = pytest.importorskip("chronos")

BOLT = os.environ.get("EVENSTEP_TEST_BOLT", "amazon/chronos-bolt-tiny")
COLUMNS = ["value_forecast", "value_q0.1", "value_q0.9"]
_PATCHING = {"context_length": 512, "input_patch_size": 16, "input_patch_stride": 16}
_LEVELS = {"quantiles": [level / 10 for level in range(1, 10)]}
_SIZES = {"d_model": 32, "d_kv": 64, "d_ff": 64, "num_layers": 2, "num_heads": 2}


def save_with_random_weights(model, folder):
    """Of sizes that keep forecasts near the history. None is constant, which would hide a misplaced one."""
    for name, weights in model.named_parameters():
        if weights.dim() > 1:
            torch.nn.init.normal_(weights, std=0.5 * weights.shape[1] ** -0.5)
        else:
            torch.nn.init.normal_(weights, mean=float("layer_norm" in name), std=0.1)
    model.save_pretrained(folder)


def small_bolt(folder, **changes):
    from chronos.chronos_bolt import ChronosBoltModelForForecasting
    from transformers import T5Config

    settings = _PATCHING | _LEVELS | {"prediction_length": 32, "use_reg_token": True}
    torch.manual_seed(0)
    config = T5Config(
        **_SIZES | changes,
        decoder_start_token_id=0,
        chronos_config=settings,
        chronos_pipeline_class="ChronosBoltPipeline",
    )
    save_with_random_weights(ChronosBoltModelForForecasting(config), folder)


def small_chronos_2(folder, seed=0, **changes):
    """Random weights, since the real model is half a gigabyte."""
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    settings = _PATCHING | _LEVELS | {"output_patch_size": 16, "max_output_patches": 8}
    torch.manual_seed(seed)
    config = Chronos2CoreConfig(
        **_SIZES | changes,
        chronos_config=settings | {"use_reg_token": True, "use_arcsinh": True},
        chronos_pipeline_class="Chronos2Pipeline",
    )
    save_with_random_weights(Chronos2Model(config), folder)


def small_chronos_3(folder):
    settings = _PATCHING | _LEVELS | {"output_patch_size": 16, "max_output_patches": 6}
    torch.manual_seed(0)
    model = chronos.Chronos3Model(chronos.Chronos3Config(**_SIZES | {"d_kv": 8}, chronos_config=settings))
    for weights in model.parameters():
        if weights.dim() > 1:
            torch.nn.init.normal_(weights, std=0.15)
    model.save_pretrained(folder)


def write_config(folder, tables):
    """Each table is the keys of one pipeline's model."""
    (folder / "c.toml").write_text(
        "".join(f"[pipelines.{name}]\nmodel = {{ kind = 'chronos', {keys} }}\n" for name, keys in tables.items())
    )
    return folder / "c.toml"


def history(length, seed=0, gaps=0.1):
    random = np.random.default_rng(seed)
    values = 30 + 10 * np.sin(np.arange(length) / 5 + seed) + random.normal(size=length)
    values[2:-1][random.random(length - 3) < gaps] = np.nan
    return values


def promoted(days, horizon, seed=0):
    """Sales that a promotion doubles, with rows for the days to forecast."""
    random = np.random.default_rng(seed)
    promo = (random.random(days + horizon) < 0.2).astype(float)
    visits = 1e3 + 50 * random.normal(size=days + horizon)
    sales = (20 + random.normal(size=days + horizon)) * (1 + promo)
    sales[days:] = visits[days:] = np.nan
    dates = pd.date_range("2025-01-01", periods=days + horizon)
    return pd.DataFrame({"id": str(seed), "date": dates, "promo": promo, "sales": sales, "visits": visits})


@functools.cache
def stock_pipeline(name):
    return chronos.BaseChronosPipeline.from_pretrained(name)


def stock(name, values, horizon):
    context = torch.tensor(values, dtype=torch.float32)
    quantiles, _ = stock_pipeline(name).predict_quantiles([context], horizon, quantile_levels=[0.5, 0.1, 0.9])
    return quantiles[0].reshape(horizon, 3).numpy().T.clip(0 if np.nanmin(values) >= 0 else None)


def stock_with_covariates(name, frame, future, past):
    known = frame[frame.sales.notna()]
    task = {
        "target": known.sales.to_numpy(),
        "past_covariates": {column: known[column].to_numpy() for column in future + past},
        "future_covariates": {column: frame[column].to_numpy()[len(known) :] for column in future},
    }
    horizon = len(frame) - len(known)
    quantiles, _ = stock_pipeline(name).predict_quantiles([task], horizon, quantile_levels=[0.5, 0.1, 0.9])
    return quantiles[0][0].numpy().clip(0)


def deviations_apart(result, expected, values):
    return np.abs(np.array([result[column] for column in COLUMNS], float) - expected).max() / np.nanstd(values)
