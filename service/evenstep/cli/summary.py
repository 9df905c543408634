"""A few lines on what a run found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Ints, Mask
from evenstep.core.flags import flag_columns
from evenstep.core.instants import rfc3339
from evenstep.core.options import Options
from evenstep.core.table import Result, Table
from evenstep.errors import EvenstepError, listed, quote

_MAX_LISTED = 3


class _Gap(NamedTuple):
    cells: int = 0
    text: str = "none"


@dataclass(slots=True)
class Summary:
    """The counts that describe a run, or one partition of a backfill."""

    steps: Counter[str] = field(default_factory=Counter)
    cells: int = 0
    imputed: int = 0
    longest_gap: _Gap = field(default_factory=_Gap)
    flags: int | None = None
    """Flagged cells, or events. None if the result has neither."""
    are_events: bool = False
    reasons: Counter[str] = field(default_factory=Counter)
    lasting: int = 0
    """Events that are not over."""
    ignored: tuple[str, ...] = ()
    errors: dict[str, EvenstepError] = field(default_factory=dict)
    advice: Counter[str] = field(default_factory=Counter)
    """Each piece of advice, and for how many series it was given."""
    files: int | None = None
    """How many a backfill read."""
    passed_over: Sequence[str] = ()
    empty_files: Sequence[str] = ()

    @classmethod
    def of(cls, grid: Result, result: Result, options: Options, ignored: tuple[str, ...]) -> "Summary":
        are_events = options.only == "events"
        summary = cls(are_events=are_events, ignored=ignored, errors=result.errors or {})
        imputed = [name for name in grid.names_of(np.bool_) if name.endswith("_imputed")]
        for piece in grid.pieces:
            summary._count_cells(piece(), imputed, bool(options.future_columns))
        if are_events:
            summary._count_events(result)
        elif flags := [f"{name}_anomaly" for name in flag_columns(result)]:
            tables = (piece() for piece in result.pieces)
            summary.flags = sum(int(table.columns[flag].sum()) for table in tables for flag in flags)
        return summary

    def advising(self, advice: str | None) -> "Summary":
        return replace(self, advice=Counter({advice: self.steps.total()})) if advice else self

    def merged(self, other: "Summary") -> "Summary":
        return replace(
            self,
            steps=self.steps + other.steps,
            cells=self.cells + other.cells,
            imputed=self.imputed + other.imputed,
            longest_gap=max(self.longest_gap, other.longest_gap, key=lambda gap: gap.cells),
            flags=None if self.flags is None else self.flags + (other.flags or 0),
            reasons=self.reasons + other.reasons,
            lasting=self.lasting + other.lasting,
            errors=self.errors | other.errors,
            advice=self.advice + other.advice,
        )

    def __str__(self) -> str:
        lines = {}
        if self.files is not None:
            lines["files"] = f"{self.files:,}"
        if self.passed_over:
            lines["not read"] = _some_of(self.passed_over)
        if self.empty_files:
            lines["no rows"] = _some_of(self.empty_files)
        lines["series"] = f"{self.steps.total():,}"
        lines["step"] = self._common_steps()
        lines["imputed"] = f"{self.imputed / max(self.cells, 1):.1%} of {self.cells:,} cells"
        lines["longest gap"] = self.longest_gap.text
        if self.are_events:
            lines["events"] = self._events()
        elif self.flags is not None:
            lines["anomalies"] = f"{self.flags:,}"
        if self.ignored:
            lines["left out"] = listed(self.ignored)
        if self.advice and 2 * self.advice.total() >= self.steps.total():
            lines["note"] = self.advice.most_common(1)[0][0]
        if self.errors:
            causes = [str(error) for error in islice(self.errors.values(), _MAX_LISTED)]
            lines["skipped"] = "\n  ".join([f"{len(self.errors):,} series", *causes])
        return "\n".join(f"{name + ':':13}{text}" for name, text in lines.items())

    def _count_cells(self, table: Table, imputed_columns: list[str], has_future_rows: bool) -> None:
        self.steps.update(table.steps)
        for column in imputed_columns:
            imputed = table.columns[column]
            self.cells += len(imputed)
            if has_future_rows:  # a target's last cells are then to be forecast, and no gap
                is_future = _last_runs(imputed, table.offsets)
                self.cells -= int(is_future.sum())
                imputed = imputed & ~is_future
            self.imputed += int(imputed.sum())
            length, row = _longest_run(imputed, table.offsets)
            if length > self.longest_gap.cells:
                series = table.ids[table.offsets.searchsorted(row, "right") - 1]
                place = f"column {quote(column.removesuffix('_imputed'))} of series {quote(series)}"
                unit = "cell" if length == 1 else "cells"
                self.longest_gap = _Gap(length, f"{length:,} {unit} from {rfc3339(table.times[row])}, in {place}")

    def _count_events(self, result: Result) -> None:
        """`columns` may have left out the reasons or the ends."""
        self.flags = 0
        for table in (piece() for piece in result.pieces):
            self.flags += len(table.times)
            self.reasons.update(table.columns.get("reason", ()))
            if "end" in table.columns:
                self.lasting += int(np.isnat(table.columns["end"]).sum())

    def _common_steps(self) -> str:
        steps = self.steps
        common = [
            f"{step} ({count:,} series)" if len(steps) > 1 else step for step, count in steps.most_common(_MAX_LISTED)
        ]
        if len(steps) > _MAX_LISTED:
            common.append("...")
        return ", ".join(common) or "none"

    def _events(self) -> str:
        """Such as "3 (2 spike, 1 shift); 1 not over"."""
        text = f"{self.flags:,}"
        if self.reasons:
            text += f" ({', '.join(f'{count:,} {reason}' for reason, count in self.reasons.most_common())})"
        return f"{text}; {self.lasting:,} not over" if self.lasting else text


def _some_of(files: Sequence[str]) -> str:
    shown = ", ".join(files[:_MAX_LISTED])
    return f"{shown} and {len(files) - _MAX_LISTED:,} more" if len(files) > _MAX_LISTED else shown


def _last_runs(flags: Mask, offsets: Ints) -> Mask:
    """The flags that run to the end of their series."""
    unflagged = np.append(0, np.cumsum(~flags))
    return np.asarray(unflagged[:-1] == unflagged[offsets[1:]].repeat(np.diff(offsets)))


def _longest_run(flags: Mask, offsets: Ints) -> tuple[int, int]:
    """The length and first row of the longest run of flags within one series."""
    rows = np.flatnonzero(flags)
    if len(rows) == 0:
        return 0, 0
    starts = np.flatnonzero((np.diff(rows, prepend=-2) > 1) | np.isin(rows, offsets))
    lengths = np.diff(starts, append=len(rows))
    return int(lengths.max()), int(rows[starts[lengths.argmax()]])
