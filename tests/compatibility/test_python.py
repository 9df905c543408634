import inspect
from importlib.util import find_spec
from operator import attrgetter

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import evenstep
from evenstep import errors
from tests.compatibility import KEY, from_every_release

TABLE = pa.table({"id": ["a", "a"], "timestamp": ["2026-02-02T00:00:00Z", "2026-02-02T00:02:00Z"], "x": [1, 5]})


@pytest.mark.parametrize(("name", "parameters"), from_every_release("signatures"))
def test_signatures(name, parameters):
    """Keyword-only parameters may be added."""
    released = inspect.signature(eval(f"lambda {parameters}: None")).parameters
    current = inspect.signature(attrgetter(name)(evenstep)).parameters.values()
    kept = [each for each in current if each.name in released or each.kind != each.KEYWORD_ONLY]
    assert [each.replace(annotation=each.empty) for each in kept] == list(released.values())


@pytest.mark.parametrize(("name", "facts"), from_every_release("errors"))
def test_error_classes(name, facts):
    bases, status = facts
    error = getattr(errors, name)("the cause")
    assert all(isinstance(error, base) for base in (errors.EvenstepError, *bases))
    assert (error.status, str(error)) == (status, "the cause")


@pytest.mark.parametrize("frame", [TABLE, TABLE.to_pandas(), pl.from_arrow(TABLE)], ids=["pyarrow", "pandas", "polars"])
async def test_each_kind_of_frame_comes_back_as_that_kind(frame, configured, monkeypatch):
    monkeypatch.setenv("EVENSTEP_API_KEY", KEY)
    options = {"step": "1min", "features": ["diff"], "tail": None}
    results = [evenstep.transform(frame, device="cpu", **options)]
    with evenstep.Client(configured.url, retries=0, timeout=100) as client:
        results.append(client.run("preprocess", frame, **options))
    async with evenstep.AsyncClient(configured.url) as client:
        results.append(await client.run("preprocess", frame, **options))
    for result in results:
        assert type(result) is type(frame)
        table = pa.Table.from_pandas(result) if isinstance(result, pd.DataFrame) else pa.table(result)
        assert table.column_names == ["id", "timestamp", "x", "x_imputed", "x_diff"]
        assert table["timestamp"].type == pa.timestamp("ns", "UTC")
        assert table["x"].to_pylist() == [1, 3, 5]


def test_options_by_column():
    options = {"agg": {"x": "count"}, "fill": {"x": "zero"}, "features": {"x": ["diff"]}}
    assert evenstep.transform(TABLE, step="1min", **options)["x_diff"].to_pylist() == [None, -1, 1]


def test_the_warning_for_skipped_series():
    with pytest.warns(errors.SkippedSeriesWarning) as caught:
        evenstep.transform(TABLE.set_column(2, "x", [["1", "broken"]]), on_error="skip", value_columns="x")
    warning = caught.pop(errors.SkippedSeriesWarning).message
    assert isinstance(warning, UserWarning)
    assert "broken" in warning.details["a"]


@pytest.mark.parametrize(("module", "model"), from_every_release("optional_models"))
def test_the_keys_of_models_that_need_an_extra(module, model, config):
    """`model=False` validates the table without loading weights. tests/models runs these kinds."""
    if find_spec(module) is None:
        pytest.skip(f"needs {module}")
    path = config.with_name(f"{module}.toml")
    path.write_text(f"[pipelines.own]\nstep = '1min'\nmodel = {model}")
    assert evenstep.transform(TABLE, "own", config=path, model=False)["x"].to_pylist() == [1, 3, 5]
