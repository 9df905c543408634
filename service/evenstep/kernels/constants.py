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

# Forecasts: what is fitted.
FIT_CELLS = 4096  # the fit takes the longest of these three spans
FIT_SEASONS = 6
FIT_LONG_SEASONS = 4
EXACT = TIE - 1  # an error below this share of the range is rounding
STEADY_TURN = 90.5  # angles that never turn further in a step are followed round the circle

# The logarithmic scale.
LEAST_LOG_RANGE = 0.02  # as a share of the greatest value. Over a smaller range the logarithm is all but linear
MOST_LOG_ZEROS = 0.25  # as a share of the readings
LOG_OFFSET = 0.25  # of the mean, added to a series with zeros before its logarithm is taken
SCALE_MARGIN = 0.1  # the two scales weigh the same until the logarithms of their errors differ by this ...
SCALE_EVIDENCE = 3.0  # ... and the log odds are this times the excess, times the root of the readings
GROWTH_SPANS = 2  # growth compounds for so many lengths of the history, and is linear from there

# Regression.
MOST_COVARIATES = 32
MOST_HOLIDAYS = 20  # that can have an effect of their own
MOST_REGRESSORS = 2 * MOST_COVARIATES + 1 + MOST_HOLIDAYS
WHITENINGS = 3  # gains that are tried for the level beneath a regression, each a quarter of the one before
COLLINEAR = 1e-8  # a regressor is left out if less than this share of its variance is its own
LEAST_T_SQUARED = 4.0  # an effect within two standard errors of zero is left out

# Spikes.
SPIKE_STEPS = 4.0  # mean steps from cell to cell, by which a spike passes all that it is compared with
SPIKE_SEASONS = 2  # to either side, in which its phase is among those
SLIPPING_SEASON = 52  # from here on a peak may come a cell early or late, as a year has no whole number of weeks
MOST_WANDER = 1.15  # the change over two seasons against that over one. It is 1 for noise and 1.41 for a random walk

# Seasons.
BACKFITS = 3  # rounds for two seasons, unless one divides the other
LEAST_SEASON_EVIDENCE = 3.0  # twice the log of the likelihood ratio, against noise alone
LEAST_NESTED_EVIDENCE = 10.0  # the same for a week of days, which is shrunk less

# Smoothing.
SHORTEST_REACH = 3  # cells ahead, for which smoothers are scored where there is no season
LONGEST_REACH = 24
FAR_SHARE = 0.55  # of a score, for the errors up to the reach. The rest is for those one cell ahead
# A candidate's log likelihood is -EVIDENCE * readings**EVIDENCE_POWER * log(error). With a power of 1 that would be
# exact for independent errors, but real ones are not, and the weights would be too sure.
EVIDENCE = 1.2
EVIDENCE_POWER = 0.6
INTERMITTENT_EVIDENCE = 8.0  # times as much, since such errors are nearly independent
SLOPE_T_SQUARED = 2.0  # the history's slope is shrunk by this over its t-statistic squared, as AIC charges for it
SURE_REPEATS = 8  # from here on, an exact line is trusted to cross 0

# A row is (beta, phi, drift), and the prior weights on the plain and the logarithmic scale.
_TRENDS = [
    ((0, 0, 0), 1, 1),  # none
    ((0, 1, 0.5), 1, 3),  # half the slope so far, as in the Theta method
    ((0, 1, 1), 3, 0.005),  # the whole slope. Growth seldom compounds for long, so that needs strong evidence
    ((0.3, 0.9, 1), 1, 0.3),  # damped
    ((0.15, 1, 1), 1, 0.0001),  # Holt's
]
_WANDERING = [
    (alpha, beta, phi, gamma, 0, 0, drift, math.log(prior), math.log(prior_in_logs))
    for (beta, phi, drift), prior, prior_in_logs in _TRENDS
    for gamma, alpha in product((0, 0.3), (0.02, 0.12, 0.25, 0.45, 0.7, 1))
]
_REVERTING = [
    (alpha, 0, 0, gamma, rho, carry, 0, 0, 0)
    for gamma, carry in ((0, 0), (0.03, 0.4), (0.03, 0.75))
    for alpha, rho in product((0, 0.01, 0.1), (0, 0.75, 0.93, 0.985))
]
CANDIDATES = np.array(_WANDERING + _REVERTING, np.float64)
"""A row for each smoother: the gains of level (alpha) and trend (beta); the trend's damping (phi); the season's gain
(gamma); the shares of a residual that return in the next cell (rho) and the next season (carry); the share of the
history's slope that the trend starts with (drift); and the logarithms of its prior weights on each scale."""
CANDIDATE_COUNT, CANDIDATE_FIELDS = CANDIDATES.shape

# Bands.
MOST_ORIGINS = 512  # past forecasts for each lead
PAST_ERROR_SHARE = 0.94  # an average of smoothers errs less than its leading one
STARTING_PARAMETERS = 6  # what the choice of level, trend and gains costs, in readings
LEAST_REPEATS = 10  # that cost is spread over at least so many, or a few readings would get a band of no use
DISAGREEMENT = 0.9  # the mean absolute error that a standard deviation among the smoothers adds
WIDEST_TURN = 179.0  # from a forecast angle to its quantile, so that a band never laps itself
LEAST_SPREAD = 4e-9  # as a share of the range
CHANCE_FIT = 0.25  # that a further reading fits a pattern by chance, which bounds the spread of a short exact series

# What the forecaster keeps.
ROW_FIELDS = 5
SCRATCH_PER_CELL = 10
SEASON_CODE = 1 << 24  # `x_model`'s second code is the season plus this times the long one
VISIBLE_TREND = 0.15  # of the error a cell ahead. `x_model` names a trend that moves this far within the reach
