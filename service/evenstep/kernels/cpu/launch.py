"""How CPU kernels are declared and shared out among threads.

A kernel takes a range of tiles or series, the SERIES records, and its own arguments. Kernels release the GIL
and run on our own pool: Numba's `parallel=True` is not safe in a process that forks or calls from two threads.
"""

import math
import zlib
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE, Batch
from evenstep.core.budget import budget, checkpoint
from evenstep.core.threads import parallel_map, usable_cores

Function = TypeVar("Function", bound=Callable[..., Any])

# Handing work to a sleeping thread takes tens of microseconds, so smaller shares lose time.
_SMALLEST_SHARE_NS = 150_000
_SHARES_PER_ROUND = 16  # a few milliseconds of one thread


class Kernel(NamedTuple):
    """A compiled kernel and its rough cost."""

    run: Any
    ns_per_cell: float


KERNELS: dict[str, Kernel] = {}


def _sources_digest() -> str:
    """Of the files whose code and constants are compiled into the kernels."""
    kernels = Path(__file__).parents[1]
    paths = [*kernels.glob("*.py"), *kernels.glob("cpu/*.py"), *kernels.parent.glob("core/*.py")]
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sorted(paths))):08x}"


_SOURCES_DIGEST = _sources_digest()
_WITHOUT_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def compiled(function: Function, *, allocates: bool = True) -> Function:
    """For a function that Python calls. Numba's cache misses a change in what it imports, so its name carries that."""
    function.__qualname__ += f"_{_SOURCES_DIGEST}"
    options = {"no_cfunc_wrapper": True, "_nrt": allocates}
    return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy", **options))


def internal(function: Function) -> Function:
    """For a function that only compiled code calls. Its wrappers for Python would take longer to compile than it."""
    return cast(Function, numba.njit(function, error_model="numpy", **_WITHOUT_WRAPPERS))


def uncounted(function: Function) -> Function:
    """For an internal function that runs for each cell and allocates nothing. Counting its arrays' references would
    cost more than its work."""
    return cast(Function, numba.njit(function, error_model="numpy", _nrt=False, forceinline=True, **_WITHOUT_WRAPPERS))


def reordered(function: Function) -> Function:
    """For a plain sum, which can use vector instructions only if its terms may be added in another order.

    Its loop must store nothing, or the order would depend on how near its arrays happen to lie in memory.
    """
    return cast(Function, numba.njit(function, fastmath={"reassoc"}, **_WITHOUT_WRAPPERS))


def inlined(function: Function) -> Function:
    return cast(Function, numba.njit(function, inline="always", error_model="numpy"))


def kernel(*, ns_per_cell: float, allocates: bool = True) -> Callable[[Function], Function]:
    """Register a kernel under its name. The rough cost only decides how many threads are worth waking."""

    def register(function: Function) -> Function:
        run = compiled(function, allocates=allocates)
        KERNELS[function.__name__] = Kernel(run, ns_per_cell)
        return run

    return register


@internal
def locate(series: Array, tile: int) -> tuple[int, int, int]:
    """The series that owns a tile, and the tile's range of that series' cells."""
    low, high = 0, len(series)
    while high - low > 1:
        middle = (low + high) // 2
        if series[middle].tile_at <= tile:
            low = middle
        else:
            high = middle
    start = (tile - series[low].tile_at) * TILE
    return low, start, min(start + TILE, series[low].cells)


@inlined
def locate_after(series: Array, index: int, tile: int) -> tuple[int, int, int]:
    """As `locate` with no search, given the series that owns this tile or the one before."""
    index += tile == series[index].tile_at + series[index].tiles
    start = (tile - series[index].tile_at) * TILE
    return index, start, min(start + TILE, series[index].cells)


@inlined
def cells_of(s: Array, column: Array) -> Array:
    return column[s.cell_at : s.cell_at + s.cells]


unsigned: Any = np.uint64
"""An index that cannot be negative, which spares Numba's check for counting from the end."""
boolean: Any = np.bool_
"""For a constant argument. Numba compiles a function anew for each literal that it is called with."""


@inlined
def finite_or_nan(number: float) -> float:
    return number if abs(number) < np.inf else np.nan


class CpuDevice:
    """The device that runs kernels on this process's threads."""

    name = "cpu"
    xp: ModuleType = np
    memory = None

    def over_tiles(self, kernel: str, batch: Batch, *arguments: Array) -> None:
        _run(KERNELS[kernel], batch, arguments, by_series=False)

    def over_series(self, kernel: str, batch: Batch, *arguments: Array) -> None:
        _run(KERNELS[kernel], batch, arguments, by_series=True)


def _run(kernel: Kernel, batch: Batch, arguments: tuple[Array, ...], *, by_series: bool) -> None:
    checkpoint()
    shape = batch.shape
    shares = max(shape.cells, shape.readings) * kernel.ns_per_cell / _SMALLEST_SHARE_NS
    if shares < 2:
        kernel.run(0, shape.series if by_series else shape.tiles, batch.series, *arguments)
        return
    threads = min(usable_cores(), int(shares))
    # Under a budget the work goes in rounds. Between them it can be given up, and another batch can use the pool.
    pieces = threads * (math.ceil(shares / threads / _SHARES_PER_ROUND) if budget.get() else 1)
    cuts = np.arange(pieces + 1) * shape.tiles // pieces
    if by_series:  # cut by tiles all the same: threads need equal work, not equal numbers of series
        cuts = batch.series["tile_at"].searchsorted(cuts)
    ranges = list(pairwise(np.unique(cuts).tolist()))
    for at in range(0, len(ranges), threads):
        checkpoint()
        parallel_map(lambda each: kernel.run(*each, batch.series, *arguments), ranges[at : at + threads])
