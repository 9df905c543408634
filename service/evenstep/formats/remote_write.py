"""Prometheus' remote write 1.0: a snappy block that holds a protobuf message."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from evenstep.core.arrays import Ints
from evenstep.core.bounded_cache import BoundedCache
from evenstep.core.budget import charge, checkpoint
from evenstep.core.instants import EARLIEST, FIRST_YEAR, LAST_YEAR, LATEST, MILLISECOND
from evenstep.core.limits import MAX_ID_LENGTH, Limits
from evenstep.core.readings import Readings
from evenstep.errors import EvenstepError, InvalidInputError, MalformedBodyError, UnsupportedFormatError, quote
from evenstep.formats.labelled_ids import OUTPUT_PREFIX, labelled_id
from evenstep.formats.remote_write_messages import MergedRequest, OutlineRequest, RawRequest, TimeSeries
from evenstep.formats.samples import Write, check_sample_count, group_samples, number_series, write_limits

STALE_MARKER = 0x7FF0000000000002
"""The NaN by which a sender says that a series has ended."""

_LEFT_OUT = ""  # in place of an id, which is never empty
_CACHE_BYTES = 128 * 2**20
_PARSED_BYTES_PER_BYTE = 32  # of a body of empty messages, which is the worst
_BYTES_PER_SAMPLE = 200
_SMALL_MESSAGE_BYTES = 2**17


class _Entry(NamedTuple):
    """One TimeSeries message, but for its times and values."""

    id: str
    samples: int
    error: EvenstepError | None = None


def check_headers(content_type: str, content_encoding: str) -> None:
    """A body of version 2.0 would decode as an empty one of 1.0. On a 415, senders that can fall back do."""
    for parameter in content_type.split(";")[1:]:
        name, _, value = parameter.partition("=")
        if name.strip().lower() == "proto" and value.strip(' "') != "prometheus.WriteRequest":
            raise UnsupportedFormatError(
                f"the message {quote(value)} is not supported; send remote write 1.0, prometheus.WriteRequest"
            )
    if content_encoding.strip().lower() not in ("snappy", ""):
        raise UnsupportedFormatError(
            f"Content-Encoding {quote(content_encoding)} is not supported for remote write; use snappy",
            code="unsupported_encoding",
        )


def read_remote_write(body: bytes, limits: Limits) -> Write:
    message = _decompress(body, write_limits(limits))
    try:
        entries = _entries(message)
        bits, times_ms = _samples(message)
    except DecodeError:
        raise MalformedBodyError("the body is not a remote write request, once decompressed") from None
    names, counts, errors = zip(*entries, strict=True) if entries else ((), (), ())
    ids, series = number_series(list(names))
    series = np.repeat(series, np.array(counts, np.int64))
    refused = list(filter(None, errors))

    wanted = np.ones(len(ids), bool)
    if _LEFT_OUT in ids:
        wanted[ids.index(_LEFT_OUT)] = False
    out_of_range = (times_ms < EARLIEST // MILLISECOND) | (times_ms > LATEST // MILLISECOND)
    if out_of_range.any():
        bad = np.unique(series[out_of_range & wanted[series]])
        refused += [_time_error(ids[index]) for index in bad.tolist()]
        wanted[bad] = False
    if not wanted.all():
        kept = wanted[series]
        ids = list(compress(ids, wanted.tolist()))
        series = (np.cumsum(wanted) - 1)[series[kept]]
        bits = bits[kept]
        times_ms = times_ms[kept]
    return _without_markers(ids, series, times_ms * MILLISECOND, bits, refused)


def _decompress(body: bytes, limits: Limits) -> bytes:
    """A snappy block starts with its length, as a varint of up to five bytes."""
    size = 0
    for position, byte in enumerate(body[:5]):
        size |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            break
    limits.check_size(size, ", once decompressed,")
    charge(_parsed_bytes(size))
    if body in (b"", b"\0"):
        return b""
    try:
        return bytes(pa.decompress(body, size, "snappy", asbytes=True))
    except (pa.ArrowException, OSError):
        raise MalformedBodyError("the body is not a snappy block, as remote write needs") from None


def _parsed_bytes(size: int) -> int:
    """A sender's usual batch counts for nothing, so that it is read on the event loop, where only one is at a time."""
    return _PARSED_BYTES_PER_BYTE * size if size > _SMALL_MESSAGE_BYTES else 0


def _entries(message: bytes) -> list[_Entry]:
    request = OutlineRequest.FromString(message)
    check_sample_count(len(request.series))
    request.DiscardUnknownFields()
    checkpoint()
    return _cache.get_all(RawRequest.FromString(request.SerializeToString()).series[:])


def _samples(message: bytes) -> tuple[Ints, Ints]:
    samples = MergedRequest.FromString(message).series.samples
    check_sample_count(len(samples))
    charge(_parsed_bytes(len(message)) + _BYTES_PER_SAMPLE * len(samples))
    samples = samples[:]
    bits = np.array([sample.bits for sample in samples], np.uint64)
    return bits.view(np.int64), np.array([sample.time_ms for sample in samples], np.int64)


def _read_outline(outline: bytes) -> _Entry:
    series = TimeSeries.FromString(outline)
    count = len(series.samples)
    check_sample_count(count)
    try:
        # So many labels make too long an id, whatever they are.
        labels = {label.name.decode(): label.value.decode() for label in series.labels[:MAX_ID_LENGTH]}
    except UnicodeDecodeError as error:
        detail = f"the label {quote(error.object.decode(errors='replace'))} is not UTF-8"
        return _Entry(_LEFT_OUT, count, InvalidInputError(detail, code="invalid_id"))
    has_repeats = len(labels) < len(series.labels)
    name = labels.pop("__name__", "")
    if count == 0 or OUTPUT_PREFIX in name:
        return _Entry(_LEFT_OUT, count)
    # To Prometheus, a label with no value is no label.
    series_id = labelled_id(name, [label for label in labels.items() if label[1]])
    if len(series_id) > MAX_ID_LENGTH:
        cause = f"its id is over the limit of {MAX_ID_LENGTH} characters"
    elif has_repeats:
        cause = "it has a label twice"
    else:
        return _Entry(series_id, count)
    return _Entry(_LEFT_OUT, count, InvalidInputError(f"series {quote(series_id)}: {cause}", code="invalid_id"))


_cache = BoundedCache(_read_outline, lambda outline, entry: len(outline) + len(entry.id), _CACHE_BYTES)


def _time_error(series: str) -> EvenstepError:
    detail = f"series {quote(series)}: a time is outside the years {FIRST_YEAR} to {LAST_YEAR}; send milliseconds"
    return InvalidInputError(detail, code="invalid_time", series=series)


def _without_markers(ids: list[str], series: Ints, times: Ints, bits: Ints, refused: list[EvenstepError]) -> Write:
    readings = group_samples(ids, series, times, bits.view(np.float64))
    is_marker = readings.values[0].view(np.int64) == STALE_MARKER
    if not is_marker.any():
        return Write(readings, [], refused)
    ended = list(compress(ids, is_marker[readings.offsets[1:] - 1].tolist()))
    rows = np.flatnonzero(~is_marker)
    offsets = rows.searchsorted(readings.offsets)
    return Write(
        Readings(ids, readings.columns, offsets, readings.times[rows], [readings.values[0][rows]]), ended, refused
    )
