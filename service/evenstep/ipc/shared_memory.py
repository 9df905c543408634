"""Memory that processes share by passing a descriptor.

It has no name, so it is freed with its last user however they end, and a container's `/dev/shm` does not bound it.
"""

import mmap
import os
import tempfile
import weakref
from itertools import count

import numpy as np


class SharedMemory:
    """A mapping of an anonymous file, as the byte array `bytes`."""

    def __init__(self, descriptor: int) -> None:
        """Takes ownership of the descriptor."""
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        self.bytes = np.frombuffer(mmap.mmap(descriptor, 0), np.uint8)

    def fault_in(self) -> None:
        """Read every page now. MAP_POPULATE is little faster, and stalls the process's other threads throughout."""
        self.bytes[:: mmap.PAGESIZE].max()


class Segment(SharedMemory):
    """Shared memory of at least this size, which the worker knows by its `number`."""

    _numbers = count(1)

    def __init__(self, size: int) -> None:
        step = 1 << max(size.bit_length() - 4, 12)  # round up by at most an eighth, so that similar requests fit
        super().__init__(anonymous_file(-(-size // step) * step))
        self.fault_in()
        self.number = next(self._numbers)


def anonymous_file(size: int) -> int:
    """The descriptor of a new file of zeros."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("evenstep")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    try:
        os.ftruncate(descriptor, size)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
