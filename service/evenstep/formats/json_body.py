"""JSON and NDJSON bodies: the `series` shape, row objects, and Prometheus range-query replies."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from evenstep.core.limits import Limits
from evenstep.core.names import Names
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.columns import Column
from evenstep.formats.json_text import NotOneListError, lines, only_list, parse
from evenstep.formats.long_table import NO_READINGS, read_table
from evenstep.formats.numbers import plain_numbers, read_numbers
from evenstep.formats.rows import DEFAULT_ID, Rows
from evenstep.formats.times import read_times

_ROWS_A_PIECE = 4096
_LARGE_BODY_BYTES = 2**20
_SHAPES = 'send {"series": [{"id", "timestamps", "values"}]}, a list of row objects or a Prometheus range-query reply'


class _Entry(NamedTuple):
    id: str
    times: Column
    columns: dict[str, Column]

    def compacted(self) -> "_Entry":
        """As arrays where that loses nothing, so that its Python objects can go now."""
        columns = {}
        for name, values in self.columns.items():
            numbers = plain_numbers(values)
            columns[name] = _compacted(values) if numbers is None else numbers
        return _Entry(self.id, _compacted(self.times), columns)


def _compacted(values: list[Any]) -> Column:
    types = set(map(type, values)) - {type(None)}
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if types in ({str}, {int}):
            return pa.array(values, pa.large_string() if str in types else pa.int64())
        # Whole numbers written as 1.0 may be ids, which are spelled as sent.
        if types <= {int, float} and any(isinstance(value, float) and value % 1 > 0 for value in values):
            return pa.array(values, pa.float64())
    return values


def read_json(body: bytes, options: Options, limits: Limits, faults: Faults) -> Readings:
    reader = _Reader(options, limits, faults, compacts=len(body) > _LARGE_BODY_BYTES)
    if reader.compacts:
        with contextlib.suppress(NotOneListError):
            return reader.read(*only_list(body))
    document = parse(body, "the body")
    key = ""
    if isinstance(document, dict):
        if "series" in document or "timestamps" in document or "values" in document:
            document = document.get("series", [document])
            key = "series"
        elif "status" in document:
            document = _prometheus_result(document)
    if not isinstance(document, list):
        found = (
            f"'series' is {quote(document)}, not a list" if key else f"the body is {quote(document)} of no known shape"
        )
        raise InvalidInputError(f"{found}; {_SHAPES}")
    return reader.read(key, iter(document))


def read_ndjson(body: bytes, options: Options, limits: Limits, faults: Faults) -> Readings:
    return _Reader(options, limits, faults, compacts=len(body) > _LARGE_BODY_BYTES).read_rows(lines(body))


class _Reader(NamedTuple):
    options: Options
    limits: Limits
    faults: Faults
    compacts: bool
    """Whether to turn values into arrays as they come. For a small body that costs more than it saves."""

    def read(self, key: str, items: Iterator[Any]) -> Readings:
        """A list's first item tells its shape, unless its key does."""
        head = list(islice(items, 2))
        first = head[0] if head and isinstance(head[0], dict) else {}
        items = chain(head, items)
        if key == "series" or "timestamps" in first:
            entries = _series_entries(items, len(head), self.faults)
        elif isinstance(first.get("metric"), dict):
            entries = map(_prometheus_entry, items)
        else:
            return self.read_rows(items)
        entries = map(_Entry.compacted, entries) if self.compacts else entries
        return _read_entries(list(entries), self.options, self.limits, self.faults)

    def read_rows(self, items: Iterator[Any]) -> Readings:
        parts = dict[str, list[Column]]()
        count = 0
        while rows := list(islice(items, _ROWS_A_PIECE)):
            for number, row in enumerate(rows, count + 1):
                if not isinstance(row, dict):
                    raise InvalidInputError(f"row {number} is {quote(row)}, not an object; {_SHAPES}", row=number)
            names = dict.fromkeys(chain(parts, *rows))
            self.limits.check_table(count + len(rows), len(names))
            for name in names:
                values = [row.get(name) for row in rows]
                if name not in parts:
                    parts[name] = [[None] * count] if count else []
                parts[name].append(_compacted(values) if self.compacts else values)
            count += len(rows)
        return read_table({name: _joined(each) for name, each in parts.items()}, self.options, self.faults)


def _series_entries(items: Iterable[Any], count: int, faults: Faults) -> Iterator[_Entry]:
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise InvalidInputError(f"entry {number} of 'series' is {quote(item)}, not an object; {_SHAPES}")
        name = item.get("id")
        if name is None and count > 1:
            raise InvalidInputError(
                f"entry {number} of 'series' has no 'id', which each of several entries needs", code="invalid_id"
            )
        if isinstance(name, bool | list | dict):
            raise InvalidInputError(
                f"the id of entry {number} is {quote(name)}, not text or a number", code="invalid_id"
            )
        name = DEFAULT_ID if name is None else str(name)
        times: Any = item.get("timestamps")
        values: Any = item.get("values")
        columns = values if isinstance(values, dict) else {"value": values}
        cause = _flaw(times, columns)
        if cause:
            faults.add(name, cause)
        else:
            yield _Entry(name, times, columns)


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


def _prometheus_result(reply: dict[str, Any]) -> list[Any]:
    if reply["status"] != "success":
        raise InvalidInputError(f"the Prometheus query failed: {quote(reply.get('error'))}")
    data = reply.get("data")
    if not isinstance(data, dict) or data.get("resultType") != "matrix" or not isinstance(data.get("result"), list):
        raise InvalidInputError("the Prometheus reply holds no matrix; send the reply of /api/v1/query_range")
    return list(data["result"])


class _PrometheusSeries(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[Any, Any]]


def _prometheus_entry(item: Any) -> _Entry:
    try:
        series = msgspec.convert(item, _PrometheusSeries)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"not a Prometheus range-query result: {str(error)[:120]}") from None
    name = series.metric.pop("__name__", "")
    labels = ",".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in sorted(series.metric.items()))
    times = [time for time, _ in series.values]
    values = [value for _, value in series.values]
    return _Entry(f"{name}{{{labels}}}" if labels or not name else name, times, {"value": values})


def _read_entries(entries: list[_Entry], options: Options, limits: Limits, faults: Faults) -> Readings:
    if not entries and not faults.errors:
        raise InvalidInputError(NO_READINGS, code="no_readings")
    counts = [len(entry.times) for entry in entries]
    rows = Rows.of_entries([entry.id for entry in entries], counts, faults)
    names = list(dict.fromkeys(chain.from_iterable(entry.columns for entry in entries))) or ["value"]
    if options.value_columns:
        known = Names(names)
        names = [known.find(name, "value_columns", option="value_columns") for name in options.value_columns]
    limits.check_table(sum(counts) + len(entries), len(names))

    times, local = read_times("timestamps", _joined([entry.times for entry in entries]), rows, options)
    columns = {
        name: _joined([e.columns[name] if name in e.columns else np.full(len(e.times), np.nan) for e in entries])
        for name in names
    }
    return rows.gather(times, local, options.zone, read_numbers(columns, rows, options.decimal))


def _joined(parts: list[Any]) -> Column:
    if len(parts) == 1:
        return parts[0]
    if parts and all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    if parts and all(isinstance(part, pa.Array) and part.type == parts[0].type for part in parts):
        return pa.concat_arrays(parts)
    return list(chain.from_iterable(part if isinstance(part, list) else _as_json(part) for part in parts))


def _as_json(array: Any) -> list[Any]:
    return [None if value != value else value for value in array.tolist()]
