"""A request's memory is reserved before it is taken, and its work on a thread ends with it."""

import asyncio
import gzip
import threading

import pytest

from evenstep.core.budget import AbandonedError, charge, checkpoint
from evenstep.core.limits import Limits
from evenstep.errors import QueueFullError
from evenstep.formats.compression import decompress
from evenstep.frontend.admission import Admission, Reservation
from evenstep.frontend.offload import on_loop_if_small, on_thread
from evenstep.plan.settings import Settings
from tests.support.metrics import metrics_for

MIB = 2**20


@pytest.fixture
def admission():
    return Admission(Settings(max_queue_bytes=16 * MIB, front_ends=1), metrics_for([1], ["preprocess"])[1])


def test_shares_add_up_to_the_budget_and_return_to_it(admission):
    first, second, third = (Reservation(admission) for _ in range(3))
    first.charge(10 * MIB)
    second.charge(6 * MIB)
    with pytest.raises(QueueFullError):
        third.charge(MIB)
    Reservation(admission).charge(1000)  # small requests have a budget of their own

    with pytest.raises(QueueFullError):
        second.charge(7 * MIB)
    first.charge(100 * MIB)  # now alone, so it may be of any size
    first.release()
    Reservation(admission).charge(10 * MIB)
    Reservation(admission).charge(6 * MIB)


def test_a_compressed_body_is_charged_as_it_inflates(admission):
    body = gzip.compress(b"1" * 30 * MIB)
    holder = Reservation(admission)
    holder.charge(MIB)
    with pytest.raises(QueueFullError):
        asyncio.run(on_thread(Reservation(admission), decompress, body, "gzip", Limits()))
    holder.release()
    assert len(asyncio.run(on_thread(Reservation(admission), decompress, body, "gzip", Limits()))) == 30 * MIB


def test_work_on_a_thread_stops_at_its_next_checkpoint_once_released(admission):
    reservation = Reservation(admission)
    steps = []

    def work():
        for step in range(5):
            checkpoint()
            steps.append(step)
            if step == 1:
                reservation.release()

    async def run():
        with pytest.raises(AbandonedError):
            await on_thread(reservation, work)

    asyncio.run(run())
    assert steps == [0, 1]


@pytest.mark.parametrize(("size", "is_on_loop"), [(1000, True), (MIB, False)])
def test_work_leaves_the_loop_if_it_proves_large(admission, size, is_on_loop):
    def work():
        charge(size)
        return threading.current_thread() is threading.main_thread()

    assert asyncio.run(on_loop_if_small(Reservation(admission), work)) == is_on_loop
