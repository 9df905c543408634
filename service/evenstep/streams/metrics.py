"""The stream process's metrics. A front end adds them to `/metrics`."""

import contextlib

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.metrics import MetricWrapperBase

from evenstep.core.reasons import REASON_WORDS
from evenstep.metrics.families import SECONDS

OUTCOMES_BY_CODE = {"future_time": "future", "too_many_series": "no_room"}
_OUTCOMES = ("stored", "late", "repeated", "future", "no_room", "invalid")
_FAILURES = ("disk_full", "damaged_file", "model_failed")


class StreamMetrics:
    """Each has the label `stream`, but for the free space."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()

        def gauge(name: str, text: str) -> Gauge:
            return Gauge(f"evenstep_stream_{name}", text, ["stream"], registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"evenstep_stream_{name}", text, ["stream", *labels], registry=registry)

        self.series = gauge("series", "Series that the stream holds.")
        self.max_series = gauge("max_series", "Past this many, new series are refused.")
        self.unloaded_series = gauge("unloaded_series", "Series whose history the worker has yet to be given.")
        self.open_events = gauge("open_events", "Events that have not ended.")
        self.disk_bytes = gauge("disk_bytes", "The size of the stream's log and segments.")
        self.failed = gauge("failed", "1 while a damaged file or a missing pipeline keeps the stream from working.")
        self.readings = counter("readings", "Readings by what became of them.", "outcome")
        self.closed_cells = counter("closed_cells", "Cells closed and scored.")
        self.events = counter("events", "Events opened, by their first reason.", "reason")
        self.append_failures = counter("append_failures", "Appends that failed, by their error's code.", "code")
        self.append_seconds = Histogram(
            "evenstep_stream_append_seconds",
            "From an append's arrival at the stream process until it is scored and on disk.",
            ["stream"],
            registry=registry,
            buckets=SECONDS,
        )
        self.free_bytes = Gauge("evenstep_data_dir_free_bytes", "Room on the data folder's disk.", registry=registry)

    def add(self, stream: str) -> None:
        """At zero, so that a rule sees a counter's first rise."""
        self.closed_cells.labels(stream)
        self.append_seconds.labels(stream)
        for counter, values in (
            (self.readings, _OUTCOMES),
            (self.events, REASON_WORDS[1:]),
            (self.append_failures, _FAILURES),
        ):
            for value in values:
                counter.labels(stream, value)

    def remove(self, stream: str) -> None:
        for metric in vars(self).values():
            if isinstance(metric, MetricWrapperBase) and metric is not self.free_bytes:
                for labels in {tuple(each.labels.values()) for family in metric.collect() for each in family.samples}:
                    if labels[0] == stream:
                        with contextlib.suppress(KeyError):
                            metric.remove(*(labels[:1] if metric is self.append_seconds else labels))
