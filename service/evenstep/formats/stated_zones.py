"""The time zone that the data itself states, which the grid follows when `tz` is unset."""

import re

import pyarrow as pa

from evenstep.core.zones import zone_name

_UTC = re.compile(r"(?:etc/)?(?:utc|uct|gmt[+-]?0?|zulu|universal|greenwich)|z|[+-]00:?(?:00)?", re.IGNORECASE)
_OFFSET = re.compile(r"([+-](?:[01]\d|2[0-3])):?([0-5]\d)?", re.ASCII)


def zone_of_type(kind: pa.DataType) -> str | None:
    """A timestamp type's zone. None for UTC, for no zone, and for a name that is no zone."""
    name = getattr(kind, "tz", None)
    if not name or _UTC.fullmatch(name):
        return None
    if offset := _OFFSET.fullmatch(name):
        return f"{offset[1]}:{offset[2] or '00'}"
    try:
        return zone_name(name)
    except ValueError:
        return None
