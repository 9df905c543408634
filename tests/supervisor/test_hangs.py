"""What counts as a hang: the rules on made-up time, and then real processes."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import httpx
import psutil
import pytest

from evenstep.metrics.table import WORKER_ROW
from evenstep.plan.settings import load_settings
from evenstep.supervisor import monitor
from evenstep.supervisor.hangs import WORKER_ALLOWANCE, Allowance, HangDetector
from evenstep.supervisor.service import Supervisor
from loadtest.support.service import Metrics, Service, wait_until
from tests.support.calls import series
from tests.support.faulty_model import HANG
from tests.support.faulty_service import FaultyService
from tests.support.metrics import metrics_for

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives each thread's state")


@pytest.mark.parametrize(
    ("cpu_s", "blocked", "stuck_after_s"),
    [(0, True, 4), (1, False, 61), (1, True, 61), (16, False, 61), (0.125, False, 481), (0, False, None)],
    ids=["stopped", "spinning", "spinning between samples", "on many cores", "on an eighth of a core", "starved"],
)
def test_how_long_a_silent_child_is_given(cpu_s, blocked, stuck_after_s):
    hangs = HangDetector(Allowance(blocked_s=3, computing_s=60), 60)
    assert next((s for s in range(1, 1000) if hangs.is_stuck(1, cpu_s, blocked=blocked)), None) == stuck_after_s


def test_a_heartbeat_or_a_batch_renews_the_allowance():
    hangs = HangDetector(Allowance(blocked_s=3, computing_s=3), 60)
    for beat in range(5):
        assert [hangs.has_progressed(beat), hangs.has_progressed(beat)] == [True, False]
        assert not hangs.is_stuck(4, 2, blocked=True)
    hangs.batch_has_hung(1, 123.0)
    assert hangs.has_progressed(beat)


def test_each_batch_has_its_whole_timeout():
    hangs = HangDetector(WORKER_ALLOWANCE, 60)
    for since_s in (100.0, 200.0):
        assert [hangs.batch_has_hung(1, since_s) for _ in range(62)] == [False] * 61 + [True]


@linux_only
@pytest.mark.parametrize(
    ("program", "hung"),
    [
        ("import time; time.sleep(60)", [WORKER_ROW]),
        ("import threading; threading.Thread(target=sum, args=(range(10**12),)).start()", []),
    ],
    ids=["asleep", "another thread holds the GIL"],
)
def test_a_child_is_blocked_only_if_all_its_threads_are(program, hung):
    watcher = monitor.Monitor(metrics_for([])[0], 60_000)
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        try:
            children = {WORKER_ROW: SimpleNamespace(process=process)}
            for _ in range(20):
                assert watcher.check(children, ready={}) == []
            if hung:
                wait_until(lambda: watcher.check(children, children) == hung)
            else:
                assert [watcher.check(children, children) for _ in range(20)] == [[]] * 20
        finally:
            process.kill()


def test_an_idle_worker_that_is_stopped_is_replaced():
    with Service(device="cpu", front_ends=1) as service:
        service.children("evenstep.worker")[0].suspend()
        reply = service.client.post("/v1/pipelines/preprocess", json=series([1, 2]))
        assert (reply.status_code, reply.json()["code"]) == (503, "worker_lost")
        service.wait_ready()
        assert service.client.post("/v1/pipelines/preprocess", json=series([1, 2])).status_code == 200
        assert [line["child"] for line in service.log() if "stuck" in line["message"]] == ["worker"]


def test_a_batch_may_hold_the_gil_for_its_timeout_but_a_stop_does_not_wait_for_that(tmp_path):
    with FaultyService(tmp_path, front_ends=1, batch_timeout_ms=600_000) as faulty:
        (worker,) = faulty.children("evenstep.worker")
        faulty.send(HANG)
        time.sleep(WORKER_ALLOWANCE.blocked_s + 2)
        assert (faulty.batches()[-1], worker.is_running()) == ([HANG], True)
        worker.suspend()
        wait_until(lambda: faulty.metrics()("worker_restarts_total") == 1)


@linux_only
def test_a_deadlocked_executor_is_replaced_though_its_other_threads_run(tmp_path):
    (tmp_path / "c.toml").write_text(
        "[pipelines.same.model]\nkind = 'python'\nentry = 'same:f'\nwindow = 1\ninputs = ['value']\noutputs = ['y']"
    )
    (tmp_path / "same.py").write_text(
        "import signal, threading\n"
        "signal.signal(signal.SIGUSR1, lambda *_: threading.Event().wait())\n"
        "def f(windows): return windows[:, -1]"
    )
    with Service(device="cpu", front_ends=1, config=tmp_path / "c.toml") as service:
        service.children("evenstep.worker")[0].send_signal(signal.SIGUSR1)
        wait_until(lambda: service.metrics()("worker_restarts_total") == 1)


def test_a_pause_of_every_process_kills_nothing_and_nor_does_idleness(tmp_path):
    longer_than_allowed_s = WORKER_ALLOWANCE.blocked_s + 1.5
    with FaultyService(tmp_path, front_ends=1, batch_timeout_ms=3000) as faulty:
        time.sleep(longer_than_allowed_s)
        processes = [psutil.Process(faulty.process.pid), *faulty.children()]
        with faulty.held() as running:
            for process in processes:
                process.suspend()
            time.sleep(longer_than_allowed_s)
            for process in processes:
                process.resume()
            time.sleep(0.5)
        assert running.result().status_code == 200
        assert [line for line in faulty.log() if line["level"] == "error"] == []


async def test_only_the_front_end_that_is_stopped_is_replaced(monkeypatch, unused_tcp_port):
    monkeypatch.setattr(monitor, "FRONT_END_ALLOWANCE", Allowance(blocked_s=1, computing_s=60))
    flags = {"port": unused_tcp_port, "device": "cpu", "front_ends": 2, "drain_delay_ms": 0}
    running = asyncio.create_task(Supervisor(*load_settings(flags, {})).run())
    earlier = psutil.Process().children()

    def get(path):
        return httpx.get(f"http://127.0.0.1:{unused_tcp_port}{path}", timeout=60, trust_env=False)

    def stop_one():
        wait_until(lambda: get("/readyz").status_code == 200, 240)
        children = [each for each in psutil.Process().children() if each not in earlier]
        stopped, other = [each for each in children if "evenstep.frontend" in each.cmdline()]
        wait_until(lambda: all(get("/readyz").status_code == 200 for _ in range(8)))
        stopped.suspend()
        wait_until(lambda: not stopped.is_running())
        wait_until(lambda: Metrics(get("/metrics").text)("front_end_restarts_total") == 1)
        assert other.is_running()

    try:
        await asyncio.to_thread(stop_one)
    finally:
        if not running.done():
            os.kill(os.getpid(), signal.SIGTERM)
        await running
