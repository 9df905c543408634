"""Timing a batch, and finding where the GPU overtakes the CPU. Warm-up routes by this, and `bench` prints it."""

import math
from collections.abc import Iterable
from time import perf_counter
from typing import NamedTuple

from evenstep.plan.job import Job
from evenstep.runtime.engine import Engine
from evenstep.runtime.packed_job import PackedJob

TRIAL_SERIES = (1, 8, 64, 256, 1024)


class Timing(NamedTuple):
    """One batch's time, whole and by stage."""

    seconds: float
    stage_seconds: dict[str, float]


def time_batch(engine: Engine, job: Job, device: str, repeats: int, enough_s: float = math.inf) -> Timing:
    """The best run, from the buffer in which a request arrives to the one in which its reply leaves.

    Runs stop early once `enough_s` have passed, but not after the first, which may have compiled something.
    """
    # A large request arrives in memory that the GPU can reach. A small one has to be staged.
    if engine.gpu and len(job.series) > TRIAL_SERIES[1]:
        packed = PackedJob(job, empty=engine.gpu.empty_pinned, pinned=True)
    else:
        packed = PackedJob(job)
    runs: list[Timing] = []
    while len(runs) < repeats and sum(run.seconds for run in runs[1:]) < enough_s:
        start = perf_counter()
        report = engine.start(packed.recipe, packed.slices, device).finish()
        runs.append(Timing(perf_counter() - start, report.stage_seconds))
    return min(runs, key=lambda run: run.seconds)


def crossover(leads: Iterable[tuple[int, float]]) -> float:
    """From rising sizes, each with the seconds by which the CPU leads. It reads no further than the GPU's first win."""
    last_size = 0
    last_lead = 0.0
    for size, lead in leads:
        if lead < 0:
            return last_size + (size - last_size) * last_lead / (last_lead - lead)
        last_size = size
        last_lead = lead
    return math.inf
