"""Readings as Arrow bodies of whole series, which leave the service nothing to infer."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Ints
from evenstep.core.names import fold
from evenstep.core.readings import Readings
from evenstep.formats.arrow_reply import TIMESTAMP
from evenstep.formats.roles import Roles

ROLE_OPTIONS = ("id_column", "time_column", "value_columns")


class Body(NamedTuple):
    """A request's body and its size."""

    content: bytes
    size: int
    """As the service counts it: the larger of what is sent and what that is decoded to."""


class Upload:
    """An encoder of readings as request bodies.

    Ids and times take one column each. If the pipeline fixes `id_column` or `time_column`, they take those columns.
    """

    def __init__(self, roles: Roles, fixed: Collection[str]) -> None:
        taken = {fold(name) for name in (*roles.ids, *roles.time, *roles.values)}
        self._ids = roles.ids if "id_column" in fixed else (_unused_name("id", taken),)
        self._time = roles.time if "time_column" in fixed else (_unused_name("timestamp", taken),)
        self._names = [*self._ids, *self._time, *roles.values]
        self.options = {"id_column": self._ids, "time_column": self._time}
        self.placeholder_id = "/" * len(self._ids)

    def sizes(self, readings: Readings) -> Ints:
        """About how many bytes each series adds to a body."""
        return np.asarray(np.diff(readings.offsets) * 8 * len(self._names) + [len(name) for name in readings.ids])

    def body(self, readings: Readings, part: slice) -> Body:
        offsets = readings.offsets[part.start : part.stop + 1]
        rows = slice(offsets[0], offsets[-1])
        series = pa.array(np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets)))
        id_parts = [name.split("/", len(self._ids) - 1) for name in readings.ids[part]]
        ids = [pa.DictionaryArray.from_arrays(series, [each[i] for each in id_parts]) for i in range(len(self._ids))]
        times = pa.array(readings.times[rows], TIMESTAMP)
        time_columns = [times] if len(self._time) == 1 else [pc.strftime(times, "%F"), pc.strftime(times, "%H:%M:%SZ")]
        table = pa.table([*ids, *time_columns, *(column[rows] for column in readings.values)], self._names)

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        content = sink.getvalue().to_pybytes()
        return Body(content, max(len(content), 8 * table.num_rows * table.num_columns))


def _unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
