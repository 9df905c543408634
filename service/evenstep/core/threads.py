"""The process's compute threads: one pool, and a second for background threads.

Tasks run in a copy of the caller's `contextvars` context. A task that shares out work does it all itself, because
every other thread of its pool could be waiting too.
"""

import contextlib
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import copy_context
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_BACKGROUND_NICENESS = 10
_BETWEEN_STARTS_S = 0.001  # tasks that start together take turns at the GIL, so the first ends as late as the last


class _ThreadState(threading.local):
    in_background = False
    in_pool = False


_this_thread = _ThreadState()


@cache
def usable_cores() -> int:
    """Cores that this process may use: in a container the quota is usually below the host's count."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cgroup = Path("/sys/fs/cgroup")
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for name in files for word in (cgroup / name).read_text().split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def limit_arrow_threads() -> None:
    """Arrow sizes its pools by the host's cores. The setting is global, so never call this in a user's process."""
    import pyarrow as pa

    pa.set_cpu_count(min(pa.cpu_count(), usable_cores()))
    pa.set_io_thread_count(min(pa.io_thread_count(), usable_cores()))


def run_in_background() -> None:
    """From now on, this thread's tasks go to the background pool, and on Linux both have a lower priority.

    It cannot be undone, and any thread that this one starts inherits the priority.
    """
    if sys.platform == "linux" and not _this_thread.in_background:  # elsewhere a priority is the whole process's
        with contextlib.suppress(PermissionError):  # a sandbox may forbid the call
            niceness = os.getpriority(os.PRIO_PROCESS, os.getpid()) + _BACKGROUND_NICENESS
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
    _this_thread.in_background = True


class _Task(Generic[Result]):
    """A future cut down to one lock. A kernel's share lasts less time than `concurrent.futures` spends on it."""

    __slots__ = ("_error", "_result", "_unfinished", "_work")

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work: Callable[[], Result] | None = work
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def run(self) -> None:
        work = self._work
        self._work = None
        assert work is not None
        try:
            self._result = work()
        except BaseException as error:
            self._error = error
        del work
        self._unfinished.release()

    def wait(self, timeout_s: float = -1) -> bool:
        """Whether it has finished."""
        if has_finished := self._unfinished.acquire(timeout=timeout_s):
            self._unfinished.release()
        return has_finished

    def result(self) -> Result:
        self.wait()
        error = self._error
        self._error = None
        if error:
            raise error
        return self._result


@cache
def _pool(_in_background: bool) -> "SimpleQueue[_Task[Any]]":
    """Its threads inherit the priority of the first thread that uses it."""
    tasks: SimpleQueue[_Task[Any]] = SimpleQueue()

    def serve() -> None:
        _this_thread.in_pool = True
        while True:
            tasks.get().run()

    for _ in range(usable_cores()):
        threading.Thread(target=serve, name="evenstep", daemon=True).start()
    return tasks


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map in order. The caller takes the first item itself, so one item costs no hand-over."""
    if len(items) < 2 or _this_thread.in_pool:
        return list(map(function, items))
    pool = _pool(_this_thread.in_background)
    tasks = [_Task(partial(copy_context().run, function, item)) for item in items]
    for task in tasks[1:]:
        pool.put(task)
    tasks[0].run()
    for task in tasks:  # even if one fails, none may outlive the buffers that it writes to
        task.wait()
    return [task.result() for task in tasks]


def parallel_ranges(function: Callable[[slice], Result], length: int, most: int) -> list[Result]:
    """Map over ranges of at most `most` items that cover `length`. There is always one."""
    if length <= most:
        return [function(slice(0, length))]
    return parallel_map(function, [slice(start, min(start + most, length)) for start in range(0, length, most)])


def parallel_stream(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map lazily and in order, holding at most one result per core. Not for use within a task."""
    running: deque[_Task[Result]] = deque()
    for item in items:
        running.append(_Task(partial(copy_context().run, function, item)))
        _pool(_this_thread.in_background).put(running[-1])
        if len(running) >= usable_cores() or running[0].wait(_BETWEEN_STARTS_S):
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
