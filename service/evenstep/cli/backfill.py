"""`evenstep run` on several files, for a folder of Parquet, or on a cluster."""

import contextlib
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd

from evenstep.backfill.files import InputFile, InputFiles, find_files
from evenstep.backfill.outputs import check_folder, publish, refuse_overlap, scratch_folder
from evenstep.backfill.schedulers import Scheduler, open_scheduler
from evenstep.backfill.settings import IncompleteSampleError, Settings
from evenstep.backfill.shuffle import map_series
from evenstep.backfill.spilled import merge
from evenstep.backfill.tables import InputTable
from evenstep.cli.arguments import RunArguments
from evenstep.cli.backfill_parts import Part, PartWriter, frame_of_parts
from evenstep.cli.progress import Progress
from evenstep.cli.sinks import write_result
from evenstep.cli.summary import Summary
from evenstep.core.limits import NO_LIMITS
from evenstep.core.options import Options
from evenstep.core.readings import Faults
from evenstep.local.portable import PortableQuery
from evenstep.local.transform import forecast_model
from evenstep.plan.job import plan_job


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
            writer = PartWriter(portable, scratch, as_parquet=arguments.writes_folder())
            parts = _compute_until_settled(inputs, settings, scheduler, progress, writer)
            if output and arguments.writes_folder():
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


def _compute_until_settled(
    inputs: InputFiles, settings: Settings, scheduler: Scheduler, progress: Progress, writer: PartWriter
) -> list[Part]:
    """In two rare cases, only all the rows show what the result's columns are. The work then starts again."""
    more_rows: list[InputTable] = []
    while True:
        try:
            parts = _compute(inputs, settings, scheduler, progress, writer)
        except IncompleteSampleError as error:
            more_rows.append(error.rows)
            settings = inputs.settle(settings.options, more_rows)
            continue
        if writer.is_finer or len({part.is_finer for part in parts if part.rows}) < 2:
            return parts
        writer = replace(writer, is_finer=True)  # a folder's files need one schema


def _compute(
    inputs: InputFiles, settings: Settings, scheduler: Scheduler, progress: Progress, writer: PartWriter
) -> list[Part]:
    groups, partitions = inputs.partitions(scheduler.threads)
    # Dask would turn a column of objects into text.
    with dask.config.set({"dataframe.convert-string": False}):
        files = dd.from_map(_holding, groups, meta=_holding([]).iloc[:0], enforce_metadata=False)
        parts = map_series(
            files,
            partial(_read, options=settings.options),
            writer,
            settings,
            partitions=partitions if settings.roles.ids else 1,
            meta=frame_of_parts([]),
            names_files=True,
            shuffle_method=scheduler.shuffle_method,
            piece_folder=scheduler.piece_folder,
        )
        progress.stage("computing", unit=" tasks")
        return [part for frame in scheduler.compute(parts, progress.reach) for part in frame["part"]]


def _holding(files: list[InputFile]) -> pd.DataFrame:
    return pd.DataFrame({"file": pd.Series(files, dtype=object)})


def _read(files: Any, _number: int, options: Options) -> list[InputTable]:
    return [file.read(options) for file in files["file"]]
