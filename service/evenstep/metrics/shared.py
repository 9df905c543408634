"""One table of numbers in shared memory, with a row for each process.

A process writes only its own row, so no lock is needed; a reading is the sum over rows. A replacement takes over
its predecessor's row, so counters carry on across restarts, and nothing is left on disk.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from evenstep.ipc.shared_memory import SharedMemory
from evenstep.metrics.families import Family, families

SUPERVISOR_ROW, WORKER_ROW, FIRST_FRONT_END_ROW = range(3)


def _width(family: Family) -> int:
    """A histogram has a cell for each bucket, one for the rest and one for the sum."""
    return len(family.buckets) + 2 if family.buckets else 1


class SharedMetrics(Collector):
    def __init__(self, pipelines: list[str], front_ends: int, row: int, descriptor: int | None = None) -> None:
        self._families = families(pipelines)
        self._places: dict[tuple[str, ...], tuple[int, tuple[float, ...]]] = {}
        width = 0
        for family in self._families:
            for labels in family.series:
                self._places[family.name, *labels] = width, family.buckets
                width += _width(family)
        rows = FIRST_FRONT_END_ROW + front_ends
        self.memory = SharedMemory(8 * rows * width, descriptor)
        self._table = self.memory.bytes.view(np.float64).reshape(rows, width)
        self._rows: list[Any] = [cells.data for cells in self._table]  # memoryviews index faster than NumPy
        self._own = self._rows[row]

    def add(self, key: tuple[str, ...], amount: float = 1) -> None:
        self._own[self._places[key][0]] += amount

    def set(self, name: str, value: float, row: int | None = None) -> None:
        """`row` is for the supervisor, to clear what a dead process left."""
        (self._own if row is None else self._rows[row])[self._places[name,][0]] = value

    def observe(self, key: tuple[str, ...], value: float, times: int = 1) -> None:
        at, buckets = self._places[key]
        self._own[at + bisect_left(buckets, value)] += times
        self._own[at + len(buckets) + 1] += value * times

    def total(self, name: str) -> float:
        return float(self._table[:, self._places[name,][0]].sum())

    def of_worker(self, name: str) -> float:
        return float(self._rows[WORKER_ROW][self._places[name,][0]])

    def exposition(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        totals, has_gpu = self._table.sum(axis=0).tolist(), bool(self.of_worker("has_gpu"))
        for family in self._families:
            if family.kind == "status" or (family.needs_gpu and not has_gpu):
                continue
            kinds = {"counter": CounterMetricFamily, "gauge": GaugeMetricFamily, "histogram": HistogramMetricFamily}
            metric = kinds[family.kind](f"evenstep_{family.name}", family.help, labels=family.labels)
            for labels in family.series:
                if "device" in family.labels and labels[family.labels.index("device")] == "cuda" and not has_gpu:
                    continue
                at = self._places[family.name, *labels][0]
                *counts, value = totals[at : at + _width(family)]
                if counts:
                    bounds = map(floatToGoString, (*family.buckets, math.inf))
                    metric.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), value)
                elif not math.isnan(value):  # the device cannot tell
                    metric.add_metric(labels, value)
            yield metric
