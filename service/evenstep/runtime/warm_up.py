"""Trial batches: they compile every kernel, check each pipeline, and measure where the GPU starts to win."""

import contextlib
import logging
from collections.abc import Iterator

from evenstep.core.batch import BatchShape
from evenstep.core.limits import BatchPolicy
from evenstep.errors import EvenstepError, SetupError
from evenstep.plan.config import Pipeline
from evenstep.plan.samples import trial_job
from evenstep.runtime.concat import Concatenation
from evenstep.runtime.engine import Engine, routing_size
from evenstep.runtime.packed_job import PackedJob
from evenstep.runtime.timing import TRIAL_SERIES, crossover, time_batch

log = logging.getLogger(__name__)

_EVERY_KERNEL = {"features": "zscore,robust,diff,rolling_std:2,ewm:2,calendar", "tail": 1}
_REPEATS = 5


def warm_up(engine: Engine) -> None:
    for pipeline in engine.pipelines:
        warm_up_pipeline(engine, pipeline)
    job = trial_job(Pipeline("preprocess"), 2, _EVERY_KERNEL)
    for device in {device for pipeline in engine.pipelines for device in engine.devices_for(pipeline)}:
        time_batch(engine, job, device, repeats=1)
    Concatenation(PackedJob(job, BatchPolicy(max_series=1)).slices)
    if engine.gpu:
        engine.gpu.memory.forget_warm_up()


def warm_up_pipeline(engine: Engine, pipeline: Pipeline) -> None:
    with naming_pipeline(pipeline):
        for series in (1, 3):  # two sizes, because a model may have been exported for one alone
            for device in engine.devices_for(pipeline):
                time_batch(engine, trial_job(pipeline, series), device, repeats=1)
    if len(engine.devices_for(pipeline)) > 1:
        size = crossover(_cpu_leads(engine, pipeline))
        engine.set_crossover(pipeline, size)
        log.info("measured where the GPU wins", extra={"pipeline": pipeline.name, "cells": f"{size:.0f}"})


@contextlib.contextmanager
def naming_pipeline(pipeline: Pipeline) -> Iterator[None]:
    """Whatever a trial batch raises becomes an error that names the pipeline."""
    try:
        yield
    except Exception as error:
        cause = str(error)
        if not isinstance(error, EvenstepError):
            advice = f"; {pipeline.model.trial_advice}" if pipeline.model and pipeline.model.trial_advice else ""
            cause = f"its trial batch failed: {type(error).__name__}: {cause.strip()[:400]}{advice}"
        raise SetupError(f"pipelines.{pipeline.name}: {cause}") from error


def _cpu_leads(engine: Engine, pipeline: Pipeline) -> Iterator[tuple[int, float]]:
    with contextlib.suppress(MemoryError):
        for series in TRIAL_SERIES:
            job = trial_job(pipeline, series)
            gpu, cpu = (time_batch(engine, job, device, _REPEATS) for device in ("cuda", "cpu"))
            yield routing_size(job.layout.recipe, BatchShape.of(job.series)), gpu.seconds - cpu.seconds
