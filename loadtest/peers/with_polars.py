"""The reference job in polars, written to be as fast as polars allows."""

import polars as pl

from evenstep.core.instants import MINUTE

FIVE_FEATURES = "zscore,diff,rolling_mean:12,rolling_std:12,ewm:12"


def with_polars(frame: pl.DataFrame, *, five_features: bool = False) -> pl.DataFrame:
    """On integer keys known to be sorted: `group_by_dynamic` with `upsample` or a join is several times slower."""
    value = pl.col("value")
    features = {"value_zscore": (value - value.mean()) / value.std()}
    if five_features:
        features |= {
            "value_diff": value.diff(),
            "value_rolling_mean_12": value.rolling_mean(12),
            "value_rolling_std_12": value.rolling_std(12),
            "value_ewm_12": value.ewm_mean(span=12),
        }
    rows = frame.with_columns(series=pl.col("id").rle_id(), minute=pl.col("timestamp").to_physical() // MINUTE)
    spans = rows.group_by("series", maintain_order=True).agg(
        pl.first("id"), first=pl.min("minute"), last=pl.max("minute")
    )
    counts = spans["last"] - spans["first"] + 1
    first_minutes = spans["first"] - (counts.cum_sum() - counts)
    cell = (pl.col("minute") - first_minutes.gather(rows["series"])).set_sorted()
    cells = rows.select(value, cell=cell).group_by("cell").agg(value.mean())
    grid = spans.select("id", "series", minute=pl.int_ranges("first", pl.col("last") + 1)).explode("minute")
    means = pl.repeat(None, len(grid), dtype=pl.Float64, eager=True).scatter(cells["cell"], cells["value"])
    return grid.select(
        "id",
        pl.col("series").set_sorted(),
        timestamp=(pl.col("minute") * MINUTE).cast(pl.Datetime("ns")),
        value=means.interpolate(),
        value_imputed=means.is_null(),
    ).with_columns(**{name: feature.over("series") for name, feature in features.items()})
