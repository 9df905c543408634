import math

import pytest

from evenstep.cli.main import main
from evenstep.errors import SetupError
from evenstep.plan.settings import load_settings
from tests.support.calls import START_S, only, refusal, series

CONFIG = """
[server]
max_wait_ms = 7
max_batch_size = 7
port = 7

[pipelines.heat]
step = "1min"
derive = { heat_index = "0.7 * temperature + 0.3 * humidity" }
features = ["zscore"]
model = { kind = "outliers", threshold = 0.9 }

[pipelines.health]
step = "2min"
fill = { errors = "zero" }
agg = { temperature = "max", errors = "sum" }
features = { temperature = ["scale:20:2"], errors = ["log1p", "calendar"] }

[pipelines.sums]
fill = "none"
[pipelines.sums.derive]
ratio = "a / 'b (kW)'"
chained = "-max(ratio, 2 ** -1) + sqrt(abs(a)) % 2"
one = "a ** 0"
"""


@pytest.fixture
def write(tmp_path):
    def written(text):
        (tmp_path / "c.toml").write_text(text)
        return tmp_path / "c.toml"

    return written


def test_a_derived_column_is_a_value_column(write, device):
    body = series({"Temperature": [10, None, 30], "humidity": [40, 50, 60]})
    result = only(body, pipeline="heat", config=write(CONFIG), device=device)
    assert result["heat_index"] == pytest.approx([19, 29, 39])
    assert result["heat_index_zscore"] == pytest.approx([-1, 0, 1])
    assert (result["heat_index_imputed"], result["heat_index_anomaly"]) == ([False, True, False], [True, False, True])


def test_derived_columns_are_null_where_an_input_is_or_the_result_is_not_finite(write, device):
    result = only(
        series({"a": [9, 1, None], "b (kW)": [3, 0, 1]}), pipeline="sums", config=write(CONFIG), device=device
    )
    assert (result["ratio"], result["chained"], result["one"]) == ([3, None, None], [-2, None, None], [1, 1, None])


def test_settings_by_column(write, device):
    body = series({"temperature": [20, 22, 26], "errors": [1, 2, 5]}, [START_S + s for s in (0, 60, 240)])
    result = only(body, pipeline="health", config=write(CONFIG), device=device)
    assert list(result)[2:] == [
        *("temperature", "temperature_imputed", "temperature_scale"),
        *("errors", "errors_imputed", "errors_log1p", "hour", "weekday"),
    ]
    assert (result["temperature_scale"], result["errors"]) == ([1, 2, 3], [3, 0, 5])
    assert result["errors_log1p"] == pytest.approx([math.log(4), 0, math.log(6)])


def test_a_request_may_repeat_but_not_contradict_its_pipeline(write):
    body, request = series({"temperature": [1], "humidity": [2]}), {"pipeline": "heat", "config": write(CONFIG)}
    assert only(body, "step=60s&threshold=0.90&fill=zero", **request)["step"] == "1min"
    assert "'step'" in refusal(body, "step=5min", **request)
    assert "'threshold'" in refusal(body, "threshold=3", **request)
    assert "'humidity'" in refusal(series({"temperature": [1]}), **request)


def test_selection_comes_last(device):
    query = "features=diff&columns=timestamp,VALUE_DIFF&only=anomalies&tail=3&threshold=1"
    result = only(series([9, 1, 1, 1, 1, 1, 9, 1]), query, pipeline="outliers", device=device)
    assert result == {"step": "1min", "timestamps": ["2025-01-06T10:06:00Z"], "value_diff": [8]}


def test_a_sparse_grid_is_refused_over_a_whole_request_too():
    body = {"series": [series([1, 2], [START_S, START_S + 600_000], id=name) for name in "ab"]}
    assert "2025-01-06T10:00:00Z" in refusal(body, "step=1s")


def test_check_accepts_a_good_config(write, capsys):
    assert main(["check", str(write(CONFIG))]) == 0
    assert "heat: ok; needs the columns temperature, humidity" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "mentions"),
    [
        ("[pipeline.a]", ["pipeline:", "'pipelines'"]),
        ("[server]\nport = -1", ["server.port"]),
        ("[server]\nmax_wait = 1", ["server.max_wait", "max_wait_ms"]),
        ("[pipelines.a", ["c.toml", "TOML"]),
        ("[pipelines.'a b']", ["pipelines.a b"]),
        ("[pipelines.a]\nstpe = '1s'", ["pipelines.a.stpe", "'step'"]),
        ("[pipelines.a]\nstep = 60", ["pipelines.a.step"]),
        ("[pipelines.a]\nagg = { x = 'avg' }", ["pipelines.a.agg", "'avg'"]),
        ("[pipelines.a]\nfeatures = ['lag']", ["pipelines.a.features", "lag:N"]),
        ("[pipelines.a]\nstart = 'soon'", ["pipelines.a", "'start'"]),
        ("[pipelines.a]\nthreshold = 2", ["pipelines.a.threshold"]),
        ("[pipelines.a]\nmodel = { kind = 'outlier' }", ["pipelines.a.model.kind", "'outliers'"]),
        ("[pipelines.a]\nmodel = { kind = 'outliers', treshold = 2 }", ["pipelines.a.model.treshold", "'threshold'"]),
        ("[pipelines.a]\nderive = { y = 'y + 1' }", ["pipelines.a", "derive.y"]),
        *(
            (f"[pipelines.a]\nderive = {{ y = '''{text}''' }}", ["pipelines.a.derive.y"])
            for text in (
                "__import__('os').getpid() ",
                "x.real",
                "x[0]",
                "x +",
                "lambda: x",
                "eval(x)",
                "min(x)",
                "2",
                "x < 1",
            )
        ),
    ],
)
def test_check_names_the_key(write, capsys, text, mentions):
    assert main(["check", str(write(text))]) == 1
    message = capsys.readouterr().err
    assert [word for word in mentions if word not in message] == []


def test_a_flag_beats_a_variable_beats_the_config(write):
    environment = {"EVENSTEP_CONFIG": str(write(CONFIG)), "EVENSTEP_PORT": "8", "EVENSTEP_MAX_WAIT_MS": "8"}
    settings, config = load_settings({"port": "9", "vram_limit": "4GiB"}, environment)
    assert (settings.port, settings.max_wait_ms, settings.max_batch_size, settings.vram_limit) == (9, 8, 7, 2**32)
    assert "heat" in config.pipelines


def test_a_bad_setting_is_named_as_it_was_given():
    with pytest.raises(SetupError, match="--max-wait-ms"):
        load_settings({"max_wait_ms": "soon"}, {})
    with pytest.raises(SetupError, match="EVENSTEP_DEVICE"):
        load_settings({}, {"EVENSTEP_DEVICE": "gpu"})
