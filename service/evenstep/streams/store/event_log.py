"""A stream's events, in the database."""

import json
import math
import sqlite3
from collections.abc import Iterable, Mapping
from time import time_ns

from evenstep.streams.event import Event
from evenstep.streams.store.database import Database
from evenstep.streams.tracker import TrackedEvent

MOST_ENDED_EVENTS = 100_000

_SAVE = """
INSERT OR REPLACE INTO events
SELECT :series, :column, :start, :by_clock, :stream, :end, :reason, :score, :value, :expected, :lower, :upper, :last,
    :began_as_spike, :changed
WHERE :by_clock OR :reason != 'silent' OR NOT EXISTS (
    SELECT 1 FROM events WHERE series = :series AND "column" = :column AND by_clock
    AND start <= coalesce(:end, :last) AND coalesce("end", :start) >= :start
)
"""
"""A gap in the rows is left out if the clock has already reported that silence."""
_SELECT = """
SELECT series, by_clock, last, began_as_spike, id, "column", start, "end", reason, score, value, expected, lower, upper
FROM events JOIN series ON series.number = events.series WHERE events.stream = :stream AND
"""


def save_events(connection: sqlite3.Connection, stream: int, events: Iterable[TrackedEvent]) -> None:
    shared = {"stream": stream, "changed": time_ns()}
    own = ("column", "start", "end", "reason", "score", "value", "expected", "lower", "upper")
    rows = (
        shared
        | {"series": each.series, "by_clock": each.by_clock, "last": each.last, "began_as_spike": each.began_as_spike}
        | {name: getattr(each.event, name) for name in own}
        for each in events
    )
    connection.executemany(_SAVE, rows)


def unsettled_events(database: Database, stream: int) -> list[TrackedEvent]:
    """Those that are open, or that a later cell could open again."""
    return _select(database, '("end" IS NULL OR last IS NOT NULL) ORDER BY start', {"stream": stream})


def find_events(
    database: Database, stream: int, series: list[int] | None, since: int | None, *, only_open: bool, limit: int | None
) -> list[Event]:
    conditions = """
        (:series IS NULL OR series IN (SELECT value FROM json_each(:series))) AND (:since IS NULL OR start >= :since)
        AND (NOT :only_open OR "end" IS NULL) ORDER BY start DESC LIMIT coalesce(:limit, -1)
    """
    chosen = None if series is None else json.dumps(series)
    values = {"stream": stream, "series": chosen, "since": since, "only_open": only_open, "limit": limit}
    found = _select(database, conditions, values)
    return [each.event for each in sorted(found, key=lambda each: (each.series, each.event.start, each.event.column))]


def expire_events(connection: sqlite3.Connection, stream: int, changed_before: int) -> None:
    connection.execute(
        """
        DELETE FROM events WHERE stream = :stream AND "end" IS NOT NULL AND last IS NULL
        AND changed < max(:before, coalesce(
            (SELECT changed FROM events WHERE stream = :stream ORDER BY changed DESC LIMIT 1 OFFSET :most), 0
        ))
        """,
        {"stream": stream, "before": changed_before, "most": MOST_ENDED_EVENTS},
    )


def _select(database: Database, conditions: str, values: Mapping[str, object]) -> list[TrackedEvent]:
    with database.read() as connection:
        rows = connection.execute(_SELECT + conditions, values).fetchall()
    events = []
    for series, by_clock, last, began_as_spike, name, column, start, end, reason, *numbers in rows:
        score, value, expected, lower, upper = (math.nan if each is None else each for each in numbers)
        event = Event(name, column, start, end, reason, score, value, expected, lower, upper)
        events.append(TrackedEvent(series, event, last, bool(began_as_spike), bool(by_clock)))
    return events
