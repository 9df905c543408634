"""One dataframe through one pipeline, in as many requests as the service's limits need.

The whole frame is read here, by the service's own readers. So what depends on a whole column, such as its role or
the order of day and month, is decided once, and an error's row is a row of the caller's frame.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from evenstep.client.remote import SIZE_CODES, Operation, Remote, Request, table_of
from evenstep.client.upload import MAX_BODY_BYTES, READ_OPTIONS, Upload
from evenstep.core.arrays import Ints, offsets_of
from evenstep.core.limits import NO_LIMITS, Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import Code, EvenstepError
from evenstep.formats.dataframes import Frame, frame_columns, frame_like
from evenstep.formats.json_reply import errors_json
from evenstep.formats.long_table import read_with_roles
from evenstep.formats.media import Media
from evenstep.plan.config import Pipeline
from evenstep.plan.empty_targets import warn_of_empty_targets
from evenstep.plan.job import plan_job
from evenstep.plan.query import Query, make_query

_SENT_AS_WRITTEN = ("step", "features", "silence")


def run_frame(
    remote: Remote, pipeline: str, frame: Frame, options: Mapping[str, Any]
) -> Operation[tuple[Frame, dict[str, EvenstepError]]]:
    """Return the result, and the error of each skipped series."""
    catalog = yield from remote.catalog()
    requested = {name: value for name, value in options.items() if value is not None}
    query = make_query(catalog.config.pipeline(pipeline), requested)
    faults = Faults(query.options.on_error == "skip")
    readings, roles = read_with_roles(frame_columns(frame), query.options, faults)
    warn_of_empty_targets(readings, query)
    readings, cells = _plan_grids(readings, query, faults)
    upload = Upload(roles, readings.columns, query.pipeline.options)

    sender = _Sender(remote, catalog.limits, pipeline, _options_to_send(query, requested, upload), upload)
    tables = yield from sender.send_all(readings, cells, faults)
    if not tables:
        tables.append((yield from sender.empty_result(readings)))
    table = pa.concat_tables(tables)
    if readings.source:
        table = upload.with_input_columns(table, readings.source)
    metadata = {"errors": errors_json(faults.errors)} if faults.skip else None
    return frame_like(frame, table.replace_schema_metadata(metadata), readings.source), faults.errors


def _plan_grids(readings: Readings, query: Query, faults: Faults) -> tuple[Readings, Ints]:
    """Return the series whose grids are valid, and a lower bound on each one's cells."""
    grid_only = Query(Pipeline("preprocess"), Options(), query.in_zone(readings.zone).grid, None)
    one_column = replace(readings, columns=("value",), values=readings.values[:1], zone=None)
    job = plan_job(one_column, grid_only, NO_LIMITS, faults)
    return readings.without(faults), np.maximum(job.grid.cells, 1) * len(readings.columns)


def _options_to_send(query: Query, requested: Mapping[str, Any], upload: Upload) -> dict[str, object]:
    # Parsed values are sent, as they have one spelling. Those that parse to objects go as written.
    options = {
        name: requested[name] if name in _SENT_AS_WRITTEN else getattr(query.options, name) for name in requested
    }
    options = {name: value for name, value in options.items() if name not in READ_OPTIONS} | upload.options
    options |= query.pinned_times()  # so that every part of a frame has the same `now`
    return {name: value for name, value in options.items() if name not in query.pipeline.options}


@dataclass(slots=True)
class _Budget:
    """A limit on each request's bytes or cells."""

    offsets: Ints
    """The total size of the series before each one."""
    limit: int

    def stop_from(self, start: int) -> int:
        """The end of the longest run of series that fits. It has at least one series."""
        stop = int(self.offsets.searchsorted(self.offsets[start] + self.limit, "right")) - 1
        return max(stop, start + 1)

    def halve(self, start: int, stop: int) -> None:
        """Lower the limit to half of what these series take."""
        self.limit = int(self.offsets[stop] - self.offsets[start]) // 2


class _Sender:
    """The requests for one frame."""

    def __init__(
        self, remote: Remote, limits: Limits, pipeline: str, options: dict[str, object], upload: Upload
    ) -> None:
        self._remote = remote
        self._limits = limits
        self._upload = upload
        self._pipeline = pipeline
        self._options = options

    def send_all(self, readings: Readings, cells: Ints, faults: Faults) -> Operation[list[pa.Table]]:
        """Only the service knows what a model adds to the cost, so each refusal for size halves the requests."""
        byte_budget = _Budget(
            offsets_of(self._upload.sizes(readings)), min(self._limits.max_body_bytes, MAX_BODY_BYTES)
        )
        cell_budget = _Budget(offsets_of(cells), self._limits.max_cells)
        tables = []
        start = 0
        while start < len(readings.ids):
            stop = min(byte_budget.stop_from(start), cell_budget.stop_from(start))
            try:
                tables.append((yield from self._send(readings, slice(start, stop), faults)))
            except EvenstepError as error:
                if error.code not in SIZE_CODES or error.series is not None:
                    raise
                if stop > start + 1:
                    budget = byte_budget if error.code == "body_too_large" else cell_budget
                    budget.halve(start, stop)
                    continue
                self._refuse_series(readings.ids[start], error, faults)
            start = stop
        return tables

    def _refuse_series(self, series: str, error: EvenstepError, faults: Faults) -> None:
        cause = str(error)
        if error.code == "too_many_cells":  # the service's advice is to send fewer series, which cannot be done
            cause = f"its cells pass the limit of {self._limits.max_cells:,}"
        faults.add(
            series, f"it alone is too large for the service, and cannot be split: {cause}", cast(Code, error.code)
        )

    def empty_result(self, readings: Readings) -> Operation[pa.Table]:
        """Send a placeholder series to learn the result's columns, for when there is no other to send."""
        values = [np.zeros(1) for _ in readings.columns]
        times = np.zeros(1, np.int64)
        placeholder = Readings([self._upload.placeholder_id], readings.columns, offsets_of([1]), times, values)
        table = yield from self._send(placeholder, slice(0, 1), Faults(skip=True))
        return table.slice(0, 0)

    def _send(self, readings: Readings, part: slice, faults: Faults) -> Operation[pa.Table]:
        body = self._upload.body(readings, part)
        self._limits.check_size(body.size)  # the service would refuse it unread, which may reset the connection
        headers: dict[str, str] = {"Content-Type": Media.ARROW}
        request = Request.for_pipeline(self._pipeline, self._options, body.content, headers, Media.ARROW)
        table, skipped = table_of((yield from self._remote.fetch(request)))
        faults.errors |= skipped
        return table
