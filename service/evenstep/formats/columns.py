"""A column as it arrives: Arrow from a file, or a list from JSON."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Array, Ints, Mask
from evenstep.core.threads import parallel_map

Column: TypeAlias = Any
"""A pyarrow Array or ChunkedArray, or a list of JSON values."""

_SAMPLE_SIZE = 64
_ROWS_A_THREAD = 2**17
_CAST = pc.get_function("cast")
_cast_options = cache(pc.CastOptions)


def value_type(column: Column) -> pa.DataType:
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def cell(column: Column, row: int) -> object:
    """One value as the user wrote it, for a message."""
    if isinstance(column, list):
        return column[row]
    kind = value_type(column)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):  # may lie outside the range of datetime
        return str(to_numpy(plain(column[row : row + 1]))[0])
    return column[row].as_py() if is_text(kind) or is_number(kind) or pa.types.is_null(kind) else str(kind)


def sample(column: Column) -> list[Any]:
    return [cell(column, row) for row in range(0, len(column), max(1, len(column) // _SAMPLE_SIZE))]


def as_text(values: list[Any]) -> pa.Array:
    """JSON values of mixed types, spelled as they were sent."""
    return pa.array([_spell(value) for value in values], pa.large_string())


def _spell(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return type(value).__name__ if isinstance(value, list | dict) else str(value).lower()


def plain(column: Column) -> Column:
    """Undo dictionary encoding. Not for text, which could grow without bound."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def distinct(column: Column) -> tuple[pa.Array, Ints]:
    """A column's distinct values, null among them, and each row's index into those."""
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column.cast(pa.large_string()) if is_text(column.type) else column)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    values = column.dictionary
    indices = column.indices.cast(pa.int64())
    if is_text(values.type):
        values = values.cast(pa.large_string())
    if indices.null_count:
        indices = indices.fill_null(len(values))
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    return values, indices.to_numpy()


def cast(column: Column, kind: pa.DataType) -> Column | None:
    """Parse clean text, a chunk to a thread. None if any value is not clean."""
    try:
        if isinstance(column, pa.Array):
            return _CAST.call([column], _cast_options(kind))
        column[:1].cast(kind)  # a failing cast goes on to the end, so try one value first
        return pa.chunked_array(parallel_map(lambda chunk: chunk.cast(kind), column.chunks), kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def to_numpy(column: Column) -> Array:
    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    return column.to_numpy(zero_copy_only=False)


def to_mask(flags: Column) -> Mask:
    return flags if isinstance(flags, np.ndarray) else np.asarray(to_numpy(flags.fill_null(False)), bool)


def mask_of(test: Callable[[slice], Column], rows: int) -> Mask:
    """A test of some rows, run over all of them on all cores."""
    parts = [slice(start, min(start + _ROWS_A_THREAD, rows)) for start in range(0, max(rows, 1), _ROWS_A_THREAD)]
    return np.concatenate(parallel_map(lambda part: to_mask(test(part)), parts))


def matches(texts: Column, pattern: str) -> Mask:
    return to_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def tidy(texts: Column) -> Column:
    """Text as the parsers expect it: trimmed, in lower case, with plain spaces and minus signs."""
    texts = texts.fill_null("")
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.replace_substring_regex(texts, "[\u00a0\u2009\u202f]", " ")
        texts = pc.replace_substring(texts, "\u2212", "-")
    return pc.ascii_lower(pc.ascii_trim_whitespace(texts))
