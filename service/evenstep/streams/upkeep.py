"""What happens to a stream with no request: loading its series, acting on the clock, and folding its log."""

import asyncio
import contextlib
import logging
from time import monotonic, time_ns

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.instants import HOUR, SECOND
from evenstep.errors import EvenstepError
from evenstep.streams.contents import Arrival, Contents
from evenstep.streams.freed_memory import release_freed_memory
from evenstep.streams.ragged import Ragged
from evenstep.streams.stream import Stream

log = logging.getLogger(__name__)

_INTERVAL_S = 0.25
_SUSPENDED_AFTER = 5 * SECOND
_RETRY_AFTER_S = 5.0
_LOADED_AT_ONCE = 512  # appends wait for each such part
_CLOSED_AT_ONCE = 2**17
_FORGETS_AFTER_START = HOUR  # senders get this long to come back after the service has been down
_REWRITE_PARTS = 4  # the segments are rewritten once one series in so many has been forgotten


class Upkeep:
    """One stream's background work, from its creation until `stop`."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._fold: asyncio.Future[None] | None = None
        self._fold_from_s = 0.0
        self._is_interrupted = False
        self.must_rewrite = False
        """Whether series have been deleted by a request, whose readings should leave the disk soon."""
        self._task = asyncio.create_task(self._run())

    @property
    def is_loaded(self) -> bool:
        return not len(self.unloaded())

    def unloaded(self) -> Ints:
        contents = self._stream.contents
        if contents is None or self._stream.error:
            return np.empty(0, np.int64)
        return np.flatnonzero((contents.table.progress.number != 0) & ~contents.table.is_loaded)

    async def interrupt_fold(self) -> None:
        """With the stream's lock held, so that no other starts."""
        if self._fold:
            self._is_interrupted = True
            await asyncio.wait([self._fold])
            self._is_interrupted = False

    def stop(self) -> None:
        """With the stream's lock held."""
        self._task.cancel()

    async def _run(self) -> None:
        stream = self._stream
        while True:
            try:
                await self._keep_up()
            except EvenstepError as error:
                if error.code == "damaged_file":
                    stream.fail(error)
                stream.listening_since = time_ns()
            except Exception:
                log.exception("a stream's upkeep failed", extra={"stream": stream.name})
                await asyncio.sleep(_RETRY_AFTER_S)
            asleep = time_ns()
            await asyncio.sleep(_INTERVAL_S)
            if time_ns() - asleep > _SUSPENDED_AFTER:  # the machine slept, or its clock was set
                stream.listening_since = time_ns()

    async def _keep_up(self) -> None:
        stream = self._stream
        while not self.is_loaded:
            await stream.context.unpaused.wait()
            stream.context.require_worker()  # or histories would be read in vain, again and again while it starts
            async with stream.lock:
                if stream.contents and len(slots := self.unloaded()):
                    await stream.contents.load(slots[:_LOADED_AT_ONCE])
            if self.is_loaded:
                await asyncio.to_thread(release_freed_memory)
        await stream.context.unpaused.wait()
        async with stream.lock:
            if stream.contents and not stream.error:
                self._start_fold(stream.contents)
                await self._follow_clock(stream.contents)

    async def _follow_clock(self, contents: Contents) -> None:
        stream = self._stream
        definition = contents.plan.definition
        now = stream.served_until
        progress = contents.table.progress
        used = progress.number != 0
        quiet_from = np.maximum(progress.sent, stream.listening_since)
        quiet_for = now - quiet_from

        idle = np.flatnonzero(used & (quiet_for >= definition.step.length + definition.own.lateness))
        idle = idle[progress.closed[idle] <= contents.plan.cells.of(progress.newest[idle])][:_CLOSED_AT_ONCE]
        if len(idle):
            await self._close_cells(contents, idle)

        if silence := definition.silence:
            silent = np.flatnonzero(used & (quiet_for >= silence) & ~progress.ended)
            if len(silent) and len(silent := silent[~contents.tracker.are_silent(progress.number[silent])]):
                events = (await contents.start_silences(silent, quiet_from[silent] + silence)).announced
                stream.announce(events, events)

        if forget_after := definition.forget_after:
            has_waited = now - stream.listening_since >= min(forget_after, _FORGETS_AFTER_START)
            if has_waited and len(forgotten := np.flatnonzero(used & (now - progress.sent >= forget_after))):
                await stream.remove(contents, forgotten)

    async def _close_cells(self, contents: Contents, slots: Ints) -> None:
        """In parts, since a long `lateness` can leave more cells open than one append may close."""
        plan = contents.plan
        progress = contents.table.progress[slots]
        rows = plan.cells.of(progress.newest) + 1 - np.maximum(progress.closed, progress.first)
        fits = rows.cumsum() * plan.layout.cells_per_row <= self._stream.context.most_cells
        slots = slots[: max(int(np.count_nonzero(fits)), 1)]
        none = np.zeros(len(slots), np.bool_)
        readings = Ragged.empty(len(slots), len(plan.columns))
        await self._stream.advance(contents, Arrival(slots, [], readings, ~none, none, none))

    def _start_fold(self, contents: Contents) -> None:
        stream = self._stream
        table = contents.table
        merges_all = self.must_rewrite or stream.removed_series * _REWRITE_PARTS > len(table)
        if self._fold or monotonic() < self._fold_from_s or not (merges_all or contents.history.is_due(len(table))):
            return
        plan = contents.plan
        slots = table.used()
        progress = table.progress[slots[table.progress.number[slots].argsort()]]
        starts = progress.closed - plan.kept.cells

        def trim(positions: Ints, readings: Ragged) -> Ragged:
            if self._is_interrupted:
                raise InterruptedError
            return readings.from_cell(plan.cells.of(readings.times), starts[positions], plan.kept.cells_before)

        kept_for = max(plan.kept.cells * plan.cells.step.length, plan.definition.forget_after or 0)
        arguments = contents.history.last_entry, contents.as_stored(progress), trim, max(time_ns() - kept_for, 0)
        self._fold = asyncio.get_running_loop().run_in_executor(
            stream.context.folding, lambda: contents.history.fold(*arguments, merges_all=merges_all)
        )
        self._fold.add_done_callback(lambda fold: self._on_folded(fold, merged_all=merges_all))
        if merges_all:
            self.must_rewrite = False
            stream.removed_series = 0

    def _on_folded(self, fold: asyncio.Future[None], *, merged_all: bool) -> None:
        self._fold = None
        try:
            with contextlib.suppress(InterruptedError):
                return fold.result()
        except (EvenstepError, OSError) as error:
            if isinstance(error, EvenstepError) and error.code == "damaged_file":
                self._stream.fail(error)
            else:
                log.warning("the log could not be folded", extra={"stream": self._stream.name, "cause": str(error)})
        finally:
            if fold.exception():
                self._fold_from_s = monotonic() + _RETRY_AFTER_S
                self.must_rewrite |= merged_all
