"""`evenstep run` on several files, for a folder of Parquet, or on a cluster."""

import contextlib
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow.parquet as pq

from evenstep.backfill.files import PARTITION_FIELDS, InputFile, InputFiles, find_files
from evenstep.backfill.gather import Partition
from evenstep.backfill.outputs import check_folder, publish, refuse_overlap, scratch_folder
from evenstep.backfill.schedulers import Scheduler, open_scheduler
from evenstep.backfill.settings import Settings
from evenstep.backfill.shuffle import map_series
from evenstep.backfill.spilled import SpilledResult, merge, spill
from evenstep.backfill.tables import InputTable
from evenstep.cli.arguments import RunArguments
from evenstep.cli.progress import Progress
from evenstep.cli.sinks import write_result
from evenstep.cli.sources import grid_query, returns_whole_grid
from evenstep.cli.summary import Summary
from evenstep.core.limits import NO_LIMITS
from evenstep.core.options import Options
from evenstep.core.readings import Faults
from evenstep.core.table import Result
from evenstep.errors import SetupError
from evenstep.formats.input_reply import InputColumns, at_input_dates, with_finer_times
from evenstep.formats.media import Media, encode
from evenstep.local.portable import PortableQuery
from evenstep.local.transform import forecast_model
from evenstep.plan.job import plan_job

_FEWEST_FIELDS = 2**19
_PARTITIONS_A_THREAD = 2


def backfill(arguments: RunArguments) -> Summary:
    model = True if arguments.model is None else forecast_model(arguments.model, arguments.pipeline)
    portable, query = PortableQuery.of(arguments.pipeline, arguments.config, model, arguments.device, arguments.options)
    with _interrupted_by_sigterm(), Progress() as progress:
        progress.stage("sampling")
        inputs = find_files(arguments.files, arguments.charset)
        output = Path(arguments.output) if arguments.output else None
        if output:
            refuse_overlap(output, (file.path for file in inputs.files), inputs.folders)
        if output and arguments.writes_folder():
            check_folder(output)
        settings = inputs.settle(query.options)
        plan_job(settings.no_series, query, NO_LIMITS, Faults())  # refuses what the columns alone rule out

        with open_scheduler(arguments.scheduler) as scheduler, _scratch(output) as scratch:
            compute = partial(_compute, inputs, settings, scheduler, progress)
            run = _Run(portable, scratch, as_parquet=arguments.writes_folder())
            parts = compute(run)
            if output and arguments.writes_folder():
                if len({part.is_finer for part in parts if part.rows}) > 1:  # a folder's files need one schema
                    parts = compute(replace(run, is_finer=True))
                progress.stage("writing")
                publish([part.path for part in parts if part.rows] or [parts[0].path], scratch, output)
            else:
                result = merge([part.spilled for part in parts if part.spilled])
                write_result(result, output, query.options.time_format, progress)
    summary = reduce(Summary.merged, (part.summary for part in parts))
    return replace(summary, files=len({file.path for file in inputs.files}), passed_over=inputs.passed_over)


@contextlib.contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """So that a job that is cancelled removes its temporary files."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


@contextlib.contextmanager
def _scratch(output: Path | None) -> Iterator[Path]:
    if output:
        with scratch_folder(output) as folder:
            yield folder
    else:
        with tempfile.TemporaryDirectory(prefix="evenstep-") as name:
            yield Path(name)


@dataclass(frozen=True, slots=True)
class _Part:
    """What a worker wrote for one partition."""

    path: Path
    summary: Summary
    rows: int
    is_finer: bool = False
    """As `InputColumns.is_finer`."""
    spilled: SpilledResult | None = None


@dataclass(frozen=True, slots=True)
class _Run:
    """Runs the pipeline on one partition and writes its result, on a worker."""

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
        result = local.run(plan_job(readings, query, NO_LIMITS, partition.faults))
        grid = result
        if not returns_whole_grid(query):
            whole = grid_query(query, self.portable.requested)
            grid = local.run(plan_job(readings.without(partition.faults), whole, NO_LIMITS, partition.faults))
        summary = Summary.of(grid, result, readings.ignored, are_events=query.options.only == "events")
        del grid
        # Dask may run a task again while a worker that it took for lost is still writing.
        path = self.scratch / uuid4().hex
        if self.as_parquet:
            part = _write_parquet(result, path, summary)
        else:
            spilled = spill(result, partition.first_rows, path)
            part = _Part(path, summary, int(spilled.counts.sum()), spilled=spilled)
        return pd.DataFrame({"part": pd.Series([part], dtype=object)})


def _write_parquet(result: Result, path: Path, summary: Summary) -> _Part:
    with path.open("wb") as file:
        file.writelines(encode(result, Media.PARQUET, "iso"))
    columns = InputColumns.of(at_input_dates(result))
    return _Part(path, summary, pq.read_metadata(path).num_rows, is_finer=bool(columns and columns.is_finer))


def _compute(
    inputs: InputFiles, settings: Settings, scheduler: Scheduler, progress: Progress, run: _Run
) -> list[_Part]:
    fields = sum(file.fields for file in inputs.files)
    size = min(PARTITION_FIELDS, max(fields // (_PARTITIONS_A_THREAD * scheduler.threads), _FEWEST_FIELDS))
    groups = inputs.partitions(size)
    # Dask would turn a column of objects into text.
    with dask.config.set({"dataframe.convert-string": False}):
        files = dd.from_map(_holding, groups, meta=_holding([]).iloc[:0], enforce_metadata=False)
        parts = map_series(
            files,
            partial(_read, options=settings.options),
            run,
            settings,
            partitions=max(-(-fields // size), 1) if settings.roles.ids else 1,
            meta=pd.DataFrame({"part": pd.Series([], dtype=object)}),
            names_files=True,
        )
        progress.stage("computing", unit=" tasks")
        return [frame["part"].iloc[0] for frame in scheduler.compute(parts, progress.reach)]


def _holding(files: list[InputFile]) -> pd.DataFrame:
    return pd.DataFrame({"file": pd.Series(files, dtype=object)})


def _read(files: Any, options: Options) -> list[InputTable]:
    return [file.read(options) for file in files["file"]]
