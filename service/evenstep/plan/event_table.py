"""For `only=events`: a table with one row for each event of any column."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.batch import OutputBuffer
from evenstep.core.reasons import REASON_WORDS
from evenstep.core.table import TEXT, TIME, Table
from evenstep.plan.events import OPEN, find_events

EVENT_DTYPES: dict[str, type] = {"end": TIME, "column": TEXT, "reason": TEXT, "score": np.float64}


class Watched(NamedTuple):
    """A column that a detector reads, and where its results lie in the `OutputBuffer`."""

    name: str
    flag_row: int
    reason_row: int
    score_row: int


def event_table(
    cells: Table, output: OutputBuffer, watched: Sequence[Watched], asked_rows: Ints, names: Iterable[str]
) -> Table:
    """The events that start in each series' last `asked_rows`. `cells` has the ids and times of the output's rows."""
    found = [
        find_events(
            cells.offsets, output.flags[each.flag_row], output.numbers[each.reason_row], output.numbers[each.score_row]
        )
        for each in watched
    ]
    starts, stops, reasons, peaks = map(np.concatenate, zip(*found, strict=True))
    columns = {
        "end": np.where(stops == OPEN, np.datetime64("NaT", "ns"), cells.times[stops].view("M8[ns]")),
        "column": np.array([each.name for each in watched], TEXT).repeat([len(each.starts) for each in found]),
        "reason": REASON_WORDS[reasons],
        "score": peaks,
    }
    series = cells.offsets.searchsorted(starts, "right") - 1
    kept = np.flatnonzero(starts >= cells.offsets[series + 1] - asked_rows[series])
    order = kept[starts[kept].argsort(kind="stable")]
    return replace(
        cells,
        offsets=starts[order].searchsorted(cells.offsets),
        times=cells.times[starts[order]],
        columns={name: columns[name][order] for name in names},
    )
