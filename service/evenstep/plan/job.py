"""One request, planned: each series' grid and cost, the batch that they make, and the result that their output is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from evenstep.core.arrays import Array, Ints, offsets_of
from evenstep.core.auto_step import find_steps
from evenstep.core.batch import NO_BOUND, SERIES, TILE, BatchShape, OutputBuffer
from evenstep.core.grid import Grid, plan_grid
from evenstep.core.instants import HOUR
from evenstep.core.limits import BatchPolicy, Limits
from evenstep.core.readings import Faults, Readings, SeriesSummary
from evenstep.core.table import Result, Table
from evenstep.core.zones import Clock
from evenstep.plan.cell_limits import check_cell_limits
from evenstep.plan.edges import edge_counts, edges_section
from evenstep.plan.event_table import event_table
from evenstep.plan.events import REACH
from evenstep.plan.layout import Layout
from evenstep.plan.packing import Packing, Section, cut_slices
from evenstep.plan.query import Query

_NO_MAX_GAP = 2**62
_MONDAY_HOURS_BEFORE_EPOCH = 72
_NO_EDGES = np.empty(0, np.int64)


@dataclass(slots=True)
class Job:
    """A request's readings with a grid for each series, within the limits and ready to be packed."""

    query: Query
    layout: Layout
    summary: SeriesSummary
    grid: Grid
    series: Array
    """SERIES records."""
    asked_rows: Ints
    """How many of each series' last rows the reply is about."""
    faults: Faults
    readings: Readings

    def costs(self) -> Ints:
        """Each series' work in cells. A series of many readings to few cells costs its readings."""
        cells = self.grid.cells * self.layout.cells_per_row + self.layout.cells_per_series
        return np.maximum(cells, self.summary.counts * len(self.summary.columns))

    def packing(self, policy: BatchPolicy) -> Packing:
        shapes = []
        costs = []
        for series, cost in cut_slices(self.costs(), policy):
            rows = self._reading_rows(series)
            shapes.append(BatchShape.of(self.series[series])._replace(readings=rows.stop - rows.start))
            costs.append(cost)
        return Packing.of(self.layout.key, self.layout.recipe.widths, shapes, costs)

    def sections(self, series: slice) -> list[Section]:
        rows = self._reading_rows(series)
        records = self.series[series]
        return [
            records.tobytes(),
            edges_section(self.grid, series, records["edges"], records["season"]) if self.grid.calendars else _NO_EDGES,
            *self._calendar_columns(series),
            np.ascontiguousarray(self.readings.times[rows], np.int64),
            *(np.ascontiguousarray(column[rows], np.float64) for column in self.readings.values),
        ]

    def free_readings(self) -> None:
        """Call once the job is packed. The result needs only the summary."""
        self.readings.times = np.empty(0, np.int64)
        self.readings.values = []

    def text_bytes(self) -> int:
        """The most that names add to a reply: a table repeats ids, and JSON repeats the columns' names."""
        ids = self.summary.ids
        return int(self.series["rows"].sum()) * max(map(len, ids), default=0) + len(ids) * self.layout.name_bytes

    def result(self, outputs: list[OutputBuffer]) -> Result:
        """From the outputs of the job's slices, in order."""
        pieces: list[Callable[[], Table]] = []
        series = slice(0, 0)
        for output in outputs:
            series = slice(series.stop, series.stop + output.series_stats.shape[1])
            self.fault_incomplete_windows(series, output.series_stats)
            pieces.append(partial(self._table, series, output))
        return Result(
            self.layout.dtypes,
            sum(output.numbers.shape[1] for output in outputs) * max(len(self.layout.watched), 1),
            pieces,
            self.faults.errors if self.faults.skip else None,
            source=self.readings.source,
        )

    def fault_incomplete_windows(self, series: slice, series_stats: Ints) -> None:
        if self.layout.reports_nulls:
            for index in np.flatnonzero(series_stats[-1]).tolist():
                at = series.start + index
                first_null = series_stats[-1, index]
                self.layout.fault_incomplete_window(self.faults, self.summary.ids[at], self.grid.cells[at], first_null)

    def first_rows(self, series: slice) -> Ints:
        """The cell at which each series' returned rows start."""
        return np.asarray(self.grid.cells[series] + self.grid.spec.horizon - self.series["rows"][series])

    def _reading_rows(self, series: slice) -> slice:
        return slice(self.readings.offsets.item(series.start), self.readings.offsets.item(series.stop))

    def _calendar_columns(self, series: slice) -> list[Section]:
        """Each cell's local hour and weekday, if the recipe has them."""
        if not self.layout.recipe.widths.calendar:
            return []
        cells = self.grid.cells[series]
        labels = self.grid.labels(series, np.zeros_like(cells), cells)
        hours = Clock.covering(self.grid.spec.zone, labels).to_local(labels) // HOUR + _MONDAY_HOURS_BEFORE_EPOCH
        days = hours // 24
        # NumPy divides by a constant several times as fast as it takes a remainder.
        return [(hours - 24 * days).astype(np.float64), (days - days // 7 * 7).astype(np.float64)]

    def _table(self, series: slice, output: OutputBuffer) -> Table:
        rows = self.series["rows"][series]
        times = self.grid.labels(series, self.first_rows(series), rows)
        ids = self.summary.ids[series]
        table = Table(ids, self.grid.step_names(series), offsets_of(rows), times, {})
        only = self.query.options.only
        if only == "events":
            table = event_table(table, output, self.layout.watched, self.asked_rows[series], self.layout.dtypes)
        else:
            table.columns = self.layout.columns(output)
        if only == "anomalies":
            table = table.where(self.layout.flagged_rows(output))
        if self.faults.errors:
            table = table.only(np.array([name not in self.faults.errors for name in table.ids]))
        return table


def plan_job(readings: Readings, query: Query, limits: Limits, faults: Faults) -> Job:
    """Series that are past a limit fail the request, or are left out if `faults` says to skip them."""
    while (job := plan_every_series(readings, query, limits, faults)) is None:
        readings = readings.without(faults)
    return job


def plan_every_series(readings: Readings, query: Query, limits: Limits, faults: Faults) -> Job | None:
    """None if any series has to be skipped, or if the readings are on a GPU and the plan needs their times."""
    query = query.in_zone(readings.zone)
    summary = readings.summary(with_gaps=query.grid.step is None)
    layout = query.layout(summary.columns)
    schema = layout.model_schema
    spec = query.grid
    if schema and schema.call.rows == "future":
        spec = replace(spec, is_seasonal=True, horizon=schema.call.length)
    elif schema and schema.reads_season:
        spec = replace(spec, is_seasonal=True)
    found = None
    if spec.step is None and (found := find_steps(readings, summary, spec)) is None:
        return None
    grid = plan_grid(summary, spec, found)
    if not check_cell_limits(summary, grid, layout, limits, faults):
        return None
    rows = _returned_rows(grid, layout, query)
    return Job(query, layout, summary, grid, _series_records(summary, grid, rows, query), rows, faults, readings)


def _series_records(summary: SeriesSummary, grid: Grid, rows: Ints, query: Query) -> Array:
    series = np.frombuffer(bytearray(_shared_bytes(query)) * len(summary.ids), SERIES)
    series["readings"] = summary.counts
    series["cells"] = grid.cells
    series["tiles"] = np.maximum((grid.cells + (TILE - 1)) // TILE, 1)
    if query.options.only == "events":  # a flag may only continue an event that began before the rows asked for
        rows = np.where(rows > 0, np.minimum(rows + REACH, grid.cells), 0)
    series["rows"] = rows
    series["first_edge"] = grid.first_edges()
    series["step"] = grid.widths
    if grid.spec.is_seasonal:
        series["season"] = query.options.season or grid.seasons()
    if grid.calendars:
        series["edges"] = edge_counts(grid, series["season"])
    return series


def shared_fields(query: Query) -> Array:
    """A SERIES record with the fields that are the same for every series."""
    options = query.options
    spec = query.grid
    late = spec.snap == "end"  # the edges are then 1 ns after the labels
    record = np.zeros(1, SERIES)
    record["max_gap"] = _NO_MAX_GAP if options.max_gap is None else options.max_gap
    record["start"] = NO_BOUND if spec.start is None else spec.start + late
    record["end"] = NO_BOUND if spec.end is None else spec.end + late
    if isinstance(options.threshold, float):  # thresholds by column are in the model's call
        record["threshold"] = options.threshold
    return record


@lru_cache(maxsize=256)
def _shared_bytes(query: Query) -> bytes:
    return bytes(shared_fields(query))


def _returned_rows(grid: Grid, layout: Layout, query: Query) -> Ints:
    call = layout.recipe.call
    rows = grid.cells
    if call and call.rows == "future":
        rows = np.full_like(rows, call.length)
    elif call and call.rows == "last":
        rows = np.minimum(rows, call.length)
    if query.options.tail:
        rows = np.minimum(rows, query.options.tail)
    if query.since is not None:
        rows = (grid.cells + grid.spec.horizon - grid.cells_before(query.since)).clip(0, rows)
    return rows
