"""Reloads of a changed model under steady load: failed requests, latency, and the memory of the host and the GPU."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from loadtest.support.bodies import json_request
from loadtest.support.measure import print_machine, report
from loadtest.support.service import Footprint, Service, wait_until
from loadtest.support.traffic import Load, Outcomes, Traffic
from loadtest.support.workload import reference_workload

_CONFIG = """[pipelines.scaled]
step = "1min"
model = { kind = "python", entry = "model:predict", window = 8, inputs = ["value"], outputs = ["y"], missing = 0 }
"""
_MODEL = """import sys

weights = []


def predict(windows):
    if not weights:  # 128 MiB, on the windows' device
        weights.append(sys.modules[type(windows).__module__].ones(2**25, "float32"))
    return 0 * windows[:, -1] + {factor} * weights[0][0]
"""
_RATE = 200
_MOST_GROWTH_MB = 20


def _gpu_megabytes() -> float:
    """Of every GPU and process, so run this on a machine that has no other work."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(float, subprocess.run(query, capture_output=True, text=True, check=True).stdout.split())) * 1.048576


def _reload(service: Service, model: Path, factor: int) -> float:
    """Its seconds. Returns once the old worker has gone."""
    model.write_text(_MODEL.format(factor=factor))
    began = time.perf_counter()
    service.client.post("/v1/reload").raise_for_status()
    seconds = time.perf_counter() - began
    reply = service.client.post("/v1/pipelines/scaled", json={"timestamps": [0], "values": [1]})
    assert reply.json()["series"][0]["columns"]["y"] == [factor]
    wait_until(lambda: len(service.children("evenstep.worker")) == 1)
    return seconds


def _report_latency(name: str, rounds: list[Outcomes]) -> None:
    latencies = 1e3 * np.concatenate([each.latency_s for each in rounds])
    report(f"{name}: requests", len(latencies), "")
    report(f"{name}: failed", sum(int((each.status != 200).sum()) for each in rounds), "", at_most=0)
    for label, percent in (("median", 50), ("p99", 99), ("slowest", 100)):
        report(f"{name}: {label}", np.percentile(latencies, percent), "ms")


def _report_growth(name: str, megabytes: list[float]) -> None:
    fifths = [float(np.median(part)) for part in np.array_split(megabytes, 5)]
    print(f"{name} after a reload, median of each fifth, MB:", *(f"{each:.0f}" for each in fifths))
    report(f"{name}: growth from the first fifth to the last", fifths[-1] - fifths[0], "MB", at_most=_MOST_GROWTH_MB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--reloads", type=int, default=100, choices=range(5, 1001), metavar="5..1000")
    parser.add_argument("--seconds", type=int, default=15, help="of each round of load; the first has no reload")
    arguments = parser.parse_args()
    print_machine()
    request = json_request(reference_workload(1), "scaled")
    seconds: list[float] = []
    footprints: list[Footprint] = []
    gpu_megabytes = []
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.py")
        model.write_text(_MODEL.format(factor=0))
        Path(folder, "c.toml").write_text(_CONFIG)
        with Service(device=arguments.device, config=Path(folder, "c.toml")) as service:
            load = Load(service.port, request, arguments.seconds, 64, _RATE)
            with Traffic(load) as traffic:
                _report_latency("with no reload", [traffic.outcomes()])
            while len(seconds) < arguments.reloads:
                with Traffic(load) as traffic:
                    while len(seconds) < arguments.reloads and not traffic.done():
                        seconds.append(_reload(service, model, len(seconds) + 1))
                        footprints.append(service.footprint())
                        if service.client.get("/v1/info").json()["device"] == "cuda":
                            gpu_megabytes.append(_gpu_megabytes())
                    rounds.append(traffic.outcomes())

    _report_latency("while reloading", rounds)
    report("a reload, median", float(np.median(seconds)), "s")
    _report_growth("host memory", [each.megabytes for each in footprints])
    if gpu_megabytes:
        _report_growth("GPU memory", gpu_megabytes)
    print("descriptors after the first reload, and at most:", footprints[0].descriptors, end=" ")
    print(max(each.descriptors for each in footprints))


if __name__ == "__main__":
    main()
