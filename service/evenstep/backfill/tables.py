"""One file or partition as an Arrow table, and what several such tables must have in common."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Ints
from evenstep.core.names import fold
from evenstep.core.options import Options
from evenstep.errors import EvenstepError, InvalidInputError, listed, quote
from evenstep.formats.body_table import BodyTable
from evenstep.formats.column_names import names_a_row_index, names_a_time, time_part
from evenstep.formats.columns import Column, as_text, is_binary, is_number, is_text, value_type, without_runs
from evenstep.formats.json_series import Entry, compacted, entries_as_columns
from evenstep.formats.numbers import plain_numbers
from evenstep.formats.roles import Roles, has_time_column
from evenstep.formats.stated_zones import zone_of_type
from evenstep.formats.wide_table import date_columns, melt

TEXT = pa.large_string()
_NAME_THE_COLUMNS = "to read only columns that all have, name them with time_column, id_column and value_columns"
_SAMPLED_ROWS = 2**17


class Dialect(NamedTuple):
    """What a table's format says about reading it. See `TextSource` and `BodyTable`."""

    from_text: bool = False
    semicolons: bool = False
    time_unit: str | None = None
    zone: str | None = None


class Header(NamedTuple):
    """The types of a table's columns, and the table's name for messages."""

    name: str
    types: dict[str, pa.DataType]


@dataclass(slots=True)
class InputTable:
    """The rows of one file or partition, as a long table."""

    name: str
    table: pa.Table
    numbers: Ints
    """Each row's number, as an error should give it."""
    dialect: Dialect = field(default_factory=Dialect)
    roles: Roles | None = None
    """Set if its shape fixes them, as for dates as columns and for JSON's lists of series."""
    errors: dict[str, EvenstepError] = field(default_factory=dict)
    """Of the series that were skipped in parsing it."""

    @classmethod
    def of_body(cls, name: str, body: BodyTable, options: Options) -> "InputTable":
        columns = {key: without_runs(column) for key, column in body.columns.items()}
        text = body.text
        length = len(next(iter(columns.values()), ()))
        numbers = np.arange(1, length + 1)
        if text and length and text.number(length - 1) != length:
            numbers = np.fromiter(map(text.number, range(length)), np.int64, length)
        roles = None
        if length and (dates := date_columns(columns, options, from_text=text is not None)):
            columns, roles = melt(columns, dates, options, from_text=text is not None)
            numbers = numbers.repeat(len(dates))
        dialect = Dialect(text is not None, bool(text and text.semicolons), body.time_unit, body.zone)
        return cls(name, _as_table(columns), numbers, dialect, roles)

    @classmethod
    def of_entries(cls, name: str, entries: list[Entry], options: Options) -> "InputTable":
        ids, times, values = entries_as_columns(entries, options)
        table = _as_table({"id": ids, "timestamp": times} | values)
        roles = Roles(("timestamp",), ("id",), tuple(values), {})
        return cls(name, table, np.arange(1, len(table) + 1), roles=roles)

    def sampled(self, is_whole: bool) -> "InputTable":
        """Unless the sample is to have every row, a copy of the first ones, so that the others can be freed."""
        return self if is_whole or len(self.table) <= _SAMPLED_ROWS else self.take(np.arange(_SAMPLED_ROWS))

    def take(self, rows: Ints) -> "InputTable":
        return replace(self, table=self.table.take(rows), numbers=self.numbers[rows])

    def named_as(self, names: Collection[str]) -> "InputTable":
        """With these spellings of its columns' names, which are matched in any letter case."""
        own = self.table.column_names
        spellings = {fold(name): name for name in names if name not in own}
        renamed = [name if name in names else spellings.pop(fold(name), name) for name in own]
        return self if renamed == own else replace(self, table=self.table.rename_columns(renamed))

    def header(self) -> Header:
        return Header(self.name, {name: value_type(self.table[name]) for name in self.table.column_names})


def _as_table(columns: dict[str, Column]) -> pa.Table:
    return pa.table({name: _as_arrow(column) for name, column in columns.items()})


def _as_arrow(column: Column) -> Column:
    """A column that is null throughout gets no type, since writers give such a column any."""
    if isinstance(column, list):
        column = _from_json(column)
    if isinstance(column, np.ndarray):
        column = pa.array(column)
    if pa.types.is_nested(column.type):  # it can hold no reading
        return pa.nulls(len(column), pa.struct([]))
    if 0 < len(column) == column.null_count:
        return pa.nulls(len(column))
    if pa.types.is_string_view(value_type(column)):
        return plain_column(column, TEXT)
    return column.cast(pa.large_binary()) if pa.types.is_binary_view(column.type) else column


def _from_json(values: list[object]) -> Column:
    if not isinstance(column := compacted(values), list):
        return column
    types = set(map(type, values)) - {type(None)}
    if types <= {bool}:
        return pa.array(values, pa.bool_() if types else pa.null())
    if types <= {list, dict}:
        return pa.nulls(len(values), pa.struct([]))
    if float in types and (numbers := plain_numbers(values)) is not None:
        return pa.array(numbers, from_pandas=True)
    return as_text(values)


def repeated_dates(
    from_folders: Iterable[str], columns: dict[str, Column], options: Options, *, from_text: bool
) -> set[str]:
    """The columns from folders such as `date=2026-01-31` that only repeat what the files' own `columns` say."""
    dates = {name for name in from_folders if names_a_time(name) or time_part(name) or name == "dt"}
    if options.time_column:
        return dates - set(options.time_column)
    return dates if dates and has_time_column(columns, options, from_text=from_text) else set()


def plain_column(column: Column, kind: pa.DataType) -> Column:
    """The column in a type that `common_types` gave, and not as a dictionary."""
    if pa.types.is_dictionary(column.type):
        values = kind if is_text(kind) and is_text(value_type(column)) else value_type(column)
        column = column.cast(pa.dictionary(column.type.index_type, values)).cast(values)
    if column.type == kind:
        return column
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), kind)
    return column.cast(kind, safe=not pa.types.is_floating(kind))


def stack(columns: Sequence[Column], kind: pa.DataType) -> pa.ChunkedArray:
    """Columns end to end, in one type."""
    plain = (plain_column(column, kind) for column in columns)
    return pa.chunked_array([chunk for column in plain for chunk in getattr(column, "chunks", [column])], kind)


def common_types(headers: Sequence[Header], options: Options) -> dict[str, pa.DataType]:
    """For each column, a type that holds every table's values. The error names the first table that disagrees."""
    first = headers[0]
    types = {name: kind for name, kind in first.types.items() if _counts(name, headers)}
    typed_by = dict.fromkeys(types, first)
    for header in headers[1:]:
        check_names(header, first, types, [name for name in header.types if _counts(name, headers)])
        for name, kind in types.items():
            other = header.types[name]
            if (common := _common_type(kind, other, options)) is None:
                raise _mismatched_type(name, header, typed_by[name], options)
            if common != kind:
                typed_by[name] = header
            types[name] = common
    return types


def _counts(name: str, headers: Sequence[Header]) -> bool:
    """pandas saves its row index for some frames and not for others."""
    if not names_a_row_index(name):
        return True
    kinds = [header.types[name] for header in headers if name in header.types]
    return len(kinds) == len(headers) or not all(pa.types.is_integer(kind) or is_text(kind) for kind in kinds)


def check_names(
    header: Header,
    first: Header,
    expected: Iterable[str],
    others: Iterable[str] = (),
    *,
    advice: str = _NAME_THE_COLUMNS,
) -> None:
    """`header` must have the `expected` columns, and `first` must have the `others`."""
    missing = [name for name in expected if name not in header.types]
    extra = [name for name in others if name not in first.types]
    if missing or extra:
        causes = [f"{verb} {listed(each)}" for verb, each in (("lacks", missing), ("adds", extra)) if each]
        raise InvalidInputError(
            f"{header.name}: its columns differ from those of {first.name}: it {' and '.join(causes)}; {advice}",
            code="mismatched_files",
            column=(missing + extra)[0],
        )


def _mismatched_type(name: str, header: Header, earlier: Header, options: Options) -> InvalidInputError:
    kind = header.types[name]
    other = earlier.types[name]
    in_zone = options.model_copy(update={"tz": "UTC"})
    is_zone = _common_type(other, kind, in_zone) is not None
    return InvalidInputError(
        f"{header.name}: column {quote(name)} holds {kind}, but in {earlier.name} it holds {other}"
        + ("; set tz to choose the grid's zone" if is_zone else ""),
        code="mismatched_files",
        column=name,
        option="tz" if is_zone else None,
    )


def _common_type(one: pa.DataType, other: pa.DataType, options: Options) -> pa.DataType | None:
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    kinds = (one, other)
    if all(map(is_binary, kinds)):
        return pa.large_binary()
    if any(is_binary(kind) or pa.types.is_nested(kind) for kind in kinds):
        return None
    if len(set(map(zone_of_type, kinds))) > 1 and not options.tz:
        return None
    if any(map(is_text, kinds)):
        return TEXT
    if all(map(pa.types.is_integer, kinds)):
        return pa.uint64() if pa.uint64() in kinds else pa.int64()
    if all(is_number(kind) or pa.types.is_boolean(kind) for kind in kinds):
        return pa.float64()
    if all(pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in kinds):
        zones = [getattr(kind, "tz", None) for kind in kinds]
        unit = max((getattr(kind, "unit", "s") for kind in kinds), key=("s", "ms", "us", "ns").index)
        # Times with no zone beside others with one could be local or in UTC.
        return pa.timestamp(unit, zones[0]) if all(zones) == any(zones) else None
    return pa.time64("ns") if all(map(pa.types.is_time, kinds)) else None
