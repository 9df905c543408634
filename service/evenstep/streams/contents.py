"""The series of one stream, and the one way in which they change: sort out the readings, score, store, remember.

Nothing in memory changes until the store has taken the append, so one that fails leaves no trace and can be retried.
"""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from time import time_ns

import numpy as np

from evenstep.core.arrays import Ints, Mask, offsets_of, ranges
from evenstep.core.batch import OutputBuffer
from evenstep.core.table import Table
from evenstep.errors import InvalidInputError, ModelError
from evenstep.ipc.worker_connection import WorkerConnection
from evenstep.kernels.constants import AT_LIMIT
from evenstep.streams.event import Event
from evenstep.streams.jobs import RowRanges
from evenstep.streams.plan import Plan
from evenstep.streams.ragged import Ragged
from evenstep.streams.scorer import MOST_STEPS, Scorer
from evenstep.streams.series_table import NO_CELL, Progress, SeriesTable
from evenstep.streams.store.history import Commit, History
from evenstep.streams.tails import Tails
from evenstep.streams.tracker import Changes, TrackedEvent, Tracker, abnormal_cells

_TAILS_AT_ONCE = 256


@dataclass(slots=True)
class Arrival:
    """Readings for some distinct series. Each array has an item for each series."""

    slots: Ints
    """-1 for a new one."""
    new_ids: list[str]
    readings: Ragged
    closes: Mask
    """Whether to close the cells that its readings touch, or if it has none here, all that it holds."""
    ended: Mask
    wants_rows: Mask
    """If not, the empty cells of a long gap are not computed."""


@dataclass(slots=True)
class Outcome:
    """What an arrival did, by series."""

    stored: Ints
    late: Ints
    repeated: Ints
    closed: RowRanges
    output: OutputBuffer
    changes: Changes
    model_error: ModelError | None
    """If the model failed, the cells are closed with no rows. Otherwise its sender could never get past them."""


class Contents:
    """A stream's series once it has columns. Its coroutines are run one at a time."""

    def __init__(
        self,
        plan: Plan,
        stream: int,
        history: History,
        series_numbers: Iterator[int],
        worker: Callable[[], WorkerConnection],
    ) -> None:
        widths = plan.layout.recipe.widths
        self.plan = plan
        self.history = history
        self.table = SeriesTable(widths.numbers, widths.flags)
        self.tracker = Tracker(plan.cells, [])
        self.scorer = Scorer(plan, stream, worker)
        self._tails = Tails(len(plan.columns))
        self._series_numbers = series_numbers

    def restore(self, ids: list[str], stored: Progress, events: list[TrackedEvent]) -> None:
        """From the store. Their readings are loaded when they are first needed."""
        cells = self.plan.cells
        slots = self.table.spare_slots(len(ids))
        self.table.add(ids, slots)
        self.table.progress[slots] = replace(stored, first=cells.of(stored.first), closed=cells.of(stored.closed))
        self.table.has_tail[slots] = False
        self.table.is_loaded[slots] = False
        self.tracker = Tracker(cells, events)

    def as_stored(self, progress: Progress) -> Progress:
        edges = self.plan.cells.edges
        return replace(progress, first=edges(progress.first), closed=edges(progress.closed))

    async def advance(self, arrival: Arrival, most_cells: int) -> Outcome:
        plan = self.plan
        is_new = arrival.slots < 0
        slots = arrival.slots.copy()
        await self._load_tails(slots[~is_new])
        slots[is_new] = self.table.spare_slots(len(arrival.new_ids))
        before = self.table.progress[slots]
        if arrival.new_ids:
            before.number[is_new] = list(islice(self._series_numbers, len(arrival.new_ids)))
            before.first[is_new] = -NO_CELL
            before.closed[is_new] = before.newest[is_new] = NO_CELL

        # Sort out the readings, and find which cells they close.
        tails = self._tails.get(slots)
        accepted, late, repeated = await self._sort_out(arrival.readings, tails, before)
        after = self._progress_after(before, accepted, arrival)
        merged = tails.merged(accepted)
        merged_cells = plan.cells.of(merged.times)
        start = np.maximum(before.closed, after.first)
        closed = RowRanges(slots, after.first, start, np.maximum(after.closed, start))
        skipped = _skip_long_gaps(closed, merged, merged_cells, ~arrival.wants_rows)
        self._check_size(closed, most_cells)

        async def tails_of(positions: Ints) -> Ragged:
            return merged.select(positions)

        async def histories_of(positions: Ints) -> Ragged:
            own = before[positions]
            if np.all(own.first >= own.closed - plan.tail.cells):
                return merged.select(positions)
            return await asyncio.to_thread(lambda: self.history.read(own.number).merged(accepted.select(positions)))

        # Score. From here until the store has the readings, the worker's state may be ahead of it.
        has_state = self.table.has_state[slots] & ~skipped
        self.table.has_state[slots] = False
        model_error = None
        try:
            output = await self.scorer.score(closed, has_state, tails_of, histories_of)
        except ModelError as error:
            model_error = error
            has_state[:] = False
            closed.start = closed.stop
            output = await self.scorer.score(closed, has_state, tails_of, histories_of)
        offsets = offsets_of(closed.counts)
        changes = self._find_events(arrival, slots, after, accepted, closed, output)

        # Store, unless this was only a retry.
        has_closed = after.closed != before.closed
        changed = (accepted.counts > 0) | has_closed | (after.ended != before.ended)
        if changed.any():
            new_series = list(zip(after.number[is_new].tolist(), arrival.new_ids, strict=True))
            commit = Commit(self.as_stored(after), accepted, new_series, changes.stored, plan.columns, plan.zone)
            await asyncio.to_thread(self.history.commit, commit)

        # Remember.
        scored = closed.counts > 0
        self.table.add(arrival.new_ids, slots[is_new])
        self.table.progress[slots] = after
        self.table.has_state[slots] = has_state | scored
        if offsets[-1]:
            self.table.is_loaded[slots[scored]] = True
            self.table.set_latest(slots[scored], closed.stop[scored] - 1, output, offsets[1:][scored] - 1)
        if has_closed.any():
            merged = merged.from_cell(merged_cells, after.closed - plan.tail.cells, plan.tail.cells_before)
        self._tails.put(slots, merged)
        if changed.any():
            self.tracker.apply(changes)
        return Outcome(accepted.counts, late, repeated, closed, output, changes, model_error)

    async def load(self, slots: Ints) -> None:
        """Read these series' tails, give the worker their states, and compute their last rows."""
        table = self.table
        progress = table.progress[slots]
        has_rows = progress.closed > progress.first
        if not self.plan.ring_cells:
            await self._load_tails(slots)

        async def readings_of(positions: Ints) -> Ragged:
            if not self.plan.ring_cells:
                return self._tails.get(slots[positions])
            histories = await asyncio.to_thread(self.history.read, progress.number[positions])
            await self._keep_tails(slots[positions], histories)
            return histories

        wanted = RowRanges(slots, progress.first, progress.closed - has_rows, progress.closed)
        table.has_state[slots] = False
        try:
            output = await self.scorer.score(wanted, table.has_state[slots], readings_of, readings_of)
        except ModelError:  # its next append will say so
            has_rows[:] = False
        else:
            table.set_latest(slots[has_rows], wanted.start[has_rows], output, np.arange(has_rows.sum()))
        table.has_state[slots] = has_rows
        table.is_loaded[slots] = True

    async def start_silences(self, slots: Ints, starts: Ints) -> Changes:
        changes = Changes()
        numbers = self.table.progress.number[slots].tolist()
        for number, name, start in zip(numbers, self.table.names(slots), starts.tolist(), strict=True):
            events = [Event(name, column, start, None, "silent", AT_LIMIT) for column in self.plan.columns]
            self.tracker.start_silence(changes, number, events)
        await asyncio.to_thread(self.history.save_events, changes.stored)
        self.tracker.apply(changes)
        return changes

    async def remove(self, slots: Ints) -> list[Event]:
        """Gives the events that this ends."""
        numbers = self.table.progress.number[slots]
        await asyncio.to_thread(self.history.remove_series, numbers)
        self.table.remove(slots)
        self._tails.clear(slots)
        return self.tracker.remove(numbers.tolist(), time_ns())

    def rows(self, closed: RowRanges, output: OutputBuffer) -> Table:
        """With no ids or steps."""
        times = self.plan.cells.labels(ranges(closed.start, closed.counts))
        return Table([], [], offsets_of(closed.counts), times, self.plan.layout.columns(output))

    async def _sort_out(self, readings: Ragged, tails: Ragged, progress: Progress) -> tuple[Ragged, Ints, Ints]:
        """The readings to store, and each series' counts of the late ones and of those that it already holds."""
        readings, is_repeated = readings.without_held(tails)
        is_closed = self.plan.cells.of(readings.times) < progress.closed[readings.owners]
        if not (is_closed | is_repeated).any():
            none = np.zeros(len(readings), np.int64)
            return readings, none, none
        if (is_unsure := is_closed & ~is_repeated).any():
            old = readings.where(is_unsure)
            positions = np.flatnonzero(old.counts)
            old = old.select(positions)
            since = int(old.times.min())
            held = await asyncio.to_thread(self.history.read, progress.number[positions], since)
            is_repeated[is_unsure] = old.without_held(held.where(held.times >= since))[1]
        accepted = readings.where(~(is_closed | is_repeated))
        return accepted, readings.count(is_closed & ~is_repeated), readings.count(is_repeated)

    def _progress_after(self, before: Progress, accepted: Ragged, arrival: Arrival) -> Progress:
        cell_of = self.plan.cells.of
        has_sent = accepted.counts > 0
        newest = np.maximum(before.newest, accepted.lasts(accepted.times, before.newest))
        first = np.minimum(before.first, cell_of(accepted.firsts(accepted.times, newest)))
        closed = np.maximum(before.closed, cell_of(newest - self.plan.definition.own.lateness))
        if arrival.closes.any():
            touched = cell_of(arrival.readings.lasts(arrival.readings.times, newest))
            closed = np.where(arrival.closes, np.maximum(closed, touched + 1), closed)
        sent = np.where(has_sent, time_ns(), before.sent)
        return Progress(before.number, first, closed, newest, sent, arrival.ended | (before.ended & ~has_sent))

    def _check_size(self, closed: RowRanges, most_cells: int) -> None:
        rows = int(closed.counts.sum())
        if (cells := rows * self.plan.layout.cells_per_row) > most_cells:
            raise InvalidInputError(
                f"the append would close {rows:,} rows, whose {cells:,} cells pass the limit of {most_cells:,}; "
                "send fewer series or a shorter span at a time",
                code="too_many_cells",
            )

    def _find_events(
        self, arrival: Arrival, slots: Ints, after: Progress, accepted: Ragged, closed: RowRanges, output: OutputBuffer
    ) -> Changes:
        changes = Changes()
        numbers = after.number
        abnormal = abnormal_cells(self.plan, output, offsets_of(closed.counts), numbers, closed.start)
        names = {}
        if abnormal:
            is_known = (arrival.slots >= 0) & np.isin(numbers, [each.series for each in abnormal])
            names = dict(zip(numbers[is_known].tolist(), self.table.names(slots[is_known]), strict=True))
            names |= dict(zip(numbers[arrival.slots < 0].tolist(), arrival.new_ids, strict=True))
        self.tracker.follow_rows(changes, abnormal, names, numbers, after.closed, numbers[after.ended])
        self.tracker.end_silences(changes, numbers[(accepted.counts > 0) | after.ended], time_ns())
        return changes

    async def _load_tails(self, slots: Ints) -> None:
        missing = slots[~self.table.has_tail[slots]]
        for start in range(0, len(missing), _TAILS_AT_ONCE):
            part = missing[start : start + _TAILS_AT_ONCE]
            await self._keep_tails(part, await asyncio.to_thread(self.history.read, self.table.progress.number[part]))

    async def _keep_tails(self, slots: Ints, histories: Ragged) -> None:
        plan = self.plan
        starts = self.table.progress.closed[slots] - plan.tail.cells
        tails = await asyncio.to_thread(
            histories.from_cell, plan.cells.of(histories.times), starts, plan.tail.cells_before
        )
        self._tails.put(slots, tails)
        self.table.has_tail[slots] = True


def _skip_long_gaps(closed: RowRanges, readings: Ragged, cells: Ints, may_skip: Mask) -> Mask:
    """Move each start to its first cell that has a reading, where that saves much. Gives which were moved."""
    skips = may_skip & (closed.counts > MOST_STEPS)
    if skips.any():
        is_later = cells >= closed.start[readings.owners]
        starts = np.minimum(readings.where(is_later).firsts(cells[is_later], closed.stop), closed.stop)
        skips &= starts > closed.start + MOST_STEPS
        closed.start = np.where(skips, starts, closed.start)
    return skips
