"""One append: which of its series are refused, and its share of an outcome as its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenstep.core.arrays import Ints, Mask
from evenstep.core.batch import OutputBuffer
from evenstep.core.instants import MINUTE, rfc3339
from evenstep.core.names import fold
from evenstep.core.readings import Faults, Readings
from evenstep.core.table import Table
from evenstep.errors import Code, InvalidInputError, listed, quote
from evenstep.plan.query import Query
from evenstep.streams.calls import Append, Appended, Rows
from evenstep.streams.cells import EARLIEST_READING, EARLIEST_YEAR, Cells
from evenstep.streams.contents import Arrival, Contents, Outcome
from evenstep.streams.event_rows import event_rows
from evenstep.streams.plan import Plan
from evenstep.streams.ragged import Ragged
from evenstep.streams.repeated_hour import in_right_pass

_MOST_AHEAD = 10 * MINUTE


@dataclass(slots=True)
class Admitted:
    """The part of an append that goes on."""

    call: Append
    ids: list[str]
    arrival: Arrival
    refused: Faults
    refused_readings: dict[str, int]
    """By the code of the refusal."""
    query: Query | None
    restarted: Ints
    """The slots of series that begin afresh, after a gap that outlasts all they kept. They must be removed first."""


def admit(call: Append, contents: Contents, room: int, now: int) -> Admitted:
    """`room` is for new series."""
    plan = contents.plan
    query = None if call.reply is None else plan.reply_query(call.reply)
    if query:
        query.layout(plan.columns)  # a bad choice of columns is refused before anything is stored
    ids = call.readings.ids
    readings = _in_stream_columns(call.readings, plan)
    slots = contents.table.find_again(ids)
    if call.readings.local_zone:
        held = np.full(len(ids), EARLIEST_READING)
        held[slots >= 0] = contents.table.progress.newest[slots[slots >= 0]]
        readings = in_right_pass(readings, call.readings.local_zone, held, now)
    admitted = slots >= 0
    admitted |= readings.counts > 0
    faults = Faults(skip=True)
    counts: dict[str, int] = {}

    def refuse(series: Mask, code: Code, cause: str, times: Ints) -> None:
        for index in np.flatnonzero(series & admitted).tolist():
            faults.add(ids[index], cause.format(time=rfc3339(times[index])), code)
            counts[code] = counts.get(code, 0) + int(readings.counts[index])
            admitted[index] = False

    oldest = readings.firsts(readings.times, now)
    newest = readings.lasts(readings.times, now)
    cause = "its reading at {time} is more than 10 minutes ahead of the clock; check the sender's clock, and tz"
    refuse(newest > now + _MOST_AHEAD, "future_time", cause, newest)
    refuse(oldest < EARLIEST_READING, "invalid_time", f"its reading at {{time}} is before {EARLIEST_YEAR}", oldest)
    longest_gap = min(plan.longest_gap * plan.cells.step.length, 2**62)
    if np.any(newest[admitted] - longest_gap > oldest[admitted]):
        ends_gap = np.append(False, readings.times[1:] - longest_gap > readings.times[:-1])
        ends_gap &= np.diff(readings.owners, prepend=-1) == 0
        cause = f"its readings from {{time}} have a gap of over {plan.longest_gap:,} cells; look for a stray time"
        refuse(readings.count(ends_gap) > 0, "sparse_grid", cause, oldest)
    is_new = admitted & (slots < 0)
    if np.count_nonzero(is_new) > room:
        cause = f"it is new, and stream {quote(call.stream)} has its max_series; delete some series, or raise that"
        refuse(is_new & (is_new.cumsum() > room), "too_many_series", cause, newest)

    restarts = admitted & (slots >= 0) & (readings.counts > 0)
    restarts[restarts] = oldest[restarts] - longest_gap > contents.table.progress.newest[slots[restarts]]
    restarted = slots[restarts]
    slots[restarts] = -1
    if not admitted.all():
        kept = np.flatnonzero(admitted)
        ids = [ids[index] for index in kept.tolist()]
        readings = readings.select(kept)
        slots = slots[kept]

    ended = (
        np.fromiter(map(set(call.ended).__contains__, ids), np.bool_) if call.ended else np.zeros(len(ids), np.bool_)
    )
    new_ids = [ids[index] for index in np.flatnonzero(slots < 0).tolist()]
    closes = call.close & (readings.counts > 0)
    arrival = Arrival(slots, new_ids, readings, closes, ended, np.full(len(ids), query is not None))
    return Admitted(call, ids, arrival, faults, counts, query, restarted)


def check_refusals(admitted: Admitted) -> None:
    errors = admitted.refused.errors
    if errors and (admitted.call.refuses_whole or (admitted.query and not admitted.ids)):
        raise next(iter(errors.values()))


def together(arrivals: Sequence[Arrival]) -> Arrival:
    """Of distinct series."""
    if len(arrivals) == 1:
        return arrivals[0]
    return Arrival(
        np.concatenate([each.slots for each in arrivals]),
        [name for each in arrivals for name in each.new_ids],
        Ragged.concatenate([each.readings for each in arrivals]),
        np.concatenate([each.closes for each in arrivals]),
        np.concatenate([each.ended for each in arrivals]),
        np.concatenate([each.wants_rows for each in arrivals]),
    )


def answer(admitted: Admitted, contents: Contents, outcome: Outcome, series: slice) -> Appended:
    """`series` is where the append's lie in the outcome."""
    appended = Appended(int(outcome.late[series].sum()), int(outcome.repeated[series].sum()), admitted.refused.errors)
    appended.device = contents.scorer.device
    appended.version = contents.plan.definition.pipeline.version
    if admitted.query is None:
        return appended
    options = admitted.query.options
    dtypes = admitted.query.layout(contents.plan.columns).dtypes
    counts = outcome.closed.counts
    rows = slice(int(counts[: series.start].sum()), int(counts[: series.stop].sum()))
    output = OutputBuffer(None, outcome.output.numbers[:, rows], outcome.output.flags[:, rows])
    table = contents.rows(outcome.closed[series], output)
    table.columns = {name: column for name, column in table.columns.items() if name in dtypes}

    if options.only == "events":
        table = _started_events(admitted.ids, table, outcome, options.tail)
    elif options.only or options.tail:
        kept = table.last_rows(options.tail, None)
        table = table.where(kept & contents.plan.layout.flagged_rows(output) if options.only else kept)
    appended.rows = Rows(dtypes, replace(table, columns={name: table.columns[name] for name in dtypes}))
    return appended


def _started_events(ids: list[str], cells: Table, outcome: Outcome, tail: int | None) -> Table:
    positions = {name: index for index, name in enumerate(ids)} if outcome.changes.started else {}
    first_rows = np.maximum(cells.offsets[:-1], cells.offsets[1:] - (tail or len(cells.times)))
    events = [
        event
        for event in outcome.changes.started
        if event.series in positions and event.start >= cells.times[first_rows[positions[event.series]]]
    ]
    return replace(event_rows(ids, events), ids=[])


def _in_stream_columns(readings: Readings, plan: Plan) -> Ragged:
    """A column that the append lacks is null."""
    _check_zone(readings, plan)
    values = np.full((len(plan.columns), len(readings.times)), np.nan)
    unfilled = {fold(name): row for row, name in enumerate(plan.columns) if name not in readings.columns}
    for name, column in zip(readings.columns, readings.values, strict=True):
        row = plan.columns.index(name) if name in plan.columns else unfilled.pop(fold(name), None)
        if row is None:
            raise InvalidInputError(
                f"the stream has no column {quote(name)}: its first readings set them to {listed(plan.columns)}. "
                "Leave it out with value_columns, or send it to another stream",
                code="unknown_column",
                column=name,
            )
        np.copyto(values[row], column, where=np.isfinite(column))
    return Ragged(readings.offsets, readings.times, values)


def _check_zone(readings: Readings, plan: Plan) -> None:
    """Without `tz` the first readings' zone stands for it, and later ones may not mean other cells by their own."""
    if plan.definition.query.options.tz or readings.zone in (None, plan.zone):
        return
    own = Cells(plan.definition.query.in_zone(readings.zone).grid)
    times = readings.times
    if not np.array_equal(own.labels(own.of(times)), plan.cells.labels(plan.cells.of(times))):
        raise InvalidInputError(
            f"these times are in the zone {readings.zone}, but the stream's cells are in {plan.zone or 'UTC'}, "
            "as its first readings were; make the stream with tz",
            code="ambiguous_time",
            option="tz",
        )
