"""`/v2`, through Triton's own client."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.calls import START_S, floats, only, series

triton = pytest.importorskip("tritonclient.http")
TIMES = START_S + 60 * np.array([0, 1, 3])
INFER = "/v2/models/preprocess/infer"


@pytest.fixture(scope="module")
def client(service):
    with triton.InferenceServerClient(f"127.0.0.1:{service.port}") as opened:
        yield opened


def tensors(*, binary=True, **arrays):
    inputs = []
    for name, array in arrays.items():
        array = np.asarray(array)
        datatype = triton.np_to_triton_dtype(array.dtype)
        inputs.append(triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array, binary_data=binary))
    return inputs


def test_health_and_metadata(client):
    assert [client.is_server_live(), client.is_server_ready(), client.is_model_ready("outliers", "1")] == [True] * 3
    assert not client.is_model_ready("nothing")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    described = {each["name"]: each["datatype"] for each in client.get_model_metadata("outliers")["outputs"]}
    answered = client.infer("outliers", tensors(timestamps=TIMES, values=[1.0, 2, 4])).get_response()["outputs"]
    assert described == {each["name"]: each["datatype"] for each in answered}


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("unit", [1, 1000, 10**9])
def test_it_answers_as_the_main_route_does(client, binary, unit):
    expected = only(series([1, None, 4], TIMES.tolist()), "step=1min&features=diff", pipeline="outliers")
    names = ["value", "value_imputed", "value_diff", "value_score", "value_anomaly"]
    result = client.infer(
        "outliers",
        tensors(timestamps=TIMES * unit, values=[1, np.nan, 4], binary=binary),
        outputs=[triton.InferRequestedOutput(name, binary_data=binary) for name in ["timestamps", *names]],
        parameters={"step": "1min", "features": "diff"},
        request_id="r-1",
        priority=2,
        timeout=20_000_000,
    )
    assert result.as_numpy("timestamps").tolist() == [(START_S + 60 * minute) * unit for minute in range(4)]
    for name in names:
        np.testing.assert_allclose(result.as_numpy(name).astype(float), floats(expected[name]), err_msg=name)
    assert (result.get_response()["id"], result.as_numpy("offsets")) == ("r-1", None)


@pytest.mark.parametrize("binary", [True, False])
def test_several_series_and_columns(client, binary):
    values = np.array([[1, 10], [2, 20], [4, 40], [7, 70], [5, 50]], np.float32)
    inputs = tensors(timestamps=[*TIMES, START_S + 120, START_S], values=values, offsets=[0, 3, 5], binary=binary)
    result = client.infer("preprocess", inputs, parameters={"step": "1min", "value_columns": "a,b"})
    assert result.as_numpy("offsets").tolist() == [0, 4, 7]
    assert (result.as_numpy("a").tolist(), result.as_numpy("b")[4:].tolist()) == ([1, 2, 3, 4, 5, 6, 7], [50, 60, 70])


def test_a_skipped_series_keeps_its_place(client):
    inputs = tensors(timestamps=TIMES, values=[1.0, 2, 4], offsets=[0, 1, 1, 3])
    result = client.infer("preprocess", inputs, parameters={"step": "1min", "on_error": "skip"})
    assert result.as_numpy("offsets").tolist() == [0, 1, 1, 4]
    assert [each["id"] for each in json.loads(result.get_response()["parameters"]["errors"])] == ["1"]


def test_a_large_compressed_request(client):
    values = np.arange(600_000.0)
    inputs = tensors(timestamps=START_S + np.arange(len(values)), values=values, offsets=np.arange(0, 600_001, 300))
    result = client.infer("preprocess", inputs, request_compression_algorithm="gzip")
    np.testing.assert_array_equal(result.as_numpy("value"), values)


@pytest.mark.parametrize(
    ("arrays", "parameters", "mention"),
    [
        ({"values": [1.0, 2]}, {}, "[3] and [2]"),
        ({"values": [True, False, True]}, {}, "FP64"),
        ({"timestamps": TIMES + 0.5}, {}, "INT64"),
        ({"timestamps": TIMES * [1, 1, 1000]}, {}, "mixed"),
        ({"values": np.ones((3, 2))}, {}, "value_columns"),
        ({"offsets": [0, 2]}, {}, "from 0 to 3"),
        ({"offsets": [0, 4, 3]}, {}, "from 0 to 3"),
        ({"value": [1.0]}, {}, "'values'"),
        ({}, {"stpe": "1s"}, "'step'"),
        ({}, {"step": "1500ms"}, "finer unit"),
        ({}, {"value_columns": "offsets"}, "rename"),
    ],
)
def test_errors_name_their_cause(client, arrays, parameters, mention):
    with pytest.raises(triton.InferenceServerException) as caught:
        client.infer(
            "preprocess", tensors(**{"timestamps": TIMES, "values": [1.0, 2, 4]} | arrays), parameters=parameters
        )
    assert (caught.value.status(), mention in caught.value.message()) == ("422", True), caught.value


def test_an_unknown_model(client):
    with pytest.raises(triton.InferenceServerException, match="did you mean 'outliers'"):
        client.infer("outlier", tensors(timestamps=TIMES, values=[1.0, 2, 4]))


def test_json_as_kserve_sends_it(service):
    inputs = [
        {"name": "timestamps", "shape": [2], "datatype": "INT64", "data": [0, 120]},
        {"name": "values", "shape": [2, 1], "datatype": "FP64", "data": [[1], [3]], "parameters": None},
    ]
    body = {"id": "k", "model_name": "preprocess", "inputs": inputs, "parameters": {"step": "1min"}}
    outputs = service.client.post("/v2/models/preprocess/versions/1/infer", json=body).json()["outputs"]
    assert {each["name"]: each["data"] for each in outputs} == {
        "timestamps": [0, 60, 120],
        "offsets": [0, 3],
        "value": [1, 2, 3],
        "value_imputed": [False, True, False],
    }


_ANYTHING = st.recursive(
    st.sampled_from([None, True, 0, 1, 3, 24, -1, 24.0, 2**70, 1e400, "", "FP64", "UINT64", "values", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["binary_data_size", "name", "step", "timeout", "priority", "\ud800"]), inner)
    ),
    max_leaves=4,
)


@given(st.integers(0, 3), st.sampled_from(["name", "shape", "datatype", "data", "parameters", "outputs"]), _ANYTHING)
def test_any_damage_gets_a_2xx_or_a_4xx(service, place, key, value):
    inputs = [
        {"name": "timestamps", "shape": [3], "datatype": "INT64", "data": TIMES.tolist()},
        {"name": "values", "shape": [3], "datatype": "FP64", "parameters": {"binary_data_size": 24}},
        {"name": "offsets", "shape": [2], "datatype": "INT64", "data": [0, 3]},
    ]
    document = {"inputs": inputs}
    [*inputs, document][place][key] = value
    header = json.dumps(document).encode()
    length = {"Inference-Header-Content-Length": str(len(header))}
    reply = service.client.post(INFER, content=header + np.ones(3).tobytes(), headers=length)
    assert reply.status_code in (200, 400, 422), reply.text
