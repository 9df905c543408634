"""One stream's outputs together."""

import asyncio
from dataclasses import replace

from evenstep.streams.event import Event, Rows
from evenstep.streams.outputs.alertmanager import AlertmanagerOutput
from evenstep.streams.outputs.destinations import Destinations
from evenstep.streams.outputs.metrics import Meter, OutputMetrics
from evenstep.streams.outputs.remote_write import RemoteWriteOutput
from evenstep.streams.outputs.webhook import WebhookOutput


class Outputs:
    """What a stream hands its events and rows to. Make it inside the event loop. Only `close` waits."""

    def __init__(
        self,
        stream: str,
        destinations: Destinations,
        metrics: OutputMetrics,
        open_events: list[Event],
        page_url: str | None = None,
    ) -> None:
        """`open_events` are those of before a restart. Their alerts are kept firing, and the webhook has had them."""
        self._reasons = destinations.alert_reasons
        self._reported_open: set[tuple[str, str, int]] = set()
        self._alertmanagers = [
            AlertmanagerOutput(url, destinations, Meter(metrics, stream, "alertmanager"), page_url)
            for url in destinations.alertmanager
        ]
        self._webhook = None
        if url := destinations.webhook:
            self._webhook = WebhookOutput(url, destinations, Meter(metrics, stream, "webhook"), page_url)
        self._remote_write = None
        if url := destinations.remote_write:
            self._remote_write = RemoteWriteOutput(url, destinations, Meter(metrics, stream, "remote_write"))
        self._alert(self._to_report(open_events))

    @property
    def wants_rows(self) -> bool:
        return self._remote_write is not None

    def send_events(self, events: list[Event]) -> None:
        """Events that have opened, changed their reason or ended."""
        if events := self._to_report(events):
            self._alert(events)
            if self._webhook:
                self._webhook.add(events)

    def send_rows(self, rows: Rows) -> None:
        """Rows of cells that have just closed. They are read later, so their arrays must not be reused."""
        if self._remote_write:
            self._remote_write.add(rows)

    async def close(self) -> None:
        senders = [*self._alertmanagers, self._webhook, self._remote_write]
        await asyncio.gather(*(sender.close() for sender in senders if sender))

    def _alert(self, events: list[Event]) -> None:
        for alertmanager in self._alertmanagers:
            alertmanager.add(events)

    def _to_report(self, events: list[Event]) -> list[Event]:
        """Once an event has been reported as open, it is followed to its end, whatever its reason becomes."""
        if not (self._alertmanagers or self._webhook):
            return []
        reported = []
        for event in events:
            key = (event.series, event.column, event.start)
            is_wanted = not event.is_past and (self._reasons is None or event.reason in self._reasons)
            if is_wanted or key in self._reported_open:
                reported.append(replace(event))  # the stream goes on changing its own
                if event.end is None:
                    self._reported_open.add(key)
                else:
                    self._reported_open.discard(key)
        return reported
