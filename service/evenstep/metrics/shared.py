"""All metrics in one block of shared memory: a table for the service, and a slot with a table for each pipeline.

Only the supervisor assigns slots, and it may do so while the other processes write. A pipeline keeps its slot, and
so its counts, when a new version replaces it. A removed pipeline's slot is the last to be used again, so that a
request which outlives its pipeline is not counted under another's name.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from evenstep.core.arrays import Array
from evenstep.errors import SetupError
from evenstep.metrics.families import PIPELINE_FAMILIES, SERVICE_FAMILIES
from evenstep.metrics.table import FIRST_FRONT_END_ROW, MetricsTable, TableColumns

UNKNOWN_PIPELINE = "_unknown"
"""The label of requests for a name that is no pipeline. No pipeline can have this name."""
STREAMS_PIPELINE = "_streams"
"""The label of appends to streams, and of requests for what they hold."""

_SERVICE_COLUMNS = TableColumns(SERVICE_FAMILIES)
_PIPELINE_COLUMNS = TableColumns(PIPELINE_FAMILIES)
_SLOT = np.dtype([("name", "S64"), ("in_use", np.int64), ("freed_in", np.int64)])
_RESERVED_SLOTS = 2
_SPARE_SLOTS = 1024  # a slot that is never used takes no memory


class SharedMetrics(MetricsTable):
    """The service's table, and through `pipeline` each pipeline's."""

    @staticmethod
    def size(front_ends: int, pipelines: int) -> int:
        """The bytes for a service that starts with this many pipelines."""
        fixed_bytes, slot_bytes = _sizes(FIRST_FRONT_END_ROW + front_ends)
        return fixed_bytes + (_RESERVED_SLOTS + pipelines + _SPARE_SLOTS) * slot_bytes

    def __init__(self, memory: Array, front_ends: int, row: int) -> None:
        """`memory` is a byte array of `size`, zero at first."""
        rows = FIRST_FRONT_END_ROW + front_ends
        fixed_bytes, slot_bytes = _sizes(rows)
        count = (memory.size - fixed_bytes) // slot_bytes
        super().__init__(_SERVICE_COLUMNS, np.ndarray((rows, _SERVICE_COLUMNS.width), np.float64, memory, 8), row)
        self._row = row
        self._generation: Any = np.ndarray(1, np.int64, memory).data
        """How often the slots have changed."""
        self._slots: Array = np.ndarray(count, _SLOT, memory, fixed_bytes)
        tables_at = fixed_bytes + self._slots.nbytes
        self._slot_numbers: Array = np.ndarray((count, rows, _PIPELINE_COLUMNS.width), np.float64, memory, tables_at)
        self._unknown = self._table_of(0)
        self._reserved = {STREAMS_PIPELINE: self._table_of(1)}
        self._tables = self._reserved
        self._seen_generation = 0

    def pipeline(self, name: str) -> MetricsTable:
        """For a name that has no slot, the table of `UNKNOWN_PIPELINE`."""
        if self._seen_generation != self._generation[0]:
            self._seen_generation = self._generation[0]
            self._tables = self.pipelines() | self._reserved
        return self._tables.get(name, self._unknown)

    def pipelines(self) -> dict[str, MetricsTable]:
        return {name: self._table_of(slot) for name, slot in self._slots_by_name().items()}

    def set_pipelines(self, names: Collection[str]) -> None:
        """Give each of these a slot, and free those of all others. For the supervisor."""
        slots = self._slots_by_name()
        added = [name for name in names if name not in slots]
        free = _RESERVED_SLOTS + np.flatnonzero(self._slots["in_use"][_RESERVED_SLOTS:] == 0)
        if len(added) > len(free):
            raise SetupError(f"{len(added):,} new pipelines are over the limit of {len(free):,}; restart the service")
        generation = self._generation[0] + 1
        for name, slot in zip(added, free[self._slots["freed_in"][free].argsort(kind="stable")], strict=False):
            self._slot_numbers[slot] = 0
            self._slots["name"][slot] = name.encode()
            self._slots["in_use"][slot] = 1  # last, so that no reader sees a part of the name
        for name, slot in slots.items():
            if name not in names:
                self._slots["in_use"][slot] = 0
                self._slots["freed_in"][slot] = generation
        self._generation[0] = generation

    def _slots_by_name(self) -> dict[str, int]:
        return {self._slots["name"][slot].decode(): slot for slot in np.flatnonzero(self._slots["in_use"]).tolist()}

    def _table_of(self, slot: int) -> MetricsTable:
        return MetricsTable(_PIPELINE_COLUMNS, self._slot_numbers[slot], self._row)


def _sizes(rows: int) -> tuple[int, int]:
    """The bytes of the generation and the service's table, and those of each slot with its table."""
    return 8 + 8 * rows * _SERVICE_COLUMNS.width, _SLOT.itemsize + 8 * rows * _PIPELINE_COLUMNS.width
