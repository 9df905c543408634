"""Trial batches: they compile every kernel, prove each pipeline, and measure where the GPU starts to win."""

import contextlib
from collections.abc import Iterator

from evenstep.errors import EvenstepError, SetupError
from evenstep.plan.config import Pipeline
from evenstep.plan.job import Job
from evenstep.plan.samples import trial_job
from evenstep.runtime.batch_slice import BatchSlice
from evenstep.runtime.concat import Merge
from evenstep.runtime.engine import Engine, size_of
from evenstep.runtime.timing import TRIAL_SERIES, crossover, time_batch

_EVERY_KERNEL = {"features": "zscore,robust,diff,rolling_std:2,ewm:2,calendar", "tail": 1}
_REPEATS = 5


def warm_up(engine: Engine) -> None:
    for pipeline in engine.config.pipelines.values():
        with blaming(pipeline):
            _prove(engine, pipeline)
    job = trial_job(Pipeline("preprocess"), 2, _EVERY_KERNEL)
    for device in {device for name in engine.config.pipelines for device in engine.devices_for(name)}:
        time_batch(engine, job, device, repeats=1)
    _merge(job)
    for name, pipeline in engine.config.pipelines.items():
        if len(engine.devices_for(name)) > 1:
            engine.crossovers[name] = crossover(_leads(engine, pipeline))
    if engine.gpu:
        engine.gpu.memory.forget_warm_up()


@contextlib.contextmanager
def blaming(pipeline: Pipeline) -> Iterator[None]:
    """Whatever a trial batch raises becomes an error that names the pipeline."""
    try:
        yield
    except Exception as error:
        cause = str(error)
        if not isinstance(error, EvenstepError):
            advice = f"; {pipeline.model.trial_advice}" if pipeline.model and pipeline.model.trial_advice else ""
            cause = f"its trial batch failed: {type(error).__name__}: {cause.strip()[:400]}{advice}"
        raise SetupError(f"pipelines.{pipeline.name}: {cause}") from error


def _prove(engine: Engine, pipeline: Pipeline) -> None:
    for series in (1, 3):  # two sizes, because a model may have been exported for one alone
        for device in engine.devices_for(pipeline.name):
            time_batch(engine, trial_job(pipeline, series), device, repeats=1)


def _merge(job: Job) -> None:
    parts = [BatchSlice.of(job, slice(index, index + 1)) for index in range(2)]
    Merge(BatchSlice.allocate(job.shape(slice(0, 2)), parts[0].widths), parts).gather()


def _leads(engine: Engine, pipeline: Pipeline) -> Iterator[tuple[int, float]]:
    with contextlib.suppress(MemoryError):
        for series in TRIAL_SERIES:
            job = trial_job(pipeline, series)
            gpu, cpu = (time_batch(engine, job, device, _REPEATS) for device in ("cuda", "cpu"))
            yield size_of(job.layout.recipe, job.shape(slice(None))), gpu.seconds - cpu.seconds
