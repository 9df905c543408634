"""One dataframe appended to a stream, in as many requests as the service's limits need."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from evenstep.client.remote import SIZE_CODES, Operation, Remote, Request, Skipped, query_of, table_of
from evenstep.client.stream_calls import stream_path, without_nones
from evenstep.client.upload import MAX_BODY_BYTES, READ_OPTIONS, Upload
from evenstep.core.arrays import offsets_of
from evenstep.core.limits import Limits
from evenstep.core.options import Options, parse_options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import EvenstepError
from evenstep.formats.dataframes import Frame, frame_columns, frame_like
from evenstep.formats.hidden_series import require_settled_id
from evenstep.formats.long_table import read_with_roles
from evenstep.formats.media import Media
from evenstep.formats.rows import no_readings

_SERIES_CODES = ("future_time", "too_many_series")
"""The service skips a series for these, unless no other is left in the request."""


@dataclass(slots=True)
class Appended:
    """What the requests for one frame have given so far."""

    tables: list[pa.Table] = field(default_factory=list)
    skipped: Skipped = field(default_factory=dict)
    late: int = 0
    repeated: int = 0


def append_frame(
    remote: Remote, description: Mapping[str, Any], frame: Frame, options: Mapping[str, Any]
) -> Operation[tuple[Frame, Appended]]:
    """The frame is read whole and here, as for a pipeline, by the stream's options and then the append's."""
    catalog = yield from remote.catalog()
    fixed = catalog.config.pipeline(description["pipeline"]).options
    requested = without_nones(options)
    close = requested.pop("close", False)
    defaults = {name: value for name, value in description["options"].items() if name in Options.model_fields}
    parsed = parse_options({**defaults, **requested, **fixed})
    faults = Faults(parsed.on_error == "skip")
    readings, roles = read_with_roles(frame_columns(frame), parsed, faults)
    require_settled_id(readings)
    upload = Upload(roles, readings.columns, fixed)

    to_send = {name: value for name, value in requested.items() if name not in READ_OPTIONS}
    own = upload.options | {"value_columns": readings.columns} if "value_columns" in defaults else upload.options
    to_send |= {name: value for name, value in own.items() if name not in fixed}
    if readings.local_zone:
        to_send["local_zone"] = readings.local_zone
    sender = _Sender(remote, catalog.limits, stream_path(description["name"]), to_send, upload)
    sender.appended.skipped |= faults.errors
    yield from sender.send_all(readings, close=close, tail=parsed.tail)

    appended = sender.appended
    if not appended.tables:
        raise next(iter(appended.skipped.values()), no_readings())
    table = pa.concat_tables(appended.tables).replace_schema_metadata(None)
    if readings.source:
        table = upload.with_input_columns(table, readings.source)
    return frame_like(frame, table, readings.source), appended


class _Sender:
    """The requests for one frame. Each refusal for size halves them."""

    def __init__(self, remote: Remote, limits: Limits, path: str, options: dict[str, Any], upload: Upload) -> None:
        self.appended = Appended()
        self._remote = remote
        self._limits = limits
        self._path = path
        self._options = options
        self._upload = upload
        self._max_bytes = min(limits.max_body_bytes, MAX_BODY_BYTES)

    def send_all(self, readings: Readings, *, close: Any, tail: int | None) -> Operation[None]:
        sizes = offsets_of(self._upload.sizes(readings))
        start = 0
        while start < len(readings.ids):
            stop = int(sizes.searchsorted(sizes[start] + self._max_bytes, "right")) - 1
            if stop <= start + 1:
                yield from self._send_in_parts(readings, start, close, tail)
                start += 1
            elif (yield from self._send(readings, slice(start, stop), close, can_halve=True)):
                start = stop

    def _send_in_parts(self, readings: Readings, index: int, close: Any, tail: int | None) -> Operation[None]:
        """One series, in time order. Readings of one time stay together, since a later request's would be repeats."""
        rows = slice(readings.offsets[index], readings.offsets[index + 1])
        name = readings.ids[index]
        times = readings.times[rows]
        values = [column[rows] for column in readings.values]
        tables = self.appended.tables
        first_table = len(tables)
        start = 0
        while start < len(times) and name not in self.appended.skipped:
            wanted = start + self._max_bytes // self._upload.row_bytes
            least = int(times.searchsorted(times[start], "right"))
            stop = len(times) if wanted >= len(times) else max(int(times.searchsorted(times[wanted])), least)
            part = replace(
                readings,
                ids=[name],
                offsets=np.array([0, stop - start]),
                times=times[start:stop],
                values=[column[start:stop] for column in values],
            )
            # A cell that is closed early would make the next part's readings late.
            if (yield from self._send(part, slice(0, 1), stop == len(times) and close, can_halve=stop > least)):
                start = stop
        if tail and len(tables) > first_table + 1 and self._options.get("only") is None:
            whole = pa.concat_tables(tables[first_table:])
            tables[first_table:] = [whole[-tail:]]

    def _send(self, readings: Readings, part: slice, close: Any, *, can_halve: bool) -> Operation[bool]:
        """Return False if it is to be sent again in smaller requests."""
        body = self._upload.body(readings, part)
        params = query_of(self._options | ({"close": close} if close else {}))
        headers: dict[str, str] = {"Content-Type": Media.ARROW, "Accept": Media.ARROW}
        try:
            self._limits.check_size(body.size)  # the service would refuse it unread, which may reset the connection
            response = yield from self._remote.send(Request("POST", self._path, headers, params, body.content))
        except EvenstepError as error:
            if error.code in SIZE_CODES and error.series is None and can_halve:
                self._max_bytes = min(self._max_bytes, int(self._upload.sizes(readings)[part].sum())) // 2
                return False
            if error.code not in _SERIES_CODES or self._options.get("on_error") == "fail":
                raise
            self.appended.skipped |= dict.fromkeys(readings.ids[part], error)
            return True
        table, skipped = table_of(response.content)
        self.appended.tables.append(table)
        self.appended.skipped |= skipped
        self.appended.late += int(response.headers.get("x-late-readings", 0))
        self.appended.repeated += int(response.headers.get("x-repeated-readings", 0))
        return True
