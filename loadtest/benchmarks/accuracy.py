"""A forecaster against seasonal naive on hourly data: 672 hours in, 24 out, a cut every 197 hours."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenstep import transform

HISTORY = 672
HORIZON = 24
STRIDE = 197


def backtest(frame: pd.DataFrame, **options: Any) -> pd.DataFrame:
    """For each id, the mean absolute error over seasonal naive's, and the share that the 80% band covers."""
    scores = {}
    for name, rows in transform(frame, step="1h").groupby("id", sort=False):
        values = rows.iloc[:, 2].to_numpy()
        times = rows["timestamp"].array
        cuts = np.arange(HISTORY, len(values) - HORIZON + 1, STRIDE)[:, None]
        past = (cuts + np.arange(-HISTORY, 0)).ravel()
        future = (cuts + np.arange(HORIZON)).ravel()
        histories = pd.DataFrame({"id": np.repeat(cuts, HISTORY), "timestamp": times[past], "y": values[past]})
        result = transform(histories, "forecast", horizon=HORIZON, **options)
        truth = values[future]
        scores[name] = {
            "error_ratio": np.abs(result["y_forecast"] - truth).mean()
            / np.abs(values[future - HORIZON] - truth).mean(),
            "coverage": ((result["y_q0.1"] <= truth) & (truth <= result["y_q0.9"])).mean(),
        }
    return pd.DataFrame(scores).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a long CSV of hourly series")
    parser.add_argument("models", nargs="*", help="Chronos models to score beside the built-in one")
    arguments = parser.parse_args()
    frame = pd.read_csv(arguments.file)
    print("built-in", backtest(frame).round(3), sep="\n")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder, "config.toml")
            config.write_text(f"[pipelines.forecast]\nmodel = {{ kind = 'chronos', name = '{model}' }}")
            print(model, backtest(frame, config=config).round(3), sep="\n")


if __name__ == "__main__":
    main()
