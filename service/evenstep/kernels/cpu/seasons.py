"""Where a cell lies in its season, once clock changes and holidays are counted. `SERIES` describes the shifts."""

from evenstep.core.arrays import Array
from evenstep.kernels.cpu.aggregate import first_from
from evenstep.kernels.cpu.launch import inlined, internal


@inlined
def shifts_of(s: Array, edges: Array) -> Array:
    return edges[s.edge_at + (0 if s.step else s.cells + s.cells_ahead + 1) : s.edge_at + s.edges]


@internal
def shift_at(shifts: Array, cell: int) -> int:
    """How many cells the season is ahead at this cell."""
    count = len(shifts) // 2
    passed = first_from(shifts[:count], cell + 1)
    return int(shifts[count + passed - 1]) if passed else 0


@internal
def next_shift(shifts: Array, cell: int) -> int:
    """The first cell after this one at which the season jumps, or -1."""
    count = len(shifts) // 2
    passed = first_from(shifts[:count], cell + 1)
    return int(shifts[passed]) if passed < count else -1


@internal
def cell_in_place(shifts: Array, cells: int, place: int) -> int:
    """The cell at this place, or -1, when the last stays put and the rest are spaced by the season."""
    wanted = place + shift_at(shifts, cells - 1)
    low, high = 0, cells
    while high - low > 1:
        middle = (low + high) // 2
        if middle + shift_at(shifts, middle) <= wanted:
            low = middle
        else:
            high = middle
    return low if low + shift_at(shifts, low) == wanted else -1
