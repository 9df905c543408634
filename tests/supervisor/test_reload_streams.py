"""Reloads of a service that has streams."""

from itertools import count

import numpy as np
import pytest

from loadtest.support.service import wait_until
from tests.support.calls import START_S, series
from tests.support.versioned_service import CONFIG, TABLE, VersionedService, factor_and_version

STREAMS = "[streams.s]\npipeline = 'scaled'\nstep = '1min'\n[streams.a]\nstep = '1min'\n"


@pytest.fixture(scope="module")
def service(tmp_path_factory, device):
    """Its first streams come by a reload."""
    with VersionedService(tmp_path_factory.mktemp("streams"), device=device, timeout_ms=240_000) as running:
        running.write("c.toml", CONFIG + STREAMS)
        assert running.reload().json()["failed_streams"] == {}
        yield running


def append(client, stream, minute, value=1, name="x"):
    return client.post(f"/v1/streams/{stream}?close=true", json=series([value], [START_S + 60 * minute], id=name))


def test_a_stream_keeps_its_history_and_follows_the_new_version(service):
    service.write("c.toml", CONFIG + STREAMS)
    for minute in range(2):  # with no cache, these compile the detector's kernels
        append(service.client, "a", minute, name="first").raise_for_status()
    minutes = count()
    noise = np.random.default_rng(0).normal(size=100_000)
    expectations = []

    def append_to_both(client):
        minute = next(minutes)
        expectations.extend(append(client, "a", minute, noise[minute]).json()["series"][0]["columns"]["value_expected"])
        return factor_and_version(append(client, "s", minute))

    served = [service.served()]
    with service.under_load(append_to_both) as outcomes:
        wait_until(lambda: len(outcomes) > 100)
        service.write_factor(13)
        assert service.reload().status_code == 200
        served.append(service.served())
        wait_until(lambda: outcomes.count(served[1]) > 5)
    assert set(outcomes) == set(served)
    kept = service.client.get("/v1/streams/s/pipelines/scaled?id=x")
    assert (factor_and_version(kept), len(kept.json()["series"][0]["timestamps"])) == (served[1], len(outcomes))
    whole = service.client.post("/v1/pipelines/anomaly", json=series(noise[: len(expectations)])).json()
    assert expectations == pytest.approx(whole["series"][0]["columns"]["value_expected"])
    wait_until(lambda: len(service.children("evenstep.worker")) == 1)


def test_a_config_that_would_break_a_stream_is_refused_unless_it_drops_that_stream(service):
    other = TABLE.format(name="other")
    service.write_factor(5, "other")
    service.write("c.toml", CONFIG + other + STREAMS + "[streams.declared]\npipeline = 'other'\nstep = '1min'")
    assert service.reload().status_code == 200
    assert service.client.put("/v1/streams/made?pipeline=other&step=1min").status_code == 201
    before = factor_and_version(append(service.client, "made", 0))

    for table, cause in (("", "no pipeline 'other'"), (other.replace('"value"', '"load"'), "'load'")):
        service.write("c.toml", CONFIG + table + STREAMS)
        problem = service.reload().json()
        assert problem["code"] == "reload_failed"
        assert [word for word in ("stream 'made'", cause) if word not in problem["detail"]] == []
    assert factor_and_version(append(service.client, "made", 1)) == before

    assert service.client.delete("/v1/streams/made").is_success
    service.write("c.toml", CONFIG + STREAMS)
    assert list(service.reload().json()["failed_streams"]) == ["declared"]
    assert service.client.delete("/v1/streams/declared").is_success
