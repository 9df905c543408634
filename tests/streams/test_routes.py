"""Streams over HTTP, as their users call them."""

import csv
import io
from urllib.parse import quote

import numpy as np
import pytest

from loadtest.support.service import Service

CONFIG = """
[streams.declared]
pipeline = "preprocess"
step = "1h"
"""
URL = "/v1/streams/plant"
AS_CSV = {"Content-Type": "text/csv", "Accept": "text/csv"}
ADMIN = {"Authorization": "Bearer admin-key"}
START_S = 1_736_157_600


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "evenstep.toml"
    config.write_text(CONFIG)
    keys = {"EVENSTEP_API_KEYS": "plain-key", "EVENSTEP_ADMIN_KEYS": "admin-key"}
    with Service(keys, device="cpu", front_ends=2, config=config, cors_origins="https://known.example") as service:
        service.client.headers["Authorization"] = "Bearer plain-key"
        yield service


@pytest.fixture
def client(running):
    yield running.client
    running.client.delete(URL, headers=ADMIN)


def create(client, query="step=1min"):
    return client.put(f"{URL}?{query}", headers=ADMIN)


def body(series, first=0):
    text = io.StringIO()
    csv.writer(text).writerows(
        [("id", "time", "x")]
        + [(name, START_S + 60 * (first + at), x) for name, values in series.items() for at, x in enumerate(values)]
    )
    return text.getvalue()


def rows(reply):
    assert reply.status_code == 200, reply.text
    return list(csv.DictReader(io.StringIO(reply.text)))


def problem(reply):
    return reply.status_code, reply.json()["code"]


def with_spike():
    values = np.random.default_rng(0).normal(20, 1, 400).round(2)
    values[350] = 60
    return values.tolist()


def test_creating_again_is_harmless_and_other_options_conflict(client):
    assert create(client, "pipeline=anomaly&step=1min").status_code == 201
    assert create(client, "step=60s&forget_after=7d").status_code == 200
    conflict = create(client, "step=5min")
    assert (conflict.status_code, conflict.json()["option"]) == (409, "step")
    described = client.get(URL).json()
    assert [described[key] for key in ("step", "lateness", "silence", "forget_after")] == ["1min", "0s", "10min", "7d"]
    assert [each["name"] for each in client.get("/v1/streams").json()["streams"]] == ["declared", "plant"]
    assert client.delete(URL, headers=ADMIN).status_code == 204
    assert problem(client.post(URL, content=body({"a": [1]}), headers=AS_CSV)) == (404, "unknown_stream")


def test_appends_give_the_rows_of_one_request_and_can_be_retried(client):
    create(client)
    values = with_spike()
    replies = [
        client.post(f"{URL}?explain=true&close=true", content=body({"a": values[at:stop]}, at), headers=AS_CSV)
        for at, stop in [(0, 349), (349, 351), (340, 400)]
    ]
    whole = client.post("/v1/pipelines/anomaly?step=1min&explain=true", content=body({"a": values}), headers=AS_CSV)
    assert [row for reply in replies for row in rows(reply)] == rows(whole)
    assert [replies[2].headers[f"x-{kind}-readings"] for kind in ("late", "repeated")] == ["0", "11"]
    assert rows(client.get(f"{URL}/pipelines/anomaly?explain=true", headers=AS_CSV)) == rows(whole)


def test_events_and_scores(client):
    create(client)
    sent = body({"a": with_spike()[:351], "b": with_spike()[:300]})
    (flagged,) = rows(client.post(f"{URL}?only=anomalies&close=true&columns=x", content=sent, headers=AS_CSV))
    assert flagged == {"id": "a", "timestamp": "2025-01-06T15:50:00Z", "x": "60"}
    (event,) = rows(client.get(f"{URL}/events?open=true", headers=AS_CSV))
    assert [event[key] for key in ("id", "timestamp", "end", "reason")] == ["a", flagged["timestamp"], "", "spike"]
    assert rows(client.get(f"{URL}/events?id=b", headers=AS_CSV)) == []
    flags = [line for line in client.get(f"{URL}/metrics").text.splitlines() if line.startswith("evenstep_series_anom")]
    assert [('id="a"' in line, float(line.split()[-1])) for line in flags] == [(True, 1), (False, 0)]

    client.post(URL, content=body({"a": with_spike()[351:]}, 351), headers=AS_CSV)
    assert rows(client.get(f"{URL}/events?open=true", headers=AS_CSV)) == []
    assert rows(client.get(f"{URL}/events", headers=AS_CSV))[0]["end"] == "2025-01-06T15:51:00Z"
    assert rows(client.get(f"{URL}/events?since=now-1h", headers=AS_CSV)) == []


def test_a_limit_keeps_the_events_that_started_last(client):
    assert create(client, "step=1min&tz=Asia/Tokyo").json()["tz"] == "Asia/Tokyo"
    for name, first in {"a": 20, "b": 0, "c": 10}.items():
        client.post(URL, content=body({name: with_spike()}, first), headers=AS_CSV)
    assert [event["id"] for event in rows(client.get(f"{URL}/events?limit=2", headers=AS_CSV))] == ["a", "c"]
    assert client.get(f"{URL}/events?limit=0").json()["option"] == "limit"


def test_a_forecast_with_nothing_to_send(client):
    create(client, "pipeline=preprocess&step=1min")
    series = {"a,b": with_spike()[:100], "c": [1, 2, 3]}
    client.post(URL, content=body(series), headers=AS_CSV)
    kept = client.get(f"{URL}/pipelines/forecast", params={"horizon": 5, "id": "a,b"}, headers=AS_CSV)
    sent = client.post("/v1/pipelines/forecast?horizon=5", content=body({"a,b": series["a,b"]}), headers=AS_CSV)
    assert rows(kept) == rows(sent)
    assert problem(client.get(f"{URL}/pipelines/forecast?id=d")) == (404, "unknown_series")


def test_series_are_paged_searched_and_deleted(client):
    create(client)
    client.post(URL, content=body({name: [1] for name in ("Pump 2", "fan", "pump 1", "pump/3")}), headers=AS_CSV)

    def page(**parameters):
        listed = client.get(f"{URL}/series", params=parameters).json()
        return [each["id"] for each in listed["series"]], listed["total"], listed["next"]

    assert page(search="PUMP", limit=2) == (["Pump 2", "pump 1"], 3, "pump 1")
    assert page(search="PUMP", limit=2, after="pump 1") == (["pump/3"], 3, None)
    assert problem(client.delete(f"{URL}?ids=fan", headers=ADMIN)) == (422, "unknown_option")
    assert client.delete(URL, params={"id": ["fan", "pump/3"]}, headers=ADMIN).status_code == 204
    assert page()[0] == ["Pump 2", "pump 1"]


def test_a_refused_series_is_reported_beside_the_others_rows(client):
    create(client, "pipeline=preprocess&step=1min")
    sent = f"id,time,x\ngood,{START_S},1\nahead,4000000000,1\n"
    reply = client.post(f"{URL}?close=true", content=sent, headers={"Content-Type": "text/csv"})
    assert (reply.status_code, reply.headers["x-skipped-series"]) == (200, "1")
    assert [(each["id"], each["code"]) for each in reply.json()["errors"]] == [("ahead", "future_time")]
    assert problem(client.post(f"{URL}?on_error=fail", content=sent, headers=AS_CSV)) == (422, "future_time")
    assert problem(client.post(f"{URL}?step=5min", content=sent, headers=AS_CSV)) == (422, "fixed_option")


@pytest.mark.parametrize(
    ("header", "row", "id_column", "name"),
    [("site,kind", "north,heat", "site,kind", "north/heat"), ("sensor", "17", "sensor", "17"), ("depth", "2", "", "0")],
)
def test_an_id_that_other_rows_could_change_must_be_named(client, header, row, id_column, name):
    create(client, "pipeline=preprocess&step=1min")
    sent = f"{header},time,x\n{row},{START_S},1\n"
    refusal = client.post(URL, content=sent, headers=AS_CSV)
    assert (*problem(refusal), refusal.json()["option"]) == (422, "ambiguous_column", "id_column")
    (stored,) = rows(client.post(f"{URL}?close=true&id_column={id_column}", content=sent, headers=AS_CSV))
    assert stored["id"] == name


def test_a_unit_or_a_remark_beside_the_id_needs_no_option(client):
    create(client, "pipeline=preprocess&step=1min")
    sent = f"machine,unit,comment,time,x\npump,kW,fine,{START_S},1\n"
    assert rows(client.post(f"{URL}?close=true", content=sent, headers=AS_CSV))[0]["id"] == "pump"


@pytest.mark.parametrize("name", ["../x", "..", ".hidden", "a/b", "a\0", "a b", "é", "x" * 65])
def test_a_bad_name_is_refused(client, name):
    reply = client.put(f"/v1/streams/{quote(name, safe='').replace('.', '%2E')}?step=1min", headers=ADMIN)
    assert problem(reply) == (422, "invalid_stream_name")


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [("GET", "/api/v1/write", "POST"), ("GET", "/write", "POST"), ("POST", "/events", "GET, HEAD")],
)
def test_a_wrong_method_is_told_the_right_one(client, method, path, allowed):
    reply = client.request(method, f"/v1/streams/declared{path}")
    assert (reply.status_code, reply.headers["allow"]) == (405, allowed)


def test_only_an_admin_key_creates_and_deletes(client):
    assert client.put(f"{URL}?step=1min").status_code == 403
    assert client.put(f"{URL}?step=1min", headers={"Authorization": "Bearer other"}).status_code == 401
    create(client)
    assert client.post(URL, content=body({"a": [1]}), headers=AS_CSV).status_code == 200
    assert client.delete(URL).status_code == client.delete(f"{URL}?id=a").status_code == 403
    for path in ("", "/events", "/metrics", "/series", "/pipelines/preprocess"):
        assert client.get(URL + path, headers={"Authorization": "Bearer other"}).status_code == 401


def test_a_page_of_another_origin_changes_nothing(running, client):
    create(client)
    foreign = ADMIN | {"Origin": "https://other.example", "Content-Type": "text/csv"}
    for method, path in [("PUT", "?step=1min"), ("POST", ""), ("POST", "/write"), ("DELETE", "")]:
        assert problem(client.request(method, URL + path, headers=foreign)) == (403, "foreign_origin")
    for origin in ("https://known.example", running.url):
        assert client.post(URL, content=body({"a": [1]}), headers=foreign | {"Origin": origin}).status_code == 200


def test_a_stream_of_the_config_is_there_and_stays(client):
    assert client.get("/v1/streams/declared").json()["configured"]
    assert problem(client.delete("/v1/streams/declared", headers=ADMIN)) == (409, "stream_configured")
