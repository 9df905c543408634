"""Refusals on every route: how they are logged, and those for lack of a resource."""

import contextlib
import errno
import logging
import resource
import socket
import sys
from logging.handlers import BufferingHandler

import pytest

from loadtest.support.service import Service, wait_until
from tests.http.hosting import on_a_host
from tests.support.calls import series

PATH = "/v1/pipelines/preprocess"


@contextlib.contextmanager
def logged_by_default():
    logger = logging.getLogger("evenstep")
    handler = BufferingHandler(1000)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@on_a_host(api_keys="k")
async def test_every_refusal_but_shedding_is_logged_with_its_code(host):
    key = {"Authorization": "Bearer k"}
    with logged_by_default() as records:
        unlogged = [await host.client.get(path) for path in ("/healthz", "/readyz")]
        replies = [
            await host.client.get("/v1/info"),
            await host.client.get("/private", headers=key),
            await host.client.get("/v2/models/private", headers=key),
            await host.client.post("/v1/pipelines/private", headers=key),
            await host.client.put("/healthz"),
            await host.client.get("/healthz", headers={"X-Long": "x" * 70_000}),
        ]
    assert [reply.status_code for reply in unlogged] == [200, 503]
    assert [(record.request_id, record.status, record.code) for record in records] == [
        (reply.headers["x-request-id"], reply.status_code, reply.json()["code"]) for reply in replies
    ]
    assert "private" not in str([vars(record) for record in records])


@on_a_host()
async def test_a_lack_of_any_resource_is_503(host):
    no_descriptors = OSError(errno.EMFILE, "Too many open files")
    wrapped = ValueError("could not load")
    wrapped.__cause__ = no_descriptors
    cases = [
        (no_descriptors, 503, "unavailable"),
        (wrapped, 503, "unavailable"),
        (ExceptionGroup("tasks", [no_descriptors]), 503, "unavailable"),
        (ImportError("a.so: cannot open shared object file: Too many open files"), 503, "unavailable"),
        (RuntimeError("can't start new thread"), 503, "unavailable"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), 503, "out_of_memory"),
        (MemoryError(), 503, "out_of_memory"),
        (OSError(errno.EBADF, "Bad file descriptor"), 500, "internal_error"),
        (RuntimeError("a fault"), 500, "internal_error"),
    ]

    @host.app.get("/fail/{number}")
    async def fail(number: int):
        raise cases[number][0]

    for number, (_, status, code) in enumerate(cases):
        reply = await host.client.get(f"/fail/{number}")
        assert (reply.status_code, reply.json()["code"], "retry-after" in reply.headers) == (
            status,
            code,
            status == 503,
        )


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limit")
def test_a_front_end_with_no_descriptors_left_refuses_and_recovers():
    def call_each_route():
        table = {"content": "time,value\n2026-01-01,1\n2026-01-02,2\n", "headers": {"Content-Type": "text/csv"}}
        return [
            service.client.post(PATH, json=series([1] * 30_000)),
            service.client.post(PATH, json=series([1, 2])),
            service.client.post(f"{PATH}?tz=Europe/Oslo&step=1d", **table),
            *map(service.client.get, ("/docs", "/metrics", "/openapi.json", "/v1/info", "/v2/models/outliers")),
        ]

    with Service(device="cpu", front_ends=1) as service, contextlib.ExitStack() as connections:
        (front_end,) = service.children("evenstep.frontend")
        limit = front_end.num_fds() + 5
        front_end.rlimit(resource.RLIMIT_NOFILE, (limit, limit))
        for _ in range(20):
            last = connections.enter_context(socket.create_connection(("127.0.0.1", service.port), timeout=60))
        assert last.recv(1) == b""

        replies = call_each_route()
        assert [reply.status_code for reply in replies[:2]] == [503, 200]
        assert {reply.json()["code"] for reply in replies if reply.status_code != 200} == {"unavailable"}

        connections.close()
        wait_until(lambda: front_end.num_fds() <= limit - 5)
        assert {reply.status_code for reply in call_each_route()} == {200}
        assert service.client.get("/healthz", headers={"Connection": "close"}).status_code == 200
        assert service.client.post(PATH, json=series([1, 2])).status_code == 200
        assert [line for line in service.log() if line["level"] == "error"] == []
        assert {line["resource"] for line in service.log() if "resource" in line} == {"file descriptors"}
