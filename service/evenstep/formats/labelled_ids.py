"""Ids of the form `name{label="value",...}`, as series from Prometheus and InfluxDB have."""

import re
from collections.abc import Iterable
from json.encoder import encode_basestring
from typing import Final

import orjson

OUTPUT_PREFIX: Final = "evenstep_series_"
"""Starts the name of every metric that a stream gives out. A series with this in its name is not taken back in."""

_LABEL = r'([^=]++)=("(?:[^"\\]++|\\.)*+")'
_find_labels = re.compile(rf"{_LABEL},?").findall
_match_id = re.compile(rf"([^{{]*+)\{{((?:{_LABEL}(?:,|(?=\}})))++)\}}").fullmatch


def labelled_id(name: str, labels: Iterable[tuple[str, str]]) -> str:
    text = ",".join([f"{label}={encode_basestring(value)}" for label, value in sorted(labels)])
    return f"{name}{{{text}}}" if text or not name else name


def split_id(series: str) -> tuple[str, list[tuple[str, str]]] | None:
    """The name and the labels, if the id has any labels."""
    if not (match := _match_id(series)):
        return None
    try:
        return match[1], [
            (label, orjson.loads(text) if "\\" in text else text[1:-1]) for label, text in _find_labels(match[2])
        ]
    except orjson.JSONDecodeError:
        return None
