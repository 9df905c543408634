"""For `schema=input`: how the input names, types and spells its ids and times."""

import contextlib
import re
from collections.abc import Sequence
from itertools import product

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Ints
from evenstep.core.instants import DAY
from evenstep.core.options import Options
from evenstep.core.readings import Readings
from evenstep.core.source import Source, TimeColumn
from evenstep.formats.columns import Column, as_text, cell, is_number, is_text, value_type
from evenstep.formats.stated_zones import parse_offset, to_local, zone_of_type, zone_with_offsets
from evenstep.formats.time_templates import ISO_DATE, ISO_LOCAL, ISO_ZONED, fields_of
from evenstep.formats.times import TimeInput
from evenstep.formats.typed_times import Kind, Times

_DIGIT_DATE = "{year}{month:02}{day:02}"
_DATES = (
    ISO_DATE,
    _DIGIT_DATE,
    *(
        mark.join(order)
        for day, month in (("{day:02}", "{month:02}"), ("{day}", "{month}"))
        for year in ("{year}", "{short_year:02}")
        for order in ((day, month, year), (month, day, year), (year, month, day))
        for mark in "/.-"
    ),
)
_MINUTES = "{hour:02}:{minute:02}"
_SECONDS = _MINUTES + ":{second:02}"
_CLOCKS = (
    *(_SECONDS, _MINUTES, _SECONDS + ".{ms:03}", _SECONDS + ".{us:06}", _SECONDS + ".{ns:09}"),
    *("{hour}:{minute:02}", "{hour}:{minute:02}:{second:02}"),
)
_WHOLE_TIMES = (
    *_DATES,
    *("{year}", "{year}-{month:02}", "{year}{month:02}", "{year}-Q{quarter}", "{year}Q{quarter}"),
    "{week_year}-W{week:02}",
    *(ISO_DATE + "".join(rest) for rest in product("T ", _CLOCKS, ("", "{offset}", "{zone}"))),
    *(f"{date} {clock}" for date, clock in product(_DATES[1:], _CLOCKS)),
    *(_DIGIT_DATE + clock.replace(":{", "{") for clock in ("{hour:02}", _MINUTES, _SECONDS)),
)
_PART_TEMPLATES = {
    "date": _DATES,
    "clock": ("{clock}", *_CLOCKS, *(clock.replace(":{", "{") for clock in (_MINUTES, _SECONDS, *_CLOCKS[-2:]))),
    "year": ("{year}", "{short_year:02}"),
    "quarter": ("{quarter}", "{quarter:02}", "Q{quarter}"),
    "month": ("{month}", "{month:02}", "M{month:02}"),
}
_OFFSET = re.compile(r":\d\d(?:[.,]\d+)? ?([+-]\d\d(?::?\d\d)?)$")
_SAMPLED_ROWS = 32

_Fields = list[dict[str, object]]


def describe_input(
    ids: dict[str, Column], names: list[str], time: TimeInput, times: Times, readings: Readings, options: Options
) -> Source:
    """`ids` has the id columns, with one value for each series in `names`."""
    kinds = np.broadcast_to(times.kinds, len(times.ns))
    good = np.flatnonzero(kinds >= Kind.LOCAL)
    sampled = good[np.linspace(0, len(good) - 1, min(len(good), _SAMPLED_ROWS)).astype(int)]
    kind = Kind(kinds[sampled[0]]) if len(sampled) else Kind.LOCAL
    sampled = sampled[kinds[sampled] == kind]
    ns = times.ns[sampled]

    grid_zone = options.tz or times.zone or "UTC"
    column_type = _type_of(time.column)
    if getattr(column_type, "tz", None):
        zone = zone_of_type(column_type) or "UTC"
    elif kind == Kind.ZONED:
        zone = times.zone or _zone_of_texts(_texts(time.column, sampled), ns, grid_zone)
    else:
        zone = times.local_zone if kind == Kind.LOCAL else "UTC"
    local = ns if kind == Kind.LOCAL else to_local(zone, ns)
    fields = fields_of(local, local - ns)

    if time.parts:
        by_week = any(part == "week" for part, _ in time.parts.values())
        columns = tuple(
            _time_part(name, "week_year" if by_week and part == "year" else part, column, sampled, fields)
            for name, (part, column) in time.parts.items()
        )
    else:
        columns = (TimeColumn(time.name, column_type, _spelling(time.column, kind, sampled, fields)),)
    return Source(
        {name: _as_array(column) for name, column in ids.items()},
        {name: position for position, name in enumerate(names)},
        columns,
        zone,
        grid_zone,
        _month_ends(readings, grid_zone),
    )


def _as_array(column: Column) -> Column:
    if not isinstance(column, list):
        return column
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if set(map(type, column)) - {type(None)} in ({int}, {float}, {int, float}, {str}):
            return pa.array(column)
    return as_text(column).cast(pa.string())


def _type_of(column: Column) -> pa.DataType:
    kind = value_type(_as_array(column))
    return pa.timestamp("ns") if pa.types.is_null(kind) else kind


def _texts(column: Column, rows: Ints) -> list[str]:
    return [str(cell(column, row)).strip().removesuffix(".0") for row in rows.tolist()]


def _spelling(column: Column, kind: Kind, rows: Ints, fields: _Fields) -> str:
    column_type = _type_of(column)
    if pa.types.is_date(column_type):
        return ISO_DATE
    if pa.types.is_timestamp(column_type):
        return ISO_ZONED if column_type.tz else ISO_LOCAL
    if kind > Kind.ZONED:
        return kind.name.lower()
    if is_number(column_type) and not fields:
        return "s"
    return _template(_WHOLE_TIMES, _texts(column, rows), fields) or (ISO_ZONED if kind == Kind.ZONED else ISO_LOCAL)


def _time_part(name: str, part: str, column: Column, rows: Ints, fields: _Fields) -> TimeColumn:
    templates = _PART_TEMPLATES.get(part, (f"{{{part}}}", f"{{{part}:02}}"))
    kind = _type_of(column)
    is_spelled = is_text(kind) or is_number(kind)
    template = _template(templates, _texts(column, rows), fields) if is_spelled else None
    return TimeColumn(name, kind, template or templates[0])


def _template(templates: Sequence[str], texts: list[str], fields: _Fields) -> str | None:
    """The one that gives most of these texts."""

    def hits(template: str, rows: slice = slice(None)) -> int:
        return sum(template.format_map(each) == text for each, text in zip(fields[rows], texts[rows], strict=True))

    return max((template for template in templates if hits(template, slice(2))), key=hits, default=None)


def _zone_of_texts(texts: list[str], instants: Ints, grid_zone: str) -> str:
    offsets = np.array([parse_offset(found[1]) if (found := _OFFSET.search(text)) else 0 for text in texts])
    if not offsets.any():
        return "UTC"
    if (to_local(grid_zone, instants) - instants == offsets).all():
        return grid_zone
    return zone_with_offsets(instants, offsets) or "UTC"


def _month_ends(readings: Readings, zone: str) -> dict[str, tuple[int, int]]:
    counts = np.diff(readings.offsets)
    starts = readings.offsets[:-1][counts > 0]
    if len(starts) == 0 or (to_local(zone, readings.times[starts]) % DAY).all():
        return {}
    next_days = (to_local(zone, readings.times) + DAY).view("M8[ns]")
    next_months = next_days.astype("M8[M]")
    at_month_ends = np.logical_and.reduceat(next_months == next_days, starts)
    months = next_months.view(np.int64) - 1
    divisors = np.gcd.reduceat(months - np.repeat(months[starts], counts[counts > 0]), starts)
    names = [name for name, count in zip(readings.ids, counts.tolist(), strict=True) if count]
    return {names[i]: (int(months[starts[i]]), int(divisors[i])) for i in np.flatnonzero(at_month_ends).tolist()}
