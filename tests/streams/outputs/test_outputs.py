import asyncio
import base64
import logging
import socket
import time
from dataclasses import replace

import orjson
import pyarrow as pa
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from pydantic import ValidationError

from evenstep.formats.remote_write_messages import RawRequest, TimeSeries
from evenstep.streams.event import Event
from evenstep.streams.outputs import Destinations, OutputMetrics, Outputs, queued_sender, sender
from tests.support.receiver import Receiver
from tests.support.scored_rows import scored_rows

SPIKE = Event('load{host="a"}', "value", 60 * 10**9, None, "spike", 4.5, 90.0, 20.25, 10.0, 30.0)


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(sender, "_MAX_BACKOFF_S", 0.01)
    with Receiver() as running:
        yield running


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
async def start(registry):
    started = []
    metrics = OutputMetrics(registry)

    def start(open_events=(), **keys):
        started.append(Outputs("plant", Destinations(**keys), metrics, list(open_events)))
        return started[-1]

    yield start
    for outputs in started:
        await outputs.close()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def count(registry, name, output, **labels):
    return registry.get_sample_value(f"evenstep_stream_output_{name}", {"stream": "plant", "output": output, **labels})


def events_at(receiver):
    return [event for posted in receiver.taken for event in orjson.loads(posted.body)["events"]]


async def test_alertmanager_hears_of_the_alert_and_then_of_its_end(receiver, start):
    outputs = start(alertmanager=receiver.url + "/am/", alert_labels={"team": "ops"}, keep_firing_for="0s")
    outputs.send_events([SPIKE])
    await until(lambda: receiver.taken)
    assert receiver.taken[0].path == "/am/api/v2/alerts"
    [firing] = orjson.loads(receiver.taken[0].body)
    own = {"alertname": "EvenstepAnomaly", "stream": "plant", "column": "value", "team": "ops"}
    assert firing["labels"] == own | {"metric": "load", "host": "a"}
    assert firing["annotations"]["reason"] == "spike"
    summary = 'load{host="a"}: spike at 1970-01-01T00:01:00Z, 90 where 20.25 was expected'
    assert firing["annotations"]["summary"] == summary

    outputs.send_events([replace(SPIKE, end=120 * 10**9, reason="shift")])
    await until(lambda: orjson.loads(receiver.taken[-1].body)[0]["endsAt"] < firing["endsAt"])
    assert orjson.loads(receiver.taken[-1].body)[0]["labels"] == firing["labels"]


async def test_a_restart_keeps_alerts_firing_and_does_not_repeat_the_webhook(receiver, start):
    with Receiver() as first, Receiver() as second:
        outputs = start([SPIKE], alertmanager=[first.url, second.url + "/api/v2/alerts"], webhook=receiver.url)
        await until(lambda: first.taken and second.taken)
        assert first.taken[0].path == second.taken[0].path == "/api/v2/alerts"
        outputs.send_events([replace(SPIKE, end=120 * 10**9, is_past=True)])
        await outputs.close()
    assert [event["end"] for event in events_at(receiver)] == ["1970-01-01T00:02:00Z"]


async def test_only_wanted_events_are_sent_and_each_is_followed_to_its_end(receiver, start):
    outputs = start(webhook=receiver.url, alert_reasons=["spike"])
    outputs.send_events([replace(SPIKE, series="past", is_past=True), replace(SPIKE, series="b", reason="drift")])
    changing = replace(SPIKE)
    outputs.send_events([changing])
    changing.reason = "shift"
    changing.end = 120 * 10**9
    outputs.send_events([changing])
    await outputs.close()
    assert [(event["id"], event["reason"], event["end"]) for event in events_at(receiver)] == [
        (SPIKE.series, "spike", None),
        (SPIKE.series, "shift", "1970-01-01T00:02:00Z"),
    ]


async def test_an_output_that_is_down_keeps_the_newest_in_order(receiver, start, registry, monkeypatch):
    monkeypatch.setattr(queued_sender, "MAX_QUEUE_BYTES", 3 * 400)
    receiver.status = 503
    outputs = start(webhook=receiver.url)
    outputs.send_events([replace(SPIKE, series="0")])
    await until(lambda: receiver.tries >= 2)
    for number in range(1, 10):
        outputs.send_events([replace(SPIKE, series=str(number))])
    assert count(registry, "queued", "webhook") == 4
    receiver.status = 200
    await until(lambda: count(registry, "queued", "webhook") == 0)
    assert [event["id"] for event in events_at(receiver)] == ["0", "7", "8", "9"]
    assert [count(registry, "items_total", "webhook", outcome=each) for each in ("sent", "dropped")] == [4, 6]
    assert count(registry, "failures_total", "webhook") >= 2


async def test_a_refused_body_is_not_sent_again(receiver, start, registry):
    receiver.status = 400
    start(webhook=receiver.url).send_events([SPIKE])
    await until(lambda: count(registry, "items_total", "webhook", outcome="refused") == 1)
    assert (receiver.tries, count(registry, "queued", "webhook")) == (1, 0)


async def test_closing_does_not_wait_for_a_receiver_that_hangs(start, registry, monkeypatch):
    monkeypatch.setattr(sender, "_CLOSE_TIMEOUT_S", 0.05)
    monkeypatch.setattr(sender, "_TIMEOUT_S", 3600)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        outputs = start(webhook=f"http://127.0.0.1:{listener.getsockname()[1]}")
        outputs.send_events([SPIKE])
        await outputs.close()
    assert b"plant" not in generate_latest(registry)


async def test_credentials_are_sent_and_never_logged(receiver, start, caplog):
    caplog.set_level(logging.DEBUG, "evenstep")
    receiver.status = 500
    url = receiver.url.replace("//", "//ops:secret1@") + "/secret2?key=secret3"
    start(webhook=url, webhook_headers={"X-Key": "secret4"}).send_events([SPIKE])
    await until(lambda: caplog.records)
    receiver.status = 200
    await until(lambda: receiver.taken)
    [posted] = receiver.taken
    assert posted.headers["Authorization"] == "Basic " + base64.b64encode(b"ops:secret1").decode()
    assert (posted.path, posted.headers["X-Key"]) == ("/secret2?key=secret3", "secret4")
    assert caplog.records[0].cause == "status 500"
    assert "secret" not in str([vars(record) for record in caplog.records]) + repr(Destinations(webhook=url))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"webhook": "ops:secret@localhost:9093"}, "not a URL"),
        ({"alertmanager": ["ftp://ops:secret@localhost"]}, "not a URL"),
        ({"webhook": "http://localhost", "webhook_headers": {"A": "secret\r\nB: 1"}}, "printable"),
        ({"webhook": "http://localhost", "alert_labels": {"a.b": "1"}}, "not a label's name"),
        ({"webhook": "http://localhost", "alert_labels": {"stream": "1"}}, "itself"),
        ({"alertmanager": "http://localhost", "keep_firing_for": "soon"}, "not a duration"),
        ({"webhook": "http://localhost", "keep_firing_for": "1min"}, "no use without alertmanager"),
    ],
)
def test_a_bad_key_is_refused_without_quoting_secrets(keys, cause):
    with pytest.raises(ValidationError, match=cause) as caught:
        Destinations(**keys)
    assert "secret" not in str(caught.value)


def samples_in(posted):
    size = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(posted.body[:2]))
    for raw in RawRequest.FromString(pa.decompress(posted.body, size, "snappy", asbytes=True)).series:
        series = TimeSeries.FromString(raw)
        yield [(label.name.decode(), label.value.decode()) for label in series.labels], series.samples[0].time_ms


async def test_remote_write_sorts_labels_and_sends_old_rows_apart(receiver, start, registry):
    now_ms = time.time_ns() // 10**6
    outputs = start(remote_write=receiver.url)
    outputs.send_rows(scored_rows(["none", 'up{Zone="z",a="1"}'], [10**9, now_ms * 10**6], [0, 2]))
    await until(lambda: count(registry, "items_total", "remote_write", outcome="sent") == 2)
    old, recent = (list(samples_in(posted)) for posted in receiver.taken)
    assert ({time_ms for _, time_ms in old}, {time_ms for _, time_ms in recent}) == ({1000}, {now_ms})
    name = ("__name__", "evenstep_series_score")
    assert recent[0][0] == [("Zone", "z"), name, ("a", "1"), ("column", "value"), ("metric", "up"), ("stream", "plant")]
    assert len(recent) == 5
