"""`transform` for a Dask frame: a lazy frame, each of whose partitions has whole series."""

import contextlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pyarrow as pa
from dask.dataframe.utils import clear_known_categories, has_known_categories

from evenstep.backfill.gather import Partition
from evenstep.backfill.settings import SAMPLE_FIELDS, Settings, settle
from evenstep.backfill.shuffle import map_series
from evenstep.backfill.tables import InputTable
from evenstep.core.instants import UNITS
from evenstep.core.limits import NO_LIMITS
from evenstep.core.names import fold
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import EvenstepError, InvalidInputError, SkippedSeriesWarning, quote
from evenstep.formats.arrow_reply import to_arrow
from evenstep.formats.body_table import BodyTable
from evenstep.formats.column_names import ID_NAMES, TIME_NAMES, names_a_key, names_a_subject, time_part
from evenstep.formats.columns import is_number
from evenstep.formats.dataframes import as_table, frame_columns, frame_like
from evenstep.formats.input_reply import InputColumns, at_input_dates, with_finer_times
from evenstep.formats.roles import Roles
from evenstep.local.portable import PortableQuery
from evenstep.plan.job import plan_job
from evenstep.plan.query import Query

_FEWEST_SAMPLED_ROWS = 100


def transform_lazily(frame: Any, portable: PortableQuery, query: Query) -> Any:
    options = query.options
    like = _with_open_categories(frame._meta)
    settings = _settle_by_types(like, options)
    is_finer = False
    if settings is None:
        sample, is_whole = _sample(frame, options)
        settings, readings = settle(sample, options, is_whole=is_whole)
        is_finer = (is_whole or bool(options.step or options.origin)) and _needs_finer_times(readings, query)
    run = _Run(portable, like, is_finer)
    job = plan_job(run.with_time_columns(settings.no_series), query, NO_LIMITS, Faults(options.on_error == "skip"))
    meta = run.as_frame(to_arrow(job.result([])), job.readings)
    read = partial(_read, options=options)
    return map_series(frame, read, run, settings, partitions=frame.npartitions, meta=meta, names_files=False)


def _read(partition: Any, number: int | None, options: Options) -> list[InputTable]:
    name = "the frame's metadata" if number is None else f"partition {number}"
    return [InputTable.of_body(name, BodyTable(frame_columns(partition)), options)]


def _with_open_categories(meta: Any) -> Any:
    """The empty frame as a table, without Dask's placeholder for categories that it does not know."""
    table = as_table(meta).copy()
    for name in table.columns:
        if table[name].dtype == "category" and not has_known_categories(table[name]):
            table[name] = table[name].cat.set_categories(table[name].cat.categories[:0])
    return table


def _settle_by_types(like: Any, options: Options) -> Settings | None:
    """None unless the columns' names and types leave no doubt about their roles, or about the result's types."""
    (empty,) = _read(like, None, options)
    try:
        settings, _ = settle([empty], options, is_whole=False)
    except InvalidInputError:
        return None
    types = settings.header.types
    if not _are_certain(settings.roles, types, options) or not _holds_every_time(settings.roles, types, options):
        return None
    # An empty column of objects has no type to agree with.
    unknown = {name: pa.null() for name in like.columns if like[name].dtype == object and name in types}
    return replace(settings, header=settings.header._replace(types=types | unknown))


def _are_certain(roles: Roles, types: dict[str, pa.DataType], options: Options) -> bool:
    """Text may turn out to hold numbers, states or times, and a column of hours may complete a date."""
    time = roles.time[0]
    if not options.time_column:
        has_hours = any(time_part(name) in ("hour", "hour_ending") for name in types)
        if has_hours or not (fold(time) in TIME_NAMES or pa.types.is_timestamp(types[time])):
            return False
    has_id = options.id_column is not None or any(fold(name) in ID_NAMES for name in roles.ids)
    if has_id and options.value_columns:
        return True
    if not has_id and not all(names_a_key(name) or names_a_subject(name) for name in roles.ids):
        return False
    others = types.keys() - {*roles.time, *roles.ids, *(roles.values if options.value_columns else ())}
    return all(is_number(types[name]) or pa.types.is_boolean(types[name]) for name in others)


def _holds_every_time(roles: Roles, types: dict[str, pa.DataType], options: Options) -> bool:
    """Whether the result's time column is sure to hold the grid's times."""
    if options.schema != "input":
        return True
    kind = types[roles.time[0]]
    if len(roles.time) > 1 or not pa.types.is_timestamp(kind):
        return False
    return options.step is None or options.step.length % UNITS[kind.unit] == 0


def _sample(frame: Any, options: Options) -> tuple[list[InputTable], bool]:
    """The first rows of three partitions, or of all if those are small. Also whether these are all the rows."""
    partitions = frame.to_delayed()
    count = len(partitions)
    most_rows = SAMPLE_FIELDS // max(as_table(frame._meta).shape[1], 1)
    chosen = sorted({0, count // 2, count - 1})
    rows = most_rows // len(chosen)
    heads = dask.compute(*(dask.delayed(_head)(partitions[number], rows) for number in chosen))
    if len(chosen) < count and sum(length for _, length in heads) * count <= most_rows * len(chosen):
        chosen = list(range(count))
        rows = max(4 * most_rows // count, _FEWEST_SAMPLED_ROWS)
        heads = dask.compute(*(dask.delayed(_head)(partition, rows) for partition in partitions))
    tables = [_read(head, at, options)[0] for at, (head, _) in zip(chosen, heads, strict=True)]
    return tables, len(chosen) == count and all(length <= rows for _, length in heads)


def _head(partition: Any, rows: int) -> tuple[Any, int]:
    return partition.iloc[:rows].copy(), len(partition)


def _needs_finer_times(sample: Readings, query: Query) -> bool:
    """For `schema=input`: whether the input's time columns cannot hold the grid's times, as dates cannot hold hours."""
    if sample.source is None:
        return False
    with contextlib.suppress(InvalidInputError):  # parts of series may be refused where whole ones are not
        job = plan_job(sample, query, NO_LIMITS, Faults(skip=True))
        every_series = slice(0, len(job.series))
        labels = job.grid.labels(every_series, job.first_rows(every_series), job.series["rows"])
        return InputColumns(sample.source, [np.unique(labels)]).is_finer
    return False


@dataclass(frozen=True, slots=True)
class _Run:
    """Runs the pipeline on one partition, on a worker."""

    portable: PortableQuery
    like: Any
    """The input, with no rows."""
    is_finer: bool

    def __call__(self, partition: Partition) -> Any:
        local, query = self.portable.open()
        readings = self.with_time_columns(partition.readings)
        result = local.run(plan_job(readings, query, NO_LIMITS, partition.faults))
        if readings.source and (columns := InputColumns.of(at_input_dates(result))) and columns.is_finer:
            name = readings.source.times[0].name
            raise InvalidInputError(
                f"with schema=input, column {quote(name)} cannot hold some of the grid's times; "
                "set step, or convert the column to timestamps",
                code="invalid_time",
                column=name,
                option="schema",
            )
        _warn_of_skipped(partition.faults.errors)
        return self.as_frame(to_arrow(result), readings)

    def with_time_columns(self, readings: Readings) -> Readings:
        if self.is_finer and readings.source:
            return replace(readings, source=with_finer_times(readings.source))
        return readings

    def as_frame(self, table: pa.Table, readings: Readings) -> Any:
        like = self.like
        ids = [name for name in (readings.source.ids if readings.source else ()) if name in like.columns]
        unknown = [name for name in ids if like[name].dtype == "category" and like[name].cat.categories.empty]
        like = like.astype({name: like[name].cat.categories.dtype for name in unknown})
        frame = frame_like(like, table, readings.source).astype(dict.fromkeys(unknown, "category"))
        return clear_known_categories(frame, unknown) if len(frame) == 0 and unknown else frame


def _warn_of_skipped(errors: dict[str, EvenstepError]) -> None:
    """A cluster's worker sends the warning to its clients."""
    if not errors:
        return
    from distributed import warn

    warn(SkippedSeriesWarning.of(errors))
