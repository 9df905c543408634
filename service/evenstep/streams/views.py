"""Reading a stream: its description, series, events and history. None of these waits for an append."""

import asyncio
import heapq
from dataclasses import replace

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.instants import DAY, rfc3339
from evenstep.core.limits import Limits
from evenstep.core.readings import Readings
from evenstep.core.steps import DAYS, FIXED, Step
from evenstep.errors import InvalidInputError, UnknownStreamError, quote
from evenstep.kernels.constants import BLOCK
from evenstep.plan.event_table import EVENT_DTYPES
from evenstep.streams.calls import Document, ListEvents, ListSeries, Rows
from evenstep.streams.contents import Contents
from evenstep.streams.event_rows import event_rows
from evenstep.streams.exposition import exposition
from evenstep.streams.jobs import RowRanges
from evenstep.streams.plan import Plan
from evenstep.streams.ragged import Ragged
from evenstep.streams.series_table import NO_CELL, Progress
from evenstep.streams.store.event_log import find_events
from evenstep.streams.stream import Stream


def describe(stream: Stream) -> Document:
    definition = stream.definition
    contents = stream.contents
    description: Document = {
        "name": stream.name,
        "pipeline": stream.stored.options.get("pipeline", "anomaly"),
        "options": stream.stored.options,
        "configured": stream.destinations is not None,
        **dict.fromkeys(("step", "lateness", "silence", "retention", "forget_after", "tz")),
        "max_series": stream.max_series(),
        "columns": list(stream.stored.columns),
        "series": len(contents.table) if contents else 0,
        "open_events": len(contents.tracker.open_events()) if contents else 0,
        "warnings": [],
        "error": stream.error and str(stream.error),
    }
    if definition:
        length = definition.step.length
        retention = definition.own.retention or (contents and contents.plan.kept.cells * length)
        description |= {
            "step": str(definition.step),
            "tz": definition.query.options.tz or stream.stored.zone or "UTC",
            "lateness": _duration(definition.own.lateness) if definition.own.lateness else "0s",
            "silence": _duration(definition.silence) if definition.silence else "off",
            "retention": _duration(retention) if retention else None,
            "forget_after": _duration(definition.forget_after) if definition.forget_after else "off",
        }
        if contents and contents.plan.kept.cells < contents.plan.history.cells:
            description["warnings"].append(
                f"the pipeline reads {_duration(contents.plan.history.cells * length)} of history, which is more than "
                "the retention; after a restart it goes on from what was kept, and may differ from one request"
            )
    return description


def _duration(length: int) -> str:
    return str(Step(FIXED, length) if length % DAY else Step(DAYS, length // DAY))


def list_series(stream: Stream, call: ListSeries) -> Document:
    stream.check()
    contents = stream.contents
    if contents is None:
        return {"series": [], "total": 0, "next": None}
    table = contents.table
    search = call.search.casefold()
    matching = [name for name in table.names(table.used()) if search in name.casefold()]
    later = matching if call.after is None else [name for name in matching if name > call.after]
    ids = heapq.nsmallest(call.limit, later)
    progress = table.progress[table.find(ids)]
    firsts = contents.plan.cells.labels(_first_kept(contents.plan, progress))
    series = [
        {
            "id": name,
            "first": rfc3339(firsts[index]),
            "last": rfc3339(progress.newest[index]),
            "last_sent": rfc3339(progress.sent[index]),
            "open_events": len(contents.tracker.open_events([progress.number[index]])),
        }
        for index, name in enumerate(ids)
    ]
    return {"series": series, "total": len(matching), "next": ids[-1] if len(later) > len(ids) else None}


async def list_events(stream: Stream, call: ListEvents) -> Rows:
    step = str(stream.check().step)
    contents = stream.contents
    events = []
    if contents:
        slots = contents.table.find(call.ids)
        numbers = contents.table.progress.number[slots[slots >= 0]].tolist() if call.ids else None
        database = stream.context.database
        events = await asyncio.to_thread(
            find_events, database, stream.stored.number, numbers, call.since, only_open=call.only_open, limit=call.limit
        )
        order = {name: index for index, name in enumerate(contents.plan.values)}
        events.sort(key=lambda event: order.get(event.column, 0))
    ids = sorted({event.series for event in events})
    return Rows(EVENT_DTYPES, replace(event_rows(ids, events), steps=[step] * len(ids)))


async def scrape(stream: Stream) -> bytes:
    stream.check()
    contents = stream.contents
    if contents is None:
        return b""
    table = contents.table
    slots = table.used()
    cells = table.latest_cells[slots]
    has_row = cells != NO_CELL
    latest = contents.rows(RowRanges(slots, cells, cells, cells + has_row), table.latest(slots[has_row]))
    rows = stream.named_rows(contents, slots, latest)
    return await asyncio.to_thread(exposition, stream.name, rows, contents.tracker.open_events())


def find_slots(stream: Stream, ids: list[str]) -> Ints:
    slots = stream.contents.table.find(ids) if stream.contents else np.full(len(ids), -1)
    for index in np.flatnonzero(slots < 0).tolist():
        detail = f"stream {quote(stream.name)} has no series {quote(ids[index])}"
        raise UnknownStreamError(detail, code="unknown_series", series=ids[index])
    return slots


async def read_history(stream: Stream, ids: list[str], limits: Limits) -> Readings:
    """With the readings of open cells, and in the order in which the series first came."""
    stream.check()
    slots = np.unique(find_slots(stream, ids))
    contents = stream.contents
    if contents is None or not len(contents.table):
        raise InvalidInputError(f"stream {quote(stream.name)} has no readings yet", code="no_readings")
    slots = slots if ids else contents.table.used()
    slots = slots[contents.table.progress.number[slots].argsort()]
    names = contents.table.names(slots)
    readings = await asyncio.to_thread(_kept_readings, contents, contents.table.progress[slots], limits)
    plan = contents.plan
    return Readings(names, plan.columns, readings.offsets, readings.times, list(readings.values), plan.zone)


def _first_kept(plan: Plan, progress: Progress) -> Ints:
    """Where there is history to spare, on one of the detector's blocks, so that its last rows are the stream's."""
    starts = np.maximum(progress.closed - plan.kept.cells, progress.first)
    return starts + (progress.first - starts) % BLOCK if plan.ring_cells and plan.kept >= plan.history else starts


def _kept_readings(contents: Contents, progress: Progress, limits: Limits) -> Ragged:
    plan = contents.plan
    starts = _first_kept(plan, progress)
    most = min(limits.max_cells, limits.max_body_bytes // 8) // (1 + len(plan.columns))
    parts: list[Ragged] = []
    series = slice(0, 0)
    for stored in contents.history.read_in_parts(progress.number):
        series = slice(series.stop, series.stop + len(stored))
        cells = plan.cells.of(stored.times)
        is_kept = cells >= starts[series][stored.owners]
        kept = stored.where(is_kept)
        # A null reading keeps the grid's start where it is, and a series that has no other in the reply.
        lacks_start = np.flatnonzero(kept.firsts(cells[is_kept], NO_CELL) != starts[series])
        nulls = (
            lacks_start,
            plan.cells.edges(starts[series][lacks_start]),
            np.full((len(plan.columns), len(lacks_start)), np.nan),
        )
        parts.append(Ragged.from_rows(len(kept), [nulls, kept.rows()]))
        if sum(len(part.times) for part in parts) > most:
            detail = f"the series' history is over the limit of {most:,} readings; choose some with id"
            raise InvalidInputError(detail, code="too_many_cells")
    return Ragged.concatenate(parts)
