"""Events as JSON, each time that one opens, changes its reason or ends."""

from collections.abc import AsyncIterator
from itertools import chain
from typing import Any

import orjson

from evenstep.core.instants import rfc3339
from evenstep.streams.event import Event
from evenstep.streams.outputs.destinations import Destinations
from evenstep.streams.outputs.event_text import alert_labels, numbers_of, summary_of, url_of
from evenstep.streams.outputs.metrics import Meter
from evenstep.streams.outputs.queued_sender import Body, QueuedSender

_BYTES_PER_EVENT = 400


class WebhookOutput(QueuedSender[list[Event]]):
    """A URL of the user's own."""

    batch_size = 100

    def __init__(self, url: str, destinations: Destinations, meter: Meter, page_url: str | None) -> None:
        super().__init__(url, {"Content-Type": "application/json", **destinations.webhook_headers}, meter)
        self._labels = destinations.alert_labels
        self._page_url = page_url

    def add(self, events: list[Event]) -> None:
        self.put(events, len(events), _BYTES_PER_EVENT * len(events))

    async def encode(self, parts: list[list[Event]]) -> AsyncIterator[Body]:
        events = list(chain.from_iterable(parts))
        for start in range(0, len(events), self.batch_size):
            documents = [self._document(event) for event in events[start : start + self.batch_size]]
            yield Body(orjson.dumps({"stream": self.meter.stream, "events": documents}), len(documents))

    def _document(self, event: Event) -> dict[str, Any]:
        return {
            "id": event.series,
            "column": event.column,
            "start": rfc3339(event.start),
            "end": None if event.end is None else rfc3339(event.end),
            "reason": event.reason,
            **numbers_of(event),
            "summary": summary_of(event),
            "url": url_of(self._page_url, self.meter.stream, event),
            "labels": alert_labels(self.meter.stream, event, self._labels),
        }
