"""Readings that cuDF groups and sorts, and that then stay on the GPU. Only their summary comes to the host."""

from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
import pyarrow as pa
import pylibcudf as plc
from msgspec.structs import asdict

from evenstep.core.arrays import Array, Ints, offsets_of
from evenstep.core.cadence import median_gaps
from evenstep.core.instants import EARLIEST, LATEST, UNITS
from evenstep.core.limits import MAX_ID_LENGTH
from evenstep.core.readings import SeriesSummary
from evenstep.formats.rows import DEFAULT_ID
from evenstep.plan.packing import Packing
from evenstep.runtime.batch_slice import BatchSlice, batch_slices
from evenstep.runtime.gpu_runner import ResidentSlice

_TICKS = {
    plc.TypeId.TIMESTAMP_SECONDS: UNITS["s"],
    plc.TypeId.TIMESTAMP_MILLISECONDS: UNITS["ms"],
    plc.TypeId.TIMESTAMP_MICROSECONDS: UNITS["us"],
    plc.TypeId.TIMESTAMP_NANOSECONDS: UNITS["ns"],
}
_MOST_ID_BYTES = 2**26


@dataclass(slots=True)
class CudfReadings:
    """As `Readings`, but on the GPU."""

    summary: SeriesSummary
    offsets: Ints
    times: Array
    values: Array
    """[columns, readings]"""

    def slices(self, packing: Packing, input_buffer: Array, output_buffer: Array, pinned: bool) -> list[BatchSlice]:
        """A `Slicer` for the job that was planned from the summary, and so packed without any readings."""
        slices: list[BatchSlice] = []
        for series, each in zip(
            packing.series(), batch_slices(packing, input_buffer, output_buffer, pinned), strict=True
        ):
            rows = slice(self.offsets[series.start], self.offsets[series.stop])
            slices.append(ResidentSlice(**asdict(each), times=self.times[rows], values=self.values[:, rows]))
        return slices


def gather_on_gpu(ids: Any, times: Any, values: dict[str, Any], *, with_gaps: bool) -> CudfReadings | None:
    """From pylibcudf columns, on the current stream. None if any row is bad: the host's path will say why."""
    tick = _TICKS.get(times.type().id())
    if tick is None or times.size() == 0 or times.null_count() or (ids is not None and ids.null_count()):
        return None
    ticks = _view(times, np.int64)
    if int(ticks.min()) * tick < EARLIEST or int(ticks.max()) * tick > LATEST:
        return None
    numbered = ([DEFAULT_ID], cupy.zeros(len(ticks), np.int32)) if ids is None else _number_series(ids)
    if numbered is None:
        return None
    names, series = numbered

    order: Array = slice(None)
    if ((series[1:] < series[:-1]) | ((series[1:] == series[:-1]) & (ticks[1:] < ticks[:-1]))).any():
        order = ticks.argsort()  # CuPy's sort is stable, so ties keep their row order
        order = order[series[order].argsort()]
    instants = ticks[order] * tick
    numbers = cupy.empty((len(values), len(ticks)))
    for row, column in zip(numbers, values.values(), strict=True):
        row[...] = _view(_floats(column), np.float64)[order]

    starts = series[order].searchsorted(cupy.arange(len(names) + 1, dtype=np.int32))
    counts, first, last = cupy.stack([starts[1:] - starts[:-1], instants[starts[:-1]], instants[starts[1:] - 1]]).get()
    offsets = offsets_of(counts)
    gaps = median_gaps(instants, offsets, cupy).get() if with_gaps else None
    cupy.cuda.get_current_stream().synchronize()  # the caller's columns may now be freed
    return CudfReadings(SeriesSummary(names, tuple(values), counts, first, last, gaps), offsets, instants, numbers)


def _view(column: Any, dtype: type) -> Array:
    size = np.dtype(dtype).itemsize
    memory = cupy.cuda.UnownedMemory(column.data().ptr + column.offset() * size, column.size() * size, column)
    return cupy.ndarray(column.size(), dtype, cupy.cuda.MemoryPointer(memory, 0))


def _floats(column: Any) -> Any:
    stream = cupy.cuda.get_current_stream()
    float64 = plc.DataType(plc.TypeId.FLOAT64)
    if column.type() != float64:
        column = plc.unary.cast(column, float64, stream)
    if column.null_count():
        column = plc.replace.replace_nulls(column, plc.Scalar.from_py(float("nan"), float64, stream), stream)
    return column


def _number_series(ids: Any) -> tuple[list[str], Array] | None:
    """The ids in order of first appearance, and each row's place among them."""
    stream = cupy.cuda.get_current_stream()
    keys, indices = plc.transform.encode(plc.Table([ids]), stream)
    (distinct,) = keys.columns()
    codes = _view(indices, np.int32)
    if distinct.device_buffer_size() > _MOST_ID_BYTES:
        return None
    names = distinct.to_arrow(stream=stream).cast(pa.large_string())
    try:
        names.validate(full=True)
    except pa.ArrowInvalid:
        return None

    run_starts = cupy.flatnonzero(cupy.concatenate([cupy.ones(1, bool), codes[1:] != codes[:-1]])).astype(np.int32)
    first_rows = cupy.full(len(names), len(codes), np.int32)
    cupy.minimum.at(first_rows, codes[run_starts], run_starts)
    order = first_rows.argsort()
    ordered: list[str] = names.take(order.get()).to_pylist()
    if not all(0 < len(name) <= MAX_ID_LENGTH for name in ordered):
        return None
    return ordered, order.argsort().astype(np.int32)[codes]
