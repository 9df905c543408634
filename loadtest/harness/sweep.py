"""Trying other batch sizes and waits, and choosing among them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product

from loadtest.harness.run import Run

_MORE_THROUGHPUT = 1.1
_SAME_THROUGHPUT = 0.95
_LESS_LATENCY = 0.7


@dataclass(frozen=True)
class Setting:
    """One combination of batch size and wait."""

    max_batch_size: int
    max_wait_ms: float

    def __str__(self) -> str:
        return f"--max-batch-size {self.max_batch_size} --max-wait-ms {self.max_wait_ms:g}"


@dataclass(frozen=True)
class Trial:
    """A closed-loop run and an open-loop run with one setting."""

    setting: Setting
    peak: Run
    steady: Run
    """At a rate that all trials share."""

    def beats(self, other: "Trial") -> bool:
        """Whether this trial is better by more than the usual noise of short runs."""
        if self.steady.miss or self.peak.wrong:
            return False
        ours = self.peak.achieved_per_s
        theirs = other.peak.achieved_per_s
        share = max(self.steady.p50_ms / other.steady.p50_ms, self.steady.p99_ms / other.steady.p99_ms)
        quicker = other.steady.miss is not None or share < _LESS_LATENCY
        return ours > _MORE_THROUGHPUT * theirs or (quicker and ours > _SAME_THROUGHPUT * theirs)


@dataclass(frozen=True)
class Sweep:
    """Every setting's trial, and the recommended setting."""

    current: Setting
    recommended: Setting
    trials: list[Trial]
    rematch: list[Trial]
    """Second trials of the best other setting and the current one. Empty if no setting beat the current one."""


def settings_to_try(current: Setting, sizes: Iterable[int], waits_ms: Iterable[float]) -> list[Setting]:
    # A batch of one is full at once, so its wait changes nothing.
    grid = (Setting(size, wait if size > 1 else 0.0) for size, wait in product(sizes, waits_ms))
    return list(dict.fromkeys([current, *grid]))


def sweep(trial: Callable[[Setting], Trial], settings: list[Setting]) -> Sweep:
    """The first setting is the current one, and stays unless another beats it twice."""
    trials = list(map(trial, settings))
    current = settings[0]
    candidates = [each for each in trials[1:] if each.beats(trials[0])]
    if not candidates:
        return Sweep(current, current, trials, [])
    fastest = max(each.peak.achieved_per_s for each in candidates)
    near_fastest = (each for each in candidates if each.peak.achieved_per_s >= _SAME_THROUGHPUT * fastest)
    best = min(near_fastest, key=lambda each: each.steady.p99_ms).setting
    rematch = [trial(best), trial(current)]
    return Sweep(current, best if rematch[0].beats(rematch[1]) else current, trials, rematch)
