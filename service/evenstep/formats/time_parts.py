"""A time in several columns, joined into text for the time parser."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.budget import charge
from evenstep.core.options import Options
from evenstep.errors import InvalidInputError, listed, quote
from evenstep.formats.column_names import time_part
from evenstep.formats.columns import Column, as_text, distinct, is_text, matches, tidy, to_numpy

_BY_POSITION = ("year", "month", "day", "hour", "minute", "second")
_DATES = (("date",), ("year", "month", "day"), ("year", "day_of_year"))
_CLOCKS = ((), ("clock",), ("hour",), ("hour", "minute"), ("hour", "minute", "second"))
_LAYOUTS = (
    *(("year", period) for period in ("month", "quarter", "week")),
    *((*date, *clock) for date in _DATES for clock in _CLOCKS),
)
_PREFIXES = {"month": "-", "day": "-", "day_of_year": "-d", "quarter": "-q", "week": "-w", "minute": ":", "second": ":"}
_LONGEST_PART = 64


class JoinedTimes(NamedTuple):
    """Times as text, and the part of them that each column held."""

    texts: Column
    parts: dict[str, str]


def join_time_parts(columns: dict[str, Column], options: Options) -> JoinedTimes:
    spellings = {name: _spellings(name, column) for name, column in columns.items()}
    parts = _parts({name: values for name, (values, _) in spellings.items()})
    # Each part's text is copied to its rows, and then again into the whole.
    widths = (int(pc.max(pc.binary_length(values)).as_py() or 0) for values, _ in spellings.values())
    charge(len(next(iter(columns.values()))) * sum(16 + 2 * width for width in widths))
    pieces: list[Column] = []
    for name, part in list(parts.items()):
        values, rows = spellings[name]
        if part == "date":
            values = pc.replace_substring_regex(values, r"[ T]00:00[:.0]*(?:Z|[+-]00:?00)?$", "")
        elif part == "year":
            values = pc.replace_substring_regex(values, r"^([4-9]\d)$", r"19\1")
            values = pc.replace_substring_regex(values, r"^([0-3]\d)$", r"20\1")
        elif part in ("month", "quarter"):
            values = pc.replace_substring_regex(values, r"^[MmQq](\d\d?)$", r"\1")
        elif part == "hour" and "minute" not in parts.values() and (clocks := _as_clocks(values)) is not None:
            parts[name] = "clock"
            values = clocks
        elif part == "hour" and "minute" not in parts.values() and _is_hour_ending(name, values, options):
            parts[name] = "hour_ending"
            # Under snap=end the grid itself moves a time back into the hour that it ends.
            values = values if options.snap == "end" else _hour_before(values)
        if part in ("week", "minute", "second"):
            values = pc.replace_substring_regex(values, r"^(\d)$", r"0\1")
        pieces += [_text(_PREFIXES.get(part, " ") if pieces else ""), values.take(rows)]
    if list(parts.values())[-1].startswith("hour"):
        pieces.append(_text(":00"))
    return JoinedTimes(pc.binary_join_element_wise(*pieces, _text("")), parts)


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _spellings(name: str, column: Column) -> tuple[pa.Array, Column]:
    """The column's distinct values as text, and each row's index into those."""
    column = as_text(column) if isinstance(column, list) else column
    try:
        values, rows = distinct(column)
        if getattr(values.type, "tz", None):
            values = pc.local_timestamp(values)
        values = values if is_text(values.type) else values.cast(pa.large_string())
    except pa.ArrowException:
        raise InvalidInputError(
            f"column {quote(name)} holds {str(column.type)[:80]}, which is no part of a time",
            code="invalid_time",
            column=name,
        ) from None
    values = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(values), 0, _LONGEST_PART)
    return pc.replace_substring_regex(values, r"^(\d+)\.0*$", r"\1"), rows


def _mostly(values: pa.Array, pattern: str) -> bool:
    return bool(matches(tidy(values), pattern).mean() >= 0.5)


def _parts(columns: dict[str, pa.Array]) -> dict[str, str]:
    """Each column's part, coarsest first: by its name if the names make a time, or else by its position."""
    names = list(columns)
    order = _BY_POSITION if _mostly(columns[names[0]], r"\d{1,4}") else ("date", "hour", "minute", "second")
    by_position = list(order[: len(names)])
    by_name = [(time_part(name) or part).removesuffix("_ending") for name, part in zip(names, order, strict=False)]
    if _mostly(columns[names[-1]], r".*:.*"):
        by_name[-1] = by_position[-1] = "clock"
    for parts in (by_name, by_position):
        for layout in _LAYOUTS:
            if sorted(parts) == sorted(layout) and len(parts) == len(names):
                return {names[parts.index(part)]: part for part in layout}
    raise InvalidInputError(
        f"{listed(names)} do not make a time; give a date and a clock time or hour, or year,month,day,hour,minute",
        code="invalid_option",
        option="time_column",
    )


def _as_clocks(values: pa.Array) -> pa.Array | None:
    """For clock times without colons: 930, 093000, or the range 09 - 10. None for plain hour numbers."""
    if _mostly(values, r"\d\d? ?- ?\d\d?"):
        return pc.replace_substring_regex(values, r"^(\d\d?) ?- ?\d\d?$", r"\1:00")
    if not _mostly(values, r"\d{3,6}"):
        return None
    has_seconds = matches(values, r"\d{5,6}").any()
    padded = pc.if_else(pa.array(matches(values, r"\d+")), pc.ascii_lpad(values, 6 if has_seconds else 4, "0"), values)
    pattern, clock = (r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3") if has_seconds else (r"^(\d\d)(\d\d)$", r"\1:\2")
    return pc.replace_substring_regex(padded, pattern, clock)


def _is_hour_ending(name: str, values: pa.Array, options: Options) -> bool:
    """Whether hours count from 1 to 24, each naming the hour that it ends."""
    hours = set(to_numpy(values.filter(matches(values, r"\d\d?")).cast(pa.int64())).tolist())
    if 0 in hours:
        return False
    if 24 in hours or time_part(name) == "hour_ending":
        return True
    if 1 in hours and options.snap is None:
        raise InvalidInputError(
            f"column {quote(name)} has hour 1 but neither 0 nor 24, so its hours could start or end their intervals; "
            "set snap=floor if 1 is from 01:00, or snap=end if it is until 01:00",
            code="ambiguous_time",
            column=name,
            option="snap",
        )
    return options.snap == "end"


def _hour_before(values: pa.Array) -> pa.Array:
    """What is no hour stays as it is, to be refused as written."""
    is_hour = matches(values, r"[01]?\d|2[0-4]")
    hours = pc.if_else(pa.array(is_hour), values, _text("0")).cast(pa.int64())
    earlier = pa.array(np.asarray(to_numpy(hours)) - 1).cast(pa.large_string())
    return pc.if_else(pa.array(is_hour), earlier, values)
