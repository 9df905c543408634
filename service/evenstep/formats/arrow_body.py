"""Arrow IPC bodies. Their buffers are checked before use, and compressed ones are sized before they expand."""

import struct
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from evenstep.core.budget import charge, checkpoint
from evenstep.core.limits import Limits
from evenstep.errors import MalformedBodyError
from evenstep.formats.body_table import BodyTable
from evenstep.formats.charsets import is_ascii
from evenstep.formats.columns import identity_of
from evenstep.formats.long_table import by_name
from evenstep.formats.pandas_periods import with_period_starts

_FILE_MAGIC = b"ARROW1"
_BINARY_OF_TEXT = {pa.string().id: pa.binary(), pa.large_string().id: pa.large_binary()}
# Field numbers in Arrow's File.fbs and Message.fbs.
_FOOTER_DICTIONARIES = 2
_FOOTER_BATCHES = 3
_MESSAGE_HEADER = 2
_DICTIONARY_ID = 0
_DICTIONARY_DATA = 1
_DICTIONARY_IS_DELTA = 2
_BATCH_BUFFERS = 2
_BATCH_COMPRESSION = 3


def parse_arrow(body: bytes, limits: Limits) -> BodyTable:
    buffer = pa.py_buffer(body)
    is_file = body.startswith(_FILE_MAGIC)
    try:
        _check_messages(_file_messages(buffer) if is_file else pa.ipc.MessageReader.open_stream(buffer), limits)
        table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(buffer).read_all()
        names = table.column_names
        check_zone_names(table.schema)
        limits.check_table(table.num_rows, table.num_columns)
        table.validate()
        limits.check_size(sum(map(_viewed_size, table.columns)), ", once decoded,")
        for column in table.columns:
            _validate(column)
    except (pa.ArrowException, OSError, EOFError, struct.error, UnicodeError) as error:
        raise MalformedBodyError(f"the body is not a valid Arrow stream or file: {str(error)[:120]}") from None
    return BodyTable(by_name(names, with_period_starts(table)))


def _check_messages(messages: Iterable[pa.ipc.Message], limits: Limits) -> None:
    size = 0
    copied = 0
    dictionaries: dict[int, int] = {}
    for message in messages:
        expanded = _expanded_size(message)
        size += expanded
        limits.check_size(size, ", once decompressed,")
        if message.type == "dictionary":
            metadata = _FlatBuffer(message.metadata.to_pybytes())
            header = metadata.field(metadata.root, _MESSAGE_HEADER)
            key = metadata.scalar(header, _DICTIONARY_ID, "<q")
            if metadata.scalar(header, _DICTIONARY_IS_DELTA, "<B"):  # Arrow copies the whole dictionary for each
                expanded += dictionaries.get(key, 0)
                copied += expanded
            dictionaries[key] = expanded
        charge(size + copied)


def check_zone_names(schema: pa.Schema) -> None:
    """Raises UnicodeError for a name that is not UTF-8. Arrow decodes one only when it is used."""
    for kind in schema.types:
        while hasattr(kind, "value_type"):
            kind = kind.value_type
        getattr(kind, "tz", None)


def _validate(column: pa.ChunkedArray) -> None:
    if pa.types.is_temporal(column.type):  # any bits are safe to read as a time
        return
    as_bytes = _BINARY_OF_TEXT.get(column.type.id)
    if pa.types.is_dictionary(column.type):
        _validate_dictionaries(column.chunks)
        return
    if pa.types.is_run_end_encoded(column.type) and pa.types.is_dictionary(column.type.value_type):
        _validate_dictionaries(chunk.values for chunk in column.chunks)
        kind = pa.run_end_encoded(column.type.run_end_type, column.type.value_type.index_type)
        for chunk in column.chunks:  # the runs, without their dictionary
            checkpoint()
            children = [chunk.run_ends, chunk.values.indices]
            pa.Array.from_buffers(kind, len(chunk), [None], offset=chunk.offset, children=children).validate(full=True)
        return
    for chunk in column.chunks:
        checkpoint()
        # Arrow checks UTF-8 a value at a time, which takes ten times as long as seeing that all of it is ASCII.
        is_plain = as_bytes is not None and is_ascii(chunk.buffers()[2] or b"")
        (chunk.view(as_bytes) if is_plain else chunk).validate(full=True)


def _validate_dictionaries(chunks: Iterable[pa.Array]) -> None:
    """Batches mostly share one dictionary, which Arrow would check again for each."""
    checked = None
    for chunk in chunks:
        checkpoint()
        dictionary = chunk.dictionary
        identity = identity_of(dictionary)
        if identity != checked:
            dictionary.validate(full=True)
            checked = identity
        chunk.indices.validate(full=True)
        pa.DictionaryArray.from_arrays(chunk.indices, dictionary, safe=True)  # checks only the indices' bounds


def _viewed_size(column: pa.ChunkedArray) -> int:
    """String views can all point at the same long text."""
    size = 0
    for chunk in column.chunks:
        checkpoint()
        texts = chunk.values if pa.types.is_run_end_encoded(chunk.type) else chunk
        texts = texts.dictionary if pa.types.is_dictionary(texts.type) else texts
        if len(texts) and (pa.types.is_string_view(texts.type) or pa.types.is_binary_view(texts.type)):
            size += int(np.frombuffer(texts.buffers()[1], np.uint32, 4 * len(texts))[::4].sum(dtype=np.int64))
    return size


class _FlatBuffer:
    """Arrow's metadata, for the sizes and positions that pyarrow does not expose."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.root = self._number("<I", 0)

    def _number(self, kind: str, at: int) -> int:
        return int(struct.unpack_from(kind, self._content, at)[0])

    def _offset(self, table: int, index: int) -> int:
        slots = table - self._number("<i", table)
        return self._number("<H", slots + 4 + 2 * index) if 4 + 2 * index < self._number("<H", slots) else 0

    def field(self, table: int, index: int) -> int:
        """Where a field's table or vector lies; 0 if it is absent."""
        offset = self._offset(table, index)
        return offset and table + offset + self._number("<I", table + offset)

    def scalar(self, table: int, index: int, kind: str) -> int:
        offset = self._offset(table, index)
        return offset and self._number(kind, table + offset)

    def structs(self, vector: int, layout: str) -> Iterator[tuple[int, ...]]:
        count = self._number("<I", vector) if vector else 0
        size = struct.calcsize(layout)
        return (struct.unpack_from(layout, self._content, vector + 4 + size * at) for at in range(count))


def _file_messages(file: pa.Buffer) -> Iterator[pa.ipc.Message]:
    """Those that the footer lists. Writers pad and frame the start of a file in different ways."""
    end = file.size - len(b"size" + _FILE_MAGIC)
    footer = _FlatBuffer(file[max(end - struct.unpack_from("<I", file, end)[0], 0) : end].to_pybytes())
    for index in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for start, *_ in footer.structs(footer.field(footer.root, index), "<Qi4xq"):
            yield pa.ipc.read_message(file[min(start, end) :])


def _expanded_size(message: pa.ipc.Message) -> int:
    if message.type not in ("record batch", "dictionary") or message.body is None:
        return 0
    metadata = _FlatBuffer(message.metadata.to_pybytes())
    body = message.body
    batch = metadata.field(metadata.root, _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = metadata.field(batch, _DICTIONARY_DATA)
    buffers = metadata.field(batch, _BATCH_BUFFERS)
    if not buffers or not metadata.field(batch, _BATCH_COMPRESSION):
        return int(body.size)
    spans = metadata.structs(buffers, "<qq")
    return sum(max(struct.unpack_from("<q", body, start)[0], length) for start, length in spans if length >= 8)
