"""One dataframe through one pipeline, in as many requests as the service's limits need.

The frame is read here, whole and by the service's own readers. So what depends on a whole column, such as its role
or the order of day and month, is settled once, and an error counts rows as the caller does.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from evenstep.client.remote import Call, Dialogue, Remote
from evenstep.client.upload import ROLE_OPTIONS, Upload
from evenstep.core.arrays import Ints, offsets_of
from evenstep.core.limits import NO_LIMITS, Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import BodyTooLargeError, EvenstepError, InvalidInputError, quote
from evenstep.formats.dataframes import Frame, frame_columns, frame_like
from evenstep.formats.json_reply import errors_from_json, errors_json
from evenstep.formats.long_table import read_table
from evenstep.formats.media import Media
from evenstep.formats.roles import find_roles
from evenstep.plan.config import Pipeline
from evenstep.plan.job import plan_job
from evenstep.plan.query import Query, make_query

_USUAL_BYTES = 64 * 2**20  # a larger request is no faster, costs more to repeat and comes nearer its deadline
_TOO_MUCH_TOGETHER = "the request's "
"""How a 422 starts when no one series is at fault."""


def run_frame(
    remote: Remote, pipeline: str, frame: Frame, options: Mapping[str, Any]
) -> Dialogue[tuple[Frame, dict[str, EvenstepError]]]:
    """The result, and why each series that is not in it was skipped."""
    catalog = yield from remote.catalog()
    asked = {name: value for name, value in options.items() if value is not None}
    query = make_query(catalog.config.pipeline(pipeline), asked)
    columns, faults = frame_columns(frame), Faults(query.options.on_error == "skip")
    readings, cells = _planned(read_table(columns, query.options, faults), query, faults)
    upload = Upload(find_roles(columns, query.options, from_text=False), query.pipeline.options)

    sender = _Sender(remote, catalog.limits, pipeline, _options_to_send(query, asked, upload), upload)
    tables = yield from sender.send_all(readings, cells, faults)
    table = pa.concat_tables(tables) if tables else (yield from sender.empty_result(readings))
    metadata = {"errors": errors_json(faults.errors)} if faults.skip else None
    return frame_like(frame, table.replace_schema_metadata(metadata)), faults.errors


def _planned(readings: Readings, query: Query, faults: Faults) -> tuple[Readings, Ints]:
    """The series whose grids are sound, and the least that each can cost in cells."""
    grid_alone = Query(Pipeline("preprocess"), Options(), query.grid, None)
    job = plan_job(replace(readings, columns=("value",), values=readings.values[:1]), grid_alone, NO_LIMITS, faults)
    return readings.without(faults), np.maximum(job.grid.cells, 1) * len(readings.columns)


def _options_to_send(query: Query, asked: Mapping[str, Any], upload: Upload) -> dict[str, object]:
    # Parsing gives dates and numbers one spelling, but turns these two into objects.
    options = {name: asked[name] if name in ("step", "features") else getattr(query.options, name) for name in asked}
    options = {name: value for name, value in options.items() if name not in ROLE_OPTIONS} | upload.options
    options = {name: value for name, value in options.items() if name not in query.pipeline.options}
    for name, value in options.items():
        if isinstance(value, Mapping):
            raise InvalidInputError(f"option {quote(name)}: a service takes a table by column only from its config")
    return options


class _Sender:
    def __init__(
        self, remote: Remote, limits: Limits, pipeline: str, options: dict[str, object], upload: Upload
    ) -> None:
        self._remote, self._limits, self._upload = remote, limits, upload
        self._pipeline, self._options = pipeline, options

    def send_all(self, readings: Readings, cells: Ints, faults: Faults) -> Dialogue[list[pa.Table]]:
        """Only the service knows what a model adds to the cost, so each refusal for size halves the requests."""
        spent = {"bytes": offsets_of(self._upload.sizes(readings)), "cells": offsets_of(cells)}
        budget = {"bytes": min(self._limits.max_body_bytes, _USUAL_BYTES), "cells": self._limits.max_cells}
        tables, start = [], 0
        while start < len(readings.ids):
            fits = min(int(ends.searchsorted(ends[start] + budget[unit], "right")) for unit, ends in spent.items()) - 1
            stop = max(fits, start + 1)
            try:
                tables.append((yield from self._send(readings, slice(start, stop), faults)))
            except (BodyTooLargeError, InvalidInputError) as error:
                unit = "bytes" if isinstance(error, BodyTooLargeError) else "cells"
                if unit == "cells" and not str(error).startswith(_TOO_MUCH_TOGETHER):
                    raise
                if stop > start + 1:
                    budget[unit] = int(spent[unit][stop] - spent[unit][start]) // 2
                    continue
                cause = str(error).partition(";")[0]
                faults.add(readings.ids[start], f"it alone is too large for the service, and cannot be split: {cause}")
            start = stop
        return tables

    def empty_result(self, readings: Readings) -> Dialogue[pa.Table]:
        """With every series skipped, it takes a made-up one to learn the result's columns."""
        values = [np.zeros(1) for _ in readings.columns]
        stand_in = Readings([self._upload.blank_id], readings.columns, offsets_of([1]), np.zeros(1, np.int64), values)
        return (yield from self._send(stand_in, slice(0, 1), Faults(skip=True))).slice(0, 0)

    def _send(self, readings: Readings, part: slice, faults: Faults) -> Dialogue[pa.Table]:
        body = self._upload.body(readings, part)
        self._limits.check_size(body.size)  # the service would refuse it unread, which may reset the connection
        call = Call.of_pipeline(self._pipeline, self._options, body.content, {"Content-Type": Media.ARROW}, Media.ARROW)
        table = pa.ipc.open_stream((yield from self._remote.ask(call))).read_all()
        skipped = orjson.loads((table.schema.metadata or {}).get(b"errors", b"[]"))
        faults.errors |= errors_from_json(skipped)
        return table
