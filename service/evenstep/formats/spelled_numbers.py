"""Numbers with separators, units or words among them: what each distinct text could mean."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Floats, Ints, Mask, offsets_of
from evenstep.core.budget import charge
from evenstep.formats.columns import (
    Column,
    distinct,
    extracted,
    matches,
    replaced,
    stacked,
    tidy,
    to_mask,
    to_numpy,
    trim,
)
from evenstep.formats.number_text import AMOUNT, MARKS, MISSING, STATES, STYLES, is_missing, with_leading_minus

NO_READING = f"{MISSING}|{MARKS}"
# How a value is written. Each unit has a form of its own, from FIRST_UNIT on.
PLAIN, STATE, FIRST_UNIT = range(3)
NO_FORM = np.iinfo(np.int64).max
_STATE_VALUES = pa.array(STATES.values())
_BYTES_PER_TEXT = 100
_COPIES_OF_TEXT = 5


def states_of(texts: pa.Array) -> Floats:
    """1 or 0 for a word such as on or off, else NaN."""
    found = pc.index_in(texts, pa.array(list(STATES), texts.type))
    return np.array(to_numpy(_STATE_VALUES.take(found)))


class _Spellings:
    """Some columns' distinct texts, end to end: the form of each, and which decimal mark it fits."""

    def __init__(self, values: pa.Array, owners: Ints, missing_values: tuple[str, ...]) -> None:
        """`owners` numbers each text's column."""
        self.texts = with_leading_minus(tidy(values))
        self.missing = is_missing(self.texts, missing_values, NO_READING)
        self.states = np.where(self.missing, np.nan, states_of(self.texts))
        self.forms = np.where(self.states == self.states, STATE, PLAIN)
        point, comma = self._fit()
        without_numbers = np.bincount(owners, point | comma)[owners] == 0
        if without_numbers.any():
            self._strip_units(values, without_numbers)
            point, comma = self._fit()
        self.fits = {"point": point, "comma": comma}
        self.forms[~(point | comma) & (self.forms != STATE)] = NO_FORM
        self.proves = {"point": point & ~comma, "comma": comma & ~point}
        self.unclear = {sign: point & comma & to_mask(pc.match_substring(self.texts, sign)) for sign in ".,"}
        self._by_mark: dict[str, tuple[Floats, Mask]] = {}

    def _fit(self) -> list[Mask]:
        return [matches(self.texts, pattern) & ~self.missing for pattern in STYLES.values()]

    def _strip_units(self, values: pa.Array, among: Mask) -> None:
        parts = extracted(trim(values), f"(?i)^{AMOUNT}$")  # in the case as written: mW is not MW
        sign, before, number, after, close = (part.fill_null("") for part in parts.flatten())
        nothing = pa.scalar("", sign.type)
        units = pc.binary_join_element_wise(before, after, nothing)
        found = to_mask(pc.not_equal(units, "")) & (to_mask(pc.equal(sign, "(")) == to_mask(pc.equal(close, ")")))
        found &= among
        signed = pc.binary_join_element_wise(pc.replace_substring(sign, "(", "-"), pc.ascii_lower(number), nothing)
        self.texts = pc.if_else(pa.array(found), signed, self.texts)
        self.forms[found] = FIRST_UNIT + distinct(units)[1][found]

    def read(self, mark: str) -> tuple[Floats, Mask]:
        """Each text's number, and whether it is unreadable."""
        if mark not in self._by_mark:
            texts = pc.if_else(pa.array(self.fits[mark]), self.texts, pa.scalar(None, self.texts.type))
            texts = replaced(texts, "[ '\u2019,]" if mark == "point" else "[ '\u2019.]", "")
            numbers = to_numpy(pc.replace_substring(texts, ",", ".").cast(pa.float64()))
            is_state = self.forms == STATE
            self._by_mark[mark] = np.where(is_state, self.states, numbers), ~(self.fits[mark] | self.missing | is_state)
        return self._by_mark[mark]


class SpelledColumn(NamedTuple):
    """One column's part of the spellings, and each row's index into that part."""

    spellings: _Spellings
    part: slice
    rows: Ints
    votes: dict[str, int]
    """For each decimal mark, the rows that fit no other."""

    def unclear(self, sign: str) -> Mask:
        """The texts in which this sign could be a decimal mark or a thousands separator."""
        return self.spellings.unclear[sign][self.part]

    def read(self, mark: str) -> tuple[Floats, Mask, Ints | None]:
        """Each row's number, whether it is unreadable, and its form if there are several."""
        all_numbers, all_unreadable = self.spellings.read(mark)
        numbers = all_numbers[self.part][self.rows]
        unreadable = all_unreadable[self.part][self.rows]
        forms = self.spellings.forms[self.part]
        known = forms[forms != NO_FORM]
        return numbers, unreadable, forms[self.rows] if (known != known[:1]).any() else None


def spelled_columns(columns: list[Column], missing_values: tuple[str, ...]) -> list[SpelledColumn]:
    """The columns are judged in one pass, since each call to Arrow has a fixed cost."""
    pairs = [distinct(column) for column in columns]
    counts = [len(values) for values, _ in pairs]
    values = stacked([values for values, _ in pairs])
    charge(_BYTES_PER_TEXT * len(values) + _COPIES_OF_TEXT * values.nbytes)
    spellings = _Spellings(values, np.repeat(np.arange(len(counts)), counts), missing_values)
    offsets = offsets_of(counts).tolist()
    spelled = []
    for (_, rows), part in zip(pairs, map(slice, offsets, offsets[1:]), strict=True):
        votes = {mark: int(np.count_nonzero(proves[part][rows])) for mark, proves in spellings.proves.items()}
        spelled.append(SpelledColumn(spellings, part, rows, votes))
    return spelled
