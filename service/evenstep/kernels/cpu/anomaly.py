"""The detector's scores and flags.

Its state at a cell is a bounded past: the readings and window means of some seasons, the summaries of the last blocks,
and the scores of the last QUIET cells. Each kernel is a step from that state to one cell's part of it, so cells can be
computed in any grouping with the same result. `stepping.py` takes them one at a time, for streams.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import NO_BOUND, TILE
from evenstep.core.reasons import Reason
from evenstep.kernels import constants as c
from evenstep.kernels.cpu import measures as m
from evenstep.kernels.cpu.aggregate import edge_of
from evenstep.kernels.cpu.launch import cells_of, finite_or_nan, inlined, kernel, locate, uncounted, unsigned
from evenstep.kernels.cpu.limits import CAUTIOUS_MEAN, HIGH, LEAST, LIMIT, LOW, TAIL_LIMIT, find_limits
from evenstep.kernels.cpu.seasons import shifts_of

# A cell has a score for each reason. It is negated where `direction` or `min_change` rules out a flag.
_SPIKE, _SHIFT, _DRIFT, _NOISE, _SHAPE, _STUCK, _SILENT = (reason - 1 for reason in Reason)

Scored = tuple[float, float, float, float]
"""A cell's highest score, its expected value, and the room below and above that."""


@uncounted
def _band(
    x: Array, latest: Array, found: Array, shifts: Array, season: int, limits: Array, t: int, ranked: Array
) -> tuple[float, float, float]:
    """The expected value, by the predictor that usually errs least, and the room below and above it."""
    low, high = limits[m.VALUE, LOW], limits[m.VALUE, HIGH]
    best = -1
    expected = x[t - 1]
    for predictor in range(m.SHAPE):
        prediction = m.predict(x, latest, found, shifts, season, t, predictor, ranked)
        if predictor == m.MATCHED and found[t - 1, m.DISTANCE] > limits[m.SHAPE, LIMIT]:  # the match is a poor one
            continue
        is_usable = prediction == prediction and limits[predictor, LIMIT] >= 0
        if is_usable and (best < 0 or limits[predictor, CAUTIOUS_MEAN] * c.TIE < limits[best, CAUTIOUS_MEAN]):
            best = predictor
            expected = prediction
    if best < 0:  # as after a long gap: only the range is known
        margin = max((high - low) / 2, limits[m.VALUE, LEAST])
        if limits[m.LAST, LIMIT] > margin:  # a gap never narrows the band
            margin = limits[m.LAST, LIMIT]
        return expected, max(expected - low, 0.0) + margin, max(high - expected, 0.0) + margin

    limit = limits[best, LIMIT]
    if best == m.MATCHED and abs(x[t] - expected) > max(limit, abs(x[t] - x[t - 1])):
        expected = x[t - 1]  # an old spike need not come again
    if best >= m.LAST:  # a return from a spike is expected
        before = m.predict(x, latest, found, shifts, season, t - 1, m.LAST, ranked)
        if abs(x[t - 1] - before) > limit and abs(x[t] - before) < abs(x[t] - expected):
            expected = before
    margin = c.RANGE_MARGIN * (high - low)
    below = min(limit, max(expected - low + margin, limits[best, TAIL_LIMIT]))
    return expected, below, min(limit, max(high + margin - expected, limits[best, TAIL_LIMIT]))


@uncounted
def _score(size: float, limit: float) -> float:
    """0 if either is NaN. A limit of 0, as for a constant, gives a large score and not an infinite one."""
    score = c.AT_LIMIT * abs(size) / max(limit, c.LEAST_LIMIT * c.LEAST_LIMIT * abs(size))
    return score if limit >= 0 and score >= 0 else 0.0


@uncounted
def score_cell(
    x: Array,
    latest: Array,
    found: Array,
    shifts: Array,
    season: int,
    limits: Array,
    t: int,
    measures: Array,
    repeats: int,
    direction: int,
    min_change: float,
    ranked: Array,
    scores: Array,
) -> Scored:
    """`measures` and `scores` are this cell's. The scores must be zero, and stay so if it has no reading."""
    expected, below, above = _band(x, latest, found, shifts, season, limits, t, ranked)
    if latest[t] != t:
        return 0.0, expected, below, above
    spike = _score(x[t] - expected, above if x[t] > expected else below)
    noise = _score(measures[m.NOISE], limits[m.NOISE, LIMIT])
    shape = _score(measures[m.SHAPE], limits[m.SHAPE, LIMIT])
    stuck = _score(repeats, limits[m.RUN, LIMIT]) if limits[m.RUN, LIMIT] < c.LONGEST_RUN else 0.0

    # A shift also moves the measure of drift, so it is a drift only if the quicker measures are low.
    jump = _score(measures[m.JUMP], limits[m.JUMP, LIMIT])
    shift = _score(measures[m.SHIFT], limits[m.SHIFT, LIMIT])
    drift = _score(measures[m.DRIFT], limits[m.DRIFT, LIMIT])
    moved = max(jump, shift, drift)
    lead = m.DRIFT if drift == moved else m.SHIFT if shift == moved else m.JUMP
    if moved > c.AT_LIMIT:  # a level that has moved does not teach the expected value
        gap = c.DRIFT_GAP if lead == m.DRIFT else c.SHIFT_GAP if lead == m.SHIFT else c.JUMP_GAP
        level = found[t, m.SHORT_MEAN] - m.departure(found, shifts, season, m.SHORT_MEAN, t, gap, ranked)
        expected = level if level == level else expected

    change = x[t] - expected
    sign = 1 if abs(change) >= min_change and (direction == 0 or direction * change > 0) else -1
    level_sign = -1 if direction * measures[lead] < 0 else sign
    scores[_SPIKE] = sign * spike
    scores[_SHIFT if max(jump, shift) > c.SHIFT_SHARE * drift else _DRIFT] = level_sign * moved
    scores[_NOISE] = sign * noise
    scores[_SHAPE] = sign * shape
    scores[_STUCK] = stuck
    return max(spike, moved, noise, shape, stuck), expected, below, above


@inlined
def write_scored(
    out: Array, at: int, scored: Scored, threshold: float, direction: int, min_change: float, explains: bool
) -> None:
    """`out` has rows for the score and the expected value, and if it `explains`, for the lower and upper bound."""
    score, expected, below, above = scored
    scale = threshold / c.AT_LIMIT
    out[0, at] = score
    out[1, at] = finite_or_nan(expected)
    if explains and direction <= 0:
        out[2, at] = finite_or_nan(expected - max(below * scale, min_change))
    if explains and direction >= 0:
        out[3, at] = finite_or_nan(expected + max(above * scale, min_change))


@uncounted
def _silent_for(s: Array, edges: Array, since: int, t: int) -> float:
    """To the end of this cell, or to `end` if that is sooner."""
    until = edge_of(s, edges, t + 1) if s.end == NO_BOUND else min(edge_of(s, edges, t + 1), s.end)
    return float(unsigned(max(until, since)) - unsigned(since))


@uncounted
def score_silence(s: Array, edges: Array, since: int, t: int, silence: float, scores: Array, out: Array) -> None:
    """For an empty cell. `since` is the end of the last reading's cell."""
    if _silent_for(s, edges, since, t) >= silence:
        out[0, s.cell_at + t] = c.AT_LIMIT * _silent_for(s, edges, since, t) / silence
        # Abnormal at any threshold. The two values tell the cell that reaches `silence` from those after it.
        scores[_SILENT] = 1.0 if _silent_for(s, edges, since, t - 1) >= silence else 2.0


@kernel(ns_per_cell=200)
def score_anomalies(
    first: int,
    last: int,
    series: Array,
    edges: Array,
    held: Array,
    imputed: Array,
    all_latest: Array,
    all_found: Array,
    summaries: Array,
    warm_from: Array,
    threshold: float,
    direction: int,
    min_change: float,
    silence: float,
    all_scores: Array,
    explains: bool,
    out: Array,
    cells: int,
) -> None:
    measures = np.empty((TILE, m.MEASURE_COUNT))
    limits = np.empty((m.MEASURE_COUNT, 3))
    ranked = np.empty(c.MOST_SEASONS)
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        x = cells_of(s, held)
        latest = cells_of(s, all_latest)
        found = cells_of(s, all_found)
        scores = cells_of(s, all_scores)
        shifts = shifts_of(s, edges)
        season = max(s.season, 1)
        own_threshold = threshold if threshold >= 0 else s.threshold
        blocks = summaries[s.tile_at * (TILE // c.BLOCK) :]
        scores[start:stop] = 0.0
        out[: 4 if explains else 2, s.cell_at + start : s.cell_at + stop] = np.nan
        start = max(start, s.cells - s.rows - c.SCORED_BEFORE)
        warm = max(start, warm_from[index])
        if warm < stop:
            m.measure_cells(x, latest, found, shifts, season, warm, stop, measures)

        for t in range(start, stop):
            at = s.cell_at + t
            if t >= warm:
                if t == warm or t % c.BLOCK == 0:
                    find_limits(blocks[: t // c.BLOCK], t // c.BLOCK, season, limits)
                repeats = m.repeats(x, latest, t) if limits[m.RUN, LIMIT] < c.LONGEST_RUN and latest[t] == t else 0
                past = x, latest, found, shifts, season, limits
                scored = score_cell(*past, t, measures[t - warm], repeats, direction, min_change, ranked, scores[t])
                write_scored(out, at, scored, own_threshold, direction, min_change, explains)
            if silence > 0 and imputed[at]:
                score_silence(s, edges, edge_of(s, edges, latest[t] + 1), t, silence, scores[t], out)


@uncounted
def _has_other_cause(scores: Array, t: int, threshold: float) -> bool:
    """Any fault makes the windows that hold it unlike others. `shape` is the reason only if there is no other."""
    for u in range(max(t - c.QUIET, 0), t + 1):
        for cause in range(_SILENT):
            if cause != _SHAPE and abs(scores[u, cause]) > threshold:
                return True
    return False


@uncounted
def _is_explained(scores: Array, t: int, reason: int, threshold: float) -> bool:
    """Whether a recent abnormal cell accounts for this one, and this one is not clearly worse."""
    score = float(scores[t, reason])
    worse = c.WORSE_SPIKE if reason == _SPIKE else c.WORSE_OTHER
    for u in range(t, max(t - c.QUIET, 0) - 1, -1):
        for cause in range(reason if u == t else _SILENT):
            size = abs(float(scores[u, cause]))
            if size <= threshold or not c.EXPLAINS[cause * _SILENT + reason]:
                continue
            is_alike = cause == reason or (_SHIFT <= cause <= _DRIFT and _SHIFT <= reason <= _DRIFT)
            if is_alike and scores[u, cause] < 0:  # it was not flagged
                continue
            if cause == _SPIKE and t - u > c.SPIKE_LENGTH:
                size = min(size, c.MOST_HIDING * threshold)
            if score < worse * size:
                return True
    return False


@inlined
def flag_cell(scores: Array, t: int, threshold: float) -> tuple[bool, int]:
    """Whether it is flagged, and its `Reason` or 0: that of its flag, or else of its highest abnormal score."""
    threshold *= c.TIE
    chosen = _SILENT if scores[t, _SILENT] else -1
    is_flagged = scores[t, _SILENT] > 1
    for reason in range(_SILENT):
        if is_flagged or scores[t, reason] <= threshold:
            continue
        if reason == _SHAPE and _has_other_cause(scores, t, threshold):
            continue
        is_flagged = not _is_explained(scores, t, reason, threshold)
        if is_flagged or chosen < 0 or scores[t, reason] > scores[t, chosen]:
            chosen = reason
    return is_flagged, chosen + 1


@kernel(ns_per_cell=5)
def flag_onsets(
    first: int, last: int, series: Array, all_scores: Array, given: float, flags: Array, explains: bool, reasons: Array
) -> None:
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        scores = cells_of(s, all_scores)
        threshold = given if given >= 0 else s.threshold
        for t in range(max(start, s.cells - s.rows), stop):  # no other row is returned
            flags[s.cell_at + t], reason = flag_cell(scores, t, threshold)
            if explains:
                reasons[s.cell_at + t] = reason
