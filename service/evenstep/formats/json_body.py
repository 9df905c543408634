"""JSON and NDJSON bodies: which shape a body has, and row objects."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from evenstep.core.budget import charge
from evenstep.core.limits import Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.body_table import BodyTable
from evenstep.formats.columns import Column
from evenstep.formats.json_frames import JsonFrame, frame_of, of_bare_lists, transposed
from evenstep.formats.json_series import (
    SHAPES,
    Entry,
    cloudwatch_entries,
    compacted,
    graphite_entries,
    held_bytes,
    joined,
    prometheus_entry,
    prometheus_result,
    series_entries,
)
from evenstep.formats.json_text import NotOneListError, lines, only_list, parse
from evenstep.formats.rows import no_readings

Parsed: TypeAlias = BodyTable | list[Entry]
"""A table, or JSON's lists of series."""

_ROWS_A_PIECE = 4096
_BYTES_PER_ENTRY = 600
_BYTES_PER_ENTRY_COLUMN = 200
_CHARGE_STEP_BYTES = 2**18
_LARGE_BODY_BYTES = 2**20


def parse_json(body: bytes, options: Options, limits: Limits, faults: Faults) -> Parsed:
    reader = _Reader(options, limits, faults, compacts=len(body) > _LARGE_BODY_BYTES)
    if reader.compacts:
        with contextlib.suppress(NotOneListError):
            return reader.read_list(*only_list(body))
    document = parse(body, "the body")
    if isinstance(document, list):
        return reader.read_list("", iter(document))
    if isinstance(document, dict) and (parsed := reader.read_object(document)) is not None:
        return parsed
    raise InvalidInputError(f"the body is {quote(document)} of no known shape; {SHAPES}")


def parse_ndjson(body: bytes, options: Options, limits: Limits, faults: Faults) -> Parsed:
    reader = _Reader(options, limits, faults, compacts=len(body) > _LARGE_BODY_BYTES)
    return BodyTable(reader.columns_of(lines(body)))


class _Reader(NamedTuple):
    options: Options
    limits: Limits
    faults: Faults
    compacts: bool
    """Whether to turn values into arrays as they come. For a small body that costs more than it saves."""

    def read_object(self, document: dict[str, Any]) -> Parsed | None:
        series = document.get("series")
        if isinstance(series, list) and (isinstance(series[0], dict) if series else len(document) == 1):
            return self.read_list("series", iter(series))
        if series is None and isinstance(document.get("timestamps"), list) and "values" in document:
            return self.read_list("series", iter([document]))
        if "MetricDataResults" in document:
            return self._read_entries(cloudwatch_entries(document["MetricDataResults"], self.faults))
        if isinstance(document.get("Datapoints"), list):
            return self._read_statistics(document["Datapoints"], document.get("Label"))
        if isinstance(document.get("data"), list) and isinstance(document.get("schema"), dict):
            return self._read_with_schema(document["data"], document["schema"])
        if frame := frame_of(document, self.limits):
            return self._read_frame(frame)

        # What is left is a known shape with a flaw, which its own reader names.
        if "series" in document and not isinstance(series, list):
            raise InvalidInputError(f"'series' is {quote(series)}, not a list; {SHAPES}")
        if document.keys() & {"series", "timestamps", "values"}:
            return self.read_list("series", iter(document.get("series", [document])))
        return self.read_list("result", iter(prometheus_result(document))) if "status" in document else None

    def read_list(self, key: str, items: Iterator[Any]) -> Parsed:
        """A list's first item tells its shape, unless its key does."""
        head = list(islice(items, 2))
        if not head and key != "result":
            raise no_readings()
        first = head[0] if head and isinstance(head[0], dict) else {}
        items = chain(head, items)
        if key == "series" or "timestamps" in first:
            return self._read_entries(series_entries(items, len(head), self.faults))
        if key == "result" or isinstance(first.get("metric"), dict):
            return self._read_entries(map(prometheus_entry, items))
        if isinstance(first.get("datapoints"), list):
            return self._read_entries(graphite_entries(items))
        columns = of_bare_lists(list(items), self.limits) if isinstance(head[0], list) else self.columns_of(items)
        return BodyTable(columns)

    def columns_of(self, items: Iterator[Any]) -> dict[str, Column]:
        """From row objects."""
        parts: dict[str, list[Column]] = {}
        count = 0
        size = 0
        while rows := list(islice(items, _ROWS_A_PIECE)):
            for number, row in enumerate(rows, count + 1):
                if not isinstance(row, dict):
                    raise InvalidInputError(f"row {number} is {quote(row)}, not an object; {SHAPES}", row=number)
            names = dict.fromkeys(chain(parts, *rows))
            self.limits.check_table(count + len(rows), len(names))
            for name, values in transposed(rows, names):
                if name not in parts:
                    parts[name] = [[None] * count] if count else []
                parts[name].append(compacted(values) if self.compacts else values)
                if self.compacts:
                    size += held_bytes(parts[name][-1])
                    charge(2 * size)  # joining the parts copies them
            count += len(rows)
        return {name: joined(each) for name, each in parts.items()}

    def _read_entries(self, entries: Iterable[Entry]) -> Parsed:
        return list(_compacted(entries) if self.compacts else entries)

    def _read_frame(self, frame: JsonFrame, zone: str | None = None) -> Parsed:
        columns, options = frame.table(self.options)
        return BodyTable(columns, time_unit=None if self.options.time_unit else options.time_unit, zone=zone)

    def _read_statistics(self, points: list[Any], label: Any) -> Parsed:
        """CloudWatch's GetMetricStatistics: rows of one series, with a column for each statistic."""
        rows = map(_with_percentiles, points)
        columns = self.columns_of(rows) if points else {"Timestamp": [], "value": []}
        if isinstance(label, str):
            columns = {"id": pa.DictionaryArray.from_arrays(np.zeros(len(points), np.int32), [label])} | columns
        return BodyTable(columns)

    def _read_with_schema(self, rows: list[Any], schema: dict[str, Any]) -> Parsed:
        """pandas' orient "table", whose times are in UTC and whose schema has their zone."""
        fields = schema.get("fields")
        fields = [field for field in fields if isinstance(field, dict)] if isinstance(fields, list) else []
        columns = self.columns_of(iter(rows)) or {str(field.get("name")): [] for field in fields}
        index = columns.pop("index", None) if schema.get("primaryKey") == ["index"] else None
        frame = JsonFrame(columns, index.to_pylist() if isinstance(index, pa.Array) else index)
        zones = {field["tz"] for field in fields if isinstance(field.get("tz"), str)}
        return self._read_frame(frame, zones.pop() if len(zones) == 1 else None)


def _compacted(entries: Iterable[Entry]) -> Iterator[Entry]:
    """What they hold is charged a step ahead."""
    size = 0
    charged = 0
    for entry in map(Entry.compacted, entries):
        size += _BYTES_PER_ENTRY + 2 * held_bytes(entry.times)  # joining the entries copies them
        for column in entry.columns.values():
            size += _BYTES_PER_ENTRY_COLUMN + 2 * held_bytes(column)
        if size > charged:
            charged = size + _CHARGE_STEP_BYTES
            charge(charged)
        yield entry


def _with_percentiles(point: Any) -> Any:
    if isinstance(point, dict) and isinstance(point.get("ExtendedStatistics"), dict):
        point.update(point.pop("ExtendedStatistics"))
    return point
