import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import orjson
import psutil
import pytest

from loadtest.peers import batched
from loadtest.peers.agreement import replies_from, requests_for, require_same_replies
from loadtest.peers.running import PEERS, running
from loadtest.peers.setup import Tuning
from loadtest.peers.with_pandas import with_pandas
from loadtest.support.service import Service
from loadtest.support.workload import reference_workload

MODEL = os.environ.get("EVENSTEP_TEST_BOLT", "amazon/chronos-bolt-tiny")


@pytest.fixture(scope="module")
def outliers(service):
    return replies_from(service.port, requests_for("outliers"))


@pytest.fixture(scope="module")
def forecasts():
    pytest.importorskip("chronos")
    with Service(device="cpu", model=MODEL) as service:
        return replies_from(service.port, requests_for("forecast"))


@pytest.mark.parametrize("peer", PEERS)
def test_a_peer_agrees_on_outliers_and_listens_only_on_loopback(peer, outliers):
    pytest.importorskip(PEERS[peer])
    with running(peer, "outliers", None, "cpu", Tuning(batch=8, wait_ms=20)) as port:
        require_same_replies(replies_from(port, requests_for("outliers")), outliers, neural=False)
        (parent,) = (each for each in psutil.Process().children() if f"loadtest.peers.on_{peer}" in each.cmdline())
        sockets = [each for process in [parent, *parent.children(recursive=True)] for each in process.net_connections()]
        assert {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN} == {("127.0.0.1", port)}


@pytest.mark.parametrize(("peer", "front_ends"), [("mosec", 1), ("litserve", 0), ("fastapi", 0)])
def test_a_peer_agrees_on_a_forecast(peer, front_ends, request):
    pytest.importorskip(PEERS[peer])
    expected = request.getfixturevalue("forecasts")
    with running(peer, "forecast", MODEL, "cpu", Tuning(1, 8, 20, front_ends)) as port:
        require_same_replies(replies_from(port, requests_for("forecast")), expected, neural=True)


def test_the_batched_code_takes_any_order_offset_and_date(service):
    times = ["2026-03-01T00:02:30Z", "2026-03-01T00:58:10+01:00", "2026-02-28T23:58:40.5Z"]
    series = [
        {"id": "a", "timestamps": times, "values": [1, 5, 2.5]},
        {"id": "b", "timestamps": ["1969-12-31T23:59:59Z"], "values": [7]},
    ]
    bodies = [json.dumps({"series": [each]}).encode() for each in series]
    send = {"params": {"step": "1min"}, "headers": {"content-type": "application/json"}}
    expected = [service.client.post("/v1/pipelines/outliers", content=body, **send).json() for body in bodies]
    require_same_replies(list(map(orjson.loads, batched.outliers(bodies))), expected, neural=False)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda series: series["timestamps"].reverse(),
        lambda series: series["columns"].pop("value_anomaly"),
        lambda series: series["columns"]["value_imputed"].reverse(),
        lambda series: series["columns"]["value"].append(series["columns"]["value"].pop() + 1e-6),
    ],
)
def test_a_reply_that_differs_is_caught(outliers, spoil):
    spoiled = copy.deepcopy(outliers)
    spoil(spoiled[-1]["series"][-1])
    with pytest.raises(AssertionError):
        require_same_replies(spoiled, outliers, neural=False)


def test_the_comparison_prints_and_saves_its_figures(tmp_path):
    command = [sys.executable, "-m", "loadtest.side_by_side", "outliers", "--peers", "fastapi:workers=1"]
    flags = ["--seconds", "1", "--connections", "2", "--json", tmp_path / "figures.json"]
    printed = subprocess.check_output([*command, *flags], cwd=Path(__file__).parents[2], text=True)
    ours, theirs = json.loads((tmp_path / "figures.json").read_text())
    assert (ours["server"], theirs["server"]) == ("evenstep", "fastapi")
    assert "Evenstep's peak rate over its" in printed


@pytest.mark.gpu
def test_cudf_agrees_with_pandas():
    cudf = pytest.importorskip("cudf")
    from loadtest.peers.with_cudf import with_cudf
    from loadtest.support.measure import require_equal

    table = reference_workload(30)
    result = with_cudf(cudf.DataFrame.from_arrow(table))
    expected = with_pandas(table.to_pandas())
    require_equal({name: expected[name] for name in expected.columns[2:]}, result)
    assert result["id"].to_arrow().to_pylist() == expected["id"].tolist()
    assert (result["timestamp"].to_numpy() == expected["timestamp"].to_numpy()).all()
