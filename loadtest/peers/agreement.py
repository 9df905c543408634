"""Checking that a peer's replies equal Evenstep's, before it is timed."""

import asyncio

import numpy as np
import orjson

from loadtest.support.bodies import json_request
from loadtest.support.raw_client import AsyncConnection
from loadtest.support.workload import reference_workload

_NEURAL_SHARE_OF_DEVIATION = 1e-3
_TIMEOUT_S = 30


def requests_for(pipeline: str) -> list[bytes]:
    """The one that is timed, and then others whose series differ in number and length."""
    several = reference_workload(4)
    tables = [reference_workload(1), several.slice(500, 700), several.slice(900, 60), several]
    return [json_request(table, pipeline, {"step": "1min"}) for table in tables]


def replies_from(port: int, requests: list[bytes]) -> list[dict]:
    """Sent together, so that they may share a batch."""

    async def ask(request: bytes) -> dict:
        connection = await AsyncConnection.to(port)
        try:
            reply = await asyncio.wait_for(connection.call(request), _TIMEOUT_S)
        finally:
            connection.transport.close()
        if reply.status != 200:
            raise RuntimeError(f"{reply.status}: {reply.body.decode()}")
        return orjson.loads(reply.body)

    async def ask_all() -> list[dict]:
        return await asyncio.gather(*map(ask, requests))

    return asyncio.run(ask_all())


def require_same_replies(theirs: list[dict], ours: list[dict], *, neural: bool) -> None:
    deviation = reference_workload(1)["value"].to_numpy().std()
    tolerance = _NEURAL_SHARE_OF_DEVIATION * deviation if neural else 1e-9
    for their_reply, our_reply in zip(theirs, ours, strict=True):
        for their, our in zip(their_reply["series"], our_reply["series"], strict=True):
            np.testing.assert_equal(*(each | {"columns": list(each["columns"])} for each in (their, our)))
            for name, expected in our["columns"].items():
                np.testing.assert_allclose(their["columns"][name], expected, rtol=0, atol=tolerance, err_msg=name)
