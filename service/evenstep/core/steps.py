"""The size of a grid cell, and how users spell it."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from evenstep.core.instants import DAY, HOUR, LONGEST_STEP_YEARS, MICROSECOND, MILLISECOND, MINUTE, SECOND, WEEK
from evenstep.errors import quote

FIXED, DAYS, WEEKS, MONTHS, BUSINESS_DAYS = range(5)
MEAN_MONTH = 30 * DAY + 10 * HOUR + 30 * MINUTE
UNIT_LENGTHS = (1, DAY, WEEK, MEAN_MONTH, WEEK // 5)


class Step(NamedTuple):
    """A cell's size: `size` nanoseconds if the unit is FIXED, else that many days, weeks, months or business days."""

    unit: int
    size: int

    @property
    def length(self) -> int:
        """In nanoseconds; the mean, where cells differ."""
        return self.size * UNIT_LENGTHS[self.unit]

    def __str__(self) -> str:
        return _spell(self)


BUSINESS_DAY = Step(BUSINESS_DAYS, 1)
_SPELLINGS = {
    Step(MONTHS, 12): "y ys yr year years",
    Step(MONTHS, 3): "q qs quarter quarters",
    Step(MONTHS, 1): "mo month months",
    Step(WEEKS, 1): "w w-mon week weeks",
    Step(DAYS, 1): "d day days",
    BUSINESS_DAY: "b",
    Step(FIXED, HOUR): "h hr hour hours",
    Step(FIXED, MINUTE): "min m t mins minute minutes",
    Step(FIXED, SECOND): "s sec secs second seconds",
    Step(FIXED, MILLISECOND): "ms l",
    Step(FIXED, MICROSECOND): "us",
    Step(FIXED, 1): "ns",
}
_UNITS = {name: step for step, names in _SPELLINGS.items() for name in names.split()}
_STEP = re.compile(r"(\d{1,19}(?:\.\d{1,9})?)? ?([a-z-]+)", re.IGNORECASE | re.ASCII)


@lru_cache(maxsize=1024)
def _spell(step: Step) -> str:
    if step == BUSINESS_DAY:
        return "B"
    unit = next(unit for unit in _SPELLINGS if unit.unit == step.unit and step.size % unit.size == 0)
    return f"{step.size // unit.size}{_SPELLINGS[unit].split()[0]}"


def parse_step(text: str) -> Step:
    match = _STEP.fullmatch(text.strip())
    name = match[2] if match else ""
    if name == "M":
        raise ValueError(f"{quote(text)} could be minutes or months; write 'min' or 'mo'")
    unit = _UNITS.get("mo" if name == "MS" else name.lower())  # to pandas, MS is month start
    if match is None or unit is None:
        raise ValueError(f"{quote(text)} is not a step; write one like 500ms, 30s, 5min, 1h, 1d, B, 1w, 1mo, 1q or 1y")
    size = Fraction(match[1] or 1) * unit.size
    if size == 0 or size.denominator != 1:
        raise ValueError(f"{quote(text)} is not a whole, positive number of its unit")
    if unit == BUSINESS_DAY and size != 1:
        raise ValueError(f"{quote(text)} is not a step; business days come one to a cell, as B")
    if size * UNIT_LENGTHS[unit.unit] > LONGEST_STEP_YEARS * 12 * MEAN_MONTH:
        raise ValueError(f"{quote(text)} is longer than {LONGEST_STEP_YEARS} years")
    return Step(unit.unit, int(size))
