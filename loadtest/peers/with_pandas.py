"""The reference job in pandas, written to be as fast as pandas allows."""

import numpy as np
import pandas as pd

from evenstep.core.instants import MINUTE


def with_pandas(frame: pd.DataFrame) -> pd.DataFrame:
    """No per-group Python: `groupby.resample` is several times slower than this."""
    codes, ids = pd.factorize(frame["id"])
    minutes = frame["timestamp"].array.asi8 // MINUTE
    spans = pd.Series(minutes).groupby(codes).agg(["min", "max"])
    counts = (spans["max"] - spans["min"] + 1).to_numpy()
    first_minutes = spans["min"].to_numpy() - (counts.cumsum() - counts)
    means = frame["value"].groupby(minutes - first_minutes[codes]).mean().reindex(pd.RangeIndex(counts.sum()))
    series = np.repeat(np.arange(len(ids)), counts)
    # Every series starts and ends on a reading, so one interpolation cannot cross between them.
    value = means.interpolate()
    by_series = value.groupby(series)
    return pd.DataFrame(
        {
            "id": pd.Categorical.from_codes(series, ids),
            "timestamp": ((first_minutes[series] + means.index.to_numpy()) * MINUTE).view("M8[ns]"),
            "value": value,
            "value_imputed": means.isna(),
            "value_zscore": (value - by_series.transform("mean")) / by_series.transform("std"),
        }
    )
