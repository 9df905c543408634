"""Record `/metrics` of a service under load on a GPU, for the dashboard's test to replay where there is none."""

import argparse
import io
import json
import lzma
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from evenstep.formats.media import Media
from loadtest.support.bodies import write_arrow
from loadtest.support.service import Service
from loadtest.support.workload import reference_workload

RECORDING = Path(__file__).with_name("gpu_metrics.json.xz")
# A client each: its pipeline, and the series in its requests.
CLIENTS = (
    ("preprocess", 1),
    ("preprocess", 1),
    ("preprocess", 200),
    ("forecast", 1),
    ("forecast", 64),
    ("anomaly", 64),
)
SCRAPES = 7


def keep_asking(url, pipeline, series, until):
    write_arrow(reference_workload(series), body := io.BytesIO())
    headers = {"Content-Type": Media.ARROW, "Accept": Media.ARROW}
    with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
        while not until():
            client.post(f"/v1/pipelines/{pipeline}?step=1min", content=body.getvalue()).raise_for_status()


def card_of(device):
    if device == "cpu":
        return None
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(int(device.partition(":")[2] or 0))["name"].decode()


def record(device, seconds):
    scrapes = []
    with Service(device=device, front_ends=2) as service, ThreadPoolExecutor(len(CLIENTS)) as threads:
        end = time.monotonic() + seconds
        clients = [threads.submit(keep_asking, service.url, *each, lambda: time.monotonic() > end) for each in CLIENTS]
        for _ in range(SCRAPES):
            time.sleep(seconds / SCRAPES)
            scrapes.append({"time_s": round(time.time(), 3), "text": service.client.get("/metrics").text})
        for client in clients:
            client.result()
    return {"card": card_of(device), "scrapes": scrapes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help=f"the test reads tests/deploy/{RECORDING.name}")
    parser.add_argument("--device", default="cuda", help="cpu for a dry run")
    parser.add_argument("--seconds", type=float, default=5, help="of load")
    arguments = parser.parse_args()
    recording = record(arguments.device, arguments.seconds)
    size = arguments.out.write_bytes(lzma.compress(json.dumps(recording).encode()))
    print(f"{size:,} bytes, recorded on {recording['card'] or 'the CPU'}")
    for line in recording["scrapes"][-1]["text"].splitlines():
        if line.startswith(("evenstep_gpu_", "evenstep_transfer", "evenstep_worker_busy")):
            print(line)


if __name__ == "__main__":
    main()
