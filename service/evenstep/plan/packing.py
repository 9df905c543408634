"""Cutting a request that is larger than a batch."""

from evenstep.core.arrays import Ints


def cut_slices(costs: Ints, max_series: int, max_cells: int) -> list[tuple[slice, int]]:
    """Runs of whole series that each fit in a batch, with their cost. A series that fits in none goes alone."""
    ends = costs.cumsum()
    slices, start, spent = [], 0, 0
    while start < len(costs):
        stop = max(start + 1, min(start + max_series, int(ends.searchsorted(spent + max_cells, "right"))))
        slices.append((slice(start, stop), int(ends[stop - 1]) - spent))
        start, spent = stop, int(ends[stop - 1])
    return slices
