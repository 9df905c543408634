"""The cells to draw with a result, for which the options that made it may not be known."""

from typing import Any

import numpy as np

from evenstep.core.limits import NO_LIMITS
from evenstep.core.options import MODEL_OPTIONS
from evenstep.core.readings import Faults, Readings
from evenstep.core.table import Result
from evenstep.local.engine import local_engine
from evenstep.plan.job import Job, plan_job
from evenstep.plan.query import Query, make_query
from evenstep.plots.rows import Rows, rows_of

_NOT_OF_THE_GRID = MODEL_OPTIONS | {"only", "columns", "tail", "since", "features", "schema"}
_COMPARED_CELLS = 12


def grid_behind(result: Result, readings: Readings, options: dict[str, Any]) -> tuple[Result, Query]:
    """Unless the options say, a forecast's own times give the step, and its level tells sums from means."""
    dropped = _NOT_OF_THE_GRID | (set() if options.get("step") == "B" else {"holidays"})
    options = {name: value for name, value in options.items() if name not in dropped}
    job = _plan(readings, options)
    if _holds_its_grid(result):
        return result, job.query
    value = next((name for name in readings.columns if f"{name}_forecast" in result.dtypes), None)
    if value is None or "step" in options or not job.summary.ids:
        return _run(job), job.query

    series = job.summary.ids[0]
    rows = rows_of(result, series)
    step = _step_of(rows, job.query.grid.zone)
    if step in (None, job.grid.step_names(slice(0, 1))[0]):
        return _run(job), job.query
    jobs = [
        _plan(readings, {"step": step, "origin": f"{rows.times[0]}Z", "agg": agg} | options) for agg in ("mean", "sum")
    ]

    def distance(grid: Result) -> float:
        cells = rows_of(grid, series)
        recent = cells.columns[value][: cells.times.searchsorted(rows.times[0])][-_COMPARED_CELLS:]
        return float(np.nansum(abs(recent - rows.columns[f"{value}_forecast"][0])))

    return min(((_run(each), each.query) for each in jobs), key=lambda pair: distance(pair[0]))


def _holds_its_grid(result: Result) -> bool:
    """Not so a forecast, nor the rows of `only=anomalies`."""
    if not result.rows or not any(f"{name}_imputed" in result.dtypes for name in result.dtypes):
        return False
    flags = [result.pieces[0]().columns[name] for name in result.dtypes if name.endswith("_anomaly")]
    return not flags or not np.any(flags, axis=0).all()


def _step_of(rows: Rows, zone: str) -> str | None:
    times = np.unique(rows.times).view(np.int64)
    if len(times) < 2:
        return None
    labels = Readings([""], ("value",), np.array([0, len(times)]), times, [np.zeros(len(times))], zone)
    return _plan(labels, {}).grid.step_names(slice(0, 1))[0]


def _plan(readings: Readings, options: dict[str, Any]) -> Job:
    query = make_query(local_engine(None, "cpu").config.pipeline("preprocess"), options)
    return plan_job(readings, query, NO_LIMITS, Faults(skip=True))


def _run(job: Job) -> Result:
    return local_engine(None, "cpu").run(job)
