"""Long CPU batches run beside short ones, and stop when nobody waits for them."""

import threading

import numpy as np
import pytest

from evenstep.core.threads import usable_cores
from evenstep.kernels.cpu import launch
from evenstep.local.engine import local_engine
from evenstep.runtime.engine import Engine
from tests.support.calls import START_S, plan, series
from tests.support.stepped_worker import SteppedWorker, columns_of


def long_job(cells=20_000, columns=1, query=""):
    values = {f"c{index}": [1, 5, 2] for index in range(columns)}
    return plan(series(values, [START_S, START_S + 7, START_S + cells]), f"step=1s&{query}", pipeline="anomaly")


def short_job():
    return plan(series([1, None, 3]))


@pytest.fixture
def worker():
    engine = Engine(local_engine(None, "cpu").config.pipelines.values(), "cpu")
    with SteppedWorker(engine) as running:
        yield running


@pytest.fixture
def held_kernel(monkeypatch):
    """The anomaly search waits for `resume` in each of its calls. `tiles` lists how many each call was given."""

    class Held:
        entered = threading.Event()
        resume = threading.Event()
        tiles = []  # noqa: RUF012

    real = launch.KERNELS["match_windows"]

    def run(first, last, *arguments):
        Held.entered.set()
        assert Held.resume.wait(60)
        Held.tiles.append(last - first)
        real.run(first, last, *arguments)

    monkeypatch.setitem(launch.KERNELS, "match_windows", real._replace(run=run))
    yield Held
    Held.resume.set()


def test_a_short_request_is_answered_during_a_long_batch(worker, held_kernel):
    long = worker.submit(job := long_job())
    worker.step()
    assert held_kernel.entered.wait(60)

    short = worker.submit(short_job())
    worker.step()
    assert list(worker.answers) == [short]
    assert worker.answers[short]["value"].tolist() == [1, 2, 3]

    held_kernel.resume.set()
    np.testing.assert_equal(worker.finish()[long], columns_of(local_engine(None, "cpu").run(job)))


def test_a_cancelled_batch_stops_within_one_series_and_the_next_runs(worker, held_kernel):
    cancelled = worker.submit(job := long_job(cells=900_000))
    worker.step()
    assert held_kernel.entered.wait(60)
    worker.cancel(cancelled)
    later = worker.submit(long_job(query="tail=2"))

    held_kernel.resume.set()
    answers = worker.finish()
    assert list(answers) == [later]
    assert answers[later]["c0"][-1] == 2
    assert sum(held_kernel.tiles) < job.series["tiles"][0] / 4


def test_a_request_that_could_not_finish_is_refused_before_it_runs(held_kernel):
    engine = Engine(local_engine(None, "cpu").config.pipelines.values(), "cpu")
    with SteppedWorker(engine, max_backlog_s=0.001) as worker:
        refused = worker.submit(long_job(cells=900_000, columns=3, query="tail=1"))
        assert worker.answers[refused].code == "too_much_work"
        assert "--timeout-ms" in str(worker.answers[refused])
    assert not held_kernel.entered.is_set()


def test_long_requests_with_different_options_share_one_backlog(held_kernel):
    engine = Engine(local_engine(None, "cpu").config.pipelines.values(), "cpu")
    with SteppedWorker(engine, max_backlog_s=4 / usable_cores()) as worker:
        for window in range(2, 202):
            worker.submit(long_job(cells=200_000, query=f"tail=1&features=lag:{window}"))
        assert {error.code for error in worker.answers.values()} == {"queue_full"}
        assert len(worker.answers) < 200
