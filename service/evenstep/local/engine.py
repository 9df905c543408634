"""Running a job in the caller's own process."""

import contextlib
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from evenstep.core.batch import OutputBuffer
from evenstep.core.limits import BatchPolicy
from evenstep.core.table import Result
from evenstep.plan.config import Config, load_config
from evenstep.plan.job import Job
from evenstep.plan.query import Query
from evenstep.runtime.engine import Engine
from evenstep.runtime.packed_job import PackedJob
from evenstep.runtime.warm_up import open_engine

# No other request waits, so slices need only bound the scratch memory.
LOCAL_POLICY = BatchPolicy(max_series=8 * BatchPolicy().max_series, max_cells=4 * BatchPolicy().max_cells)


class LocalEngine:
    """A config and an engine for its pipelines, which threads may share."""

    def __init__(self, config: Config, device: str) -> None:
        self.config = config
        self.engine = (open_engine if device == "auto" else Engine)(config.pipelines.values(), device)
        # The CPU's kernels keep no state. A GPU's streams and graphs do.
        self.lock = threading.RLock() if self.engine.gpu else contextlib.nullcontext()

    def device_for(self, query: Query) -> str:
        if query.pipeline.model is None:  # the config's model, if it has one, need not even exist
            return "cuda" if self.engine.gpu else "cpu"
        return self.engine.devices_for(query.pipeline)[-1]

    def run(self, job: Job, on_progress: Callable[[int], object] = lambda _: None) -> Result:
        """`on_progress` hears how many series each slice finished."""
        return job.result(self.run_packed(PackedJob(job, LOCAL_POLICY), self.device_for(job.query), on_progress))

    def run_packed(
        self, packed: PackedJob, device: str, on_progress: Callable[[int], object] = lambda _: None
    ) -> list[OutputBuffer]:
        for each in packed.slices:
            with self.lock:
                self.engine.start(packed.recipe, [each], device).finish()
            on_progress(each.shape.series)
        return packed.outputs


def local_engine(config: str | os.PathLike[str] | None, device: str, model: str | None = None) -> LocalEngine:
    """Kept, with its loaded models, until the config file or a model's file changes.

    `model` is the hub name or folder of a Chronos model for the `forecast` pipeline.
    """
    path = None if config is None else Path(config).absolute()
    if model and Path(model).is_dir():  # the cache must not depend on the working directory
        model = str(Path(model).absolute())
    cached = _cache_entry(path, device, model)
    local = cached.engine
    if local is None or local.config.is_outdated():
        loaded = load_config(path)
        local = cached.engine = LocalEngine(loaded.forecasting_by(model) if model else loaded, device)
    return local


@dataclass(slots=True)
class _CacheEntry:
    engine: LocalEngine | None = None


@lru_cache(maxsize=8)
def _cache_entry(_config: Path | None, _device: str, _model: str | None) -> _CacheEntry:
    return _CacheEntry()
