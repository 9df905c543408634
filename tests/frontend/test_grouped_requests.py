"""Small requests that arrive at once go to the worker together, and each still gets what it would alone."""

import http.client
import json

import psutil
import pytest

from loadtest.support.service import wait_until
from tests.support.calls import series
from tests.support.faulty_model import CRASH, HOLD, RAISE
from tests.support.faulty_service import FaultyService, body_of


@pytest.fixture(scope="module")
def faulty(tmp_path_factory, device):
    with FaultyService(tmp_path_factory.mktemp("groups"), device=device, front_ends=1, max_queue_size=8) as service:
        yield service


def send_at_once(service, *requests):
    """The front end is stopped while they are written. A request is a value for `echo`, or a target and a body."""
    requests = [each if isinstance(each, tuple) else ("echo", body_of(each)) for each in requests]
    connections = [http.client.HTTPConnection("127.0.0.1", service.port, timeout=60) for _ in requests]
    for connection in connections:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
    (front_end,) = service.children("evenstep.frontend")
    front_end.suspend()
    try:
        wait_until(lambda: front_end.status() == psutil.STATUS_STOPPED)
        for connection, (target, body) in zip(connections, requests, strict=True):
            connection.request(
                "POST", f"/v1/pipelines/{target}", json.dumps(body), {"Content-Type": "application/json"}
            )
    finally:
        front_end.resume()
    return connections


def replies_of(connections):
    replies = [connection.getresponse() for connection in connections]
    for reply, connection in zip(replies, connections, strict=True):
        reply.body = json.load(reply)
        connection.close()
    return replies


def outcomes(replies):
    return [reply.body["series"][0]["columns"]["echo"][0] if reply.status == 200 else reply.status for reply in replies]


@pytest.mark.parametrize("pipeline", ["preprocess", "outliers", "forecast"])
def test_each_gets_its_own_reply(faulty, pipeline):
    bodies = [series([(n * at) % 7 for at in range(n)], id=f"s{n}") for n in (3, 300, 1, 40, 17)]
    options = ["step=1min", "step=2min&tail=2", "step=1min&time_format=epoch_s", "step=30s", "step=1h"]
    requests = [(f"{pipeline}?{query}", body) for query, body in zip(options, bodies, strict=True)]
    waited = faulty.metrics()("queue_wait_seconds_count")
    together = replies_of(send_at_once(faulty, *requests))
    assert faulty.metrics()("queue_wait_seconds_count") == waited + 5
    assert [reply.getheader("x-batch-size") for reply in together] == ["5"] * 5
    alone = [faulty.client.post(f"/v1/pipelines/{target}", json=body).json() for target, body in requests]
    assert [reply.body for reply in together] == alone


def test_many_that_take_each_stage_in_turn_get_their_own_replies_and_share_a_batch(tmp_path):
    bodies = [series([n, "oops" if n == 5 else None, n + 2], id=f"s{n}") for n in range(40)]
    with FaultyService(tmp_path, device="cpu", front_ends=1) as service:
        connections = send_at_once(service, *(("preprocess?step=1min", body) for body in bodies))
        connections.pop().close()
        replies = replies_of(connections)
        assert (replies[5].status, replies[5].body["series"]) == (422, "s5")
        for n, reply in enumerate(replies):
            if n != 5:
                (result,) = reply.body["series"]
                assert (result["id"], result["columns"]["value"]) == (f"s{n}", [n, n + 1, n + 2])
                assert int(reply.getheader("x-batch-size")) >= 38
        assert service.metrics()("queue_depth") == 0


def test_only_the_request_at_fault_fails_and_is_logged(faulty):
    waits = faulty.metrics()("queue_wait_seconds_count")
    replies = replies_of(send_at_once(faulty, 1, RAISE, 3))
    assert faulty.metrics()("queue_wait_seconds_count") == waits + 3
    assert outcomes(replies) == [1, 500, 3]
    assert "cannot digest [-1.0]" in replies[1].body["detail"]
    logged = [line["request_id"] for line in faulty.log() if line["message"] == "model failed"]
    assert logged == [replies[1].getheader("x-request-id")]


def test_a_series_that_the_model_cannot_take_runs_once_and_fails_alone(faulty):
    (faulty.folder / "batches").write_text("")
    waits = faulty.metrics()("queue_wait_seconds_count")
    replies = replies_of(send_at_once(faulty, 1, None))
    assert outcomes(replies) == [1, 422]
    assert [replies[1].body[field] for field in ("code", "series", "column")] == ["incomplete_window", "0", "value"]
    assert [sorted(batch) for batch in faulty.batches()] == [[0, 1]]
    assert faulty.metrics()("queue_wait_seconds_count") == waits + 2


def test_it_fills_the_queue_to_the_bound_and_no_further(faulty):
    with faulty.held():
        first = send_at_once(faulty, 1, 2, 3, 4, 5)
        faulty.wait_for_depth(5)
        refused = faulty.metrics()("requests_total", code="429")
        second = send_at_once(faulty, *[9] * 6)
        wait_until(lambda: faulty.metrics()("requests_total", code="429") == refused + 3)
        faulty.wait_for_depth(8)
    assert outcomes(replies_of(first)) == [1, 2, 3, 4, 5]
    assert sorted(outcomes(replies_of(second))) == [9, 9, 9, 429, 429, 429]


def test_it_runs_for_those_who_stay_and_is_dropped_when_all_have_left(faulty):
    with faulty.held():
        late, staying = send_at_once(faulty, ("echo?timeout_ms=100", body_of(1)), 2)
        assert outcomes(replies_of([late])) == [504]
        leaving = send_at_once(faulty, 3, 4)
        faulty.wait_for_depth(4)
        for connection in leaving:
            connection.close()
        faulty.wait_for_depth(2)
    assert outcomes(replies_of([staying])) == [2]
    assert [sorted(batch) for batch in faulty.batches()] == [[HOLD], [1, 2]]


def test_a_crash_is_blamed_on_none_of_them(tmp_path):
    with FaultyService(tmp_path, front_ends=1) as faulty:
        replies = replies_of(send_at_once(faulty, 1, CRASH, 3))
        assert [(reply.status, reply.body["code"]) for reply in replies] == [(503, "worker_lost")] * 3
