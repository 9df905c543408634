"""The readers alone, with no grid after them."""

import json
from urllib.parse import parse_qsl

import numpy as np
import pytest

from evenstep.core.limits import Limits
from evenstep.core.options import parse_options
from evenstep.core.readings import Faults
from evenstep.errors import EvenstepError
from evenstep.formats.media import Media, body_format, decode

LIMITS = Limits()


def readings_of(body, query="", *, media=None, encoding="", limits=LIMITS):
    """Text is CSV, and a dict or list is JSON, unless `media` says otherwise."""
    if isinstance(body, dict | list):
        body = json.dumps(body)
        media = media or Media.JSON
    body = body.encode() if isinstance(body, str) else body
    options = parse_options(dict(parse_qsl(query, keep_blank_values=True)))
    return decode(body, body_format(media or Media.CSV, encoding), options, limits, Faults(options.on_error == "skip"))


def spelled(readings):
    """{id: {"time": UTC times to the digits that they need, and each column}}"""
    times = np.datetime_as_string(readings.times.view("M8[ns]"), "auto").tolist()
    values = ([number if np.isfinite(number) else None for number in column.tolist()] for column in readings.values)
    columns = {"time": times, **dict(zip(readings.columns, values, strict=True))}
    spans = zip(readings.ids, readings.offsets, readings.offsets[1:], strict=False)
    return {name: {key: column[start:stop] for key, column in columns.items()} for name, start, stop in spans}


def read(body, query="", **request):
    return spelled(readings_of(body, query, **request))


def error_of(body, query="", **request):
    with pytest.raises(EvenstepError) as caught:
        readings_of(body, query, **request)
    return caught.value
