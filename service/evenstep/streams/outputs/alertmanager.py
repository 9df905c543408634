"""Events as alerts, by Alertmanager's API v2."""

import math
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import Any

import httpx
import orjson

from evenstep.core.instants import rfc3339
from evenstep.streams.event import Event
from evenstep.streams.outputs.alerts import Alert, Alerts
from evenstep.streams.outputs.destinations import Destinations, duration_s
from evenstep.streams.outputs.event_text import alert_labels, numbers_of, summary_of, url_of
from evenstep.streams.outputs.metrics import Meter
from evenstep.streams.outputs.sender import Sender

_PATH = "/api/v2/alerts"
_BATCH_SIZE = 64  # encoding these takes about 2 ms of the event loop
_VALIDITY = timedelta(minutes=15)
"""Alertmanager resolves an alert that is not sent again in this time. It allows for a restart of the service."""
_ALERTS_REVIEWED_PER_S = 5000


class AlertmanagerOutput(Sender):
    """One Alertmanager."""

    def __init__(self, url: str, destinations: Destinations, meter: Meter, page_url: str | None) -> None:
        super().__init__(
            _alerts_url(url), {"Content-Type": "application/json", **destinations.alertmanager_headers}, meter
        )
        keep_firing_for = destinations.keep_firing_for
        self._alerts = Alerts(None if keep_firing_for is None else duration_s(keep_firing_for))
        self._labels = destinations.alert_labels
        self._page_url = page_url
        self._review_s = 0.0

    def add(self, events: list[Event]) -> None:
        now_s = monotonic()
        for event in events:
            self._alerts.update(event, now_s)
        self._update_metrics()
        self.wake()

    def idle_s(self) -> float | None:
        return self._review_s - monotonic() if self._alerts else None

    async def send_next(self) -> bool:
        if (now_s := monotonic()) >= self._review_s:
            self._alerts.review(now_s)
            self._review_s = now_s + 1 + len(self._alerts) / _ALERTS_REVIEWED_PER_S
            self._update_metrics()
        if not (batch := self._alerts.take(_BATCH_SIZE)):
            return False
        now = datetime.now(UTC)
        try:
            await self.post(orjson.dumps([self._document(alert, now) for alert in batch]), len(batch))
        except Exception:
            self._alerts.put_back(batch)
            raise
        else:
            self._alerts.sent(batch, monotonic())
        finally:
            self._update_metrics()
        return True

    def _document(self, alert: Alert, now: datetime) -> dict[str, Any]:
        """It starts when it is first sent. With the time of its cell, Alertmanager would skip `group_wait`."""
        event = alert.event
        annotations = {"summary": summary_of(event), "reason": event.reason, "id": event.series}
        annotations["start"] = rfc3339(event.start)
        if event.end is not None:
            annotations["end"] = rfc3339(event.end)
        annotations |= {name: f"{number:.6g}" for name, number in numbers_of(event).items() if not math.isnan(number)}
        age_s = 0 if alert.first_sent_s is None else monotonic() - alert.first_sent_s
        document: dict[str, Any] = {
            "labels": alert_labels(self.meter.stream, event, self._labels),
            "annotations": annotations,
            "startsAt": now - timedelta(seconds=age_s),
            "endsAt": now if alert.is_resolved else now + _VALIDITY,
        }
        if url := url_of(self._page_url, self.meter.stream, event):
            document["generatorURL"] = annotations["url"] = url
        return document

    def _update_metrics(self) -> None:
        self.meter.count("dropped", self._alerts.take_dropped())
        self.meter.set_queued(self._alerts.due_count)


def _alerts_url(url: str) -> str:
    parsed = httpx.URL(url)
    return str(parsed.copy_with(path=parsed.path.rstrip("/").removesuffix(_PATH) + _PATH))
