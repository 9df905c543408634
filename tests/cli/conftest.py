import numpy as np
import pandas as pd
import pytest

SPIKES = {"$pump_$": {1000: 30, 1300: 30}, "s7": {1200: 300}}
"""By id: each spike's minute and size."""


@pytest.fixture(scope="session")
def plant():
    """Eight sensors for a day of minutes. Their noise is bounded, so that only the spikes stand out."""
    random = np.random.default_rng(3)
    times = pd.date_range("2025-03-13", periods=1440, freq="min")
    frames = []
    for name in ["s0", "s1", "s2", "s3", "s4", "s5", *SPIKES]:
        values = 50 + random.uniform(-1, 1, len(times))
        for minute, size in SPIKES.get(name, {}).items():
            values[minute] += size
        frames.append(pd.DataFrame({"id": name, "timestamp": times, "x": values}))
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(scope="session")
def plant_file(plant, tmp_path_factory):
    path = tmp_path_factory.mktemp("plant") / "plant.csv"
    plant.to_csv(path, index=False)
    return str(path)
