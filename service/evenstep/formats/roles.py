"""Which columns of a table hold the time, the id and the values, as far as their names and contents say."""

import re
from dataclasses import dataclass
from itertools import takewhile

from evenstep.core.names import Names, fold
from evenstep.core.options import Options
from evenstep.errors import InvalidInputError, listed, quote
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.column_names import (
    ID_NAMES,
    TIME_NAMES,
    names_a_key,
    names_a_numbering,
    names_a_quality,
    names_a_row_index,
    names_a_start,
    names_a_subject,
    names_a_unit,
    names_an_annotation,
    names_an_end,
    time_part,
)
from evenstep.formats.columns import Column, cell, sample
from evenstep.formats.content import Content, all_match, content_of
from evenstep.formats.dates import LOOSE_PERIOD
from evenstep.formats.intervals import read_by_its_start
from evenstep.formats.time_text import DIGIT_DATE, DIGIT_HOUR, DIGIT_MONTH

_RECENT_EPOCH = r"(?:9[4-9]\d{7}|[12]\d{9})(?:\d{3}){0,3}(?:\.\d*)?"  # 2000 to 2065, in any unit
_DATE_ALONE = r"[^:]{1,8}|[^:]*[-/ ][^:]*|[^:]*\.[^:]*\.[^:]*|[^:]*[t ]00:00(?::00(?:\.0*)?)?"
_HOUR = r"(?:[01]?\d|2[0-4])(?:[0-5][05])?(?:\.0)?"  # perhaps with a round minute, as in 930
_DIGIT_CLOCK = r"(?:[01]?\d|2[0-4])(?:[0-5]\d){0,2}"
_HOUR_RANGE = r"[0-2]?\d ?- ?[0-2]?\d"
_is_lettered = re.compile(r"\d+[A-Za-z]{1,3}").fullmatch
_HOUR_NAMES = frozenset({"hour", "hours"})
_OUTPUT_FLAG = re.compile(r".+_(?:imputed|anomaly)", re.DOTALL)
_MOST_TIME_COLUMNS = 6


@dataclass(frozen=True, slots=True)
class Roles:
    """The columns that hold a table's time, id and values, and those that are left over."""

    time: tuple[str, ...]
    """One column, or the columns of its parts."""
    ids: tuple[str, ...]
    values: tuple[str, ...]
    left_over: dict[str, Content]
    """Columns other than numbers that have no role. The rows may yet show that one tells series apart."""
    candidates: tuple[str, ...] = ()
    """Those of them from which the rows must choose the id."""
    booleans: tuple[str, ...] = ()
    """Those of them that are values, unless one is chosen as the id."""
    hour: str | None = None
    """A column that completes the time, if rows of one date differ in it."""
    ignored: tuple[str, ...] = ()
    """The columns that are left out without the user saying so."""
    numbered: tuple[str, ...] = ()
    """Columns of numbers that may be labels, such as `store_id`. The rows may show that one tells series apart."""

    def possible_ids(self) -> tuple[str, ...]:
        """Empty if names and types settle the id, or leave only remarks, units and states beside one candidate."""
        rivals = [n for n in self.candidates if self.left_over[n] is not Content.SWITCH and not _may_be_no_id(n)]
        return (*self.ids, *rivals, *self.numbered) if len(rivals) > 1 or self.numbered else ()


class _Finder:
    def __init__(self, columns: dict[str, Column], options: Options, from_text: bool) -> None:
        self._columns = columns
        self._options = options
        self._from_text = from_text
        self._names = Names(columns)
        self._contents: dict[str, Content] = {}
        self.free = dict.fromkeys(columns)

    def content(self, name: str) -> Content:
        if name not in self._contents:
            column = self._columns[name]
            content = content_of(column, self._from_text, self._options.missing_values)
            if content is Content.NUMBER and (names_a_key(name) or names_a_subject(name)) and is_lettered(column):
                content = Content.TEXT
            self._contents[name] = content
        return self._contents[name]

    def holding(self, *contents: Content) -> list[str]:
        return [name for name in self.free if self.content(name) in contents]

    def named(self, names: frozenset[str]) -> list[str]:
        return [name for name in self.free if fold(name) in names]

    def numbers(self) -> list[str]:
        return [name for name in self.holding(Content.NUMBER) if not self._is_row_index(name)]

    def claim(self, names: list[str], option: str | None = None) -> tuple[str, ...]:
        for name in names:
            if name not in self.free:
                raise InvalidInputError(
                    f"column {quote(name)} is named twice in the options",
                    code="invalid_option",
                    column=name,
                    option=option,
                )
            del self.free[name]
        return tuple(names)

    def claim_option(self, option: str) -> tuple[str, ...] | None:
        wanted: tuple[str, ...] | None = getattr(self._options, option)
        if wanted is None:
            return None
        for joint in (",", ", "):  # a name may itself hold a comma
            if joint.join(wanted) in self._columns and wanted:
                wanted = (joint.join(wanted),)
        return self.claim([self._names.find(name, option, option=option) for name in wanted], option)

    def claim_covariates(self, values: tuple[str, ...]) -> tuple[str, ...]:
        """Those that are not among `values` already."""
        names = dict.fromkeys(covariate_columns(self._names, self._options))
        return self.claim([name for name in names if name not in values])

    def find_time(self) -> list[str]:
        """Empty if no column holds times."""
        found = self.named(TIME_NAMES)
        if len(found) != 1 or self.content(found[0]) is Content.CLOCK:
            found = [name for name in found if self.content(name) is not Content.CLOCK]
        if len(found) == 2 and (pair := self._date_and_digit_clock(found)):
            return pair
        found = found or self.holding(Content.TIME) or self._matching(_RECENT_EPOCH)
        found = self._one_time(found or self._matching(f"{DIGIT_DATE}|{DIGIT_HOUR}"))
        if not found:
            return self._time_parts() or self._one_time(self._matching(DIGIT_MONTH) or self._texts(LOOSE_PERIOD))
        clocks = (self.holding(Content.CLOCK) or self._hour_ranges()) if self._is_dates_alone(found[0]) else []
        clock = self._one_time(clocks)
        if len(clocks) > 1 and self._options.snap == "end":  # an end of 00:00 belongs to the next date
            raise read_by_its_start(clock[0])
        return found + clock

    def find_hour(self, time: tuple[str, ...]) -> str | None:
        hours = [
            name
            for name in with_checkpoints(self._columns)
            if time_part(name) in ("hour", "hour_ending") and name not in time
        ]
        if len(time) == len(hours) == 1 and all_match(self._columns[hours[0]], _HOUR):
            return hours[0] if self._is_dates_alone(time[0]) else None
        return None

    def find_named_id(self) -> list[str]:
        found = self.named(ID_NAMES)
        if len(found) > 1:
            raise several_ids(found)
        return found

    def find_id(self) -> tuple[list[str], list[str]]:
        """The id, or else the columns that could be."""
        contents = [Content.TEXT, Content.SWITCH, Content.MAYBE_NUMBER]
        found = self.holding(*contents, Content.DIGITS) if self.numbers() else self.holding(*contents)
        if len(found) == 1 and self.content(found[0]) in (Content.TEXT, Content.DIGITS) and not _may_be_no_id(found[0]):
            return found, []
        return [], found or self.holding(Content.BINARY)

    def find_values_in_text(self, has_id: bool) -> tuple[str, ...]:
        """In a table that has no numbers, states and amounts are the values, so they cannot be the id."""
        if self.numbers() or self.holding(Content.DIGITS):
            return ()
        found = self.holding(Content.BOOLEAN, Content.SWITCH, Content.MAYBE_NUMBER)
        could_be_id = len(found) > 1 and self.content(found[0]) is Content.MAYBE_NUMBER
        if could_be_id and not has_id and not self.holding(Content.TEXT):
            return self.claim(found[1:])  # ids such as 1A and 2B look like amounts
        return self.claim(found)

    def find_booleans(self) -> tuple[str, ...]:
        return tuple(filter(self._is_measured, self.holding(Content.BOOLEAN, Content.SWITCH)))

    def _is_measured(self, name: str) -> bool:
        """Not so the flags of an earlier result, nor words that remark on a reading, such as yes and no."""
        words = {value.strip().lower() for value in sample(self._columns[name]) if isinstance(value, str)}
        is_remark = words and (names_a_quality(name) or not words & {"true", "false", "on", "off"})
        return not is_remark and not _OUTPUT_FLAG.fullmatch(name)

    def _matching(self, pattern: str) -> list[str]:
        contents = (Content.NUMBER,) if pattern is _RECENT_EPOCH else (Content.NUMBER, Content.DIGITS)
        return [name for name in self.holding(*contents) if all_match(self._columns[name], pattern)]

    def _texts(self, pattern: str) -> list[str]:
        return [name for name in self.holding(Content.TEXT) if all_match(self._columns[name], pattern)]

    def _hour_ranges(self) -> list[str]:
        return [name for name in self.named(_HOUR_NAMES) if all_match(self._columns[name], _HOUR_RANGE)]

    def _date_and_digit_clock(self, names: list[str]) -> list[str]:
        """Such as 20260131 under "date" and 0930 under "time"."""
        date, clock = sorted(names, key=fold)
        is_pair = (fold(date), fold(clock)) == ("date", "time") and all_match(self._columns[clock], _DIGIT_CLOCK)
        return [date, clock] if is_pair and self._is_dates_alone(date) else []

    def _one_time(self, names: list[str]) -> list[str]:
        """An interval's start stands for it, or its end under `snap=end`."""
        if len(names) < 2:
            return names
        starts = [name for name in with_checkpoints(names) if names_a_start(name)]
        ends = [name for name in with_checkpoints(names) if names_an_end(name)]
        if len(starts) == len(ends) == 1 and starts != ends:
            return ends if self._options.snap == "end" else starts
        raise InvalidInputError(
            f"{listed(names)} could each be the time; choose with time_column",
            code="ambiguous_column",
            option="time_column",
        )

    def _time_parts(self) -> list[str]:
        """A year, and the finer parts that follow on from it."""
        parts: dict[str | None, str] = {}
        for name in with_checkpoints(self.free):
            part = time_part(name)
            parts.setdefault("minute" if part == "month" and part in parts else part, name)  # YYYY, MM, DD, hh, mm
        if "year" not in parts or not all_match(self._columns[parts["year"]], r"\d{4}(?:\.0)?"):
            return []
        if "month" not in parts and (periods := self._texts(r"m\d\d")):
            parts["month"] = periods[0]
        dates = (("month", "day"), ("day_of_year",), ("month",), ("quarter",), ("week",), ())
        chosen = ["year", *next(date for date in dates if parts.keys() >= set(date))]
        if chosen[-1].startswith("day") and (hour := next((h for h in ("hour", "hour_ending") if h in parts), None)):
            chosen += [hour, *takewhile(parts.__contains__, ("minute", "second"))]
        return [parts[part] for part in chosen]

    def _is_row_index(self, name: str) -> bool:
        return names_a_row_index(name) and all_match(self._columns[name], r"\d*")

    def _is_dates_alone(self, name: str) -> bool:
        column = self._columns[name]
        return all_match(column[:1], _DATE_ALONE) and all_match(column, _DATE_ALONE)  # one row mostly settles it


def covariate_columns(known: Names, options: Options) -> list[str]:
    """They are read as values, whatever they hold and whatever `value_columns` says."""
    wanted = {"future_columns": options.future_columns, "past_columns": options.past_columns}
    return [known.find(name, option, option=option) for option, names in wanted.items() for name in names]


def is_lettered(column: Column) -> bool:
    """Whether it starts with text such as 2A, which is an amount in one table and a label in another."""
    first = cell(column, 0) if len(column) else None
    return isinstance(first, str) and _is_lettered(first) is not None


def _may_be_labels(name: str, column: Column, options: Options) -> bool:
    return is_lettered(column) or (names_a_numbering(name) and not adds_up(options))


def adds_up(options: Options) -> bool:
    """Rows of several series, or of a finer time, still add up to a true total."""
    return options.agg in ("sum", "count")


def _may_be_no_id(name: str) -> bool:
    return names_an_annotation(name) or names_a_unit(name)


def has_time_column(columns: dict[str, Column], options: Options, *, from_text: bool) -> bool:
    return bool(_Finder(columns, options, from_text).find_time())


def several_ids(names: list[str]) -> InvalidInputError:
    could = "could each be the id; choose one or several" if len(names) > 1 else "could be the id; say whether it is"
    return InvalidInputError(
        f"{listed(names)} {could} with id_column (id_column= for none)",
        code="ambiguous_column",
        option="id_column",
    )


def find_roles(columns: dict[str, Column], options: Options, *, from_text: bool) -> Roles:
    """`from_text` says that the source has no types, so that digits are numbers."""
    finder = _Finder(columns, options, from_text)
    time, ids, values = map(finder.claim_option, ("time_column", "id_column", "value_columns"))
    covariates = finder.claim_covariates(values or ()) if options.covariates else ()
    time = time or finder.claim(finder.find_time())
    if not time:
        raise InvalidInputError(
            f"no time column among {listed(columns)}; name it with time_column",
            code="missing_column",
            option="time_column",
        )
    if len(time) > _MOST_TIME_COLUMNS:
        raise InvalidInputError(
            "time_column takes at most a year, month, day, hour, minute and second",
            code="invalid_option",
            option="time_column",
        )

    if ids is None:
        ids = finder.claim(finder.find_named_id()) or None
    values = values or finder.find_values_in_text(has_id=ids is not None)
    candidates: list[str] = []
    if ids is None:
        found, candidates = finder.find_id()
        ids = finder.claim(found)
    numbers = finder.numbers() if options.id_column is None and not values else []
    may_label = len(numbers) > 1  # else it is the value
    numbered = tuple(name for name in numbers if may_label and _may_be_labels(name, columns[name], options))
    values = values or finder.claim(finder.numbers() or finder.holding(Content.DIGITS))
    if not values and not covariates:
        others = [name for name in columns if name not in time and fold(name) not in ID_NAMES and len(columns[name])]
        example = f": {quote(others[0])} holds {quote(cell(columns[others[0]], 0))}" if others else ""
        raise InvalidInputError(
            f"no column of numbers among {listed(columns)}{example}", code="missing_column", option="value_columns"
        )

    values += covariates
    hour = None if options.time_column else finder.find_hour(time)
    if options.id_column is not None and options.value_columns:
        return Roles(time, ids, values, {}, hour=None if hour in ids else hour)
    left_over = {name: finder.content(name) for name in finder.free if finder.content(name) is not Content.NUMBER}
    booleans = () if options.value_columns else finder.find_booleans()
    measured = set(booleans)
    ignored = tuple(name for name in left_over if name not in measured)
    hour = None if hour in ids else hour
    return Roles(time, ids, values, left_over, tuple(candidates), booleans, hour, ignored, numbered)
