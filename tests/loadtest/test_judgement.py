"""Verdicts, the search and the sweep, on made-up figures."""

from dataclasses import replace

import numpy as np
import pytest

from loadtest.harness.run import summarise
from loadtest.harness.search import find_capacity
from loadtest.harness.sweep import Setting, Trial, settings_to_try, sweep
from loadtest.harness.wrk import Agreement
from loadtest.support.traffic import UNSENT, Load, Outcomes

CURRENT = Setting(1024, 2)
OTHER = Setting(32, 0)


def run_of(latency_s=0.01, failed=0, late_s=1e-4, cpu=0.3, faults=(), target_ms=50):
    """1,000 a second for three seconds, the first of them a lead-in. The last requests are the ones that fail."""
    due_s = np.arange(3000) / 1000 + 1e-6
    latency_s = np.broadcast_to(latency_s, 3000)
    status = np.where(np.arange(3000) < 3000 - failed, 200, UNSENT)
    outcomes = Outcomes(due_s + latency_s, latency_s, status, np.full(3000, late_s), 0, [cpu], [])
    return summarise("open", Load(0, b"", 3, 8, 1000), outcomes, 1, target_ms, list(faults), None, 0.5)


@pytest.mark.parametrize(
    ("figures", "miss"),
    [
        ({}, None),
        ({"latency_s": np.repeat([0.9, 0.01], [1000, 2000])}, None),
        ({"latency_s": np.repeat([0.01, 0.06], [2970, 30])}, "too slow"),
        ({"failed": 10}, "0.5% failed"),
        ({"faults": [None, "request 1: 2 rows, not 3"]}, "wrong replies"),
        ({"latency_s": np.linspace(0, 0.6, 3000), "target_ms": 1000}, "falling behind"),
    ],
)
def test_verdict(figures, miss):
    assert run_of(**figures).miss == miss


def test_an_unsent_request_is_infinitely_slow():
    run = run_of(failed=40)
    assert (run.p50_ms, run.p99_ms, run.statuses) == (10, np.inf, {"unsent": 40, "200": 1960})


@pytest.mark.parametrize(
    ("figures", "cause"),
    [
        ({}, None),
        ({"cpu": 0.97}, "a process used 97% of a core"),
        ({"late_s": 0.008}, "1% of requests left over 8.0 ms late"),
        ({"late_s": 0.008, "latency_s": 0.5}, None),
        ({"late_s": 0.06, "latency_s": 2.0}, "1% of requests left over 60.0 ms late"),
    ],
)
def test_the_generator_owns_up(figures, cause):
    assert run_of(**figures).generator.bottleneck == cause


def search(meets, max_rate=1e6):
    rates = []
    run = run_of()

    def attempt(label, rate, _length):
        rates.append(rate)
        return replace(run, rate=rate, miss=None if meets(label, rate) else "too slow")

    found = find_capacity(attempt, 1000, max_rate)
    assert len(rates) <= 17
    assert max(rates) <= max_rate
    return found and found.rate


@pytest.mark.parametrize("limit", [60, 300, 777, 1000, 1900])
def test_the_search_ends_just_under_the_limit(limit):
    assert 0.8 * limit <= search(lambda _, rate: rate <= limit) <= limit


def test_the_search_outlasts_stalls_and_distrusts_luck():
    assert search(lambda _, rate: 500 < rate <= 900) >= 850
    assert 600 < search(lambda label, rate: rate <= (700 if label == "confirm" else 900)) <= 700


def test_the_search_is_bounded():
    assert search(lambda *_: False) is None
    assert search(lambda *_: True, max_rate=555.5) == 555.5


@pytest.mark.parametrize(
    ("peaks", "latency_s", "recommended"),
    [
        ([1500, 1500], 0.01, OTHER),
        ([1500, 1000], 0.01, CURRENT),
        ([1050], 0.01, CURRENT),
        ([1000, 1000], 0.005, OTHER),
        ([700], 0.005, CURRENT),
        ([2000], 0.06, CURRENT),
    ],
)
def test_a_setting_is_recommended_only_if_it_clearly_wins_twice(peaks, latency_s, recommended):
    remaining = iter(peaks)

    def trial(setting):
        peak, steady = (1000, run_of()) if setting == CURRENT else (next(remaining), run_of(latency_s))
        return Trial(setting, replace(run_of(), achieved_per_s=peak), steady)

    assert sweep(trial, [CURRENT, OTHER]).recommended == recommended


def test_no_setting_is_tried_twice():
    assert settings_to_try(CURRENT, [1, 1024], [0, 2]) == [CURRENT, Setting(1, 0), Setting(1024, 0)]


def test_agreement_is_by_the_median_round():
    assert Agreement.of([100, 50, 210], [100, 100, 200]).holds
    assert not Agreement.of([80, 80, 100], [100, 100, 100]).holds
