"""The rendered overlays, against their schemas and against the service that they start."""

import json
import re
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from cloudcoil.models.keda.v1alpha1 import ScaledObject
from cloudcoil.models.prometheus_operator.v1 import PodMonitor
from pydantic import ByteSize, TypeAdapter

from evenstep.metrics.families import PIPELINE_FAMILIES
from evenstep.plan.settings import load_settings
from tests.deploy.programs import ROOT, output_of, program

CUSTOM_KINDS = {"PodMonitor": PodMonitor, "ScaledObject": ScaledObject}


def render(overlay):
    text = output_of("kustomize", "build", f"deploy/kubernetes/overlays/{overlay}")
    return {resource["kind"]: resource for resource in yaml.safe_load_all(text)}


def pod_of(resources):
    pod = resources["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    return pod, container


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def resources(request):
    return render(request.param)


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_built_in_kinds_fit_their_schemas(resources, version):
    built_in = [resource for kind, resource in resources.items() if kind not in CUSTOM_KINDS]
    assert [kubernetes_validate.validate(resource, version, strict=True) for resource in built_in] == [version] * 5


@pytest.mark.parametrize("kind", CUSTOM_KINDS)
def test_custom_kinds_fit_their_schemas(resources, kind):
    assert CUSTOM_KINDS[kind].model_validate(resources[kind], extra="forbid").metadata.namespace == "evenstep"


@pytest.mark.parametrize(("overlay", "tag", "device", "gpus"), [("cpu", "cpu", "cpu", 0), ("gpu", "cuda", "cuda", 1)])
def test_image_device_and_gpu_count_agree(overlay, tag, device, gpus):
    _, container = pod_of(render(overlay))
    assert (container["image"], container["args"]) == (f"evenstep:{tag}", ["serve", "--device", device])
    assert container["resources"]["limits"].get("nvidia.com/gpu", 0) == gpus


def test_every_selector_finds_the_pods(resources):
    labels = resources["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert resources["Service"]["spec"]["selector"] == labels
    for kind in ("Deployment", "PodDisruptionBudget", "PodMonitor"):
        assert resources[kind]["spec"]["selector"] == {"matchLabels": labels}
    assert labels[resources["PodMonitor"]["spec"]["jobLabel"]] == "evenstep"
    assert resources["ScaledObject"]["spec"]["scaleTargetRef"]["name"] == resources["Deployment"]["metadata"]["name"]


def test_the_service_cannot_overwrite_the_port_setting(resources):
    assert pod_of(resources)[0]["enableServiceLinks"] is False


def test_settings_fit_the_probes_grace_period_and_memory(resources, tmp_path):
    pod, container = pod_of(resources)
    (tmp_path / "config").write_text(resources["ConfigMap"]["data"]["evenstep.toml"])
    settings, _ = load_settings({"config": tmp_path / "config"}, {})
    readiness, memory = container["readinessProbe"], container["resources"]["limits"]["memory"]

    assert container["ports"] == [{"name": "http", "containerPort": settings.port}]
    assert settings.drain_delay_ms > 1e3 * readiness["periodSeconds"] * readiness["failureThreshold"]
    assert settings.drain_timeout_ms >= settings.timeout_ms
    assert settings.drain_delay_ms + settings.drain_timeout_ms < 1e3 * pod["terminationGracePeriodSeconds"]
    assert TypeAdapter(ByteSize).validate_python(memory + "B") >= 4 * settings.max_queue_bytes


@pytest.mark.parametrize(("requests", "waited_s", "mean_s"), [(0, 0, 0), (64, 8, 0.125)])
def test_the_autoscaler_reads_mean_queue_wait(requests, waited_s, mean_s, tmp_path):
    trigger = render("cpu")["ScaledObject"]["spec"]["triggers"][0]
    (family,) = [family for family in PIPELINE_FAMILIES if family.name == "queue_wait_seconds"]
    series = [
        {"series": f'evenstep_{family.name}_{part}{{namespace="evenstep",pod="{pod}"}}', "values": f"0+{rise}x12"}
        for part, rise in (("count", requests), ("sum", waited_s))
        for pod in "ab"
    ]
    expected = {"expr": trigger["metadata"]["query"], "eval_time": "2m", "exp_samples": [{"value": mean_s}]}
    case = {"interval": "10s", "input_series": series, "promql_expr_test": [expected]}
    (tmp_path / "case").write_text(json.dumps({"tests": [case]}))

    result = subprocess.run([program("promtool"), "test", "rules", tmp_path / "case"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_shards_fit_their_schemas_and_keep_their_data_on_a_volume():
    resources = render("streams")
    assert set(resources) == {"Namespace", "ConfigMap", "Service", "StatefulSet", "PodDisruptionBudget", "PodMonitor"}
    for kind in resources.keys() - CUSTOM_KINDS:
        for version in ("1.30", "1.37"):
            assert kubernetes_validate.validate(resources[kind], version, strict=True) == version
    spec = resources["StatefulSet"]["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    data_dir = Path(re.search(r"EVENSTEP_DATA_DIR=(\S+)", (ROOT / "Dockerfile").read_text())[1])
    assert data_dir.is_relative_to(mounts[spec["volumeClaimTemplates"][0]["metadata"]["name"]])


def test_prometheus_writes_to_each_shards_stream(tmp_path):
    resources = render("streams")
    (tmp_path / "config").write_text(resources["ConfigMap"]["data"]["evenstep.toml"])
    (stream,) = load_settings({"config": tmp_path / "config"}, {})[1].streams
    metadata = resources["StatefulSet"]["metadata"]
    spec = resources["StatefulSet"]["spec"]
    assert (resources["Service"]["metadata"]["name"], resources["Service"]["spec"]["clusterIP"]) == (
        spec["serviceName"],
        "None",
    )

    entries = yaml.safe_load((ROOT / "deploy/kubernetes/overlays/streams/remote-write.yml").read_text())["remote_write"]
    assert len(entries) == spec["replicas"]
    for number, entry in enumerate(entries):
        host = f"{metadata['name']}-{number}.{spec['serviceName']}.{metadata['namespace']}"
        assert entry["url"] == f"http://{host}:8000/v1/streams/{stream}/api/v1/write"
        assert [rule["modulus"] for rule in entry["write_relabel_configs"] if "modulus" in rule] == [spec["replicas"]]
