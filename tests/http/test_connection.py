"""HTTP as real clients and proxies speak it, byte by byte."""

import contextlib
import http.client
import json
import random
import socket

import pytest

from loadtest.support.service import Service, wait_until
from tests.support.calls import flatten, series

PATH = "/v1/pipelines/preprocess"


@pytest.fixture(scope="module")
def server():
    with Service(device="cpu", front_ends=1, max_body_bytes="4MiB", idle_timeout_ms=3000, timeout_ms=4000) as running:
        yield running


class Wire:
    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send, self.file = self.socket.sendall, self.socket.makefile("rb")

    def makefile(self, _):
        """One buffer for every reply, which none may close."""
        return type("Shared", (), {"close": lambda _: None, "__getattr__": lambda _, name: getattr(self.file, name)})()

    def reply(self, method="POST"):
        response = http.client.HTTPResponse(self, method=method)
        response.begin()
        response.content = response.read()
        return response

    def values(self):
        response = self.reply()
        assert response.status == 200, response.content
        return flatten(json.loads(response.content))["a"]["value"]

    def is_closed(self):
        with contextlib.suppress(ConnectionResetError):
            return self.file.read() == b""
        return True


@pytest.fixture
def wire(server):
    opened = Wire(server)
    with opened.socket, opened.file:
        yield opened


def head(*headers, version="1.1", path=PATH):
    lines = [f"POST {path} HTTP/{version}", "Host: test", "Content-Type: application/json", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def post(values, *headers, **line):
    body = json.dumps(series(values)).encode()
    return head(f"Content-Length: {len(body)}", *headers, **line) + body


def test_a_request_may_arrive_a_byte_at_a_time(wire):
    for byte in post([1, 2]):
        wire.send(bytes([byte]))
    assert wire.values() == [1, 2]


def test_pipelined_requests_of_any_size_are_answered_in_order(wire):
    sent = [[1], list(range(20_000)), [2], [3]]
    wire.send(b"".join(map(post, sent)) + post([4], "Connection: close") + post([5]))
    assert [wire.values() for _ in range(5)] == [*sent, [4]]
    assert wire.is_closed()


def test_a_chunked_body_with_trailers(wire):
    body = json.dumps(series(list(range(20_000)))).encode()
    chunks = [b"%x\r\n%b\r\n" % (len(piece := body[at : at + 999]), piece) for at in range(0, len(body), 999)]
    wire.send(head("Transfer-Encoding: chunked") + b"".join(chunks) + b"0\r\nAccept: text/csv\r\n\r\n" + post([1]))
    assert (wire.values(), wire.values()) == (list(range(20_000)), [1])


def test_a_client_that_asks_is_told_to_continue_or_refused_at_once(wire):
    start, _, body = post([1], "Expect: 100-continue").partition(b"\r\n\r\n")
    wire.send(start + b"\r\n\r\n")
    assert wire.file.read(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
    wire.send(body)
    assert wire.values() == [1]
    wire.send(head("Content-Length: 9999999", "Expect: 100-continue"))
    refusal = wire.reply()
    assert (refusal.status, refusal.headers["connection"], wire.is_closed()) == (413, "close", True)


def test_a_refused_body_is_skipped_and_the_connection_goes_on(wire):
    wire.send(head("Content-Length: 5000000") + b" " * 5_000_000 + post([1]))
    assert (wire.reply().status, wire.values()) == (413, [1])


@pytest.mark.parametrize("count", [1, 20_000])
def test_http_1_0_gets_no_chunks(wire, count):
    wire.send(post([1] * count, version="1.0"))
    response = wire.reply()
    assert (response.chunked, len(flatten(json.loads(response.content))["a"]["value"])) == (False, count)
    assert wire.is_closed()


def test_an_offer_of_http_2_is_declined_and_the_body_kept(wire):
    wire.send(
        post([1, 2], "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk") + post([3])
    )
    assert (wire.values(), wire.values()) == ([1, 2], [3])


def test_head_has_no_body(wire):
    wire.send(b"HEAD /nowhere HTTP/1.1\r\nHost: test\r\n\r\n" + post([1]))
    assert (wire.reply("HEAD").status, wire.values()) == (404, [1])


def test_a_proxy_may_send_the_whole_url(wire):
    wire.send(post([1], path=f"http://localhost{PATH}?step=1min"))
    assert wire.values() == [1]


@pytest.mark.parametrize(
    "garbage",
    [
        b"\x16\x03\x01 not HTTP\r\n\r\n",
        b"CONNECT localhost:1 HTTP/1.1\r\n\r\n",
        head("Content-Length: 1", "Content-Length: 2"),
        head("Content-Length: 1", "Transfer-Encoding: chunked"),
        head("Content-Length: -1"),
        head("Transfer-Encoding: chunked") + b"zz\r\n",
        head("X-Long: " + "x" * 200_000),
    ],
    ids=range(7),
)
def test_what_is_not_http_gets_400_after_the_replies_before_it(wire, garbage):
    wire.send(post([1]) + garbage)
    assert wire.values() == [1]
    refusal = wire.reply()
    assert (refusal.status, json.loads(refusal.content)["status"], wire.is_closed()) == (400, 400, True)


def test_connections_that_say_nothing_or_stop_in_their_headers_are_closed(server, wire):
    silent = Wire(server)
    wire.send(b"POST /v1/pip")
    with silent.socket, silent.file:
        assert (silent.is_closed(), wire.is_closed()) == (True, True)


def test_nothing_is_answered_after_an_upload_that_timed_out(server, wire):
    request = post([1] * 30_000)
    wire.send(request[:1000])
    assert wire.reply().status == 408
    with contextlib.suppress(ConnectionError):
        wire.send(request[1000:] + post([1]))
    assert wire.is_closed()
    assert [line for line in server.log() if line["level"] == "error"] == []


def test_damaged_requests_harm_only_their_own_connection(server):
    chunked = head("Transfer-Encoding: chunked", "Expect: 100-continue") + b"2\r\n{}\r\n0\r\nA: b\r\n\r\n"
    sound = [
        post([1]),
        post([1], "Connection: Upgrade", "Upgrade: h2c"),
        chunked,
        b"GET /v2/models/%ff HTTP/1.0\r\n\r\n",
    ]
    for seed in range(300):
        choose = random.Random(seed)
        stream = bytearray(b"".join(choose.choices(sound, k=3)))
        for at in choose.sample(range(len(stream)), 2):
            stream[at : at + choose.randrange(3)] = choose.choice([b"", b"\r\n", b" ", b":", b"\xff", b"9"])
        wire = Wire(server)
        with wire.socket, wire.file, contextlib.suppress(ConnectionError, TimeoutError):
            wire.send(stream)
            wire.socket.settimeout(0.01)
            assert b"HTTP/1.1 5" not in wire.file.read1()
    assert server.client.post(PATH, json=series([1])).status_code == 200
    assert [line for line in server.log() if line["level"] == "error"] == []


@pytest.mark.parametrize("sent", [[[1]], [list(range(20_000))], [[1], list(range(20_000)), [2]]], ids=range(3))
def test_a_client_that_half_closes_is_answered(wire, sent):
    wire.send(b"".join(map(post, sent)))
    wire.socket.shutdown(socket.SHUT_WR)
    assert [wire.values() for _ in sent] == sent
    assert wire.is_closed()


@pytest.mark.parametrize(("count", "chunked"), [(10, False), (30_000, False), (10, True)])
def test_a_client_that_half_closes_within_a_body_has_left(server, wire, count, chunked):
    left = server.metrics()("requests_total", code="499")
    wire.send(post([1]) + (head("Transfer-Encoding: chunked") + b"1\r\n{" if chunked else post([1] * count)[:-5]))
    wire.socket.shutdown(socket.SHUT_WR)
    assert (wire.values(), wire.is_closed()) == ([1], True)
    wait_until(lambda: server.metrics()("requests_total", code="499") == left + 1, 3)


def test_a_client_that_is_still_sending_its_headers_gets_their_refusal(wire):
    wire.send(head("X-Long: " + "x" * 20_000_000))
    assert (json.loads(wire.reply().content)["code"], wire.is_closed()) == ("headers_too_large", True)


def test_a_request_with_no_host_is_refused_and_ends_the_connection(wire):
    wire.send(post([1]) + post([2] * 30_000).replace(b"Host: test\r\n", b"") + post([3]))
    assert wire.values() == [1]
    assert (json.loads(wire.reply().content)["code"], wire.is_closed()) == ("malformed_request", True)


def test_repeated_accept_lines_are_one_list(wire):
    wire.send(post([1], "Accept: text/csv", "Accept: application/json;q=0.5"))
    assert wire.reply().headers.get_content_type() == "text/csv"
