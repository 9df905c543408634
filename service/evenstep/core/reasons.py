"""Why a cell is abnormal. A kernel writes the number, and a reply has the name in lower case."""

from enum import IntEnum

Reason = IntEnum("Reason", "SPIKE SHIFT DRIFT NOISE SHAPE STUCK SILENT")
"""0 stands for none."""
