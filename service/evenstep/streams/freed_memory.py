"""Giving freed memory back to the system."""

import ctypes

import pyarrow as pa


def release_freed_memory() -> None:
    """The allocators keep it for reuse, by thread. After loading, that is far more than appends need."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
        trim(0)
