"""One stream: its queue of appends, which are applied in order and many to a commit, and what it tells its outputs."""

import asyncio
import contextlib
import logging
from collections import deque
from dataclasses import replace
from time import time_ns
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.table import Table
from evenstep.errors import (
    EvenstepError,
    InvalidInputError,
    ModelError,
    QueueFullError,
    UnavailableError,
    UnknownStreamError,
    quote,
)
from evenstep.streams.appends import Admitted, admit, answer, check_refusals, together
from evenstep.streams.calls import Append, Appended
from evenstep.streams.contents import Arrival, Contents, Outcome
from evenstep.streams.context import Context
from evenstep.streams.definition import Definition
from evenstep.streams.event import Event, Rows
from evenstep.streams.metrics import OUTCOMES_BY_CODE
from evenstep.streams.outputs import Destinations, Outputs
from evenstep.streams.plan import make_plan
from evenstep.streams.store.catalog import StoredStream
from evenstep.streams.store.event_log import unsettled_events
from evenstep.streams.store.history import History

log = logging.getLogger(__name__)

_MOST_READINGS_TOGETHER = 2**17
_COMMIT_DELAY_S = 0.005
_FEWEST_READINGS_UNDELAYED = 4096


class _Waiting(NamedTuple):
    call: Append
    arrived: int
    answer: asyncio.Future[Appended]


class Stream:
    """A stream under one definition. Whatever changes its contents holds `lock`."""

    def __init__(self, context: Context, stored: StoredStream) -> None:
        self.context = context
        self.stored = stored
        self.name = stored.name
        self.definition: Definition | None = None
        self.destinations: Destinations | None = None
        """Set if the config declares the stream."""
        self.contents: Contents | None = None
        self.error: EvenstepError | None = None
        """What keeps it from working."""
        self.lock = asyncio.Lock()
        self.listening_since = time_ns()
        """No sender is blamed for a silence before this, since its readings could not have been taken."""
        self.removed_series = 0
        """Since their readings were last cleared from the disk."""
        self._outputs: Outputs | None = None
        self._waiting: deque[_Waiting] = deque()
        self._applying: asyncio.Task[None] | None = None
        self._has_grown = asyncio.Event()
        self._senders = 0
        """How many appends were in the last commit, or came during it."""

    @property
    def served_until(self) -> int:
        """Every append that arrived before this time has been applied."""
        return self._waiting[0].arrived if self._waiting else time_ns()

    def check(self) -> Definition:
        if self.error:
            raise self.error.with_traceback(None)
        assert self.definition is not None
        return self.definition

    def max_series(self) -> int | None:
        if self.contents is None:
            return self.definition.own.max_series if self.definition else None
        return self.context.max_series(self.name, self.contents.plan, len(self.contents.table))

    # Opening and closing, with the lock held.

    async def open(self, definition: Definition) -> None:
        await self.close()
        self.definition = definition
        self.error = None
        self.listening_since = time_ns()
        if self.stored.columns:
            contents = self._new_contents(self.stored)
            events = await asyncio.to_thread(unsettled_events, self.context.database, self.stored.number)
            contents.restore(*await asyncio.to_thread(contents.history.open), events)
            self.contents = contents
            self.max_series()

    async def set_destinations(self, destinations: Destinations | None) -> None:
        if destinations != self.destinations:
            if self._outputs:
                await self._outputs.close()
            self._outputs = None
            if destinations:
                open_events = self.contents.tracker.open_events() if self.contents else []
                page = self.context.page_url
                self._outputs = Outputs(self.name, destinations, self.context.output_metrics, open_events, page)
            self.destinations = destinations

    async def close(self) -> None:
        contents = self.contents
        self.contents = None
        if contents:
            with contextlib.suppress(EvenstepError):  # a worker that has gone holds nothing
                await contents.scorer.free_states()

    def fail(self, error: EvenstepError) -> None:
        log.error("a stream cannot work", extra={"stream": self.name, "cause": str(error)})
        if error.code != "damaged_file":
            error = UnavailableError(f"stream {quote(self.name)} cannot work with this config: {error}")
        self.error = error

    def mark_deleted(self) -> None:
        self.error = UnknownStreamError(f"stream {quote(self.name)} has been deleted")

    def _new_contents(self, stored: StoredStream) -> Contents:
        assert self.definition is not None
        context = self.context
        plan = make_plan(self.definition, stored.columns, stored.zone)
        history = History(context.database, self.stored)
        return Contents(plan, stored.number, history, context.series_numbers, context.require_worker)

    # Changing, with the lock held.

    async def advance(self, contents: Contents, arrival: Arrival) -> Outcome:
        outcome = await contents.advance(arrival, self.context.most_cells)
        metrics = self.context.metrics
        for name in ("stored", "late", "repeated"):
            metrics.readings.labels(self.name, name).inc(int(getattr(outcome, name).sum()))
        metrics.closed_cells.labels(self.name).inc(int(outcome.closed.counts.sum()))
        self.announce(outcome.changes.announced, outcome.changes.started)
        if self._outputs and self._outputs.wants_rows and outcome.closed.counts.any():
            self._outputs.send_rows(
                self.named_rows(contents, outcome.closed.slots, contents.rows(outcome.closed, outcome.output))
            )
        return outcome

    async def remove(self, contents: Contents, slots: Ints) -> None:
        self.announce(await contents.remove(slots), [])
        self.removed_series += len(slots)

    def announce(self, events: list[Event], started: list[Event]) -> None:
        for event in started:
            self.context.metrics.events.labels(self.name, event.reason).inc()
        if events and self._outputs:
            self._outputs.send_events(events)

    @staticmethod
    def named_rows(contents: Contents, slots: Ints, table: Table) -> Rows:
        plan = contents.plan
        table = replace(table, ids=contents.table.names(slots), steps=[str(plan.cells.step)] * len(slots))
        return Rows(table, plan.values, bool(plan.ring_cells))

    # Appending.

    async def append(self, call: Append) -> Appended:
        """If this is cancelled once the append has been taken from the queue, it is applied all the same."""
        self.check()
        if len(self._waiting) >= self.context.settings.max_queue_size:
            raise QueueFullError(f"too many appends to stream {quote(self.name)} are waiting; retry shortly")
        waiting = _Waiting(call, time_ns(), asyncio.get_running_loop().create_future())
        self._waiting.append(waiting)
        self._has_grown.set()
        if self._applying is None or self._applying.done():
            self._applying = asyncio.create_task(self._apply_waiting())
        try:
            return await waiting.answer
        except EvenstepError as error:
            if self.error is None or self.error.status != 404:
                self.context.metrics.append_failures.labels(self.name, error.code).inc()
            raise

    async def _apply_waiting(self) -> None:
        while self._waiting:
            if self._expects_more():
                await self._delay_commit()
            await self.context.unpaused.wait()
            async with self.lock:
                taken = self._take()
                took_all = not self._waiting
                await self._apply(taken)
                self._senders = len(taken) + len(self._waiting) if took_all else 0

    def _expects_more(self) -> bool:
        """Whether the small writes that wait are likely to be joined by those of other busy senders."""
        return (
            len(self._waiting) < self._senders
            and all(each.call.reply is None for each in self._waiting)
            and sum(len(each.call.readings.times) for each in self._waiting) < _FEWEST_READINGS_UNDELAYED
        )

    async def _delay_commit(self) -> None:
        """Most of a small commit's cost is fixed, so sharing it saves more than the wait loses."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_COMMIT_DELAY_S):
                while self._expects_more():
                    self._has_grown.clear()
                    await self._has_grown.wait()

    def _take(self) -> list[_Waiting]:
        """The next appends that have no series in common, so that their order does not matter."""
        taken = [self._waiting.popleft()]
        readings = len(taken[0].call.readings.times)
        ids: set[str] = set()
        while self._waiting and self.contents:
            following = self._waiting[0].call.readings
            readings += len(following.times)
            if readings > _MOST_READINGS_TOGETHER:
                break
            ids.update(taken[-1].call.readings.ids)
            if not ids.isdisjoint(following.ids):
                break
            taken.append(self._waiting.popleft())
        return taken

    async def _apply(self, taken: list[_Waiting]) -> None:
        try:
            await self._apply_together([each for each in taken if not each.answer.done()])
        except Exception as error:
            unanswered = [each for each in taken if not each.answer.done()]
            if isinstance(error, InvalidInputError) and len(unanswered) > 1:
                for each in unanswered:
                    await self._apply([each])
                return
            if not isinstance(error, InvalidInputError):
                self.listening_since = time_ns()
            if isinstance(error, EvenstepError) and error.code == "damaged_file" and self.error is None:
                self.fail(error)
            for each in unanswered:
                each.answer.set_exception(error)

    async def _apply_together(self, taken: list[_Waiting]) -> None:
        self.check()
        if not taken:
            return
        stored = self.stored
        contents = self.contents
        if contents is None:
            first = taken[0].call.readings
            stored = stored._replace(columns=first.columns, zone=first.zone)
            contents = self._new_contents(stored)
        admitted = await self._admit(contents, taken)
        if not admitted:
            return

        outcome = await self.advance(contents, together([each.arrival for _, each in admitted]))
        if len(contents.table):
            self.stored = stored
            self.contents = contents
        series = slice(0, 0)
        for waiting, each in admitted:
            series = slice(series.stop, series.stop + len(each.ids))
            self.context.metrics.append_seconds.labels(self.name).observe((time_ns() - waiting.arrived) / 1e9)
            if waiting.answer.done():
                continue
            if (error := outcome.model_error) and each.query:
                detail = f"the readings are stored, but the cells that they closed have no rows: {error}"
                waiting.answer.set_exception(ModelError(detail, code="model_failed"))
                continue
            if error:
                self.context.metrics.append_failures.labels(self.name, "model_failed").inc()
            waiting.answer.set_result(answer(each, contents, outcome, series))

    async def _admit(self, contents: Contents, taken: list[_Waiting]) -> list[tuple[_Waiting, Admitted]]:
        """Those that are refused whole are answered here."""
        series = len(contents.table)
        room = self.context.max_series(self.name, contents.plan, series) - series
        admitted = []
        for waiting in taken:
            try:
                each = admit(waiting.call, contents, max(room, 0), waiting.arrived)
                for code, count in each.refused_readings.items():
                    self.context.metrics.readings.labels(self.name, OUTCOMES_BY_CODE.get(code, "invalid")).inc(count)
                check_refusals(each)
            except InvalidInputError as error:
                if not waiting.answer.done():
                    waiting.answer.set_exception(error)
                continue
            if len(each.restarted):
                log.warning(
                    "series begin afresh after a long gap", extra={"stream": self.name, "count": len(each.restarted)}
                )
                await self.remove(contents, each.restarted)
            room -= int(np.count_nonzero(each.arrival.slots < 0)) - len(each.restarted)
            admitted.append((waiting, each))
        return admitted
