"""What shares a batch, and how a batch is cut, never changes a series' result."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from evenstep.local.engine import local_engine
from evenstep.runtime.packed_job import PackedJob
from tests.support.calls import plan
from tests.support.reference import ragged_frames

SHARED = "features=zscore,robust,rolling_std:5,ewm:4,calendar"
OWN = [
    "step=1min",
    "step=auto&threshold=1",
    "step=1d&tz=Asia/Tokyo",
    "step=30s&max_gap=1&tail=5",
    "step=1h&start=2030-01-01",
]


def slice_for(frame, query):
    job = plan(frame[["id", "timestamp", "x"]].to_csv(index=False), f"{SHARED}&{query}", pipeline="outliers")
    return job.layout.recipe, PackedJob(job).slices[0]


def outputs(each):
    """A copy of the results, which are then overwritten so that the next run must write them all."""
    out = each.output_buffer()
    found = [array.copy() for array in (out.series_stats, out.numbers, out.flags)]
    each.output[:] = 1
    return found


@settings(max_examples=25)
@given(st.lists(st.tuples(ragged_frames, st.sampled_from(OWN)), min_size=2, max_size=5))
def test_alone_merged_and_halved_agree_to_the_bit(device, requests):
    engine = local_engine(None, device).engine
    recipes, slices = zip(*(slice_for(*request) for request in requests), strict=True)
    assert len({recipe.key() for recipe in recipes}) == 1

    def results(batches):
        for batch in batches:
            engine.start(recipes[0], batch, device).finish()
        return [outputs(each) for each in slices]

    alone = results([each] for each in slices)
    np.testing.assert_equal(results([slices]), alone)
    pieces = slices
    for _ in range(2):
        pieces = [half for each in pieces for half in (each.halves() if each.shape.series > 1 else [each])]
        np.testing.assert_equal(results([pieces[::2], pieces[1::2]]), alone)
