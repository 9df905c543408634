"""How numbers, states and missing values are spelled. The patterns match tidied text."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Mask
from evenstep.formats.columns import Texts, matches, replaced, tidy, to_mask

MISSING = r"|null|#?n/a|na|unavailable|unknown|[+-]?(?:nan|inf|infinity)"
MARKS = (
    r"\.{1,3}|-{1,4}|"
    "[\u2013\u2014]"
    r"|\?|:|\*+|n/e|n\.a\.?|none|<na>|\\n|missing|no ?data"
    r"|#(?:div/0!|value!|num!|ref!|null!|name\?|nv)"
)
"""These mean missing among numbers, but a column of nothing else may be text."""
STATES = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0, "open": 1.0, "closed": 0.0}


def _style(mark: str, separator: str) -> str:
    groups = "|".join(rf"(?:{between}\d{{3}})+" for between in (separator, " ", "'", "\u2019"))
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{groups})"
    return rf"[+-]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:e[+-]?\d+)?"


STYLES = {"point": _style(r"\.", ","), "comma": _style(",", r"\.")}
NUMBER = "|".join(STYLES.values())

_CURRENCY = "(?:us|[acr])?[$]|[€£¥₹₩]|(?:usd|eur|gbp|chf) "
# A unit cannot start with what could go on a number, so that 1.234,5 and 5- have none.
_UNIT = r"(?:m[23]|[^\d\s.,)+-])(?:m[23]|[^\d\s)]){0,5}"
AMOUNT = rf"(?P<sign>[-(]?)(?P<before>{_CURRENCY}|) ?(?P<number>{NUMBER}) ?(?P<after>{_UNIT}|)(?P<close>\)?)"
"""A number with a currency or a unit. Accounts write a negative one in brackets."""


def with_leading_minus(texts: Texts) -> Texts:
    """Accounts write -5 as (5) or as 5-."""
    return replaced(texts, r"^(?:\((\d[\d.,' ]*)\)|(\d[\d.,' ]*)-)$", r"-\1\2")


def is_missing(texts: Texts, missing_values: tuple[str, ...], pattern: str = MISSING) -> Mask:
    missing = matches(texts, pattern)
    if not missing_values:
        return missing
    words, array = _tidied(missing_values)
    if isinstance(texts, list):
        return np.asarray(missing | np.array([text in words for text in texts], bool))
    return missing | to_mask(pc.is_in(texts, array.cast(texts.type)))


@lru_cache(maxsize=4)
def _tidied(missing_values: tuple[str, ...]) -> tuple[frozenset[str], pa.Array]:
    """Kept, because each column of a table asks again."""
    array = tidy(pa.array(missing_values, pa.large_string()))
    return frozenset(array.to_pylist()), array
