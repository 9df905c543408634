"""Reloads of a real service: under load, when they fail, and from each source."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from loadtest.support.service import wait_until
from tests.support.calls import START_S, series
from tests.support.versioned_service import CONFIG, TABLE, VersionedService, factor_and_version

SMALL = json.dumps(series([1]))
LARGE = json.dumps({"series": [series([1] * 400, id=str(number)) for number in range(40)]})  # in shared memory
JSON = {"Content-Type": "application/json"}
HANGS = "import ctypes; ctypes.PyDLL(None).sleep(600)"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, device):
    with VersionedService(tmp_path_factory.mktemp("reload"), device=device, max_batch_size=16) as service:
        yield service
        assert service.metrics()("worker_restarts_total") == 0


@pytest.fixture
def service(shared):
    """Its files are mended after each test, which may leave any factor served."""
    yield shared
    shared.write("c.toml", CONFIG)
    shared.write_factor(2)


def sender(body):
    return lambda client: factor_and_version(client.post("/v1/pipelines/scaled", content=body, headers=JSON))


def wait_for_one_worker(service):
    wait_until(lambda: len(service.children("evenstep.worker")) == 1)
    wait_until(lambda: len(list((service.folder / "tmp").rglob("scaled.py"))) == 1)


def test_under_load_no_request_fails_and_each_names_its_one_version(service, device):
    served = [service.served()]
    requests = service.metrics()("requests_total", pipeline="scaled")
    with service.under_load(sender(SMALL), sender(SMALL), sender(LARGE)) as outcomes:
        for factor in (3, 4, 5):
            service.write_factor(factor)
            reply = service.reload()
            (changed,) = [each for each in reply.json()["pipelines"] if each["changed"]]
            served.append((factor, changed["version"]))
            assert {service.served() for _ in range(6)} == {served[-1]}
            wait_until(lambda: served[-1] in outcomes)
    assert set(outcomes) == set(served)
    assert len({version for _, version in served}) == 4

    wait_for_one_worker(service)
    version = served[-1][1]
    metrics = service.metrics()
    assert metrics("requests_total", pipeline="scaled") >= requests + len(outcomes)
    assert metrics("pipeline_info", pipeline="scaled", version=version) == metrics("pipeline_info", pipeline="scaled")
    assert service.versions()["scaled"] == service.logged("pipeline versions")[-1]["versions"]["scaled"] == version
    assert service.client.get("/v1/info").json()["device"] == device
    refused = service.client.post("/v1/pipelines/scaled", json=series(["hot"]))
    assert refused.headers["x-model-version"] == wait_until(lambda: service.logged("request"))[-1]["version"] == version


def test_a_request_that_has_begun_ends_on_the_version_that_it_began_with(service):
    factor, version = service.served()
    head = f"POST /v1/pipelines/scaled HTTP/1.1\r\nHost: test\r\nContent-Length: {len(SMALL)}\r\n"
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        connection.sendall(f"{head}Content-Type: application/json\r\nExpect: 100-continue\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 100")
        service.write_factor(factor + 1)
        assert service.reload().status_code == 200
        assert (service.served()[0], len(service.children("evenstep.worker"))) == (factor + 1, 2)
        connection.sendall(SMALL.encode())
        reply = b""
        while not reply.endswith(b"}"):
            reply += connection.recv(4096)
    headers, _, body = reply.decode().partition("\r\n\r\n")
    assert f"x-model-version: {version}" in headers
    assert json.loads(body)["series"][0]["columns"]["y"] == [factor]
    wait_for_one_worker(service)


@pytest.mark.parametrize(
    ("name", "text", "mentions"),
    [
        ("c.toml", "[pipelines", ["not valid TOML"]),
        ("c.toml", CONFIG.replace("window", "widow"), ["pipelines.scaled.model"]),
        ("c.toml", CONFIG + "[server]\nprot = 1", ["server.prot"]),
        ("c.toml", CONFIG + "[streams.s]\npipeline = 'gone'\nstep = '1min'", ["streams.s", "gone"]),
        ("scaled.py", "raise KeyError('no weights')", ["pipelines.scaled", "no weights"]),
        ("scaled.py", "def predict(windows): return windows", ["pipelines.scaled", "shape"]),
        ("scaled.py", "import sys; sys.exit(0)", ["pipelines.scaled", "status 0"]),
        ("scaled.py", "import os; os.kill(os.getpid(), 9)", ["pipelines.scaled", "SIGKILL"]),
    ],
)
def test_a_broken_config_or_model_leaves_the_old_one_serving(service, name, text, mentions):
    served = service.served()
    failures = service.metrics()("reloads_total", outcome="failure")
    service.write(name, text)
    with service.under_load(sender(SMALL)) as outcomes:
        problem = service.reload().json()
    assert (problem["status"], problem["code"]) == (422, "reload_failed")
    assert [word for word in mentions if word not in problem["detail"]] == []
    assert {*outcomes, service.served()} == {served}
    metrics = service.metrics()
    assert (metrics("reloads_total", outcome="failure"), metrics("last_reload_successful")) == (failures + 1, 0)
    assert service.logged("the reload failed; the old pipelines go on serving")[-1]["cause"] == problem["detail"]
    wait_for_one_worker(service)


def test_a_model_that_hangs_is_ended(tmp_path):
    with VersionedService(tmp_path, reload_timeout_ms=1500, timeout_ms=1000) as service:
        service.write("scaled.py", HANGS)
        problem = service.reload().json()
        assert (problem["code"], "--reload-timeout-ms" in problem["detail"]) == ("reload_failed", True)
        assert (service.served()[0], len(service.children("evenstep.worker"))) == (2, 1)


def test_a_load_that_hangs_gives_way_to_mended_files(service):
    hanging = service.folder / "hanging"
    service.write("scaled.py", f"open({str(hanging)!r}, 'w').close()\n{HANGS}")
    with ThreadPoolExecutor() as threads:
        first = threads.submit(service.reload)
        wait_until(hanging.exists)
        service.write_factor(11)
        assert service.reload().json() == first.result().json()
    assert service.served()[0] == 11


def test_sighup_adds_and_removes_pipelines_and_names_the_keys_that_need_a_restart(service):
    reloads = len(service.logged("reloaded"))
    service.write("c.toml", TABLE.format(name="added") + "[server]\nmax-wait-ms = 7")
    service.write_factor(7, "added")
    for process in (service.process, *service.children()):  # as `pkill -HUP` would
        process.send_signal(signal.SIGHUP)
    wait_until(lambda: len(service.logged("reloaded")) > reloads, 240)
    assert service.logged("reloaded")[-1].items() >= {"changed": ["added"], "removed": ["scaled"]}.items()
    assert service.logged("only a restart applies changes to [server]")[-1]["keys"] == ["max_wait_ms"]
    assert service.served("added")[0] == 7
    assert service.client.post("/v1/pipelines/scaled", json=series([1])).status_code == 404
    assert "/v1/pipelines/added" in service.client.get("/openapi.json").json()["paths"]
    wait_until(lambda: 'pipeline="scaled"' not in service.client.get("/metrics").text)
    assert service.metrics()("requests_total", pipeline="added") == 1

    service.write("c.toml", CONFIG + "[server]\nmax_wait_ms = 7")
    assert service.reload().json().items() >= {"removed": ["added"], "needs_restart": ["max_wait_ms"]}.items()


def test_tritons_client_lists_loads_and_describes_models(service):
    before = service.served()
    service.write("c.toml", CONFIG + TABLE.format(name="added"))
    service.write_factor(99)
    service.write_factor(7, "added")
    inputs = [triton.InferInput("timestamps", [1], "INT64"), triton.InferInput("values", [1], "FP64")]
    inputs = [inputs[0].set_data_from_numpy(np.array([START_S])), inputs[1].set_data_from_numpy(np.array([1.0]))]
    with triton.InferenceServerClient(f"127.0.0.1:{service.port}", network_timeout=240) as client:
        client.load_model("added")
        assert service.served() == before
        version = service.versions()["added"]
        assert {"name": "added", "version": version, "state": "READY"} in client.get_model_repository_index()

        config = client.get_model_config("added", version)
        assert {"name": "y", "data_type": "TYPE_FP64", "dims": [-1]} in config["output"]
        assert config["parameters"]["version"] == {"string_value": version}
        assert client.get_model_metadata("added")["parameters"]["version"] == version
        result = client.infer("added", inputs, version)
        assert (result.as_numpy("y").tolist(), result.get_response()["parameters"]["version"]) == ([7], version)
        assert [client.is_model_ready("added", each) for each in ("1", version, before[1])] == [True, True, False]

        refused = {
            "404": [lambda: client.infer("added", inputs, before[1]), lambda: client.load_model("nothing")],
            "422": [lambda: client.load_model("added", config="{}"), lambda: client.unload_model("added")],
        }
        for status, calls in refused.items():
            for call in calls:
                with pytest.raises(InferenceServerException) as caught:
                    call()
                assert caught.value.status() == status


def test_a_restarted_worker_serves_what_was_being_served(tmp_path):
    with VersionedService(tmp_path) as service:
        for restarts, factor in enumerate((2, 3), 1):
            served = service.served()
            assert served[0] == factor
            service.write_factor(factor + 1)
            wait_for_one_worker(service)
            service.children("evenstep.worker")[0].kill()
            wait_until(lambda restarts=restarts: service.metrics()("worker_restarts_total") == restarts)
            wait_until(lambda: service.client.post("/v1/pipelines/scaled", json=series([1])).status_code == 200, 240)
            assert factor_and_version(service.client.post("/v1/pipelines/scaled", json=series([1]))) == served
            assert service.reload().status_code == 200

        served = service.served()
        service.write_factor(9)
        for front_end in service.children("evenstep.frontend"):
            front_end.kill()
        wait_until(lambda: service.logged("replacing a child")[-2]["child"] == "front_end")
        wait_until(lambda: httpx.post(f"{service.url}/v1/pipelines/scaled", json=series([1]), timeout=240).is_success)
        assert service.versions()["scaled"] == served[1]
    assert list((tmp_path / "tmp").glob("evenstep-*")) == []


def test_watch_reloads_each_change_once(tmp_path):
    with VersionedService(tmp_path, watch=True) as service:
        service.write("c.toml", "broken")
        wait_until(lambda: service.metrics()("last_reload_successful") == 0)
        service.write_factor(3)
        service.write("c.toml", CONFIG)
        wait_until(lambda: service.metrics()("last_reload_successful") == 1, 240)
        assert service.served()[0] == 3
        assert [line["trigger"] for line in service.logged("reloading")] == ["watch", "watch"]


def test_reloading_needs_an_admin_key_and_a_known_origin_and_with_no_change_starts_nothing(tmp_path):
    keys = {"EVENSTEP_API_KEYS": "user", "EVENSTEP_ADMIN_KEYS": "admin"}
    with VersionedService(tmp_path, keys, config="") as service:
        (worker,) = service.children("evenstep.worker")
        user, admin = ({"Authorization": f"Bearer {key}"} for key in ("user", "admin"))
        for path in ("/v1/reload", "/v2/repository/models/preprocess/load"):
            tried = {}, user, admin | {"Origin": "https://elsewhere.example"}, admin
            assert [service.client.post(path, headers=each).status_code for each in tried] == [401, 403, 403, 200]
        assert service.client.post("/v2/repository/index", headers=user).status_code == 200
        assert service.children("evenstep.worker") == [worker]


def test_stopping_during_a_reload_answers_it_and_leaves_no_process(tmp_path):
    with VersionedService(tmp_path) as service, ThreadPoolExecutor() as threads:
        service.write("scaled.py", HANGS)
        reply = threads.submit(service.reload)
        wait_until(lambda: len(service.children("evenstep.worker")) == 2)
        children = service.children()
        service.process.terminate()
        assert (reply.result().json()["code"], service.process.wait(60)) == ("draining", 0)
        assert [child for child in children if child.is_running()] == []


def test_watch_follows_a_config_maps_links_to_a_retrained_model(tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    table = (
        TABLE.format(name="scaled")
        .replace('"python"', '"lightgbm"')
        .replace('entry = "scaled:predict"', 'path = "m.txt"')
    )

    def publish(target):
        """As the kubelet does: each file is a link through `..data`, which is swapped."""
        (folder := tmp_path / f"..{target}").mkdir()
        rows = lightgbm.Dataset(np.arange(50.0).reshape(-1, 1), np.full(50, target))
        lightgbm.train({"verbose": -1, "num_threads": 1}, rows, 1).save_model(folder / "m.txt")
        (tmp_path / "..new").symlink_to(folder.name)
        (tmp_path / "..new").rename(tmp_path / "..data")

    publish(4)
    (tmp_path / "m.txt").symlink_to("..data/m.txt")
    with VersionedService(tmp_path, config=table, watch=True) as service:
        first = service.served()
        publish(6)
        wait_until(lambda: service.logged("reloaded"), 240)
        second = service.served()
        assert (first[0], second[0], first[1] == second[1]) == (4, 6, False)

        (tmp_path / "m.txt").write_text("tree\n")
        cause = wait_until(lambda: service.logged("the reload failed; the old pipelines go on serving"), 240)[0][
            "cause"
        ]
        assert ("pipelines.scaled" in cause, "evenstep-models" in cause, service.served()) == (True, False, second)
