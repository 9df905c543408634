import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

from evenstep.core.threads import parallel_map, parallel_ranges, parallel_stream, run_in_background, usable_cores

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


@both_maps
def test_tasks_that_share_out_work_do_not_wait_for_each_other(mapper):
    everyone = threading.Barrier(usable_cores())

    def total(number):
        if number:  # the caller may run the first itself
            everyone.wait(30)
        return sum(parallel_map(abs, [number, -1]))

    numbers = range(usable_cores() + 1)
    assert list(mapper(total, numbers)) == [number + 1 for number in numbers]


@pytest.mark.parametrize(("length", "stops"), [(0, [0]), (3, [3]), (4, [3, 4]), (9, [3, 6, 9])])
def test_ranges_cover_a_length_in_order(length, stops):
    assert parallel_ranges(lambda part: part, length, 3) == list(map(slice, [0, *stops], stops))


ARROW_THREADS = """
import io, pickle, sys
import pyarrow as pa
from evenstep.core import threads
threads.usable_cores = lambda: 2
pa.set_cpu_count(64)
{}
print(pa.cpu_count(), pa.io_thread_count())
"""
AS_A_CHILD = """
from evenstep.ipc.child import ChildSpec, start_child
from evenstep.plan.settings import load_settings
sys.stdin = io.TextIOWrapper(io.BytesIO(pickle.dumps(ChildSpec(*load_settings({}, {}), 1, 1, -1, None))))
start_child("worker")
"""
AS_A_USER = """
import evenstep
evenstep.transform(pa.table({"time": [0, 60], "value": [1.0, 2.0]}))
"""


@pytest.mark.parametrize(("program", "expected"), [(AS_A_CHILD, "2 2"), (AS_A_USER, "64 8")], ids=["child", "user"])
def test_arrows_pools_follow_the_quota_only_in_our_own_processes(program, expected):
    assert subprocess.check_output([sys.executable, "-c", ARROW_THREADS.format(program)], text=True).strip() == expected
