"""What the two write protocols share: a body is a list of samples, each with its series' id, a time and a value."""

from typing import Final, NamedTuple

import numpy as np

from evenstep.core.arrays import Floats, Ints, offsets_of
from evenstep.core.limits import Limits
from evenstep.core.readings import Readings
from evenstep.errors import BodyTooLargeError, EvenstepError

MAX_WRITE_BYTES: Final = 32 * 2**20
"""Once decompressed. Senders' batches are a few megabytes at most, and decoding one holds the GIL."""
MAX_WRITE_SAMPLES: Final = 500_000


class Write(NamedTuple):
    """One decoded request of a write protocol."""

    readings: Readings
    ended: list[str]
    """Series whose last sample is the stale marker. Only these can have no readings."""
    refused: list[EvenstepError]
    """Why series were left out."""


def write_limits(limits: Limits) -> Limits:
    return limits._replace(max_body_bytes=min(limits.max_body_bytes, MAX_WRITE_BYTES))


def check_sample_count(samples: int) -> None:
    if samples > MAX_WRITE_SAMPLES:
        raise BodyTooLargeError(f"the body is over the limit of {MAX_WRITE_SAMPLES:,} samples; send smaller batches")


def number_series(names: list[str]) -> tuple[list[str], Ints]:
    """The distinct names, and each name's index among them."""
    ids = list(dict.fromkeys(names))
    if len(ids) == len(names):
        return ids, np.arange(len(ids))
    numbers = dict(zip(ids, range(len(ids)), strict=True))
    return ids, np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))


def group_samples(ids: list[str], series: Ints, times: Ints, values: Floats) -> Readings:
    """`series` is each sample's index into `ids`."""
    if (series[1:] <= series[:-1]).any():
        order = np.lexsort((times, series))
        times = times[order]
        values = values[order]
    return Readings(ids, ("value",), offsets_of(np.bincount(series, minlength=len(ids))), times, [values])
