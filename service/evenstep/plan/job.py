"""One request, planned: each series' grid and cost, the batch that they make, and the result that their output is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from evenstep.core.arrays import Array, Ints, offsets_of, ranges
from evenstep.core.auto_step import find_steps
from evenstep.core.batch import NO_BOUND, SERIES, BatchShape, OutputBuffer, tile_counts
from evenstep.core.grid import Grid, plan_grid
from evenstep.core.grid_spec import GridSpec, Steps
from evenstep.core.limits import BatchPolicy, Limits
from evenstep.core.readings import Faults, Readings, SeriesSummary
from evenstep.core.table import Result, Table
from evenstep.plan.backtest import CUTOFF, score_table
from evenstep.plan.calendar_columns import calendar_columns
from evenstep.plan.cell_limits import check_cell_limits
from evenstep.plan.covariates import check_horizons, covered_horizons, history_summary
from evenstep.plan.edges import edge_counts, edges_section
from evenstep.plan.empty_targets import EmptyTargets, find_empty_targets
from evenstep.plan.event_table import event_table
from evenstep.plan.events import REACH
from evenstep.plan.layout import Layout, lay_out
from evenstep.plan.packing import Packing, Section, cut_slices
from evenstep.plan.query import Query
from evenstep.plan.windows import Windows, plan_windows

_NO_MAX_GAP = 2**62
_ROWS_PER_PIECE = 2**18
_NO_EDGES = np.empty(0, np.int64)


@dataclass(slots=True)
class Job:
    """A request's readings with a grid for each series, within the limits and ready to be packed."""

    query: Query
    layout: Layout
    summary: SeriesSummary
    grid: Grid
    series: Array
    """SERIES records. Like `grid`, it has an item for each window if the job has `windows`."""
    asked_rows: Ints
    """How many of each series' last rows the reply is about."""
    faults: Faults
    readings: Readings
    windows: Windows | None = None
    empty_targets: EmptyTargets | None = None

    def costs(self) -> Ints:
        """Each series' work in cells. A series of many readings to few cells costs its readings."""
        cells = self.grid.cells * self.layout.cells_per_row + self.layout.cells_per_series
        readings: Ints = self.series["readings"]
        return np.maximum(cells, readings * len(self.summary.columns))

    def packing(self, policy: BatchPolicy) -> Packing:
        shapes = []
        costs = []
        for series, cost in cut_slices(self.costs(), policy):
            shape = BatchShape.of(self.series[series])
            shapes.append(shape if len(self.readings.times) else shape._replace(readings=0))  # or they are on a GPU
            costs.append(cost)
        return Packing.of(self.layout.key, self.layout.recipe.widths, shapes, costs)

    def sections(self, series: slice) -> list[Section]:
        rows = self._reading_rows(series)
        records = self.series[series]
        return [
            records.tobytes(),
            edges_section(self.grid, series, records["edges"], records["season"]) if self.grid.calendars else _NO_EDGES,
            *calendar_columns(self.grid, series, self.layout.recipe),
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
        if self.layout.recipe.backtest:
            return self._backtest_result(outputs)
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
                name = self.summary.ids[at // self.windows.per_series if self.windows else at]
                self.layout.fault_incomplete_window(self.faults, name, self.grid.cells[at], first_null)

    def first_rows(self, series: slice) -> Ints:
        """The cell at which each series' returned rows start."""
        return np.asarray(self.grid.cells[series] + self.grid.spec.horizon - self.series["rows"][series])

    def _reading_rows(self, series: slice) -> slice | Ints:
        if self.windows and self.layout.recipe.backtest:
            return ranges(self.windows.first_readings[series], self.windows.readings[series])
        return slice(self.readings.offsets.item(series.start), self.readings.offsets.item(series.stop))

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
        return self._without_faulty(table)

    def _without_faulty(self, table: Table) -> Table:
        if self.faults.errors:
            table = table.only(np.array([name not in self.faults.errors for name in table.ids]))
        return table

    def _backtest_result(self, outputs: list[OutputBuffer]) -> Result:
        """A slice may end between the windows of one series, so the outputs are joined and cut again."""
        assert self.windows is not None
        count = self.windows.per_series
        row_offsets = offsets_of(self.series["rows"])[::count]
        pieces: list[Callable[[], Table]] = []
        if outputs:
            self.fault_incomplete_windows(slice(0, None), np.hstack([output.series_stats for output in outputs]))
            numbers = np.hstack([output.numbers for output in outputs])
            for series, _ in cut_slices(np.diff(row_offsets), BatchPolicy(len(self.series), _ROWS_PER_PIECE)):
                rows = slice(row_offsets[series.start], row_offsets[series.stop])
                pieces.append(partial(self._backtest_table, series, numbers[:, rows]))
        row_count = len(self.summary.ids) if self.layout.scored else int(row_offsets[-1])
        errors = self.faults.errors if self.faults.skip else None
        return Result(self.layout.dtypes, row_count, pieces, errors, source=self.readings.source)

    def _backtest_table(self, series: slice, numbers: Array) -> Table:
        assert self.windows is not None
        count = self.windows.per_series
        windows = slice(count * series.start, count * series.stop)
        rows = self.series["rows"][windows]
        first_rows = self.first_rows(windows)
        times = self.grid.labels(windows, first_rows, rows)
        columns = self.layout.columns(OutputBuffer(None, numbers, None))
        if CUTOFF in self.layout.dtypes:
            columns[CUTOFF] = self.grid.labels(windows, first_rows - 1, np.ones_like(rows)).repeat(rows).view("M8[ns]")
        steps = self.grid.step_names(slice(windows.start, windows.stop, count))
        table = Table(self.summary.ids[series], steps, offsets_of(rows)[::count], times, columns)
        if self.query.since is not None or self.query.options.tail:
            kept = table.last_rows(self.query.options.tail, self.query.since)
            table = table.where(kept)
            numbers = numbers[:, kept]
        if self.layout.scored:
            table = score_table(table, numbers, self.layout.scored)
        table.columns = {name: table.columns[name] for name in self.layout.dtypes}
        return self._without_faulty(table)


def plan_job(readings: Readings, query: Query, limits: Limits, faults: Faults) -> Job:
    """Series that are past a limit fail the request, or are left out if `faults` says to skip them."""
    while (job := plan_every_series(readings, query, limits, faults)) is None:
        readings = readings.without(faults)
    schema = job.layout.model_schema
    if schema and schema.call.rows == "future":
        job.empty_targets = find_empty_targets(readings, query)
    return job


def plan_every_series(readings: Readings, query: Query, limits: Limits, faults: Faults) -> Job | None:
    """None if any series has to be skipped, or if the readings are on a GPU and the plan needs their times."""
    query = query.in_zone(readings.zone)
    summary = readings.summary(with_gaps=query.grid.step is None)
    layout = query.layout(summary.columns)
    spec = grid_spec(query, layout)
    found = None
    if spec.step is None and (found := find_steps(readings, summary, spec)) is None:
        return None
    if layout.recipe.looks_ahead:
        return _plan_in_windows(readings, summary, query, layout, spec, found, limits, faults)
    grid = plan_grid(summary, spec, found)
    if not check_cell_limits(summary, grid, layout, limits, faults):
        return None
    rows = _returned_rows(grid, query, _model_rows(grid, layout))
    return Job(query, layout, summary, grid, series_records(summary, grid, rows, query), rows, faults, readings)


def grid_spec(query: Query, layout: Layout) -> GridSpec:
    """The query's, with what its model needs of the grid."""
    schema = layout.model_schema
    if schema and schema.call.rows == "future":
        return replace(query.grid, is_seasonal=True, horizon=schema.call.length)
    return replace(query.grid, is_seasonal=True) if schema and schema.reads_season else query.grid


def _plan_in_windows(
    readings: Readings,
    summary: SeriesSummary,
    query: Query,
    layout: Layout,
    spec: GridSpec,
    steps: Steps | None,
    limits: Limits,
    faults: Faults,
) -> Job | None:
    if len(readings.times) < summary.counts.sum():  # they are on a GPU
        return None
    options = query.options
    skipped = len(faults.errors)
    history = history_summary(readings, summary, layout) if layout.future_columns else summary
    horizons = np.full(len(summary.ids), spec.horizon)
    if not spec.horizon:
        horizons = covered_horizons(readings, history, spec, steps, layout, options, faults)
        spec = replace(spec, horizon=int(horizons.max(initial=1)))
        layout = lay_out(query.pipeline, options.model_copy(update={"horizon": spec.horizon}), summary.columns)
    grid = plan_grid(history, spec, steps)
    if len(faults.errors) > skipped or not check_cell_limits(history, grid, layout, limits, faults):
        return None
    windows = plan_windows(readings, grid, horizons, layout, options, limits, faults)
    if windows and layout.future_columns:
        check_horizons(readings, windows, layout, options, faults)
    if windows is None or len(faults.errors) > skipped:
        return None

    rows = windows.horizons if options.backtest else _returned_rows(windows.grid, query, windows.horizons)
    series = series_records(replace(summary, counts=windows.readings), windows.grid, rows, query)
    series["horizon"] = windows.horizons
    series["history_readings"] = windows.history_readings
    series["history_end"] = windows.history_ends
    return Job(query, layout, summary, windows.grid, series, rows, faults, readings, windows)


def series_records(summary: SeriesSummary, grid: Grid, rows: Ints, query: Query) -> Array:
    series = np.frombuffer(bytearray(_shared_bytes(query)) * len(grid.cells), SERIES)
    series["readings"] = summary.counts
    series["cells"] = grid.cells
    series["tiles"] = tile_counts(grid.cells)
    if query.options.only == "events":  # a flag may only continue an event that began before the rows asked for
        rows = np.where(rows > 0, np.minimum(rows + REACH, grid.cells), 0)
    series["rows"] = rows
    series["first_edge"] = grid.first_edges()
    series["step"] = grid.widths
    if grid.spec.is_seasonal and query.options.season is None:
        seasons = series["season"] = grid.seasons()
        if query.options.threshold is None:  # a detector has one season
            series["long_season"] = grid.long_seasons(seasons)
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
    record["horizon"] = options.horizon or 0
    seasons = options.season or ()
    if options.threshold is not None:  # a detector has one season, and the longer holds the shorter's cycle too
        seasons = seasons[-1:]
    record["season"], record["long_season"] = (*seasons, 0, 0)[:2]
    if isinstance(options.threshold, float):  # thresholds by column are in the model's call
        record["threshold"] = options.threshold
    return record


@lru_cache(maxsize=256)
def _shared_bytes(query: Query) -> bytes:
    return bytes(shared_fields(query))


def _model_rows(grid: Grid, layout: Layout) -> Ints:
    call = layout.recipe.call
    if call is None or call.rows == "grid":
        return grid.cells
    return np.full_like(grid.cells, call.length) if call.rows == "future" else np.minimum(grid.cells, call.length)


def _returned_rows(grid: Grid, query: Query, rows: Ints) -> Ints:
    if query.options.tail:
        rows = np.minimum(rows, query.options.tail)
    if query.since is not None:
        rows = (grid.cells + grid.spec.horizon - grid.cells_before(query.since)).clip(0, rows)
    return rows
