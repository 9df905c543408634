"""A job packed into buffers of this process, for callers that run it without the worker."""

import numpy as np

from evenstep.core.limits import BatchPolicy
from evenstep.plan.job import Job
from evenstep.runtime.batch_slice import Allocator, Slicer, batch_slices

ONE_BATCH = BatchPolicy(max_series=2**62, max_cells=2**62)


class PackedJob:
    """A job's `slices`, ready for an engine, and the `outputs` that they fill."""

    def __init__(
        self,
        job: Job,
        policy: BatchPolicy = ONE_BATCH,
        *,
        empty: Allocator = np.empty,
        pinned: bool = False,
        slicer: Slicer = batch_slices,
        empty_output: Allocator | None = None,
    ) -> None:
        self.recipe = job.layout.recipe
        packing = job.packing(policy)
        inputs = empty(packing.input_bytes, np.uint8)
        outputs = (empty_output or empty)(packing.output_bytes, np.uint8)
        packing.pack(job, inputs)
        self.slices = slicer(packing, inputs, outputs, pinned)
        self.outputs = packing.split(outputs)
