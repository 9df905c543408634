"""Memory that processes share by passing a descriptor.

It has no name, so it is freed with its last user however they end, and a container's `/dev/shm` does not bound it.
"""

import mmap
import os
import tempfile
import weakref

import numpy as np


class SharedMemory:
    """A mapping of an anonymous file, as the byte array `bytes`."""

    def __init__(self, descriptor: int) -> None:
        """Takes ownership of the descriptor."""
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        self.bytes = np.frombuffer(mmap.mmap(descriptor, 0), np.uint8)
        # Read every page now. MAP_POPULATE is little faster, and stalls the process's other threads throughout.
        self.bytes[:: mmap.PAGESIZE].max()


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
