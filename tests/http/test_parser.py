"""What the parser makes of a stream, however the stream is cut into reads."""

import random
from itertools import pairwise

import pytest

from evenstep.http.parser import MOST_HEAD_BYTES, RequestParser

PLAIN = b"GET /next HTTP/1.1\r\nHost: a\r\n\r\n"
CHUNKED = b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
BEFORE = {
    "nothing": b"",
    "no body": PLAIN,
    "blank lines in a body": b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n\r\n\r\nx\r\n\r\n",
    "a long body": b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 70000\r\n\r\n" + b"x" * 70_000,
    "chunks": CHUNKED + b"4\r\n\r\n\r\n\r\n11170\r\n" + b"x" * 70_000 + b"\r\n0\r\n\r\n",
    "trailers": CHUNKED + b"0\r\nA: " + b"x" * 40_000 + b"\r\n\r\n",
    "an upgrade": b"POST / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\nx",
}
HEADS = [
    (b"POST /%b HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n", b"u"),
    (b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nA: %b\r\n\r\n", b"v"),
    (b"POST / HTTP/1.1\r\nHost: a\r\nA:%bv\r\nContent-Length: 2\r\n\r\n", b" "),
]


def parsed(stream, cuts=()):
    parser = RequestParser(None)
    for start, stop in pairwise([0, *sorted(cuts), len(stream)]):
        while start < stop:
            buffer = parser.buffer()
            size = min(len(buffer), stop - start)
            buffer[:size] = stream[start : start + size]
            parser.parse(size)
            start += size
    return list(parser.queued)


def codes(requests):
    return [request.parse_error and request.parse_error.code for request in requests]


@pytest.mark.parametrize("before", BEFORE.values(), ids=BEFORE)
@pytest.mark.parametrize("excess", [0, 1])
def test_the_limit_on_a_head_is_exact(before, excess):
    choose = random.Random(0)
    for template, filler in HEADS:
        head = template % (filler * (MOST_HEAD_BYTES + excess - len(template % b"")))
        stream = before + head + b"\r\n" + PLAIN
        near_ends = [at for end in (len(before), len(before + head)) for at in range(max(end - 5, 0), end + 5)]
        ways = [[], near_ends, *([at] for at in near_ends)]
        ways += [choose.sample(near_ends, 4) + choose.sample(range(len(stream)), 3) for _ in range(20)]
        for cuts in ways:
            requests = parsed(stream, cuts)
            assert codes(requests) == [None] * bool(before) + (["headers_too_large"] if excess else [None, None])
            assert excess or (requests[-2].body.take(), requests[-1].path) == (b"\r\n", "/next")


@pytest.mark.parametrize("start", [CHUNKED + b"0\r\nA: ", CHUNKED + b"1;a=", b""], ids=range(3))
def test_trailers_chunk_extensions_and_blank_lines_are_bounded(start):
    assert codes(parsed(start + (b"x" if start else b"\n") * 140_000)) == ["headers_too_large"]


@pytest.mark.parametrize(
    ("rest", "code"),
    [
        (b"1.1\r\n", "malformed_request"),
        (b"1.1\r\nHost: a\r\nhost: a\r\n", "malformed_request"),
        (b"1.1\r\nA: 1\r\nA: 2\r\n", "malformed_request"),
        (b"1.1\r\nA: 1\r\nA: 2\r\nHOST: a\r\n", None),
        (b"1.1\r\nHost:\r\n", None),
        (b"1.0\r\n", None),
        (b"1.0\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n", None),
    ],
)
def test_http_1_1_needs_exactly_one_host(rest, code):
    assert codes(parsed(b"GET / HTTP/" + rest + b"\r\n")) == [code]


def test_accept_lines_are_joined_and_the_last_content_type_counts():
    (request,) = parsed(PLAIN[:-2] + b"Accept: a/b\r\nContent-Type: c/d\r\naccept: e/f\r\nContent-Type: g/h\r\n\r\n")
    assert (request.headers[b"accept"], request.headers[b"content-type"]) == (b"a/b, e/f", b"g/h")


def test_bodies_are_the_same_wherever_the_stream_is_cut():
    chunked = CHUNKED + b"3\r\na\r\n\r\n2\r\n\r\n\r\n0\r\n\r\n"
    stream = chunked + BEFORE["blank lines in a body"] + b"\r\n" + BEFORE["an upgrade"] + PLAIN
    for cuts in [range(len(stream)), *([at] for at in range(len(stream)))]:
        bodies = [request.body.take() for request in parsed(stream, cuts)]
        assert bodies == [b"a\r\n\r\n", b"\r\n\r\nx\r\n\r\n", b"x", b""]
