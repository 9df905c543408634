"""The process metrics, against what the operating system says."""

import platform

import psutil
import pytest

import evenstep
from loadtest.support.service import Service, wait_until


def test_each_role_is_measured_and_cpu_time_outlives_a_process():
    with Service(device="cpu", front_ends=2) as service:
        roles = {
            "supervisor": [psutil.Process(service.process.pid)],
            "worker": service.children("evenstep.worker"),
            "front_end": service.children("evenstep.frontend"),
        }

        def agrees(role):
            metrics = service.metrics()
            processes = roles[role]
            expected = {
                "cpu_seconds_total": pytest.approx(sum(sum(each.cpu_times()[:2]) for each in processes), abs=0.1),
                "resident_memory_bytes": pytest.approx(sum(each.memory_info().rss for each in processes), rel=0.05),
                "open_fds": pytest.approx(sum(each.num_fds() for each in processes), abs=1),
                "start_time_seconds": pytest.approx(max(each.create_time() for each in processes), abs=1),
            }
            return {name: metrics(f"process_{name}", role=role) for name in expected} == expected

        wait_until(lambda: all(map(agrees, roles)))
        before = service.metrics()
        assert before("build_info", version=evenstep.__version__, python=platform.python_version()) == 1

        roles["worker"][0].kill()
        started_s = before("process_start_time_seconds", role="worker")
        wait_until(lambda: service.metrics()("process_start_time_seconds", role="worker") > started_s)
        cpu_s = [each("process_cpu_seconds_total", role="worker") for each in (before, service.metrics())]
        assert cpu_s == sorted(cpu_s)
