"""JSON text to Python values. A large list is parsed in pieces, as one call would hold the GIL throughout."""

import json
import re
import time
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from evenstep.core.budget import charge, checkpoint
from evenstep.errors import MalformedBodyError
from evenstep.formats.checkpoints import with_checkpoints

_DECODER = msgspec.json.Decoder()
_PIECE_BYTES = 2**17
_LONGEST_UNCHARGED = 2 * _PIECE_BYTES
# What each mark adds to the Python objects: a value, a list, or a dictionary.
_OBJECT_BYTES = {ord(","): 48, ord("["): 80, ord("{"): 200}
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,(?=\s*\{)")
_ENVELOPES = {  # what opens the list, and what closes it
    "": (rb"\[", b"]"),
    "series": (rb'\{ "series" : \[', b"]}"),
    "result": (rb'\{ "status" : "success" , "data" : \{ "resultType" : "matrix" , "result" : \[', b"]}}"),
}
_BLANKS = rb"[ \t\r\n]*"


class NotOneListError(Exception):
    """The body holds more than its list, or is not JSON. Parsing it whole will tell."""


def object_bytes(text: bytes) -> int:
    """About how much memory some JSON takes as Python objects."""
    size = len(text)
    for start in range(0, len(text), _PIECE_BYTES):
        checkpoint()
        letters = np.frombuffer(text, np.uint8)[start : start + _PIECE_BYTES]
        size += sum(cost * int(np.count_nonzero(letters == mark)) for mark, cost in _OBJECT_BYTES.items())
    return size


def charge_parsing(text: bytes) -> None:
    """Short text is not measured, as its objects take a few megabytes at most."""
    if len(text) > _LONGEST_UNCHARGED:
        charge(len(text) + object_bytes(text))


def parse(text: bytes, place: str) -> Any:
    charge_parsing(text)
    return _parse(text, place)


def _parse(text: bytes, place: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        pass
    try:
        # Python writes NaN and Infinity bare, and only its own parser reads them.
        document = json.loads(text)
        msgspec.json.encode(document)  # refuses lone surrogates, which no reply could hold
    except (ValueError, RecursionError) as error:
        raise MalformedBodyError(f"{place} is not valid JSON: {str(error)[:120]}") from None
    return document


def _release_gil() -> None:
    # Arrow and NumPy release the GIL too briefly for a waiting thread to take it, yet that restarts its switch timer.
    time.sleep(1e-6)
    checkpoint()


def lines(body: bytes) -> Iterator[Any]:
    """The value on each line that is not blank."""
    start = 0
    number = 0
    while start < len(body):
        stop = body.find(b"\n", start + _PIECE_BYTES) + 1 or len(body)
        piece = body[start:stop]
        charge_parsing(piece)
        for line in with_checkpoints(piece.splitlines()):
            number += 1
            if line.strip():
                yield _parse(line, f"line {number}")
        if (start := stop) < len(body):
            _release_gil()


def only_list(body: bytes) -> tuple[str, Iterator[Any]]:
    """The key under which a body's one list stands, and the list's items."""
    for key, (opening, closing) in _ENVELOPES.items():
        head = re.match(_BLANKS + opening.replace(b" ", _BLANKS), body)
        tail = re.search(_BLANKS.join(re.escape(bytes([mark])) for mark in closing) + _BLANKS + rb"\Z", body[-256:])
        if head and tail:
            return key, _items(body, head.end(), len(body) - len(tail[0]))
    raise NotOneListError


def _items(body: bytes, start: int, end: int) -> Iterator[Any]:
    """A piece that starts at an item and parses as a list has ended at one. If it does not parse, take more."""
    size = _PIECE_BYTES
    while start < end:
        cut = _BETWEEN_OBJECTS.search(body, start + size, end)
        stop = cut.start() + 1 if cut else end
        try:
            items = parse(b"[%b]" % body[start:stop], "")
        except MalformedBodyError:
            if cut is None:
                raise NotOneListError from None
            size = 4 * (stop - start)
            continue
        yield from items
        start = cut.end() if cut else end
        size = _PIECE_BYTES
        _release_gil()
