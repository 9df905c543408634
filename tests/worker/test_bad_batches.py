"""Models that fail, run out of memory or take long, and clients that leave. The worker lives through all of it."""

import socket

import pytest

from loadtest.support.service import wait_until
from tests.support.faulty_model import EXIT, HOG, HOLD, MISLEAD, RAISE
from tests.support.faulty_service import FaultyService, body_of, echoed


@pytest.fixture(scope="module")
def faulty(tmp_path_factory, device):
    settings = {"max_batch_size": 8, "max_queue_size": 8, "vram_limit": "64MiB", "log_level": "debug"}
    with FaultyService(tmp_path_factory.mktemp("faulty"), device=device, **settings) as service:
        yield service
        assert (service.metrics()("worker_restarts_total"), service.metrics()("queue_depth")) == (0, 0)


@pytest.mark.parametrize("fault", [RAISE, EXIT, MISLEAD])
def test_only_the_request_that_makes_the_model_raise_fails(faulty, fault):
    with faulty.held():
        futures = faulty.queue((1,), (2, 3), (731731, fault), (4,), (5,))
    replies = [future.result() for future in futures]
    culprit = replies.pop(2)
    assert faulty.batches()[1] == [1, 2, 3, 731731, fault, 4, 5]
    assert (culprit.status_code, [echoed(reply) for reply in replies]) == (500, [[1], [2, 3], [4], [5]])
    assert culprit.json()["code"] == "model_failed"
    splits = [faulty.metrics()("batch_splits_total", reason=reason) for reason in ("error", "oom", "budget")]
    assert (splits[0] >= 2, splits[1:]) == (True, [0, 0])

    failure = [line for line in faulty.log() if line["message"] == "model failed"][-1]
    assert failure["request_id"] == culprit.headers["x-request-id"]
    assert "731731.0" not in faulty.log_path.read_text()


def test_a_deadline_is_kept_during_a_long_batch_and_its_work_is_dropped(faulty):
    with faulty.held() as holder:
        assert faulty.send(7, timeout_ms=50).result().status_code == 504
        assert not holder.done()
        faulty.wait_for_depth(0)
    assert (faulty.echoes(8), faulty.batches()) == ([8], [[HOLD], [8]])


def test_a_request_whose_own_batch_is_late_gets_its_504(faulty):
    (faulty.folder / "release").unlink(missing_ok=True)
    assert faulty.send(HOLD, timeout_ms=200).result().status_code == 504
    (faulty.folder / "release").touch()
    assert faulty.echoes(1) == [1]


def test_a_departed_client_has_its_work_dropped(faulty):
    left = faulty.metrics()("requests_total", code="499")
    with faulty.held():
        (before,) = faulty.queue((1,))
        with faulty.connect(*range(100, 5100)):
            faulty.wait_for_depth(2)
            (after,) = faulty.queue((3,))
        faulty.wait_for_depth(2)
    assert [echoed(before.result()), echoed(after.result()), faulty.batches()] == [[1], [3], [[HOLD], [1, 3]]]
    assert faulty.metrics()("requests_total", code="499") == left + 1


def test_small_requests_go_between_slices_and_low_priority_goes_last(faulty):
    with faulty.held():
        (bulk,) = faulty.queue(range(10, 34))
        (small,) = faulty.queue((1,))
    assert (echoed(bulk.result()), echoed(small.result())) == (list(range(10, 34)), [1])
    assert [batch[0] for batch in faulty.batches()] == [HOLD, 10, 1, 18, 26]

    with faulty.held():
        futures = faulty.queue(range(10, 34), priority="low") + faulty.queue(range(40, 64))
    assert [future.result().status_code for future in futures] == [200, 200]
    assert [batch[0] for batch in faulty.batches()][-2:] == [18, 26]


def test_a_full_queue_refuses_before_the_body_is_sent(faulty):
    with faulty.held(), faulty.connect() as connection:
        futures = faulty.queue(*[(number,) for number in range(8)])
        connection.sendall(
            b"POST /v1/pipelines/echo HTTP/1.1\r\nHost: test\r\n"
            b"Content-Type: text/csv\r\nContent-Length: 400000000\r\n\r\n"
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 429")
    assert [echoed(future.result()) for future in futures] == [[number] for number in range(8)]


def test_a_slow_cpu_model_holds_up_no_other_pipeline(tmp_path):
    with FaultyService(tmp_path) as faulty, faulty.held() as holder:
        (queued,) = faulty.queue((1,))
        for pipeline in ("preprocess", "forecast"):
            assert faulty.client.post(f"/v1/pipelines/{pipeline}", json=body_of(1, 2)).status_code == 200
        assert (holder.done(), queued.done(), faulty.batches()) == (False, False, [[HOLD]])


def test_running_out_of_memory_splits_the_batch_and_lowers_the_budget(tmp_path, device):
    with FaultyService(tmp_path, device=device, vram_limit="64MiB") as faulty:
        assert faulty.echoes(*[HOG] * 8) == [HOG] * 8
        splits = faulty.metrics()("batch_splits_total", reason="oom")
        assert faulty.echoes(*[HOG] * 8) == [HOG] * 8
        metrics = faulty.metrics()
        assert (metrics("batch_splits_total", reason="oom"), metrics("worker_restarts_total")) == (splits, 0)
        assert min(splits, metrics("batch_splits_total", reason="budget")) > 0
        if device == "cuda":
            assert 48 * 2**20 <= metrics("gpu_memory_high_water_bytes") <= 64 * 2**20


@pytest.mark.gpu
@pytest.mark.parametrize(("device_flag", "status"), [("cuda", 500), ("auto", 200)])
def test_one_series_too_large_for_the_gpu(tmp_path, device_flag, status):
    with FaultyService(tmp_path, device=device_flag, vram_limit="8MiB") as faulty:
        body = {"timestamps": [0, 999_000], "values": [0, 1]}
        reply = faulty.client.post("/v1/pipelines/outliers?step=1s&tail=1", json=body)
        assert (reply.status_code, "--vram-limit" in reply.text) == (status, status == 500)
        assert (faulty.echoes(1), faulty.metrics()("worker_restarts_total")) == ([1], 0)


def test_uploads_are_bounded_in_bytes_over_all_connections_and_in_time(tmp_path):
    head = b"POST /v1/pipelines/echo HTTP/1.1\r\nHost: test\r\nContent-Type: text/csv\r\n"
    head += b"Expect: 100-continue\r\nContent-Length: 4000000\r\n\r\n"
    with FaultyService(tmp_path, max_queue_bytes="10MB", timeout_ms=3000, idle_timeout_ms=1000) as faulty:
        connections, statuses = [faulty.connect() for _ in range(6)], []
        for connection in connections:
            connection.sendall(head)
            statuses.append(connection.recv(4096)[9:12])
        assert statuses == [b"100"] * 2 + [b"429"] * 4
        assert faulty.echoes(1) == [1]
        assert [connection.recv(4096)[9:12] for connection in connections[:2]] == [b"408"] * 2

        with faulty.connect() as stalled:
            stalled.sendall(head[:20])
            assert _is_closed(stalled)
        assert all(map(_is_closed, connections))
        with faulty.connect() as again:
            again.sendall(head)
            assert again.recv(4096)[9:12] == b"100"


def _is_closed(connection: socket.socket):
    with connection:
        try:
            return wait_until(lambda: connection.recv(4096) == b"")
        except ConnectionResetError:
            return True
