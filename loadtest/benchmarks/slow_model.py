"""Small requests to one pipeline, while other clients keep a slow CPU model busy."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from loadtest.support.bodies import json_request
from loadtest.support.measure import print_machine, report
from loadtest.support.service import Service
from loadtest.support.traffic import Load, Traffic
from loadtest.support.workload import reference_workload

_MODELS = """import ctypes
import time


def releases_the_gil(windows):
    time.sleep(0.2)
    return windows[:, -1]


def runs_python(windows):
    end = time.perf_counter() + 0.2
    while time.perf_counter() < end:
        pass
    return windows[:, -1]


def holds_the_gil(windows):
    ctypes.PyDLL(None).usleep(200_000)
    return windows[:, -1]
"""
_NAMES = ("releases_the_gil", "runs_python", "holds_the_gil")
_TABLE = """[pipelines.{0}]
model = {{ kind = "python", entry = "slow:{0}", window = 1, inputs = ["value"], outputs = ["y"], device = "cpu" }}
"""
_RATE = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=int, default=5, choices=range(1, 61), metavar="1..60")
    arguments = parser.parse_args()
    print_machine()
    table = reference_workload(1)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "slow.py").write_text(_MODELS)
        Path(folder, "c.toml").write_text("".join(map(_TABLE.format, _NAMES)))
        with Service(device=arguments.device, config=Path(folder, "c.toml")) as service:
            steady = Load(service.port, json_request(table, "preprocess"), arguments.seconds, 128, _RATE)
            for name in _NAMES:
                slow = Load(service.port, json_request(table, name), arguments.seconds + 2, 8)
                with Traffic(slow), Traffic(steady) as traffic:
                    outcomes = traffic.outcomes()
                print(f"beside 200 ms batches of a model that {name.replace('_', ' ')}: statuses {outcomes.counts()}")
                for label, percent in (("median", 50), ("p99", 99)):
                    report(f"  {label}", 1e3 * np.percentile(outcomes.latency_s, percent), "ms")


if __name__ == "__main__":
    main()
