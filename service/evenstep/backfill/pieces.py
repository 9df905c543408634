"""Cutting an input partition by id into a piece for each output partition."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa

from evenstep.backfill.evidence import evidence_rows
from evenstep.backfill.settings import Settings, wanted_part
from evenstep.backfill.tables import Dialect, Header, InputTable, check_names, common_types, plain_column
from evenstep.core.arrays import Array, Ints, offsets_of
from evenstep.core.readings import Faults
from evenstep.errors import EvenstepError
from evenstep.formats.columns import Column, is_binary, value_type
from evenstep.formats.ids import rows_by_id

_EVIDENT_SERIES = 3


class RowBlock(NamedTuple):
    """Some rows of a piece, as runs of one series."""

    ids: dict[str, Column]
    """The id columns, with one value for each run."""
    counts: Ints
    columns: dict[str, Column]
    positions: Array
    """Each row's number in its table, plus that table's entry in `Piece.starts`."""


@dataclass(frozen=True, slots=True)
class Piece:
    """The rows of some adjoining tables that go to one output partition. The tables have one schema."""

    header: Header
    dialect: Dialect
    names: list[str]
    """Of the tables."""
    starts: Ints
    """Where each table's positions start, and then where the last one's end."""
    errors: dict[str, EvenstepError]
    evidence: RowBlock
    """The same in every piece of these tables."""
    rows: RowBlock


def cut(tables: Iterable[InputTable], settings: Settings, partitions: int) -> list[list[Piece]]:
    """For each output partition, its pieces in the order of the tables."""
    pieces: list[list[Piece]] = [[] for _ in range(partitions)]
    checked = (_checked(each, settings) for each in tables if len(each.table))
    for _, alike in groupby(checked, lambda each: (each.table.schema, each.dialect)):
        for partition, piece in enumerate(_cut_alike(list(alike), settings, partitions)):
            pieces[partition].append(piece)
    return pieces


def _checked(each: InputTable, settings: Settings) -> InputTable:
    each = wanted_part(each, settings.options)
    common_types([settings.header, each.header()], settings.options)
    names = list(dict.fromkeys([*settings.roles.ids, *settings.carried_columns()]))
    check_names(each.header(), settings.header, names)
    return replace(each, table=each.table.select(names))


def _cut_alike(tables: list[InputTable], settings: Settings, partitions: int) -> Iterator[Piece]:
    first = tables[0]
    table = pa.concat_tables([each.table for each in tables])
    starts = offsets_of([int(each.numbers[-1]) for each in tables])
    positions = np.concatenate([start + each.numbers for start, each in zip(starts, tables, strict=False)])
    positions = positions.astype(np.min_scalar_type(starts[-1]))
    evident = evidence_rows(table, settings.roles, settings.options)
    ids = {name: _one_array(table[name]) for name in settings.roles.ids}
    columns = {name: _one_array(table[name]) for name in settings.carried_columns()}

    def block(rows: Ints, first_rows: Ints, counts: Ints) -> RowBlock:
        return RowBlock(_take(ids, first_rows), counts, _take(columns, rows), positions[rows])

    order, counts, series_offsets = _sort_by_partition(ids, len(table), partitions)
    offsets = offsets_of(counts)
    first_rows = order[offsets[:-1]]
    # With a few series' ids, a partition whose own ids are all blank can tell that others are not.
    evident = np.union1d(evident, first_rows[:_EVIDENT_SERIES])
    evidence = block(evident, evident, np.ones_like(evident))
    names = [each.name for each in tables]
    errors = {series: error for each in reversed(tables) for series, error in each.errors.items()}
    for series in map(slice, series_offsets, series_offsets[1:]):
        rows = block(order[offsets[series.start] : offsets[series.stop]], first_rows[series], counts[series])
        yield Piece(first.header(), first.dialect, names, starts, errors, evidence, rows)


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    """Arrow's `take` would join the chunks again on each call."""
    if pa.types.is_string(column.type) and column.nbytes >= 2**31:
        column = column.cast(pa.large_string())
    return column.combine_chunks()


def _take(columns: dict[str, Column], rows: Ints) -> dict[str, Column]:
    """Not as dictionaries, of which each piece would have a whole copy."""
    return {name: plain_column(column.take(rows), value_type(column)) for name, column in columns.items()}


def _sort_by_partition(ids: dict[str, Column], length: int, partitions: int) -> tuple[Ints, Ints, Ints]:
    """Order the rows by partition, then by their series' first row, and otherwise as they are.

    Returns that order, each series' number of rows, and the offsets of each partition's series.
    """
    # How bytes are spelled depends on the other ids, so only the same bytes are sure to be spelled alike.
    rows = rows_by_id({name: _hashable(column) for name, column in ids.items()}, length, Faults(), trim=False)
    # Without spaces, since around an id they count in some formats and not in others.
    homes = np.array([crc32("".join(name.split()).encode()) for name in rows.ids], np.int64) % partitions
    ranks = homes.argsort(kind="stable").argsort().astype(np.min_scalar_type(len(homes)))
    row_ranks = np.repeat(ranks[rows.run_series], np.diff(rows.run_offsets))
    series_offsets = offsets_of(np.bincount(homes, minlength=partitions))
    return row_ranks.argsort(kind="stable"), np.bincount(row_ranks, minlength=len(homes)), series_offsets


def _hashable(column: Column) -> Column:
    if not is_binary(value_type(column)):
        return column
    encoded = plain_column(column, pa.large_binary()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded.indices, [value.hex() for value in encoded.dictionary.to_pylist()])
