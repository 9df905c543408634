"""Public holidays, from the `holidays` package. It is slow to import, so only a request that names a place loads it."""

from collections import Counter
from datetime import date
from difflib import get_close_matches
from functools import lru_cache

import numpy as np

from evenstep.core.arrays import Floats, Ints
from evenstep.core.budget import checkpoint
from evenstep.errors import listed, quote, suggestion

HOLIDAY_KINDS = 64
"""Each of a place's holidays has a number from 1 to below this, which is the same in every year."""
_NUMBERED_YEARS = range(2015, 2031)
_LONGEST_NAME = 60


def place_code(text: str) -> str:
    """The usual spelling of a country, a subdivision or a stock exchange, such as US, DE-BY or XNYS."""
    import holidays
    from holidays.registry import COUNTRIES, FINANCIAL

    name, _, subdivision = text.strip().partition("-")
    codes = _by_alias(COUNTRIES)
    code = codes.get(name.casefold()) or _by_alias(FINANCIAL).get(name.casefold())
    if code is None:
        nearest = get_close_matches(name.casefold()[:_LONGEST_NAME], codes, n=8, cutoff=0.5)
        choices = list(dict.fromkeys(codes[each] for each in nearest))[:3]
        advice = f"the nearest are {listed(choices)}" if choices else "write one like US or DE-BY"
        raise ValueError(f"{quote(name)} is not a country code; {advice}")
    if not subdivision:
        return code
    known = {each.casefold(): each for each in getattr(holidays, code)().subdivisions}
    if subdivision.casefold() not in known:
        advice = suggestion(subdivision, known.values()) if known else "it has none"
        raise ValueError(f"{quote(subdivision)} is not a subdivision of {code}; {advice}")
    return f"{code}-{known[subdivision.casefold()]}"


def holidays_in(place: str, years: range) -> Ints:
    """Days since 1970, in order. `place` is as `place_code` gives it."""
    days = sorted({day for year in years for day in _holidays_of_year(place, year)})
    return np.array(days, "M8[D]").view(np.int64)


def holiday_columns(place: str, first_days: Ints, stop_days: Ints) -> tuple[Floats, Floats]:
    """For spans of days since 1970: the share of each that is holidays, and the number of its last one, or 0."""
    first, last = np.array([first_days.min(), stop_days.max()], "M8[D]").astype("M8[Y]").view(np.int64) + 1970
    years = range(first, last + 1)
    names = {day: name for year in years for day, name in _holidays_of_year(place, year).items()}
    days = holidays_in(place, years)
    kinds = np.array([0, *(_kind(place, names[day]) for day in sorted(names))], float)
    before = days.searchsorted(first_days)
    until = days.searchsorted(stop_days)
    return (until - before) / (stop_days - first_days), kinds[until * (until > before)]


@lru_cache(maxsize=4096)
def _kind(place: str, name: str) -> int:
    """Rare holidays share the last number."""
    known = _holiday_names(place)
    name = _without_remark(name.partition("; ")[0])
    return min(known.index(name) + 1 if name in known else HOLIDAY_KINDS, HOLIDAY_KINDS - 1)


@lru_cache(maxsize=256)
def _holiday_names(place: str) -> list[str]:
    """The commonest first."""
    days = (names for year in _NUMBERED_YEARS for names in _holidays_of_year(place, year).values())
    counts = Counter(_without_remark(name) for names in days for name in names.split("; "))
    return [name for name, _ in counts.most_common()]


def _without_remark(name: str) -> str:
    """A day off in lieu has its holiday's name, and a remark such as (observed)."""
    return name.partition(" (")[0]


def _by_alias(registry: dict[str, tuple[str, ...]]) -> dict[str, str]:
    """Each name, code and alias in lower case, to its code."""
    return {alias.casefold(): names[1] for key, names in registry.items() for alias in (key.replace("_", " "), *names)}


@lru_cache(maxsize=4096)
def _holidays_of_year(place: str, year: int) -> dict[date, str]:
    import holidays

    checkpoint()
    code, _, subdivision = place.partition("-")
    return dict(getattr(holidays, code)(subdiv=subdivision or None, years=year))
