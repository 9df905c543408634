"""Streams between the real programs: Prometheus, vmagent, InfluxDB's client and Alertmanager, all on loopback.

One service and one Prometheus serve every test, since each takes seconds to start.
"""

import contextlib
import signal
import time
from types import SimpleNamespace

import numpy as np
import orjson
import pyarrow as pa
import pytest
import yaml
from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from evenstep import Client
from loadtest.support.service import Service, wait_until
from tests.deploy import programs
from tests.support.receiver import Receiver
from tests.support.scored_rows import AWKWARD_IDS

KEY = "a-key"
SHARDED = [f'watched:load{{instance="host-{number}",job="plant"}}' for number in range(20)]
PAGE = "\n".join(
    [
        "# TYPE watched:level gauge",
        r'watched:level{Zone="a \"b\" \\ é"} 1.5',
        'watched:level{Zone="zero"} 0',
        *(f"{series} 1" for series in SHARDED),
        "",
    ]
).encode()
CONFIG = """
[streams.prometheus]
step = "1s"
pipeline = "preprocess"
[streams.shard-0]
step = "1s"
[streams.shard-1]
step = "1s"
[streams.vmagent]
step = "1s"
[streams.influx]
step = "1s"
[streams.awkward]
step = "1s"
remote_write = "{prometheus}/api/v1/write"
[streams.loop]
step = "1s"
silence = "2s"
remote_write = "{prometheus}/api/v1/write"
[streams.pumps]
step = "1s"
silence = "off"
alertmanager = "{alertmanager}"
alert_labels = {{ severity = "page" }}
keep_firing_for = "2s"
"""


def job(name, address, **keys):
    return {"job_name": name, "static_configs": [{"targets": [address]}], "honor_labels": True, **keys}


def writing_to(url, **keys):
    return {"url": url, "authorization": {"credentials": KEY}, "queue_config": {"batch_send_deadline": "100ms"}, **keys}


def keep(label, pattern):
    return {"write_relabel_configs": [{"source_labels": [label], "regex": pattern, "action": "keep"}]}


def prometheus_config(service, exporter, leaving):
    streams = f"{service.url}/v1/streams"
    shards = yaml.safe_load((programs.ROOT / "deploy/kubernetes/overlays/streams/remote-write.yml").read_text())
    scrape = {"metrics_path": "/v1/streams/awkward/metrics", "authorization": {"credentials": KEY}}
    return {
        "global": {"scrape_interval": "500ms"},
        "scrape_configs": [
            job("plant", exporter.address),
            job("leaving", leaving.address),
            job("scores", f"127.0.0.1:{service.port}", **scrape),
        ],
        "remote_write": [
            writing_to(f"{streams}/prometheus/api/v1/write", **keep("job", "plant")),
            writing_to(f"{streams}/loop/api/v1/write", **keep("job", "leaving")),
            *(
                entry | writing_to(f"{streams}/shard-{number}/api/v1/write")
                for number, entry in enumerate(shards["remote_write"])
            ),
        ],
    }


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("peers")
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        pager = start(Receiver())
        exporter = start(Receiver())
        exporter.page = PAGE
        leaving = start(Receiver())
        leaving.page = b"queue 1\n"

        routing = yaml.safe_load((programs.ROOT / "deploy/alertmanager/alertmanager.yml").read_text())
        routing["route"] |= {"group_wait": "200ms", "group_interval": "200ms"}
        routing["receivers"][0]["webhook_configs"] = [{"url": pager.url}]
        _, alertmanager = start(programs.alertmanager(folder / "alertmanager", routing))
        process, prometheus = start(
            programs.prometheus(folder / "prometheus", {}, "--web.enable-remote-write-receiver")
        )

        urls = {"prometheus": prometheus.base_url, "alertmanager": alertmanager.base_url}
        (folder / "evenstep.toml").write_text(
            CONFIG.format(**{name: str(url).rstrip("/") for name, url in urls.items()})
        )
        settings = {"config": folder / "evenstep.toml", "data_dir": folder / "data", "device": "cpu", "front_ends": 1}
        service = start(Service({"EVENSTEP_API_KEYS": KEY}, **settings))
        (folder / "prometheus/prometheus.yml").write_text(yaml.safe_dump(prometheus_config(service, exporter, leaving)))
        process.send_signal(signal.SIGHUP)

        def query(text, route="query", **params):
            return prometheus.get(f"/api/v1/{route}", params={"query": text, **params}).raise_for_status().json()

        client = start(Client(service.url, api_key=KEY, trust_env=False))
        yield SimpleNamespace(
            service=service,
            client=client,
            query=query,
            pager=pager,
            exporter=exporter,
            leaving=leaving,
        )


def eventually(condition):
    return wait_until(lambda: time.sleep(0.1) or condition())


def ids_in(stream):
    return {series["id"] for series in stream.series()}


def values_of(stream, series):
    return set(stream.run("preprocess", id=series)["value"].to_pylist())


def history(ids, cells=400):
    """Noise about 20, up to the last whole second."""
    times = np.arange(-cells, 0) + int(time.time())
    values = np.random.default_rng(1).normal(20, 1, len(ids) * cells)
    return pa.table(
        {"id": pa.array(ids).take(np.arange(len(ids)).repeat(cells)), "time": np.tile(times, len(ids)), "value": values}
    )


def test_the_influxdb_client_writes_line_protocol(peers):
    url = f"{peers.service.url}/v1/streams/influx"
    now_s = int(time.time())
    with InfluxDBClient(url, token=KEY, org="any", enable_gzip=True) as influx:
        assert influx.ping()
        writer = influx.write_api(SYNCHRONOUS)
        for offset_s in range(3):
            point = Point("boiler room").tag("site", "a,b").field("heat", 1.5).field("starts", 3).field("on", True)
            writer.write("any", record=point.field("note", "text").time(now_s + offset_s, "s"))
        with pytest.raises(ApiException, match="line 2") as refusal:
            writer.write("any", record=["boiler heat=1", "boiler heat=warm"])
    assert refusal.value.status == 400
    stream = peers.client.stream("influx")
    expected = {
        f'boiler room_{name}{{site="a,b"}}': {value} for name, value in {"heat": 1.5, "starts": 3, "on": 1}.items()
    }
    assert {series: values_of(stream, series) for series in ids_in(stream)} == expected


def test_vmagent_writes_into_a_stream(peers, tmp_path):
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job("plant", peers.exporter.address)]}
    url = f"{peers.service.url}/v1/streams/vmagent/api/v1/write"
    stream = peers.client.stream("vmagent")
    with programs.vmagent(tmp_path, config, url, f"-remoteWrite.bearerToken={KEY}"):
        eventually(lambda: ids_in(stream) >= set(SHARDED))
        level = rf'watched:level{{Zone="a \"b\" \\ é",instance="{peers.exporter.address}",job="plant"}}'
        assert eventually(lambda: values_of(stream, level)) == {1.5}


def test_alertmanager_pages_once_with_the_reason_and_then_resolves(peers):
    stream = peers.client.stream("pumps")
    readings = history(['flow{pump.id="7"}', "healthy"])
    stream.append(readings)
    last_s = readings["time"][-1].as_py()

    def append(values, first_s):
        times = range(first_s, first_s + len(values))
        stream.append(pa.table({"id": ['flow{pump.id="7"}'] * len(values), "time": times, "value": values}), close=True)

    def pages():
        return [alert for posted in peers.pager.taken for alert in orjson.loads(posted.body)["alerts"]]

    append([90.0], last_s + 1)
    [firing] = eventually(pages)
    assert (firing["status"], firing["annotations"]["reason"], firing["annotations"]["value"]) == (
        "firing",
        "spike",
        "90",
    )
    assert firing["labels"].items() >= {"alertname": "EvenstepAnomaly", "severity": "page", "pump_id": "7"}.items()
    assert "/ui#/streams/pumps?id=flow%7Bpump.id%3D%227%22%7D&column=value&at=" in firing["generatorURL"]

    append([20.1, 19.6, 20.4], last_s + 2)
    eventually(lambda: len(pages()) > 1)
    assert [(page["status"], page["labels"]) for page in pages()[1:]] == [("resolved", firing["labels"])]


def test_prometheus_writes_into_a_stream_with_the_ids_of_a_range_query(peers):
    stream = peers.client.stream("prometheus")
    eventually(lambda: ids_in(stream) >= set(SHARDED) and len(stream.run("preprocess", id=SHARDED[0])) >= 2)
    reply = peers.query('{job="plant"}', "query_range", start=time.time() - 60, end=time.time(), step=1)
    headers = {"Authorization": f"Bearer {KEY}"}
    table = peers.service.client.post("/v1/pipelines/preprocess?step=1s", json=reply, headers=headers).json()
    assert ids_in(stream) == {series["id"] for series in table["series"]}
    assert sorted(value for each in ids_in(stream) if "level" in each for value in values_of(stream, each)) == [0, 1.5]


def test_the_shipped_relabelling_gives_each_series_one_shard(peers):
    def shards():
        found = [ids_in(peers.client.stream(f"shard-{number}")) & set(SHARDED) for number in range(2)]
        return len(found[0] | found[1]) == len(SHARDED) and found

    first, second = eventually(shards)
    assert 0 < len(first) == len(SHARDED) - len(second) < len(SHARDED)


def test_prometheus_scrapes_and_is_sent_the_same_scores_whatever_the_ids(peers):
    rows = peers.client.stream("awkward").append(history(AWKWARD_IDS, 250), close=True, tail=1)
    scores = sorted(rows["value_score"].to_pylist())

    def samples(selector):
        result = peers.query(f'evenstep_series_score{{stream="awkward",{selector}}}')["data"]["result"]
        for each in result:  # which a scrape adds where a series lacks them
            each["metric"].pop("instance", None)
            each["metric"].pop("job", None)
        return len(result) == len(AWKWARD_IDS) and sorted(
            (float(each["value"][1]), str(each["metric"])) for each in result
        )

    scraped = eventually(lambda: samples('instance!=""'))
    assert [score for score, _ in scraped] == scores
    assert eventually(lambda: samples('instance=""')) == scraped


def test_a_stream_does_not_feed_on_its_output_and_a_series_that_ends_is_not_silent(peers):
    stream = peers.client.stream("loop")
    eventually(lambda: len(peers.query('evenstep_series_value{stream="loop",metric="queue"}[1m]')["data"]["result"]))
    peers.leaving.status = 500
    eventually(lambda: 0 in values_of(stream, f'up{{instance="{peers.leaving.address}",job="leaving"}}'))
    time.sleep(4)  # twice the silence
    assert not any("evenstep" in series for series in ids_in(stream))
    assert len(stream.events()) == 0
