"""What a column holds, judged by its type or else by its text."""

from enum import Enum, auto
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Mask
from evenstep.core.budget import checkpoint
from evenstep.formats.columns import (
    Column,
    Texts,
    as_list_if_few,
    as_sent,
    as_text,
    compiled,
    distinct,
    extracted,
    is_binary,
    is_number,
    is_text,
    matches,
    sample,
    tidy,
    value_type,
)
from evenstep.formats.number_text import AMOUNT, MARKS, NUMBER, STATES, is_missing, with_leading_minus
from evenstep.formats.time_text import CLOCK, TIME

_LONGEST_SAMPLE = 100


class Content(Enum):
    """What a column holds."""

    TIME = auto()
    CLOCK = auto()
    NUMBER = auto()
    DIGITS = auto()
    """Whole numbers that a typed source holds as text: labels, unless there are no other numbers."""
    BOOLEAN = auto()
    SWITCH = auto()
    """Words for two states, such as on and off. They are the id only if they tell series apart."""
    MAYBE_NUMBER = auto()
    """Amounts in several units, or marks for missing: labels, unless there are no other values."""
    TEXT = auto()
    BINARY = auto()
    OTHER = auto()


def all_match(column: Column, pattern: str) -> bool:
    """Whether a sample of the column does."""
    return bool(matches(_sample_texts(column), pattern).all())


def content_of(column: Column, from_text: bool, missing_values: tuple[str, ...] = ()) -> Content:
    """`from_text` says that the source has no types, so that digits are numbers."""
    checkpoint()
    if isinstance(column, list):
        types = set(map(type, column)) - {type(None)}
        if types & {int, float} or not types:
            return Content.NUMBER
        if str not in types:
            return Content.BOOLEAN if types == {bool} else Content.OTHER
        return _text_content(as_text(column), from_text, missing_values)
    kind = value_type(column)
    if is_text(kind):
        return _text_content(column, from_text, missing_values)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Content.TIME
    if pa.types.is_time(kind):
        return Content.CLOCK
    if pa.types.is_boolean(kind):
        return Content.BOOLEAN
    if is_binary(kind):
        return Content.BINARY
    return Content.NUMBER if is_number(kind) or pa.types.is_null(kind) else Content.OTHER


def _sample_texts(column: Column) -> Texts:
    return tidy([(as_sent(value) or "")[:_LONGEST_SAMPLE] for value in sample(column)])


def _without(texts: Texts, rows: Mask) -> Texts:
    return list(compress(texts, ~rows)) if isinstance(texts, list) else texts.filter(~rows)


def _text_content(column: Column, from_text: bool, missing_values: tuple[str, ...]) -> Content:
    # A sample can prove a column to be numbers or times. Only all its values can prove it to be text.
    texts = _sample_texts(column)
    if not is_missing(texts, missing_values).all():
        content = _judge(texts, from_text, missing_values)
        if content in (Content.TIME, Content.CLOCK, Content.NUMBER):
            return content
    return _judge(tidy(_distinct_texts(column)), from_text, missing_values)


def _distinct_texts(column: Column) -> Texts:
    values = distinct(column)[0]
    return as_list_if_few(values.fill_null("") if values.null_count else values)


def _judge(texts: Texts, from_text: bool, missing_values: tuple[str, ...]) -> Content:
    missing = is_missing(texts, missing_values)
    present = _without(texts, missing)
    if len(present) == 0:
        return Content.NUMBER
    for content, pattern in ((Content.TIME, TIME), (Content.CLOCK, CLOCK)):
        if 2 * np.count_nonzero(matches(present, pattern)) > len(present):
            return content
    # One number makes a column of numbers, so that its stray text is reported rather than taken for an id.
    numbers = matches(present, NUMBER)
    if numbers.any():
        if from_text or missing.any() or (numbers & ~matches(present, r"\d+")).any():
            return Content.NUMBER
        return Content.DIGITS

    present = _without(present, matches(present, MARKS))
    if len(present) == 0:
        return Content.MAYBE_NUMBER
    if matches(with_leading_minus(present), NUMBER).all():
        return Content.NUMBER
    if not matches(present, f"{AMOUNT}|{'|'.join(STATES)}").all():
        return Content.TEXT
    for content, pattern in ((Content.BOOLEAN, "true|false"), (Content.SWITCH, "|".join(STATES))):
        if matches(present, pattern).all():
            return content
    return Content.NUMBER if _have_one_unit(present) else Content.MAYBE_NUMBER


def _have_one_unit(texts: Texts) -> bool:
    if isinstance(texts, list):
        units = {found and found.group("before", "after") for found in map(compiled(AMOUNT).fullmatch, texts)}
        return len(units) == 1 and None not in units
    amounts = extracted(texts, f"^{AMOUNT}$")
    return amounts.null_count == 0 and all(len(pc.unique(amounts.field(end))) == 1 for end in ("before", "after"))
