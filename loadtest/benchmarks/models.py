"""Preprocessing and each model as one batch, from pinned host memory to pinned host memory.

The built-in models are timed beside the CPU, and Chronos beside its stock pipeline on the same device.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenstep.core.options import DEFAULT_HORIZON
from evenstep.plan.config import load_config
from evenstep.runtime.engine import Engine
from loadtest.support.measure import by_turns_ms, median_ms, print_machine, report, require_equal
from loadtest.support.trial import Trial
from loadtest.support.workload import MINUTES, reference_workload

_BOLT_TINY_TARGETS_MS = {"float32": {1: 0.7, 256: 2.5, 3000: 19}, "float16": {1: 0.6, 256: 1.2, 3000: 7}}
_CHRONOS_2_LONE_TARGET = 3
_MOST_DEVIATIONS = {"float32": 1e-3, "float16": 0.05}
_LEVELS = {"value_forecast": 0.5, "value_q0.1": 0.1, "value_q0.9": 0.9}


def built_in(device: str) -> None:
    engine = Engine(load_config().pipelines.values(), device)
    table = reference_workload()
    for pipeline in ("anomaly", "forecast"):
        on_cpu = Trial(engine, "cpu", table, pipeline, step="1min")
        report(f"{pipeline}, 3,000 series: CPU", cpu_ms := median_ms(on_cpu, 9), "ms")
        if engine.gpu:
            on_gpu = Trial(engine, "cuda", table, pipeline, step="1min")
            require_equal(on_gpu.columns(), pd.DataFrame(on_cpu.columns()))
            gpu_ms = median_ms(on_gpu, 30)
            report(f"{pipeline}, 3,000 series: GPU", gpu_ms, "ms", at_most=15 if pipeline == "forecast" else None)
            report(f"{pipeline}: GPU against CPU", cpu_ms / gpu_ms, "times", at_least=5)


class ChronosCase:
    """Series of the reference workload, as a table for Evenstep and ready on a grid for the stock pipeline."""

    def __init__(self, series: int, *, covariates: bool = False) -> None:
        import torch

        self.name = f"{series:,} series" + (" with 2 covariates" if covariates else "")
        self.series = series
        self.table = reference_workload(series)
        self.options = {"step": "1min"}
        frame = self.table.to_pandas()
        frame["timestamp"] = frame.timestamp.dt.floor("min")
        minutes = pd.date_range(frame.timestamp[0], periods=MINUTES + DEFAULT_HORIZON, freq="min", name="timestamp")
        grid = frame.pivot(index="id", columns="timestamp", values="value").reindex(columns=minutes)
        self.contexts = grid.to_numpy()[:, :MINUTES]
        self.stock_inputs: Any = torch.tensor(self.contexts, dtype=torch.float32)
        if covariates:
            known = dict(zip("ab", np.random.default_rng(0).normal(size=(2, *grid.shape)), strict=True))
            frame = grid.stack(future_stack=True).rename("value").reset_index()
            self.table = pa.table(frame.assign(**{name: values.ravel() for name, values in known.items()}))
            self.options["future_columns"] = "a,b"
            self.stock_inputs = [
                {
                    "target": context,
                    "past_covariates": {name: values[row, :MINUTES] for name, values in known.items()},
                    "future_covariates": {name: values[row, MINUTES:] for name, values in known.items()},
                }
                for row, context in enumerate(self.contexts)
            ]

    def stock(self, pipeline: Any) -> Callable[[], Any]:
        inputs = self.stock_inputs
        if _takes_covariates(pipeline) and not isinstance(inputs, list):
            inputs = inputs[:, None]
        return partial(pipeline.predict_quantiles, inputs, DEFAULT_HORIZON, [*_LEVELS.values()])

    def deviations_apart(self, ours: Trial, stock: Callable[[], Any]) -> float:
        """The worst cell, in deviations of its own series."""
        columns = ours.columns()
        found = np.stack([columns[name] for name in _LEVELS], axis=1).reshape(self.series, -1)
        expected = np.stack([each.numpy().ravel() for each in stock()[0]]).clip(0)
        return float((np.abs(found - expected).max(axis=1) / np.nanstd(self.contexts, axis=1)).max())


def _takes_covariates(pipeline: Any) -> bool:
    return type(pipeline).__name__ != "ChronosBoltPipeline"


def chronos(device: str, model: str, precision: str, sizes: list[int] | None) -> None:
    from chronos import BaseChronosPipeline

    print(f"\n{model} in {precision}")
    config = load_config().forecasting_by(model, precision)
    engine = Engine(config.pipelines.values(), device, owns_process=True)
    where = engine.devices_for(config.pipeline("forecast"))[-1]
    began = time.perf_counter()
    Trial(engine, where, reference_workload(1), "forecast", step="1min")()
    report("  load and prepare", time.perf_counter() - began, "s")
    if engine.gpu:
        report("  GPU memory held", engine.gpu.memory.held / 1e6, "MB")
    pipeline = BaseChronosPipeline.from_pretrained(model, device_map="cuda" if engine.gpu else "cpu")
    is_bolt = not _takes_covariates(pipeline)
    cases = [ChronosCase(series) for series in sizes or ([1, 64, 256, 3000] if is_bolt else [1, 16, 256])]
    if not is_bolt:
        cases += [ChronosCase(series, covariates=True) for series in (1, 16)]
    targets_ms = _BOLT_TINY_TARGETS_MS[precision] if engine.gpu and model.rstrip("/").endswith("bolt-tiny") else {}
    for case in cases:
        ours = Trial(engine, where, case.table, "forecast", **case.options)
        stock = case.stock(pipeline)
        apart = case.deviations_apart(ours, stock)
        assert apart < _MOST_DEVIATIONS[precision], apart
        timings = partial(median_ms, ours, *((20, 5) if engine.gpu else (1, 0))), partial(median_ms, stock, 1, 0)
        ours_ms, stock_ms = by_turns_ms(*timings, rounds=5)
        report(f"  {case.name}, {apart:.0e} deviations from stock", ours_ms, "ms", at_most=targets_ms.get(case.series))
        target = _CHRONOS_2_LONE_TARGET if engine.gpu and not is_bolt and case.series == 1 else None
        report(f"    stock in float32, {stock_ms:,.1f} ms, over that", stock_ms / ours_ms, "times", at_least=target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--model", nargs="+", default=["amazon/chronos-bolt-tiny"], help="Chronos names or folders")
    parser.add_argument("--model-precision", nargs="+", default=["float32"], choices=_MOST_DEVIATIONS)
    parser.add_argument("--series", type=int, nargs="+", help="in each batch for Chronos")
    parser.add_argument("--only-chronos", action="store_true")
    arguments = parser.parse_args()
    print_machine()
    if not arguments.only_chronos:
        built_in(arguments.device)
    for model in arguments.model:
        for precision in arguments.model_precision:
            chronos(arguments.device, model, precision, arguments.series)


if __name__ == "__main__":
    main()
