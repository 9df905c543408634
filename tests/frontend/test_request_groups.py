import asyncio
import json
from itertools import count
from types import SimpleNamespace

import pytest

from evenstep.core.limits import BatchPolicy
from evenstep.frontend.request_group import Convoys
from evenstep.ipc.messages import Failed
from evenstep.plan.config import Pipeline
from evenstep.plan.query import make_query
from evenstep.plan.single_series import plan_single_series
from tests.support.calls import LIMITS, series


def convoy_sizes(options_of_each, **policy):
    """Of requests that arrive in one turn."""
    sizes, body = [], json.dumps(series([1, 2])).encode()

    def send(number, message, on_answer):
        sizes.append(message.requests)
        asyncio.get_running_loop().call_soon(on_answer, Failed(number, 500, ""))

    async def arrive():
        convoys = Convoys(SimpleNamespace(send=send, new_number=count().__next__), BatchPolicy(**policy))
        queries = [make_query(Pipeline("preprocess"), options) for options in options_of_each]
        runs = [
            convoys.run(plan_single_series(body, q, LIMITS), b"id", low=q.options.priority == "low") for q in queries
        ]
        await asyncio.gather(*runs, return_exceptions=True)

    asyncio.run(arrive())
    return sizes


def test_recipes_and_priorities_travel_apart():
    assert convoy_sizes([{}, {"priority": "low"}, {"tail": 1}, {"fill": "zero"}, {}]) == [3, 1, 1]


@pytest.mark.parametrize(
    ("policy", "sizes"),
    [({}, [5]), ({"max_series": 2}, [2, 2, 1]), ({"max_requests": 3}, [3, 2]), ({"max_cells": 8}, [4, 1])],
)
def test_a_convoy_fits_a_batch_and_the_queue(policy, sizes):
    assert convoy_sizes([{}] * 5, **policy) == sizes
