"""An output partition's pieces to readings, as `formats/long_table.py` reads one table whose roles are known."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from evenstep.backfill.pieces import Piece, Transfer
from evenstep.backfill.settings import Settings, in_file
from evenstep.backfill.tables import TEXT, common_types, stack
from evenstep.core.arrays import Floats, Ints, offsets_of, ranges
from evenstep.core.readings import Faults, Readings
from evenstep.errors import EvenstepError, InvalidInputError, listed
from evenstep.formats.changed_days import with_counted_hours, with_repeated_ends
from evenstep.formats.column_names import time_part
from evenstep.formats.columns import Column, distinct, is_text
from evenstep.formats.hidden_series import (
    refuse_hidden_labels,
    refuse_numbered_series,
    refuse_unfinished_time,
    several_series,
    splitting_numbers,
)
from evenstep.formats.ids import reject_missing_ids, rows_by_id
from evenstep.formats.input_schema import describe_input
from evenstep.formats.long_table import clock_parts, for_found_hours, time_input
from evenstep.formats.numbers import read_numbers
from evenstep.formats.roles import adds_up
from evenstep.formats.rows import Rows
from evenstep.formats.stated_zones import zone_of_type
from evenstep.formats.timeline import Timeline
from evenstep.formats.times import TimeInput, check_times, parse_times
from evenstep.formats.typed_times import Times

_EVIDENCE_ID = "\0evidence"


@dataclass(slots=True)
class Partition:
    """Some whole series of a backfill."""

    readings: Readings
    faults: Faults
    first_rows: dict[str, int]
    """By id, where a series first appears in the whole input."""
    empty_tables: list[str]
    """Of the whole input."""


def gather(transfers: list[Transfer], settings: Settings, *, names_files: bool) -> Partition:
    """`transfers` are in the input's order. Errors give a row of its file if `names_files`, else of the whole input."""
    # Faults are collected even if the first is to be raised, because those of the evidence do not count.
    faults = Faults(skip=True)
    for transfer in transfers:
        faults.errors = transfer.errors | faults.errors
    pieces = [piece for transfer in transfers for piece in transfer.pieces]
    readings = settings.no_series
    first_rows: dict[str, int] = {}
    if any(len(piece.rows.positions) for piece in pieces):
        reader = _Reader(pieces, settings, faults, names_files)
        try:
            readings = reader.read()
        except EvenstepError as error:
            raise _with_file(error) from None
        first_rows = reader.first_rows()
    faults.errors = {series: _with_file(error) for series, error in faults.errors.items()}
    faults.skip = settings.options.on_error == "skip"
    if faults.errors and not faults.skip:
        raise next(iter(faults.errors.values()))
    return Partition(readings, faults, first_rows, [name for transfer in transfers for name in transfer.empty])


def some_series(readings: Readings, series: slice) -> Readings:
    offsets = readings.offsets[series.start : series.stop + 1]
    rows = slice(offsets[0], offsets[-1])
    values = [column[rows] for column in readings.values]
    return replace(
        readings, ids=readings.ids[series], offsets=offsets - offsets[0], times=readings.times[rows], values=values
    )


class _FileRow(int):
    """A row's number, which also knows its file. The readers pass it on to their errors as any number."""

    file: str


def _with_file(error: EvenstepError) -> EvenstepError:
    if isinstance(row := error.row, _FileRow):
        error.row = int(row)
        return in_file(error, row.file)
    return error


class _Stack:
    """Some pieces as one table: first all their evidence, then all their own rows."""

    def __init__(self, pieces: list[Piece], starts: Ints | None) -> None:
        """`starts` has where each piece's rows start in the whole input, if rows are not counted by file."""
        self._pieces = pieces
        self._starts = starts
        self._blocks = [piece.evidence for piece in pieces] + [piece.rows for piece in pieces]
        self._offsets = offsets_of([len(block.positions) for block in self._blocks])
        self.evidence = int(self._offsets[len(pieces)])
        """How many rows of evidence there are."""

    def column(self, name: str, kind: pa.DataType) -> Column:
        return stack([block.columns[name] for block in self._blocks], kind)

    def id_column(self, name: str, kind: pa.DataType) -> Column:
        """With a value for each row of evidence, and then for each run."""
        return stack([block.ids[name] for block in self._blocks], kind)

    def number(self, row: int) -> int:
        block = int(self._offsets.searchsorted(row, "right")) - 1
        position = int(self._blocks[block].positions[row - self._offsets[block]])
        index = block % len(self._pieces)
        if self._starts is not None:
            return int(self._starts[index]) + position
        piece = self._pieces[index]
        table = int(piece.starts.searchsorted(position)) - 1
        number = _FileRow(position - piece.starts[table])
        number.file = piece.names[table]
        return number


class _Reader:
    def __init__(self, pieces: list[Piece], settings: Settings, faults: Faults, names_files: bool) -> None:
        self._pieces = pieces
        self._settings = settings
        self._roles = settings.roles
        self._names_files = names_files
        dialects = [piece.dialect for piece in pieces]
        self._from_text = any(dialect.from_text for dialect in dialects)
        self._zone = next((dialect.zone for dialect in dialects if dialect.zone), None)
        unit = next((dialect.time_unit for dialect in dialects if dialect.time_unit), None)
        self._options = settings.options.model_copy(update={"time_unit": settings.options.time_unit or unit})
        self._types = common_types([piece.header for piece in pieces], self._options)
        self._starts = offsets_of([int(piece.starts[-1]) for piece in pieces])
        self._stack = self._stack_of(list(range(len(pieces))))
        self._ids = {name: self._stack.id_column(name, self._id_type(name)) for name in self._roles.ids}
        self._rows = self._find_series(faults)

    def read(self) -> Readings:
        rows = self._rows
        options = self._options
        reject_missing_ids(rows, self._roles.ids)
        time, times = self._read_times()
        own = slice(self._stack.evidence, None)
        own_times = _times_at(times, own)
        check_times(_input_at(time, own), own_times, rows)
        numbers = self._read_values()
        if self._settings.checks_roles:
            self._check_roles(own_times.ns, numbers)

        placed = with_repeated_ends(own_times, rows, options)
        readings = rows.gather(placed.ns, placed.is_local(), placed.local_zone, numbers)
        readings.zone = zone_of_type(pa.timestamp("s", self._zone)) if self._zone else times.zone
        readings.ignored = self._roles.ignored
        if options.schema == "input":
            # From the evidence alone, so that every partition spells its times alike.
            evidence = slice(self._stack.evidence)
            first_runs = self._stack.evidence + self._first_runs()
            ids = {name: column.take(first_runs) for name, column in self._ids.items()}
            time = _input_at(time, evidence)
            readings.source = describe_input(ids, rows.ids, time, _times_at(times, evidence), readings, options)
        return readings

    def first_rows(self) -> dict[str, int]:
        run_starts = [
            start + piece.rows.positions[offsets_of(piece.rows.counts)[:-1]].astype(np.int64)
            for start, piece in zip(self._starts, self._pieces, strict=False)
        ]
        return dict(zip(self._rows.ids, np.concatenate(run_starts)[self._first_runs()].tolist(), strict=True))

    def _first_runs(self) -> Ints:
        return np.unique(self._rows.run_series, return_index=True)[1]

    def _stack_of(self, indexes: list[int]) -> _Stack:
        return _Stack([self._pieces[index] for index in indexes], None if self._names_files else self._starts[indexes])

    def _id_type(self, name: str) -> pa.DataType:
        """A float cannot hold every whole number, so ids of both types are compared as text."""
        kind = self._types[name]
        is_mixed = any(pa.types.is_integer(piece.header.types[name]) for piece in self._pieces)
        return TEXT if is_mixed and pa.types.is_floating(kind) else kind

    def _find_series(self, faults: Faults) -> Rows:
        counts = np.concatenate([piece.rows.counts for piece in self._pieces])
        evidence = self._stack.evidence
        runs = rows_by_id(self._ids, evidence + len(counts), faults, trim=self._from_text)
        present, run_series = distinct(pa.array(runs.series()[evidence:]))
        ids = [runs.ids[index] for index in present.to_pylist()]
        number = self._stack.number
        return Rows(ids, run_series, offsets_of(counts), faults, lambda row: number(evidence + row))

    def _read_times(self) -> tuple[TimeInput, Times]:
        roles = self._roles
        options = self._options
        columns = {name: self._stack.column(name, self._types[name]) for name in roles.time}
        time = time_input(columns, roles.time, for_found_hours(options) if roles.hour in roles.time else options)
        return time, with_counted_hours(time, parse_times(time, options, from_text=self._from_text), options)

    def _read_values(self) -> dict[str, Floats]:
        """Tables that write their numbers in different ways, as CSV and Parquet do, are read apart."""
        names = (*self._roles.values, *self._roles.booleans)
        alike = defaultdict(list)
        for index, piece in enumerate(self._pieces):
            alike[piece.dialect.semicolons, *(is_text(piece.header.types[name]) for name in names)].append(index)
        groups = list(alike.values())
        if len(groups) == 1:
            return self._read_numbers(groups[0])
        offsets = offsets_of([len(piece.rows.positions) for piece in self._pieces])
        numbers = {name: np.empty(offsets[-1]) for name in names}
        for indexes in groups:
            rows = ranges(offsets[indexes], np.diff(offsets)[indexes])
            for name, column in self._read_numbers(indexes).items():
                numbers[name][rows] = column
        return numbers

    def _read_numbers(self, indexes: list[int]) -> dict[str, Floats]:
        """Of these pieces. Their evidence is read as one more series."""
        pieces = [self._pieces[index] for index in indexes]
        table = self._stack_of(indexes)
        run_offsets = offsets_of([len(piece.rows.counts) for piece in self._pieces])
        runs = ranges(run_offsets[indexes], np.diff(run_offsets)[indexes])
        series = np.concatenate([[len(self._rows.ids)], self._rows.run_series[runs]])
        offsets = offsets_of(np.concatenate([[table.evidence], np.diff(self._rows.run_offsets)[runs]]))
        faults = self._rows.faults
        rows = Rows([*self._rows.ids, _EVIDENCE_ID], series, offsets, faults, table.number)

        options = self._options
        types = common_types([piece.header for piece in pieces], options)
        hint = "" if options.value_columns else "; if the column is no value, set value_columns or id_column"
        numbers: dict[str, Floats] = {}
        for names, semicolons in ((self._roles.values, pieces[0].dialect.semicolons), (self._roles.booleans, False)):
            columns = {name: table.column(name, types[name]) for name in names}
            numbers |= read_numbers(columns, rows, options, semicolons=semicolons, hint=hint)
        faults.errors.pop(_EVIDENCE_ID, None)
        return {name: column[table.evidence :] for name, column in numbers.items()}

    def _check_roles(self, times: Ints, numbers: dict[str, Floats]) -> None:
        """Refuse rows that show what the sample did not: that reading on would mix series, or the hours of a day."""
        options = self._options
        rows = self._rows
        names = self._settings.carried_columns()
        columns = {name: self._stack.column(name, self._types[name])[self._stack.evidence :] for name in names}
        labels = {name: content for name, content in self._roles.left_over.items() if name in columns}
        roles = replace(self._roles, left_over=labels)
        if roles.hour and roles.hour not in roles.time:
            _refuse_hours(roles.time, clock_parts(columns, roles, roles.hour, Timeline(rows.series(), times)))
        if labels and options.id_column is None:
            refuse_hidden_labels(columns, roles, Timeline(rows.series(), times))
        values = {name: numbers[name] for name in roles.values}
        if not roles.ids and options.id_column is None and not options.value_columns:
            refuse_numbered_series(values, times)
        if not adds_up(options) and (splitting := splitting_numbers(columns, roles, rows, times)):
            raise several_series(splitting, roles.ids)
        if not options.time_column and len(values) > 1 and time_part(roles.time[0]) == "year" and not adds_up(options):
            refuse_unfinished_time(roles, Timeline(rows.series(), times))


def _refuse_hours(time: tuple[str, ...], clock: list[str]) -> None:
    if clock:
        raise InvalidInputError(
            f"rows of one date differ in {listed(clock)}; set time_column to {','.join([*time, *clock])} to keep "
            f"them apart, or to {','.join(time)} to combine them",
            code="ambiguous_column",
            column=clock[0],
            option="time_column",
        )


def _times_at(times: Times, rows: slice) -> Times:
    return times._replace(ns=times.ns[rows], kinds=times.kinds if isinstance(times.kinds, int) else times.kinds[rows])


def _input_at(time: TimeInput, rows: slice) -> TimeInput:
    parts = time.parts and {name: (part, column[rows]) for name, (part, column) in time.parts.items()}
    return TimeInput(time.name, time.column[rows], parts)
