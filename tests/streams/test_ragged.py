import numpy as np
import pytest

from evenstep.core.arrays import offsets_of
from evenstep.streams.ragged import Ragged


def random_ragged(rng, earliest, latest):
    counts = rng.integers(0, 5, 6)
    times = np.concatenate([np.sort(rng.integers(earliest, latest + 1, count)) for count in counts])
    values = rng.random((2, len(times)))
    return Ragged(offsets_of(counts), times, np.where(values < 0.3, np.nan, values))


def listed(ragged):
    rows = list(zip(ragged.times.tolist(), *np.nan_to_num(ragged.values).tolist(), strict=True))
    return [rows[start:stop] for start, stop in zip(ragged.offsets, ragged.offsets[1:], strict=False)]


@pytest.mark.parametrize("later_from", [0, 2, 3], ids=["mixed", "nearly in order", "in order, with ties"])
def test_merging_sorts_by_time_and_keeps_ties_in_the_order_sent(later_from):
    rng = np.random.default_rng(0)
    for _ in range(100):
        held, later = random_ragged(rng, 0, 3), random_ragged(rng, later_from, 6)
        expected = [sorted(a + b, key=lambda row: row[0]) for a, b in zip(listed(held), listed(later), strict=True)]
        assert listed(held.merged(later)) == expected


@pytest.mark.parametrize("cells_before", [0, 1, 2])
def test_each_column_keeps_its_last_cells_with_a_value_before_the_start(cells_before):
    def kept(rows, start):
        before = [sorted({row[0] for row in rows if row[0] < start and row[at]})[::-1][:cells_before] for at in (1, 2)]
        return [row for row in rows if row[0] >= start or any(row[at] and row[0] in before[at - 1] for at in (1, 2))]

    rng = np.random.default_rng(0)
    for _ in range(100):
        ragged = random_ragged(rng, 0, 3)
        starts = rng.integers(0, 5, len(ragged))
        assert listed(ragged.from_cell(ragged.times, starts, cells_before)) == list(map(kept, listed(ragged), starts))
