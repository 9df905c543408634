"""Putting one target under one load after another, with progress shown."""

import math
import time
from dataclasses import dataclass

import psutil
from tqdm import tqdm

from evenstep.core.threads import usable_cores
from evenstep.errors import SetupError
from loadtest.harness.checker import Checker
from loadtest.harness.plan import Plan
from loadtest.harness.pool import Pool
from loadtest.harness.run import Run, summarise
from loadtest.harness.service_stats import stats_between
from loadtest.harness.target import Target
from loadtest.harness.wording import run_line
from loadtest.support.traffic import Load, Traffic

_LEAD_IN_SHARE = 0.2
_SAMPLES = 24
_SAMPLE_BYTES = 2**24
_MIN_CONNECTIONS = 64
_MAX_CONNECTIONS = 4096


@dataclass(frozen=True)
class Driver:
    """A runner of loads against one target."""

    plan: Plan
    pool: Pool
    target: Target
    checker: Checker | None
    """None for the stub server, which has neither right answers nor metrics."""

    def load(self, rate: float | None, seconds: float) -> Load:
        target = self.target
        requests = self.pool.requests
        target_s = self.plan.p99_ms / 1e3
        # By Little's law, a service that meets the target leaves some of these free.
        wanted = _MIN_CONNECTIONS + math.ceil(rate * target_s) if rate else 32 * usable_cores()
        size = max(len(request.body) for request in requests)
        return Load(
            port=target.port,
            request=[target.request_bytes(each.path, each.headers, each.body) for each in requests],
            seconds=seconds,
            connections=self.plan.connections or max(2, min(wanted, _MAX_CONNECTIONS, 4 * _SAMPLE_BYTES // size)),
            rate=rate,
            host=target.host,
            tls=target.tls,
            reply_timeout_s=max(5.0, 2 * target_s),
            samples=max(2, min(_SAMPLES, _SAMPLE_BYTES // size)) if self.checker else 0,
        )

    def run(self, label: str, rate: float | None = None, length: float = 1, *, lead_in: bool = True) -> Run:
        """`length` is in units of `--seconds`."""
        lead_in_s = _LEAD_IN_SHARE * self.plan.seconds if lead_in else 0.0
        load = self.load(rate, lead_in_s + length * self.plan.seconds)
        # A scrape holds up a front end for long enough to show in a p99, so there is none during the run.
        before = self.checker and self.target.metrics()
        try:
            with Traffic(load, self.plan.processes) as traffic:
                psutil.cpu_percent()  # each call measures since the previous one
                _wait(label, traffic.start, load.seconds)
                machine_cpu_share = psutil.cpu_percent() / 100
                after = self.checker and self.target.metrics()
        except (OSError, EOFError) as error:
            raise SetupError(f"cannot load {self.target.url} over {load.connections} connections: {error!r}") from None
        outcomes = traffic.outcomes()
        faults = [self.checker.fault(*sample) for sample in outcomes.samples] if self.checker else []
        inside = stats_between(before, after, self.plan.pipeline, load.seconds)
        run = summarise(label, load, outcomes, lead_in_s, self.plan.p99_ms, faults, inside, machine_cpu_share)
        print(run_line(run), flush=True)
        return run


def _wait(label: str, start: float, seconds: float) -> None:
    with tqdm(desc=label, total=seconds, leave=False, disable=None, bar_format="{l_bar}{bar}| {remaining}") as bar:
        while (elapsed := time.monotonic() - start) < seconds:
            bar.update(max(0, elapsed) - bar.n)
            time.sleep(min(0.2, seconds - elapsed))
