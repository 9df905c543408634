"""Running a batch on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from evenstep.kernels.cpu import CpuDevice
from evenstep.models.model import Model
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchSlice
from evenstep.runtime.compute import compute
from evenstep.runtime.concat import Concatenation
from evenstep.runtime.running_batch import BatchReport, RunningBatch


@dataclass(slots=True)
class _FinishedBatch:
    report: BatchReport

    def done(self) -> bool:
        return True

    def finish(self) -> BatchReport:
        return self.report


class CpuRunner:
    """Runs a batch to its end in `start`: in place if it is one whole slice, and else on a copy."""

    device = CpuDevice()

    def start(self, recipe: Recipe, model: Model | None, slices: Sequence[BatchSlice]) -> RunningBatch:
        times = [perf_counter()]
        copy = Concatenation(slices) if len(slices) > 1 or slices[0].within else None
        whole = copy.whole if copy else slices[0]
        batch = whole.batch()
        batch.fill_starts()
        out = whole.output_buffer()
        compute(recipe, self.device, model, batch, out, lambda: times.append(perf_counter()))
        if copy:
            copy.split()

        stages = {"preprocess": times[1] - times[0]}
        if model:
            stages["model"] = perf_counter() - times[1]
        empty_cells = int(np.add.reduce(out.series_stats[: len(recipe.values)], None))
        return _FinishedBatch(BatchReport("cpu", whole.shape, stages, empty_cells))
