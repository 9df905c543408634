"""Arrow IPC bodies. Their buffers are checked before use, and compressed ones are sized before they expand."""

import struct

import numpy as np
import pyarrow as pa

from evenstep.core.limits import Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import MalformedBodyError
from evenstep.formats.long_table import by_name, read_table

_FILE_MAGIC = b"ARROW1\0\0"
_BINARY_OF_TEXT = {pa.string().id: pa.binary(), pa.large_string().id: pa.large_binary()}
# Field numbers in Arrow's Message.fbs.
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_BATCH_BUFFERS = 2
_BATCH_COMPRESSION = 3


def read_arrow(body: bytes, options: Options, limits: Limits, faults: Faults) -> Readings:
    stream = pa.py_buffer(body)
    if body.startswith(_FILE_MAGIC):  # a Feather file is a stream between a mark and a footer
        stream = stream[len(_FILE_MAGIC) :]
    try:
        messages = pa.ipc.MessageReader.open_stream(stream)
        limits.check_size(sum(map(_expanded_size, messages)), ", once decompressed,")
        table = pa.ipc.open_stream(stream).read_all()
        names = table.column_names
        limits.check_table(table.num_rows, table.num_columns)
        table.validate()
        limits.check_size(sum(map(_viewed_size, table.columns)), ", once decoded,")
        for column in table.columns:
            _validate(column)
    except (pa.ArrowException, OSError, struct.error, UnicodeError) as error:
        raise MalformedBodyError(f"the body is not a valid Arrow stream: {str(error)[:120]}") from None
    return read_table(by_name(names, table.columns), options, faults)


def _validate(column: pa.ChunkedArray) -> None:
    if pa.types.is_temporal(column.type):  # any bits are safe to read as a time
        return
    as_bytes = _BINARY_OF_TEXT.get(column.type.id)
    for chunk in column.chunks:
        # Arrow checks UTF-8 a value at a time, which takes ten times as long as seeing that all of it is ASCII.
        is_ascii = as_bytes is not None and np.frombuffer(chunk.buffers()[2] or b"", np.uint8).max(initial=0) < 128
        (chunk.view(as_bytes) if is_ascii else chunk).validate(full=True)


def _viewed_size(column: pa.ChunkedArray) -> int:
    """String views can all point at the same long text."""
    size = 0
    for chunk in column.chunks:
        texts = chunk.dictionary if pa.types.is_dictionary(chunk.type) else chunk
        if len(texts) and (pa.types.is_string_view(texts.type) or pa.types.is_binary_view(texts.type)):
            size += int(np.frombuffer(texts.buffers()[1], np.uint32, 4 * len(texts))[::4].sum(dtype=np.int64))
    return size


def _expanded_size(message: pa.ipc.Message) -> int:
    """pyarrow does not expose a message's buffers, so read their declared sizes from its FlatBuffer."""
    if message.type not in ("record batch", "dictionary") or message.body is None:
        return 0
    metadata = message.metadata.to_pybytes()
    body = message.body

    def number(kind: str, at: int) -> int:
        return int(struct.unpack_from(kind, metadata, at)[0])

    def field(table: int, index: int) -> int:
        """Where a field's table or vector lies; 0 if it is absent."""
        slots = table - number("<i", table)
        offset = number("<H", slots + 4 + 2 * index) if 4 + 2 * index < number("<H", slots) else 0
        return offset and table + offset + number("<I", table + offset)

    batch = field(number("<I", 0), _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = field(batch, _DICTIONARY_DATA)
    buffers = field(batch, _BATCH_BUFFERS)
    if not buffers or not field(batch, _BATCH_COMPRESSION):
        return int(body.size)
    spans = (struct.unpack_from("<qq", metadata, buffers + 4 + 16 * i) for i in range(number("<I", buffers)))
    return sum(max(struct.unpack_from("<q", body, start)[0], length) for start, length in spans if length >= 8)
