import socket

import numpy as np
import pytest

from loadtest.support.raw_client import post_bytes
from loadtest.support.traffic import UNANSWERED, UNSENT, Load, Traffic
from tests.loadtest.mock_service import MockService

POOL = [post_bytes("/", {}, b"%d" % number) for number in range(3)]


def echo(handler, body):
    handler.answer(b"echo " + body)


def outcomes_of(behave, processes=1, **load):
    with MockService(behave) as service, Traffic(Load(service.server_port, POOL, 1, **load), processes) as traffic:
        return traffic.outcomes(), [body for _, body in service.seen]


def test_arrivals_are_poisson_whatever_the_server_does():
    outcomes, seen = outcomes_of(lambda h, _: h.server.closing.wait(), 2, connections=4, rate=2000, reply_timeout_s=0.1)

    gaps = np.diff(np.sort(outcomes.finished_s - outcomes.latency_s))
    assert len(outcomes.status) == 2000
    assert gaps.std() == pytest.approx(gaps.mean(), rel=0.1)
    assert outcomes.counts() == {UNANSWERED: 4, UNSENT: len(outcomes.status) - 4}
    assert len(seen) <= 4


def test_latency_includes_the_wait_for_a_connection():
    def slow(handler, body):
        handler.server.closing.wait(0.3)
        echo(handler, body)

    outcomes, _ = outcomes_of(slow, connections=1, rate=200)

    answered = outcomes.status == 200
    all_due_s = outcomes.finished_s - outcomes.latency_s
    due_s = all_due_s[answered]
    assert due_s.tolist() == sorted(all_due_s)[: len(due_s)]
    assert len(due_s) > 0
    assert (outcomes.latency_s[answered] >= 0.3 * np.arange(1, len(due_s) + 1) - due_s).all()
    assert outcomes.starved > 100


def test_a_closed_loop_sends_the_pool_in_turn_and_keeps_samples():
    outcomes, seen = outcomes_of(echo, connections=1, samples=5)

    assert outcomes.counts() == {200: len(seen)}
    assert (np.diff([int(body) for body in seen]) % 3 == 1).all()
    assert 1 <= len(outcomes.samples) <= 5
    assert all(reply.startswith(b"HTTP/1.1 200") and reply.endswith(b"echo %d" % n) for n, reply in outcomes.samples)


@pytest.mark.parametrize(
    ("behave", "status"),
    [
        (lambda handler, _: handler.answer(b"", 503, Connection="close"), 503),
        (lambda handler, _: setattr(handler, "close_connection", True), UNANSWERED),
        (lambda handler, _: handler.wfile.write(b"not HTTP\r\n\r\n"), UNANSWERED),
    ],
)
def test_a_connection_that_ends_is_counted_and_replaced(behave, status):
    outcomes, seen = outcomes_of(behave, connections=1)

    assert outcomes.counts() == {status: len(seen)}
    assert len(seen) > 1


def test_a_refused_connection_is_raised_before_any_load():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError):
            Traffic(Load(bound.getsockname()[1], POOL, 1, 1))
