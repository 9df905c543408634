"""Parquet files of one row group each, joined into one. pyarrow's writer uses one core, but several can run at once.

pyarrow can join footers, but cannot change the offsets in one. That takes a walk over Thrift's compact encoding.
"""

import io
from collections.abc import Iterator
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from evenstep.formats.chunks import Chunk

_MAGIC = b"PAR1"
_TRAILER_BYTES = 8  # the footer's length, and the magic number again
# Types in Thrift's compact protocol.
_FIXED_BYTES = {1: 1, 2: 1, 3: 1, 7: 8}
_BOOLEANS = (1, 2)
_INTEGERS = (4, 5, 6)
_BINARY = 8
_LIST = 9
_STRUCT = 12
# Field numbers in parquet.thrift.
_FILE_ROW_GROUPS = 4
_GROUP_COLUMNS = 1
_GROUP_OFFSET = 5
_GROUP_ORDINAL = 7
_COLUMN_METADATA = 3
_DATA_PAGE_OFFSET = 9
_DICTIONARY_PAGE_OFFSET = 11

_Additions: TypeAlias = "int | dict[int, _Additions]"
"""What to add to an integer, or by field number to a struct's. For a list, it is for each item."""


def join_files(files: Iterator[pa.Buffer]) -> Iterator[Chunk]:
    """They have one schema, and no page index or Bloom filter. The result has the first one's metadata."""
    pages, footer = _split(next(files))
    yield pages
    size = len(pages)
    joined = None
    for ordinal, file in enumerate(files, 1):
        joined = joined or _read(footer)
        pages, footer = _split(file)
        yield pages[len(_MAGIC) :]
        joined.append_row_groups(_read(_moved(footer, size - len(_MAGIC), ordinal)))
        size += len(pages) - len(_MAGIC)
    if joined is None:
        yield _with_trailer(footer)
    else:
        joined.write_metadata_file(sink := pa.BufferOutputStream())
        yield memoryview(sink.getvalue()).cast("B")[len(_MAGIC) :]


def _split(file: pa.Buffer) -> tuple[memoryview, bytes]:
    """All that is before the footer, and the footer."""
    content = memoryview(file).cast("B")
    start = len(content) - _TRAILER_BYTES - int.from_bytes(content[-_TRAILER_BYTES : -len(_MAGIC)], "little")
    return content[:start], bytes(content[start:-_TRAILER_BYTES])


def _with_trailer(footer: bytes) -> bytes:
    return footer + len(footer).to_bytes(4, "little") + _MAGIC


def _read(footer: bytes) -> pq.FileMetaData:
    file = pa.BufferReader(_MAGIC + _with_trailer(footer))
    return pq.ParquetFile(file, thrift_string_size_limit=len(footer)).metadata


def _moved(footer: bytes, distance: int, ordinal: int) -> bytes:
    pages: _Additions = {_DATA_PAGE_OFFSET: distance, _DICTIONARY_PAGE_OFFSET: distance}
    group: _Additions = {_GROUP_COLUMNS: {_COLUMN_METADATA: pages}, _GROUP_OFFSET: distance, _GROUP_ORDINAL: ordinal}
    return _ThriftEditor(footer).with_additions({_FILE_ROW_GROUPS: group})


class _ThriftEditor:
    """Walks a struct once, and copies it with some of its integers raised."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self._at = 0
        self._copied_to = 0
        self._result = io.BytesIO()

    def with_additions(self, additions: _Additions) -> bytes:
        self._value(_STRUCT, additions)
        return self._result.getvalue() + self._source[self._copied_to :]

    def _value(self, kind: int, additions: _Additions) -> None:
        if kind in _INTEGERS:
            start = self._at
            zigzag = self._varint()
            if additions and isinstance(additions, int):
                self._replace(start, zigzag + 2 * additions)
        elif kind == _STRUCT:
            field = 0
            while header := self._byte():
                field = field + (header >> 4) if header >> 4 else self._varint() // 2
                if header & 15 not in _BOOLEANS:  # a field's type is then its value
                    self._value(header & 15, additions.get(field, 0) if isinstance(additions, dict) else 0)
        elif kind == _LIST:
            header = self._byte()
            for _ in range(self._varint() if header >> 4 == 15 else header >> 4):
                self._value(header & 15, additions)
        else:
            size = self._varint() if kind == _BINARY else _FIXED_BYTES[kind]
            self._at += size

    def _byte(self) -> int:
        self._at += 1
        return self._source[self._at - 1]

    def _varint(self) -> int:
        number = shift = 0
        while (byte := self._byte()) > 127:
            number |= (byte & 127) << shift
            shift += 7
        return number | byte << shift

    def _replace(self, start: int, varint: int) -> None:
        self._result.write(self._source[self._copied_to : start])
        self._copied_to = self._at
        while varint > 127:
            self._result.write(bytes([varint & 127 | 128]))
            varint >>= 7
        self._result.write(bytes([varint]))
