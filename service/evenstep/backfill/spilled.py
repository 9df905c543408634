"""Partitions' results on disk, and all of them as one result whose series are in the input's order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from evenstep.backfill.tables import stack
from evenstep.core.arrays import Array, Ints, offsets_of, ranges
from evenstep.core.source import Source
from evenstep.core.table import TEXT, TIME, Result, Table
from evenstep.formats.columns import distinct

_PIECE_BYTES = 32 * 2**20


@dataclass(slots=True)
class SpilledResult:
    """A result whose rows are in a file, as records of a time and each column. Text is numbered."""

    path: Path
    result: Result
    """With no pieces."""
    ids: list[str]
    steps: list[str]
    counts: Ints
    first_rows: Ints
    """Where each series first appears in the input. They rise."""
    words: list[str | None]

    def read(self, start: int, stop: int) -> list[Array]:
        record = _record(self.result)
        rows = np.fromfile(self.path, record, stop - start, offset=start * record.itemsize)
        words = np.array(self.words, object)
        dtypes = [np.int64, *self.result.dtypes.values()]
        columns = [rows[f"f{index}"] for index in range(len(dtypes))]
        return [words[column] if dtype is TEXT else column for column, dtype in zip(columns, dtypes, strict=True)]


def _record(result: Result) -> np.dtype[np.void]:
    kinds = [np.int32 if dtype is TEXT else "M8[ns]" if dtype is TIME else dtype for dtype in result.dtypes.values()]
    return np.dtype([("", kind) for kind in (np.int64, *kinds)])


def spill(result: Result, first_rows: dict[str, int], path: Path) -> SpilledResult:
    ids: list[str] = []
    steps: list[str] = []
    counts = [np.empty(0, np.int64)]
    words: dict[str | None, int] = {}
    with path.open("wb") as file:
        for table in (piece() for piece in result.pieces):
            ids += table.ids
            steps += table.steps
            counts.append(np.diff(table.offsets))
            rows = np.empty(len(table.times), _record(result))
            for index, column in enumerate([table.times, *table.columns.values()]):
                rows[f"f{index}"] = _numbered(column, words) if column.dtype.type is TEXT else column
            file.write(rows.view(np.uint8).data)
    firsts = np.array([first_rows[name] for name in ids], np.int64)
    return SpilledResult(path, replace(result, pieces=[]), ids, steps, np.concatenate(counts), firsts, list(words))


def _numbered(column: Array, words: dict[str | None, int]) -> Array:
    values, codes = distinct(pa.array(column, pa.string()))
    return np.array([words.setdefault(word, len(words)) for word in values.to_pylist()], np.int32)[codes]


def merge(parts: Sequence[SpilledResult]) -> Result:
    """Each of its pieces reads one stretch of each file."""
    with_series = [part for part in parts if part.ids] or parts[:1]
    first = with_series[0].result
    merged = _Merged(with_series)
    rows = offsets_of(merged.counts[merged.order])
    size = max(1, _PIECE_BYTES // _record(first).itemsize)
    cuts = np.unique([0, *rows.searchsorted(np.arange(size, rows[-1], size)), len(merged.order)]).tolist()
    errors = dict(chain.from_iterable((part.result.errors or {}).items() for part in parts))
    return replace(
        first,
        rows=int(rows[-1]),
        pieces=[partial(merged.table, series) for series in map(slice, cuts, cuts[1:])],
        errors=None if first.errors is None else errors,
        source=first.source and _merged_source([part.result.source for part in with_series if part.result.source]),
    )


class _Merged:
    """The parts' series end to end, and the `order` in which the input has them."""

    def __init__(self, parts: Sequence[SpilledResult]) -> None:
        self._parts = parts
        self._ids = [name for part in parts for name in part.ids]
        self._steps = [step for part in parts for step in part.steps]
        self._part_offsets = offsets_of([len(part.ids) for part in parts])
        self.counts = np.concatenate([part.counts for part in parts])
        self._offsets = offsets_of(self.counts)
        self.order = np.concatenate([part.first_rows for part in parts]).argsort(kind="stable")

    def table(self, positions: slice) -> Table:
        series = self.order[positions]
        by_part = np.sort(series)
        bounds = by_part.searchsorted(self._part_offsets)
        stretches = []
        for part, first_series, start, stop in zip(self._parts, self._part_offsets, bounds, bounds[1:], strict=False):
            if start < stop:
                rows = self._offsets[[by_part[start], by_part[stop - 1] + 1]] - self._offsets[first_series]
                stretches.append(part.read(*rows.tolist()))
        counts = self.counts[series]
        order = ranges(offsets_of(self.counts[by_part])[by_part.searchsorted(series)], counts)
        times, *columns = (np.concatenate(each)[order] for each in zip(*stretches, strict=True))
        ids = [self._ids[index] for index in series.tolist()]
        steps = [self._steps[index] for index in series.tolist()]
        return Table(
            ids, steps, offsets_of(counts), times, dict(zip(self._parts[0].result.dtypes, columns, strict=True))
        )


def _merged_source(sources: list[Source]) -> Source:
    first = sources[0]
    ids = {name: stack([each.ids[name] for each in sources], column.type) for name, column in first.ids.items()}
    return replace(
        first,
        ids={name: column.combine_chunks() for name, column in ids.items()},
        positions={name: at for at, name in enumerate(name for each in sources for name in each.positions)},
        month_ends=dict(chain.from_iterable(each.month_ends.items() for each in sources)),
    )
