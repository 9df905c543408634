"""One request, planned: what its series cost, how they are packed, and how frames become its result."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evenstep.core.arrays import Array, Ints, offsets_of
from evenstep.core.batch import SERIES, TILE, Batch, BatchShape, OutputBuffer
from evenstep.core.grid import Grid, plan_grid
from evenstep.core.instants import HOUR, LAST_YEAR, rfc3339
from evenstep.core.limits import SPARSE_GRID_ROWS, SPARSE_ROWS_PER_READING, Limits
from evenstep.core.readings import Faults, Readings, SeriesSummary
from evenstep.core.table import Result, Table
from evenstep.core.zones import Clock
from evenstep.errors import InvalidInputError, quote
from evenstep.plan.layout import Layout
from evenstep.plan.query import Query

_NO_MAX_GAP = 2**62
_MONDAY_HOURS_BEFORE_EPOCH = 72


@dataclass(slots=True)
class Job:
    query: Query
    layout: Layout
    summary: SeriesSummary
    grid: Grid
    series: Array
    """SERIES records."""
    faults: Faults
    readings: Readings | None
    """None while the readings are on a GPU."""

    def costs(self) -> Ints:
        """Each series' work in cells. A series of many readings to few cells costs its readings."""
        cells = self.grid.cells * self.layout.cells_per_row + self.layout.cells_per_series
        return np.maximum(cells, self.summary.counts * len(self.summary.columns))

    def shape(self, part: slice) -> BatchShape:
        return BatchShape.of(self.series[part])

    def pack(self, part: slice, batch: Batch) -> None:
        batch.describe(self.series[part])
        if self.readings:
            rows = slice(self.readings.offsets[part.start], self.readings.offsets[part.stop])
            batch.times[:] = self.readings.times[rows]
            for index, column in enumerate(self.readings.values):
                batch.values[index] = column[rows]
        if batch.edges.size:
            batch.edges[:] = self.grid.listed_edges(part)
        if batch.calendar.size:
            cells = self.grid.cells[part]
            labels = self.grid.labels(part, np.zeros_like(cells), cells)
            hours = Clock.covering(self.grid.spec.zone, labels).to_local(labels) // HOUR + _MONDAY_HOURS_BEFORE_EPOCH
            days = hours // 24
            batch.calendar[0], batch.calendar[1] = hours - 24 * days, days - days // 7 * 7

    def result(self, parts: list[slice], frames: list[OutputBuffer]) -> Result:
        for part, frame in zip(parts, frames, strict=True):
            self.report_nulls(part, frame.series_stats)
        return Result(
            {name: output.dtype for name, output in self.layout.outputs.items()},
            sum(frame.numbers.shape[1] for frame in frames),
            [partial(self._table, part, frame) for part, frame in zip(parts, frames, strict=True)],
            self.faults.errors if self.faults.skip else None,
        )

    def report_nulls(self, part: slice, series_stats: Ints) -> None:
        output_schema = self.layout.output_schema
        for index in np.flatnonzero(series_stats[-1]) if output_schema and output_schema.reports_nulls else ():
            assert output_schema is not None
            inputs, series = output_schema.call.inputs, part.start + index
            window, cells = output_schema.cells_per_series // len(inputs), self.grid.cells[series]
            column = quote(self.layout.grid_columns[inputs[series_stats[-1, index] - 1]])
            cause = f"it has only {cells}" if cells < window else f"column {column} is null in some"
            self.faults.add(self.summary.ids[series], f"the model needs the last {window} cells, but {cause}")

    def first_rows(self, part: slice) -> Ints:
        """The cell at which each series' returned rows start."""
        return np.asarray(self.grid.cells[part] + self.grid.spec.horizon - self.series["rows"][part])

    def _table(self, part: slice, frame: OutputBuffer) -> Table:
        rows = self.series["rows"][part]
        columns = {
            name: frame.flags[row] if dtype is np.bool_ else frame.numbers[row].astype(dtype, copy=False)
            for name, (dtype, row) in self.layout.outputs.items()
        }
        times = self.grid.labels(part, self.first_rows(part), rows)
        table = Table(self.summary.ids[part], self.grid.step_names(part), offsets_of(rows), times, columns)
        if self.query.options.only:
            table = table.where(frame.flags[self.layout.recipe.value_count :].any(axis=0))
        if self.faults.errors:
            table = table.only(np.array([name not in self.faults.errors for name in table.ids]))
        return table


def plan_job(readings: Readings, query: Query, limits: Limits, faults: Faults) -> Job:
    while True:
        job = plan_summary(readings.summary(with_gaps=query.grid.step is None), query, limits, faults)
        if job:
            job.readings = readings
            return job
        readings = readings.without(faults)


def plan_summary(summary: SeriesSummary, query: Query, limits: Limits, faults: Faults) -> Job | None:
    """None if some series were faulted: plan again without them."""
    layout, options = query.layout(summary.columns), query.options
    call = layout.recipe.call
    future = call is not None and call.rows == "future"
    grid = plan_grid(summary, replace(query.grid, horizon=call.length) if call and future else query.grid)
    if not _check_limits(summary, grid, layout, limits, faults):
        return None

    rows = grid.cells
    if call and call.rows != "grid":
        rows = np.full_like(rows, call.length) if future else np.minimum(rows, call.length)
    if options.tail:
        rows = np.minimum(rows, options.tail)
    if query.since is not None:
        rows = (grid.cells + grid.spec.horizon - grid.cells_before(query.since)).clip(0, rows)

    series = np.zeros(len(summary.ids), SERIES)
    series["readings"], series["cells"], series["rows"] = summary.counts, grid.cells, rows
    series["tiles"] = np.maximum((grid.cells + (TILE - 1)) // TILE, 1)
    series["first_edge"], series["step"] = grid.first_edges(), grid.widths
    series["max_gap"] = _NO_MAX_GAP if options.max_gap is None else options.max_gap
    if len(grid.calendar):
        series["edges"] = grid.edge_counts()
    if options.threshold is not None:
        series["threshold"] = options.threshold
    if future:
        series["season"] = options.season or grid.seasons()
    return Job(query, layout, summary, grid, series, faults, None)


def _check_limits(summary: SeriesSummary, grid: Grid, layout: Layout, limits: Limits, faults: Faults) -> bool:
    spec, cells, faulted = grid.spec, grid.cells, len(faults.errors)

    def span(series: slice) -> str:
        first = summary.first[series].min() if spec.start is None else spec.start
        last = summary.last[series].max() if spec.end is None else spec.end
        return f"from {rfc3339(first)} to {rfc3339(last)}"

    def refuse(bad: Array, cause: str) -> None:
        for index in bad.nonzero()[0].tolist():
            one = slice(index, index + 1)
            size = f"{cells[index]:,} rows {span(one)} at step {grid.step_names(one)[0]}"
            faults.add(summary.ids[index], cause.format(size=size, readings=summary.counts[index]))

    advice = "look for a stray time, or set a longer step or start and end"
    if (spec.start is None or spec.end is None) and np.count_nonzero(summary.counts) < len(cells):
        refuse(summary.counts == 0, "it has no readings")
    most_rows = (limits.max_series_cells - layout.cells_per_series) // layout.cells_per_row
    rows = int(np.add.reduce(cells, dtype=float))  # as a float, a stray time's rows cannot wrap around
    if rows > min(most_rows, SPARSE_GRID_ROWS):
        sparse = cells > np.maximum(SPARSE_GRID_ROWS, SPARSE_ROWS_PER_READING * summary.counts)
        refuse(sparse, "its {readings:,} readings would become {size}; " + advice)
        width = f"{layout.cells_per_row} column{'s' * (layout.cells_per_row > 1)}"
        refuse(cells > most_rows, f"{{size}}, in {width}, pass the limit of {limits.max_series_cells:,} cells a series")
    if spec.horizon:
        refuse(grid.overruns(), f"its future cells would lie past the year {LAST_YEAR}")
    if len(faults.errors) > faulted:
        return False

    total = rows * layout.cells_per_row + len(cells) * layout.cells_per_series
    if total > limits.max_cells:
        raise InvalidInputError(
            f"the request's {total:,} cells ({rows:,} rows {span(slice(None))}) pass the limit of "
            f"{limits.max_cells:,}; send fewer series at a time"
        )
    if rows > SPARSE_GRID_ROWS and rows > SPARSE_ROWS_PER_READING * (readings := int(summary.counts.sum())):
        longest = int(cells.argmax())
        raise InvalidInputError(
            f"the request's {readings:,} readings would become {rows:,} rows, most in series "
            f"{quote(summary.ids[longest])}, {span(slice(longest, longest + 1))}; {advice}"
        )
    return True
