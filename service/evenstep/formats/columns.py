"""A column as it arrives: Arrow from a file, or a list from JSON."""

import contextlib
import re
import string
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Array, Ints, Mask, offsets_of
from evenstep.core.budget import charge, checkpoint
from evenstep.core.threads import parallel_map, parallel_ranges
from evenstep.formats.checkpoints import with_checkpoints

Column: TypeAlias = Any
"""A pyarrow Array or ChunkedArray, or a list of JSON values."""
Texts: TypeAlias = Any
"""Arrow text, or a list of a few short texts, for which each of Arrow's calls would cost more than the work."""

_SAMPLE_SIZE = 64
_SHORT_TEXT = 64
ROWS_A_THREAD = 2**17
_LONG_CHUNK_ROWS = 2**13
_ROWS_PER_CHECKPOINT = 2**15
_BYTES_PER_RUN_ROW = 48  # its position, its run, and a value as wide as a decimal
_PLAIN_SIGNS = str.maketrans("\u00a0\u2009\u202f\u2212", "   -")
_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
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
    return column[row].as_py() if _is_plain(kind) else str(kind)


def _is_plain(kind: pa.DataType) -> bool:
    return bool(is_text(kind) or is_number(kind) or pa.types.is_null(kind) or pa.types.is_boolean(kind))


def sample(column: Column) -> list[Any]:
    checkpoint()
    stride = max(1, len(column) // _SAMPLE_SIZE)
    if stride == 1 and not isinstance(column, list) and _is_plain(column.type):
        return list(column.to_pylist())
    rows = range(0, len(column), stride)
    if not isinstance(column, list) and _is_plain(value_type(column)):
        return [column[row].as_py() for row in rows]
    return [cell(column, row) for row in rows]


def as_text(values: list[Any]) -> pa.Array:
    """JSON values of mixed types, spelled as they were sent."""
    checkpoint()
    if not set(map(type, values)) <= {str, type(None)}:
        values = list(map(as_sent, with_checkpoints(values)))
    return pa.array(values, pa.large_string())


def as_sent(value: object) -> str | None:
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
    charge(_BYTES_PER_RUN_ROW * len(column))
    chunks: list[pa.Array] = []
    for chunk in getattr(column, "chunks", [column]) or [pa.nulls(0, column.type)]:
        checkpoint()
        values = _without_views(chunk.values.storage if isinstance(kind, pa.BaseExtensionType) else chunk.values)
        if is_text(values.type) or is_binary(values.type):
            values = values.dictionary_encode()
        rows = np.arange(chunk.offset, chunk.offset + len(chunk))
        chunks.append(values.take(chunk.run_ends.to_numpy().searchsorted(rows, "right")))
    if pa.types.is_dictionary(kind) and all(
        identity_of(each.dictionary) == identity_of(chunks[0].dictionary) for each in chunks
    ):
        # To join these chunks, Arrow would compare the dictionary with itself in full for each.
        indices = stacked([each.indices for each in chunks])
        chunks = [pa.DictionaryArray.from_arrays(indices, chunks[0].dictionary, ordered=kind.ordered)]
    return pa.chunked_array(chunks)


def identity_of(array: pa.Array) -> tuple[int, int, list[int]]:
    """Equal for arrays that are the same memory."""
    return array.offset, len(array), [buffer.address for buffer in array.buffers() if buffer is not None]


def _without_views(column: Column) -> Column:
    """Few of Arrow's functions take views."""
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.large_binary()) if pa.types.is_binary_view(column.type) else column


def take(column: Column, rows: Ints) -> Column:
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    column = _without_views(column)
    is_chunked_text = isinstance(column, pa.ChunkedArray) and is_text(column.type) and _has_long_chunks(column)
    if not is_chunked_text or (rows[1:] < rows[:-1]).any():
        return column.take(rows)
    # Arrow would first join the chunks, however few rows are taken.
    starts = offsets_of([len(chunk) for chunk in column.chunks])
    by_chunk = zip(column.chunks, starts, np.split(rows, rows.searchsorted(starts[1:-1])), strict=False)
    return pa.chunked_array([chunk.take(own - start) for chunk, start, own in by_chunk])


def distinct(column: Column) -> tuple[pa.Array, Ints]:
    """A column's distinct values, null among them, and each row's index into those."""
    checkpoint()
    if not pa.types.is_dictionary(column.type):
        column = (
            _as_type(column, pa.large_string()) if is_text(column.type) else _without_views(column)
        ).dictionary_encode()
    column = as_one_array(column)
    values = column.dictionary
    indices = _as_type(column.indices, pa.int64())
    if is_text(values.type):
        values = _as_type(values, pa.large_string())
    if indices.null_count:
        indices = indices.fill_null(len(values))
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    return values, indices.to_numpy()


def as_one_array(column: Column) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def _as_type(column: Column, kind: pa.DataType) -> Column:
    """Arrow's cast, without the several microseconds that its Python wrapper takes."""
    return column if column.type == kind else _CAST.call([column], _cast_options(kind))


def cast(column: Column, kind: pa.DataType) -> Column | None:
    """Parse clean text, a chunk to a thread. None if any value is not clean."""
    checkpoint()
    try:
        if isinstance(column, pa.Array):
            return _CAST.call([column], _cast_options(kind))
        column[:1].cast(kind)  # a failing cast goes on to the end, so try one value first
        return pa.chunked_array(parallel_map(partial(_cast_chunk, kind=kind), column.chunks), kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _cast_chunk(chunk: pa.Array, kind: pa.DataType) -> pa.Array:
    checkpoint()
    return chunk.cast(kind)


def stacked(columns: list[Column]) -> pa.Array:
    """Columns of one type, end to end."""
    return pa.concat_arrays([chunk for column in columns for chunk in getattr(column, "chunks", [column])])


def in_blocks(function: Callable[[Column], Column], column: Column) -> Column:
    """A slow function of each value, with a checkpoint before each block of rows."""
    results = []
    for start in range(0, max(len(column), 1), _ROWS_PER_CHECKPOINT):
        checkpoint()
        results.append(function(column.slice(start, _ROWS_PER_CHECKPOINT)))
    return results[0] if len(results) == 1 else stacked(results)


def to_numpy(column: Column) -> Array:
    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks == 1:
            column = column.chunk(0)
        elif _has_long_chunks(column) and (column.type == pa.float64() or pa.types.is_timestamp(column.type)):
            return _joined_on_all_cores(column)
    return column.to_numpy(zero_copy_only=False)


def _joined_on_all_cores(column: pa.ChunkedArray) -> Array:
    """For a type that NumPy holds in the same way with nulls as without."""
    joined = np.empty(len(column), pa.nulls(0, column.type).to_numpy().dtype)

    def join(rows: slice) -> None:
        chunks = column[rows].chunks
        np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in chunks], out=joined[rows])

    parallel_ranges(join, len(column), ROWS_A_THREAD)
    return joined


def _has_long_chunks(column: pa.ChunkedArray) -> bool:
    """Whether it has several, and a call for each costs less than joining them does."""
    return bool(column.num_chunks > 1 and len(column) >= _LONG_CHUNK_ROWS * column.num_chunks)


def to_mask(flags: Column) -> Mask:
    return flags if isinstance(flags, np.ndarray) else np.asarray(to_numpy(flags.fill_null(False)), bool)


def mask_of(test: Callable[[slice], Column], rows: int) -> Mask:
    """A test of some rows, run over all of them on all cores."""
    return np.concatenate(parallel_ranges(lambda part: to_mask(test(part)), rows, ROWS_A_THREAD))


def as_list_if_few(texts: Column) -> Texts:
    if len(texts) <= 2 * _SAMPLE_SIZE:
        few = texts.to_pylist()
        if all(text is not None and len(text) <= _SHORT_TEXT for text in few):
            return few
    return texts


def matches(texts: Texts, pattern: str) -> Mask:
    # Arrow compiles the pattern on each call, which takes far longer than Python takes to match a few short texts.
    texts = texts if isinstance(texts, list) else as_list_if_few(texts)
    if isinstance(texts, list):
        return np.array(list(map(compiled(pattern).fullmatch, texts)), bool)
    return to_mask(in_blocks(partial(pc.match_substring_regex, pattern=f"^(?:{pattern})$"), texts))


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """With the meaning that Arrow gives it. For the package's own patterns only, as all are kept."""
    return re.compile(pattern, re.ASCII)


def replaced(texts: Texts, pattern: str, replacement: str) -> Texts:
    if isinstance(texts, list):
        return [compiled(pattern).sub(replacement, text) for text in texts]
    return in_blocks(partial(pc.replace_substring_regex, pattern=pattern, replacement=replacement), texts)


def extracted(texts: pa.Array, pattern: str) -> pa.Array:
    """The pattern's named groups, as a struct for each text."""
    return in_blocks(partial(pc.extract_regex, pattern=pattern), texts)


def trim(texts: Column) -> Column:
    """Text with plain spaces and minus signs, and no spaces around it."""
    checkpoint()
    if texts.null_count:
        texts = texts.fill_null("")
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = replaced(texts, "[\u00a0\u2009\u202f]", " ")
        texts = pc.replace_substring(texts, "\u2212", "-")
    return pc.ascii_trim_whitespace(texts)


def tidy(texts: Texts) -> Texts:
    """Text as the parsers expect it: trimmed, and in lower case."""
    if isinstance(texts, list):
        return list(map(_tidy_text, texts))
    return pc.ascii_lower(trim(texts))


def _tidy_text(text: str) -> str:
    if text.isascii():  # `translate` takes ten times as long
        return text.strip(string.whitespace).lower()
    return text.translate(_PLAIN_SIGNS).strip(string.whitespace).translate(_LOWER_CASE)
