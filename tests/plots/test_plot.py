"""`evenstep.plot`, by what its figures hold."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.dates import num2date

import evenstep
from evenstep.cli.main import main
from evenstep.errors import InvalidInputError

DAYS = pd.date_range("2025-01-06", periods=140)
SALES = pd.concat(
    pd.DataFrame({"shop": shop, "day": DAYS, "units": level + np.arange(140.0) % 7})
    for shop, level in (("a", 9), ("$b_$", 50))
).reset_index(drop=True)


def drawn(axes):
    handles, names = axes.get_legend_handles_labels()
    return dict(zip(names, handles, strict=True))


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def numbers(line):
    values = np.asarray(line.get_ydata(), float)
    return values[~np.isnan(values)].tolist()


@pytest.mark.parametrize("schema", ["standard", "input"])
@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table])
def test_a_forecast_follows_its_history(schema, kind, tmp_path):
    frame = kind(SALES)
    result = evenstep.transform(frame, "forecast", horizon=5, schema=schema)
    figure = evenstep.plot(frame, result, path=tmp_path / "p.svg")
    assert titles(figure) == ["a: units", "$b_$: units"]
    marks = drawn(figure.axes[1])
    assert numbers(marks["forecast"]) == np.asarray(result["units_forecast"])[5:].tolist()
    assert numbers(marks["history"]) == SALES.units[-96:].tolist()
    assert "q0.1 to q0.9" in marks
    assert "<svg" in (tmp_path / "p.svg").read_text()
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(("agg", "label", "week"), [("sum", "history (sum)", 84), ("mean", "history", 12)])
def test_the_history_is_at_the_step_and_scale_of_the_forecast(agg, label, week):
    result = evenstep.transform(SALES, "forecast", step="1w", agg=agg, horizon=3)
    assert numbers(drawn(evenstep.plot(SALES, result, ids="a").axes[0])[label]) == [week] * 20


def test_covariates_and_their_rows_are_no_history():
    frame = SALES.assign(promo=0, units=SALES.units.where(SALES.day < DAYS[-4]))
    options = {"future_columns": "promo", "fill": "zero", "holidays": "US", "device": "cpu"}
    figure = evenstep.plot(frame, evenstep.transform(frame, "forecast", **options), **options)
    assert titles(figure) == ["a: units", "$b_$: units"]
    assert min(numbers(drawn(figure.axes[0])["history"])) == 9


def test_a_back_test_shows_what_happened_and_windows_that_do_not_overlap():
    result = evenstep.transform(SALES, "forecast", horizon=4, backtest=5, backtest_step=2, schema="input")
    (axes,) = evenstep.plot(SALES, result.sample(frac=1, random_state=0), ids=["a"]).axes
    cutoffs = [line.get_xdata()[0] for line in axes.lines if line.get_label() == "cutoff"]
    assert cutoffs == list(DAYS[[-13, -9, -5]])
    shown = result[(result.shop == "a") & result.cutoff.isin(cutoffs)]
    assert numbers(drawn(axes)["forecast"]) == shown.units_forecast.tolist()
    assert numbers(drawn(axes)["actual"])[-12:] == shown.units.tolist()


def test_scores_are_bars():
    noisy = SALES.assign(units=SALES.units + np.random.default_rng(0).normal(size=len(SALES)))
    scores = evenstep.transform(noisy, "forecast", backtest=2, only="scores")
    marks = drawn(evenstep.plot(noisy, scores).axes[0])
    assert marks["forecast"].datavalues.tolist() == scores.units_mae.tolist()
    assert marks["naive forecast"].datavalues.tolist() == scores.units_naive_mae.tolist()


@pytest.mark.parametrize("options", [{}, {"only": "anomalies"}, {"columns": "units_anomaly"}])
def test_a_flag_is_drawn_on_the_whole_series(options):
    frame = SALES.assign(units=SALES.units.mask(SALES.index == 200, 500))
    axes = evenstep.plot(frame, evenstep.transform(frame, "outliers", **options)).axes[0]
    ((place, value),) = drawn(axes)["anomaly"].get_xydata()
    assert (axes.get_title("left"), num2date(place).date(), value) == ("$b_$: units", DAYS[60].date(), 500)
    assert len(numbers(drawn(axes)["grid"])) == 140


def test_a_result_without_rows_leaves_the_series():
    nothing = evenstep.transform(SALES, "anomaly", only="events")
    assert (len(nothing), titles(evenstep.plot(SALES, nothing))) == (0, ["a: units", "$b_$: units"])


def test_any_other_output_has_a_panel_of_its_own():
    result = evenstep.transform(SALES, tail=3).assign(health=0.5)
    figure = evenstep.plot(SALES, result, ids="a")
    assert titles(figure) == ["a: units", "a: health"]
    assert numbers(drawn(figure.axes[1])["output"]) == [0.5] * 3


def test_mistakes_are_named(tmp_path):
    result = evenstep.transform(SALES)
    for other, options, words in [
        (result, {"ids": "c"}, "no series 'c'"),
        (result.assign(id="z"), {}, "id_column"),
        (result.drop(columns="timestamp"), {}, "time column"),
        (result, {"path": tmp_path / "p.nope"}, "png"),
    ]:
        with pytest.raises(InvalidInputError, match=words):
            evenstep.plot(SALES, other, **options)


@pytest.mark.parametrize("more", [[], ["--only", "scores"]])
def test_the_command_draws_a_back_test(tmp_path, more):
    from matplotlib.image import imread

    SALES.to_csv(tmp_path / "in.csv", index=False)
    files = [str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv"), "--plot", str(tmp_path / "p.png")]
    assert main(["run", *files, "--pipeline", "forecast", "--backtest", "2", "--holidays", "US", *more]) == 0
    colours = set(
        map(tuple, (imread(tmp_path / "p.png")[40:, :, :3] * 255).round().astype(int).reshape(-1, 3).tolist())
    )
    assert (0, 158, 115) in colours
