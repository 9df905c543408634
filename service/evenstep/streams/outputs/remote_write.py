"""The rows of closed cells as samples, each at its cell's time, by Prometheus' remote write 1.0."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Ints
from evenstep.core.bounded_cache import BoundedCache
from evenstep.core.instants import MILLISECOND, MINUTE
from evenstep.formats.remote_write_messages import Label, RawRequest, Sample, TimeSeries
from evenstep.streams.event import Rows
from evenstep.streams.outputs.destinations import Destinations
from evenstep.streams.outputs.metrics import Meter
from evenstep.streams.outputs.queued_sender import Body, QueuedSender
from evenstep.streams.series_metrics import families, series_labels

_HEADERS = {
    "Content-Type": "application/x-protobuf",
    "Content-Encoding": "snappy",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
}
_CACHE_BYTES = 64 * 2**20
_BYTES_PER_PART = 2000
_BYTES_PER_SERIES = 24
_SAMPLES_PER_REQUEST = 10_000
_SAMPLES_PER_TURN = 300  # about a millisecond of the event loop
_RECENT = 50 * MINUTE
"""Prometheus refuses a whole request for one sample that is an hour old, so older rows go in requests of their own."""


class RemoteWriteOutput(QueuedSender[Rows]):
    """A receiver of remote write, such as Prometheus, VictoriaMetrics or Mimir."""

    batch_size = 1500

    def __init__(self, url: str, destinations: Destinations, meter: Meter) -> None:
        super().__init__(url, _HEADERS | destinations.remote_write_headers, meter)

    def add(self, rows: Rows) -> None:
        table = rows.table
        if count := len(table.times):
            size = _BYTES_PER_PART + _BYTES_PER_SERIES * len(table.ids) + 8 * count * (len(table.columns) + 1)
            self.put(rows, count, size)

    async def encode(self, parts: list[Rows]) -> AsyncIterator[Body]:
        recent = time.time_ns() - _RECENT
        for is_recent in (False, True):
            series: list[bytes] = []
            items = 0
            for rows in parts:
                chosen = np.flatnonzero((rows.table.times >= recent) == is_recent)
                for count, messages in _time_series(self.meter.stream, rows, chosen):
                    series += messages
                    items += count
                    if len(series) >= _SAMPLES_PER_REQUEST:
                        yield Body(await asyncio.to_thread(_request, series), items)
                        series = []
                        items = 0
                    await asyncio.sleep(0)
            if items:
                yield Body(await asyncio.to_thread(_request, series), items)


def _time_series(stream: str, rows: Rows, chosen: Ints) -> Iterator[tuple[int, list[bytes]]]:
    """A few rows at a time: their number, and a TimeSeries message for each sample, as Prometheus itself sends."""
    table = rows.table
    metrics = [
        (_encoded_labels([("__name__", family.name)]), name, column)
        for family in families(rows)
        for name, column in family.columns.items()
    ]
    stride = max(_SAMPLES_PER_TURN // max(len(metrics), 1), 1)
    for start in range(0, len(chosen), stride):
        part = chosen[start : start + stride]
        ids = [table.ids[index] for index in (table.offsets.searchsorted(part, "right") - 1).tolist()]
        times_ms = (table.times[part] // MILLISECOND).tolist()
        messages = []
        for metric, name, column in metrics:
            numbers = column[part].astype(np.float64)
            labels = _labels.get_all([(stream, name, series) for series in ids])
            bits = numbers.view(np.uint64).tolist()
            for row in np.flatnonzero(~np.isnan(numbers)).tolist():
                sample = Sample(bits=bits[row], time_ms=times_ms[row]).SerializeToString()
                before, after = labels[row]
                messages.append(b"%b%b%b\x12%c%b" % (before, metric, after, len(sample), sample))  # field 2, by length
        yield len(part), messages


def _request(series: list[bytes]) -> bytes:
    return bytes(pa.compress(RawRequest(series=series).SerializeToString(), "snappy", asbytes=True))


def _labels_around_name(key: tuple[str, str, str]) -> tuple[bytes, bytes]:
    """Labels go in the order of their names, and capitals come before `__name__`."""
    stream, column, series = key
    labels = sorted((series_labels(series) | {"stream": stream, "column": column}).items())
    before = [label for label in labels if label[0] < "__name__"]
    return _encoded_labels(before), _encoded_labels(labels[len(before) :])


def _encoded_labels(labels: list[tuple[str, str]]) -> bytes:
    return bytes(
        TimeSeries(
            labels=[Label(name=name.encode(), value=value.encode()) for name, value in labels]
        ).SerializeToString()
    )


_labels = BoundedCache(_labels_around_name, lambda key, pair: len(key[2]) + len(pair[0]) + len(pair[1]), _CACHE_BYTES)
