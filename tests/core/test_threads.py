import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

from evenstep.core.threads import parallel_map, parallel_stream, run_in_background, usable_cores

both_maps = pytest.mark.parametrize("mapper", [parallel_map, parallel_stream])


@both_maps
def test_tasks_see_their_own_callers_context(mapper):
    caller = ContextVar("caller", default=None)

    def seen_by_tasks(name):
        if name:
            caller.set(name)
        return set(mapper(lambda _: caller.get(), range(50)))

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(seen_by_tasks, "abcd")) == [{"a"}, {"b"}, {"c"}, {"d"}]
    assert seen_by_tasks(None) == {None}


@both_maps
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority for each thread")
def test_only_a_background_thread_and_its_tasks_have_a_lower_priority(mapper):
    def priorities():
        return set(mapper(lambda _: os.getpriority(os.PRIO_PROCESS, threading.get_native_id()), range(50)))

    usual = os.getpriority(os.PRIO_PROCESS, 0)
    with ThreadPoolExecutor(1, initializer=run_in_background) as background:
        background.submit(run_in_background).result()
        assert background.submit(priorities).result() == {min(usual + 10, 19)}
    assert priorities() == {usual}


@both_maps
def test_background_tasks_hold_up_no_others(mapper):
    started = threading.Semaphore(0)
    released = threading.Event()

    def block(_):
        started.release()
        return released.wait(30)

    with ThreadPoolExecutor(1, initializer=run_in_background) as background:
        blocked = background.submit(lambda: list(mapper(block, range(4 * usable_cores()))))
        for _ in range(usable_cores()):
            started.acquire()
        assert list(mapper(abs, [-1, -2, -3])) == [1, 2, 3]
        released.set()
        assert all(blocked.result())
