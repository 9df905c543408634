"""The short ways to read and write times agree with the general ones."""

import random

import numpy as np
import orjson
import pytest

from evenstep.core.instants import HOUR, MINUTE, SECOND, rfc3339
from evenstep.core.options import parse_options
from evenstep.formats import times
from evenstep.formats.json_reply import even_timestamps, write_single_series
from evenstep.formats.usual_instants import usual_instant


def test_usual_time_options_read_as_the_general_parser_reads_them(monkeypatch):
    monkeypatch.setattr(times, "usual_instant", lambda *_: None)
    pick = random.Random(0).choice
    compared = 0
    for _ in range(400):
        fraction = pick(["", "", ".5", ".000", ".1234565", ".999999999"])
        day = f"{pick([1689, 1690, 1969, 2024, 2249, 2250])}-{pick(['01-01', '02-29', '12-31'])}"
        clock = pick(["00:00:00", "23:59:59", "10:30:60", "24:00:00", "07:08:09"])
        spelled = f"{day}{pick('T ')}{clock}{fraction}{pick(['Z', '+05:30', '-00:00', '-11:00'])}"
        number = pick(["1767225600", "2026010112", "9999999999"]) + pick(["", "001", "999999", "123456789"]) + fraction
        options = parse_options(pick([{}, {}, {"time_unit": "ms"}, {"tz": "Asia/Tokyo"}]))
        for text in (spelled, number):
            if (instant := usual_instant(text, options.time_unit)) is not None:
                assert instant == times.read_time_option("since", text, options), text
                compared += 1
    assert compared > 300


@pytest.mark.parametrize("width", [5 * SECOND, 15 * MINUTE, HOUR])
@pytest.mark.parametrize("first", [0, 30 * MINUTE, -7 * SECOND, 1767225601 * SECOND, SECOND // 2])
def test_an_even_grid_is_spelled_at_any_phase(first, width):
    reply = orjson.loads(write_single_series("a", "", even_timestamps(first, width, 60, "iso"), {}))
    written = [np.datetime64(text.removesuffix("Z")) for text in reply["series"][0]["timestamps"]]
    assert written == [np.datetime64(rfc3339(first + at * width).removesuffix("Z")) for at in range(60)]
