"""Parquet bodies. A few bytes can describe billions of rows, so the footer is checked before any page is read."""

import contextlib
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from evenstep.core.limits import Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import MalformedBodyError
from evenstep.formats.long_table import by_name, read_table

_DECODED = ", once decoded,"
_ROWS_PER_CHECK = 1024


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise MalformedBodyError(f"the body is not a valid Parquet file: {str(error)[:120]}") from None


class ParquetBody:
    """A Parquet file whose footer is within the limits."""

    def __init__(self, body: bytes, limits: Limits) -> None:
        self._buffer = pa.py_buffer(body)
        self._limits = limits
        with _refusing_damage():
            file = pq.ParquetFile(pa.BufferReader(self._buffer))
            self._metadata = file.metadata
            # Nested columns can hold no reading, so they are never decoded.
            self.schema = pa.schema([field for field in file.schema_arrow if not pa.types.is_nested(field.type)])
            by_name(self.schema.names, self.schema.types)
            groups = [self._metadata.row_group(index) for index in range(self._metadata.num_row_groups)]
            self.rows = sum(max(group.num_rows, 0) for group in groups)
            limits.check_table(self.rows, len(self.schema))
            limits.check_size(sum(max(group.total_byte_size, 0) for group in groups), ", once decompressed,")
            leaves = [file.schema.column(index) for index in range(self._metadata.num_columns)]
            limits.check_size(self.rows * sum(max(leaf.length, 0) for leaf in leaves), _DECODED)
            self._texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]

    def read(self, options: Options, faults: Faults) -> Readings:
        with _refusing_damage():
            try:
                # As dictionaries, repeated texts stay one copy each.
                table = self._open(self._texts).read(self.schema.names)
            except (pa.ArrowNotImplementedError, OSError):
                table = self._read_measuring()
            table.validate(full=True)
        return read_table(by_name(table.column_names, table.columns), options, faults)

    def _open(self, dictionaries: list[str]) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self._buffer), metadata=self._metadata, read_dictionary=dictionaries)

    def _read_measuring(self) -> pa.Table:
        """For delta-encoded text, which Arrow cannot read as a dictionary and whose size no footer gives."""
        batches = []
        size = 0
        for batch in self._open([]).iter_batches(_ROWS_PER_CHECK, columns=self.schema.names):
            size += batch.nbytes
            self._limits.check_size(size, _DECODED)
            batches.append(batch)
        return pa.Table.from_batches(batches).combine_chunks() if batches else self.schema.empty_table()
