import numpy as np
import pandas as pd
import pytest

from evenstep.backfill import files
from evenstep.cli.main import main
from evenstep.local import portable
from evenstep.local.engine import local_engine


@pytest.fixture(autouse=True)
def on_the_cpu(request, monkeypatch):
    """A backfill takes a GPU if there is one, and one `transform` does not. They would differ in the last digit."""
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(
            portable,
            "local_engine",
            lambda config, device, model: local_engine(config, "cpu" if device == "auto" else device, model),
        )


@pytest.fixture(scope="session")
def history():
    """Twelve sensors over six days in order of time, with gaps, ties of time, a spike, a late start and a slow one."""
    random = np.random.default_rng(5)
    frames = []
    for number in range(12):
        times = pd.date_range("2025-03-27", "2025-04-02", freq="1h" if number == 3 else "15min", inclusive="left")
        values = 50 + 5 * np.sin(np.arange(len(times)) / 96 * 2 * np.pi) + random.uniform(-1, 1, len(times))
        values[-50] += 40 * (number % 4 == 0)
        frame = pd.DataFrame({"id": f"s{(number * 7) % 12}", "timestamp": times, "x": values.round(3)})
        frames.append(frame.iloc[200 * (number == 5) :].sample(frac=0.95, random_state=number))
    frame = pd.concat(frames).sort_values("timestamp", kind="stable")
    corrections = frame.sample(40, random_state=0).assign(x=lambda rows: rows["x"] + 0.5)
    return pd.concat([frame, corrections], ignore_index=True)


@pytest.fixture
def small_partitions(monkeypatch):
    """A few rows make several partitions."""

    def shrink(fields):
        monkeypatch.setattr(files, "_MOST_FIELDS", fields)

    shrink(3000)
    return shrink


@pytest.fixture
def run(capfd):
    """`evenstep run`, giving its stdout and stderr."""

    def call(*arguments, status=0):
        capfd.readouterr()
        returned = main(["run", *map(str, arguments)])
        out, err = capfd.readouterr()
        assert returned == status, err
        return out, err

    return call
