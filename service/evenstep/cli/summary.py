"""A few lines on what a run found."""

from collections import Counter
from itertools import islice

import numpy as np

from evenstep.cli.flags import flag_columns
from evenstep.core.arrays import Ints, Mask
from evenstep.core.instants import rfc3339
from evenstep.core.table import Result
from evenstep.errors import listed, quote

_MAX_LISTED = 3


def summarise(grid: Result, result: Result, ignored: tuple[str, ...] = (), *, are_events: bool = False) -> str:
    imputed_columns = [name for name, dtype in grid.dtypes.items() if dtype is np.bool_ and name.endswith("_imputed")]
    steps: Counter[str] = Counter()
    cells = imputed = longest = 0
    gap = "none"
    for table in (piece() for piece in grid.pieces):
        steps.update(table.steps)
        for column in imputed_columns:
            cells += len(table.times)
            imputed += int(table.columns[column].sum())
            length, row = _longest_run(table.columns[column], table.offsets)
            if length > longest:
                series = table.ids[table.offsets.searchsorted(row, "right") - 1]
                longest = length
                place = f"column {quote(column.removesuffix('_imputed'))} of series {quote(series)}"
                unit = "cell" if length == 1 else "cells"
                gap = f"{length:,} {unit} from {rfc3339(table.times[row])}, in {place}"

    common = [
        f"{step} ({count:,} series)" if len(steps) > 1 else step for step, count in steps.most_common(_MAX_LISTED)
    ]
    if len(steps) > _MAX_LISTED:
        common.append("...")
    lines = {
        "series": f"{steps.total():,}",
        "step": ", ".join(common) or "none",
        "imputed": f"{imputed / max(cells, 1):.1%} of {cells:,} cells",
        "longest gap": gap,
    }
    if are_events:
        lines["events"] = _events(result)
    elif flags := [f"{name}_anomaly" for name in flag_columns(result)]:
        tables = (piece() for piece in result.pieces)
        lines["anomalies"] = f"{sum(int(table.columns[flag].sum()) for table in tables for flag in flags):,}"
    if ignored:
        lines["left out"] = listed(ignored)
    if result.errors:
        causes = [str(error) for error in islice(result.errors.values(), _MAX_LISTED)]
        lines["skipped"] = "\n  ".join([f"{len(result.errors):,} series", *causes])
    return "\n".join(f"{name + ':':13}{text}" for name, text in lines.items())


def _events(result: Result) -> str:
    """Such as "3 (2 spike, 1 shift); 1 not over". `columns` may have left out the reasons or the ends."""
    events = lasting = 0
    reasons: Counter[str] = Counter()
    for table in (piece() for piece in result.pieces):
        events += len(table.times)
        reasons.update(table.columns.get("reason", ()))
        if "end" in table.columns:
            lasting += int(np.isnat(table.columns["end"]).sum())
    text = f"{events:,}"
    if reasons:
        text += f" ({', '.join(f'{count:,} {reason}' for reason, count in reasons.most_common())})"
    return f"{text}; {lasting:,} not over" if lasting else text


def _longest_run(flags: Mask, offsets: Ints) -> tuple[int, int]:
    """The length and first row of the longest run of flags within one series."""
    rows = np.flatnonzero(flags)
    if len(rows) == 0:
        return 0, 0
    starts = np.flatnonzero((np.diff(rows, prepend=-2) > 1) | np.isin(rows, offsets))
    lengths = np.diff(starts, append=len(rows))
    return int(lengths.max()), int(rows[starts[lengths.argmax()]])
