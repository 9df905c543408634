"""`GET /v1/streams/{name}/metrics`: each series' latest cell, in Prometheus' text format."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenstep.core.bounded_cache import BoundedCache
from evenstep.core.instants import SECOND
from evenstep.formats.labelled_ids import OUTPUT_PREFIX
from evenstep.streams.event import Event, Rows
from evenstep.streams.series_metrics import families, series_labels

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_CACHE_BYTES = 128 * 2**20
_TIME = OUTPUT_PREFIX + "timestamp_seconds"
_OPEN_EVENT = OUTPUT_PREFIX + "open_event"


def exposition(stream_name: str, latest: Rows, open_events: list[Event]) -> bytes:
    """`latest` has at most one row a series. Samples carry no time, since Prometheus refuses an old one."""
    table = latest.table
    has_row = np.flatnonzero(np.diff(table.offsets))
    labels = pa.array(_label_texts.get_all(table.ids), pa.large_binary()).take(has_row)
    stream = _label("stream", stream_name)
    parts: list[Any] = []
    for family in families(latest):
        parts.append(_heading(family.name, family.help))
        for name, column in family.columns.items():
            parts.append(_lines(f"{family.name}{{{stream},{_label('column', name)},", labels, column))
    parts.append(_heading(_TIME, "When the cell starts."))
    parts.append(_lines(f"{_TIME}{{{stream},", labels, table.times / SECOND))

    parts.append(_heading(_OPEN_EVENT, "1 while an event lasts."))
    # Two events of one column can be open with the same reason, and a scrape may not repeat a series.
    for series, name, reason in dict.fromkeys((event.series, event.column, event.reason) for event in open_events):
        own = f"{stream},{_label('column', name)},{_label('reason', reason)}"
        parts.append(b"%b{%b,%b} 1\n" % (_OPEN_EVENT.encode(), own.encode(), _label_texts.get(series)))
    return b"".join(parts)


def _heading(name: str, text: str) -> bytes:
    return f"# HELP {name} {text}\n# TYPE {name} gauge\n".encode()


def _lines(start: str, labels: pa.Array, column: NDArray[Any]) -> pa.Buffer | bytes:
    """Arrow writes the numbers and joins the lines, without the GIL."""
    numbers = np.ascontiguousarray(column, np.float64)
    known = np.flatnonzero(~np.isnan(numbers))
    if len(known) == 0:
        return b""
    if len(known) < len(numbers):
        labels = labels.take(known)
        numbers = numbers[known]
    texts = pa.array(numbers).cast(pa.large_string()).cast(pa.large_binary())
    head, middle, end, nothing = pa.array([start.encode(), b"} ", b"\n", b""], pa.large_binary())
    lines = pc.binary_join_element_wise(head, labels, middle, texts, end, nothing)
    _, offsets, data = lines.buffers()
    return data[: np.frombuffer(offsets, np.int64)[len(lines)]]


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f'{name}="{escaped}"'


def _label_text(series: str) -> bytes:
    return ",".join([_label(name, value) for name, value in series_labels(series).items()]).encode()


_label_texts = BoundedCache(_label_text, lambda series, text: len(series) + len(text), _CACHE_BYTES)
