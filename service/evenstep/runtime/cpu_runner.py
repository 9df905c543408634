"""Running a batch on the CPU, in place where it is already packed."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter

from evenstep.kernels.cpu import CpuDevice
from evenstep.models.model import Model
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchReport, BatchSlice, Run, total_shape
from evenstep.runtime.concat import Merge


@dataclass(slots=True)
class _Finished:
    report: BatchReport

    def done(self) -> bool:
        return True

    def finish(self) -> BatchReport:
        return self.report


class CpuRunner:
    device = CpuDevice()

    def start(self, recipe: Recipe, model: Model | None, works: Sequence[BatchSlice]) -> Run:
        marks, shape, merged, merge = [perf_counter()], total_shape(works), works[0], None
        if len(works) > 1 or merged.within:
            merged = BatchSlice.allocate(shape, recipe.widths)
            merge = Merge(merged, works)
            merge.gather()
        batch, out = merged.batch, merged.out
        batch.index()
        recipe.compute(self.device, model, batch, out, lambda: marks.append(perf_counter()))
        if merge:
            merge.scatter()

        stages = {"preprocess": marks[1] - marks[0]}
        if model:
            stages["model"] = perf_counter() - marks[1]
        return _Finished(BatchReport("cpu", shape, stages, int(out.series_stats[: len(recipe.values)].sum())))
