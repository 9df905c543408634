"""Preprocessing and each model as one batch, from pinned host memory to pinned host memory, beside the CPU."""

import argparse
import time

import numpy as np
import pandas as pd

from evenstep.plan.config import load_config
from evenstep.runtime.engine import Engine
from loadtest.support.measure import median_ms, print_machine, report, require_equal
from loadtest.support.trial import Trial
from loadtest.support.workload import reference_workload

_CHRONOS_TARGETS_MS = {1: 1.5, 64: None, 256: 5, 3000: None}


def built_in(device: str) -> None:
    engine = Engine(load_config().pipelines.values(), device)
    table = reference_workload()
    for pipeline in ("anomaly", "forecast"):
        on_cpu = Trial(engine, "cpu", table, pipeline, step="1min")
        report(f"{pipeline}, 3,000 series: CPU", cpu_ms := median_ms(on_cpu, 9), "ms")
        if engine.gpu:
            on_gpu = Trial(engine, "cuda", table, pipeline, step="1min")
            require_equal(on_gpu.columns(), pd.DataFrame(on_cpu.columns()))
            report(f"{pipeline}, 3,000 series: GPU", gpu_ms := median_ms(on_gpu, 30), "ms")
            report(f"{pipeline}: GPU against CPU", cpu_ms / gpu_ms, "times", at_least=5)


def chronos(device: str, model: str) -> None:
    config = load_config().forecasting_by(model)
    on_cpu = Engine(config.pipelines.values())
    engine = Engine(config.pipelines.values(), device, owns_process=True)
    where = engine.devices_for(config.pipeline("forecast"))[-1]
    began = time.perf_counter()
    Trial(engine, where, reference_workload(1), "forecast", step="1min")()
    report("Chronos: import, load and prepare", time.perf_counter() - began, "s")
    for series, target in _CHRONOS_TARGETS_MS.items():
        table = reference_workload(series)
        ours, expected = (Trial(*place, table, "forecast", step="1min") for place in ((engine, where), (on_cpu, "cpu")))
        apart = np.abs(ours.columns()["value_forecast"] - expected.columns()["value_forecast"]).max()
        assert apart < 1e-3 * table["value"].to_numpy().std()
        ms = median_ms(ours, 50 if engine.gpu else 3)
        report(f"Chronos, {series:,} series: {where}", ms, "ms", at_most=target if engine.gpu else None)
    if engine.gpu:
        report("Chronos: GPU memory held", engine.gpu.memory.held / 1e6, "MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--model", default="amazon/chronos-bolt-tiny")
    arguments = parser.parse_args()
    print_machine()
    built_in(arguments.device)
    chronos(arguments.device, arguments.model)


if __name__ == "__main__":
    main()
