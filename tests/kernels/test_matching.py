"""The CPU's search skips most lags. It must find what trying every lag in order finds."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from evenstep.core.batch import SERIES, tile_counts
from evenstep.kernels.constants import HISTORY, TIE, WINDOW
from evenstep.kernels.cpu.matching import match_windows
from evenstep.kernels.device import Found

CELLS = np.arange(HISTORY + 301)
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=len(CELLS))
KINDS = {
    "cycle": np.round(10 * np.sin(CELLS / 200) + NOISE, 2),
    "noise": NOISE,
    "wild": RANDOM.standard_cauchy(len(CELLS)) ** 3,
    "counts with ties": RANDOM.poisson(0.1, len(CELLS)) * 1.0,
    "near ties": CELLS % 7 + (CELLS // 7 % 2) * (1 + 4e-10 * NOISE),
    "only the longest lag": NOISE[CELLS % HISTORY],
    "just too long a lag": NOISE[CELLS % (HISTORY + 1)],
    "only the shortest lag": NOISE[CELLS % WINDOW] + CELLS / 1000,
    "too short a lag": CELLS + NOISE / 100,
    "gaps": np.where(RANDOM.random(len(CELLS)) < 0.8, np.nan, NOISE),
    "squares that overflow": np.where(CELLS % 97 == 0, 1e200, NOISE),
    "squares that underflow": NOISE * 1e-161,
}


def every_lag(held, is_observed, cell):
    start = cell - WINDOW + 1
    if start < WINDOW:
        return np.nan, np.nan
    own = slice(start, cell + 1)
    lags = np.arange(WINDOW, min(HISTORY, start) + 1)
    sums = is_observed[own] * (held[own] - sliding_window_view(held, WINDOW)[start - lags]) ** 2
    while sums.shape[1] > 1:
        sums = sums[:, ::2] + sums[:, 1::2]
    best, match = np.inf, 0
    for lag, total in zip(lags.tolist(), sums[:, 0].tolist(), strict=True):
        if total * TIE < best:
            best, match = total, lag
    if not match or not is_observed[own].any():
        return np.nan, np.nan
    earlier = held[start - match : cell + 1 - match]
    now = held[own][is_observed[own]]
    differences = now - earlier[is_observed[own]]
    shift = differences.mean()
    miss = ((differences - shift) ** 2).sum()
    jitter = ((now - held[start - 1 : cell][is_observed[own]]) ** 2).sum()
    trust = jitter / (jitter + miss) if miss > 0 else 1
    return np.sqrt(best / len(now)), trust * (held[cell + 1 - match] - held[cell] + shift)


@pytest.mark.parametrize("kind", KINDS)
def test_the_search_finds_what_trying_every_lag_does(kind):
    is_observed = ~np.isnan(KINDS[kind])
    latest = np.maximum.accumulate(np.where(is_observed, CELLS, -1))
    held = np.where(latest < 0, np.nan, KINDS[kind][latest])
    series = np.zeros(1, SERIES)
    series["cells"] = series["rows"] = len(CELLS)
    series["tiles"] = tile_counts(len(CELLS))
    found = np.zeros((len(CELLS), len(Found)))
    match_windows(0, int(series["tiles"][0]), series, held, latest, found)

    cells = [*range(300), *CELLS[-300:]]
    with np.errstate(all="ignore"):
        distances, changes = np.array([every_lag(held, is_observed, cell) for cell in cells]).T
    assert np.isfinite(distances).sum() > 300
    np.testing.assert_array_equal(found[cells, Found.DISTANCE], distances)
    np.testing.assert_allclose(found[cells, Found.CHANGE], changes, rtol=1e-9, atol=1e-12)
