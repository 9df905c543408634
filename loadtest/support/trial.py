"""Running the engine with nothing around it."""

from typing import Any

import numpy as np
import pyarrow as pa

from evenstep.core.limits import NO_LIMITS, BatchPolicy
from evenstep.core.readings import Faults
from evenstep.formats.long_table import by_name, read_table
from evenstep.plan.job import Job, plan_job
from evenstep.plan.packing import cut_slices
from evenstep.plan.query import make_query
from evenstep.runtime.batch_slice import BatchReport, BatchSlice
from evenstep.runtime.engine import Engine

_ONE_BATCH = BatchPolicy(max_series=2**30, max_cells=2**50)


class Trial:
    """One table on one device: as one batch or, with a `policy`, in the slices that the service would cut.

    On a GPU it starts and ends in pinned host memory.
    """

    def __init__(
        self,
        engine: Engine,
        device: str,
        table: pa.Table,
        pipeline: str = "preprocess",
        policy: BatchPolicy = _ONE_BATCH,
        **options: Any,
    ) -> None:
        self._engine, self._device = engine, device
        query = make_query(engine.config.pipeline(pipeline), options)
        readings = read_table(by_name(table.column_names, table.columns), query.options, Faults())
        self.job: Job = plan_job(readings, query, NO_LIMITS, Faults())
        self._parts = [part for part, _ in cut_slices(self.job.costs(), policy.max_series, policy.max_cells)]
        pinned = device == "cuda"
        self.works = [
            BatchSlice.of(self.job, part, engine.gpu.empty_pinned if pinned else np.empty) for part in self._parts
        ]
        for work in self.works:
            work.pinned = pinned

    def __call__(self) -> BatchReport:
        """As in the worker, each batch is launched before the one ahead of it has finished."""
        running = None
        for work in self.works:
            ahead, running = running, self._engine.start(self.job.layout.recipe, [work], self._device)
            if ahead:
                ahead.finish()
        return running.finish()

    def columns(self) -> dict[str, Any]:
        self()
        tables = [piece() for piece in self.job.result(self._parts, [work.out for work in self.works]).pieces]
        return {name: np.concatenate([table.columns[name] for table in tables]) for name in tables[0].columns}
