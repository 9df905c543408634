"""The backfill benchmark's job in Dask with pandas: `python -m loadtest.peers.with_dask STYLE INPUT OUTPUT`."""

import sys
from pathlib import Path

import dask.dataframe as dd
import pandas as pd

from loadtest.peers.with_pandas import with_pandas

_ROWS_A_PARTITION = 4_000_000


def vectorised(readings: pd.DataFrame) -> pd.DataFrame:
    """As fast as pandas allows, with no Python for each series."""
    grid = with_pandas(readings)
    place = grid.groupby("id", observed=True).cumcount()
    return grid.assign(
        value_lag_1=grid["value"].shift().where(place >= 1),
        value_rolling_mean_12=grid["value"].rolling(12).mean().where(place >= 11),
    )


def resample(readings: pd.DataFrame) -> pd.DataFrame:
    """As pandas' manual would have it."""
    means = readings.set_index("timestamp").groupby("id")["value"].resample("1min").mean()
    value = means.interpolate()  # every series starts and ends on a reading
    by_id = value.groupby(level="id")
    columns = {
        "value": value,
        "value_imputed": means.isna(),
        "value_zscore": (value - by_id.transform("mean")) / by_id.transform("std"),
        "value_lag_1": by_id.shift(),
        "value_rolling_mean_12": by_id.rolling(12).mean().to_numpy(),
    }
    return pd.DataFrame(columns).reset_index()


def main() -> None:
    style, source, output = sys.argv[1:]
    job = {"vectorised": vectorised, "resample": resample}[style]
    if any(Path(source).glob("*.csv")):
        readings = dd.read_csv(f"{source}/*.csv", engine="pyarrow", blocksize=None)
        readings = readings.astype({"timestamp": "datetime64[ns, UTC]"})
    else:
        readings = dd.read_parquet(source)
    first = readings.partitions[0].compute()
    partitions = max(2, len(first) * readings.npartitions // _ROWS_A_PARTITION)
    meta = job(first.head(100)).iloc[:0]
    shuffled = readings.shuffle("id", npartitions=partitions, ignore_index=True)
    result = shuffled.map_partitions(lambda part: job(part) if len(part) else meta, meta=meta)
    result.to_parquet(output, write_index=False, overwrite=True, schema=None)


if __name__ == "__main__":
    main()
