import subprocess
import sys

import pytest

from loadtest.support.service import Service

CONFIG = """
[parameters]
timeout_ms = 30000

[[operations]]
include-tag = "streams"
parameters = { name = "fuzzed", pipeline = "forecast" }

[[operations]]
include-method = "DELETE"
enabled = false

[[operations]]
include-operation-id = "remote_write"
enabled = false
"""


def test_generated_requests_find_no_500_and_no_undocumented_reply(tmp_path):
    pytest.importorskip("schemathesis")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with Service(device="cpu", front_ends=1) as service:
        # A generated `timeout_ms` of 1 rightly gets 504, which that first check would count as a failure.
        (tmp_path / "schemathesis.toml").write_text(CONFIG)
        service.client.put("/v1/streams/fuzzed?step=1min").raise_for_status()
        options = ["--checks", checks, "--max-examples", "40", "--seed", "0", "--phases", "examples,fuzzing"]
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", *options]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-1000:]
        assert service.metrics()("requests_total", code="200") > 0
        assert service.metrics()("requests_total", code="500") == 0
