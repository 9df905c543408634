"""The JSON that pandas' `to_json` and `to_dict` write, in each orient, as columns."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from evenstep.core.budget import checkpoint
from evenstep.core.limits import Limits
from evenstep.core.names import fold
from evenstep.core.options import Options
from evenstep.errors import InvalidInputError
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.columns import Column
from evenstep.formats.content import Content, all_match, content_of
from evenstep.formats.long_table import by_name
from evenstep.formats.roles import has_time_column

_is_whole = re.compile(r"-?\d{1,19}", re.ASCII).fullmatch
_ITEM = re.compile(r"""Timestamp\('([^']*)'(?:, \w+='[^']*')*\)|'([^'\\]*)'|"([^"\\]*)"|(-?\d+)""")
_is_tuple = re.compile(rf"\((?:(?:{_ITEM.pattern}), )+(?:{_ITEM.pattern})\)").fullmatch
_LONGEST_TUPLE = 1000
_LEAST_EPOCH = 10**8
_MILLISECONDS = range(10**11, 10**14)


@dataclass(frozen=True, slots=True)
class JsonFrame:
    """A frame's columns, and its index if it has one."""

    columns: dict[str, Column]
    index: list[Any] | None = None

    def table(self, options: Options) -> tuple[dict[str, Column], Options]:
        """With the index as a column, unless it only numbers the rows."""
        if not self.index:
            return self.columns, options
        if levels := _levels(self.index):
            return by_name([*levels, *self.columns], [*levels.values(), *self.columns.values()]), options
        index = _keys_as_numbers(self.index)
        is_time = not options.time_column or fold(options.time_column[0]) not in map(fold, self.columns)
        name = "index"
        if all(type(key) is int for key in index):
            largest = max(map(abs, index))
            if not is_time or has_time_column(self.columns, options, from_text=False):
                return self.columns, options
            if largest in _MILLISECONDS and not options.time_unit:  # pandas' unit, even for times near 1970
                options = options.model_copy(update={"time_unit": "ms"})
            elif largest < _LEAST_EPOCH and not options.time_column and not all_match(index, r"[12]\d{3}(?:\d\d){0,2}"):
                return self.columns, options
            name = "time"
        if is_time and options.time_column:
            name = options.time_column[0]
        return by_name(
            [name if name not in self.columns else "", *self.columns], [index, *self.columns.values()]
        ), options


def _levels(keys: list[Any]) -> dict[str, Column]:
    """A MultiIndex with times, whose keys pandas writes as Python prints tuples. Empty for any other index."""
    if not all(
        isinstance(key, str) and len(key) <= _LONGEST_TUPLE and _is_tuple(key) for key in with_checkpoints(keys)
    ):
        return {}
    rows = [["".join(groups) for groups in _ITEM.findall(key)] for key in with_checkpoints(keys)]
    if "Timestamp(" not in keys[0] or len(set(map(len, rows))) > 1:
        return {}
    return {f"level_{at}": list(level) for at, level in enumerate(zip(*rows, strict=True))}


def _keys_as_numbers(keys: list[Any]) -> list[Any]:
    return list(map(int, keys)) if all(isinstance(key, str) and _is_whole(key) for key in keys) else keys


def frame_of(document: dict[str, Any], limits: Limits) -> JsonFrame | None:
    """None if the document is in no orient that is an object."""
    values = list(document.values())
    if isinstance(document.get("data"), list) and isinstance(document.get("columns", document.get("index")), list):
        return _split(document, limits)
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        holds_objects = all(value and isinstance(value[0], dict) for value in values)
        return None if holds_objects else JsonFrame(by_name(list(document), values))
    if values and all(isinstance(value, dict) for value in values):
        inner = list(dict.fromkeys(chain.from_iterable(values)))
        if _is_index(list(document), inner):
            limits.check_table(len(values), len(inner))
            return JsonFrame(dict(transposed(values, inner)), list(document))
        limits.check_table(len(inner), len(values))
        return JsonFrame({name: _column(column, inner) for name, column in document.items()}, inner)
    if values and not any(isinstance(value, list | dict) for value in values) and _rank(list(document)) == 2:
        return JsonFrame({"value": values}, list(document))  # a Series
    return None


def _column(cells: dict[str, Any], index: list[str]) -> list[Any]:
    checkpoint()
    return list(map(cells.get, index))


def transposed(rows: list[dict[str, Any]], names: Collection[str]) -> Iterator[tuple[str, list[Any]]]:
    """Each name, and its values in these row objects. `names` has all their keys."""
    if 4 * sum(map(len, rows)) >= len(rows) * len(names):
        for name in names:
            checkpoint()
            yield name, [row.get(name) for row in rows]
        return
    # Most cells are absent, so visit only the others.
    columns = {name: [None] * len(rows) for name in with_checkpoints(names)}
    for at, row in enumerate(with_checkpoints(rows)):
        for name, value in row.items():
            columns[name][at] = value
    yield from columns.items()


def _is_index(outer: list[str], inner: list[str]) -> bool:
    """Whether the outer keys are the rows' labels, as in orient="index"."""
    return _rank(outer) > _rank(inner)


def _rank(keys: list[str]) -> int:
    """How much some keys look like an index: 2 for times, 1 for row numbers, 0 for names."""
    if keys and _levels(keys[:1]):
        return 2
    numbers = _keys_as_numbers(keys)
    if keys and numbers is not keys:
        return 2 if max(map(abs, numbers)) >= _LEAST_EPOCH or all_match(keys, r"[12]\d{3}(?:\d\d){0,2}") else 1
    return 2 if keys and content_of(keys, from_text=False) is Content.TIME else 0


def _split(document: dict[str, Any], limits: Limits) -> JsonFrame:
    """The orients "split" and "tight"."""
    index = document.get("index")
    data = document["data"]
    if index is not None and not (isinstance(index, list) and len(index) == len(data)):
        raise InvalidInputError(f"'index' must be a list with an entry for each of the {len(data)} rows of 'data'")
    if "columns" in document:
        columns = of_lists(list(map(_name, document["columns"])), data, limits)
    else:
        columns = {_name(document.get("name") or "value"): data}
    names = document.get("index_names")
    names = names if isinstance(names, list) else []
    if index and isinstance(index[0], list):
        levels = [_name(name or f"level_{at}") for at, name in enumerate(names or [None] * len(index[0]))]
        labels = of_lists(levels, index, limits)
    elif index and names and names[0]:
        labels = {_name(names[0]): index}
    else:
        return JsonFrame(columns, index)
    return JsonFrame(by_name([*labels, *columns], [*labels.values(), *columns.values()]))


def _name(label: Any) -> str:
    return "_".join(map(str, label)) if isinstance(label, list) else str(label)


def of_lists(names: list[str], rows: list[Any], limits: Limits) -> dict[str, Column]:
    limits.check_table(len(rows), len(names))
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise InvalidInputError(f"row {number} is not a list of {len(names)} values", row=number)
    return by_name(names, ([row[at] for row in rows] for at in range(len(names))))


def of_bare_lists(rows: list[Any], limits: Limits) -> dict[str, Column]:
    """The orient "values", which has no names unless its first row gives them."""
    first = rows[0]
    if first and all(isinstance(name, str) and not re.search(r"\d\d", name) for name in first):
        return of_lists(first, rows[1:], limits)
    return of_lists([f"column_{at}" for at in range(1, len(first) + 1)], rows, limits)
