"""All that a load test found. Its fields are those of report.json."""

from dataclasses import dataclass, field

from loadtest.harness.run import Run
from loadtest.harness.sweep import Sweep
from loadtest.harness.wrk import Agreement


@dataclass
class Report:
    """The results of a whole load test."""

    started: str
    mode: str
    setup: dict[str, str]
    target_p99_ms: float
    max_rate: float
    checked_against: str | None
    runs: list[Run] = field(default_factory=list)
    capacity: Run | None = None
    sweep: Sweep | None = None
    wrk: Agreement | None = None
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def every_run(self) -> list[Run]:
        trials = [*self.sweep.trials, *self.sweep.rematch] if self.sweep else []
        return [*self.runs, *(run for trial in trials for run in (trial.peak, trial.steady))]

    def is_valid(self) -> bool:
        """Whether every checked reply was right, and wrk agreed if it ran."""
        return not any(run.wrong for run in self.every_run()) and (self.wrk is None or self.wrk.holds)
