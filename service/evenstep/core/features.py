"""The features that a request can name, and their arguments."""

import math
from collections.abc import Callable
from typing import NamedTuple

from evenstep.errors import quote, suggestion

_LONGEST_WINDOW = 2**31
_ARGUMENTS = {
    **dict.fromkeys(("zscore", "minmax", "robust", "diff", "log1p", "calendar"), ()),
    **dict.fromkeys(("lag", "rolling_mean", "rolling_std", "rolling_min", "rolling_max"), ("N",)),
    "ewm": ("SPAN",),
    "scale": ("MEAN", "STD"),
}
_RULES: dict[str, tuple[str, Callable[[float], bool]]] = {
    "N": ("a whole number from 1", lambda n: n.is_integer() and 1 <= n <= _LONGEST_WINDOW),
    "SPAN": ("a number from 1", lambda span: 1 <= span <= _LONGEST_WINDOW),
    "MEAN": ("a number", math.isfinite),
    "STD": ("a number above 0", lambda std: 0 < std < math.inf),
}


class Feature(NamedTuple):
    """A column to compute from a value column, such as `lag:1`."""

    name: str
    arguments: tuple[float, ...] = ()

    def __str__(self) -> str:
        return ":".join([self.name, *(repr(number).removesuffix(".0") for number in self.arguments)])

    @property
    def suffix(self) -> str:
        return self.name if self.name == "scale" else str(self).replace(":", "_")


CALENDAR = Feature("calendar")


def parse_feature(text: str) -> Feature:
    name, *words = text.strip().split(":")
    if name not in _ARGUMENTS:
        raise ValueError(f"{quote(name)} is not a feature; {suggestion(name, _ARGUMENTS)}")
    usage = ":".join([name, *_ARGUMENTS[name]])
    if len(words) != len(_ARGUMENTS[name]):
        raise ValueError(f"write {quote(text)} as {usage}")
    arguments = []
    for word, argument in zip(words, _ARGUMENTS[name], strict=True):
        rule, is_valid = _RULES[argument]
        try:
            number = float(word)
        except ValueError:
            number = math.nan
        if not is_valid(number):
            raise ValueError(f"{argument} in {usage} must be {rule}, not {quote(word)}")
        arguments.append(number)
    return Feature(name, tuple(arguments))
