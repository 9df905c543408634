"""Trial batches: they compile every kernel, check each pipeline, and measure where the GPU starts to win."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator

from evenstep.core.batch import BatchShape
from evenstep.core.limits import BatchPolicy
from evenstep.errors import EvenstepError, SetupError
from evenstep.models.forecast import ForecastSpec
from evenstep.models.python.spec import PythonSpec
from evenstep.plan.config import Pipeline
from evenstep.plan.samples import trial_job
from evenstep.runtime.concat import Concatenation
from evenstep.runtime.engine import Engine, routing_size
from evenstep.runtime.packed_job import PackedJob
from evenstep.runtime.timing import TRIAL_SERIES, crossover, time_batch

log = logging.getLogger(__name__)

_EVERY_KERNEL = {"features": "zscore,robust,diff,rolling_std:2,ewm:2,calendar", "tail": 1}
_REPEATS = 5


def open_engine(
    pipelines: Iterable[Pipeline], device: str, vram_limit: int | None = None, *, owns_process: bool = False
) -> Engine:
    """An engine whose GPU, if it has one, has compiled and run our kernels. If it cannot, `auto` does without."""
    engine = Engine(pipelines, device, vram_limit, owns_process=owns_process)
    if engine.gpu is None:
        return engine
    # These run nothing but our kernels, so no fault of a user's model is taken for the GPU's.
    built_in = [each for each in engine.pipelines if each.model and not each.model.stays_on_one_device]
    jobs = [trial_job(Pipeline("preprocess"), 2, _EVERY_KERNEL)]
    for pipeline in built_in:
        with naming_pipeline(pipeline):
            jobs.append(trial_job(pipeline, 1))
    try:
        for job in jobs:
            time_batch(engine, job, "cuda", repeats=1)
    except Exception as error:
        if device != "auto":
            raise SetupError(f"device {device} cannot be used: {_describe(error)}") from error
        log.warning("running on the CPU, because the GPU failed a trial batch: %s", _describe(error))
        return Engine(engine.pipelines, "cpu", owns_process=owns_process)
    return engine


def warm_up(engine: Engine, on_pipeline: Callable[[str], object] = lambda _: None) -> None:
    """`on_pipeline` hears each one's name before its model is loaded, and "" after the last."""
    for pipeline in engine.pipelines:
        on_pipeline(pipeline.name)
        warm_up_pipeline(engine, pipeline)
    on_pipeline("")
    job = trial_job(Pipeline("preprocess"), 2, _EVERY_KERNEL)
    for device in {device for pipeline in engine.pipelines for device in engine.devices_for(pipeline)}:
        time_batch(engine, job, device, repeats=1)
    _warm_up_backtests(engine)
    Concatenation(PackedJob(job, BatchPolicy(max_series=1)).slices)
    if engine.gpu:
        engine.gpu.memory.forget_warm_up()


def warm_up_pipeline(engine: Engine, pipeline: Pipeline) -> None:
    with naming_pipeline(pipeline, engine):
        for series in (1, 3):  # two sizes, because a model may have been exported for one alone
            for device in engine.devices_for(pipeline):
                time_batch(engine, trial_job(pipeline, series), device, repeats=1)
    if len(engine.devices_for(pipeline)) > 1:
        size = crossover(_cpu_leads(engine, pipeline))
        engine.set_crossover(pipeline, size)
        log.info("measured where the GPU wins", extra={"pipeline": pipeline.name, "cells": f"{size:.0f}"})


def _warm_up_backtests(engine: Engine) -> None:
    """Their kernel is the same for every model, so one forecaster will do whose config cannot rule them out."""
    forecasters = (each for each in engine.pipelines if isinstance(each.model, ForecastSpec) and not each.options)
    if pipeline := next(forecasters, None):
        with naming_pipeline(pipeline, engine):
            for device in engine.devices_for(pipeline):
                time_batch(engine, trial_job(pipeline, 1, {"backtest": 1}), device, repeats=1)


@contextlib.contextmanager
def naming_pipeline(pipeline: Pipeline, engine: Engine | None = None) -> Iterator[None]:
    """Whatever a trial batch raises becomes an error that names the pipeline."""
    try:
        yield
    except Exception as error:
        cause = str(error)
        if not isinstance(error, EvenstepError):
            cause = f"its trial batch failed: {_describe(error)}"
            if advice := _advice(pipeline, engine):
                cause += f"; {advice}"
        raise SetupError(f"pipelines.{pipeline.name}: {cause}") from error


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()[:400]}"


def _advice(pipeline: Pipeline, engine: Engine | None) -> str:
    if isinstance(pipeline.model, PythonSpec) and not (engine and "cuda" in engine.devices_for(pipeline)):
        return ""  # its advice is about CuPy
    return pipeline.model.trial_advice if pipeline.model else ""


def _cpu_leads(engine: Engine, pipeline: Pipeline) -> Iterator[tuple[int, float]]:
    with contextlib.suppress(MemoryError):
        for series in TRIAL_SERIES:
            job = trial_job(pipeline, series)
            gpu, cpu = (time_batch(engine, job, device, _REPEATS) for device in ("cuda", "cpu"))
            yield routing_size(job.layout.recipe, BatchShape.of(job.series)), gpu.seconds - cpu.seconds
