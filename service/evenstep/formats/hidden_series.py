"""Tables whose series are told apart by a column that was not taken for the id. Reading on would mix them."""

import numpy as np

from evenstep.core.arrays import Floats, Ints
from evenstep.core.names import fold
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.columns import Column, as_text, distinct
from evenstep.formats.roles import ID_NAMES, Roles
from evenstep.formats.rows import Rows

_FEWEST_TIMES = 2


def refuse_hidden_labels(columns: dict[str, Column], roles: Roles, rows: Rows, times: Ints) -> None:
    """A label that tells apart most rows of one id and time is part of the id."""
    if not roles.labels or not any(fold(name) in ID_NAMES for name in roles.ids):
        return
    series = rows.series()
    order = np.lexsort((times, series))
    repeats = (np.diff(series[order]) == 0) & (np.diff(times[order]) == 0)
    for name in roles.labels if repeats.any() else ():
        column = columns[name]
        codes = distinct(as_text(column) if isinstance(column, list) else column)[1]
        if (repeats & (np.diff(codes[order]) != 0)).sum() * 4 >= len(times):
            both = ",".join([*roles.ids, name])
            raise InvalidInputError(
                f"rows of one id and time differ in column {quote(name)}; set id_column to {quote(both)} "
                f"to keep them apart, or to {quote(roles.ids[0])} to combine them",
                code="ambiguous_column",
                column=name,
                option="id_column",
            )


def refuse_numbered_series(numbers: dict[str, Floats], times: Ints) -> None:
    """In a table with no id: whole numbers that recur from time to time, and never twice at one, are an id."""
    if len(numbers) < 2 or (times[1:] > times[:-1]).all():
        return
    instants, time_of = np.unique(times, return_inverse=True)
    if len(instants) < _FEWEST_TIMES or 4 * len(instants) > 3 * len(times):
        return
    for name, column in numbers.items():
        if (column == np.rint(column)).all():
            labels, label_of = np.unique(column, return_inverse=True)
            recurs = _FEWEST_TIMES * len(labels) <= len(times) and len(labels) <= 2 * np.bincount(time_of).max()
            if recurs and len(np.unique(time_of * len(labels) + label_of)) >= 0.95 * len(times):
                raise InvalidInputError(
                    f"rows of one time differ in column {quote(name)}, as if it numbered the series; set id_column "
                    f"to {quote(name)} to keep them apart, or to nothing (id_column=) to combine them",
                    code="ambiguous_column",
                    column=name,
                    option="id_column",
                )
