"""Cutting an input partition by id into a piece for each output partition."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.backfill.evidence import evidence_rows, first_of_each, keys_of
from evenstep.backfill.settings import Settings, check_blank_columns, wanted_part
from evenstep.backfill.tables import TEXT, Dialect, Header, InputTable, check_names, common_types, plain_column
from evenstep.core.arrays import Array, Ints, offsets_of
from evenstep.errors import EvenstepError
from evenstep.formats.columns import Column, distinct, is_binary, to_numpy, value_type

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
    evidence: RowBlock
    """The same in every piece of these tables."""
    rows: RowBlock


class Transfer(NamedTuple):
    """What one input partition sends to one output partition."""

    pieces: list[Piece]
    """In the order of the tables."""
    errors: dict[str, EvenstepError]
    """Of all series that were skipped in parsing."""
    empty: list[str]
    """The names of all tables that have no rows."""


def cut(tables: list[InputTable], settings: Settings, partitions: int) -> list[Transfer]:
    errors = {series: error for each in reversed(tables) for series, error in each.errors.items()}
    empty = [each.name for each in tables if not len(each.table)]
    transfers = [Transfer([], errors, empty) for _ in range(partitions)]
    checked = (_checked(each, settings) for each in tables if len(each.table))
    for _, alike in groupby(checked, lambda each: (each.table.schema, each.dialect)):
        for transfer, piece in zip(transfers, _cut_alike(list(alike), settings, partitions), strict=True):
            transfer.pieces.append(piece)
    return transfers


def _checked(each: InputTable, settings: Settings) -> InputTable:
    each = wanted_part(each, settings.options).named_as(settings.header.types)
    common_types([settings.header, each.header()], settings.options)
    names = list(dict.fromkeys([*settings.roles.ids, *settings.carried_columns()]))
    check_names(each.header(), settings.header, names)
    check_blank_columns(each, settings)
    return replace(each, table=each.table.select(names))


def _cut_alike(tables: list[InputTable], settings: Settings, partitions: int) -> Iterator[Piece]:
    first = tables[0]
    table = pa.concat_tables([each.table for each in tables])
    starts = offsets_of([int(each.numbers[-1]) for each in tables])
    narrow = np.min_scalar_type(starts[-1])
    positions = np.concatenate([(at + each.numbers).astype(narrow) for at, each in zip(starts, tables, strict=False)])
    evident = evidence_rows(table, settings.roles, settings.options)
    ids = {name: _one_array(table[name]) for name in settings.roles.ids}
    columns = {name: _one_array(table[name]) for name in settings.carried_columns()}

    def block(rows: Ints, first_rows: Ints, counts: Ints) -> RowBlock:
        return RowBlock(_take(ids, first_rows), counts, _take(columns, rows), positions[rows])

    order, counts, series_offsets = _sort_by_partition(ids, len(table), partitions, first.dialect.from_text)
    offsets = offsets_of(counts)
    first_rows = order[offsets[:-1]]
    # With a few series' ids, a partition whose own ids are all blank can tell that others are not.
    evident = np.union1d(evident, first_rows[:_EVIDENT_SERIES])
    evidence = block(evident, evident, np.ones_like(evident))
    names = [each.name for each in tables]
    for series in map(slice, series_offsets, series_offsets[1:]):
        rows = block(order[offsets[series.start] : offsets[series.stop]], first_rows[series], counts[series])
        yield Piece(first.header(), first.dialect, names, starts, evidence, rows)


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    """Arrow's `take` would join the chunks again on each call."""
    if pa.types.is_string(column.type) and column.nbytes >= 2**31:
        column = column.cast(pa.large_string())
    return column.combine_chunks()


def _take(columns: dict[str, Column], rows: Ints) -> dict[str, Column]:
    """Not as dictionaries, of which each piece would have a whole copy."""
    return {name: plain_column(column.take(rows), value_type(column)) for name, column in columns.items()}


def _sort_by_partition(ids: dict[str, Column], length: int, partitions: int, trim: bool) -> tuple[Ints, Ints, Ints]:
    """Order the rows by partition, then by their series' first row, and otherwise as they are.

    Returns that order, each series' number of rows, and the offsets of each partition's series.
    """
    # A daily file changes id at every row, so only one row of each distinct id is spelled.
    keys, count = keys_of(list(ids.values()), length)
    samples = np.sort(first_of_each(keys, count))
    parts = [_as_text(column) for column in _take(ids, samples).values()] or [pa.array([""], TEXT)]
    # Spaces around an id count in some formats and not in others, so they never choose the partition.
    trimmed = _joined([pc.utf8_trim_whitespace(part) for part in parts])
    names, series = distinct(trimmed if trim else _joined(parts))
    hashed = to_numpy(trimmed.take(first_of_each(series, len(names))))
    homes = (pd.util.hash_array(hashed, categorize=False) % partitions).astype(np.int64)
    ranks = np.zeros(count, np.min_scalar_type(len(homes)))  # NumPy sorts up to 16 bits in linear time
    ranks[keys[samples]] = homes.argsort(kind="stable").argsort()[series]
    row_ranks = ranks[keys]
    series_offsets = offsets_of(np.bincount(homes, minlength=partitions))
    return row_ranks.argsort(kind="stable"), np.bincount(row_ranks, minlength=len(homes)), series_offsets


def _as_text(column: Column) -> Column:
    """Ids as `formats/ids.py` spells them, but for bytes, whose spelling there depends on the other ids."""
    if is_binary(column.type):
        column = pa.array([(value or b"").hex() for value in column.cast(pa.large_binary()).to_pylist()])
    return column.cast(TEXT).fill_null("")


def _joined(parts: list[Column]) -> Column:
    return pc.binary_join_element_wise(*parts, pa.scalar("/", TEXT))
