"""Running the engine with nothing around it."""

from typing import Any

import numpy as np
import pyarrow as pa

from evenstep.core.limits import NO_LIMITS, BatchPolicy
from evenstep.core.readings import Faults
from evenstep.formats.long_table import by_name, read_table
from evenstep.plan.job import plan_job
from evenstep.plan.query import make_query
from evenstep.runtime.engine import Engine
from evenstep.runtime.packed_job import ONE_BATCH, PackedJob
from evenstep.runtime.running_batch import BatchReport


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
        policy: BatchPolicy = ONE_BATCH,
        **options: Any,
    ) -> None:
        self._engine = engine
        self._device = device
        query = make_query(next(each for each in engine.pipelines if each.name == pipeline), options)
        readings = read_table(by_name(table.column_names, table.columns), query.options, Faults())
        self.job = plan_job(readings, query, NO_LIMITS, Faults())
        pinned = device == "cuda"
        self.packed = PackedJob(self.job, policy, empty=engine.gpu.empty_pinned if pinned else np.empty, pinned=pinned)

    def __call__(self) -> BatchReport:
        """As in the worker, each batch is launched before the one ahead of it has finished."""
        running = None
        for each in self.packed.slices:
            ahead = running
            running = self._engine.start(self.packed.recipe, [each], self._device)
            if ahead:
                ahead.finish()
        return running.finish()

    def columns(self) -> dict[str, Any]:
        self()
        tables = [piece() for piece in self.job.result(self.packed.outputs).pieces]
        return {name: np.concatenate([table.columns[name] for table in tables]) for name in tables[0].columns}
