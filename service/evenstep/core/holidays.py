"""Public holidays, from the `holidays` package. It is slow to import, so only a request that names a place loads it."""

from datetime import date
from difflib import get_close_matches
from functools import lru_cache

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.budget import checkpoint
from evenstep.errors import listed, quote, suggestion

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


def _by_alias(registry: dict[str, tuple[str, ...]]) -> dict[str, str]:
    """Each name, code and alias in lower case, to its code."""
    return {alias.casefold(): names[1] for key, names in registry.items() for alias in (key.replace("_", " "), *names)}


@lru_cache(maxsize=4096)
def _holidays_of_year(place: str, year: int) -> tuple[date, ...]:
    import holidays

    checkpoint()
    code, _, subdivision = place.partition("-")
    return tuple(getattr(holidays, code)(subdiv=subdivision or None, years=year))
