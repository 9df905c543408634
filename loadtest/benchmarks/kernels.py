"""The kernels on the reference workload, from a packed batch to a packed frame, beside dataframe libraries."""

import argparse
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
import polars as pl
import pyarrow as pa

from evenstep.core.limits import BatchPolicy
from evenstep.plan.config import load_config
from evenstep.runtime.engine import Engine
from loadtest.peers.with_pandas import with_pandas
from loadtest.peers.with_polars import FIVE_FEATURES, with_polars
from loadtest.support.measure import by_turns_ms, median_ms, print_machine, report, require_equal
from loadtest.support.trial import Trial
from loadtest.support.workload import IDS, MINUTES, OPTIONS, reference_workload


def _side_by_side(*works: Callable[[], object]) -> list[float]:
    return by_turns_ms(*(partial(median_ms, work, 3, 1) for work in works), rounds=9)


def cpu_against_dataframes(engine: Engine, table: pa.Table) -> float:
    """Return polars' time."""
    in_pandas = table.to_pandas()
    in_polars = pl.from_arrow(table)
    ours = Trial(engine, "cpu", table, **OPTIONS)
    require_equal(ours.columns(), with_pandas(in_pandas))
    require_equal(ours.columns(), with_polars(in_polars))
    pandas_ms, polars_ms, ours_ms = _side_by_side(lambda: with_pandas(in_pandas), lambda: with_polars(in_polars), ours)
    report("pandas, vectorised", pandas_ms, "ms")
    report("polars", polars_ms, "ms")
    report("CPU kernels", ours_ms, "ms")
    report("CPU kernels against the faster of the two", min(pandas_ms, polars_ms) / ours_ms, "times", at_least=12)

    ours = Trial(engine, "cpu", table, step="1min", features=FIVE_FEATURES)
    require_equal(ours.columns(), with_polars(in_polars, five_features=True), tolerance=1e-7)
    theirs_ms, ours_ms = _side_by_side(lambda: with_polars(in_polars, five_features=True), ours)
    report("five features: polars", theirs_ms, "ms")
    report("five features: CPU kernels", ours_ms, "ms")
    report("five features: CPU kernels against polars", theirs_ms / ours_ms, "times", at_least=12)
    return polars_ms


def gpu_against_copies(engine: Engine, table: pa.Table) -> float:
    import cupy

    whole = Trial(engine, "cuda", table, **OPTIONS)
    sliced = Trial(engine, "cuda", table, policy=BatchPolicy(), **OPTIONS)
    require_equal(sliced.columns(), with_pandas(table.to_pandas()))
    report("GPU, pinned host to pinned host, as one batch", median_ms(whole, 200), "ms", at_most=1.5)
    for stage, seconds in whole().stage_seconds.items():
        report(f"  of which {stage}", 1e3 * seconds, "ms")
    source = whole.packed.slices[0].input
    target = whole.packed.slices[0].output
    inputs = cupy.empty_like(source)
    outputs = cupy.empty_like(target)
    ms, floor_ms = by_turns_ms(
        lambda: median_ms(sliced, 20),
        lambda: median_ms(lambda: (inputs.set(source), outputs.get(out=target)), 20),
        rounds=25,
    )
    report("GPU, pinned host to pinned host, in the service's slices", ms, "ms", at_most=1.5)
    report("the same bytes copied in, then out", floor_ms, "ms")
    report("GPU against those copies", ms / floor_ms, "times", at_most=1.3)
    five = Trial(engine, "cuda", table, step="1min", features=FIVE_FEATURES)
    report("five features: GPU, pinned host to pinned host", median_ms(five, 100), "ms")
    return ms


def against_cudf(engine: Engine, table: pa.Table) -> None:
    import cudf

    from loadtest.peers.with_cudf import with_cudf

    frame = cudf.DataFrame.from_arrow(table)
    require_equal(Trial(engine, "cpu", table, **OPTIONS).columns(), with_cudf(frame).to_pandas())
    ours = Trial(engine, "cuda", table, policy=BatchPolicy(), **OPTIONS)
    ms, ours_ms = by_turns_ms(lambda: median_ms(lambda: with_cudf(frame), 3), lambda: median_ms(ours, 50), rounds=9)
    report("cuDF, from and to GPU memory", ms, "ms")
    report("GPU against cuDF", ms / ours_ms, "times", at_least=30)


def one_long_series(engine: Engine, device: str, table: pa.Table) -> None:
    """A million cells more, as one series and as 2,500."""
    even = reference_workload(IDS + 1_000_000 // MINUTES)
    extra = even.slice(np.searchsorted(even["id"].to_numpy(zero_copy_only=False), f"dev-{IDS:05}"))
    block = extra["id"].combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)
    times = pa.array(extra["timestamp"].to_numpy() + block * np.timedelta64(MINUTES, "m"), extra["timestamp"].type)
    skewed = pa.concat_tables(
        [table, pa.table([pa.repeat("long", len(extra)), times, extra["value"]], table.column_names)]
    )
    even_ms, skewed_ms = (median_ms(Trial(engine, device, each, **OPTIONS), 30) for each in (even, skewed))
    report(
        f"{device}: one long series among short ones, against an even batch", skewed_ms / even_ms, "times", at_most=2
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    engine = Engine(load_config().pipelines.values(), parser.parse_args().device)
    table = reference_workload()
    print_machine()
    polars_ms = cpu_against_dataframes(engine, table)
    one_long_series(engine, "cpu", table)
    if engine.gpu:
        gpu_ms = gpu_against_copies(engine, table)
        report("GPU against polars", polars_ms / gpu_ms, "times", at_least=30)
        one_long_series(engine, "cuda", table)
        if find_spec("cudf"):
            against_cudf(engine, table)


if __name__ == "__main__":
    main()
