"""Which columns of a table hold the time, the id and the values. Where that is unclear, the user is asked."""

import re
from dataclasses import dataclass
from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.names import Names, fold
from evenstep.core.options import Options
from evenstep.errors import InvalidInputError, listed, quote
from evenstep.formats.columns import Column, as_text, distinct, is_number, is_text, matches, sample, tidy, value_type
from evenstep.formats.numbers import MISSING, NUMBER
from evenstep.formats.time_text import CLOCK, TIME

TIME_NAMES = frozenset({"timestamp", "time", "ds", "date", "datetime", "_time", "last_changed"})
ID_NAMES = frozenset({"id", "unique_id", "item_id", "series", "entity_id"})
_INDEX_NAME = re.compile(r"|unnamed: 0|__index_level_0__")
_AMOUNT = rf"(?P<before>[$€£¥]?) ?(?:{NUMBER}) ?(?P<after>[^\d\s]{{0,6}})"
_RECENT_EPOCH = r"(?:9[4-9]\d{7}|[12]\d{9})(?:\d{3}){0,3}(?:\.\d*)?"  # 2000 to 2065, in any unit
_DATE_ALONE = r"[^:]{1,8}|[^:]*[-/ ][^:]*|[^:]*\.[^:]*\.[^:]*|[^:]*[t ]00:00(?::00(?:\.0*)?)?"
_LONGEST_SAMPLE = 100


class Content(Enum):
    """What a column holds."""

    TIME = auto()
    CLOCK = auto()
    NUMBER = auto()
    DIGITS = auto()
    """Whole numbers that a typed source holds as text: labels, unless there are no other numbers."""
    TEXT = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Roles:
    """The columns that hold a table's time, id and values."""

    time: tuple[str, ...]
    """One column, or a date and a clock time."""
    ids: tuple[str, ...]
    values: tuple[str, ...]
    labels: tuple[str, ...]
    """Text columns that were left out without the user saying so."""


class _Finder:
    def __init__(self, columns: dict[str, Column], from_text: bool) -> None:
        self._columns = columns
        self._from_text = from_text
        self._names = Names(columns)
        self._contents = dict[str, Content]()
        self.free = dict.fromkeys(columns)

    def content(self, name: str) -> Content:
        if name not in self._contents:
            self._contents[name] = _content(self._columns[name], self._from_text)
        return self._contents[name]

    def holding(self, *contents: Content) -> list[str]:
        return [name for name in self.free if self.content(name) in contents]

    def named(self, names: frozenset[str]) -> list[str]:
        return [name for name in self.free if fold(name) in names]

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

    def claim_option(self, options: Options, option: str) -> tuple[str, ...] | None:
        wanted: tuple[str, ...] | None = getattr(options, option)
        if wanted is None:
            return None
        for joint in (",", ", "):  # a name may itself hold a comma
            if joint.join(wanted) in self._columns and wanted:
                wanted = (joint.join(wanted),)
        return self.claim([self._names.find(name, option, option=option) for name in wanted], option)

    def find_time(self) -> tuple[str, ...]:
        found = self.named(TIME_NAMES)
        if len(found) != 1 or self.content(found[0]) is Content.CLOCK:
            found = [name for name in found if self.content(name) is not Content.CLOCK]
        found = found or self.holding(Content.TIME)
        found = found or [
            name for name in self.holding(Content.NUMBER) if _all_match(self._columns[name], _RECENT_EPOCH)
        ]
        if not found:
            raise InvalidInputError(
                f"no time column among {listed(self._columns)}; name it with time_column",
                code="missing_column",
                option="time_column",
            )
        clocks = self.holding(Content.CLOCK) if len(found) == 1 and self._is_dates_alone(found[0]) else []
        for candidates in (found, clocks):
            if len(candidates) > 1:
                raise InvalidInputError(
                    f"{listed(candidates)} could each be the time; choose with time_column",
                    code="ambiguous_column",
                    option="time_column",
                )
        return self.claim(found + clocks)

    def find_id(self) -> tuple[str, ...]:
        found = self.named(ID_NAMES)
        if not found:
            has_numbers = any(not self._is_row_index(name) for name in self.holding(Content.NUMBER))
            found = self.holding(Content.TEXT, Content.DIGITS) if has_numbers else self.holding(Content.TEXT)
        if len(found) > 1:
            raise InvalidInputError(
                f"{listed(found)} could each be the id; choose one or several with id_column",
                code="ambiguous_column",
                option="id_column",
            )
        return self.claim(found)

    def find_values(self) -> tuple[str, ...]:
        numbers = [name for name in self.holding(Content.NUMBER) if not self._is_row_index(name)]
        return self.claim(numbers or self.holding(Content.DIGITS))

    def _is_row_index(self, name: str) -> bool:
        return bool(_INDEX_NAME.fullmatch(fold(name))) and _all_match(self._columns[name], r"\d*")

    def _is_dates_alone(self, name: str) -> bool:
        column = self._columns[name]
        return _all_match(column[:1], _DATE_ALONE) and _all_match(column, _DATE_ALONE)  # one row mostly settles it


def find_roles(columns: dict[str, Column], options: Options, *, from_text: bool) -> Roles:
    """`from_text` says that the source has no types, so that digits are numbers."""
    finder = _Finder(columns, from_text)
    time, ids, values = (finder.claim_option(options, name) for name in ("time_column", "id_column", "value_columns"))
    time = time or finder.find_time()
    if len(time) > 2:
        raise InvalidInputError(
            "time_column takes one column, or a date and a clock column", code="invalid_option", option="time_column"
        )
    chosen_ids = finder.find_id() if ids is None else ids
    values = values or finder.find_values()
    if not values:
        others = [name for name in columns if name not in time and fold(name) not in ID_NAMES]
        example = f": {quote(others[0])} holds {quote(sample(columns[others[0]])[0])}" if others else ""
        raise InvalidInputError(
            f"no column of numbers among {listed(columns)}{example}", code="missing_column", option="value_columns"
        )
    return Roles(time, chosen_ids, values, tuple(finder.holding(Content.TEXT)) if ids is None else ())


def _all_match(column: Column, pattern: str) -> bool:
    return bool(matches(_sample_texts(column), pattern).all())


def _sample_texts(column: Column) -> pa.Array:
    return tidy(pc.utf8_slice_codeunits(as_text(sample(column)), 0, _LONGEST_SAMPLE))


def _content(column: Column, from_text: bool) -> Content:
    if isinstance(column, list):
        types = set(map(type, column)) - {type(None)}
        if types & {int, float} or not types:
            return Content.NUMBER
        return _text_content(as_text(column), from_text) if str in types else Content.OTHER
    kind = value_type(column)
    if is_text(kind):
        return _text_content(column, from_text)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Content.TIME
    if pa.types.is_time(kind):
        return Content.CLOCK
    return Content.NUMBER if is_number(kind) or pa.types.is_null(kind) else Content.OTHER


def _text_content(column: Column, from_text: bool) -> Content:
    # A sample can prove a column to be numbers or times. Only all its values can prove it to be text.
    texts = _sample_texts(column)
    content = _judge(texts, from_text) if not matches(texts, MISSING).all() else Content.TEXT
    if content in (Content.TIME, Content.CLOCK, Content.NUMBER):
        return content
    return _judge(tidy(distinct(column)[0]), from_text)


def _judge(texts: pa.Array, from_text: bool) -> Content:
    missing = matches(texts, MISSING)
    present = texts.filter(~missing)
    if len(present) == 0:
        return Content.NUMBER
    for content, pattern in ((Content.TIME, TIME), (Content.CLOCK, CLOCK)):
        if matches(present, pattern).mean() > 0.5:
            return content
    # One number makes a column of numbers, so that its stray text is reported rather than taken for an id.
    numbers = matches(present, NUMBER)
    if numbers.any():
        if from_text or missing.any() or (numbers & ~matches(present, r"\d+")).any():
            return Content.NUMBER
        return Content.DIGITS
    if matches(present, "true|false").all():
        return Content.OTHER
    amounts = pc.extract_regex(present, f"^{_AMOUNT}$")
    one_unit = amounts.null_count == 0 and all(len(pc.unique(part)) == 1 for part in amounts.flatten())
    return Content.NUMBER if one_unit else Content.TEXT
