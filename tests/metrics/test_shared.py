"""Pipelines come and go while other processes write."""

import pytest

from evenstep.errors import SetupError
from evenstep.metrics.table import FIRST_FRONT_END_ROW, WORKER_ROW
from tests.support.metrics import metrics_for, scrape

OK = ("requests_total", "200")


def counts(metrics):
    samples = [s for s in scrape(metrics).samples if s.name == "evenstep_requests_total" and s.labels["code"] == "200"]
    return {sample.labels["pipeline"]: sample.value for sample in samples if sample.labels["pipeline"] != "_streams"}


def test_a_value_is_the_sum_over_processes():
    supervisor, worker, front_end = metrics_for([WORKER_ROW, FIRST_FRONT_END_ROW], ["a"])
    worker.pipeline("a").observe(("stage_seconds", "cpu", "decode"), 0.002, times=2)
    front_end.pipeline("a").observe(("stage_seconds", "cpu", "decode"), 3)
    scraped = scrape(supervisor)
    assert [scraped("stage_seconds_bucket", stage="decode", le=le) for le in ("0.001", "0.0025", "+Inf")] == [0, 2, 3]
    assert scraped("stage_seconds_sum", pipeline="a") == 3.004


def test_an_added_pipeline_starts_at_zero_and_a_kept_one_counts_on():
    supervisor, front_end = metrics_for([FIRST_FRONT_END_ROW], ["kept"])
    for name in ("kept", "added"):
        front_end.pipeline(name).add(OK)
    supervisor.set_pipelines(["added", "kept"])
    assert counts(front_end) == {"kept": 1, "added": 0, "_unknown": 1}
    for name in ("kept", "added"):
        front_end.pipeline(name).add(OK)
    assert counts(front_end) == {"kept": 2, "added": 1, "_unknown": 1}


def test_a_removed_pipeline_vanishes_and_its_last_requests_count_for_no_other():
    supervisor, front_end = metrics_for([FIRST_FRONT_END_ROW], ["old"])
    held_by_a_request = front_end.pipeline("old")
    supervisor.set_pipelines([])
    supervisor.set_pipelines(["new"])
    held_by_a_request.add(OK)
    assert counts(front_end) == {"new": 0, "_unknown": 0}
    assert {sample.labels.get("pipeline") for sample in scrape(front_end).samples} == {
        "new",
        "_unknown",
        "_streams",
        None,
    }


def test_slots_are_used_again_without_end_and_start_at_zero():
    supervisor, front_end = metrics_for([FIRST_FRONT_END_ROW])
    for generation in range(30):
        names = [f"{generation}-{number}".ljust(64, "x") for number in range(100)]
        supervisor.set_pipelines(names)
        front_end.pipeline(names[-1]).add(OK)
    assert counts(supervisor) == dict.fromkeys([*names, "_unknown"], 0) | {names[-1]: 1}


def test_too_many_new_pipelines_change_nothing():
    (supervisor,) = metrics_for([], ["a"])
    with pytest.raises(SetupError, match="2,000 new pipelines"):
        supervisor.set_pipelines([str(number) for number in range(2000)])
    assert counts(supervisor) == {"a": 0, "_unknown": 0}
