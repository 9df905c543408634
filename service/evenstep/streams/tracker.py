"""A stream's events as its cells close: the same that `plan/events.py` finds in all its rows at once, and silences."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.batch import OutputBuffer
from evenstep.core.reasons import REASON_WORDS
from evenstep.plan.events import REACH
from evenstep.streams.cells import Cells
from evenstep.streams.event import Event
from evenstep.streams.plan import Plan

_PAST_AFTER = 64  # cells


class TrackedEvent(NamedTuple):
    """An event as it is stored."""

    series: int
    event: Event
    last: int | None
    """The label of its last abnormal cell, for as long as a later cell could continue it."""
    began_as_spike: bool = False
    by_clock: bool = False
    """Whether it is a silence by the wall clock, whose times are not cells'."""


@dataclass(slots=True)
class _Run:
    event: Event
    start: int
    last: int
    """These two are cells' numbers."""
    began_as_spike: bool


class Abnormal(NamedTuple):
    """One abnormal cell of a column."""

    series: int
    column: str
    cell: int
    is_flagged: bool
    reason: str
    score: float
    numbers: list[float]
    """Its value, and its expected value and band."""


@dataclass(slots=True)
class Changes:
    """What some closed cells or the clock do to the events. The tracker is unchanged until it `applies` them."""

    runs: dict[int, list[_Run]] = field(default_factory=dict)
    silences: dict[int, list[Event]] = field(default_factory=dict)
    stored: list[TrackedEvent] = field(default_factory=list)
    announced: list[Event] = field(default_factory=list)
    """Those that opened, changed their reason or ended."""
    started: list[Event] = field(default_factory=list)


class Tracker:
    """The events that can still change, by their series' number. There are few, so they are handled one at a time."""

    def __init__(self, cells: Cells, unsettled: list[TrackedEvent]) -> None:
        self._cells = cells
        self._runs: dict[int, list[_Run]] = {}
        self._silences: dict[int, list[Event]] = {}
        for series, event, last, began_as_spike, by_clock in unsettled:
            if by_clock:
                self._silences.setdefault(series, []).append(event)
            elif last is not None:
                start_cell, last_cell = cells.of(np.array([event.start, last]) + (cells.spec.snap == "end")).tolist()
                self._runs.setdefault(series, []).append(_Run(event, start_cell, last_cell, began_as_spike))

    def open_events(self, series: list[int] | None = None) -> list[Event]:
        numbers = self._runs.keys() | self._silences.keys() if series is None else series
        return [
            event
            for number in numbers
            for event in (*(run.event for run in self._runs.get(number, ())), *self._silences.get(number, ()))
            if event.end is None
        ]

    def are_silent(self, series: Ints) -> np.ndarray:
        return np.isin(series, list(self._silences))

    def follow_rows(
        self, changes: Changes, abnormal: list[Abnormal], names: dict[int, str], series: Ints, closed: Ints, ended: Ints
    ) -> None:
        """`closed` is where each of `series` has now got to. The events of those in `ended` are over regardless."""
        if not abnormal and not self._runs:
            return
        runs = changes.runs
        followed = np.flatnonzero(np.isin(series, [*self._runs, *names]))
        for number in series[followed].tolist():
            runs[number] = [replace(run, event=replace(run.event)) for run in self._runs.get(number, ())]
        latest = {(number, run.event.column): run for number, own in runs.items() for run in own}
        for cell in abnormal:
            run = latest.get((cell.series, cell.column))
            if cell.is_flagged and not (run and _is_renamed(run, cell)):
                event = Event(names[cell.series], cell.column, self._label(cell.cell), None, cell.reason, cell.score)
                event.value, event.expected, event.lower, event.upper = cell.numbers
                run = latest[cell.series, cell.column] = _Run(event, cell.cell, cell.cell, cell.reason == "spike")
                runs[cell.series].append(run)
                changes.started.append(event)
            elif run and cell.cell - run.last <= REACH:
                run.last = cell.cell
                run.event.score = max(run.event.score, cell.score)
                if cell.is_flagged:
                    run.event.reason = cell.reason

        has_ended = np.isin(series[followed], ended)
        for number, stop, is_over in zip(series[followed].tolist(), closed[followed].tolist(), has_ended, strict=True):
            self._settle(changes, number, stop, is_over=is_over)

    def _settle(self, changes: Changes, series: int, closed: int, *, is_over: bool) -> None:
        before = {(run.event.column, run.start): run for run in self._runs.get(series, ())}
        unsettled = []
        for run in changes.runs[series]:
            event = run.event
            normal_cells = math.inf if is_over else closed - run.last - 1
            has_ended = normal_cells >= (1 if event.reason == "spike" else REACH)
            event.end = self._label(run.last + 1) if has_ended else None
            is_settled = normal_cells >= REACH
            old = before.get((event.column, run.start))
            event.is_past = old is None and closed - run.last > _PAST_AFTER
            if old is None or (old.event.end is None, old.event.reason) != (event.end is None, event.reason):
                changes.announced.append(event)
            if is_settled or old is None or (old.last, old.event.end) != (run.last, event.end):
                last = None if is_settled else self._label(run.last)
                changes.stored.append(TrackedEvent(series, event, last, run.began_as_spike))
            if not is_settled:
                unsettled.append(run)
        changes.runs[series] = unsettled

    def start_silence(self, changes: Changes, series: int, events: list[Event]) -> None:
        changes.silences[series] = events
        self._record_silence(changes, series, events)

    def end_silences(self, changes: Changes, series: Ints, now: int) -> None:
        if self._silences:
            for number in series[self.are_silent(series)].tolist():
                changes.silences[number] = []
                events = [replace(each, end=max(now, each.start)) for each in self._silences[number]]
                self._record_silence(changes, number, events)

    def _record_silence(self, changes: Changes, series: int, events: list[Event]) -> None:
        changes.announced += events
        changes.stored += [TrackedEvent(series, event, None, by_clock=True) for event in events]

    def apply(self, changes: Changes) -> None:
        self._runs |= changes.runs
        self._silences |= changes.silences
        for number in [number for number, runs in changes.runs.items() if not runs]:
            del self._runs[number]
        for number in [number for number, events in changes.silences.items() if not events]:
            del self._silences[number]

    def remove(self, series: list[int], now: int) -> list[Event]:
        """Gives their open events, ended."""
        events = [replace(event, end=max(now, event.start)) for event in self.open_events(series)]
        for number in series:
            self._runs.pop(number, None)
            self._silences.pop(number, None)
        return events

    def _label(self, cell: int) -> int:
        return int(self._cells.labels(np.array([cell]))[0])


def _is_renamed(run: _Run, flag: Abnormal) -> bool:
    return run.began_as_spike and flag.reason in ("shift", "noise") and flag.cell - run.start <= REACH


def abnormal_cells(plan: Plan, output: OutputBuffer, offsets: Ints, series: Ints, starts: Ints) -> list[Abnormal]:
    """Of a detector's output, in which series `i` has rows from cell `starts[i]`. Each column's are in order."""
    found = []
    outputs = plan.layout.outputs
    for name in plan.values if plan.ring_cells else ():
        reason_row = outputs[f"{name}_reason"].row
        flag_row = outputs[f"{name}_anomaly"].row
        rows = np.flatnonzero(output.numbers[reason_row])
        if not len(rows):
            continue
        owners = offsets.searchsorted(rows, "right") - 1
        number_rows = [outputs[name + suffix].row for suffix in ("_score", "", "_expected", "_lower", "_upper")]
        cells = zip(
            series[owners].tolist(),
            (starts[owners] + rows - offsets[owners]).tolist(),
            output.flags[flag_row, rows].tolist(),
            REASON_WORDS[output.numbers[reason_row, rows].astype(np.intp)],
            output.numbers.take(rows, axis=1)[number_rows].T.tolist(),
            strict=True,
        )
        found += [
            Abnormal(each, name, cell, flag, why, numbers[0], numbers[1:]) for each, cell, flag, why, numbers in cells
        ]
    return found
