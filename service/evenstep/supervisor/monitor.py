"""Watching every process from outside: for the process metrics, and to find a child that has hung."""

import contextlib
import logging
import os
import sys
from collections.abc import Mapping

import psutil

from evenstep.metrics.families import BUILD
from evenstep.metrics.shared import SharedMetrics
from evenstep.metrics.table import SUPERVISOR_ROW, WORKER_ROWS, role_of
from evenstep.supervisor.children import Child
from evenstep.supervisor.hangs import FRONT_END_ALLOWANCE, WORKER_ALLOWANCE, HangDetector

log = logging.getLogger(__name__)

_SHORTEST_INTERVAL_S = 0.02
_LONGEST_INTERVAL_S = 0.5


class _Process:
    """A process's use of resources, as last sampled."""

    def __init__(self, pid: int, row: int, batch_timeout_s: float) -> None:
        self.pid = pid
        self.role = role_of(row)
        self.hangs = HangDetector(WORKER_ALLOWANCE if row in WORKER_ROWS else FRONT_END_ALLOWANCE, batch_timeout_s)
        self.cpu_s = 0.0
        self.new_cpu_s = 0.0
        self.resident_bytes = 0
        self.descriptors = 0
        self.start_s = 0.0
        self.is_stopped = False

    def sample(self) -> None:
        self.new_cpu_s = 0.0
        self.resident_bytes = 0
        self.descriptors = 0
        with contextlib.suppress(psutil.Error, OSError):  # it may have just ended
            process = psutil.Process(self.pid)
            times = process.cpu_times()
            self.new_cpu_s = max(times.user + times.system - self.cpu_s, 0)
            self.cpu_s += self.new_cpu_s
            self.start_s = self.start_s or process.create_time()
            self.is_stopped = process.status() == psutil.STATUS_STOPPED
            self.resident_bytes = process.memory_info().rss
            self.descriptors = process.num_fds()

    def is_blocked(self) -> bool:
        """False if any thread is running, or waits for a core or the disk."""
        try:
            process = psutil.Process(self.pid)
            threads = [psutil.Process(each.id) for each in process.threads()] if sys.platform == "linux" else [process]
            return not any(each.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP) for each in threads)
        except (psutil.Error, OSError):
            return False


class Monitor:
    """Samples the supervisor and its children. Call `check` every `interval_s`."""

    def __init__(self, metrics: SharedMetrics, batch_timeout_ms: float) -> None:
        self._metrics = metrics
        self._batch_timeout_ms = batch_timeout_ms
        self._processes: dict[int, _Process] = {}
        self.interval_s = min(max(batch_timeout_ms / 1e3 / 10, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)
        metrics.set_series(("build_info", *BUILD.values()), 1)

    def check(self, children: Mapping[int, Child], ready: Mapping[int, Child]) -> list[int]:
        """The rows of the children that have hung. One that is not yet `ready` is not judged."""
        pids = {row: child.process.pid for row, child in children.items()} | {SUPERVISOR_ROW: os.getpid()}
        self._processes = {row: process for row, process in self._processes.items() if row in pids}
        for row, pid in pids.items():
            if row not in self._processes or self._processes[row].pid != pid:
                self._processes[row] = _Process(pid, row, self._batch_timeout_ms / 1e3)
            self._processes[row].sample()
        self._publish()
        return [row for row in ready if self._has_hung(row)]

    def _publish(self) -> None:
        for role in {process.role for process in self._processes.values()}:
            processes = [process for process in self._processes.values() if process.role == role]
            self._metrics.add(("process_cpu_seconds_total", role), sum(each.new_cpu_s for each in processes))
            gauges = {
                "process_resident_memory_bytes": sum(each.resident_bytes for each in processes),
                "process_open_fds": sum(each.descriptors for each in processes),
                "process_start_time_seconds": max(each.start_s for each in processes),
            }
            for name, value in gauges.items():
                self._metrics.set_series((name, role), value)

    def _has_hung(self, row: int) -> bool:
        process = self._processes[row]
        since_s = self._metrics.of_row("running_since", row)
        if since_s and not process.is_stopped:  # no model is the cause of a stop
            if hung := process.hangs.batch_has_hung(self.interval_s, since_s):
                log.error("a batch has hung; ending the worker", extra={"timeout_ms": self._batch_timeout_ms})
            return hung
        # A worker that goes from batch to batch may never be idle when its heartbeat is due.
        heartbeat = [self._metrics.of_row(name, row) for name in ("heartbeats", "worker_busy_seconds_total")]
        if process.hangs.has_progressed(heartbeat):
            return False
        if stuck := process.hangs.is_stuck(self.interval_s, process.new_cpu_s, blocked=process.is_blocked()):
            log.error("a child is stuck; ending it", extra={"child": process.role, "pid": process.pid})
        return stuck
