"""The detector for streams: saving a series' state after a batch, and taking it on a cell at a time.

A step lays out the kept cells as a batch has them, works out only the windows that it will read, and then calls the
batch's own functions. So the two give the same bits.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE
from evenstep.kernels import constants as c
from evenstep.kernels.cpu import measures as m
from evenstep.kernels.cpu.aggregate import edge_of
from evenstep.kernels.cpu.anomaly import flag_cell, score_cell, score_silence, write_scored
from evenstep.kernels.cpu.launch import cells_of, inlined, internal, kernel, uncounted
from evenstep.kernels.cpu.limits import find_limits
from evenstep.kernels.cpu.matching import SCRATCH_FOR_ONE_CELL, match_window
from evenstep.kernels.cpu.seasons import shifts_of
from evenstep.kernels.detector_state import KEPT_BLOCKS
from evenstep.kernels.device import Found

_FOUND_COUNT = len(Found)
_GAPS = 1, c.JUMP_GAP, c.SHIFT_GAP, c.DRIFT_GAP


@inlined
def _first_kept(cell: int, ring: Array) -> int:
    """The oldest cell in the ring once this one has been written."""
    return max((cell // c.BLOCK + 1) * c.BLOCK - len(ring), 0)


@uncounted
def _keep(ring: Array, observed: Array, cell: int, value: float, is_observed: bool) -> None:
    at = cell % len(ring)
    bit = at % c.BLOCK
    ring[at] = value
    observed[at // c.BLOCK] = (observed[at // c.BLOCK] & ~(-1 << bit)) | (np.int64(is_observed) << bit)


@uncounted
def _add_measures(totals: Array, measures: Array, i: int) -> None:
    for measure in range(m.MEASURE_COUNT):
        row = totals[measure]
        row[0], row[1], row[2], row[3] = m.add_to_totals((row[0], row[1], row[2], row[3]), measures, i, measure)


@uncounted
def _clear(totals: Array) -> None:
    for row in totals:
        row[0], row[1], row[2], row[3] = m.NO_TOTALS


@kernel(ns_per_cell=3)
def save_state(
    first: int,
    last: int,
    series: Array,
    edges: Array,
    held: Array,
    all_latest: Array,
    all_found: Array,
    summaries: Array,
    all_scores: Array,
    states: Array,
    rings: Array,
    all_observed: Array,
    _ring_cells: int,
) -> None:
    """As it is before each series' last cell, which the batch may have taken for partly covered."""
    measures = np.empty((c.BLOCK, m.MEASURE_COUNT))
    for index in range(first, last):
        s = series[index]
        state = states[s.slot]
        x = cells_of(s, held)
        latest = cells_of(s, all_latest)
        found = cells_of(s, all_found)
        season = max(s.season, 1)
        cells = s.cells - 1
        last_reading = latest[cells - 1] if cells else -1
        state.is_set = 1
        state.cells = cells
        state.next_edge = edge_of(s, edges, cells)
        state.last_reading_end = edge_of(s, edges, last_reading + 1)
        state.repeats = m.repeats(x, latest, last_reading)
        state.distance = found[cells - 1, m.DISTANCE] if cells else np.nan
        state.change = found[cells - 1, m.CHANGE] if cells else np.nan
        readings = 0
        for t in range(cells):
            readings += latest[t] == t
        state.readings = min(readings, c.WARM_UP)
        for t in range(_first_kept(cells, rings[s.slot]), cells):
            _keep(rings[s.slot], all_observed[s.slot], t, x[t], latest[t] == t)

        block = cells // c.BLOCK
        kept = min(block, KEPT_BLOCKS)
        stop = s.tile_at * (TILE // c.BLOCK) + block
        _copy(state.summaries, summaries[stop - kept : stop])
        find_limits(state.summaries[:kept], block, season, state.limits)
        m.measure_cells(x, latest, found, shifts_of(s, edges), season, block * c.BLOCK, cells, measures)
        _clear(state.totals)
        for i in range(cells % c.BLOCK):
            _add_measures(state.totals, measures, i)
        scored = min(cells, c.QUIET)
        state.scores[:] = 0.0
        _copy(state.scores[c.QUIET - scored :], cells_of(s, all_scores)[cells - scored : cells])


@internal
def _copy(target: Array, source: Array) -> None:
    """To the start of the target, from the first item on. Assigning to a slice takes seconds to compile."""
    to = target.ravel()
    for at, value in enumerate(source.ravel()):
        to[at] = value


@uncounted
def _lay_out(ring: Array, observed: Array, first: int, stop: int, x: Array, latest: Array) -> None:
    """The kept cells from `first`, in order. A reading before them is too far back to matter, and counts as none."""
    reading = -1
    for start in range(0, stop - first, c.BLOCK):
        at = (first + start) % len(ring)
        bits = observed[at // c.BLOCK]
        values = ring[at:]
        to = x[start:]
        readings = latest[start:]
        for i in range(c.BLOCK):
            to[i] = values[i]
            readings[i] = start + i
        if bits == -1:
            reading = start + c.BLOCK - 1
            continue
        for i in range(c.BLOCK):
            reading = start + i if bits >> i & 1 else reading
            readings[i] = reading


@uncounted
def _average_once(x: Array, latest: Array, found: Array, t: int, stamps: Array, stamp: int) -> None:
    if t >= 0 and stamps[t] != stamp:
        stamps[t] = stamp
        m.average_window(x, latest, found, t)


@uncounted
def _average_needed(
    x: Array, latest: Array, found: Array, shifts: Array, season: int, t: int, stamps: Array, stamp: int
) -> None:
    """The windows that `predict` and `departure` read for this cell."""
    _average_once(x, latest, found, t - 1 - c.WINDOW, stamps, stamp)
    for gap in _GAPS:
        _average_once(x, latest, found, t - 2 * gap, stamps, stamp)
        period = m.season_period(season, gap)
        for back in range(c.MOST_SEASONS + 1):
            then = m.earlier_cell(shifts, period, t, back) if back else t
            _average_once(x, latest, found, then, stamps, stamp)
            _average_once(x, latest, found, then - gap, stamps, stamp)


@internal
def _advance(state: Array, measures: Array, season: int) -> None:
    """Add a cell's measures and scores to the past."""
    _add_measures(state.totals, measures, 0)
    _copy(state.scores, state.scores[1:])
    state.cells += 1
    if state.cells % c.BLOCK:
        return
    block = state.cells // c.BLOCK
    if block > KEPT_BLOCKS:
        _copy(state.summaries, state.summaries[1:])
    kept = min(block, KEPT_BLOCKS)
    for measure in range(m.MEASURE_COUNT):
        row = state.totals[measure]
        summary = state.summaries[kept - 1, measure]
        summary[0], summary[1] = m.summary_of((row[0], row[1], row[2], row[3]), measure)
    _clear(state.totals)
    find_limits(state.summaries[:kept], block, season, state.limits)


@uncounted
def _next_cell(s: Array, edges: Array, state: Array) -> int:
    """The state's next cell: the batch's first row or the cell before. -1 if it is neither."""
    for cell in range(max(s.cells - s.rows - 1, 0), s.cells - s.rows + 1):
        if state.is_set and edge_of(s, edges, cell) == state.next_edge:
            return cell
    return -1


@kernel(ns_per_cell=5000)
def step_detector(
    first: int,
    last: int,
    series: Array,
    edges: Array,
    column: Array,
    imputed: Array,
    states: Array,
    rings: Array,
    all_observed: Array,
    ring_cells: int,
    given_threshold: float,
    direction: int,
    min_change: float,
    silence: float,
    out: Array,
    _cells: int,
    out_flags: Array,
    out_is_stale: Array,
) -> None:
    """Score and explain each series' rows. One whose state does not lead up to them is only marked as stale."""
    x = np.empty(ring_cells)
    latest = np.empty(ring_cells, np.int64)
    found = np.empty((ring_cells, _FOUND_COUNT))
    stamps = np.zeros(ring_cells, np.int64)
    stamp = 0
    parts = np.empty(SCRATCH_FOR_ONE_CELL)
    measures = np.empty((1, m.MEASURE_COUNT))
    ranked = np.empty(c.MOST_SEASONS)
    for index in range(first, last):
        s = series[index]
        state = states[s.slot]
        ring = rings[s.slot]
        observed = all_observed[s.slot]
        season = max(s.season, 1)
        threshold = given_threshold if given_threshold >= 0 else s.threshold
        start = _next_cell(s, edges, state)
        if start < 0:
            out_is_stale[index] = 1
            continue

        for cell in range(start, s.cells):
            at = s.cell_at + cell
            is_observed = not imputed[at] and np.isfinite(column[at])
            before = ring[(state.cells - 1) % ring_cells] if state.cells else np.nan
            _keep(ring, observed, state.cells, column[at] if is_observed else before, is_observed)
            oldest = _first_kept(state.cells, ring)
            _lay_out(ring, observed, oldest, state.cells + 1, x, latest)
            t = state.cells - oldest
            shifts = shifts_of(s, edges)
            if len(shifts):
                shifts = shifts.copy()
                shifts[: len(shifts) // 2] += t - cell

            stamp += 1
            _average_needed(x, latest, found, shifts, season, t, stamps, stamp)
            if t:
                found[t - 1, m.DISTANCE] = state.distance
                found[t - 1, m.CHANGE] = state.change
            found[t, m.DISTANCE], found[t, m.CHANGE] = match_window(x, latest, t, parts)
            m.measure_cells(x, latest, found, shifts, season, t, t + 1, measures)
            # A run may have begun before the kept cells.
            repeats = min(state.repeats + 1, c.LONGEST_RUN) if m.is_repeat(x, t) else 0
            measures[0, m.RUN] = state.repeats if is_observed and state.readings and not repeats else np.nan

            scores = state.scores[c.QUIET]
            scores[:] = 0.0
            out[:, at] = np.nan
            if state.readings == c.WARM_UP:
                past = x, latest, found, shifts, season, state.limits[:]
                scored = score_cell(*past, t, measures[0], repeats, direction, min_change, ranked, scores)
                write_scored(out, at, scored, threshold, direction, min_change, True)
            if silence > 0 and imputed[at]:
                score_silence(s, edges, state.last_reading_end, cell, silence, scores, out)
            out_flags[at], out[4, at] = flag_cell(state.scores[:], c.QUIET, threshold)

            if cell == s.cells - 1 and not (is_observed or imputed[at]):
                break  # it is hidden only while it is the last, so the next batch takes it again
            state.next_edge = edge_of(s, edges, cell + 1)
            state.distance = found[t, m.DISTANCE]
            state.change = found[t, m.CHANGE]
            if is_observed:
                state.readings = min(state.readings + 1, c.WARM_UP)
                state.repeats = repeats
                state.last_reading_end = state.next_edge
            _advance(state, measures, season)
