"""The outputs' own metrics. An item is an alert, an event or a row."""

from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge

Outcome = Literal["sent", "refused", "dropped"]
_OUTCOMES: tuple[Outcome, ...] = ("sent", "refused", "dropped")


class OutputMetrics:
    """The metrics of every stream's outputs."""

    def __init__(self, registry: CollectorRegistry) -> None:
        labels = ("stream", "output")
        self.items = Counter(
            "evenstep_stream_output_items_total",
            "Items that were sent, refused by the receiver, or dropped from the queue.",
            (*labels, "outcome"),
            registry=registry,
        )
        self.failures = Counter(
            "evenstep_stream_output_failures_total",
            "Requests that failed, to be tried again.",
            labels,
            registry=registry,
        )
        self.queued = Gauge("evenstep_stream_output_queued", "Items that wait to be sent.", labels, registry=registry)
        self.users: dict[tuple[str, str], int] = {}
        """How many `Meter`s have each pair of labels: Alertmanager's cluster has several, and a reload may overlap."""


class Meter:
    """One output's share of those metrics. Each series exists from the start, so that `rate` sees the first event."""

    def __init__(self, metrics: OutputMetrics, stream: str, output: str) -> None:
        self.stream = stream
        self.output = output
        self._metrics = metrics
        self._labels = (stream, output)
        self._items = {outcome: metrics.items.labels(stream, output, outcome) for outcome in _OUTCOMES}
        self._failures = metrics.failures.labels(stream, output)
        self._queued = metrics.queued.labels(stream, output)
        self._own_queued = 0
        metrics.users[self._labels] = metrics.users.get(self._labels, 0) + 1

    def count(self, outcome: Outcome, items: int) -> None:
        self._items[outcome].inc(items)

    def count_failure(self) -> None:
        self._failures.inc()

    def set_queued(self, items: int) -> None:
        self._queued.inc(items - self._own_queued)
        self._own_queued = items

    def close(self) -> None:
        self.set_queued(0)
        metrics = self._metrics
        metrics.users[self._labels] -= 1
        if metrics.users[self._labels] == 0:
            del metrics.users[self._labels]
            metrics.failures.remove(*self._labels)
            metrics.queued.remove(*self._labels)
            for outcome in _OUTCOMES:
                metrics.items.remove(*self._labels, outcome)
