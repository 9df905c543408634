"""The tests send the operation its responses directly, so nothing here waits."""

import time
from email.utils import formatdate

import httpx
import pyarrow as pa
import pytest

from evenstep import AsyncClient, Client
from evenstep.client.remote import Remote, Request
from evenstep.errors import (
    BodyTooLargeError,
    DeadlineError,
    EvenstepError,
    InvalidInputError,
    QueueFullError,
    SetupError,
    UnavailableError,
)

URL = "http://127.0.0.1:1"
CALL = Request("GET", "/", {"Accept": "application/json"})
OK = httpx.Response(200, json=[])
TABLE = pa.table({"time": [0], "x": [1]})


def problem(status, retry_after=None):
    headers = {"content-type": "application/problem+json"} | ({"retry-after": retry_after} if retry_after else {})
    return httpx.Response(status, headers=headers, json={"detail": "why"})


def play(remote, *outcomes):
    """The waits, and the answer or the error's type. Every outcome must be asked for."""
    operation = remote.fetch(CALL)
    waits = []
    left = list(outcomes)
    try:
        step = next(operation)
        while True:
            waits += [] if step is CALL else [step]
            step = operation.send(left.pop(0) if step is CALL else None)
    except (StopIteration, EvenstepError) as end:
        assert not left
        return waits, end.value if isinstance(end, StopIteration) else type(end)


def test_retry_after_is_honoured_in_both_forms(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    date = formatdate(1_000_050, usegmt=True)
    waits, answer = play(Remote(URL, None, 3), problem(429, "3"), problem(503, date), problem(503, "soon"), OK)
    assert answer == b"[]"
    assert 3 <= waits[0] <= 3.75
    assert 50 <= waits[1] <= 62.5
    assert 0.4 <= waits[2] <= 0.5


def test_retries_are_bounded_and_back_off():
    waits, error = play(Remote(URL, None, 12), *[problem(429)] * 13)
    assert (len(waits), error) == (12, QueueFullError)
    assert waits[:7] == sorted(waits[:7])
    assert 8 <= waits[-1] <= 10


@pytest.mark.parametrize(
    ("outcome", "error"),
    [
        (problem(422), InvalidInputError),
        (problem(504), DeadlineError),
        (problem(503, "3600"), UnavailableError),
        (httpx.ConnectError("refused"), UnavailableError),
        (httpx.Response(413, html="<p>too large"), BodyTooLargeError),
        (httpx.Response(200, html="<p>hello"), SetupError),
        (httpx.Response(400, headers={"content-type": "application/problem+json"}, content=b"?"), SetupError),
    ],
)
def test_what_another_try_cannot_mend_fails_at_once(outcome, error):
    assert play(Remote(URL, None, 3), outcome) == ([], error)


def test_a_lost_connection_to_a_known_service_is_retried():
    remote = Remote(URL, None, 3)
    play(remote, OK)
    assert play(remote, httpx.WriteError("reset"), httpx.ConnectError("refused"), OK)[1] == b"[]"
    assert play(remote, httpx.ReadTimeout("")) == ([], UnavailableError)


async def test_both_clients_repeat_a_call_with_its_key():
    seen = []
    transport = httpx.MockTransport(lambda request: seen.append(request.headers["authorization"]) or problem(503))
    settings = {"api_key": "k", "retries": 1, "transport": transport}
    with pytest.raises(UnavailableError, match="why"):
        Client(URL, **settings).run("preprocess", TABLE)
    with pytest.raises(UnavailableError, match="why"):
        await AsyncClient(URL, **settings).run("preprocess", TABLE)
    assert seen == ["Bearer k"] * 4


def test_another_kind_of_service_is_named_without_its_password():
    client = Client("http://me:secret@127.0.0.1:1", transport=httpx.MockTransport(lambda _: OK))
    with pytest.raises(SetupError, match=rf"^{URL} answered, but not as Evenstep does"):
        client.run("preprocess", TABLE)


@pytest.mark.parametrize(
    ("url", "key"), [("localhost:8000", ""), ("http://", ""), ("http://localhost:99999", ""), (URL, "a\nb")]
)
def test_a_bad_url_or_key_is_refused_before_any_call(url, key):
    with pytest.raises(SetupError):
        Client(url, api_key=key)
