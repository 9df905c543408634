"""The Compose files, as Compose itself reads them."""

import re
from pathlib import Path

import pytest
import yaml

from tests.deploy.programs import ROOT, output_of

GPU = ("--file", "docker-compose.gpu.yml")
LOADTEST = ("--profile", "loadtest")


def services(*flags):
    if output_of("docker-compose", "version", "--short").startswith("1."):
        pytest.skip("needs Compose 2 or later")
    return yaml.safe_load(output_of("docker-compose", "--file", "docker-compose.yml", *flags, "config"))["services"]


def test_the_default_needs_no_gpu_and_sends_no_load():
    found = services()
    assert set(found) == {"evenstep", "prometheus", "alertmanager", "grafana"}
    assert (found["evenstep"]["build"]["target"], "deploy" in found["evenstep"]) == ("cpu", False)


def test_the_gpu_override_insists_on_one_gpu():
    service = services(*GPU)["evenstep"]
    assert (service["build"]["target"], service["command"]) == ("cuda", ["serve", "--device", "cuda"])
    assert [device["count"] for device in service["deploy"]["resources"]["reservations"]["devices"]] == [1]


@pytest.mark.parametrize("flags", [LOADTEST, GPU + LOADTEST])
def test_ports_are_published_on_loopback_alone(flags):
    ports = [port for service in services(*flags).values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4


@pytest.mark.parametrize("flags", [LOADTEST, GPU + LOADTEST])
def test_build_targets_and_arguments_exist(flags):
    dockerfile = (ROOT / "Dockerfile").read_text()
    for build in [service["build"] for service in services(*flags).values() if "build" in service]:
        assert build["target"] in re.findall(r"^FROM \S+ AS (\S+)", dockerfile, re.MULTILINE)
        assert set(build.get("args", ())) <= set(re.findall(r"^ARG (\w+)", dockerfile, re.MULTILINE))


@pytest.mark.parametrize(
    ("service", "path"),
    [
        ("evenstep", "/etc/evenstep/evenstep.toml"),
        ("alertmanager", "/etc/alertmanager/alertmanager.yml"),
        ("prometheus", "/etc/prometheus/prometheus.yml"),
        ("grafana", "/etc/grafana/provisioning/datasources/prometheus.yml"),
        ("grafana", "/var/lib/grafana/dashboards/evenstep.json"),
    ],
)
def test_each_service_finds_its_files(service, path):
    (mount,) = [volume for volume in services()[service]["volumes"] if Path(path).is_relative_to(volume["target"])]
    assert Path(mount["source"], Path(path).relative_to(mount["target"])).is_file()
