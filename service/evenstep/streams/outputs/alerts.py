"""Which alerts are firing, and which Alertmanager has yet to hear of. It has no clock and does no I/O.

An alert stands for one column of one series, since Alertmanager knows an alert by its labels. Events that follow one
another closely are one alert, and so one page. Silence is an alert of its own.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import islice

from evenstep.core.instants import SECOND
from evenstep.plan.events import REACH
from evenstep.streams.event import Event
from evenstep.streams.outputs.sender import LONGEST_QUEUED_S

MOST_ALERTS = 100_000
RESEND_S = 60
SHORTEST_FIRING_S = 360
"""By default Alertmanager waits 30 s before it pages for a new group, and up to 5 minutes for one that has paged."""
_LONGEST_WAIT_FOR_A_SHIFT_S = 3600

_Key = tuple[str, str, bool]


@dataclass(slots=True)
class Alert:
    """One alert's state. Times are in seconds, by a monotonic clock."""

    event: Event
    """The newest."""
    open_starts: set[int] = field(default_factory=set)
    ended_s: float = 0.0
    first_sent_s: float | None = None
    sent_s: float = -math.inf
    """When Alertmanager last took it."""
    is_resolved: bool = False


class Alerts:
    """The alerts of one stream for one Alertmanager. Only each one's latest state waits, so an outage adds nothing."""

    def __init__(self, keep_firing_s: float | None) -> None:
        self._keep_firing_s = keep_firing_s
        self._alerts: dict[_Key, Alert] = {}
        self._due: dict[_Key, Alert] = {}
        self._dropped = 0

    def __len__(self) -> int:
        return len(self._alerts)

    @property
    def due_count(self) -> int:
        return len(self._due)

    def take_dropped(self) -> int:
        dropped = self._dropped
        self._dropped = 0
        return dropped

    def update(self, event: Event, now_s: float) -> None:
        key = _key(event)
        alert = self._alerts.get(key)
        if alert is None:
            if len(self._alerts) >= MOST_ALERTS:
                self._dropped += 1
                return
            alert = self._alerts[key] = Alert(event)
        if event.start >= alert.event.start or not alert.open_starts - {event.start}:
            alert.event = event
        if event.end is None:
            alert.open_starts.add(event.start)
        else:
            alert.open_starts.discard(event.start)
            alert.ended_s = now_s
        if alert.is_resolved:
            alert.first_sent_s = None
        alert.is_resolved = False
        self._due[key] = alert

    def review(self, now_s: float) -> None:
        """Mark the alerts that are to be resolved or sent again."""
        for key, alert in list(self._alerts.items()):
            if not alert.open_starts and key in self._due and now_s - alert.ended_s > self._patience_s(alert):
                self._forget(key)
                self._dropped += 1
            elif now_s >= self._resolves_s(alert):
                alert.is_resolved = True
                self._due[key] = alert
            elif now_s >= alert.sent_s + RESEND_S:
                self._due[key] = alert

    def take(self, count: int) -> list[Alert]:
        """Copies of those that have been due for longest. Call `sent` or `put_back` with them."""
        return [replace(self._due.pop(key)) for key in list(islice(self._due, count))]

    def put_back(self, batch: list[Alert]) -> None:
        for copy in batch:
            key = _key(copy.event)
            self._due[key] = self._alerts[key]

    def sent(self, batch: list[Alert], now_s: float) -> None:
        for copy in batch:
            key = _key(copy.event)
            alert = self._alerts[key]
            alert.sent_s = now_s
            if alert.is_resolved:
                self._forget(key)
            elif alert.first_sent_s is None and not copy.is_resolved:
                alert.first_sent_s = now_s

    def _forget(self, key: _Key) -> None:
        del self._alerts[key]
        self._due.pop(key, None)

    def _patience_s(self, alert: Alert) -> float:
        return LONGEST_QUEUED_S + self._outlasts_s(alert.event)

    def _resolves_s(self, alert: Alert) -> float:
        """An alert that Alertmanager has not had yet is kept, so that it pages once Alertmanager is back."""
        if alert.open_starts or alert.first_sent_s is None:
            return math.inf
        if self._keep_firing_s is not None:
            return max(alert.ended_s, alert.first_sent_s) + self._keep_firing_s
        return max(alert.ended_s + self._outlasts_s(alert.event), alert.first_sent_s + SHORTEST_FIRING_S)

    def _outlasts_s(self, event: Event) -> float:
        """A spike ends after its one cell, and may yet prove to be the start of a shift."""
        if self._keep_firing_s is not None:
            return self._keep_firing_s
        if event.reason != "spike" or event.end is None:
            return 0
        return min(REACH * (event.end - event.start) / SECOND, _LONGEST_WAIT_FOR_A_SHIFT_S)


def _key(event: Event) -> _Key:
    return event.series, event.column, event.reason == "silent"
