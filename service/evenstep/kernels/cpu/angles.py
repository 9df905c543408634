"""Directions in degrees, from 0 up to but not including 360."""

import numpy as np

from evenstep.kernels.constants import ANGLE_SCALE, OPPOSITE
from evenstep.kernels.cpu.launch import internal


@internal
def wrap_angle(degrees: float) -> float:
    angle = np.fmod(degrees, 360.0)
    if angle <= 0:  # zero too, so that none is negative
        angle += 360.0
    return 0.0 if angle == 360 else float(angle)


@internal
def round_angle(degrees: float) -> float:
    """For a computed angle, so that north is 0 and never 359.99999999999994."""
    return wrap_angle(np.rint(wrap_angle(degrees) * ANGLE_SCALE) / ANGLE_SCALE)


@internal
def along_arc(start: float, stop: float, share: float) -> float:
    """The angle this share of the shorter way round. Between opposite directions there is none."""
    turn = wrap_angle(stop - start)
    if turn == 0:
        return start
    if abs(turn - 180) < OPPOSITE:
        return np.nan
    return round_angle(start + share * (turn - 360 if turn > 180 else turn))
