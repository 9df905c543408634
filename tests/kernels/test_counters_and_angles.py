"""Worked examples of `increase`, `time_mean`, `circular_mean` and `hold`."""

import pytest

from tests.support.calls import START_S, only, series

FROM_TEN = "start=2025-01-06T10:00:00Z"
TO_TWO = "end=2025-01-06T14:00:00Z"


def hourly(readings, query, device):
    """`readings` is by minutes after 10:00."""
    body = series(list(readings.values()), [START_S + 60 * minute for minute in readings])
    return only(body, f"step=1h&{query}", device=device)["value"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("fill=linear", [2, 4, 4, 5]),
        ("fill=ffill", [2, 0, 0, 13]),
        ("fill=hold", [2, 0, 0, 13]),
        ("fill=zero", [2, 0, 0, 13]),
        ("fill=none", [2, None, None, 13]),
        ("max_gap=1", [2, None, None, 13]),
        ("start=2025-01-06T09:00:00Z&end=2025-01-06T15:00:00Z&edges=nearest", [0, 2, 4, 4, 5, 0]),
        ("start=2025-01-06T12:00:00Z", [6, 7]),
        ("start=2025-01-06T13:00:00Z", [13]),
        ("end=2025-01-06T12:00:00Z", [2, None]),
    ],
)
def test_a_counter(device, query, expected):
    assert hourly({5: 50, 40: 52, 70: None, 190: 64, 200: 65}, f"agg=increase&{query}", device) == expected


def test_a_counter_that_resets_in_a_gap(device):
    assert hourly({0: 900, 180: 6}, "agg=increase", device) == [0, 2, 2, 2]


@pytest.mark.parametrize(
    ("readings", "query", "expected"),
    [
        ({30: 8, 45: 4}, "", [6]),
        ({-200: 2, 30: 8, 45: 4}, FROM_TEN, [4]),
        ({0: 8, 15: None, 45: 0, 150: 6}, TO_TWO, [6, 0, 3, None]),
        ({0: 8, 45: 0, 150: 6}, f"fill=hold&{TO_TWO}", [6, 0, 3, 6]),
        ({0: 8, 45: 0, 150: 6}, "fill=ffill", [6, 6, 3]),
        ({0: 8, 45: 0, 150: 6}, "fill=none", [6, None, 3]),
        ({-500: 7, 900: 1}, f"{FROM_TEN}&{TO_TWO}", [7] * 4),
        ({0: 0.1, 7: 0.1, 71: 0.1}, "", [0.1, 0.1]),
    ],
)
def test_a_time_mean(device, readings, query, expected):
    assert hourly(readings, f"agg=time_mean&{query}", device) == expected


@pytest.mark.parametrize(
    ("readings", "query", "expected"),
    [
        ({0: 340, 1: 20}, "", [0]),
        ({0: 359.9, 1: 0.1}, "", [0]),
        ({0: 300, 1: 20}, "", [340]),
        ({0: 360, 60: -90, 120: 725, 180: -1e-20}, "", [0, 270, 5, 0]),
        ({0: 90, 1: 270, 60: 0, 61: 120, 62: 240}, "", [None, None]),
        ({0: 350, 240: 10}, "", [350, 355, 0, 5, 10]),
        ({0: 10, 240: 350}, "", [10, 5, 0, 355, 350]),
        ({0: 30, 120: 210}, "", [30, None, 210]),
        ({0: 10, 1: -10, 120: 45}, "fill=hold", [0, 350, 45]),
    ],
)
def test_angles(device, readings, query, expected):
    assert hourly(readings, f"agg=circular_mean&{query}", device) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("fill=hold", [3, 6, 2, 2]),
        ("fill=ffill", [None, 6, 6, 6]),
        ("fill=hold&max_gap=3", [3, 6, 2, 2]),
        ("fill=hold&max_gap=2", [None, 6, 2, 2]),  # the first gap starts at 08:00
        ("fill=hold&agg=count", [0, 2, 0, 0]),
    ],
)
def test_hold_repeats_the_last_reading(device, query, expected):
    readings = {-180: 3, -20: None, 60: 10, 70: 2, 80: None}
    assert hourly(readings, f"{FROM_TEN}&{TO_TWO}&{query}", device) == expected


@pytest.mark.parametrize(("max_gap", "expected"), [(2, [4, 9]), (1, [None, 9])])
def test_a_gap_counts_the_months_before_start(device, max_gap, expected):
    body = series([4, 9], ["2024-12-01", "2025-03-01"])
    assert only(body, f"step=1mo&fill=hold&start=2025-02-01&max_gap={max_gap}", device=device)["value"] == expected
