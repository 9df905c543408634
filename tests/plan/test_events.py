"""Events from made-up flags and reasons."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenstep.core.arrays import offsets_of
from evenstep.core.reasons import Reason
from evenstep.plan.events import OPEN, find_events

LETTERS = {"p": Reason.SPIKE, "h": Reason.SHIFT, "n": Reason.NOISE, "d": Reason.DRIFT}
SPELLED = {reason: letter for letter, reason in LETTERS.items()}


def events(*series, scores=None):
    """A letter is an abnormal row, a capital one is flagged too, and a dot is normal."""
    text = "".join(series)
    found = find_events(
        offsets_of([len(each) for each in series]),
        np.array([letter.isupper() for letter in text], bool),
        np.array([LETTERS.get(letter.lower(), 0) for letter in text], float),
        np.arange(len(text), dtype=float) if scores is None else np.array(scores, float),
    )
    return [(start, stop, SPELLED[reason], peak) for start, stop, reason, peak in zip(*found, strict=True)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("", []),
        ("....", []),
        ("..hh..", []),
        (".P.", [(1, 2, "p")]),
        (".Pp", [(1, OPEN, "p")]),
        ("Hh.......", [(0, OPEN, "h")]),
        ("Hh........", [(0, 2, "h")]),
        ("P.......p.", [(0, 9, "p")]),
        ("P........p.", [(0, 1, "p")]),
        ("PpP.", [(0, 2, "p"), (2, 3, "p")]),
        ("P.......H........", [(0, 9, "h")]),
        ("PppppppppH........", [(0, 9, "p"), (9, 10, "h")]),
        ("PpHhN", [(0, OPEN, "n")]),
        ("PDH........", [(0, 1, "p"), (1, 2, "d"), (2, 3, "h")]),
        ("HN........", [(0, 1, "h"), (1, 2, "n")]),
    ],
)
def test_an_event_runs_from_its_flag_over_abnormal_rows(rows, expected):
    assert [event[:3] for event in events(rows)] == expected


def test_no_event_crosses_into_the_next_series():
    assert events(".P", "", "pH", "hP.") == [(1, OPEN, "p", 1), (3, OPEN, "h", 3), (5, 6, "p", 5)]


def test_the_peak_is_of_the_events_own_abnormal_rows():
    assert events("pP.pp.", scores=[9, 2, 8, 4, np.nan, 7]) == [(1, 5, "p", 4)]


def row_by_row(text, offset):
    found = []
    spike = None
    for row, letter in enumerate(text):
        if letter in "HN" and spike is not None and row - spike <= 8:
            found[-1][1:] = row, letter.lower()
        elif letter.isupper():
            found.append([row, row, letter.lower()])
            spike = row if letter == "P" else None
        elif letter != "." and found and row - found[-1][1] <= 8:
            found[-1][1] = row
    for start, last, reason in found:
        is_open = len(text) - 1 - last < (1 if reason == "p" else 8)
        yield offset + start, OPEN if is_open else offset + last + 1, reason, offset + last


@settings(max_examples=200)
@given(st.lists(st.lists(st.sampled_from([*"PHNDph.", "...", "......."])).map("".join), min_size=1, max_size=4))
def test_it_agrees_with_a_loop_over_the_rows(series):
    offsets = offsets_of([len(each) for each in series])
    assert events(*series) == [event for each in zip(series, offsets, strict=False) for event in row_by_row(*each)]
