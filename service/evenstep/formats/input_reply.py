"""For `schema=input`: a reply's id and time columns, named, typed and spelled as the input's were."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Array, Ints
from evenstep.core.instants import DAY, UNITS
from evenstep.core.options import TimeFormat
from evenstep.core.source import Source, TimeColumn
from evenstep.core.steps import MONTHS, parse_step
from evenstep.core.table import TIME, Result, Table
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.columns import distinct, is_text
from evenstep.formats.ids import spell_ids
from evenstep.formats.stated_zones import first_instant, to_local
from evenstep.formats.time_templates import ISO_LOCAL, ISO_ZONED, can_spell, spell

_CHECKED_ROWS = 2**18


def at_input_dates(result: Result) -> Result:
    """Series that were dated at month ends get those dates again, if their step is in months."""
    source = result.source
    if source:
        check_names(source, result.dtypes)
    if source is None or not source.month_ends:
        return result
    pieces = [partial(lambda piece: _at_month_ends(piece(), source), piece) for piece in result.pieces]
    return replace(result, pieces=list(pieces), source=replace(source, month_ends={}))


def _at_month_ends(table: Table, source: Source) -> Table:
    # For each series: the months in a cell, or 0 to leave it alone, and a month to which its dates are congruent.
    sizes = np.zeros(len(table.ids), np.int64)
    anchors = np.zeros(len(table.ids), np.int64)
    is_anchored = np.zeros(len(table.ids), bool)
    months_in = {name: _months_in(name) for name in set(table.steps)}
    for index, (name, step) in enumerate(zip(table.ids, table.steps, strict=True)):
        if name in source.month_ends and (size := months_in[step]):
            anchors[index], divisor = source.month_ends[name]
            sizes[index] = size
            is_anchored[index] = divisor % size == 0
    owners = np.repeat(np.arange(len(table.ids)), np.diff(table.offsets))

    def moved(column: Array) -> Array:
        rows = np.flatnonzero((sizes[owners] > 0) & ~np.isnat(column.view("M8[ns]")))
        series = owners[rows]
        times = column.view(np.int64).copy()
        labels = to_local(source.grid_zone, times[rows]).view("M8[ns]")
        months = labels.astype("M8[M]").view(np.int64)
        # A cell that holds several of the input's months is dated by its last.
        months = months + np.where(is_anchored[series], (anchors[series] - months) % sizes[series], sizes[series] - 1)
        month_ends = first_instant(source.grid_zone, (months + 1).view("M8[M]").astype("M8[ns]").view(np.int64) - DAY)
        times[rows] = np.where(labels == labels.astype("M8[M]"), month_ends, times[rows])
        return times.view(column.dtype)

    columns = {name: moved(each) if each.dtype.type is TIME else each for name, each in table.columns.items()}
    return replace(table, times=moved(table.times), columns=columns)


def _months_in(step_name: str) -> int:
    if not step_name.endswith(("mo", "q", "y")):
        return 0
    step = parse_step(step_name)
    return step.size if step.unit == MONTHS else 0


def for_text(source: Source, time_format: TimeFormat) -> Source:
    """For CSV and JSON: ids as text, and times as epoch numbers if `time_format` asks for those."""
    ids = {}
    for name, column in source.ids.items():
        spellings, codes = spell_ids(name, column, np.arange(len(column)), trim=False)
        ids[name] = pa.array(spellings, pa.string()).take(codes)
    epoch = TimeColumn(source.times[0].name, pa.float64(), time_format.removeprefix("epoch_"))
    return replace(source, ids=ids, times=source.times if time_format == "iso" else (epoch,))


def check_names(source: Source, outputs: Iterable[str]) -> None:
    taken = {*source.ids, *(column.name for column in source.times)}
    if name := next((name for name in outputs if name in taken), None):
        raise InvalidInputError(
            f"with schema=input the reply would have two columns named {quote(name)}; rename the input's",
            code="duplicate_column",
            column=name,
            option="schema",
        )


def known_times(column: Array) -> Ints:
    """Those of a TIME column that are not null."""
    return np.asarray(column[~np.isnat(column)].view(np.int64))


def every_time(result: Result) -> Iterator[Ints]:
    """The rows' times, and those in TIME columns."""
    names = result.names_of(TIME)
    for piece in result.pieces:
        table = piece()
        yield table.times
        yield from (known_times(table.columns[name]) for name in names)


class InputColumns:
    """The id and time columns of one reply.

    If the input's time columns cannot hold the reply's times, as dates cannot hold hours, one finer column does.
    """

    def __init__(self, source: Source, times: Iterable[Ints]) -> None:
        self._source = source
        self._times = source.times
        self.is_finer = not all(self._can_hold(np.unique(block)) for each in times for block in _blocks(each))
        if self.is_finer:
            self._times = with_finer_times(source).times
        self.id_bytes = sum(map(_widest, source.ids.values()))
        """At most how long a row's ids are. They keep any spaces that the series' names have lost."""
        self.fields = [pa.field(name, column.type) for name, column in source.ids.items()]
        self.fields += [pa.field(column.name, _buildable(column.type)) for column in self._times]

    @classmethod
    def of(cls, result: Result) -> "InputColumns | None":
        return cls(result.source, every_time(result)) if result.source else None

    def ids(self, names: list[str], rows: Ints) -> list[pa.Array]:
        """`rows` gives each row's index into `names`."""
        positions = np.array([self._source.positions[name] for name in names], np.int64)[rows]
        return [_one_chunk(column.take(positions)) for column in self._source.ids.values()]

    def times(self, instants: Ints, *, as_text: bool = False) -> list[pa.Array]:
        """`as_text` is for formats that have numbers, but no types for times."""
        values, rows = distinct(pa.array(instants, pa.int64()))
        return [self._convert(column, values.to_numpy(), as_text).take(rows) for column in self._times]

    def whole_times(self, instants: Ints, *, as_text: bool = True) -> pa.Array:
        """In one column, as JSON has them."""
        if len(self._times) == 1:
            return self.times(instants, as_text=as_text)[0]
        return self._convert(TimeColumn("", pa.string(), ISO_LOCAL), instants, as_text=True)

    def other_times(self, column: Array, *, as_text: bool = False) -> pa.Array:
        """A TIME column, typed and spelled as the rows' own times are."""
        is_null = np.isnat(column)
        positions = pa.array((~is_null).cumsum() - 1, mask=is_null)
        return self.whole_times(known_times(column), as_text=as_text).take(positions)

    def _can_hold(self, instants: Ints) -> bool:
        if len(instants) == 0:
            return True
        first = self._times[0]
        if first.spelling in UNITS:
            if not pa.types.is_floating(first.type) and (instants % UNITS[first.spelling]).any():
                return False
        elif not can_spell("".join(column.spelling for column in self._times), to_local(self._source.zone, instants)):
            return False
        try:
            for column in self._times:
                self._convert(column, instants if pa.types.is_temporal(column.type) else instants[[0, -1]], False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return False
        return True

    def _convert(self, column: TimeColumn, instants: Ints, as_text: bool) -> pa.Array:
        kind = _buildable(column.type)
        if column.spelling in UNITS:
            whole, rest = np.divmod(instants, unit := UNITS[column.spelling])
            numbers = pa.array(whole + rest / unit if rest.any() else whole)
            return numbers if as_text else numbers.cast(kind, safe=not pa.types.is_floating(kind))
        local = to_local(self._source.zone, instants)
        if not pa.types.is_temporal(kind) or as_text:
            texts = spell(column.spelling, local, local - instants)
            return texts if pa.types.is_temporal(kind) else texts.cast(kind)
        if pa.types.is_time(kind):
            return pa.array(local % DAY, pa.time64("ns")).cast(kind)
        if pa.types.is_timestamp(kind) and kind.tz:
            is_date = len(self._times) > 1
            ticks = first_instant(self._source.zone, local - local % DAY) if is_date else instants
            return pa.array(ticks, pa.timestamp("ns", kind.tz)).cast(kind)
        return pa.array(local - local % DAY if len(self._times) > 1 else local, pa.timestamp("ns")).cast(kind)


def _blocks(times: Ints) -> Iterator[Ints]:
    return (times[start : start + _CHECKED_ROWS] for start in range(0, len(times), _CHECKED_ROWS))


def _widest(column: pa.Array) -> int:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return 0
    return int(pc.max(pc.binary_length(column)).as_py() or 0)


def with_finer_times(source: Source) -> Source:
    """With one time column that can hold any time."""
    return replace(source, times=(_finer(source.times[0]),))


def _finer(column: TimeColumn) -> TimeColumn:
    is_zoned = column.spelling in UNITS or column.spelling.endswith(("{offset}", "{zone}"))
    template = ISO_ZONED if is_zoned else ISO_LOCAL
    if is_text(column.type):
        return column._replace(spelling=template)
    zone = getattr(column.type, "tz", None) or ("UTC" if is_zoned else None)
    return TimeColumn(column.name, pa.timestamp("ns", zone), template)


def _buildable(kind: pa.DataType) -> pa.DataType:
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _one_chunk(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
