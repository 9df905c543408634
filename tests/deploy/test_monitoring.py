"""The dashboard, the alerts and their manual, against the service's list of metrics and Prometheus's own checker."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from evenstep.metrics.families import PIPELINE_FAMILIES, SERVICE_FAMILIES
from evenstep.streams.metrics import StreamMetrics
from evenstep.streams.outputs.metrics import Meter, OutputMetrics
from tests.deploy.programs import output_of

ROOT = Path(__file__).parents[2]
PROMETHEUS, GRAFANA = ROOT / "deploy/prometheus", ROOT / "deploy/grafana"
DASHBOARD = json.loads((GRAFANA / "dashboards/evenstep.json").read_text())
QUERIES = {
    f"{panel['title']}: {target.get('legendFormat', '')}".rstrip(": "): target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}


def label_sets():
    """By metric, the labels of each series that it has from the start."""
    found = {
        f"evenstep_{family.name}": [dict(zip(family.labels, series, strict=True)) for series in family.series]
        for family in (*PIPELINE_FAMILIES, *SERVICE_FAMILIES)
        if family.kind != "status"
    }
    found["evenstep_pipeline_info"] = [{"pipeline": "any", "version": "any"}]
    streams = StreamMetrics()
    streams.add("any")
    Meter(OutputMetrics(streams.registry), "any", "webhook")
    for family in streams.registry.collect():
        name = f"{family.name}_total" if family.type == "counter" else family.name
        found[name] = [sample.labels for sample in family.samples]
    return found


LABEL_SETS = label_sets()

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="needs prometheus and promtool"
)


def read(path):
    return yaml.safe_load(path.read_text())


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], cwd=PROMETHEUS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


ALERTS = {rule["alert"]: rule for group in read(PROMETHEUS / "alerts.yml")["groups"] for rule in group["rules"]}


@needs_prometheus
def test_the_config_is_valid_and_loads_the_alerts():
    assert f"{len(ALERTS)} rules found" in promtool("check", "config", "prometheus.yml")


def test_alertmanagers_config_is_valid():
    assert "SUCCESS" in output_of("amtool", "check-config", "deploy/alertmanager/alertmanager.yml")


@needs_prometheus
def test_the_alerts_pass_their_unit_tests():
    assert "SUCCESS" in promtool("test", "rules", "alerts_test.yml")


def test_every_alert_is_seen_both_to_fire_and_to_stay_quiet():
    cases = [case for test in read(PROMETHEUS / "alerts_test.yml")["tests"] for case in test["alert_rule_test"]]
    seen = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert seen == {(name, fires) for name in ALERTS for fires in (True, False)}


def test_queries_name_only_metrics_and_label_values_that_exist():
    """The alerts' unit tests make up their series, so would not notice a renamed metric."""
    for query in [*QUERIES.values(), *(rule["expr"] for rule in ALERTS.values())]:
        for name, selector in re.findall(r"(evenstep_\w+)(\{.*?\})?", query):
            labels = LABEL_SETS[re.sub(r"_(bucket|sum|count)$", "", name)]
            for label, pattern in re.findall(r'(\w+)=~?"([^$"]+)"', selector):
                values = {series[label] for series in labels}
                assert all(any(re.fullmatch(each, value) for value in values) for each in pattern.split("|")), query


def test_the_manual_lists_every_metric_and_alert():
    rows = re.findall(r"^\| `(\w+)", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE)
    assert sorted(rows) == sorted([*(name.removeprefix("evenstep_") for name in LABEL_SETS), *ALERTS])


def test_grafana_knows_the_scrape_interval():
    (source,) = read(GRAFANA / "provisioning/datasources/prometheus.yml")["datasources"]
    assert source["jsonData"]["timeInterval"] == read(PROMETHEUS / "prometheus.yml")["global"]["scrape_interval"]


def test_panels_tile_the_page():
    places = [panel["gridPos"] for panel in DASHBOARD["panels"]]
    squares = [(at["y"] + y, at["x"] + x) for at in places for y in range(at["h"]) for x in range(at["w"])]
    assert sorted(squares) == [divmod(number, 24) for number in range(len(squares))]
