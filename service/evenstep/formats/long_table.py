"""A long table to readings. Every format but JSON's `series` shape comes through here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Ints, Mask
from evenstep.core.limits import check_column_count
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import InvalidInputError, listed, quote
from evenstep.formats.columns import Column, as_text, distinct, is_text, mask_of, plain, value_type
from evenstep.formats.hidden_series import refuse_hidden_labels, refuse_numbered_series
from evenstep.formats.numbers import read_numbers
from evenstep.formats.roles import find_roles
from evenstep.formats.rows import DEFAULT_ID, Rows
from evenstep.formats.times import read_times

NO_READINGS = "there are no readings"
_WIDEST_AS_WORDS = 40


@dataclass(frozen=True, slots=True)
class TextSource:
    """What a table that was read from text remembers of that."""

    semicolons: bool
    number: Callable[[int], int]


def by_name(names: list[str], columns: Iterable[Column]) -> dict[str, Column]:
    check_column_count(len(names))
    table: dict[str, Column] = {}
    for name, column in zip(names, columns, strict=True):
        if name in table:
            raise InvalidInputError(f"two columns are named {quote(name)}", code="duplicate_column", column=name)
        table[name] = column
    return table


def read_table(
    columns: dict[str, Column], options: Options, faults: Faults, text: TextSource | None = None
) -> Readings:
    length = len(next(iter(columns.values()), ()))
    if length == 0:
        raise InvalidInputError(NO_READINGS, code="no_readings")
    roles = find_roles(columns, options, from_text=text is not None)
    rows = _rows({name: columns[name] for name in roles.ids}, length, faults, text)

    time = columns[roles.time[0]] if len(roles.time) == 1 else _join_date_and_clock(*map(columns.get, roles.time))
    times, local = read_times(" and ".join(roles.time), time, rows, options, from_text=text is not None)
    refuse_hidden_labels(columns, roles, rows, times)

    hint = "" if options.value_columns else "; if the column is no value, set value_columns or id_column"
    values = {name: columns[name] for name in roles.values}
    numbers = read_numbers(values, rows, options.decimal, semicolons=bool(text and text.semicolons), hint=hint)
    if not roles.ids and options.id_column is None and not options.value_columns:
        refuse_numbered_series(numbers, times)
    return rows.gather(times, local, options.zone, numbers)


def _rows(id_columns: dict[str, Column], length: int, faults: Faults, text: TextSource | None) -> Rows:
    columns = [as_text(column) if isinstance(column, list) else column for column in id_columns.values()]
    # Files mostly keep an id's rows together, so look at one row of each run and not at all of them.
    changes = np.zeros(length - 1, bool)
    for name, column in zip(id_columns, columns, strict=True):
        changes |= _changes(name, column)
    run_offsets = np.concatenate([[0], np.flatnonzero(changes) + 1, [length]])

    run_keys = np.zeros(len(run_offsets) - 1, np.int64)
    names = [""]
    for position, column in enumerate(columns):
        spellings, codes = _spellings(column, run_offsets[:-1], trim=text is not None)
        keys, run_keys = distinct(pa.array(run_keys * len(spellings) + codes))
        pairs = zip(*(part.tolist() for part in np.divmod(keys.to_numpy(), len(spellings))), strict=True)
        names = [f"{names[head]}/{spellings[last]}" if position else spellings[last] for head, last in pairs]

    series: dict[str, int] = {}
    run_series = np.array([series.setdefault(name, len(series)) for name in names])[run_keys]
    rows = Rows([DEFAULT_ID] if list(series) == [""] else list(series), run_series, run_offsets, faults)
    if text:
        rows.number = text.number
    if "" in series and len(series) > 1:
        rows.reject(
            rows.series() == series[""],
            lambda _: f"the id in column {listed(id_columns)} is missing",
            "invalid_id",
            next(iter(id_columns)),
        )
    return rows


def _changes(name: str, column: Column) -> Mask:
    """Where a row's value may differ from the row before."""
    if pa.types.is_dictionary(column.type):
        codes = distinct(column)[1]
        return np.asarray(codes[1:] != codes[:-1])
    if pa.types.is_nested(column.type):
        raise InvalidInputError(
            f"column {quote(name)} holds {column.type}, which cannot be an id", code="invalid_id", column=name
        )
    try:
        return mask_of(lambda rows: _neighbours_differ(column[rows.start : rows.stop + 1]), len(column) - 1)
    except pa.ArrowNotImplementedError:
        return np.ones(len(column) - 1, bool)


def _neighbours_differ(column: Column) -> Column:
    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    if isinstance(column, pa.StringArray | pa.LargeStringArray) and column.null_count == 0:
        _, offsets, letters = column.buffers()
        ends = np.frombuffer(offsets, np.int32 if isinstance(column, pa.StringArray) else np.int64)
        ends = ends[column.offset : column.offset + len(column) + 1]
        start = int(ends[0])
        width = int(ends[1] - ends[0])
        # Ids mostly have one length. They can then be compared as whole words, several times as fast as texts.
        if 0 < width <= _WIDEST_AS_WORDS and (np.diff(ends) == width).all():
            size = min(8, 1 << width.bit_length() - 1)
            differ = np.zeros(len(column) - 1, bool)
            for at in {*range(0, width - size, size), width - size}:
                words = np.ndarray(len(column), f"u{size}", letters, start + at, (width,)).copy()
                differ |= words[1:] != words[:-1]
            return differ
    return pc.not_equal(column[1:], column[:-1]).fill_null(True)


def _spellings(column: Column, rows: Ints, *, trim: bool) -> tuple[list[str], Ints]:
    """The distinct texts in these rows, and each row's index into them."""
    is_uuid = isinstance(column.type, pa.UuidType)
    if is_uuid or pa.types.is_string_view(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.binary(16) if is_uuid else pa.large_string())
    try:
        values, codes = distinct(column.take(rows))
        if is_uuid:
            return [str(UUID(bytes=value)) if value else "" for value in values.to_pylist()], codes
        texts = values.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        raise InvalidInputError(
            f"an id column holds {value_type(column)}, which is not text", code="invalid_id"
        ) from None
    return (pc.utf8_trim_whitespace(texts) if trim else texts).to_pylist(), codes


def _join_date_and_clock(dates: Column, clocks: Column) -> Column:
    texts: list[Column] = []
    for column in (dates, clocks):
        values, rows = distinct(as_text(column) if isinstance(column, list) else column)
        if not is_text(values.type):
            if pa.types.is_nested(values.type):
                raise InvalidInputError(f"a time column holds {values.type}", code="invalid_time")
            values = plain(values).cast(pa.large_string())
        values = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(values), 0, 64)
        texts.append((values if texts else pc.replace_substring_regex(values, r"[ T]00:00[:.0]*$", "")).take(rows))
    return pc.binary_join_element_wise(*texts, pa.scalar(" ", pa.large_string()))
