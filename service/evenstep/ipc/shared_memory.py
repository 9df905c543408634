"""Memory that processes share by passing a descriptor.

It has no name, so it ends with its last user however they end, and is not bound by a container's `/dev/shm`.
"""

import mmap
import os
import tempfile
import weakref

import numpy as np


class SharedMemory:
    def __init__(self, size: int, descriptor: int | None = None) -> None:
        """Make new memory, or map and take ownership of another process's descriptor."""
        self.descriptor = _anonymous_file() if descriptor is None else descriptor
        weakref.finalize(self, os.close, self.descriptor)
        if descriptor is None:
            os.ftruncate(self.descriptor, size)
        flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)  # one call in place of a fault for each page
        self.bytes = np.frombuffer(mmap.mmap(self.descriptor, size, flags), np.uint8)


def _anonymous_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("evenstep")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
