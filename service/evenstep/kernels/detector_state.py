"""What the detector keeps of one column of a stream's series, between its cells."""

import math
from typing import Final

import numpy as np

from evenstep.core.reasons import Reason
from evenstep.kernels import constants as c
from evenstep.kernels.device import Measure

KEPT_BLOCKS: Final = c.USUAL_BLOCKS + 1
STATE: Final = np.dtype(
    [
        ("cells", np.int64),  # so far, counted from a multiple of BLOCK
        ("readings", np.int64),  # cells that had one, up to WARM_UP
        ("repeats", np.int64),  # at the last of those
        ("last_reading_end", np.int64),
        ("next_edge", np.int64),  # where the next cell starts
        ("is_set", np.int64),
        ("distance", np.float64),  # this and `change` are what the search found at the last cell
        ("change", np.float64),
        ("totals", np.float64, (len(Measure), 4)),  # of the unfinished block
        ("summaries", np.float64, (KEPT_BLOCKS, len(Measure), 2)),
        ("scores", np.float32, (c.QUIET + 1, len(Reason))),
        ("limits", np.float64, (len(Measure), 3)),
    ],
    align=True,
)
"""The part of fixed size. Beside it lie a ring of held readings, and a bit for each that says if it was observed."""

STATE_BYTES: Final = STATE.itemsize + 34 * 8
"""CUDA's limits are longer."""
READINGS_BEFORE: Final = c.LONGEST_RUN + 4
"""However long ago they were, so many readings can bear on a cell: by a run of repeats, or the warm-up."""


def ring_cells(season: int, clock_change_cells: int) -> int:
    """How many cells a step reads back, in whole blocks, and one more for the block that is being filled."""
    period = math.ceil((c.DRIFT_GAP + c.WINDOW) / season) * season
    seasons = max(3 * period, min(c.MOST_SEASONS * period, c.HISTORY)) + clock_change_cells
    cells = max(c.HISTORY + c.WINDOW, seasons + c.DRIFT_GAP + 2 * c.WINDOW)
    return (math.ceil(cells / c.BLOCK) + 1) * c.BLOCK


def history_cells(ring: int) -> int:
    """How many cells give the same state as a series' whole past: those that its oldest summary was taken from."""
    return ring + (KEPT_BLOCKS + 2) * c.BLOCK


def column_bytes(ring: int) -> int:
    return STATE_BYTES + 8 * ring + ring // 8
