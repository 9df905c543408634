import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from evenstep.core.limits import BatchPolicy
from evenstep.local.engine import local_engine
from evenstep.plan.packing import JobGroup, cut_slices
from evenstep.runtime.batch_slice import batch_slices
from evenstep.runtime.packed_job import ONE_BATCH
from tests.support.calls import plan
from tests.support.reference import ragged_frames
from tests.support.stepped_worker import columns_of


@given(st.lists(st.integers(0, 50), max_size=30), st.integers(1, 6), st.integers(1, 80))
def test_slices_cover_a_request_and_each_fits_a_batch(costs, max_series, max_cells):
    slices = cut_slices(np.array(costs, np.int64), BatchPolicy(max_series, max_cells))
    assert [cost for series, _ in slices for cost in costs[series]] == costs
    for series, cells in slices:
        assert cells == sum(costs[series])
        assert 1 <= len(costs[series]) <= max_series


def run_packed(job, packing, recipe):
    inputs = np.empty(packing.input_bytes, np.uint8)
    outputs = np.empty(packing.output_bytes, np.uint8)
    packing.pack(job, inputs)
    for each in batch_slices(packing, inputs, outputs, False):
        local_engine(None, "cpu").engine.start(recipe, [each], "cpu").finish()
    return packing.split(outputs)


def columns(job, outputs):
    return columns_of(job.result(outputs))


@settings(max_examples=15)
@given(
    st.lists(st.tuples(ragged_frames, st.sampled_from(["step=1min", "step=1d&tz=Asia/Tokyo", "tail=3"])), min_size=2)
)
def test_a_job_gives_one_result_whole_in_slices_and_in_a_group(requests):
    bodies = [(frame[["id", "timestamp", "x"]].to_csv(index=False), query) for frame, query in requests]
    jobs = [plan(body, f"features=calendar&{query}", pipeline="outliers") for body, query in bodies]
    recipe = jobs[0].layout.recipe
    whole = [columns(job, run_packed(job, job.packing(ONE_BATCH), recipe)) for job in jobs]
    sliced = [columns(job, run_packed(job, job.packing(BatchPolicy(max_series=1)), recipe)) for job in jobs]
    group = JobGroup(jobs, [job.packing(ONE_BATCH) for job in jobs])
    grouped = list(map(columns, jobs, group.split(run_packed(group, group.packing, recipe))))
    np.testing.assert_equal(sliced, whole)
    np.testing.assert_equal(grouped, whole)
