"""Every query of the dashboard, in a real Prometheus: on a live service, and on series recorded on a GPU.

Both have two replicas, under a job name that is not the compose file's.
"""

import contextlib
import json
import lzma
import math
import re
import time
from string import Template

import pytest
import yaml

from loadtest.support.service import Metrics, Service, wait_until
from tests.deploy import programs
from tests.deploy.record_gpu_metrics import RECORDING
from tests.deploy.test_monitoring import ALERTS, DASHBOARD, PROMETHEUS, QUERIES, needs_prometheus, promtool
from tests.support.calls import series
from tests.support.receiver import Receiver

pytestmark = needs_prometheus

JOB = "some-namespace/some-monitor"
GPU_QUERIES = {name for name, query in QUERIES.items() if re.search("gpu_|transfer_|cuda|h2d", query)}
PROCESS_QUERIES = {
    name for name, query in QUERIES.items() if re.search("evenstep_(process_|pipeline_info|last_reload)", query)
}
STREAM_QUERIES = {name for name, query in QUERIES.items() if re.match(r"[^+]*evenstep_(stream|data_dir)_", query)}
DEFAULTS = {each["name"]: each.get("allValue", each["query"]) for each in DASHBOARD["templating"]["list"]}


class Prometheus:
    def __init__(self, client):
        self.client, self.time_s, self.window = client, None, "5m"

    def values(self, query, **variables):
        query = Template(query).substitute(DEFAULTS | variables, __rate_interval=self.window, __range=self.window)
        reply = self.client.get("/api/v1/query", params={"query": query, "time": self.time_s})
        assert reply.status_code == 200, reply.text
        return [float(each["value"][1]) for each in reply.json()["data"]["result"]]

    def panel(self, name, **variables):
        return self.values(QUERIES[name], **variables)

    def with_data(self, **variables):
        results = {name: self.panel(name, **variables) for name in QUERIES}
        assert [name for name, values in results.items() if not all(map(math.isfinite, values))] == []
        return {name for name, values in results.items() if values}


@contextlib.contextmanager
def started(folder, config):
    with programs.prometheus(folder, config) as (_, client):
        yield Prometheus(client)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """The compose file's configs, at other addresses. Only the first replica has the stream."""
    folder = tmp_path_factory.mktemp("live")
    with contextlib.ExitStack() as stack:
        alertmanager = stack.enter_context(Receiver())
        text = (programs.ROOT / "deploy/evenstep/evenstep.toml").read_text()
        (folder / "evenstep.toml").write_text(text.replace("alertmanager:9093", alertmanager.address))
        settings = {"device": "cpu", "front_ends": 1}
        first = stack.enter_context(Service(config=folder / "evenstep.toml", data_dir=folder / "first", **settings))
        second = stack.enter_context(Service(data_dir=folder / "second", **settings))

        text = (PROMETHEUS / "prometheus.yml").read_text().replace("evenstep:8000", f"127.0.0.1:{first.port}")
        config = yaml.safe_load(text.replace("alertmanager:9093", alertmanager.address))
        config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
        config["global"] |= {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["remote_write"][0]["queue_config"] = {"batch_send_deadline": "100ms"}
        own, scores = config["scrape_configs"]
        own["job_name"] = JOB
        own["static_configs"][0]["targets"].append(f"127.0.0.1:{second.port}")
        scores["scrape_interval"] = "1s"
        prometheus = stack.enter_context(started(folder, config))

        def scraped_under_load():
            """Until Prometheus has seen both pipelines work on both replicas, and its own writes to the stream."""
            body = series([1, 2, None, 4, 5])
            for service in (first, second):
                for pipeline in ("preprocess", "forecast"):
                    service.client.post(f"/v1/pipelines/{pipeline}", json=body).raise_for_status()
            time.sleep(0.1)
            requests = prometheus.values('rate(evenstep_requests_total{code="200",pipeline!="_streams"}[5m]) > 0')
            return len(requests) == 4 and prometheus.values("rate(evenstep_stream_readings_total[5m]) > 0")

        wait_until(scraped_under_load)
        (prometheus.time_s,) = prometheus.values("vector(time())")
        yield prometheus


def test_every_panel_has_data_but_those_of_the_absent_gpu(live):
    assert live.with_data() == QUERIES.keys() - GPU_QUERIES


def test_panels_show_what_was_sent(live):
    assert live.panel("Replicas") == [2]
    assert live.panel("Shed or failed") == live.panel("Restarts") == [0]
    assert live.panel("Series per batch: {{pipeline}}") == pytest.approx([1, 1])
    assert live.panel("Series per batch: {{pipeline}}", pipeline="forecast") == pytest.approx([1])
    assert live.panel("Versions served: {{pipeline}} {{version}}", pipeline="forecast") == [2]
    assert live.panel("Versions served: reload failed") == [0]
    assert len(live.panel("Worker busy: {{instance}}")) == 2


def test_prometheus_writes_into_the_stream_and_scrapes_it(live):
    assert live.panel("Series: {{stream}}")[0] > 0
    assert live.values('up{job="evenstep-scores"}') == [1]


def test_every_panel_obeys_the_choice_of_job_and_replica(live):
    for variable in ("job", "instance"):
        assert live.with_data(**{variable: "another"}) == {"Replicas"}
        assert live.panel("Replicas", **{variable: "another"}) == [0]


def test_every_alert_evaluates_and_none_fires(live):
    def evaluated():
        rules = [rule for group in live.client.get("/api/v1/rules").json()["data"]["groups"] for rule in group["rules"]]
        rules = [rule for rule in rules if rule["type"] == "alerting"]
        return all(rule["health"] != "unknown" for rule in rules) and rules

    states = {rule["name"]: (rule["health"], rule["state"] == "firing") for rule in wait_until(evaluated)}
    assert states == dict.fromkeys(ALERTS, ("ok", False))


@pytest.fixture(scope="module")
def scrapes():
    if not RECORDING.exists():
        pytest.skip(f"on a GPU, run: python -m tests.deploy.record_gpu_metrics tests/deploy/{RECORDING.name}")
    recording = json.loads(lzma.decompress(RECORDING.read_bytes()))
    assert recording["card"], "this is a dry run's recording"
    return {scrape["time_s"]: Metrics(scrape["text"]) for scrape in recording["scrapes"]}


@pytest.fixture(scope="module")
def replayed(scrapes, tmp_path_factory):
    """Backfilled at the recorded times, so that rates are the real ones however slow this machine is."""
    folder, lines = tmp_path_factory.mktemp("replayed"), []
    for time_s, metrics in scrapes.items():
        for sample in metrics.samples:
            for replica in "ab":
                labels = sample.labels | {"job": JOB, "instance": replica}
                selector = ",".join(f'{name}="{value}"' for name, value in labels.items())
                lines.append(f"{sample.name}{{{selector}}} {sample.value} {time_s}\n")
    (folder / "samples").write_text("".join(lines) + "# EOF\n")
    promtool("tsdb", "create-blocks-from", "openmetrics", folder / "samples", folder / "data")
    with started(folder, {}) as prometheus:
        prometheus.time_s = max(scrapes) + 0.002
        prometheus.window = f"{round(1e3 * (max(scrapes) - min(scrapes))) + 5}ms"
        yield prometheus


def test_every_panel_has_data_on_a_gpu(replayed):
    assert replayed.with_data() >= QUERIES.keys() - PROCESS_QUERIES - STREAM_QUERIES  # which are the same without a GPU


def test_gpu_panels_agree_with_the_recording(replayed, scrapes):
    first, last = scrapes[min(scrapes)], scrapes[max(scrapes)]

    def rate(name, **labels):
        return (last(name, **labels) - first(name, **labels)) / (max(scrapes) - min(scrapes))

    busy = rate("stage_seconds_sum", device="cuda")
    expected = {
        "High-water mark": last("gpu_memory_high_water_bytes") / last("gpu_memory_limit_bytes"),
        "GPU busy": busy,
        "Batches on the GPU": 1,
        "Copying": (rate("stage_seconds_sum", stage="h2d") + rate("stage_seconds_sum", stage="d2h")) / busy,
        "Cost per million requests": 3 * 1e6 / (3600 * rate("requests_total", code="200")),
    }
    assert {name: replayed.panel(name, gpu_price=3)[0] for name in expected} == pytest.approx(expected, rel=0.01)
    assert sum(replayed.panel("Transfers: {{direction}}")) == pytest.approx(2 * rate("transfer_bytes_total"), rel=0.01)
