"""Where a CSV file's table starts, under any titles and notes, and what separates its fields."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from evenstep.core.budget import checkpoint
from evenstep.core.names import fold
from evenstep.errors import InvalidInputError, MalformedBodyError, quote
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.column_names import TIME_NAMES, names_a_time
from evenstep.formats.number_text import MISSING, NUMBER, STATES
from evenstep.formats.rows import no_readings
from evenstep.formats.time_text import TIME
from evenstep.formats.wide_table import names_a_date

# Commas come last because the other two kinds of file often hold decimal commas.
DELIMITERS = "\t;,"
_SEARCHED_LINES = 500
_SEARCHED_BYTES = 2**20
_LONGEST_CELL = 100
_MOST_SUBHEADINGS = 4
_YEAR_AND_MONTH = {("year", "month"), ("Year", "Month"), ("YEAR", "MONTH")}
_is_unit = re.compile(r".{0,6}|\[.*\]|\(.*\)").fullmatch
_is_time = re.compile(TIME).fullmatch
_is_number = re.compile(NUMBER).fullmatch
_is_missing = re.compile(MISSING).fullmatch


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

    @property
    def is_words(self) -> bool:
        return not any(map(self.holds, (_is_time, _is_number, _is_missing)))

    def names_all_of(self, row: "_Line") -> bool:
        """The first column may go unnamed."""
        return all(name or not cell for name, cell in zip(self.cells[1:], row.cells[1:], strict=False))

    def holds(self, test: Callable[[str], object]) -> bool:
        checkpoint()
        return any(bool(cell and test(cell[:_LONGEST_CELL].lower())) for cell in with_checkpoints(self.cells))


def find_header(body: bytes, time_columns: tuple[str, ...], delimiters: str = DELIMITERS) -> Header:
    text = body[:_SEARCHED_BYTES].decode(errors="ignore")  # the cut may fall inside a character
    text = "".join(islice(io.StringIO(text, newline=""), _SEARCHED_LINES))
    tables = {delimiter: list(_lines(text, delimiter)) for delimiter in delimiters if delimiter in text}
    by_name = partial(_naming_a_time, time_names=TIME_NAMES | {fold(name) for name in time_columns})
    for find in (by_name, _dates_across, _above_the_times, _above_the_numbers, _first_line):
        for delimiter, lines in tables.items():
            index = find(lines)
            if index is not None:
                below = _subheadings(lines, index)
                last = below[-1] if below else lines[index]
                return Header(delimiter, _names(lines, index, below), len(text[: last.end].encode()))
    if not text.strip():
        raise no_readings()
    if delimiters == DELIMITERS and "|" in text:
        return find_header(body, time_columns, "|")
    first_line = text.strip().splitlines()[0]
    raise MalformedBodyError(f"the CSV has no fields separated by commas, semicolons or tabs: {quote(first_line)}")


def _lines(text: str, delimiter: str) -> Iterator[_Line]:
    """The lines that have several fields, not all empty."""
    checkpoint()
    source = io.StringIO(text, newline="")
    try:
        for cells in csv.reader(iter(source.readline, ""), delimiter=delimiter, skipinitialspace=True):
            if len(cells) > 1 and any(stripped := list(map(str.strip, cells))):
                yield _Line(stripped, source.tell())
    except csv.Error:
        return


def _subheadings(lines: list[_Line], index: int) -> list[_Line]:
    """The lines of units and the like between the names and the rows. They hold no reading."""
    width = len(lines[index].cells)
    below = lines[index + 1 : min(index + 1 + _MOST_SUBHEADINGS, len(lines) - 1)]
    return list(takewhile(lambda line: len(line.cells) == width and _holds_no_reading(line), below))


def _holds_no_reading(line: _Line) -> bool:
    return line.is_words and not line.holds(STATES.__contains__)


def _is_units(lines: list[_Line], index: int) -> bool:
    """A line such as `,,°C,[kWh]` between the names and the rows."""
    if not 0 < index < len(lines) - 1 or not lines[index].is_words:
        return False
    cells = lines[index].cells
    names = lines[index - 1].cells
    marked = any(cell in ("", "-") or re.search(r"[°%/\[(]", cell) for cell in cells)
    return marked and all(map(_is_unit, cells)) and len(cells) == len(names) and cells.count("") >= names.count("")


def _naming_a_time(lines: list[_Line], time_names: frozenset[str]) -> int | None:
    """A line with a time column's name and a digit below it. An export's "Date: ..." note has neither."""
    for index, line in enumerate(lines):
        checkpoint()
        names = with_checkpoints(line.cells)
        columns = [column for column, name in enumerate(names) if fold(name.lstrip("#")) in time_names]
        columns = columns or [at for at, pair in enumerate(pairwise(line.cells)) if pair in _YEAR_AND_MONTH]
        if not columns or line.holds(_is_time):
            continue
        skipped = len(_subheadings(lines, index))
        if skipped and not line.names_all_of(lines[index + skipped + 1]):
            skipped = 0
        if _has_digits(lines[index + 1 :], columns, max(2, skipped + 1)):
            return index
    return None


def _has_digits(lines: list[_Line], columns: list[int], depth: int) -> bool:
    """Whether one of these columns, given in order, has a digit in the first `depth` rows that reach it."""
    rest = (line.cells for line in lines if not line.is_comment)
    rows: list[list[str]] = []
    for column in with_checkpoints(columns):
        rows = [cells for cells in rows if len(cells) > column]
        rows += islice((cells for cells in rest if len(cells) > column), depth - len(rows))
        if any(re.search(r"\d", cells[column]) for cells in rows):
            return True
    return False


def _dates_across(lines: list[_Line]) -> int | None:
    """The first line as full as the table's, if it names dates and the next line does not."""
    fullest = max((len(line.cells) - line.cells.count("") for line in lines if not line.is_comment), default=0)
    for index, line in enumerate(lines[:-1]):
        if not line.is_comment and len(line.cells) - line.cells.count("") == fullest:
            dates = list(filter(names_a_date, with_checkpoints(line.cells)))
            is_first = not any(len(other.cells) == len(line.cells) and _is_names(other) for other in lines[:index])
            are_enough = 2 * len(dates) >= min(fullest, 8) or list(filter(None, line.cells))[-3:] == dates
            is_wide = len(dates) > 1 and are_enough and not lines[index + 1].holds(_is_time)
            return index if is_wide and is_first else None
    return None


def _is_names(line: _Line) -> bool:
    return line.is_words and line.cells.count("") <= 1


def _above_the_times(lines: list[_Line]) -> int | None:
    for index, line in enumerate(lines):
        if not line.is_comment and line.holds(_is_time) and line.holds(_is_number):
            above = [i for i in range(index) if len(lines[i].cells) >= len(line.cells) - 1]
            if not above:
                raise InvalidInputError(
                    f"the CSV has no header row above {quote(' '.join(line.cells))}", code="missing_column"
                )
            words = [i for i in above if lines[i].is_words]
            names = [i for i in words if not lines[i].is_comment and not _is_units(lines, i)] or words
            if (named := _named_as_time(lines, index)) is not None:
                return named
            return names[-1] if names else above[0]
    return None


def _above_the_numbers(lines: list[_Line]) -> int | None:
    """For rows whose times are digits, such as 20260131 or a year, a month and a day."""
    rows = [i for i, line in enumerate(lines) if not line.is_comment and line.holds(_is_number)]
    if not rows:
        return None
    ((width, _),) = Counter(len(lines[i].cells) for i in rows).most_common(1)
    first_row = next(i for i in rows if len(lines[i].cells) == width)
    if (named := _named_as_time(lines, first_row)) is not None:
        return named
    block = _words_above(lines, first_row)
    if plain := [i for i in block if not lines[i].is_comment]:
        return min(plain, key=lambda i: lines[i].cells.count(""))
    return next((i for i in reversed(block) if i == block[0] or not _is_units(lines, i)), None)


def _words_above(lines: list[_Line], index: int) -> list[int]:
    """The lines of words, as wide as this line, that lie directly above it."""
    above = range(index - 1, max(index - 2 - _MOST_SUBHEADINGS, -1), -1)
    return list(takewhile(lambda i: len(lines[i].cells) == len(lines[index].cells) and lines[i].is_words, above))[::-1]


def _named_as_time(lines: list[_Line], first_row: int) -> int | None:
    """The line of words above a row that has a name such as "Date/Time", and no blank names."""
    for index in reversed(_words_above(lines, first_row)):
        if lines[index].names_all_of(lines[first_row]) and any(map(names_a_time, with_checkpoints(lines[index].cells))):
            return index
    return None


def _first_line(lines: list[_Line]) -> int | None:
    return next((index for index, line in enumerate(lines) if not line.is_comment), None)


def _names(lines: list[_Line], index: int, below: list[_Line]) -> list[str]:
    names = [lines[index].cells[0].lstrip("# "), *lines[index].cells[1:]]
    labelled = len(list(takewhile(bool, names)))
    row = next((line for line in lines[index + 1 :] if not line.is_comment), _Line(names, 0))
    levels = [lines[i].cells[labelled:] for i in _words_above(lines, index) if lines[i].names_all_of(row)]
    if any(row.cells[labelled:]) and not any(names[labelled:]) and levels:
        # pandas gives its index's names a line of their own, under the levels of the columns' names.
        unique = [level for level in levels if _are_unique(level)]
        names[labelled:] = unique[0] if unique else _joined(levels)
    elif below and not _are_unique(names):
        counts = Counter(names)
        longer = _joined([names, below[0].cells])
        names = [name if counts[name] == 1 or not name else longer[at] for at, name in enumerate(names)]
    # A separator may end the header alone, or the rows alone.
    width = len(row.cells)
    if not any(names[width:]) and not any(row.cells[len(names) :]):
        names = (names + [""] * width)[:width]
    return names


def _are_unique(names: list[str]) -> bool:
    return len(set(names) - {""}) == len(names) - names.count("")


def _joined(levels: list[list[str]]) -> list[str]:
    return ["_".join(filter(None, cells)) for cells in zip(*levels, strict=True)]
