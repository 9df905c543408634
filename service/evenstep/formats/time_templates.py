"""Times written by a template such as "{day:02}.{month:02}.{year}", a whole array at a time."""

from collections.abc import Callable
from string import Formatter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Ints
from evenstep.core.instants import SECOND, UNITS
from evenstep.formats.columns import distinct
from evenstep.formats.stated_zones import spell_offset

ISO_DATE = "{year}-{month:02}-{day:02}"
ISO_LOCAL = ISO_DATE + "T{clock}"
ISO_ZONED = ISO_LOCAL + "{zone}"

_UNITS = ("ns", "us", "ms", "s", "m", "h", "D", "M", "Y")
_Field = Callable[[pa.Array], pa.Array]


def _fraction(unit: str) -> _Field:
    return lambda times: pa.array(times.cast(pa.int64()).to_numpy() % SECOND // UNITS[unit])


def _clock(times: pa.Array) -> pa.Array:
    """With as many decimals as the times need."""
    ns = times.cast(pa.int64()).to_numpy()
    unit = next(unit for unit, size in UNITS.items() if not (ns % size).any())
    return pc.utf8_slice_codeunits(times.cast(pa.timestamp(unit)).cast(pa.string()), len("2026-01-31 "))


# Each field of a wall-clock time, and the NumPy unit that it resolves.
_FIELDS: dict[str, tuple[_Field, str]] = {
    "year": (pc.year, "Y"),
    "short_year": (lambda times: pa.array(pc.year(times).to_numpy() % 100), "Y"),
    "week_year": (pc.iso_year, "Y"),
    "quarter": (pc.quarter, "M"),
    "month": (pc.month, "M"),
    "week": (pc.iso_week, "D"),
    "day": (pc.day, "D"),
    "day_of_year": (pc.day_of_year, "D"),
    "hour": (pc.hour, "h"),
    "hour_ending": (lambda times: pc.add(pc.hour(times), 1), "h"),
    "minute": (pc.minute, "m"),
    "second": (pc.second, "s"),
    **{unit: (_fraction(unit), unit) for unit in ("ms", "us", "ns")},
    "clock": (_clock, "ns"),
}


def _field(name: str, local: Ints, offsets: Ints) -> pa.Array:
    if name in _FIELDS:
        return _FIELDS[name][0](pa.array(local, pa.timestamp("ns")))
    values, rows = distinct(pa.array(offsets))
    texts = ["Z" if name == "zone" and not offset else spell_offset(offset) for offset in values.to_pylist()]
    return pa.array(texts, pa.string()).take(rows)


def fields_of(local: Ints, offsets: Ints) -> list[dict[str, object]]:
    """For a few times, what `str.format_map` needs to fill any template."""
    rows: list[dict[str, object]]
    rows = pa.table({name: _field(name, local, offsets) for name in (*_FIELDS, "offset", "zone")}).to_pylist()
    return rows


def _names(template: str) -> set[str]:
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def finest_unit(template: str) -> str:
    return min((_FIELDS[name][1] for name in _names(template) & _FIELDS.keys()), key=_UNITS.index)


def can_spell(template: str, local: Ints) -> bool:
    """Whether the template loses nothing of these times."""
    times = local.view("M8[ns]")
    whole = times.astype(f"M8[{finest_unit(template)}]")
    names = _names(template)
    if "week" in names:
        return bool((whole == times).all() and np.is_busday(whole.astype("M8[D]"), "Mon").all())
    return bool((whole == times).all() and not ("quarter" in names and (whole.astype(np.int64) % 3).any()))


def spell(template: str, local: Ints, offsets: Ints) -> pa.Array:
    pieces = []
    for literal, name, width, _ in Formatter().parse(template):
        pieces.append(literal)
        if name:
            pieces.append(pc.ascii_lpad(_field(name, local, offsets).cast(pa.string()), int(width or 0), "0"))
    return pc.binary_join_element_wise(*pieces, "")
