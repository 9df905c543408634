"""JSON that lists each series' times and values: the `series` shape, and the replies of monitoring tools."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Ints, offsets_of, ranges
from evenstep.core.budget import charge, checkpoint
from evenstep.core.limits import Limits
from evenstep.core.names import Names
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.changed_days import with_repeated_ends
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.column_names import names_a_unit, names_an_annotation
from evenstep.formats.columns import Column, take
from evenstep.formats.content import Content, content_of
from evenstep.formats.input_schema import describe_input
from evenstep.formats.json_text import object_bytes
from evenstep.formats.labelled_ids import labelled_id
from evenstep.formats.numbers import plain_numbers, read_numbers
from evenstep.formats.roles import covariate_columns
from evenstep.formats.rows import BYTES_PER_FAULT, DEFAULT_ID, Rows
from evenstep.formats.times import TimeInput, check_times, parse_times

Shape = TypeVar("Shape")

_ENTRIES_PER_CHECKPOINT = 256

SHAPES = (
    'send {"series": [{"id", "timestamps", "values"}]}, a list of row objects, a pandas frame, '
    "or a reply of Prometheus, Graphite or CloudWatch"
)


class Entry(NamedTuple):
    """Some readings of one series."""

    id: str
    times: Column
    columns: dict[str, Column]
    is_numbered: bool = False
    """Whether the id was sent as a whole number."""

    def compacted(self) -> "Entry":
        """As arrays where that loses nothing, so that its Python objects can go now."""
        columns = {}
        for name, values in self.columns.items():
            numbers = plain_numbers(values)
            columns[name] = compacted(values) if numbers is None else numbers
        return Entry(self.id, compacted(self.times), columns, self.is_numbered)


def held_bytes(column: Column) -> int:
    """About how much memory a column takes."""
    if not isinstance(column, list):
        return int(column.nbytes if isinstance(column, np.ndarray) else column.get_total_buffer_size())
    with contextlib.suppress(RecursionError):
        return 8 * len(column) + object_bytes(msgspec.json.encode(list(filter(None, column))))
    return 8 * len(column)


def compacted(values: list[Any]) -> Column:
    types = set(map(type, values)) - {type(None)}
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if types in ({str}, {int}):
            return pa.array(values, pa.large_string() if str in types else pa.int64())
        # Whole numbers written as 1.0 may be ids, which are spelled as sent.
        if (
            float in types
            and types <= {int, float}
            and any(isinstance(value, float) and value % 1 > 0 for value in values)
        ):
            return pa.array(values, pa.float64())
    return values


def series_entries(items: Iterable[Any], count: int, faults: Faults) -> Iterator[Entry]:
    for number, item in enumerate(items, 1):
        if number % _ENTRIES_PER_CHECKPOINT == 0:
            checkpoint()
        if not isinstance(item, dict):
            raise InvalidInputError(f"entry {number} of 'series' is {quote(item)}, not an object; {SHAPES}")
        name = item.get("id")
        if name is None and count > 1:
            raise InvalidInputError(
                f"entry {number} of 'series' has no 'id', which each of several entries needs", code="invalid_id"
            )
        if isinstance(name, bool | list | dict):
            raise InvalidInputError(
                f"the id of entry {number} is {quote(name)}, not text or a number", code="invalid_id"
            )
        is_numbered = isinstance(name, int)
        name = DEFAULT_ID if name is None else str(name)
        times: Any = item.get("timestamps")
        values: Any = item.get("values")
        columns = values if isinstance(values, dict) else {"value": values}
        cause = _flaw(times, columns)
        if cause:
            charge(BYTES_PER_FAULT * len(faults.errors))
            faults.add(name, cause)
        else:
            yield Entry(name, times, columns, is_numbered)


def _flaw(times: Any, columns: dict[str, Any]) -> str | None:
    if not isinstance(times, list):
        return f"'timestamps' is {'missing' if times is None else quote(times)}; it must be a list"
    for name, values in columns.items():
        if not isinstance(values, list):
            found = "missing" if values is None else quote(values)
            return f"'values' must be a list or an object of lists, but {quote(name)} is {found}"
        if len(values) != len(times):
            return f"it has {len(times)} timestamps but {len(values)} values in column {quote(name)}"
    return None if columns else "'values' has no columns"


def prometheus_result(reply: dict[str, Any]) -> list[Any]:
    if reply["status"] != "success":
        raise InvalidInputError(f"the Prometheus query failed: {quote(reply.get('error'))}")
    data = reply.get("data")
    if not isinstance(data, dict) or data.get("resultType") != "matrix" or not isinstance(data.get("result"), list):
        raise InvalidInputError("the Prometheus reply holds no matrix; send the reply of /api/v1/query_range")
    return list(data["result"])


class _PrometheusSeries(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[Any, Any]]


class _GraphiteSeries(msgspec.Struct):
    target: str
    datapoints: list[tuple[Any, Any]]


class _CloudWatchSeries(msgspec.Struct, rename="pascal"):
    timestamps: list[Any]
    values: list[Any]
    id: str = ""
    label: str = ""


def _converted(item: Any, shape: type[Shape], what: str) -> Shape:
    try:
        return msgspec.convert(item, shape)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"not {what}: {str(error)[:120]}") from None


def prometheus_entry(item: Any) -> Entry:
    checkpoint()
    series = _converted(item, _PrometheusSeries, "a Prometheus range-query result")
    name = series.metric.pop("__name__", "")
    times = [time for time, _ in series.values]
    values = [value for _, value in series.values]
    return Entry(labelled_id(name, series.metric.items()), times, {"value": values})


def graphite_entries(items: Iterable[Any]) -> Iterator[Entry]:
    starts = set()
    for item in items:
        checkpoint()
        series = _converted(item, _GraphiteSeries, "a Graphite reply")
        if series.datapoints:
            times = [time for _, time in series.datapoints]
            if (start := (series.target, str(times[0]))) in starts:
                raise InvalidInputError(
                    f"two series have the target {quote(series.target)}; give each its own, as aliasByNode does",
                    code="invalid_id",
                    series=series.target,
                )
            starts.add(start)
            yield Entry(series.target, times, {"value": [value for value, _ in series.datapoints]})


def cloudwatch_entries(results: Any, faults: Faults) -> Iterator[Entry]:
    """From GetMetricData. A series' id is its label, or its query's id where labels are shared, or else both."""
    series = _converted(results, list[_CloudWatchSeries], "a CloudWatch reply")
    keys = [(each.id, each.label) for each in series]
    choices = ([label for _, label in keys], [query for query, _ in keys], ["/".join(key) for key in keys])
    names = next((names for names in choices if all(names) and len(set(names)) == len(set(keys))), choices[-1])
    for name, each in zip(names, series, strict=True):
        checkpoint()
        if cause := _flaw(each.timestamps, {"value": each.values}):
            faults.add(name, cause)
        elif each.timestamps:
            yield Entry(name, each.timestamps, {"value": each.values})


def read_entries(entries: list[Entry], options: Options, limits: Limits, faults: Faults) -> Readings:
    counts = [len(entry.times) for entry in entries]
    rows = Rows.of_entries([entry.id for entry in entries], counts, faults)
    names = _value_names(entries, options)
    limits.check_table(sum(counts) + len(entries), len(names))
    charge(sum(counts) * (16 + 8 * len(names)))

    time = TimeInput("timestamps", joined([entry.times for entry in entries]))
    times = parse_times(time, options)
    check_times(time, times, rows)
    columns = _value_columns(entries, names, rows.run_offsets)
    ignored = () if options.value_columns else _text_columns(columns, options)
    columns = {name: column for name, column in columns.items() if name not in ignored}
    placed = with_repeated_ends(times, rows, options)
    readings = rows.gather(placed.ns, placed.is_local(), placed.local_zone, read_numbers(columns, rows, options))
    readings.zone = times.zone
    readings.ignored = ignored
    if options.schema == "input":
        are_numbered = entries and all(entry.is_numbered for entry in entries)
        ids = {"id": [int(name) for name in rows.ids] if are_numbered else pa.array(rows.ids, pa.string())}
        readings.source = describe_input(ids, rows.ids, time._replace(name="timestamp"), times, readings, options)
    return readings


def entries_as_columns(entries: list[Entry], options: Options) -> tuple[Column, Column, dict[str, Column]]:
    """Their ids, times and values, with a row for each reading. Notes and flags are left out."""
    counts = [len(entry.times) for entry in entries]
    are_numbered = entries and all(entry.is_numbered for entry in entries)
    ids = compacted([int(entry.id) if are_numbered else entry.id for entry in entries])
    values = _value_columns(entries, _value_names(entries, options), offsets_of(counts))
    ignored = () if options.value_columns else _text_columns(values, options)
    return (
        take(ids, np.repeat(np.arange(len(entries)), counts)),
        joined([entry.times for entry in entries]),
        {name: column for name, column in values.items() if name not in ignored},
    )


def _value_names(entries: list[Entry], options: Options) -> list[str]:
    names = list(dict.fromkeys(chain.from_iterable(entry.columns for entry in entries))) or ["value"]
    if options.value_columns:
        known = Names(names)
        names = [known.find(name, "value_columns", option="value_columns") for name in options.value_columns]
        names += [name for name in dict.fromkeys(covariate_columns(known, options)) if name not in names]
    return names


def _text_columns(columns: dict[str, Column], options: Options) -> tuple[str, ...]:
    """Notes and flags beside the values. They cannot be ids, since each entry has its own."""
    if len(columns) < 2:
        return ()
    texts = tuple(
        name
        for name, column in with_checkpoints(columns.items())
        if len(column) and not isinstance(column[0], int | float) and (names_an_annotation(name) or names_a_unit(name))
        if content_of(column, False, options.missing_values) is Content.TEXT
    )
    return texts if len(texts) < len(columns) else ()


def _value_columns(entries: list[Entry], names: list[str], offsets: Ints) -> dict[str, Column]:
    """A column is missing in the rows of the entries that lack it, and those entries cost it no step."""
    with contextlib.suppress(KeyError):  # mostly every entry has every column
        return {name: joined([entry.columns[name] for entry in entries]) for name in with_checkpoints(names)}
    holders: dict[str, list[int]] = {name: [] for name in names}
    for index, entry in enumerate(with_checkpoints(entries)):
        for name in entry.columns:
            if name in holders:
                holders[name].append(index)
    columns = {}
    for name, indexes in holders.items():
        checkpoint()
        column = joined([entries[index].columns[name] for index in indexes])
        if len(indexes) < len(entries):
            starts = offsets[indexes]
            column = _scattered(column, ranges(starts, offsets[1:][indexes] - starts), offsets.item(-1))
        columns[name] = column
    return columns


def _scattered(values: Column, rows: Ints, length: int) -> Column:
    """A column that has these values in these rows, and is missing in the others."""
    numbers = plain_numbers(values) if isinstance(values, list) else values
    if isinstance(numbers, np.ndarray):
        floats = np.full(length, np.nan)
        floats[rows] = numbers
        return floats
    column = [None] * length
    for row, value in zip(rows.tolist(), values if isinstance(values, list) else _as_json(values), strict=True):
        column[row] = value
    return column


def joined(parts: list[Any]) -> Column:
    if len(parts) == 1:
        return parts[0]
    types = set(map(type, parts))
    if types == {np.ndarray}:
        return np.concatenate(parts)
    if len(types) == 1 and all(isinstance(part, pa.Array) and part.type == parts[0].type for part in parts):
        return pa.concat_arrays(parts)
    values = []
    for part in parts:
        values += part if isinstance(part, list) else _as_json(part)
    return values


def _as_json(array: Any) -> list[Any]:
    checkpoint()
    return [None if value != value else value for value in array.tolist()]
