"""Text bodies to UTF-8, which is all that the CSV and JSON parsers read."""

import codecs
import json

import numpy as np
import pyarrow as pa

from evenstep.core.budget import charge
from evenstep.core.limits import Limits
from evenstep.core.threads import parallel_ranges
from evenstep.errors import MalformedBodyError, UnsupportedFormatError, quote

# Codecs that Python has but that are no character sets; some take quadratic time.
_NOT_CHARSETS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"}
_BYTES_A_THREAD = 2**21


def as_utf8(body: bytes, charset: str, limits: Limits) -> bytes:
    """A byte-order mark, or the zero bytes of UTF-16 and UTF-32, name the encoding. Otherwise `charset` does."""
    marked = json.detect_encoding(body)
    if marked != "utf-8" and not charset.endswith(("le", "be")):
        charset = marked.removesuffix("-sig")
    try:
        codec = charset if charset == "utf-8" else codecs.lookup(charset).name
        if codec in _NOT_CHARSETS:
            raise LookupError(codec)
        if codec != "utf-8" or not _is_utf8(body):
            charge(4 * len(body))  # the body, the text, and its UTF-8
            body = body.decode(codec).encode()
    except UnicodeError as error:
        raise MalformedBodyError(
            f"the body is not {charset} text (byte {getattr(error, 'start', 0)}); save it as UTF-8, "
            "or name its encoding with 'charset=' in Content-Type",
            code="wrong_charset",
        ) from None
    except (LookupError, ValueError):
        raise UnsupportedFormatError(f"the charset {quote(charset)} is unknown", code="unsupported_charset") from None
    limits.check_size(len(body), ", as UTF-8,")
    return body.removeprefix(codecs.BOM_UTF8)


def json_as_utf8(body: bytes, charset: str, limits: Limits) -> bytes:
    """JSON in Unicode needs no charset (RFC 8259), and some HTTP libraries add a false one to every request."""
    if charset != "utf-8" and (json.detect_encoding(body) != "utf-8" or _is_utf8(body)):
        charset = "utf-8"
    return as_utf8(body, charset, limits)


def is_ascii(text: bytes | pa.Buffer) -> bool:
    """On all cores, and without the GIL."""
    letters = np.frombuffer(text, np.uint8)
    return bool(max(parallel_ranges(lambda part: letters[part].max(initial=0), len(letters), _BYTES_A_THREAD)) < 128)


def _is_utf8(body: bytes) -> bool:
    if body.isascii() if len(body) <= _BYTES_A_THREAD else is_ascii(body):
        return True
    offsets = pa.py_buffer(np.array([0, len(body)], np.int64))
    try:  # Arrow checks in place, where `bytes.decode` would copy
        pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(body)]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
