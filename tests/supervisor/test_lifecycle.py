"""Processes that die, hang, drain or cannot start."""

import os
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from loadtest.benchmarks.soak import soak
from loadtest.support.service import wait_until
from loadtest.support.soak_service import SoakService
from tests.conftest import has_gpu
from tests.support.calls import series
from tests.support.faulty_model import CRASH, FAULT, HANG
from tests.support.faulty_service import FaultyService, body_of, echoed


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_worker_answers_every_waiter_and_is_replaced(tmp_path):
    with FaultyService(tmp_path) as faulty:
        (worker,) = faulty.children("evenstep.worker")
        with faulty.held() as alone:
            queued = faulty.queue((1,), (2,))
            worker.kill()
            assert alone.result().status_code == 500
            assert [(f.result().status_code, f.result().headers["retry-after"]) for f in queued] == [(503, "1")] * 2
        assert (faulty.client.get("/readyz").status_code, faulty.client.get("/healthz").status_code) == (503, 200)
        faulty.wait_for_restarts(1)
        assert faulty.client.get("/v1/info").json()["worker"]["pid"] not in (worker.pid, None)
        assert faulty.metrics()("queue_depth") == 0


@pytest.mark.parametrize(("device", "fault"), [("cpu", CRASH), pytest.param("cuda", FAULT, marks=pytest.mark.gpu)])
def test_a_request_that_kills_the_worker_gets_500_only_if_it_ran_alone(tmp_path, device, fault):
    with FaultyService(tmp_path, device=device) as faulty:
        assert faulty.send(fault).result().status_code == 500
        faulty.wait_for_restarts(1)
        with faulty.held():
            together = faulty.queue((1,), (fault,))
        assert [future.result().status_code for future in together] == [503, 503]
        faulty.wait_for_restarts(2)
        assert faulty.echoes(*range(5000)) == list(range(5000))
        first, second = (line["delay_s"] for line in faulty.log() if "delay_s" in line)
        assert 0 < first <= second


def test_a_worker_that_hangs_holding_the_gil_is_replaced(tmp_path):
    with FaultyService(tmp_path, batch_timeout_ms=1500) as faulty:
        reply = faulty.send(HANG).result()
        assert (reply.status_code, reply.json()["code"]) == (500, "worker_crashed")
        faulty.wait_for_restarts(1)


def test_a_worker_that_cannot_start_again_ends_the_service(tmp_path):
    with FaultyService(tmp_path) as faulty:
        (tmp_path / "broken").touch()
        faulty.children("evenstep.worker")[0].kill()
        assert faulty.process.wait(200) == 1
        assert "the weights are gone" in faulty.log_path.read_text()
        delays = [line["delay_s"] for line in faulty.log() if "delay_s" in line]
        assert len(delays) > 1
        assert delays == sorted(set(delays))


def serve(*flags):
    return subprocess.run(
        [sys.executable, "-m", "evenstep", "serve", *flags], capture_output=True, text=True, timeout=200
    )


def test_asking_for_a_gpu_that_is_not_there_is_an_error():
    ended = serve("--port=0", "--device=cuda:99" if has_gpu() else "--device=cuda")
    assert (ended.returncode, "device cuda" in ended.stderr.splitlines()[-1]) == (1, True)


def test_a_port_that_another_evenstep_has_is_an_error(service):
    ended = serve(f"--port={service.port}")
    assert (ended.returncode, ended.stderr) == (
        1,
        f"evenstep: cannot listen on 127.0.0.1:{service.port}: Address already in use\n",
    )


def test_a_killed_front_end_is_replaced_and_its_work_dropped(tmp_path):
    with FaultyService(tmp_path, front_ends=1) as faulty:
        faulty.echoes(1)
        before = faulty.footprint()
        with faulty.held():
            faulty.queue(range(5000))
            faulty.children("evenstep.frontend")[0].kill()
            wait_until(lambda: "replacing a child" in faulty.log_path.read_text())
            faulty.wait_for_depth(0)
        faulty.wait_ready()
        assert faulty.echoes(2) == [2]
        metrics = faulty.metrics()
        assert [
            metrics("front_end_restarts_total"),
            metrics("worker_restarts_total"),
            metrics("requests_total", code="200"),
        ] == [1, 0, 2]
        wait_until(lambda: faulty.footprint().segments == before.segments)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can end a child that is stuck")
def test_a_killed_supervisor_leaves_nothing_behind(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with FaultyService(tmp_path, {"TMPDIR": str(scratch)}) as faulty:
        faulty.echoes(*range(5000))
        children = faulty.children()
        faulty.send(HANG)
        wait_until(lambda: [HANG] in faulty.batches())
        faulty.process.kill()
        wait_until(lambda: all(map(is_gone, children)))
        wait_until(lambda: _refuses(faulty))
        wait_until(lambda: os.listdir(scratch) == [])


def test_sigterm_fails_readiness_serves_through_the_delay_and_finishes_accepted_work(tmp_path):
    with FaultyService(tmp_path, drain_delay_ms=3000, front_ends=1) as faulty:
        children = faulty.children()
        with faulty.held() as running:
            faulty.process.send_signal(signal.SIGTERM)
            wait_until(lambda: faulty.client.get("/readyz").status_code == 503)
            (during_the_delay,) = faulty.queue((1,))
            wait_until(lambda: _refuses(faulty))
        assert (running.result().status_code, echoed(during_the_delay.result())) == (200, [1])
        assert during_the_delay.result().headers["connection"] == "close"
        assert (faulty.process.wait(60), all(map(is_gone, children))) == (0, True)


def test_work_that_outlasts_the_drain_gets_503(tmp_path):
    with FaultyService(tmp_path, drain_timeout_ms=300) as faulty, faulty.held() as running:
        faulty.process.terminate()
        assert (running.result().status_code, faulty.process.wait(60)) == (503, 0)


def _refuses(service):
    try:
        service.connect().close()
    except ConnectionError:
        return True
    return False


def test_requests_get_503_until_the_worker_is_warm(tmp_path):
    with FaultyService(tmp_path, wait=False) as faulty:
        (worker,) = wait_until(lambda: faulty.children("evenstep.worker"))
        worker.suspend()
        assert [faulty.client.get("/healthz").status_code, faulty.client.get("/readyz").status_code] == [200, 503]
        assert faulty.send(1).result().status_code == 503
        worker.resume()
        faulty.wait_for_restarts(0)


def test_keys_guard_every_route_but_health_and_metrics(tmp_path):
    with FaultyService(tmp_path, {"EVENSTEP_API_KEYS": "first-key, second-key"}, log_level="debug") as faulty:

        def statuses(**headers):
            gets = [httpx.get(faulty.url + path, headers=headers) for path in ("/v1/info", "/v2", "/openapi.json")]
            return {
                reply.status_code
                for reply in [*gets, faulty.client.post("/v1/pipelines/echo", json=body_of(1), headers=headers)]
            }

        assert (
            statuses()
            == statuses(Authorization="Bearer first-ke")
            == statuses(Authorization="Basic first-key")
            == {401}
        )
        assert statuses(Authorization="Bearer first-key") == statuses(Authorization="bearer second-key") == {200}
        assert {
            faulty.client.get(path).status_code for path in ("/healthz", "/readyz", "/metrics", "/v2/health/ready")
        } == {200}
        assert faulty.client.post("/v2/models/echo/infer", json={}).status_code == 401
        assert faulty.client.get("/v1/info").headers["www-authenticate"] == "Bearer"
        assert "first-ke" not in faulty.log_path.read_text()


def test_a_request_id_is_echoed_and_logged_without_the_data(service):
    reply = service.client.post(
        "/v1/pipelines/preprocess", json=series([1, "private"]), headers={"X-Request-ID": 'a"b'}
    )
    assert (
        reply.headers["x-request-id"]
        == service.client.get("/healthz", headers={"X-Request-ID": 'a"b'}).headers["x-request-id"]
        == 'a"b'
    )
    assert wait_until(lambda: [line["status"] for line in service.log() if line.get("request_id") == 'a"b']) == [422]
    assert "private" not in service.log_path.read_text()
    assert len(service.client.get("/healthz", headers={"X-Request-ID": "x" * 999}).headers["x-request-id"]) == 16


def descriptors(service):
    """Less the data folder's files, which the stream process opens as it needs them."""
    (streams,) = service.children("evenstep.streams")
    return service.footprint().descriptors - len(streams.open_files())


def test_a_short_soak_gives_right_answers_loses_no_reading_and_leaks_nothing():
    with SoakService(device="cpu", front_ends=2) as service:
        wait_until(lambda: service.client.get("/v1/streams/soak").is_success)
        before = service.footprint()
        descriptors_before = descriptors(service)
        result = soak(service, 10**7, processes=1, pause_s=0.5, rounds=1)
        assert result.wrong == []
        assert (result.faults.total(), len(set(service.versions))) == (5, 3)
        checked = ("right", "readings kept", "rows of appends right", "versions right", "retried after starting")
        assert [outcome for outcome in checked if not result.tally[outcome]] == []
        wait_until(lambda: service.metrics()("queue_depth") == 0)
        # Front ends keep spare segments for 30 s, so this takes that long.
        wait_until(lambda: service.footprint().segments <= before.segments)
        wait_until(lambda: descriptors(service) <= descriptors_before)
