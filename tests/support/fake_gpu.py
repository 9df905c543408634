"""A stand-in for CuPy whose streams really are asynchronous, so that the real `GpuRunner` can be tested on a CPU.

Copies and kernels are only queued. They run, in a random order that respects streams and events and nothing else,
when the host waits or asks. New memory is filled with junk, and a copy fails if one of its buffers has been freed.
So a missing wait, or a buffer that is read or dropped too soon, gives a wrong result or an error.
"""

import contextlib
import ctypes
import random
import sys
import weakref
from collections import deque
from types import SimpleNamespace

import numpy as np

from evenstep.kernels.cpu import CpuDevice

NOT_READY = 600
_MODULES_THAT_IMPORT_CUPY = (
    "evenstep.kernels.gpu_memory",
    "evenstep.kernels.cuda.launch",
    "evenstep.runtime.gpu_runner",
)


class CudaError(RuntimeError):
    pass


class FakeGpu:
    def __init__(self, seed):
        self.trace = []
        """What has run: "h2d", "d2h" or a kernel's name."""
        self.paused = False
        """While true, only a wait makes progress."""
        self.faulted = False
        self.largest_allocation = 2**40
        self.allocations_until_failure = -1
        self._random = random.Random(seed)
        self._streams = []
        self._current = []
        self._on_device = weakref.WeakValueDictionary()
        self._pinned = weakref.WeakValueDictionary()

    @contextlib.contextmanager
    def installed(self):
        """An `Engine` that is made within this runs on the fake."""
        cupy = self._cupy()
        names = ("cupy", "cupy.cuda", *_MODULES_THAT_IMPORT_CUPY)
        saved = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        sys.modules.update({"cupy": cupy, "cupy.cuda": cupy.cuda})
        sys.modules["evenstep.kernels.cuda.launch"] = SimpleNamespace(CudaDevice=self._device)
        try:
            yield self
        finally:
            for name in names:
                sys.modules.pop(name, None)
            sys.modules.update(saved)

    def run_some(self, count):
        for _ in range(count):
            runnable = [stream for stream in self._streams if stream.queue and stream.queue[0][0]()]
            if not runnable:
                return False
            self._random.choice(runnable).queue.popleft()[1]()
        return True

    def _wait(self, is_done):
        if self.faulted:
            raise CudaError("an illegal memory access was encountered")
        while not is_done():
            assert self.run_some(1), "the streams wait for each other"

    def _query(self, event):
        self.run_some(0 if self.paused else self._random.randrange(4))
        return 700 if self.faulted else 0 if event.recorded else NOT_READY

    def _allocate(self, shape, dtype=np.float64, *, registry=None):
        array = np.empty(shape, dtype)
        if registry is None:
            self.allocations_until_failure -= 1
            if array.nbytes > self.largest_allocation or self.allocations_until_failure == 0:
                raise MemoryError
        array.reshape(-1).view(np.uint8).fill(0x5A)
        (self._on_device if registry is None else registry)[array.ctypes.data] = array
        return array

    def _copy(self, target, source, size, _, stream):
        direction = "h2d" if target in self._on_device else "d2h"
        known = [
            weakref.ref(registry[address])
            for registry in (self._on_device, self._pinned)
            for address in (target, source)
            if address in registry
        ]

        def copy():
            assert all(buffer() is not None for buffer in known), "a buffer was freed before its copy ran"
            ctypes.memmove(target, source, size)
            self.trace.append(direction)

        stream.enqueue(copy)

    def _device(self, memory):
        def queued(launch):
            def enqueue(kernel, batch, *arguments):
                def run():
                    assert (batch.series["tiles"] < 2**20).all(), "a kernel ran before its input had arrived"
                    launch(kernel, batch, *arguments)
                    self.trace.append(kernel)

                self._current[-1].enqueue(run)

            return enqueue

        cpu = CpuDevice()
        launchers = {"over_tiles": queued(cpu.over_tiles), "over_series": queued(cpu.over_series)}
        return SimpleNamespace(name="cuda", xp=SimpleNamespace(empty=self._allocate), memory=memory, **launchers)

    def _cupy(self):
        gpu = self

        class Event:
            recorded = False
            ptr = property(lambda event: event)

            def synchronize(self):
                gpu._wait(lambda: self.recorded)

        class Stream:
            ptr = property(lambda stream: stream)

            def __init__(self, non_blocking):
                self.queue = deque()
                gpu._streams.append(self)

            def __enter__(self):
                gpu._current.append(self)

            def __exit__(self, *_):
                gpu._current.pop()

            def enqueue(self, run, is_ready=lambda: True):
                self.queue.append((is_ready, run))

            def record(self, event):
                self.enqueue(lambda: setattr(event, "recorded", True))
                return event

            def wait_event(self, event):
                self.enqueue(lambda: None, lambda: event.recorded)

        class Device(contextlib.nullcontext):
            pci_bus_id = "0000:00:00.0"

            def synchronize(self):
                gpu._wait(lambda: not any(stream.queue for stream in gpu._streams))

        def elapsed_ms(*events):
            assert all(event.recorded for event in events)
            return 0.01

        runtime = SimpleNamespace(
            CUDARuntimeError=CudaError,
            getDeviceCount=lambda: 1,
            memGetInfo=lambda: (2**34, 2**34),
            eventQuery=self._query,
            memcpyAsync=self._copy,
            memcpyDefault=None,
            hostRegister=lambda *_: None,
            hostUnregister=lambda _: None,
        )
        pool = SimpleNamespace(set_limit=lambda _: None, free_all_blocks=lambda: None, total_bytes=int, used_bytes=int)
        cuda = SimpleNamespace(
            Event=Event,
            Stream=Stream,
            Device=Device,
            MemoryPool=lambda: pool,
            MemoryPointer=object,
            runtime=runtime,
            using_allocator=contextlib.nullcontext,
            get_elapsed_time=elapsed_ms,
            alloc_pinned_memory=lambda size: self._allocate(size, np.uint8, registry=self._pinned),
        )
        return SimpleNamespace(cuda=cuda, empty=self._allocate)
