"""Events as the table that `only=events` gives."""

import numpy as np

from evenstep.core.arrays import offsets_of
from evenstep.core.table import TEXT, Table
from evenstep.streams.event import Event

_NO_TIME = np.iinfo(np.int64).min


def event_rows(ids: list[str], events: list[Event]) -> Table:
    """For these series, with no steps. One series' events that start together stay in the order given."""
    positions = {name: index for index, name in enumerate(ids)} if events else {}
    events = sorted(events, key=lambda event: (positions[event.series], event.start))
    counts = np.bincount(np.array([positions[event.series] for event in events], np.int64), minlength=len(ids))
    columns = {
        "end": np.array([_NO_TIME if each.end is None else each.end for each in events], np.int64).view("M8[ns]"),
        "column": np.array([each.column for each in events], TEXT),
        "reason": np.array([each.reason for each in events], TEXT),
        "score": np.array([each.score for each in events], np.float64),
    }
    return Table(ids, [], offsets_of(counts), np.array([each.start for each in events], np.int64), columns)
