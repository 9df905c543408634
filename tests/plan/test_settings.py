import pytest

from evenstep.errors import SetupError
from evenstep.plan.settings import load_settings, warn_of_unknown_variables


def test_origins_are_kept_as_a_browser_writes_them(tmp_path):
    typed = ["HTTPS://App.Example.com:443/", "http://localhost:5173", "http://[::1]:80", "tauri://localhost", "*"]
    expected = ("https://app.example.com", "http://localhost:5173", "http://[::1]", "tauri://localhost", "*")
    (tmp_path / "a.toml").write_text(f"[server]\ncors_origins = {typed}")
    assert load_settings({"config": tmp_path / "a.toml"}, {})[0].cors_origins == expected
    assert load_settings({}, {"EVENSTEP_CORS_ORIGINS": ", ".join(typed)})[0].cors_origins == expected


@pytest.mark.parametrize("text", ["example.com", "https://a.com/app", "https://*.a.com", "null", "https://a\r\nb: c"])
def test_what_no_browser_would_send_is_refused(text):
    with pytest.raises(SetupError, match=r"^--cors-origins: .* an origin such as"):
        load_settings({"cors_origins": text}, {})


@pytest.mark.parametrize(
    ("name", "nearest"),
    [("MAX_WAIT", "MAX_WAIT_MS"), ("APIKEYS", "API_KEYS"), ("port", "PORT"), ("HTTP_PORT", "PORT")],
)
def test_an_unknown_variable_is_named_without_its_value(name, nearest, caplog):
    warn_of_unknown_variables({f"EVENSTEP_{name}": "s3cret"})
    (record,) = caplog.records
    assert (record.variable, record.nearest_setting) == (f"EVENSTEP_{name}", f"EVENSTEP_{nearest}")
    assert "s3cret" not in str(vars(record))


def test_variables_that_others_use_are_not_warned_of(caplog):
    names = ["HOST", "API_KEYS", "API_KEY", "PUBLIC_DATA", "TEST_BOLT", "SERVICE_HOST", "SERVICE_PORT_HTTP"]
    names += ["PORT_8000_TCP", "PORT_8000_TCP_ADDR", "GPU_SERVICE_PORT", "GPU_PORT_8000_TCP_PROTO"]
    environment = {f"EVENSTEP_{name}": "1" for name in names}
    warn_of_unknown_variables(environment | {"EVENSTEP_GPU_PORT": "tcp://192.0.2.1:8000", "MAX_WAIT": "1"})
    assert caplog.records == []


def test_the_model_precision_reaches_the_model_and_its_version():
    exact, fast = (
        load_settings({"model": "a/b"}, variables)[1].pipeline("forecast")
        for variables in ({}, {"EVENSTEP_MODEL_PRECISION": "float16"})
    )
    assert (exact.model.precision, fast.model.precision) == ("float32", "float16")
    assert exact.version != fast.version
    with pytest.raises(SetupError, match=r"^--model-precision: .*'float16'"):
        load_settings({"model": "a/b", "model_precision": "half"}, {})
    with pytest.raises(SetupError, match="applies to --model"):
        load_settings({"model_precision": "float16"}, {})
