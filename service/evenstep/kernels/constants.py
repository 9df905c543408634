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

# Anomalies.
WINDOW = 32  # cells compared at a time; the CUDA search needs it to be one warp
HISTORY = 4096  # cells searched for a match, and for the range
MEMORY = 512  # cells that tell what distance and error are usual
SIGMAS = 3.0  # a distance this many deviations above the usual scores 1
ERROR_GAIN = 0.75  # twice the largest recent error scores 1.5
RANGE_GAIN = 30.0  # passing the range by 5% scores 1.5
LEAST_USUAL = 1e-3  # the usual distance and error are at least this share of the range
ROUNDING = 1e-12  # a range under this share of the level is a constant
WARM_UP = 200  # observed cells without a score
QUIET = 64  # cells without a flag after a flag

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
