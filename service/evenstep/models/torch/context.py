"""Running PyTorch beside our kernels: on their stream, on their arrays, and within their memory limit."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakSet

import torch

from evenstep.core.arrays import Array
from evenstep.core.threads import usable_cores
from evenstep.kernels.device import Device

if TYPE_CHECKING:
    from evenstep.kernels.gpu_memory import GpuMemory


class _CaptureStream(NamedTuple):
    device: Any
    stream: Any
    users: WeakSet[Any]
    """Its model's context, and the graphs that it has captured."""


# Never destroyed, since PyTorch's allocator may use one after its model has gone. They are used again, since some
# versions of PyTorch keep 34 MiB of cuBLAS's workspace for each.
_CAPTURE_STREAMS: list[_CaptureStream] = []


class TorchContext:
    """The device, stream and memory account of one PyTorch model. Make it while the device's stream is current."""

    def __init__(self, device: Device) -> None:
        self._xp = device.xp
        self._memory = device.memory
        self.device = torch.device("cuda", device.xp.cuda.Device().id) if self._memory else torch.device("cpu")
        if self._memory is None:
            torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))  # PyTorch ignores a cgroup's quota
            return
        self._stream = torch.cuda.ExternalStream(device.xp.cuda.get_current_stream().ptr, self.device)
        self._capture_stream: _CaptureStream | None = None
        self._memory.on_release("torch", partial(_release_cache, self._memory, self.device))
        self._memory.track(self)

    def tensor(self, array: Array) -> Any:
        return torch.from_dlpack(array)

    def array(self, tensor: Any) -> Array:
        return self._xp.from_dlpack(tensor.detach().to(torch.float32).contiguous())

    def on_stream(self) -> contextlib.AbstractContextManager[object]:
        return torch.cuda.stream(self._stream) if self._memory else contextlib.nullcontext()

    @contextlib.contextmanager
    def running(self, *, tf32: bool = False) -> Iterator[None]:
        """For work that may allocate or choose kernels. Replaying a graph needs only `on_stream`."""
        with torch.no_grad(), self.on_stream(), contextlib.ExitStack() as stack:
            if self._memory:
                stack.enter_context(_precision(tf32))
                stack.enter_context(_accounted(self._memory, self.device))
            yield

    @contextlib.contextmanager
    def capturing(self, graph: Any, pool: Any) -> Iterator[None]:
        """Record what PyTorch and CuPy launch into this graph.

        Destroying a graph may free cuBLAS's workspace for the stream that captured it, which every graph from that
        stream uses. On a stream of the model's own, that workspace comes from `pool`, and lasts as long.
        """
        if self._capture_stream is None:
            self._capture_stream = self._unused_stream()
        _, stream, users = self._capture_stream
        users.update((self, graph))
        with stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr, self.device)):
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                yield
            finally:
                graph.capture_end()

    def _unused_stream(self) -> _CaptureStream:
        for each in _CAPTURE_STREAMS:
            if not each.users and each.device == self.device:
                return each
        _CAPTURE_STREAMS.append(_CaptureStream(self.device, self._xp.cuda.Stream(non_blocking=True), WeakSet()))
        return _CAPTURE_STREAMS[-1]


@contextlib.contextmanager
def _accounted(memory: "GpuMemory", device: Any) -> Iterator[None]:
    if not memory.owns_process:  # in a user's process, PyTorch's settings are the user's
        yield
        return
    total = torch.cuda.get_device_properties(device).total_memory
    torch.cuda.set_per_process_memory_fraction(min(memory.allowance("torch") / total, 1.0), device)
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_stats_as_nested_dict(device)["allocated_bytes"]["all"]["current"]
    try:
        yield
    finally:
        statistics = torch.cuda.memory_stats_as_nested_dict(device)
        reserved = statistics["reserved_bytes"]["all"]
        allocated = statistics["allocated_bytes"]["all"]
        memory.report("torch", held=reserved["current"], peak=reserved["peak"], for_batch=allocated["peak"] - before)


def _release_cache(memory: "GpuMemory", device: Any) -> None:
    with _accounted(memory, device):
        torch.cuda.empty_cache()


@contextlib.contextmanager
def _precision(tf32: bool) -> Iterator[None]:
    """cuDNN uses TF32 unless told not to, which would make the GPU's answers differ from the CPU's.

    A switch that is unset reads as its parent does. So parents are set first, and a switch that still differs has a
    value of its own to restore. `allow_tf32` is never read: that raises once any code has set one of these.
    """
    wanted = "tf32" if tf32 else "ieee"
    backends = torch.backends
    with contextlib.ExitStack() as restore:
        for switch in (backends, backends.cudnn, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
            if switch.fp32_precision != wanted:
                restore.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                switch.fp32_precision = wanted
        yield
