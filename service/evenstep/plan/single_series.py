"""The shortcut for one small, clean series from JSON to JSON, where NumPy's fixed costs would be most of the work.

It packs the same batch as a `Job` and writes the same reply, in Python's own integers. All that does not depend on
the readings is taken from a real `Job`, planned once for each query and step. It decides nothing else: wherever a
limit is near or an option needs more, it gives None, and the request takes the general path.
"""

import struct
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

import numpy as np

from evenstep.core.batch import SERIES, TILE, BatchShape, OutputBuffer
from evenstep.core.cadence import single_series_step
from evenstep.core.grid import even_cells
from evenstep.core.instants import LATEST
from evenstep.core.limits import Limits
from evenstep.core.readings import Faults, SeriesSummary
from evenstep.core.steps import Step
from evenstep.errors import EvenstepError
from evenstep.formats.json_reply import even_timestamps, write_single_series
from evenstep.formats.single_series import read_single_series
from evenstep.plan.job import Job, plan_summary
from evenstep.plan.query import Query

_MOST_CELLS, _MOST_NAME_LENGTH = 2**14, 1024
_RECORD = struct.Struct("5q40xq")  # a SERIES record, up to what the template fixes
assert SERIES.fields is not None
assert SERIES.fields["step"][1] == _RECORD.size


@dataclass(frozen=True, slots=True)
class _Template:
    job: Job
    width: int
    step_name: str
    record_end: bytes
    most_cells: int


@lru_cache(maxsize=256)
def _template(query: Query, step: Step, columns: tuple[str, ...], limits: Limits) -> _Template | None:
    spec, one = replace(query.grid, step=step), np.ones(1, np.int64)
    time = one * ((spec.end or 1) - 1 if spec.start is None else spec.start)
    try:
        job = plan_summary(
            SeriesSummary([""], columns, one, time, time, None), replace(query, grid=spec), limits, Faults()
        )
    except EvenstepError:
        return None
    if job is None or len(job.grid.calendar) or job.layout.recipe.widths.calendar:
        return None
    budget = min(_MOST_CELLS, limits.max_series_cells, limits.max_cells) - job.layout.cells_per_series
    record_end = job.series.tobytes()[_RECORD.size :]
    return _Template(job, job.grid.widths.item(), str(step), record_end, budget // job.layout.cells_per_row)


@dataclass(slots=True)
class SingleSeriesJob:
    template: _Template
    id: str
    key: bytes
    shape: BatchShape
    cost: int
    strips: list[bytes]
    """Of its packed batch."""
    first_label: int
    """Of the rows that are returned."""

    @property
    def size(self) -> int:
        return sum(map(len, self.strips)) + 8 * self.cost

    def reply(self, frame: OutputBuffer) -> bytes | None:
        """None if the model could not take the series. The general path will say why."""
        template = self.template
        layout, time_format = template.job.layout, template.job.query.options.time_format
        if layout.output_schema and layout.output_schema.reports_nulls and frame.series_stats[-1, 0]:
            return None
        columns = {
            name: (frame.flags if dtype is np.bool_ else frame.numbers)[row]
            for name, (dtype, row) in layout.outputs.items()
        }
        times = even_timestamps(self.first_label, template.width, self.shape.rows, time_format)
        return write_single_series(self.id, template.step_name, times, columns)


def pack_together(jobs: list[SingleSeriesJob]) -> bytearray:
    """One packed batch of jobs that have the same key."""
    return bytearray().join(chain.from_iterable(zip(*[job.strips for job in jobs], strict=True)))


def part_frame(packed: bytearray, jobs: list[SingleSeriesJob]) -> list[OutputBuffer]:
    """Each job's view of the frame that their batch gave."""
    shape, widths = BatchShape.total([job.shape for job in jobs]), jobs[0].template.job.layout.recipe.widths
    whole, frames, rows = OutputBuffer.over(packed, shape, widths), [], slice(0, 0)
    for index, job in enumerate(jobs):
        rows = slice(rows.stop, rows.stop + job.shape.rows)
        frames.append(
            OutputBuffer(whole.series_stats[:, index : index + 1], whole.numbers[:, rows], whole.flags[:, rows])
        )
    return frames


def plan_single_series(body: bytes, query: Query, limits: Limits) -> SingleSeriesJob | None:
    options = query.options
    if options.value_columns or options.only or options.since or options.on_error == "skip":
        return None
    series = read_single_series(body, options)
    if series is None or sum(map(len, series.columns)) > _MOST_NAME_LENGTH:  # clients choose names, and they are kept
        return None
    times, count = series.times, len(series.times)
    step = query.grid.step or single_series_step(times)
    template = step and _template(query, step, series.columns, limits)
    if not step or not template or 8 * (count + 1) * len(series.columns) > limits.max_body_bytes:
        return None

    spec, layout, width = template.job.grid.spec, template.job.layout, template.width
    first = times.item(0) if spec.start is None else spec.start
    last = times.item(-1) if spec.end is None else spec.end - 1
    first_cell, last_cell, origin = even_cells(first, last, step.unit, width, spec)
    cells = last_cell - first_cell + 1
    end = origin + (cells + spec.horizon) * width
    if not 0 < cells <= template.most_cells or end + width > LATEST:
        return None

    call = layout.recipe.call
    rows = spec.horizon or (cells if call is None or call.rows == "grid" else min(cells, call.length))
    rows = min(rows, options.tail or rows)
    shape = BatchShape(1, count, cells, -(-cells // TILE), 0, rows)
    record = _RECORD.pack(*shape[1:], origin - width // 2 if spec.nearest else origin)
    strips = [record + template.record_end, times.tobytes(), *series.values]
    cost = max(cells * layout.cells_per_row + layout.cells_per_series, count * len(series.columns))
    return SingleSeriesJob(template, series.id, layout.key, shape, cost, strips, end - rows * width)
