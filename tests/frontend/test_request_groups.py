import asyncio
from itertools import count
from types import SimpleNamespace

import pytest

from evenstep.core.limits import BatchPolicy
from evenstep.frontend.request_group import RequestGroups
from evenstep.ipc.messages import Done
from tests.support.calls import plan, series

ONE = series([1, 2])
THREE = {"series": [series([1, 2], id=name) for name in "abc"]}


def group_sizes(requests, **limits):
    """Of bodies and queries that arrive in one iteration of the loop."""
    sizes = []
    policy = BatchPolicy(**limits)

    def send(submit, on_answer):
        sizes.append(submit.requests)
        on_answer(Done(submit.number, bytearray(submit.packing.output_bytes), 0, 0, 0, "cpu"))

    async def arrive():
        groups = RequestGroups(policy)
        worker = SimpleNamespace(send=send, new_number=count().__next__)
        jobs = [plan(*request) for request in requests]
        runs = [groups.run(worker, j, j.packing(policy), b"id", low=j.query.options.priority == "low") for j in jobs]
        await asyncio.gather(*runs)

    asyncio.run(arrive())
    return sizes


def test_recipes_and_priorities_are_grouped_apart():
    assert group_sizes([(ONE, query) for query in ("", "priority=low", "tail=1", "fill=zero", "")]) == [3, 1, 1]


@pytest.mark.parametrize(
    ("limits", "sizes"),
    [({}, [5]), ({"max_series": 2}, [2, 2, 1]), ({"max_requests": 3}, [3, 2]), ({"max_cells": 8}, [4, 1])],
)
def test_a_group_fits_a_batch_and_the_queue(limits, sizes):
    assert group_sizes([(ONE, "")] * 5, **limits) == sizes


def test_a_job_of_several_series_joins_a_group_unless_it_has_several_slices():
    requests = [(ONE, ""), (THREE, ""), (ONE, "")]
    assert (group_sizes(requests), group_sizes(requests, max_series=2)) == ([3], [2, 1])
