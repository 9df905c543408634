"""Running a job in the caller's own process."""

import contextlib
import os
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from evenstep.core.limits import BatchPolicy
from evenstep.core.table import Result
from evenstep.plan.config import load_config
from evenstep.plan.job import Job
from evenstep.plan.packing import cut_slices
from evenstep.plan.query import Query
from evenstep.runtime.batch_slice import BatchSlice
from evenstep.runtime.engine import Engine

# With no one to take turns with, slices need only bound the scratch memory.
_SLICE_SERIES, _SLICE_CELLS = 8 * BatchPolicy().max_series, 4 * BatchPolicy().max_cells


class LocalEngine:
    def __init__(self, config: Path | None, device: str) -> None:
        self.engine = Engine(load_config(config), device)
        # The CPU's kernels keep no state. A GPU's streams and graphs do.
        self.turn = threading.Lock() if self.engine.gpu else contextlib.nullcontext()

    def device_for(self, query: Query) -> str:
        if query.pipeline.model is None:  # the config's model, if it has one, need not even exist
            return "cuda" if self.engine.gpu else "cpu"
        return self.engine.devices_for(query.pipeline.name)[-1]

    def run(self, job: Job, on_progress: Callable[[int], object] = lambda _: None) -> Result:
        """`on_progress` hears how many series each slice finished."""
        parts, frames = [part for part, _ in cut_slices(job.costs(), _SLICE_SERIES, _SLICE_CELLS)], []
        for part in parts:
            work = BatchSlice.of(job, part)
            with self.turn:
                self.engine.start(job.layout.recipe, [work], self.device_for(job.query)).finish()
            frames.append(work.out)
            on_progress(part.stop - part.start)
        return job.result(parts, frames)


def local_engine(config: str | os.PathLike[str] | None, device: str) -> LocalEngine:
    """Kept, with its loaded models, until the config file changes."""
    path = None if config is None else Path(config).absolute()
    return _engine(path, path.stat().st_mtime_ns if path and path.exists() else 0, device)


@lru_cache(maxsize=8)
def _engine(config: Path | None, _modified_ns: int, device: str) -> LocalEngine:
    return LocalEngine(config, device)
