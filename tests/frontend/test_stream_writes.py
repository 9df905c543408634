"""The statuses by which senders decide whether to send a batch again."""

import gzip
import time

import pytest

from evenstep.errors import DiskFullError, QueueFullError
from evenstep.frontend.stream_writes import _statuses_for_senders
from loadtest.support.service import Service
from tests.support.remote_write import HEADERS, field, request, series, varint

PROMETHEUS = "/v1/streams/plant/api/v1/write"
INFLUX = "/v1/streams/plant/api/v2/write"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Service(device="cpu", front_ends=1, data_dir=tmp_path_factory.mktemp("data")) as service:
        yield service.client


@pytest.fixture
def client(running):
    running.put("/v1/streams/plant?pipeline=preprocess&step=1s&max_series=3").raise_for_status()
    yield running
    running.delete("/v1/streams/plant").raise_for_status()


def ids(client):
    return sorted(each["id"] for each in client.get("/v1/streams/plant/series").json()["series"])


def write(client, *messages):
    return client.post(PROMETHEUS, content=request(*messages), headers=HEADERS)


def test_a_batch_can_be_sent_again(client):
    message = series({"__name__": "up"}, (1000, 1.0), (5000, 1.0))
    replies = [write(client, each) for each in (message, message, series({"__name__": "up"}, (2000, 0.0)))]
    counts = [
        (each.status_code, each.headers["x-repeated-readings"], each.headers["x-late-readings"]) for each in replies
    ]
    assert counts == [(204, "0", "0"), (204, "2", "0"), (204, "0", "1")]


def test_a_body_with_no_samples_is_taken_by_a_stream_that_exists(client):
    assert write(client, field(3, b"\x08\x01")).status_code == client.post(INFLUX).status_code == 204
    assert client.post("/v1/streams/other/write").status_code == 404


def test_refused_series_are_a_400_and_the_others_are_stored(client):
    future_ms = int(time.time() + 3600) * 1000
    reply = write(client, series({"__name__": "a"}, (1, 1.0)), series({"__name__": "b"}, (future_ms, 1.0)))
    assert (reply.status_code, reply.json()["code"], reply.json()["series"]) == (400, "future_time", "b")
    reply = client.post("/v1/streams/plant/write?db=any&precision=s", content="m c=1,d=2,e=3 5")
    assert (reply.status_code, reply.json()["code"]) == (400, "too_many_series")
    assert ids(client) == ["a", "m_c", "m_d"]
    assert client.post(INFLUX, content="m f=1").status_code == 400


def test_bodies_that_cannot_be_read(client):
    version_two = HEADERS | {"Content-Type": "application/x-protobuf;proto=io.prometheus.write.v2.Request"}
    replies = [
        client.post(PROMETHEUS, content=request(), headers=version_two),
        client.post(PROMETHEUS, content=varint(2**31) + b"\0", headers=HEADERS),
        client.post(INFLUX, content=gzip.compress(b"\n" * 2**26, 1), headers={"Content-Encoding": "gzip"}),
        client.post(PROMETHEUS, content=b"up 1", headers=HEADERS),
        client.post(INFLUX + "?precision=days", content="m v=1 1"),
        client.post(INFLUX, content="m v=1\nm v"),
    ]
    assert [reply.status_code for reply in replies] == [415, 413, 413, 400, 400, 400]
    assert ids(client) == []


@pytest.mark.parametrize(("kind", "status"), [(QueueFullError, 503), (DiskFullError, 507)])
def test_what_may_pass_is_a_5xx_which_prometheus_retries(kind, status):
    with pytest.raises(Exception, match="why") as caught, _statuses_for_senders():
        raise kind("why")
    assert (caught.value.status, caught.value.code) == (status, kind.code)
