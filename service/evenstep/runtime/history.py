"""From a batch of windows, which each hold a history and a horizon, the batch that a model sees."""

from dataclasses import replace

import numpy as np

from evenstep.core.batch import SERIES, Batch, tile_counts
from evenstep.kernels.device import Device


def history_of(device: Device, windows: Batch) -> Batch:
    """The same arrays, under records that end at each window's cutoff. Cells and readings stay where they are."""
    records = np.frombuffer(bytearray(windows.host_series), SERIES)
    records["cells"] -= records["horizon"]
    records["cells_ahead"] = records["horizon"]
    records["readings"] = records["history_readings"]
    records["end"] = records["history_end"]
    tiles = records["tiles"] = tile_counts(records["cells"])
    records["tile_at"] = tiles.cumsum() - tiles
    on_device = records if device.name == "cpu" else device.xp.asarray(records.view(np.uint8))
    return replace(windows, shape=windows.shape._replace(tiles=int(tiles.sum())), series=on_device, host_series=records)
