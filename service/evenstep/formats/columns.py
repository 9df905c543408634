"""A column as it arrives: Arrow from a file, or a list from JSON."""

import contextlib
import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Array, Ints, Mask
from evenstep.core.threads import parallel_map

Column: TypeAlias = Any
"""A pyarrow Array or ChunkedArray, or a list of JSON values."""

_SAMPLE_SIZE = 64
_SHORT_TEXT = 64
_ROWS_A_THREAD = 2**17
_CAST = pc.get_function("cast")
_cast_options = cache(pc.CastOptions)


def value_type(column: Column) -> pa.DataType:
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def is_binary(kind: pa.DataType) -> bool:
    tests = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary)
    return isinstance(kind, pa.UuidType) or any(test(kind) for test in tests)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def cell(column: Column, row: int) -> object:
    """One value as the user wrote it, for a message."""
    if isinstance(column, list):
        return column[row]
    kind = value_type(column)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):  # may lie outside the range of datetime
        return str(to_numpy(plain(column[row : row + 1]))[0])
    is_plain = is_text(kind) or is_number(kind) or pa.types.is_null(kind) or pa.types.is_boolean(kind)
    return column[row].as_py() if is_plain else str(kind)


def sample(column: Column) -> list[Any]:
    return [cell(column, row) for row in range(0, len(column), max(1, len(column) // _SAMPLE_SIZE))]


def as_text(values: list[Any]) -> pa.Array:
    """JSON values of mixed types, spelled as they were sent."""
    return pa.array([_spell(value) for value in values], pa.large_string())


def _spell(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        with contextlib.suppress(RecursionError):
            return msgspec.json.encode(value, order="sorted").decode()
        return type(value).__name__
    return str(value).lower()


def plain(column: Column) -> Column:
    """Undo dictionary encoding. Not for text, which could grow without bound."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def without_runs(column: Column) -> Column:
    """Undo run-end encoding. Text becomes a dictionary, so that no value is copied for each row."""
    if isinstance(column, list) or not pa.types.is_run_end_encoded(column.type):
        return column
    kind = column.type.value_type
    if pa.types.is_nested(kind):
        return pa.nulls(len(column), pa.struct([]))
    chunks = []
    for chunk in getattr(column, "chunks", [column]) or [pa.nulls(0, column.type)]:
        values = _without_views(chunk.values.storage if isinstance(kind, pa.BaseExtensionType) else chunk.values)
        if is_text(values.type) or is_binary(values.type):
            values = values.dictionary_encode()
        rows = np.arange(chunk.offset, chunk.offset + len(chunk))
        chunks.append(values.take(chunk.run_ends.to_numpy().searchsorted(rows, "right")))
    return pa.chunked_array(chunks)


def _without_views(column: Column) -> Column:
    """Few of Arrow's functions take views."""
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.large_binary()) if pa.types.is_binary_view(column.type) else column


def take(column: Column, rows: Ints) -> Column:
    return [column[row] for row in rows.tolist()] if isinstance(column, list) else _without_views(column).take(rows)


def distinct(column: Column) -> tuple[pa.Array, Ints]:
    """A column's distinct values, null among them, and each row's index into those."""
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(
            column.cast(pa.large_string()) if is_text(column.type) else _without_views(column)
        )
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
    # Arrow compiles the pattern on each call, which takes far longer than Python takes to match a few short texts.
    if len(texts) <= 2 * _SAMPLE_SIZE:
        few = texts.to_pylist()
        if all(text is not None and len(text) <= _SHORT_TEXT for text in few):
            return np.array(list(map(re.compile(pattern, re.ASCII).fullmatch, few)), bool)
    return to_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def trim(texts: Column) -> Column:
    """Text with plain spaces and minus signs, and no spaces around it."""
    texts = texts.fill_null("")
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.replace_substring_regex(texts, "[\u00a0\u2009\u202f]", " ")
        texts = pc.replace_substring(texts, "\u2212", "-")
    return pc.ascii_trim_whitespace(texts)


def tidy(texts: Column) -> Column:
    """Text as the parsers expect it: trimmed, and in lower case."""
    return pc.ascii_lower(trim(texts))
