"""The reference job in cuDF, on a frame that is already on the GPU, written to be as fast as cuDF allows."""

import cudf
import cupy

from evenstep.core.instants import MINUTE


def _by_key(keys: cupy.ndarray, values: cupy.ndarray, size: int, *statistics: str) -> list[cupy.ndarray]:
    """Scattered to their keys, since sorting, reindexing and `transform` each cost a sort or a join."""
    rows = cudf.DataFrame({"key": _series(keys), "x": _series(values)})
    groups = rows.groupby("key", sort=False)["x"].agg(list(statistics))
    places = groups.index.values
    results = [cupy.full(size, cupy.nan) for _ in statistics]
    for name, result in zip(statistics, results, strict=True):
        result[places] = groups[name].values
    return results


def _series(values: cupy.ndarray) -> cudf.Series:
    return cudf.Series(values, nan_as_null=False)  # looking for NaN would be one more pass


def with_cudf(frame: cudf.DataFrame) -> cudf.DataFrame:
    """Groupings on integer keys, with CuPy where the pandas version has NumPy. Ids come in runs, as for polars."""
    ids = frame["id"]
    changes = (ids != ids.shift(1)).fillna(True).values
    codes = changes.cumsum() - 1
    starts = cupy.flatnonzero(changes)
    minutes = frame["timestamp"].astype("int64").values // MINUTE
    first, last = (each.astype(cupy.int64) for each in _by_key(codes, minutes, len(starts), "min", "max"))
    ends = (last - first + 1).cumsum()
    first_minutes = last + 1 - ends
    cells = cupy.arange(int(ends[-1]))
    (means,) = _by_key(minutes - first_minutes[codes], frame["value"].values, len(cells), "mean")
    series = cupy.searchsorted(ends, cells, side="right")
    imputed = cupy.isnan(means)
    # What `Series.interpolate` calls, less its checks. Every series starts and ends on a reading, so none is crossed.
    known = cupy.flatnonzero(~imputed)
    value = cupy.interp(cells, known, means[known])
    mean, deviation = _by_key(series, value, len(starts), "mean", "std")
    result = cudf.DataFrame(
        {
            "id": ids.take(starts[series]).reset_index(drop=True),
            "timestamp": _series((first_minutes[series] + cells) * MINUTE).astype("datetime64[ns]"),
            "value": _series(value),
            "value_imputed": _series(imputed),
            "value_zscore": _series((value - mean[series]) / deviation[series]),
        }
    )
    cupy.cuda.Device().synchronize()  # or a timing would end before the last kernel does
    return result
