"""JSON replies: the long table, grouped by id."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from evenstep.core.arrays import Array, Ints
from evenstep.core.instants import DAY, HOUR, MICROSECOND, MILLISECOND, SECOND, UNITS
from evenstep.core.options import TimeFormat
from evenstep.core.table import TEXT, TIME, Result
from evenstep.errors import EvenstepError, InvalidInputError, error_from
from evenstep.formats.chunks import Chunk, gathered
from evenstep.formats.columns import plain, value_type
from evenstep.formats.input_reply import InputColumns, every_time, for_text, known_times

_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
_AS_LIST = np.ndarray.tolist  # for TEXT columns, which orjson hands to its `default`
_NS = np.dtype("M8[ns]")
BLOCK_VALUES = 2**13
"""So many values are written in one call, which holds the GIL for about half a millisecond."""
_LETTERS_PER_VALUE = 16
_VALUES_PER_LIST = 8  # what a list costs while it waits, as an array object
_SPELLED_ROWS = 2**17
_EPOCH = date(1970, 1, 1)
_FINEST_TABLE = 5 * SECOND
_ROWS_A_BLOCK = 480
_TIME_BYTES = len(b'"YYYY-MM-DDThh:mm:ssZ",')


_TimesOf = Callable[[int, int], Any]
"""The times of the rows from a start to a stop, as orjson takes them."""


def write_json(result: Result, time_format: TimeFormat) -> Iterator[Chunk]:
    return gathered(_document(result, time_format))


def _document(result: Result, time_format: TimeFormat) -> Iterator[Chunk]:
    """Short series are written many at a time, and a long one in blocks."""
    like_input = _LikeInput(result, time_format) if result.source else None
    values_a_row = len(result.dtypes) + 1
    values_a_series = values_a_row * _VALUES_PER_LIST + sum(map(len, result.dtypes)) // _LETTERS_PER_VALUE
    time_columns = result.names_of(TIME)
    waiting: list[dict[str, Any]] = []
    size = 0
    separator = b""
    yield b'{"series":['
    for piece in result.pieces:
        table = piece()
        if time_columns:
            spelled = {name: _other_times(table.columns[name], time_format, like_input) for name in time_columns}
            table = replace(table, columns=table.columns | spelled)
        offsets = table.offsets.tolist()
        keys = like_input.keys(table.ids) if like_input else table.ids
        times_of = like_input.times(table.times) if like_input else _native_times(table.times, time_format)
        for name, key, step, start, stop in zip(table.ids, keys, table.steps, offsets, offsets[1:], strict=False):
            values = (stop - start) * values_a_row + values_a_series + len(name) // _LETTERS_PER_VALUE
            if waiting and size + values > BLOCK_VALUES:
                yield from (separator, _items(waiting))
                separator = b","
                waiting = []
                size = 0
            if values > BLOCK_VALUES:
                blocks_of = times_of or _times_in_blocks(table.times, start, stop, time_format)
                yield separator
                yield from _long_entry(key, step, blocks_of, table.columns, start, stop)
                separator = b","
            else:
                times = times_of(start, stop) if times_of else _timestamps(table.times[start:stop], time_format)
                columns = {column: array[start:stop] for column, array in table.columns.items()}
                waiting.append(_entry(key, step, times, columns))
                size += values
    if waiting:
        yield from (separator, _items(waiting))
    if result.errors is None:
        yield b"]}"
    else:
        yield b'],"errors":'
        yield from errors_in_parts(result.errors)
        yield b"}"


def _items(values: Any) -> Chunk:
    """A list or an array as JSON, without its brackets."""
    return memoryview(orjson.dumps(values, _AS_LIST, _OPTIONS))[1:-1]


def _long_entry(
    key: str | int, step: str, times_of: _TimesOf, columns: dict[str, Array], start: int, stop: int
) -> Iterator[Chunk]:
    """What `_entry` gives, a block of values at a time."""
    blocks = [(at, min(at + BLOCK_VALUES, stop)) for at in range(start, stop, BLOCK_VALUES)]
    yield b'{"id":%b,"step":%b,"timestamps":' % (orjson.dumps(key), orjson.dumps(step))
    yield from list_in_parts(times_of(*block) for block in blocks)
    yield b',"columns":{'
    for position, (name, values) in enumerate(columns.items()):
        yield b"%b%b:" % (b"," if position else b"", orjson.dumps(name))
        yield from list_in_parts(values[slice(*block)] for block in blocks)
    yield b"}}"


def list_in_parts(blocks: Iterable[Any]) -> Iterator[Chunk]:
    """One JSON list of the items of these arrays or lists, none of which is empty."""
    yield b"["
    for position, block in enumerate(blocks):
        if position:
            yield b","
        yield _items(block)
    yield b"]"


def errors_in_parts(errors: dict[str, EvenstepError]) -> Iterator[Chunk]:
    """An error at a time, since each may repeat a long column name."""
    return list_in_parts([{"id": name, **error.fields()}] for name, error in errors.items())


def errors_json(errors: dict[str, EvenstepError]) -> bytes:
    whole = io.BytesIO()
    whole.writelines(errors_in_parts(errors))
    return whole.getvalue()


def errors_from_json(entries: list[dict[str, Any]]) -> dict[str, EvenstepError]:
    return {entry["id"]: error_from(InvalidInputError.status, entry) for entry in entries}


def epoch_times(times: Ints, time_format: TimeFormat) -> Any:
    """Whole numbers, unless a grid is finer than the unit."""
    whole, rest = np.divmod(times, unit := UNITS[time_format.removeprefix("epoch_")])
    return whole + rest / unit if rest.any() else whole


def _timestamps(times: Ints, time_format: TimeFormat) -> Any:
    if time_format != "iso":
        return epoch_times(times, time_format)
    if np.count_nonzero(times % MICROSECOND):  # orjson stops at microseconds
        return np.datetime_as_string(times.view(_NS), timezone="UTC").tolist()
    return times.view(_NS)


def _finest(times: Ints) -> Ints:
    """A time that needs as many decimals as any, or none if all are whole seconds.

    The finest of some times decides how all are spelled, so a block that is spelled with it is spelled as the whole is.
    """
    finest = times[:0]
    units = [SECOND, MILLISECOND, MICROSECOND]
    for start in range(0, len(times), BLOCK_VALUES):
        block = times[start : start + BLOCK_VALUES]
        while units and (finer := block // units[0] * units[0] != block).any():
            finest = block[finer][:1]
            del units[0]
    return finest


def _native_times(times: Ints, time_format: TimeFormat) -> _TimesOf | None:
    """If orjson can spell all of a table's times itself, no series needs a check of its own."""
    if time_format != "iso":
        return None
    for start in range(0, len(times), BLOCK_VALUES):
        block = times[start : start + BLOCK_VALUES]
        if np.count_nonzero(block // MICROSECOND * MICROSECOND != block):  # faster than a remainder
            return None
    stamps = times.view(_NS)
    return lambda start, stop: stamps[start:stop]


def _times_in_blocks(times: Ints, start: int, stop: int, time_format: TimeFormat) -> _TimesOf:
    """For the series that has these rows."""
    finest = _finest(times[start:stop])
    return lambda low, high: _timestamps(np.concatenate([times[low:high], finest]), time_format)[: high - low]


class _LikeInput:
    """For `schema=input`. Times are spelled as the input's, and an id that was a whole number is one."""

    def __init__(self, result: Result, time_format: TimeFormat) -> None:
        source = result.source
        assert source is not None
        self._columns = InputColumns(for_text(source, time_format), every_time(result))
        self._positions = source.positions
        ids = [plain(column) for column in source.ids.values() if pa.types.is_integer(value_type(column))]
        self._numbers = ids[0].to_pylist() if len(ids) == len(source.ids) == 1 else None

    def keys(self, ids: list[str]) -> list[Any]:
        return [self._numbers[self._positions[name]] for name in ids] if self._numbers else ids

    def other_times(self, column: Array) -> list[Any]:
        return list(self._columns.other_times(column, as_text=True).to_pylist())

    def times(self, instants: Ints) -> _TimesOf:
        """For rows that are asked for in order. They are spelled many series at a time."""
        finest = _finest(instants)
        spelled = pa.nulls(0)
        first = 0
        end = 0

        def times_of(start: int, stop: int) -> Any:
            nonlocal spelled, first, end
            if stop > end:
                first = start
                end = max(stop, start + _SPELLED_ROWS)
                spelled = self._columns.whole_times(np.concatenate([instants[first:end], finest]))
            return spelled[start - first : stop - first].to_pylist()

        return times_of


def _other_times(column: Array, time_format: TimeFormat, like_input: _LikeInput | None) -> Array:
    """A TIME column as JSON's strings or numbers, and None."""
    if like_input:
        return np.array(like_input.other_times(column), TEXT)
    spelled = np.full(len(column), None)
    text = orjson.dumps(_timestamps(known_times(column), time_format), option=_OPTIONS)
    spelled[~np.isnat(column)] = orjson.loads(text)
    return spelled


def _entry(name: str | int, step: str, timestamps: Any, columns: dict[str, Any]) -> dict[str, Any]:
    return {"id": name, "step": step, "timestamps": timestamps, "columns": columns}


def write_single_series(name: str, step: str, timestamps: Any, columns: dict[str, Any]) -> bytes:
    return orjson.dumps({"series": [_entry(name, step, timestamps, columns)]}, _AS_LIST, _OPTIONS)


def even_timestamps(first: int, width: int, count: int, time_format: TimeFormat) -> Any:
    """An even grid's times, as `write_single_series` takes them."""
    if time_format != "iso" or width % _FINEST_TABLE or DAY % width or width > HOUR or first % SECOND:
        return _timestamps(np.arange(count) * width + first, time_format)
    number, phase = divmod(first, width)
    rows_a_day = DAY // width
    day, at = divmod(number, rows_a_day)
    pieces: list[Chunk] = [b"["]
    while count > 0:
        block, skipped = divmod(at, _ROWS_A_BLOCK)
        rows = min(count, _ROWS_A_BLOCK - skipped, rows_a_day - at)
        count -= rows
        end = (skipped + rows) * _TIME_BYTES - (count == 0)  # the last has no comma
        pieces.append(_spelled_block(width, phase, day, block)[skipped * _TIME_BYTES : end])
        day, at = (day + 1, 0) if at + rows == rows_a_day else (day, at + rows)
    pieces.append(b"]")
    return orjson.Fragment(b"".join(pieces))


@lru_cache(maxsize=256)
def _spelled_block(width: int, phase: int, day: int, block: int) -> memoryview:
    """Cached, since most requests are about the same recent hours."""
    # Writing the date into a table of times is several times as fast as spelling every time.
    times = _times_of_day(width, phase)[block * _ROWS_A_BLOCK : (block + 1) * _ROWS_A_BLOCK].copy()
    np.ndarray(len(times), "S10", times, 1, times.strides).fill(_date(day))
    return memoryview(bytes(times))


@lru_cache(maxsize=1024)
def _date(day: int) -> bytes:
    return (_EPOCH + timedelta(day)).isoformat().encode()


@lru_cache(maxsize=16)
def _times_of_day(width: int, phase: int) -> Array:
    seconds = range(phase // SECOND, DAY // SECOND, width // SECOND)
    return np.array([b'"YYYY-MM-DDT%02d:%02d:%02dZ",' % (s // 3600, s // 60 % 60, s % 60) for s in seconds])
