"""Parquet bodies. A few bytes can describe billions of rows, so the footer is checked before any page is read."""

import contextlib
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evenstep.core.budget import charge
from evenstep.core.instants import MILLISECOND
from evenstep.core.limits import Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import MalformedBodyError
from evenstep.formats.arrow_body import check_zone_names
from evenstep.formats.body_table import BodyTable
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.columns import Column
from evenstep.formats.cudf_tables import HOST_ONLY
from evenstep.formats.long_table import by_name
from evenstep.formats.pandas_periods import with_period_starts

_DECODED = ", once decoded,"
_FOOTER_EXPANSION = 16
_ROWS_PER_CHECK = 1024


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise MalformedBodyError(f"the body is not a valid Parquet file: {str(error)[:120]}") from None


class ParquetBody:
    """A Parquet file whose footer is within the limits."""

    def __init__(self, body: bytes | memoryview, limits: Limits) -> None:
        self._buffer = pa.py_buffer(body)
        self._limits = limits
        # The file ends with its footer's length and a magic number.
        charge(_FOOTER_EXPANSION * min(int.from_bytes(body[-8:-4], "little"), len(body)))
        with _refusing_damage():
            file = pq.ParquetFile(pa.BufferReader(self._buffer))
            self._metadata = file.metadata
            leaves = [file.schema.column(index) for index in with_checkpoints(range(self._metadata.num_columns))]
            self._int96 = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
            self.schema = pa.schema(
                field.with_metadata(HOST_ONLY) if field.name in self._int96 else field for field in file.schema_arrow
            )
            # Nested columns can hold no reading, so they are never decoded.
            self._flat = [field.name for field in self.schema if not pa.types.is_nested(field.type)]
            by_name(self.schema.names, self.schema.types)
            check_zone_names(self.schema)
            groups = [
                self._metadata.row_group(index) for index in with_checkpoints(range(self._metadata.num_row_groups))
            ]
            self.rows = sum(max(group.num_rows, 0) for group in groups)
            limits.check_table(self.rows, len(self._flat))
            pages = sum(max(group.total_byte_size, 0) for group in groups)
            limits.check_size(pages, ", once decompressed,")
            limits.check_size(self.rows * sum(max(leaf.length, 0) for leaf in leaves), _DECODED)
            charge(pages + 16 * self.rows * len(self._flat))  # the columns as they are stored, and as readings
            self._texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]

    def read(self, options: Options, faults: Faults) -> Readings:
        return self.table().read(options, faults)

    def table(self, row_groups: Sequence[int] | None = None) -> BodyTable:
        groups = range(self._metadata.num_row_groups) if row_groups is None else row_groups
        with _refusing_damage():
            try:
                # As dictionaries, repeated texts stay one copy each.
                table = self._open(self._texts).read_row_groups(groups, self._flat)
            except (pa.ArrowNotImplementedError, OSError):
                table = self._read_measuring(groups)
            table.validate(full=True)
            columns = by_name(table.column_names, with_period_starts(table))
            columns |= self._wrapped_times([name for name in self._flat if name in self._int96], groups)
        nested = pa.nulls(len(table), pa.struct([]))
        return BodyTable({name: columns.get(name, nested) for name in self.schema.names})

    def _wrapped_times(self, names: list[str], groups: Sequence[int]) -> dict[str, Column]:
        """The INT96 columns that wrap around when read as nanoseconds, read again in a unit that holds them."""
        if not names:
            return {}
        file = pq.ParquetFile(pa.BufferReader(self._buffer), metadata=self._metadata, coerce_int96_timestamp_unit="ms")
        table = file.read_row_groups(groups, names)
        extremes = {name: pc.max(pc.abs(table[name].cast(pa.int64()))).as_py() or 0 for name in names}
        return {name: table[name] for name in names if extremes[name] * MILLISECOND >= 2**63}

    def _open(self, dictionaries: list[str]) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self._buffer), metadata=self._metadata, read_dictionary=dictionaries)

    def _read_measuring(self, groups: Sequence[int]) -> pa.Table:
        """For delta-encoded text, which Arrow cannot read as a dictionary and whose size no footer gives."""
        batches = []
        size = 0
        for batch in self._open([]).iter_batches(_ROWS_PER_CHECK, groups, columns=self._flat):
            size += batch.nbytes
            self._limits.check_size(size, _DECODED)
            batches.append(batch)
        return (
            pa.Table.from_batches(batches).combine_chunks() if batches else self.schema.empty_table().select(self._flat)
        )
