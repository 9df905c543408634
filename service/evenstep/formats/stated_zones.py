"""The time zone that the data itself states, which the grid follows when `tz` is unset."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from zoneinfo import available_timezones

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Ints
from evenstep.core.budget import checkpoint
from evenstep.core.instants import HOUR, MINUTE
from evenstep.core.zones import Clock, offset_at, zone_name
from evenstep.formats.checkpoints import with_checkpoints

_UTC = re.compile(r"(?:etc/)?(?:utc|uct|gmt[+-]?0?|zulu|universal|greenwich)|z|[+-]00:?(?:00)?", re.IGNORECASE)
_OFFSET = re.compile(r"([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?", re.ASCII)
_OFFSET_IN_NAME = re.compile(rf"(?<!etc/)(?:utc|gmt) ?{_OFFSET.pattern}(?![\d.,])", re.ASCII)
_UTC_IN_NAME = re.compile(r"(?<![a-z/])(?:utc|gmt)(?![a-z/]| ?[+-])")
_PLACE_IN_NAME = re.compile(r"(?:africa|america|asia|atlantic|australia|europe|indian|pacific)(?:/[a-z_-]+){1,2}")
_ZONES_IN_NAMES = {
    "cet/cest": "Europe/Berlin",
    "mez/mesz": "Europe/Berlin",
    "eet/eest": "Europe/Athens",
    "wet/west": "Europe/Lisbon",
    "gmt/bst": "Europe/London",
}
# Many zones may fit some offsets and yet differ in the future, so the most populous are tried first.
_LIKELIEST = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago", "America/Denver"),
    *("America/Los_Angeles", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


def zone_of_type(kind: pa.DataType) -> str | None:
    """A timestamp type's zone. None for UTC, for no zone, and for a name that is no zone."""
    name = getattr(kind, "tz", None)
    return _canonical(name[:100]) if name else None


@lru_cache(maxsize=64)
def _canonical(name: str) -> str | None:
    if _UTC.fullmatch(name):
        return None
    if offset := _OFFSET.fullmatch(name):
        return fixed_zone(_nanoseconds(offset))
    try:
        return zone_name(name)
    except ValueError:
        return None


def zone_in_name(name: str) -> str | None:
    """The zone that a name such as "Date Time, GMT-07:00" gives to its column's times."""
    return _zone_in(name[:200].lower().replace("\u2212", "-"))


@lru_cache(maxsize=256)
def _zone_in(name: str) -> str | None:
    if offset := _OFFSET_IN_NAME.search(name):
        return fixed_zone(_nanoseconds(offset))
    if _UTC_IN_NAME.search(name) and "local" not in name:
        return "UTC"
    if (place := _PLACE_IN_NAME.search(name)) and (zone := _zones_by_lower_name().get(place[0])):
        return zone
    return next((zone for words, zone in _ZONES_IN_NAMES.items() if words in name), None)


def _nanoseconds(offset: re.Match[str]) -> int:
    return (int(offset[2]) * HOUR + int(offset[3] or 0) * MINUTE) * (-1 if offset[1] == "-" else 1)


def fixed_zone(offset: int) -> str:
    return spell_offset(offset) if offset else "UTC"


def spell_offset(offset: int) -> str:
    return "{}{:02}:{:02}".format("-" if offset < 0 else "+", *divmod(abs(offset) // MINUTE, 60))


def parse_offset(text: str) -> int:
    """0 for what is no offset."""
    offset = _OFFSET.fullmatch(text)
    return _nanoseconds(offset) if offset else 0


def to_local(zone: str, instants: Ints) -> Ints:
    return Clock.covering(zone, instants).to_local(instants)


def first_instant(zone: str, local: Ints) -> Ints:
    return Clock.covering(zone, local).first_instant(local)


def zone_with_offsets(instants: Ints, offsets: Ints) -> str | None:
    """A zone that has these offsets at these instants, if there is one."""
    if (offsets == offsets[0]).all():
        return fixed_zone(int(offsets[0]))
    order = instants.argsort()
    changes = np.flatnonzero(np.diff(offsets[order]))
    # The times on either side of each change come first, since they rule out most zones.
    rows = order[np.concatenate([changes, changes + 1, np.arange(len(order))])]
    probes = list(zip(instants[rows].tolist(), offsets[rows].tolist(), strict=True))
    for name in _zones():
        checkpoint()
        if all(offset_at(name, instant) == offset for instant, offset in with_checkpoints(probes)):
            return name
    return None


def _zones() -> Iterator[str]:
    yield from _LIKELIEST
    yield from _every_zone()


@cache
def _every_zone() -> tuple[str, ...]:
    return tuple(sorted(name for name in available_timezones() if "/" in name))


@cache
def _zones_by_lower_name() -> dict[str, str]:
    return {name.lower(): name for name in _every_zone()}
