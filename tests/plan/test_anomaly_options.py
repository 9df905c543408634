"""What the detector's options become in a batch."""

import numpy as np
import pyarrow as pa
import pytest

from evenstep import transform
from evenstep.core.batch import SERIES
from evenstep.core.instants import DAY, MINUTE
from evenstep.core.options import parse_options
from evenstep.errors import InvalidInputError
from evenstep.formats.single_series import read_single_series
from evenstep.frontend.openapi import describe
from evenstep.models.model import Sensitivity
from evenstep.plan.config import load_config
from evenstep.plan.samples import required_columns
from evenstep.plan.single_series import plan_single_series
from tests.support.calls import LIMITS, START_S, plan, refusal, series

BODY = series({"x": [1, 2, 3], "y": [4, 5, 6]})
CLOCKS_GO_FORWARD_S = 1_743_296_400  # in Berlin, in March 2025


def job_of(query, body=BODY):
    return plan(body, query, pipeline="anomaly")


def test_the_options_reach_the_call():
    call = job_of("direction=down&min_change=0.5&silence=15min&explain=true").layout.recipe.call
    assert (call.sensitivities, call.silence, call.explains) == ((Sensitivity(None, -1, 0.5),) * 2, 15 * MINUTE, True)
    assert job_of("silence=2d").layout.recipe.call.silence == 2 * DAY
    assert job_of("silence=off").layout.key == job_of("").layout.key


def test_requests_that_differ_in_threshold_or_season_share_a_batch():
    plain = job_of("")
    other = job_of("threshold=3&season=12")
    assert plain.layout.key == other.layout.key
    assert [job.series[["threshold", "season"]].item() for job in (plain, other)] == [(1.5, 1440), (3, 12)]


@pytest.mark.parametrize(
    "query",
    [
        *(f"silence={text}" for text in ("0s", "-5min", "15", "1mo", "B", "auto")),
        *(f"min_change={text}" for text in ("-1", "nan", "inf", "much")),
        "threshold=-1",
        "direction=sideways",
        "explain=maybe",
    ],
)
def test_a_bad_value_is_refused_by_name(query):
    assert f"option '{query.partition('=')[0]}'" in refusal(BODY, query, pipeline="anomaly")


@pytest.mark.parametrize("query", ["silence=5min", "direction=up", "min_change=1", "explain=true"])
def test_other_pipelines_refuse_the_options(query):
    assert "does not apply" in refusal(BODY, query, pipeline="outliers")


def test_a_config_sets_them_by_column(tmp_path):
    config = tmp_path / "c.toml"
    config.write_text(
        '[pipelines.p]\nmin_change = { y = 2 }\nonly = "events"\ncolumns = "reason"\n'
        'model = { kind = "anomaly", threshold = { X = 3 }, direction = { y = "up" } }'
    )
    call = plan(BODY, pipeline="p", config=config).layout.recipe.call
    assert call.sensitivities == (Sensitivity(3, 0, 0), Sensitivity(1.5, 1, 2))
    assert required_columns(load_config(config).pipeline("p")) == ("X", "y")
    assert "no column 'X'" in refusal(series({"y": [1, 2]}), pipeline="p", config=config)
    with pytest.raises(InvalidInputError, match="greater than or equal to 0"):
        parse_options({"threshold": {"x": -1}})


def test_outliers_takes_thresholds_by_column(device):
    values = [0.0, 0, 0, None, 0, 1]  # the last scores 2.04
    table = pa.table({"timestamp": START_S + 60 * np.arange(6), "x": values, "y": values, "z": values})
    result = transform(table, "outliers", threshold={"x": 0.1, "y": 3}, id_column="", device=device).to_pydict()
    assert [np.flatnonzero(result[f"{name}_anomaly"]).tolist() for name in "xyz"] == [[0, 1, 2, 4, 5], [], [5]]


def test_a_clock_change_shifts_the_season_only_within_the_series():
    def shifts(last_hour):
        times = [CLOCKS_GO_FORWARD_S + 3600 * hour for hour in range(-10, last_hour + 1)]
        job = job_of("tz=Europe/Berlin&step=1h", series([0] * len(times), times))
        return job.sections(slice(0, 1))[1].tolist()

    assert (shifts(5), shifts(-1)) == ([10, 1], [])


def test_a_single_series_has_its_season_or_is_planned_in_full():
    def planned(first_s):
        times = ",".join(str(first_s + 3600 * hour) for hour in range(4))
        query = job_of("tz=Europe/Berlin&step=1h").query
        body = f'{{"timestamps":[{times}],"values":[1,2,3,4]}}'.encode()
        return plan_single_series(read_single_series(body, query.options), query, LIMITS)

    assert np.frombuffer(planned(START_S).batch[0], SERIES)["season"] == 24
    assert planned(CLOCKS_GO_FORWARD_S - 7200) is None


def test_each_pipeline_lists_only_what_it_takes():
    anomaly, outliers = (describe(load_config().pipeline(name))["options"] for name in ("anomaly", "outliers"))
    assert (anomaly["only"]["enum"], outliers["only"]["enum"]) == (["anomalies", "events"], ["anomalies"])
    assert anomaly.keys() - outliers.keys() == {"direction", "min_change", "silence", "explain", "season"}
    assert (anomaly["threshold"]["type"], anomaly["threshold"]["minimum"]) == ("number", 0)
