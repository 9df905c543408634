"""pandas' periods in Arrow and Parquet. They are stored as counts since 1970, which would pass for epoch seconds."""

import re

import numpy as np
import pyarrow as pa

from evenstep.errors import InvalidInputError, quote
from evenstep.formats.columns import Column, to_numpy

_NAME = b"pandas.period"
_FREQUENCY = re.compile(r'"freq": ?"\d*(\w{1,3})(?:-(\w{3}))?"', re.ASCII)
_UNITS = {"M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"Q": 3, "Y": 12, "A": 12}
_MOST_COUNT = 2**36  # far outside the supported years, and no overflow in seconds


def with_period_starts(table: pa.Table) -> list[Column]:
    """The table's columns, with periods as the times at which they start."""
    return [_starts(field, column) for field, column in zip(table.schema, table.columns, strict=True)]


def _starts(field: pa.Field, column: Column) -> Column:
    # The type is an extension if pandas has registered it, and otherwise only the metadata tells.
    if getattr(field.type, "extension_name", "") == _NAME.decode():
        description = field.type.__arrow_ext_serialize__()
    elif field.metadata and field.metadata.get(b"ARROW:extension:name") == _NAME and field.type == pa.int64():
        description = field.metadata.get(b"ARROW:extension:metadata", b"")
    else:
        return column
    found = _FREQUENCY.search(description.decode(errors="replace"))
    frequency, last = found.groups() if found else ("", "")
    column = column.cast(pa.int64())
    counts = to_numpy(column.fill_null(0)).clip(-_MOST_COUNT, _MOST_COUNT)
    if frequency in _UNITS:
        starts = counts.view(f"M8[{_UNITS[frequency]}]")
    elif frequency in _MONTHS_IN and last in _MONTHS:
        starts = (counts * _MONTHS_IN[frequency] + _MONTHS.index(last) - 11).view("M8[M]")
    elif frequency == "W" and last in _WEEKDAYS:
        starts = (counts * 7 + _WEEKDAYS.index(last) - 10).view("M8[D]")
    else:
        raise InvalidInputError(
            f"column {quote(field.name)} holds pandas periods of a kind that is not read; convert it with to_timestamp",
            code="invalid_time",
            column=field.name,
        )
    return pa.array(starts.astype("M8[s]"), mask=np.asarray(to_numpy(column.is_null())))
