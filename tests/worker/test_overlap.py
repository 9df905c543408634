"""Copies and kernels of consecutive batches overlap. These run the real worker and GPU runner on a fake device."""

import contextlib
import random

import numpy as np
import pytest

from evenstep.local.engine import local_engine
from evenstep.runtime.engine import Engine
from tests.support.calls import plan
from tests.support.fake_gpu import CudaError, FakeGpu
from tests.support.metrics import scrape
from tests.support.reference import ragged_frame
from tests.support.stepped_worker import SteppedWorker, columns_of

REQUESTS = [("preprocess", "features=zscore"), ("outliers", "tail=5"), ("outliers", "threshold=1")]


@contextlib.contextmanager
def worker_on_a_fake_gpu(seed=0, device="cuda", **policy):
    with FakeGpu(seed).installed() as gpu:
        engine = Engine(local_engine(None, "cpu").config.pipelines.values(), device)
        for pipeline in engine.pipelines:
            engine.set_crossover(pipeline, 0)
        with SteppedWorker(engine, **policy) as worker:
            yield gpu, worker


def job_of(seed, pipeline="outliers", query="", ids=3):
    frame = ragged_frame(seed, ids=ids, minutes=(3, 40, 257))
    return plan(frame.to_csv(index=False), f"step=5min&{query}", pipeline=pipeline)


def on_the_cpu(job):
    return columns_of(local_engine(None, "cpu").run(job))


@pytest.mark.parametrize("seed", range(12))
def test_every_answer_is_right_in_whatever_order_the_streams_run(seed):
    choose = random.Random(seed)
    jobs = [job_of(seed * 100 + n, *choose.choice(REQUESTS), ids=choose.randint(1, 9)) for n in range(10)]
    with worker_on_a_fake_gpu(seed, max_series=choose.choice([2, 7, 100])) as (gpu, worker):
        numbers = []
        for job in jobs:
            numbers.append(worker.submit(job, in_segment=choose.random() < 0.5))
            if choose.random() < 0.6:
                worker.step()
        answers = worker.finish()
        assert gpu.trace.count("h2d") == gpu.trace.count("d2h") == scrape(worker.metrics)("batches_total")
    np.testing.assert_equal([answers[number] for number in numbers], list(map(on_the_cpu, jobs)))


def test_the_next_batch_is_launched_before_the_last_is_waited_for_and_no_third():
    orders = set()
    for seed in range(20):
        with worker_on_a_fake_gpu(seed, max_series=3) as (gpu, worker):
            gpu.paused = True
            first, second, _ = (worker.submit(job_of(n)) for n in range(3))
            worker.step()
            assert (gpu.trace, worker.answers, worker.metrics.of_worker("running_alone")) == ([], {}, first)
            worker.step()
            assert (list(worker.answers), worker.metrics.of_worker("running_alone")) == ([first], second)
            orders.add(tuple(step for step in gpu.trace if step in ("h2d", "d2h"))[:3])
    assert ("h2d", "h2d", "d2h") in orders
    assert ("h2d", "h2d", "h2d") not in orders


def test_a_batch_that_ends_while_the_sockets_are_read_is_answered_before_the_next_launch(monkeypatch):
    with worker_on_a_fake_gpu(max_series=3) as (gpu, worker):
        gpu.paused = True
        for number in range(2):
            worker.submit(job_of(number))
        worker.step()
        take = worker.scheduler.take
        start = Engine.start
        finished_at_launch = []

        def take_as_the_gpu_finishes(unless):
            batch = take(unless)
            gpu.run_some(1000)
            return batch

        def record_start(*arguments):
            finished_at_launch.append(scrape(worker.metrics)("batches_total"))
            return start(*arguments)

        monkeypatch.setattr(worker.scheduler, "take", take_as_the_gpu_finishes)
        monkeypatch.setattr(Engine, "start", record_start)
        worker.step()
        assert finished_at_launch == [1]


def test_a_request_that_is_cancelled_on_the_device_gets_no_answer_and_harms_no_other():
    with worker_on_a_fake_gpu() as (gpu, worker):
        gpu.paused = True
        left, stays = worker.submit(job_of(1), in_segment=True), worker.submit(job := job_of(2))
        worker.step()
        worker.cancel(left)
        gpu.paused = False
        np.testing.assert_equal(worker.finish(), {stays: on_the_cpu(job)})


@pytest.mark.parametrize("in_segment", [False, True])
def test_a_batch_that_runs_out_of_memory_behind_another_is_halved(in_segment):
    small, large = job_of(1, "preprocess", ids=1), job_of(2, ids=30)
    with worker_on_a_fake_gpu() as (gpu, worker):
        gpu.largest_allocation = large.packing(worker.policy).input_bytes // 2
        numbers = [worker.submit(job, in_segment=in_segment) for job in (small, large)]
        answers = worker.finish()
        assert scrape(worker.metrics)("batch_splits_total", reason="oom") > 0
    np.testing.assert_equal([answers[number] for number in numbers], [on_the_cpu(small), on_the_cpu(large)])


@pytest.mark.parametrize("failing_allocation", range(1, 11))
def test_a_launch_that_fails_half_way_leaves_nothing_running_on_freed_memory(failing_allocation):
    jobs = [job_of(1), job_of(2)]
    with worker_on_a_fake_gpu(max_series=3) as (gpu, worker):
        gpu.allocations_until_failure = failing_allocation
        numbers = list(map(worker.submit, jobs))
        answers = worker.finish()
        assert scrape(worker.metrics)("batch_splits_total", reason="oom") == 1
    np.testing.assert_equal([answers[number] for number in numbers], list(map(on_the_cpu, jobs)))


def test_a_series_that_fits_on_no_gpu_goes_to_the_cpu_only_under_auto():
    job = job_of(1, ids=1)
    answers = []
    for device in ("auto", "cuda"):
        with worker_on_a_fake_gpu(device=device) as (gpu, worker):
            gpu.largest_allocation = 8
            worker.submit(job)
            answers += worker.finish().values()
    np.testing.assert_equal(answers[0], on_the_cpu(job))
    assert answers[1].code == "out_of_memory"


def test_a_fault_on_the_device_ends_the_worker_without_an_answer():
    with worker_on_a_fake_gpu() as (gpu, worker):
        number = worker.submit(job_of(1))
        worker.step()
        gpu.faulted = True
        with pytest.raises(CudaError):
            worker.step()
        assert (worker.answers, worker.metrics.of_worker("running_alone")) == ({}, number)
