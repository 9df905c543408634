"""The reference workload: 3,000 ids, each with a reading in five of every six of 400 minutes, at a random second."""

import numpy as np
import pyarrow as pa

IDS = 3000
MINUTES = 400
OPTIONS = {"step": "1min", "features": "zscore"}


def reference_workload(ids: int = IDS) -> pa.Table:
    random = np.random.default_rng(0)
    present = random.random((ids, MINUTES)) < 0.8333
    present[:, 0] = present[:, -1] = True
    device, minute = present.nonzero()
    elapsed = (60 * minute + random.integers(0, 60, minute.size)).astype("m8[s]")
    times = (np.datetime64("2026-01-01") + elapsed).astype("M8[ns]")
    signal = 50 + 10 * np.sin(device + minute / 20)
    names = pa.array([f"dev-{number:05}" for number in range(ids)])
    values = np.round(signal + random.normal(size=minute.size), 3)
    return pa.table(
        [names.take(device), pa.array(times, pa.timestamp("ns", "UTC")), values], ["id", "timestamp", "value"]
    )
