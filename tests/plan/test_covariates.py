"""What a forecaster is handed for `future_columns`, `holidays` and `season`, and what is refused."""

import io
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from evenstep import Client, transform
from evenstep.cli.main import main
from evenstep.errors import EmptyTargetWarning, InvalidInputError, SkippedSeriesWarning
from evenstep.models.forecaster import ForecasterSpec, outputs_of
from evenstep.models.model import Model
from evenstep.models.specs import KINDS
from tests.support.calls import plan, series


class EchoSpec(ForecasterSpec):
    defaults: ClassVar = ForecasterSpec.defaults | {"quantiles": "0.1"}

    def describe(self, codes, covariates):
        return f"{codes[0]} cells, {' and '.join(covariates)}"

    def load(self, device):
        return Echo()


class Echo(Model):
    """Forecasts the first future covariate, or the holidays' share. The quantile is the last one, or their kind."""

    def run(self, batch, call, grid, out):
        columns = [call.future[0], call.future[-1]] if call.future else [call.holidays, call.holidays + 1]
        forecasts, codes = outputs_of(call, out, 0)
        for s in batch.host_series:
            stop = s["cell_at"] + s["cells"] + s["horizon"]
            rows = slice(s["row_at"], s["row_at"] + s["rows"])
            forecasts[:, rows] = grid.numbers[columns, stop - s["rows"] : stop]
            codes[:, rows] = s["cells"]


@pytest.fixture
def echo(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "echo", EchoSpec)
    (tmp_path / "c.toml").write_text("[pipelines.echo]\nmodel = { kind = 'echo' }")
    return lambda frame, **options: transform(frame, "echo", config=tmp_path / "c.toml", **options)


def planned(days=10, ahead=3, name="a"):
    """Sales, and a price that is each day's number."""
    numbers = np.arange(1.0, days + ahead + 1)
    dates = pd.date_range("2025-03-01", periods=len(numbers))
    return pd.DataFrame({"id": name, "date": dates, "price": numbers, "sales": np.where(numbers <= days, 50, np.nan)})


def error_of(run, *arguments, **options):
    with pytest.raises(InvalidInputError) as caught:
        run(*arguments, **options)
    return caught.value


@pytest.mark.parametrize("grid", [{}, {"tz": "America/New_York"}, {"step": "1d", "agg": "sum", "fill": "zero"}])
def test_each_series_is_forecast_from_its_last_reading_as_far_as_its_covariates_go(echo, grid):
    result = echo(pd.concat([planned(), planned(7, 5, "b")]), future_columns="PRICE", explain=True, **grid)
    assert list(result.columns) == ["id", "timestamp", "sales_forecast", "sales_q0.1", "sales_model"]
    assert result.timestamp.dt.day.tolist() == result.sales_forecast.tolist() == [11, 12, 13, 8, 9, 10, 11, 12]
    assert result.sales_model.tolist() == ["10 cells, price"] * 3 + ["7 cells, price"] * 5


def test_horizon_end_and_tail_choose_the_cells(echo):
    for options, days in [
        ({"horizon": 2}, [11, 12]),
        ({"tail": 1}, [13]),
        ({"since": "2025-03-12"}, [12, 13]),
        ({"end": "2025-03-09", "horizon": 3}, [9, 10, 11]),
        ({"end": "2025-03-12"}, [12, 13]),
    ]:
        assert echo(planned(), future_columns="price", **options).sales_forecast.tolist() == days


def test_one_agg_is_for_the_targets_and_a_table_can_name_a_covariate(echo):
    frame = planned(16, 7)
    options = {"future_columns": "price", "step": "1w"}
    assert echo(frame, agg="sum", **options).sales_forecast.tolist() == [20]
    assert echo(frame, agg="sales:sum, price:max", **options).sales_forecast.tolist() == [23]


@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), ("N", " y"), (False, True), ("0%", "1%")])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_covariate_is_read_whatever_it_holds_and_whatever_value_columns_says(echo, no, yes, dtype):
    frame = planned().drop(columns="id").assign(promo=pd.Series([no] * 12 + [yes], dtype=dtype), other=1)
    result = echo(frame, value_columns="sales", future_columns=["price", "promo"])
    assert result.iloc[:, 2:].to_dict("list") == {"sales_forecast": [11, 12, 13], "sales_q0.1": [0, 0, 1]}
    body = series({"y": [1, 2, None], "z": [0, 0, 0], "promo": [0, 0, 1]})
    assert plan(body, "value_columns=y&future_columns=promo", pipeline="forecast").summary.columns == ("y", "promo")


@pytest.mark.parametrize("options", [{}, {"fill": "zero"}, {"fill": "ffill"}, {"fill": "price:ffill", "max_gap": 0}])
@pytest.mark.parametrize("is_row_absent", [False, True])
def test_a_covariate_that_is_missing_within_the_horizon_is_refused(echo, options, is_row_absent):
    frame = planned()
    frame.loc[11, "price"] = np.nan
    error = error_of(echo, frame.drop(11) if is_row_absent else frame, future_columns="price", **options)
    assert (error.code, error.series, error.column) == ("missing_covariate", "a", "price")
    assert "2025-03-12" in str(error)


def test_a_fill_that_names_the_covariate_covers_the_horizon(echo):
    frame = planned().drop(11)
    assert echo(frame, future_columns="price", fill={"price": "linear"}).sales_forecast.tolist() == [11, 12, 13]
    assert echo(frame, future_columns="price", fill="price:ffill", horizon=4).sales_forecast.tolist() == [
        11,
        11,
        13,
        13,
    ]
    assert error_of(echo, frame, future_columns="price", fill="price:linear", horizon=4).code == "missing_covariate"
    frame.loc[12, "price"] = np.nan
    assert echo(frame, future_columns="price", fill="price:zero").sales_forecast.tolist() == [11, 0, 0]
    assert error_of(echo, frame, future_columns="price").code == "missing_covariate"


def test_a_series_without_future_rows_or_readings_is_refused_or_skipped(echo):
    frame = pd.concat([planned(ahead=0, name="ended"), planned(), planned(days=0, name="new")])
    assert error_of(echo, frame, future_columns="price").series == "ended"
    with pytest.warns(SkippedSeriesWarning) as caught:
        assert set(echo(frame, future_columns="price", on_error="skip").id) == {"a"}
    codes = {name: error.code for name, error in caught[0].message.errors.items()}
    assert codes == {"ended": "missing_covariate", "new": "no_readings"}


def test_a_back_test_takes_its_covariates_from_the_history_and_fills_those_of_skipped_cells(echo):
    result = echo(planned().drop(5), future_columns="price", backtest=2)
    assert result.timestamp.dt.day.tolist() == result.sales_forecast.tolist() == [5, 6, 7, 8, 9, 10]
    blank = planned().assign(price=lambda frame: frame.price.where(frame.price != 6))
    assert error_of(echo, blank, future_columns="price", backtest=2).code == "missing_covariate"


@pytest.mark.parametrize(
    ("pipeline", "options", "code", "words"),
    [
        ("forecast", {"future_columns": "prize"}, "unknown_column", "'price'"),
        ("forecast", {"future_columns": "price,sales"}, "missing_column", "no column to forecast"),
        ("forecast", {"future_columns": "id"}, "invalid_number", "each category a column"),
        ("forecast", {"future_columns": "date"}, "missing_column", "time"),
        ("forecast", {"future_columns": list(map(str, range(33)))}, "invalid_option", "32"),
        ("forecast", {"past_columns": "price"}, "inapplicable_option", "Chronos-2"),
        ("forecast", {"season": "7,30,365"}, "invalid_option", "one or two"),
        ("forecast", {"season": "7,x"}, "invalid_option", "integer"),
        ("forecast", {"agg": "sales:sum,mean"}, "invalid_option", "each column once"),
        ("anomaly", {"future_columns": "price"}, "inapplicable_option", "anomaly"),
        ("anomaly", {"holidays": "US"}, "inapplicable_option", "step=B"),
    ],
)
def test_mistakes_are_named(pipeline, options, code, words):
    error = error_of(transform, planned(), pipeline, **options)
    assert (error.code, words in str(error)) == (code, True), error


def test_holidays_fall_on_local_days_and_keep_their_number(echo):
    def ahead(last, every, horizon, **options):
        frame = pd.DataFrame({"time": pd.date_range(end=last, periods=5, freq=every), "x": 1.0})
        return echo(frame, horizon=horizon, **({"holidays": "us"} | options))

    hours = ahead("2025-07-03 22:00", "h", 26, tz="America/Los_Angeles")
    assert hours.x_forecast.tolist() == [0, *[1] * 24, 0]
    days = ahead("2026-07-01", "D", 4)  # the Friday is the day off for Saturday the 4th
    assert days["x_q0.1"].tolist() == [0, hours["x_q0.1"][1], hours["x_q0.1"][1], 0]
    assert ahead("2025-12-24", "D", 1)["x_q0.1"][0] not in (0, hours["x_q0.1"][1])
    assert ahead("2025-11-01", "MS", 2, holidays="DE-BY").x_forecast.tolist() == [2 / 31, 2 / 31]
    assert ahead("2025-12-01", "MS", 1, holidays="DE-BE").x_forecast.tolist() == [1 / 31]


@pytest.mark.parametrize(
    ("pipeline", "query", "seasons"),
    [
        ("forecast", "step=1h", (24, 168)),
        ("forecast", "step=15min", (96, 672)),
        ("forecast", "step=1d", (7, 365)),
        ("forecast", "step=1mo", (12, 0)),
        ("forecast", "step=10s", (360, 0)),
        ("forecast", "step=1h&season=24", (24, 0)),
        ("forecast", "step=1h&season=168,24", (24, 168)),
        ("forecast", "step=1h&season=1", (1, 0)),
        ("anomaly", "step=1h&season=24,168", (168, 0)),
    ],
)
def test_seasons(pipeline, query, seasons):
    assert plan(series([1, 2, 3]), query, pipeline=pipeline).series[["season", "long_season"]].item() == seasons


def test_rows_that_look_like_covariates_get_a_hint(service):
    def hint(query="", **body):
        return service.client.post(f"/v1/pipelines/forecast?{query}", **body).headers.get("x-hint")

    table = {"content": planned().rename(columns={"price": "€\r\n"}).to_csv(), "headers": {"content-type": "text/csv"}}
    assert hint(**table) == (
        "the last 3 rows have no sales, but count as history; to forecast those rows, set future_columns=%E2%82%AC"
    )
    assert "future_columns" in hint("value_columns=sales", **table)
    assert hint("future_columns=%E2%82%AC", **table) is None
    assert hint(json=series({"y": [1, 2, None], "promo": [0, 0, 1]})).endswith("future_columns=promo")
    assert hint(json=series([1, 2, None])) is hint(json=series({"y": [1, None, 2], "promo": [0, 0, 1]})) is None
    with pytest.warns(EmptyTargetWarning, match="future_columns=price"):
        assert "price_forecast" in transform(planned(), "forecast")
    with pytest.warns(EmptyTargetWarning, match="name their covariates"):
        transform(planned().assign(price="low"), "forecast", id_column="id")


@pytest.mark.parametrize("more", [{}, {"backtest": 2, "backtest_step": 3}, {"backtest": 2, "only": "scores"}])
def test_every_way_in_gives_the_same_table(service, device, tmp_path, more):
    random = np.random.default_rng(0)
    frame = pd.concat([planned(120, 7), planned(90, 7, "b")], ignore_index=True)
    frame = frame.assign(price=random.integers(3, 6, len(frame)), promo=random.random(len(frame)) < 0.2)
    frame["sales"] += 30 * frame.promo - 4 * frame.price + random.normal(size=len(frame))
    options = {
        "future_columns": "price,promo",
        "holidays": "US",
        "season": "7,28",
        "explain": "true",
        "agg": "sales:sum",
    }
    options |= more
    expected = transform(frame, "forecast", device=device, **options)
    assert "promo" in expected.sales_model[0]

    (tmp_path / "c.toml").write_text(
        "[pipelines.fixed]\nmodel = { kind = 'forecast', season = [7, 28], future_columns = ['price', 'promo'] }\n"
        "holidays = 'US'\nexplain = true\nagg = { sales = 'sum' }\n"
        + "".join(f"{k} = {v!r}\n" for k, v in more.items())
    )
    assert main(["check", str(tmp_path / "c.toml")]) == 0
    results = [transform(frame, "fixed", config=tmp_path / "c.toml", device=device)]
    with Client(service.url) as client:
        results.append(client.run("forecast", frame, **options))
    headers = {"content-type": "text/csv", "accept": "application/vnd.apache.parquet"}
    reply = service.client.post(
        "/v1/pipelines/forecast", params=options, content=frame.to_csv(index=False), headers=headers
    )
    results.append(pd.read_parquet(io.BytesIO(reply.content)))
    frame.to_csv(tmp_path / "in.csv", index=False)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    for where in (["--device", device], ["--url", service.url]):
        files = [str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.parquet")]
        assert main(["run", *files, "--pipeline", "forecast", *flags, *where]) == 0
        results.append(pd.read_parquet(tmp_path / "out.parquet"))
    for result in results:
        pd.testing.assert_frame_equal(result, expected)


def test_the_commands_summary_takes_the_rows_to_forecast_for_no_gap(tmp_path, capsys):
    pd.concat([planned(20, 5).drop([7, 8]), planned(9, 4, "b")]).to_csv(tmp_path / "in.csv", index=False)
    assert main(["run", str(tmp_path / "in.csv"), "--pipeline", "forecast", "--future-columns", "price"]) == 0
    summary = capsys.readouterr().err
    assert "6.0% of 67 cells" in summary
    assert "2 cells from 2025-03-08" in summary
