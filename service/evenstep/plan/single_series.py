"""A cheaper `Job` for one small series, where NumPy's fixed costs would be most of the work.

It is planned in Python's integers, packs the same batch as a `Job` and writes the same JSON. All that does not
depend on the readings comes from a real `Job`, planned once for each query and step. Where a limit is near or an
option needs more, the series is planned as any other.
"""

import math
import struct
from dataclasses import dataclass, replace
from functools import lru_cache

import msgspec
import numpy as np

from evenstep.core.auto_step import JITTER_PARTS, SHORTEST_DAY, has_jitter, week_phases
from evenstep.core.batch import SERIES, TILE, BatchShape, OutputBuffer
from evenstep.core.cadence import SHORTEST_MONTH, single_series_drift, single_series_gap, single_series_step
from evenstep.core.grid import even_cells, steady_offset
from evenstep.core.grid_spec import GridSpec
from evenstep.core.instants import LATEST
from evenstep.core.limits import BatchPolicy, Limits
from evenstep.core.options import TimeFormat
from evenstep.core.readings import Faults, Readings
from evenstep.core.steps import MONTHS, WEEKS, Step
from evenstep.errors import EvenstepError
from evenstep.formats.json_reply import even_timestamps, write_single_series
from evenstep.formats.single_series import SingleSeries
from evenstep.plan.job import Job, plan_job, shared_fields
from evenstep.plan.layout import Layout
from evenstep.plan.packing import Packing, Section
from evenstep.plan.query import Query

_MOST_CELLS = 2**14
_MOST_COLUMNS = 64
_MOST_NAME_LENGTH = 1024  # clients choose the names, and templates are cached by them
_RECORD_START = struct.Struct("5q40xq")  # a SERIES record's counts, its starts left empty, and its first edge
_LAST_NUMBER = struct.Struct("d").unpack_from
assert SERIES.fields is not None
assert SERIES.fields["step"][1] == _RECORD_START.size


@dataclass(frozen=True, slots=True)
class _Template:
    layout: Layout
    spec: GridSpec
    width: int
    phase: int
    follows_clock: bool
    reads_clock: bool
    """Whether the zone's offsets bear on the grid."""
    finds_weekday: bool
    finds_jitter: bool
    step_name: str
    time_format: TimeFormat
    record_end: bytes
    most_cells: int


class SingleSeriesJob(msgspec.Struct, gc=False):
    """One series on a grid of even cells, ready to be packed."""

    template: _Template
    id: str
    shape: BatchShape
    cost: int
    batch: list[Section]
    first_label: int
    """Of the rows that are returned."""

    def packing(self, _: BatchPolicy) -> Packing:
        layout = self.template.layout
        return Packing.of(layout.key, layout.recipe.widths, [self.shape], [self.cost])

    def sections(self, _: slice) -> list[Section]:
        return self.batch

    def free_readings(self) -> None:
        self.batch = []

    def text_bytes(self) -> int:
        return len(self.id) + self.template.layout.name_bytes

    def write_json(self, output: OutputBuffer) -> bytes:
        template = self.template
        layout = template.layout
        if layout.reports_nulls and (first_null := output.series_stats[-1, 0]):
            layout.fault_incomplete_window(Faults(), self.id, self.shape.cells, first_null)
        rows = self.shape.rows
        times = even_timestamps(self.first_label, template.width, rows, template.time_format) if rows else []
        return write_single_series(self.id, template.step_name, times, layout.columns(output))


def plan_single_series(series: SingleSeries, query: Query, limits: Limits) -> SingleSeriesJob | None:
    """None if it needs a `Job`."""
    times = series.times
    count = len(times)
    if len(series.columns) > _MOST_COLUMNS or sum(map(len, series.columns)) > _MOST_NAME_LENGTH:
        return None
    step = query.grid.step
    regular = True
    if step is None:
        gap = single_series_gap(times)
        if gap is None or gap[0] >= SHORTEST_MONTH:
            return None
        step = single_series_step(*gap)
        regular = gap[1]
    template = _template(query, step, series.columns, limits)
    if template is None or 8 * (count + 1) * len(series.columns) > limits.max_body_bytes:
        return None

    spec = template.spec
    layout = template.layout
    if spec.horizon:
        for column in series.values:
            if math.isnan(_LAST_NUMBER(column, -8)[0]):  # the reply may need a hint about future covariates
                return None
    width = template.width
    first = times.item(0) if spec.start is None else spec.start
    last = times.item(-1) if spec.end is None else spec.end - 1
    offset = 0
    if template.reads_clock:
        steady = steady_offset(spec, width, min(first, times.item(0)), max(last, times.item(-1)))
        if steady is None:
            return None
        offset = steady if template.follows_clock else 0
    phase = template.phase - offset
    nearest = spec.snap == "nearest"
    if template.finds_weekday:
        early, late = (0, 0) if regular else single_series_drift(times, width)
        phase = week_phases(times.item(0) + offset, early, late, width, spec) - offset
    if template.finds_jitter:
        # The first reading settles most series, with no pass over the rest.
        tolerance = width // JITTER_PARTS
        from_label = (times.item(0) - phase + tolerance) % width - tolerance
        if regular:
            nearest = has_jitter(from_label, 0, 0, width)
        elif from_label <= tolerance:
            nearest = has_jitter(from_label, *single_series_drift(times, width), width)
    first_cell, last_cell, origin = even_cells(first, last, phase, width, nearest, spec)
    cells = last_cell - first_cell + 1
    end = origin + (cells + spec.horizon) * width
    if not 0 < cells <= template.most_cells or end + width > LATEST:
        return None

    call = layout.recipe.call
    rows = spec.horizon or (cells if call is None or call.rows == "grid" else min(cells, call.length))
    rows = min(rows, query.options.tail or rows)
    if query.since is not None:
        rows = min(rows, max((end - query.since) // width, 0))
    shape = BatchShape(1, count, cells, -(-cells // TILE), 0, rows)
    first_edge = origin - width // 2 if nearest else origin + (spec.snap == "end")
    record = _RECORD_START.pack(*shape[1:], first_edge) + template.record_end
    cost = max(cells * layout.cells_per_row + layout.cells_per_series, count * len(series.columns))
    return SingleSeriesJob(template, series.id, shape, cost, [record, b"", times, *series.values], end - rows * width)


def as_readings(series: SingleSeries, limits: Limits) -> Readings:
    """What the general JSON reader gives for the same body."""
    count = len(series.times)
    limits.check_table(count + 1, len(series.columns))
    values = [np.frombuffer(column, np.float64) for column in series.values]
    return Readings([series.id], series.columns, np.array([0, count]), series.times, values)


@lru_cache(maxsize=256)
def _template(query: Query, step: Step, columns: tuple[str, ...], limits: Limits) -> _Template | None:
    options = query.options
    if options.only or options.on_error == "skip" or step.unit >= MONTHS:
        return None
    if options.backtest or options.holidays or options.covariates:
        return None
    job = _job_of_one_reading(query.base or query, step, columns, limits)
    if job is None:
        return None
    layout = job.layout
    record = shared_fields(query)
    record["step"] = job.series["step"]
    record["season"] = job.series["season"]
    record["long_season"] = job.series["long_season"]
    most_cells = min(_MOST_CELLS, limits.max_series_cells, limits.max_cells) - layout.cells_per_series
    spec = replace(query.grid, is_seasonal=job.grid.spec.is_seasonal, horizon=job.grid.spec.horizon)
    is_auto = spec.step is None
    follows_clock = spec.follows_clock(*step)
    return _Template(
        layout=layout,
        spec=spec,
        width=step.length,
        phase=spec.phases(step.unit, step.length),
        follows_clock=follows_clock,
        reads_clock=spec.zone != "UTC" and (follows_clock or (is_auto and step.length >= SHORTEST_DAY)),
        finds_weekday=is_auto and step.unit == WEEKS and spec.is_unanchored,
        finds_jitter=is_auto and spec.snap is None,
        step_name=str(step),
        time_format=options.time_format,
        record_end=record.tobytes()[_RECORD_START.size :],
        most_cells=most_cells // layout.cells_per_row,
    )


@lru_cache(maxsize=256)
def _job_of_one_reading(query: Query, step: Step, columns: tuple[str, ...], limits: Limits) -> Job | None:
    spec = replace(query.grid, step=step, zone="UTC", start=None, end=None)
    one_reading = Readings([""], columns, np.array([0, 1]), np.array([0]), [])
    try:
        job = plan_job(one_reading, replace(query, grid=spec, base=query.base or query), limits, Faults())
    except EvenstepError:
        return None
    return job if job.layout.is_small and not job.layout.recipe.widths.calendar else None
