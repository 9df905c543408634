"""JSON replies: the long table, grouped by id."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import lru_cache, partial
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from evenstep.core.arrays import Array, Ints
from evenstep.core.instants import DAY, HOUR, MICROSECOND, SECOND, UNITS
from evenstep.core.options import TimeFormat
from evenstep.core.table import Result, Table
from evenstep.errors import EvenstepError, InvalidInputError, error_from
from evenstep.formats.columns import plain, value_type
from evenstep.formats.input_reply import InputColumns, for_text

_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
_NS = np.dtype("M8[ns]")
_CHUNK_BYTES = 2**20
_EPOCH = date(1970, 1, 1)
_FINEST_TABLE = 5 * SECOND


def write_json(result: Result, time_format: TimeFormat) -> Iterator[bytes]:
    chunk = [b'{"series":[']
    size = 0
    separator = b""
    write = _series_like_input(result, time_format) if result.source else partial(_series, time_format=time_format)
    for piece in result.pieces:
        for series in write(piece()):
            chunk += separator, series
            size = size + len(series)
            separator = b","
            if size > _CHUNK_BYTES:
                yield b"".join(chunk)
                chunk = []
                size = 0
    errors = b"" if result.errors is None else b',"errors":' + errors_json(result.errors)
    yield b"".join([*chunk, b"]", errors, b"}"])


def errors_json(errors: dict[str, EvenstepError]) -> bytes:
    return orjson.dumps([{"id": name, **error.fields()} for name, error in errors.items()])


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


def _series(table: Table, time_format: TimeFormat) -> Iterator[bytes]:
    offsets = table.offsets.tolist()
    for name, step, start, stop in zip(table.ids, table.steps, offsets, offsets[1:], strict=False):
        timestamps = _timestamps(table.times[start:stop], time_format)
        columns = {column: values[start:stop] for column, values in table.columns.items()}
        yield orjson.dumps(_entry(name, step, timestamps, columns), option=_OPTIONS)


def _series_like_input(result: Result, time_format: TimeFormat) -> Callable[[Table], Iterator[bytes]]:
    """The keys stay as they are. Times are spelled as the input's, and an id that was a whole number is one."""
    source = result.source
    assert source is not None
    like_input = InputColumns(for_text(source, time_format), (piece().times for piece in result.pieces))
    ids = [plain(column) for column in source.ids.values() if pa.types.is_integer(value_type(column))]
    numbers = ids[0].to_pylist() if len(ids) == len(source.ids) == 1 else None

    def write(table: Table) -> Iterator[bytes]:
        offsets = table.offsets.tolist()
        times = like_input.whole_times(table.times)
        for name, step, start, stop in zip(table.ids, table.steps, offsets, offsets[1:], strict=False):
            columns = {column: values[start:stop] for column, values in table.columns.items()}
            key = numbers[source.positions[name]] if numbers else name
            yield orjson.dumps(_entry(key, step, times[start:stop].to_pylist(), columns), option=_OPTIONS)

    return write


def _entry(name: str | int, step: str, timestamps: Any, columns: dict[str, Any]) -> dict[str, Any]:
    return {"id": name, "step": step, "timestamps": timestamps, "columns": columns}


def write_single_series(name: str, step: str, timestamps: Any, columns: dict[str, Any]) -> bytes:
    return orjson.dumps({"series": [_entry(name, step, timestamps, columns)]}, option=_OPTIONS)


def even_timestamps(first: int, width: int, count: int, time_format: TimeFormat) -> Any:
    """An even grid's times, as `write_single_series` takes them."""
    if time_format != "iso" or width % _FINEST_TABLE or DAY % width or width > HOUR or first % SECOND:
        return _timestamps(np.arange(count) * width + first, time_format)
    # Writing each date into a table of times is several times as fast as spelling every time.
    table = _times_of_day(width, first % width)
    pieces = [b"["]
    day, at = divmod(first // width, len(table))
    while count > 0:
        times = table[at : at + count].copy()
        np.ndarray(len(times), "S10", times, 1, times.strides).fill(_date(day))
        pieces.append(times.tobytes())
        count = count - len(times)
        day = day + 1
        at = 0
    return orjson.Fragment(b"".join([*pieces[:-1], pieces[-1][:-1], b"]"]))


@lru_cache(maxsize=1024)
def _date(day: int) -> bytes:
    return (_EPOCH + timedelta(day)).isoformat().encode()


@lru_cache(maxsize=16)
def _times_of_day(width: int, phase: int) -> Array:
    seconds = range(phase // SECOND, DAY // SECOND, width // SECOND)
    return np.array([b'"YYYY-MM-DDT%02d:%02d:%02dZ",' % (s // 3600, s // 60 % 60, s % 60) for s in seconds])
