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

    def __init__(self, descriptor: int, *, populate: bool = True) -> None:
        """Takes ownership of the descriptor. `populate` maps every page in one call, in place of a fault for each."""
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        flags = mmap.MAP_SHARED | (getattr(mmap, "MAP_POPULATE", 0) if populate else 0)
        self.bytes = np.frombuffer(mmap.mmap(descriptor, 0, flags), np.uint8)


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
