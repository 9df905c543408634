"""`Content-Encoding`, undone a piece at a time so that the size limit holds throughout."""

from collections.abc import Iterator

import pyarrow as pa

from evenstep.core.budget import charge, checkpoint
from evenstep.core.limits import Limits
from evenstep.errors import MalformedBodyError, UnsupportedFormatError, quote

_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate", "zstd": "zstd"}
_PIECE_BYTES = 2**20


def codec_for(content_encoding: str) -> str | None:
    name = content_encoding.strip().lower()
    if name not in ("", "identity", *_CODECS):
        raise UnsupportedFormatError(
            f"Content-Encoding {quote(content_encoding)} is not supported; use gzip, deflate or zstd",
            code="unsupported_encoding",
        )
    return _CODECS.get(name)


def decompress(body: bytes, codec: str, limits: Limits) -> bytes:
    # The first pass only measures, so that a body which is refused costs no memory.
    size = 0
    for piece in _pieces(body, codec):
        size += len(piece)
        limits.check_size(size, ", once decompressed,")
    charge(len(body) + size)
    # One read, because Arrow fills it without the GIL, which joining pieces would hold.
    return next(_pieces(body, codec, size), b"")


def _pieces(body: bytes, codec: str, piece_bytes: int = _PIECE_BYTES) -> Iterator[bytes]:
    try:
        # HTTP's deflate is the zlib format, which Arrow's gzip codec knows by its header.
        stream = pa.CompressedInputStream(pa.BufferReader(body), "gzip" if codec == "deflate" else codec)
        while piece := stream.read(piece_bytes):
            checkpoint()
            yield piece
    except (pa.ArrowException, OSError) as error:
        raise MalformedBodyError(f"the body is not valid {codec}: {str(error)[:120]}") from None
