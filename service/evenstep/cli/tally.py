"""Counting one run's flags, and matching them with known events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evenstep.cli.labels import Label
from evenstep.core.arrays import Ints, Mask
from evenstep.core.flags import flag_columns
from evenstep.core.instants import DAY
from evenstep.core.steps import parse_step
from evenstep.core.table import Result
from evenstep.plan.job import Job


@dataclass(slots=True)
class Tally:
    """What a detector did at one threshold."""

    flags: int = 0
    flagged_series: int = 0
    scored_series: int = 0
    scored_days: float = 0.0
    """The time that has scores, summed over the series."""
    caught: int = 0
    missed: int = 0
    false: int = 0
    """Flags that lie in no label."""


def count(job: Job, result: Result, labels: Mapping[str, Sequence[Label]]) -> Tally:
    """A label that ends before its series' first score, or starts after its last cell, is not counted."""
    tally = Tally()
    values = flag_columns(result)
    # A silent cell has a score even in the warm-up, but no expected value.
    evidence = [f"{name}_expected" if f"{name}_expected" in result.dtypes else f"{name}_score" for name in values]
    is_centred = dict(zip(job.summary.ids, job.grid.nearest.tolist(), strict=True))
    for table in (piece() for piece in result.pieces):
        flags = np.sum([table.columns[f"{name}_anomaly"] for name in values], axis=0)
        scored = np.any([~np.isnan(table.columns[name]) for name in evidence], axis=0)
        for index, (series, step) in enumerate(zip(table.ids, table.steps, strict=True)):
            rows = slice(*table.offsets[index : index + 2])
            if not scored[rows].any():
                continue
            # Cell `c` takes the readings from `edges[c]` up to `edges[c + 1]`.
            length = parse_step(step).length
            edges = np.append(table.times[rows], table.times[rows][-1] + length)
            edges += (job.grid.spec.snap == "end") - is_centred[series] * (length // 2)
            tally.scored_series += 1
            tally.scored_days += float(np.diff(edges)[scored[rows]].sum(dtype=float)) / DAY
            tally.flags += int(flags[rows].sum())
            tally.flagged_series += bool(flags[rows].any())
            _match(tally, labels.get(series, ()), edges, flags[rows], scored[rows])
    return tally


def _match(tally: Tally, labels: Sequence[Label], edges: Ints, flags: Ints, scored: Mask) -> None:
    first_scored = int(scored.argmax())
    labelled = np.zeros(len(flags), np.bool_)
    for label in labels:
        first, last = edges.searchsorted(label, "right") - 1
        cells = slice(max(first, 0), last + 1)
        labelled[cells] = True
        if flags[cells].any():
            tally.caught += 1
        elif last >= first_scored and first < len(flags):
            tally.missed += 1
    tally.false += int(flags[~labelled].sum())
