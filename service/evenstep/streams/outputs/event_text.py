"""An event as people and routing rules read it, in an alert or a webhook."""

import math

from evenstep.core.instants import SECOND, rfc3339
from evenstep.streams.event import Event
from evenstep.streams.series_metrics import series_labels
from evenstep.ui.links import series_url


def alert_labels(stream: str, event: Event, configured: dict[str, str]) -> dict[str, str]:
    """They identify an alert, so they hold nothing that changes while it fires: neither the reason nor the score."""
    labels = series_labels(event.series)
    if configured.keys() & labels.keys():  # the label that is replaced may be all that tells two series apart
        labels["series"] = event.series
    name = "EvenstepSilent" if event.reason == "silent" else "EvenstepAnomaly"
    return labels | configured | {"alertname": name, "stream": stream, "column": event.column}


def url_of(page_url: str | None, stream: str, event: Event) -> str | None:
    """Where the page shows the event. None if the page is off."""
    return page_url and series_url(page_url, stream, event.series, event.column, event.start)


def numbers_of(event: Event) -> dict[str, float]:
    return {name: float(getattr(event, name)) for name in ("score", "value", "expected", "lower", "upper")}


def summary_of(event: Event) -> str:
    what = event.series if event.column == "value" else f"{event.column} of {event.series}"
    when = rfc3339(event.start // SECOND * SECOND)
    if event.reason == "silent":
        return f"{what}: silent at {when}"
    if math.isnan(event.value) or math.isnan(event.expected):
        return f"{what}: {event.reason} at {when}"
    return f"{what}: {event.reason} at {when}, {event.value:.6g} where {event.expected:.6g} was expected"
