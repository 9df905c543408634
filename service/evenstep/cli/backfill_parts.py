"""A worker's share of `evenstep run`: the pipeline on one partition, written to files."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pandas as pd
import pyarrow.parquet as pq

from evenstep.backfill.gather import Partition, some_series
from evenstep.backfill.spilled import SpilledResult, spill
from evenstep.cli.sources import grid_query, returns_whole_grid
from evenstep.cli.summary import Summary
from evenstep.core.limits import NO_LIMITS, BatchPolicy
from evenstep.core.table import Result
from evenstep.errors import SetupError
from evenstep.formats.input_reply import InputColumns, at_input_dates, with_finer_times
from evenstep.formats.media import Media, encode
from evenstep.local.engine import LocalEngine
from evenstep.local.portable import PortableQuery
from evenstep.plan.job import Job, plan_job
from evenstep.plan.packing import cut_slices
from evenstep.plan.query import Query

_MOST_CELLS = 2**25


@dataclass(frozen=True, slots=True)
class Part:
    """A file that holds some series' results."""

    path: Path
    summary: Summary
    rows: int
    is_finer: bool = False
    """As `InputColumns.is_finer`."""
    spilled: SpilledResult | None = None
    """Set unless the file is Parquet."""


@dataclass(frozen=True, slots=True)
class PartWriter:
    """Runs the pipeline on a partition, and gives a frame of the parts that it wrote."""

    portable: PortableQuery
    scratch: Path
    as_parquet: bool
    is_finer: bool = False

    def __call__(self, partition: Partition) -> pd.DataFrame:
        if not self.scratch.is_dir():
            raise SetupError(f"a worker cannot see {self.scratch.parent}, which all must share", option="output")
        local, query = self.portable.open()
        readings = partition.readings
        if self.is_finer and readings.source:
            readings.source = with_finer_times(readings.source)
        job = plan_job(readings, query, NO_LIMITS, partition.faults)
        return frame_of_parts([self._write(local, query, each, partition) for each in _smaller_jobs(job, query)])

    def _write(self, local: LocalEngine, query: Query, job: Job, partition: Partition) -> Part:
        result = local.run(job)
        grid = result
        if not returns_whole_grid(query):
            grid = local.run(plan_job(job.readings, grid_query(query, self.portable.requested), NO_LIMITS, job.faults))
        summary = Summary.of(grid, result, query.options, job.readings.ignored)
        summary = summary.advising(job.empty_targets.advice() if job.empty_targets else None)
        summary.empty_files = partition.empty_tables
        del grid
        # Dask may run a task again while a worker that it took for lost is still writing.
        path = self.scratch / uuid4().hex
        if self.as_parquet:
            return _write_parquet(result, path, summary)
        spilled = spill(result, partition.first_rows, path)
        return Part(path, summary, int(spilled.counts.sum()), spilled=spilled)


def frame_of_parts(parts: list[Part]) -> pd.DataFrame:
    return pd.DataFrame({"part": pd.Series(parts, dtype=object)})


def _smaller_jobs(job: Job, query: Query) -> Iterator[Job]:
    """Partitions are sized by their readings, but a fine step or many features can make far more cells of those."""
    readings = job.readings
    costs = job.costs()
    if costs.sum() <= _MOST_CELLS:
        yield job
        return
    by_series = costs.reshape(len(readings.ids), -1).sum(axis=1)  # a back-test has a cost for each window
    for series, _ in cut_slices(by_series, BatchPolicy(len(by_series), _MOST_CELLS)):
        yield plan_job(some_series(readings, series), query, NO_LIMITS, job.faults)


def _write_parquet(result: Result, path: Path, summary: Summary) -> Part:
    with path.open("wb") as file:
        file.writelines(encode(result, Media.PARQUET, "iso"))
        file.flush()
        os.fsync(file.fileno())
    columns = InputColumns.of(at_input_dates(result))
    return Part(path, summary, pq.read_metadata(path).num_rows, is_finer=bool(columns and columns.is_finer))
