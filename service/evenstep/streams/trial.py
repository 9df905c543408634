"""Jobs that compile the kernels which only streams use: for an image, and before a stream's first append."""

import contextlib
from collections.abc import Iterator

import numpy as np

from evenstep.errors import EvenstepError
from evenstep.ipc.worker_connection import WorkerConnection
from evenstep.models.anomaly import AnomalySpec
from evenstep.models.model import StateRef
from evenstep.plan.config import Config, Pipeline
from evenstep.plan.job import Job
from evenstep.streams.definition import define
from evenstep.streams.jobs import RowRanges, make_job
from evenstep.streams.plan import make_plan
from evenstep.streams.ragged import Ragged
from evenstep.streams.scorer import pack, submit


def trial_jobs(config: Config) -> Iterator[Job]:
    """One that rebuilds a state and one that steps it, if the config has a detector."""
    for found in (each for each in config.pipelines.values() if isinstance(each.model, AnomalySpec)):
        plain = Config({found.name: Pipeline(found.name, model=found.model, version=found.version)}, {})
        plan = make_plan(define(plain, {"pipeline": found.name, "step": "1min"}), ("value",), None)
        zero = np.zeros(1, np.int64)
        for rebuilds in (True, False):
            state = StateRef((0, 0), 0, 1, plan.ring_cells, rebuilds)
            yield make_job(plan, RowRanges(zero, zero, zero, zero + 2), Ragged.empty(1, 1), state, zero)
        return


async def run_trial_jobs(config: Config, worker: WorkerConnection) -> None:
    with contextlib.suppress(EvenstepError):  # an append will say what is wrong
        for job in trial_jobs(config):
            await submit(worker, *pack(job))
