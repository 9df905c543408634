"""Running a batch on the GPU: one copy in, every kernel, one copy out.

Copies in, kernels and copies out each have a stream, so one batch's copies overlap another's kernels. A copy's
buffers are held until the batch has finished; scratch memory is only ever touched from the kernels' stream.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import cupy
import numpy as np
from cupy.cuda import Event, Stream, runtime

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.errors import SetupError
from evenstep.kernels.cuda.launch import CudaDevice
from evenstep.kernels.gpu_memory import GpuMemory
from evenstep.models.model import Model
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchSlice
from evenstep.runtime.compute import compute
from evenstep.runtime.concat import Concatenation
from evenstep.runtime.running_batch import BatchReport, RunningBatch

_DEFAULT_SHARE_OF_FREE = 0.8
_CUDA_ERROR_NOT_READY = 600


class ResidentSlice(BatchSlice, gc=False):
    """A slice whose readings are already on the GPU. Its input buffer and its shape have none."""

    only_device: ClassVar = "cuda"

    times: Array = None
    values: Array = None

    def _split_after(self, head: BatchShape) -> tuple[Self, Self]:
        first, second = super()._split_after(head._replace(readings=0))
        for half, rows in ((first, slice(head.readings)), (second, slice(head.readings, None))):
            half.times = self.times[rows]
            half.values = self.values[:, rows]
        return first, second


@dataclass(slots=True)
class _LaunchedBatch:
    report: BatchReport
    stages: dict[str, tuple[Event, Event]]
    on_host: BatchSlice
    copy: Concatenation | None
    value_count: int
    device_buffers: tuple[Array, ...]

    def done(self) -> bool:
        # `Event.done` stays false for ever after a fault, which `finish` must be called to raise.
        return bool(runtime.eventQuery(self.stages["d2h"][1].ptr) != _CUDA_ERROR_NOT_READY)

    def finish(self) -> BatchReport:
        self.stages["d2h"][1].synchronize()
        self.device_buffers = ()
        if self.copy:
            self.copy.split()
        self.report.stage_seconds = {
            name: cupy.cuda.get_elapsed_time(*events) / 1e3 for name, events in self.stages.items()
        }
        self.report.empty_cells = int(self.on_host.output_buffer().series_stats[: self.value_count].sum())
        return self.report


class GpuRunner:
    """One GPU, with its streams and its memory limit. `start` only launches a batch."""

    def __init__(self, index: int, vram_limit: int | None, *, owns_process: bool) -> None:
        if index >= (count := runtime.getDeviceCount()):
            raise SetupError(f"there is no GPU {index}: this machine has {count}")
        self._gpu = cupy.cuda.Device(index)
        with self._gpu:
            limit = vram_limit or int(_DEFAULT_SHARE_OF_FREE * runtime.memGetInfo()[0])
            self.memory = GpuMemory(limit, owns_process=owns_process)
            self._h2d_stream = Stream(non_blocking=True)
            self.stream = Stream(non_blocking=True)
            self._d2h_stream = Stream(non_blocking=True)
        self.device = CudaDevice(self.memory)
        self.pci_bus_id: str = self._gpu.pci_bus_id

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """CuPy's device, stream and allocator are each per thread."""
        with self._gpu, self.stream, cupy.cuda.using_allocator(self.memory.allocate):
            yield

    def start(self, recipe: Recipe, model: Model | None, slices: Sequence[BatchSlice]) -> RunningBatch:
        with self.current():
            try:
                return self._start(recipe, model, slices)
            except BaseException:
                self._gpu.synchronize()  # nothing launched may outlive its buffers
                raise

    def _start(self, recipe: Recipe, model: Model | None, slices: Sequence[BatchSlice]) -> RunningBatch:
        first = slices[0]
        copy = Concatenation(slices, self.empty_pinned) if len(slices) > 1 or first.within or not first.pinned else None
        on_host = copy.whole if copy else first
        shape = on_host.shape
        host_batch = on_host.batch()
        host_batch.fill_starts()

        self.memory.start_batch()
        with self._h2d_stream:  # the pool keeps each stream's blocks apart, so no running kernel still uses this one
            inputs = cupy.empty(on_host.input.size, np.uint8)
        outputs = cupy.empty(on_host.output.size, np.uint8)
        h2d = _copy(inputs, on_host.input, self._h2d_stream)

        batch = Batch.over(inputs, shape, recipe.widths)
        batch.host_series = host_batch.series
        if isinstance(first, ResidentSlice):
            batch.times = first.times
            batch.values = first.values
            batch.shape = shape._replace(readings=len(first.times))
        out = OutputBuffer.over(outputs, shape, recipe.widths)
        self.stream.wait_event(h2d[1])
        events = [self.stream.record(Event())]
        compute(recipe, self.device, model, batch, out, lambda: events.append(self.stream.record(Event())))
        started, preprocessed = events
        ended = self.stream.record(Event())

        self._d2h_stream.wait_event(ended)
        d2h = _copy(on_host.output, outputs, self._d2h_stream)
        stages = {"h2d": h2d, "preprocess": (started, preprocessed if model else ended), "d2h": d2h}
        if model:
            stages["model"] = preprocessed, ended
        transfers = {"h2d": inputs.size, "d2h": outputs.size}
        report = BatchReport("cuda", shape, {}, transfer_bytes=transfers, peak_gpu_bytes=self.memory.batch_peak())
        return _LaunchedBatch(report, stages, on_host, copy, len(recipe.values), (inputs, outputs))

    @staticmethod
    def empty_pinned(size: int, dtype: type[np.uint8]) -> Array:
        """As `cupyx.empty_pinned`, without the tenth of a second that `cupyx` takes to import."""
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

    def has_fatal_error(self) -> bool:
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
