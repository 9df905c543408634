"""`evenstep bench`: each pipeline on batches of rising size, on the CPU and on the GPU."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from evenstep.cli.progress import Progress
from evenstep.core.threads import usable_cores
from evenstep.plan.config import Config, Pipeline
from evenstep.plan.samples import TRIAL_CELLS, trial_job
from evenstep.runtime.engine import Engine
from evenstep.runtime.timing import TRIAL_SERIES, Timing, crossover, time_batch
from evenstep.runtime.warm_up import blaming

_SERIES = (*TRIAL_SERIES, 4096)
_REPEATS, _ENOUGH_S = 30, 0.04
_SLOW_S = 0.1  # a device that takes this long is spared the larger batches
_GPU_PARTS = ("h2d", "launch", "preprocess", "model", "d2h")


@dataclass(frozen=True, slots=True)
class Batch:
    """Each device's milliseconds: the total, and its parts. None where the device was not run."""

    series: int
    cpu_ms: dict[str, float] | None
    gpu_ms: dict[str, float] | None


@dataclass(frozen=True, slots=True)
class Figures:
    batches: list[Batch]
    gpu_wins_from_series: int | None


def bench(config: Config, device: str, *, as_json: bool) -> None:
    figures = {}
    with Progress() as progress:
        progress.stage("starting")
        engine = Engine(config, device)
        for name, pipeline in config.pipelines.items():
            progress.stage(name)
            with blaming(pipeline):
                figures[name] = measure(engine, pipeline)
    cores, gpu = usable_cores(), _gpu_name(device) if engine.gpu else None
    if as_json:
        pipelines = {name: asdict(each) for name, each in figures.items()}
        print(json.dumps({"cores": cores, "gpu": gpu, "cells_per_series": TRIAL_CELLS, "pipelines": pipelines}))
        return
    print(f"{cores} core{'s' * (cores > 1)}, {gpu or 'no GPU'}. Milliseconds a batch; {TRIAL_CELLS} cells a series.")
    if gpu is None:
        why = "" if device == "cpu" else "; --device cuda says why no GPU can be used"
        print(f"These are the CPU's figures alone{why}.")
    for name, each in figures.items():
        print(f"\n{name}" + (f": {verdict(each)}" if gpu else ""), *table(each), sep="\n")


def measure(engine: Engine, pipeline: Pipeline) -> Figures:
    served_on = engine.devices_for(pipeline.name)
    devices = ["cpu", "cuda"] if "cuda" in served_on else ["cpu"]
    batches: list[Batch] = []
    for series in _SERIES:
        job, timings = trial_job(pipeline, series), {}
        for device in devices:
            try:
                timings[device] = time_batch(engine, job, device, _REPEATS, _ENOUGH_S)
            except Exception as error:
                # A large batch need not fit, and a model that is served on the GPU need not run on the CPU.
                if device in served_on and not (batches and isinstance(error, MemoryError)):
                    raise
        if timings:
            batches.append(Batch(series, _milliseconds(timings.get("cpu")), _milliseconds(timings.get("cuda"))))
        if not (devices := [device for device, timing in timings.items() if timing.seconds < _SLOW_S]):
            break
    point = crossover((b.series, b.gpu_ms["total"] - b.cpu_ms["total"]) for b in batches if b.gpu_ms and b.cpu_ms)
    return Figures(batches, None if math.isinf(point) else max(1, math.ceil(point)))


def _milliseconds(timing: Timing | None) -> dict[str, float] | None:
    if timing is None:
        return None
    launch_s = max(timing.seconds - sum(timing.stage_seconds.values()), 0.0)
    parts = {"total": timing.seconds, "launch": launch_s, **timing.stage_seconds}
    return {name: round(1e3 * seconds, 4) for name, seconds in parts.items()}


def verdict(figures: Figures) -> str:
    if (series := figures.gpu_wins_from_series) is not None:
        start = f"from about {series:,} series ({series * TRIAL_CELLS:,} cells)"
        return f"the GPU wins {start if series > 1 else 'from a single series'}"
    compared = [batch.series for batch in figures.batches if batch.cpu_ms and batch.gpu_ms]
    if compared:
        return f"the CPU wins up to the {compared[-1]:,} series compared"
    return f"its model runs on the {'CPU' if figures.batches[0].cpu_ms else 'GPU'} only"


def table(figures: Figures) -> Iterator[str]:
    on_gpu = any(batch.gpu_ms for batch in figures.batches)
    parts = _GPU_PARTS if on_gpu else ("preprocess", "model")
    rows = [["series", "CPU", *["GPU", "CPU/GPU"] * on_gpu, *parts]]
    for batch in figures.batches:
        cpu, gpu = batch.cpu_ms or {}, batch.gpu_ms or {}
        row = [f"{batch.series:,}", _shown(cpu.get("total"))]
        if on_gpu:
            row += _shown(gpu.get("total")), f"{cpu['total'] / gpu['total']:.2f}" if cpu and gpu else "-"
        rows.append(row + [_shown((gpu if on_gpu else cpu).get(part)) for part in parts])
    return (
        "".join(f"{cell:>{max(9, len(title) + 2)}}" for cell, title in zip(row, rows[0], strict=True)) for row in rows
    )


def _shown(milliseconds: float | None) -> str:
    return "-" if milliseconds is None else f"{milliseconds:.3f}"


def _gpu_name(device: str) -> str:
    from cupy.cuda import runtime

    return str(runtime.getDeviceProperties(int(device.partition(":")[2] or 0))["name"].decode())
