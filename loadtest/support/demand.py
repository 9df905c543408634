"""Simulated daily sales, whose expected values are known."""

import numpy as np
import pandas as pd

_WEEKDAYS = np.array([0.9, 0.85, 0.9, 1.0, 1.15, 1.4, 0.8])


def _long_frame(**columns: np.ndarray) -> pd.DataFrame:
    items, days = columns["y"].shape
    times = np.tile(pd.date_range("2023-01-02", periods=days), items)
    values = {name: column.ravel().astype(float) for name, column in columns.items()}
    return pd.DataFrame({"id": np.repeat(np.arange(items), days), "timestamp": times, **values})


def promoted_sales(items: int, days: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Poisson sales with a weekly cycle and a slow drift. A promotion on one day in eight lifts them 2.2 times.

    Gives the rows, and the expected sales as [items, days].
    """
    random = np.random.default_rng(0)
    promo = random.random((items, days)) < 1 / 8
    level = random.uniform(15, 60, (items, 1)) * np.exp(random.normal(0, 0.004, (items, days)).cumsum(axis=1))
    expected = level * np.resize(_WEEKDAYS, days) * np.where(promo, 2.2, 1)
    return _long_frame(y=random.poisson(expected), promo=promo), expected


def intermittent_sales(items: int, days: int) -> tuple[pd.DataFrame, np.ndarray]:
    """One to eight units, on a share of the days that drifts slowly from between 5% and 30%. Gives the same."""
    random = np.random.default_rng(0)
    share = random.uniform(0.05, 0.3, (items, 1)) * np.exp(random.normal(0, 0.015, (items, days)).cumsum(axis=1))
    sold = random.random((items, days)) < share
    return _long_frame(y=sold * random.integers(1, 9, (items, days))), 4.5 * share.clip(max=1)
