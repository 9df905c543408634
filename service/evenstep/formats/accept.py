"""The `Accept` header, by RFC 9110."""

import re
from collections.abc import Sequence
from typing import TypeVar

MediaType = TypeVar("MediaType", bound=str)

_QUOTED = re.compile(r'"(?:[^"\\]|\\.?)*"?', re.DOTALL)
_is_weight = re.compile(r"\d+(?:\.\d*)?|\.\d+", re.ASCII).fullmatch
accepts_gzip = re.compile(r"\bgzip\b(?! *; *q=0(\.0*)? *(,|$))").search
"""Of an `Accept-Encoding` header."""


def choose_media(accept: str, offered: Sequence[MediaType]) -> MediaType:
    """Ties go to the more specific range, then to the earlier range, then to the earlier offer."""
    ranges = _ranges(accept)

    def rank(media: str) -> tuple[float, int, int]:
        names = (media, media.partition("/")[0] + "/*", "*/*")
        for generality, name in enumerate(names):
            if name in ranges:
                weight, position = ranges[name]
                return (weight, -generality, -position) if weight else (-1, 0, 0)
        return (0, 0, 0)  # not asked for, but not refused either

    return max(offered, key=rank)


def _ranges(accept: str) -> dict[str, tuple[float, int]]:
    """Each media range's weight and position. A range with a malformed weight is left out."""
    ranges: dict[str, tuple[float, int]] = {}
    text = "".join(_QUOTED.sub('""', accept).lower().split())
    for position, choice in enumerate(text.split(",")):
        name, *parameters = choice.split(";")
        weight = next((each.removeprefix("q=") for each in parameters if each.startswith("q=")), "1")
        if _is_weight(weight) and (name not in ranges or float(weight) > ranges[name][0]):
            ranges[name] = (float(weight), position)
    return ranges
