"""A model that returns its input, and misbehaves when it meets certain values."""

import ctypes
import os
import sys
import time
from pathlib import Path

RAISE, EXIT, CRASH, HANG, HOLD, HOG, FAULT, MISLEAD = range(-1, -9, -1)


def echo(windows):
    values = windows[:, -1, 0].tolist()
    folder = Path(os.environ["FAULTY_MODEL_FOLDER"])
    if (folder / "broken").exists():
        raise OSError("the weights are gone")
    with (folder / "batches").open("a") as batches:
        print(*values, file=batches)
    while HOLD in values and not (folder / "release").exists():
        time.sleep(0.005)
    if RAISE in values:
        raise ValueError(f"cannot digest {values}")
    if MISLEAD in values:
        raise ValueError("failed to allocate order 7: out of memory")
    if EXIT in values:
        sys.exit(3)
    if CRASH in values:
        os._exit(3)
    if HANG in values:
        ctypes.PyDLL(None).sleep(600)  # with the GIL held
    if HOG in values:
        _hog(windows)
    if FAULT in values:
        import cupy

        cupy.RawKernel('extern "C" __global__ void fault() { *(volatile int*)8 = 1; }', "fault")((1,), (1,), ())
    return windows[:, -1]


def _hog(windows):
    """Memory for two series, and no more."""
    if hasattr(windows, "get"):
        import cupy

        cupy.empty(len(windows) * 24 * 2**20, "uint8")
    elif len(windows) > 2:
        bytearray(2**60)
