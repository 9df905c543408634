"""Launching kernels on the current GPU and stream."""

from functools import cache
from types import ModuleType

import cupy

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch
from evenstep.kernels.cuda.source import OPTIONS, source
from evenstep.kernels.gpu_memory import GpuMemory


@cache
def _module() -> cupy.RawModule:
    return cupy.RawModule(code=source(), options=OPTIONS)


@cache
def _kernel(name: str) -> tuple[cupy.RawKernel, tuple[int]]:
    """A kernel, and the block size that its launch bounds declare."""
    kernel = _module().get_function(name)
    return kernel, (kernel.max_threads_per_block,)


class CudaDevice:
    """The device that launches each kernel on a GPU, with a block for each tile or series."""

    name = "cuda"
    xp: ModuleType = cupy

    def __init__(self, memory: GpuMemory) -> None:
        self.memory = memory

    def over_tiles(self, kernel: str, batch: Batch, *arguments: Array) -> None:
        function, block = _kernel(kernel)
        function((batch.shape.tiles,), block, (batch.series, batch.shape.series, *arguments))

    def over_series(self, kernel: str, batch: Batch, *arguments: Array) -> None:
        function, block = _kernel(kernel)
        function((batch.shape.series,), block, (batch.series, batch.shape.series, *arguments))
