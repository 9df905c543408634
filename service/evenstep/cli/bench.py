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
from evenstep.runtime.warm_up import naming_pipeline, open_engine

_SERIES = (*TRIAL_SERIES, 4096)
_REPEATS = 30
_TIME_BUDGET_S = 0.04
_SLOW_S = 0.1  # a device that takes this long skips the larger batches
_GPU_PARTS = ("h2d", "launch", "preprocess", "model", "d2h")


@dataclass(frozen=True, slots=True)
class BatchTimes:
    """One batch's milliseconds on each device: the total and its parts, or None if the device was not run."""

    series: int
    cpu_ms: dict[str, float] | None
    gpu_ms: dict[str, float] | None


@dataclass(frozen=True, slots=True)
class PipelineTimes:
    """One pipeline's timings, and the batch size from which the GPU is faster."""

    batches: list[BatchTimes]
    gpu_wins_from_series: int | None


def bench(config: Config, device: str, *, as_json: bool) -> None:
    figures = {}
    with Progress() as progress:
        progress.stage("starting")
        engine = open_engine(config.pipelines.values(), device)
        for name, pipeline in config.pipelines.items():
            progress.stage(name)
            with naming_pipeline(pipeline, engine):
                figures[name] = measure(engine, pipeline)
    cores = usable_cores()
    gpu = _gpu_name(device) if engine.gpu else None
    if as_json:
        pipelines = {name: asdict(each) for name, each in figures.items()}
        print(json.dumps({"cores": cores, "gpu": gpu, "cells_per_series": TRIAL_CELLS, "pipelines": pipelines}))
        return
    unit = "core" if cores == 1 else "cores"
    print(f"{cores} {unit}, {gpu or 'no GPU'}. Milliseconds a batch; {TRIAL_CELLS} cells a series.")
    if gpu is None:
        why = "" if device == "cpu" else "; --device cuda says why no GPU can be used"
        print(f"These are the CPU's figures alone{why}.")
    for name, each in figures.items():
        title = f"{name}: {verdict(each)}" if gpu else name
        print("", title, *table(each), sep="\n")


def measure(engine: Engine, pipeline: Pipeline) -> PipelineTimes:
    served_on = engine.devices_for(pipeline)
    devices = ["cpu", "cuda"] if "cuda" in served_on else ["cpu"]
    batches: list[BatchTimes] = []
    for series in _SERIES:
        job = trial_job(pipeline, series)
        timings = {}
        for device in devices:
            try:
                timings[device] = time_batch(engine, job, device, _REPEATS, _TIME_BUDGET_S)
            except Exception as error:
                # A large batch need not fit, and a model that is served on the GPU need not run on the CPU.
                if device in served_on and not (batches and isinstance(error, MemoryError)):
                    raise
        if timings:
            batches.append(BatchTimes(series, _milliseconds(timings.get("cpu")), _milliseconds(timings.get("cuda"))))
        devices = [device for device, timing in timings.items() if timing.seconds < _SLOW_S]
        if not devices:
            break
    point = crossover((b.series, b.gpu_ms["total"] - b.cpu_ms["total"]) for b in batches if b.gpu_ms and b.cpu_ms)
    return PipelineTimes(batches, None if math.isinf(point) else max(1, math.ceil(point)))


def _milliseconds(timing: Timing | None) -> dict[str, float] | None:
    if timing is None:
        return None
    launch_s = max(timing.seconds - sum(timing.stage_seconds.values()), 0.0)
    parts = {"total": timing.seconds, "launch": launch_s, **timing.stage_seconds}
    return {name: round(1e3 * seconds, 4) for name, seconds in parts.items()}


def verdict(figures: PipelineTimes) -> str:
    if (series := figures.gpu_wins_from_series) is not None:
        start = f"from about {series:,} series ({series * TRIAL_CELLS:,} cells)"
        return f"the GPU wins {start if series > 1 else 'from a single series'}"
    compared = [batch.series for batch in figures.batches if batch.cpu_ms and batch.gpu_ms]
    if compared:
        return f"the CPU wins up to the {compared[-1]:,} series compared"
    return f"its model runs on the {'CPU' if figures.batches[0].cpu_ms else 'GPU'} only"


def table(figures: PipelineTimes) -> Iterator[str]:
    on_gpu = any(batch.gpu_ms for batch in figures.batches)
    parts = _GPU_PARTS if on_gpu else ("preprocess", "model")
    totals = ("CPU", "GPU", "CPU/GPU") if on_gpu else ("CPU",)
    titles = ["series", *totals, *parts]
    rows = [titles]
    for batch in figures.batches:
        cpu = batch.cpu_ms or {}
        gpu = batch.gpu_ms or {}
        row = [f"{batch.series:,}", _format_ms(cpu.get("total"))]
        if on_gpu:
            row += _format_ms(gpu.get("total")), f"{cpu['total'] / gpu['total']:.2f}" if cpu and gpu else "-"
        rows.append(row + [_format_ms((gpu if on_gpu else cpu).get(part)) for part in parts])
    widths = [max(9, len(title) + 2) for title in titles]
    for row in rows:
        yield "".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))


def _format_ms(milliseconds: float | None) -> str:
    return "-" if milliseconds is None else f"{milliseconds:.3f}"


def _gpu_name(device: str) -> str:
    from cupy.cuda import runtime

    return str(runtime.getDeviceProperties(int(device.partition(":")[2] or 0))["name"].decode())
