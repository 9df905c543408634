"""A few lines on what a run found."""

from collections import Counter

import numpy as np

from evenstep.core.arrays import Ints, Mask
from evenstep.core.instants import rfc3339
from evenstep.core.table import Result
from evenstep.errors import quote

_SHOWN = 3


def summarise(grid: Result, result: Result) -> str:
    marks = [name for name, dtype in grid.dtypes.items() if dtype is np.bool_ and name.endswith("_imputed")]
    steps: Counter[str] = Counter()
    cells = imputed = longest = 0
    gap = "none"
    for table in (piece() for piece in grid.pieces):
        steps.update(table.steps)
        for mark in marks:
            cells, imputed = cells + len(table.times), imputed + int(table.columns[mark].sum())
            length, row = _longest_run(table.columns[mark], table.offsets)
            if length > longest:
                series, longest = table.ids[table.offsets.searchsorted(row, "right") - 1], length
                place = f"column {quote(mark.removesuffix('_imputed'))} of series {quote(series)}"
                gap = f"{length:,} cell{'s' * (length > 1)} from {rfc3339(table.times[row])}, in {place}"

    common = [f"{step} ({count:,} series)" if len(steps) > 1 else step for step, count in steps.most_common(_SHOWN)]
    lines = {
        "series": f"{steps.total():,}",
        "step": ", ".join(common + ["..."] * (len(steps) > _SHOWN)) or "none",
        "imputed": f"{imputed / max(cells, 1):.1%} of {cells:,} cells",
        "longest gap": gap,
    }
    if flags := [name for name, dtype in result.dtypes.items() if dtype is np.bool_ and name.endswith("_anomaly")]:
        tables = (piece() for piece in result.pieces)
        lines["anomalies"] = f"{sum(int(table.columns[flag].sum()) for table in tables for flag in flags):,}"
    if result.errors:
        lines["skipped"] = "\n  ".join(
            [f"{len(result.errors):,} series", *list(map(str, result.errors.values()))[:_SHOWN]]
        )
    return "\n".join(f"{name + ':':13}{text}" for name, text in lines.items())


def _longest_run(flags: Mask, offsets: Ints) -> tuple[int, int]:
    """The length and first row of the longest run of flags within one series."""
    rows = np.flatnonzero(flags)
    if len(rows) == 0:
        return 0, 0
    starts = np.flatnonzero((np.diff(rows, prepend=-2) > 1) | np.isin(rows, offsets))
    lengths = np.diff(starts, append=len(rows))
    return int(lengths.max()), int(rows[starts[lengths.argmax()]])
