"""Readings as Arrow bodies of whole series, which leave the service nothing to infer."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Ints
from evenstep.core.names import fold
from evenstep.core.readings import Readings
from evenstep.core.source import Source
from evenstep.formats.columns import distinct, to_numpy
from evenstep.formats.input_reply import InputColumns, check_names, known_times
from evenstep.formats.roles import Roles
from evenstep.formats.rows import DEFAULT_ID

MAX_BODY_BYTES = 64 * 2**20  # a larger request is no faster, costs more to retry and comes nearer its deadline
READ_OPTIONS = ("id_column", "time_column", "value_columns", "missing_values", "decimal", "sheet")
"""Options that have had their whole effect once a frame is read."""


class Body(NamedTuple):
    """A request's body and its size."""

    content: bytes
    size: int
    """As the service counts it: the larger of what is sent and what that is decoded to."""


class Upload:
    """An encoder of readings as request bodies.

    Ids and times take one column each. If the pipeline fixes `id_column` or `time_column`, they take those columns:
    the first time column then holds whole times, and the others nothing.
    """

    def __init__(self, roles: Roles, values: tuple[str, ...], fixed: Collection[str]) -> None:
        taken = {fold(name) for name in (*roles.ids, *roles.time, *values)}
        self._ids = roles.ids if "id_column" in fixed else (_unused_name("id", taken),)
        self._time = roles.time if "time_column" in fixed else (_unused_name("timestamp", taken),)
        self._names = [*self._ids, *self._time, *values]
        self.row_bytes = 8 * len(self._names)
        self.options = {"id_column": self._ids, "time_column": self._time}
        self.placeholder_id = "/" * len(self._ids)

    def sizes(self, readings: Readings) -> Ints:
        """About how many bytes each series adds to a body."""
        return np.asarray(np.diff(readings.offsets) * self.row_bytes + [len(name) for name in readings.ids])

    def body(self, readings: Readings, part: slice) -> Body:
        offsets = readings.offsets[part.start : part.stop + 1]
        rows = slice(offsets[0], offsets[-1])
        series = pa.array(np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets)))
        id_parts = [name.split("/", len(self._ids) - 1) for name in readings.ids[part]]
        ids = [pa.DictionaryArray.from_arrays(series, [each[i] for each in id_parts]) for i in range(len(self._ids))]
        times = pa.array(readings.times[rows], pa.timestamp("ns", readings.zone or "UTC"))
        time_columns = [times, *(pa.nulls(len(times)) for _ in self._time[1:])]
        table = pa.table([*ids, *time_columns, *(column[rows] for column in readings.values)], self._names)

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        content = sink.getvalue().to_pybytes()
        return Body(content, max(len(content), 8 * table.num_rows * table.num_columns))

    def with_input_columns(self, reply: pa.Table, source: Source) -> pa.Table:
        """For `schema=input`. The reply has the uploaded id and time columns; give it the frame's."""
        keys = len(self._ids) + 1
        check_names(source, reply.column_names[keys:])
        names = [DEFAULT_ID]
        rows = np.zeros(len(reply), np.int64)
        if self._ids:
            parts = [column.cast(pa.string()) for column in reply.columns[: keys - 1]]
            values, rows = distinct(pc.binary_join_element_wise(*parts, "/"))
            names = values.to_pylist()
        times = to_numpy(reply.column(keys - 1).cast(pa.int64()))
        outputs = dict(zip(reply.column_names[keys:], reply.columns[keys:], strict=True))
        other_times = {name: each.to_numpy() for name, each in outputs.items() if pa.types.is_timestamp(each.type)}
        like_input = InputColumns(source, [times, *map(known_times, other_times.values())])
        outputs |= {name: like_input.other_times(each) for name, each in other_times.items()}
        columns = [*like_input.ids(names if len(reply) else [], rows), *like_input.times(times), *outputs.values()]
        fields = [*like_input.fields, *((name, each.type) for name, each in outputs.items())]
        return pa.table(columns, schema=pa.schema(fields))


def _unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
