"""Triton's own client, with each compression that it offers."""

import numpy as np
import pytest

triton = pytest.importorskip("tritonclient.http")


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_a_compressed_request_is_answered(service, algorithm):
    values = np.arange(50.0)
    inputs = [
        triton.InferInput("timestamps", [50], "INT64").set_data_from_numpy(1767225600 + np.arange(50)),
        triton.InferInput("values", [50], "FP64").set_data_from_numpy(values),
    ]
    with triton.InferenceServerClient(f"127.0.0.1:{service.port}") as client:
        result = client.infer("preprocess", inputs, request_compression_algorithm=algorithm)
    np.testing.assert_array_equal(result.as_numpy("value"), values)
