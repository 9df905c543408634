"""Why a cell is abnormal. A kernel writes the number, and a reply has the name in lower case."""

from enum import IntEnum

import numpy as np

Reason = IntEnum("Reason", "SPIKE SHIFT DRIFT NOISE SHAPE STUCK SILENT")
"""0 stands for none."""

REASON_WORDS = np.array([None, *(reason.name.lower() for reason in Reason)], object)
"""By number."""
