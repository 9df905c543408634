"""Where a CSV file's table starts, under any titles and notes, and what separates its fields."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from evenstep.core.names import fold
from evenstep.errors import InvalidInputError, MalformedBodyError, quote
from evenstep.formats.long_table import NO_READINGS
from evenstep.formats.numbers import MISSING, NUMBER
from evenstep.formats.roles import TIME_NAMES
from evenstep.formats.time_text import TIME

# Commas come last because the other two kinds of file often hold decimal commas.
_DELIMITERS = "\t;,"
_SEARCHED_LINES = 500
_SEARCHED_BYTES = 2**20
_LONGEST_CELL = 100
_is_unit = re.compile(r".{0,6}|\[.*\]|\(.*\)").fullmatch
_is_time, _is_number, _is_missing = (re.compile(pattern).fullmatch for pattern in (TIME, NUMBER, MISSING))


class Header(NamedTuple):
    """A CSV file's separator and column names, and where its rows start."""

    delimiter: str
    names: list[str]
    end: int
    """The byte at which the rows start."""


class _Line(NamedTuple):
    cells: list[str]
    end: int

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    def holds(self, test: Callable[[str], object]) -> bool:
        return any(bool(cell and test(cell[:_LONGEST_CELL].lower())) for cell in self.cells)


def find_header(body: bytes, time_columns: tuple[str, ...]) -> Header:
    text = body[:_SEARCHED_BYTES].decode(errors="ignore")  # the cut may fall inside a character
    text = "".join(islice(io.StringIO(text, newline=""), _SEARCHED_LINES))
    tables = {delimiter: list(_lines(text, delimiter)) for delimiter in _DELIMITERS}
    time_names = TIME_NAMES | {fold(name) for name in time_columns}
    for find in (lambda lines: _naming_a_time(lines, time_names), _above_the_times, _first_line):
        for delimiter, lines in tables.items():
            index = find(lines)
            if index is not None:
                last = index + _is_units(lines, index + 1)
                return Header(delimiter, _names(lines, index), len(text[: lines[last].end].encode()))
    if not text.strip():
        raise InvalidInputError(NO_READINGS, code="no_readings")
    first_line = text.strip().splitlines()[0]
    raise MalformedBodyError(f"the CSV has no fields separated by commas, semicolons or tabs: {quote(first_line)}")


def _lines(text: str, delimiter: str) -> Iterator[_Line]:
    """The lines that have several fields, not all empty."""
    source = io.StringIO(text, newline="")
    try:
        for cells in csv.reader(iter(source.readline, ""), delimiter=delimiter, skipinitialspace=True):
            if len(cells) > 1 and any(cell.strip() for cell in cells):
                yield _Line([cell.strip() for cell in cells], source.tell())
    except csv.Error:
        return


def _is_units(lines: list[_Line], index: int) -> bool:
    """A line such as `,,°C,[kWh]` between the names and the rows."""
    if not 0 < index < len(lines) - 1 or any(map(lines[index].holds, (_is_time, _is_number, _is_missing))):
        return False
    cells = lines[index].cells
    names = lines[index - 1].cells
    marked = any(re.fullmatch(r"|-|.*[°%/\[(].*", cell) for cell in cells)
    return marked and all(map(_is_unit, cells)) and len(cells) == len(names) and cells.count("") >= names.count("")


def _naming_a_time(lines: list[_Line], time_names: frozenset[str]) -> int | None:
    """A line with a time column's name and a digit below it. An export's "Date: ..." note has neither."""
    for index, line in enumerate(lines):
        for column, name in enumerate(line.cells):
            if fold(name.lstrip("#")) not in time_names or line.holds(_is_time):
                continue
            below = (other for other in lines[index + 1 :] if len(other.cells) > column and not other.is_comment)
            if any(re.search(r"\d", other.cells[column]) for other in islice(below, 2)):
                return index
    return None


def _above_the_times(lines: list[_Line]) -> int | None:
    for index, line in enumerate(lines):
        if not line.is_comment and line.holds(_is_time) and line.holds(_is_number):
            above = [i for i in range(index) if len(lines[i].cells) >= len(line.cells) - 1]
            words = [i for i in above if not any(map(lines[i].holds, (_is_time, _is_number, _is_missing)))]
            names = [i for i in words if not lines[i].is_comment and not _is_units(lines, i)] or words
            if not above:
                raise InvalidInputError(
                    f"the CSV has no header row above {quote(' '.join(line.cells))}", code="missing_column"
                )
            return names[-1] if names else above[0]
    return None


def _first_line(lines: list[_Line]) -> int | None:
    return next((index for index, line in enumerate(lines) if not line.is_comment), None)


def _names(lines: list[_Line], index: int) -> list[str]:
    names = [lines[index].cells[0].lstrip("# "), *lines[index].cells[1:]]
    # A separator may end the header alone, or the rows alone.
    row = next((line.cells for line in lines[index + 1 :] if not line.is_comment), names)
    if not any(names[len(row) :]) and not any(row[len(names) :]):
        names = (names + [""] * len(row))[: len(row)]
    return names
