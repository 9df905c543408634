"""The kernels' fixed parameters. The CUDA source is given each of them under the same name."""

import math
from itertools import product

import numpy as np

TIE = 1 + 1e-9  # numbers within this ratio count as equal, so that rounding settles no choice
FEWEST_READINGS = 3  # to fit a forecast; with fewer, the last is repeated

# A first or last cell that the readings only partly cover.
COMPARED_CELLS = 8  # the cells next to it, which tell how much of a cell is usually covered
COMPARED_GAPS = 16  # the gaps next to it, which tell the cadence
CYCLIC_CELL_HOURS = 23  # a cell this long spans a daily cycle, so even the mean of a part of it is biased
UNCOVERED_PARTS = 100  # `start` or `end` may cut off a hundredth of a cell, as 23:59:59 does

# Angles.
ANGLE_SCALE = 1e10  # a computed angle is rounded to ten decimals
OPPOSITE = 1e-9  # a mean of unit vectors this short, or a turn this close to 180 degrees, has no direction
RADIANS_PER_DEGREE = math.pi / 180

# Anomalies. Lengths are in cells.
WARM_UP = 200  # observed cells without a score
WINDOW = 32  # compared or averaged at a time; the CUDA search needs it to be one warp
SHORT_WINDOW = 4
HISTORY = 4096  # searched for a match
BLOCK = 64  # summarised together. Limits change from one block to the next
USUAL_BLOCKS = 64  # tell what is usual
MATCHED_BLOCKS = 16  # the same, for the measures that need the search
LONGEST_BRIDGED = 8  # no prediction reaches over a longer gap
LONGEST_RUN = 256  # repeats are counted up to this
MOST_SEASONS = 7  # that a change is compared with. Those past the third must lie within HISTORY
FEWEST_SEASONED = 4  # blocks after the first season, from which that season no longer tells what shift is usual
JUMP_GAP = 6  # how far back lies the window that a mean is compared with, for each of three measures
SHIFT_GAP = 34
DRIFT_GAP = 160
QUIET = 64  # an abnormal cell explains others for so long
SCORED_BEFORE = QUIET + 1  # cells before the first returned row that bear on its flag
MATCHED_BEFORE = SCORED_BEFORE + (MATCHED_BLOCKS + 2) * BLOCK + 1

# Each limit is the greatest of some of these multiples, of a usual mean or a usual peak. A measure at it scores 1.5.
AT_LIMIT = 1.5
SPIKE_MEANS = 6.05  # 4.8 deviations of normal noise
SPIKE_PEAKS = 1.25
NORMAL_TAIL = (
    3.35  # a block's largest error over its mean is 3.2 for normal noise; above this, the tail counts as heavy
)
MOST_TAIL_GAIN = 4.0
TAIL_PEAKS = 2.5  # the most that a tail is extrapolated to
RANGE_MARGIN = 0.12  # this far past the range, an error within SPIKE_PEAKS is a spike all the same
JUMP_MEANS = 4.4  # these three are of a prediction's error
SHIFT_MEANS = 2.6
DRIFT_MEANS = 3.0
LEAST_ERROR = 0.25  # that error is taken as at least this share of its usual peak, for series that rarely change
SHAPE_ERRORS = 2.0
SHAPE_SHIFTS = 1.25  # of a usual shift, for a series that wanders
SHIFT_PEAKS = 1.6
DRIFT_PEAKS = 1.8
SHIFT_SHARE = 0.6  # of the score for drift; above it, the move is called a shift
NOISE_MEANS = 2.0
NOISE_PEAKS = 1.45
SHAPE_MEANS = 2.4
SHAPE_PEAKS = 1.4
STUCK_PEAKS = 2.5
FEWEST_STUCK = 16
SHORT_HISTORY_BLOCKS = 2.5  # a limit that rests on so many blocks is doubled
PEAK_MARGIN = 1.1  # the usual peak is the highest, but at most this times the second highest
WILD_PEAKS = 300.0  # a block with a step of so many usual peaks is left out of what is usual ...
MOST_WILD_BLOCKS = 4  # ... unless there are more of them than this
WILD_RANGES = 3.0  # an extreme that lies so many ranges past the next is left out of the range
LEAST_LIMIT = 1e-3  # as a share of the range
ROUNDING = 1e-12  # values that differ by this share are equal

# An abnormal cell is flagged unless a recent one explains it and it is not clearly worse.
# A row for each reason but `silent`, with the reasons that follow from it.
EXPLAINS = np.array(
    [
        [1, 0, 0, 0, 0, 0],  # spike
        [1, 1, 1, 1, 0, 0],  # shift
        [0, 1, 1, 0, 0, 0],  # drift
        [1, 1, 0, 1, 0, 0],  # noise
        [0, 0, 0, 0, 1, 0],  # shape
        [0, 1, 1, 0, 0, 1],  # stuck
    ]
).ravel()
WORSE_SPIKE = 2.0
WORSE_OTHER = 3.0  # a mean doubles as a second cell enters its window
SPIKE_LENGTH = 8  # after this, a spike hides only what it would if it had been ...
MOST_HIDING = 3.0  # ... this many times the threshold

# Exponential smoothing.
# The fit takes the longer of these two spans.
FIT_CELLS = 4096
FIT_SEASONS = 6
MOST_ORIGINS = 1024  # back-test forecasts for each lead
SCRATCH_PER_CELL = 7

_NO_TREND = [
    *((a, 0, 0, g, r, 0) for g, a, r in product((0, 0.02), (0, 0.01, 0.1, 0.3), (0, 0.7, 0.97))),
    *((a, 0, 0, g, 0, 0) for g, a in product((0, 0.1), (0.7, 1))),
    *((a, 0, 0, 0.05, r, c) for c, a, r in product((0.4, 0.75), (0, 0.02), (0.6, 0.88, 0.94))),
]
_TREND = [(a, b, p, g, 0, 0) for (b, p), g, a in product(((0, 1), (0.1, 0.98)), (0, 0.1, 0.3, 0.6), (0, 0.2, 0.7))]
CANDIDATES = np.array(_NO_TREND + _TREND, np.float64)
"""Gains of level (alpha), trend (beta) and season (gamma); the trend's damping (phi); and the shares of a residual
that return in the next cell (rho) and the next season (carry). Rows are (alpha, beta, phi, gamma, rho, carry).
Ties go to the earlier row, so simpler models come first."""
CANDIDATE_COUNT = len(CANDIDATES)
