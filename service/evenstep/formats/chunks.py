"""A reply's parts as chunks of about a megabyte, however small or large the parts are."""

import io
from collections.abc import Iterable, Iterator
from typing import TypeAlias

Chunk: TypeAlias = bytes | memoryview

CHUNK_BYTES = 2**20


def split(parts: Iterable[Chunk]) -> Iterator[Chunk]:
    """Large parts are cut into views, so nothing is copied."""
    for part in parts:
        if len(part) <= CHUNK_BYTES:
            yield part
        else:
            view = memoryview(part)
            yield from (view[at : at + CHUNK_BYTES] for at in range(0, len(view), CHUNK_BYTES))


def gathered(parts: Iterable[Chunk]) -> Iterator[Chunk]:
    """Small parts are joined, and large ones split."""
    # Copied as they come, because orjson's results keep several times their length allocated.
    waiting = io.BytesIO()
    size = 0
    for part in parts:
        is_large = len(part) > CHUNK_BYTES // 4
        if size and (is_large or size + len(part) > CHUNK_BYTES):
            yield waiting.getvalue()
            waiting = io.BytesIO()
            size = 0
        if is_large:
            yield from split([part])
        else:
            size += waiting.write(part)
    if size:
        yield waiting.getvalue()
