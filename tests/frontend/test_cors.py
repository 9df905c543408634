import pytest

from loadtest.support.service import Service
from tests.http.hosting import on_a_host
from tests.support.calls import series

ORIGIN = "https://app.example.com"
PATH = "/v1/pipelines/preprocess"
KEY = {"Authorization": "Bearer k"}
PREFLIGHT = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,content-type"}
NOT_OUR_OWN = ("access-control-", "content-", "connection", "date", "transfer-encoding", "vary")


@pytest.fixture(scope="module")
def client():
    origins = f"http://localhost:5173, {ORIGIN}/"
    with Service({"EVENSTEP_API_KEYS": "k"}, device="cpu", front_ends=1, cors_origins=origins) as service:
        yield service.client


@pytest.mark.parametrize("path", [PATH, "/v2/models/preprocess/infer", "/v1/info"])
def test_a_preflight_needs_no_key(client, path):
    reply = client.options(path, headers={"Origin": ORIGIN} | PREFLIGHT)
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (204, ORIGIN)
    assert reply.headers["access-control-allow-headers"] == "authorization,content-type"
    assert "POST" in reply.headers["access-control-allow-methods"]
    assert client.options(path, headers={"Origin": ORIGIN}).status_code == 401
    assert client.get(path, headers={"Origin": ORIGIN} | PREFLIGHT).status_code == 401


def test_a_page_can_read_every_reply_and_its_headers(client):
    headers = {"Origin": ORIGIN} | KEY
    rows = [{"id": "a", "time": time, "value": time, "note": "text"} for time in (0, 60)]
    replies = [
        client.post(f"{PATH}?on_error=skip&id_column=id", json=rows, headers=headers),
        client.post(PATH, json=series([1] * 30_000), headers=headers),
        client.get("/healthz", headers=headers),
        client.post(PATH, json=series(["x"]), headers=headers),
        client.post("/v2/models/none/infer", json={}, headers=headers),
        client.get(PATH, headers=headers),
        client.post(PATH, headers={"Origin": ORIGIN}),
        client.get("/healthz", headers=headers | {"X-Long": "x" * 70_000}),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 422, 404, 405, 401, 400]
    for reply in replies:
        assert (reply.headers["access-control-allow-origin"], reply.headers["vary"]) == (ORIGIN, "Origin")
        exposed = set(reply.headers["access-control-expose-headers"].lower().split(", "))
        assert {name for name in reply.headers if not name.startswith(NOT_OUR_OWN)} <= exposed


@pytest.mark.parametrize("origin", ["http://app.example.com", f"{ORIGIN}.example.org", f"{ORIGIN}:444", "null", "*"])
def test_another_origin_is_allowed_nothing(client, origin):
    headers = {"Origin": origin} | PREFLIGHT
    for reply in (client.options(PATH, headers=headers), client.get("/healthz", headers=headers)):
        assert [name for name in reply.headers if name.startswith("access-control-")] == []
        assert reply.headers["vary"] == "Origin"


@on_a_host(cors_origins="*")
async def test_a_star_allows_every_origin(host):
    reply = await host.client.options(PATH, headers={"Origin": ORIGIN} | PREFLIGHT)
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (204, "*")


@on_a_host()
async def test_no_origin_is_allowed_by_default(host):
    reply = await host.client.options(PATH, headers={"Origin": ORIGIN} | PREFLIGHT)
    assert (reply.status_code, "access-control-allow-origin" in reply.headers) == (405, False)
