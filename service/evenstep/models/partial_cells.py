"""Keeping from a model the first and last cell of a series, where the readings cover only part of them."""

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch
from evenstep.core.instants import HOUR
from evenstep.kernels.constants import CYCLIC_CELL_HOURS
from evenstep.kernels.device import Agg, Device
from evenstep.models.model import Call

TOTALS = ("sum", "count", "increase")


def hide_partial_cells(
    device: Device, batch: Batch, call: Call, index: int, column: Array, *, first_too: bool = True
) -> list[Array]:
    """Make those cells of value column `index` null. Gives what `restore_partial_cells` needs."""
    hidden = []
    for source, agg, zero_filled in call.sources[index]:
        if agg in TOTALS or _may_have_cyclic_cells(batch):
            hidden.append(device.xp.empty((batch.shape.series, 2, 2)))
            readings = batch.edges, batch.times, batch.values[source]
            options = Agg[agg.upper()].value, zero_filled, first_too
            device.over_series("hide_partial_cells", batch, *readings, *options, column, hidden[-1])
    return hidden


def restore_partial_cells(device: Device, batch: Batch, hidden: list[Array], column: Array) -> None:
    for each in reversed(hidden):
        device.over_series("restore_partial_cells", batch, each, column)


def _may_have_cyclic_cells(batch: Batch) -> bool:
    """False spares the commonest batches two launches that would find nothing."""
    steps = batch.host_series["step"]
    return batch.shape.edges > 0 or steps.item(steps.argmax()) >= CYCLIC_CELL_HOURS * HOUR
