"""Running a batch on the GPU: one copy in, every kernel, one copy out.

Copies in, kernels and copies out each have a stream, so one batch's copies overlap another's kernels. A copy's
buffers are held until the batch has finished; scratch memory is only ever touched from the kernels' stream.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cupy
import numpy as np
from cupy.cuda import Event, Stream, runtime

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, OutputBuffer
from evenstep.errors import SetupError
from evenstep.kernels.cuda.launch import CudaDevice
from evenstep.kernels.cuda.memory import GpuMemory
from evenstep.models.model import Model
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchReport, BatchSlice, Run, total_shape
from evenstep.runtime.concat import Merge

_DEFAULT_SHARE_OF_FREE = 0.8
_CUDA_ERROR_NOT_READY = 600


@dataclass(slots=True)
class _Launched:
    report: BatchReport
    stages: dict[str, tuple[Event, Event]]
    staged: BatchSlice
    merge: Merge | None
    value_count: int
    device_buffers: tuple[Array, ...]

    def done(self) -> bool:
        # `Event.done` stays false for ever after a fault, which `finish` must be called to raise.
        return bool(runtime.eventQuery(self.stages["d2h"][1].ptr) != _CUDA_ERROR_NOT_READY)

    def finish(self) -> BatchReport:
        self.stages["d2h"][1].synchronize()
        self.device_buffers = ()
        if self.merge:
            self.merge.scatter()
        self.report.stage_seconds = {
            name: cupy.cuda.get_elapsed_time(*ends) / 1e3 for name, ends in self.stages.items()
        }
        self.report.empty_cells = int(self.staged.out.series_stats[: self.value_count].sum())
        return self.report


class GpuRunner:
    def __init__(self, index: int, vram_limit: int | None, *, owns_process: bool) -> None:
        if index >= (count := runtime.getDeviceCount()):
            raise SetupError(f"there is no GPU {index}: this machine has {count}")
        self._gpu = cupy.cuda.Device(index)
        with self._gpu:
            limit = vram_limit or int(_DEFAULT_SHARE_OF_FREE * runtime.memGetInfo()[0])
            self.memory = GpuMemory(limit, owns_process=owns_process)
            self._inbound, self.stream, self._outbound = (Stream(non_blocking=True) for _ in range(3))
        self.device = CudaDevice(self.memory)
        self.pci_bus_id: str = self._gpu.pci_bus_id

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """CuPy's device, stream and allocator are each per thread."""
        with self._gpu, self.stream, cupy.cuda.using_allocator(self.memory.allocate):
            yield

    def start(self, recipe: Recipe, model: Model | None, works: Sequence[BatchSlice]) -> Run:
        with self.current():
            try:
                return self._start(recipe, model, works)
            except BaseException:
                self._gpu.synchronize()  # nothing launched may outlive its buffers
                raise

    def _start(self, recipe: Recipe, model: Model | None, works: Sequence[BatchSlice]) -> Run:
        widths, shape, staged, merge = recipe.widths, total_shape(works), works[0], None
        if len(works) > 1 or staged.within or not staged.pinned:
            staged = BatchSlice.allocate(shape, widths, self.empty_pinned)
            merge = Merge(staged, works)
            merge.gather()
        source, target, on_host = staged.source, staged.target, staged.batch
        on_host.index()

        self.memory.start_batch()
        with self._inbound:  # the pool keeps each stream's blocks apart, so no running kernel still uses this one
            inputs = cupy.empty(source.size, np.uint8)
        outputs = cupy.empty(target.size, np.uint8)
        h2d = _copy(inputs, source, self._inbound)

        batch = Batch.over(inputs, shape, widths)
        if works[0].resident:
            batch.times, batch.values = works[0].resident
            batch.shape = shape._replace(readings=len(batch.times))
        batch.host_series = on_host.series
        self.stream.wait_event(h2d[1])
        marks = [self.stream.record(Event())]
        out = OutputBuffer.over(outputs, shape, widths)
        recipe.compute(self.device, model, batch, out, lambda: marks.append(self.stream.record(Event())))
        marks.append(self.stream.record(Event()))

        self._outbound.wait_event(marks[2])
        d2h = _copy(target, outputs, self._outbound)
        stages = {"h2d": h2d, "preprocess": (marks[0], marks[1 if model else 2]), "d2h": d2h}
        if model:
            stages["model"] = marks[1], marks[2]
        report = BatchReport("cuda", shape, {}, 0, {"h2d": source.size, "d2h": target.size}, self.memory.batch_peak())
        return _Launched(report, stages, staged, merge, len(recipe.values), (inputs, outputs))

    @staticmethod
    def empty_pinned(size: int, dtype: type[np.uint8]) -> Array:
        """As `cupyx` has it, which takes a tenth of a second to import."""
        return np.ndarray(size, dtype, cupy.cuda.alloc_pinned_memory(size))

    def pin(self, memory: Array) -> bool:
        """Let the GPU copy straight to and from this host memory. The driver may decline."""
        try:
            with self._gpu:
                runtime.hostRegister(memory.ctypes.data, memory.size, 0)
        except runtime.CUDARuntimeError:
            return False
        return True

    def unpin(self, memory: Array) -> None:
        with contextlib.suppress(runtime.CUDARuntimeError), self._gpu:
            runtime.hostUnregister(memory.ctypes.data)

    def is_poisoned(self) -> bool:
        """After a fault such as an illegal access, every call fails until the process ends."""
        try:
            self._gpu.synchronize()
        except runtime.CUDARuntimeError:
            return True
        return False


def _copy(target: Array, source: Array, stream: Stream) -> tuple[Event, Event]:
    addresses = [each.ctypes.data if isinstance(each, np.ndarray) else each.data.ptr for each in (target, source)]
    start = stream.record(Event())
    runtime.memcpyAsync(*addresses, source.size, runtime.memcpyDefault, stream.ptr)
    return start, stream.record(Event())
