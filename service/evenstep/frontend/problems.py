"""Turning whatever a request raised into its error reply. Every route's errors are written here."""

import asyncio
import errno
import logging
import os
from functools import lru_cache
from http import HTTPStatus
from time import monotonic

import orjson

from evenstep.errors import EvenstepError, UnavailableError
from evenstep.http.errors import ClientDisconnectedError, HttpError
from evenstep.http.request import HttpRequest

log = logging.getLogger(__name__)

PROBLEM_TYPE = "application/problem+json"
CLIENT_LEFT = 499
_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}
_RESOURCE_BY_ERRNO: dict[int | None, str] = {
    errno.EMFILE: "file descriptors",
    errno.ENFILE: "file descriptors",
    errno.ENOMEM: "memory",
    errno.ENOBUFS: "memory",
}
# Python reports a thread or an extension module that cannot start with no errno.
_RESOURCE_BY_TEXT = {
    "can't start new thread": "threads",
    os.strerror(errno.EMFILE): "file descriptors",
    os.strerror(errno.ENOMEM): "memory",
    "failed to map segment": "memory",
}
_WARN_EVERY_S = 10


def send_problem(request: HttpRequest, error: BaseException) -> tuple[int, str]:
    """Reply, unless a reply has begun or the client has left. Gives the status and the code."""
    if isinstance(error, asyncio.CancelledError):  # with no cause, it is the server whose drain has run out of time
        error = request.cancel_cause or UnavailableError(
            "the service stopped before this request was done", code="draining"
        )
    if isinstance(error, ClientDisconnectedError):
        return CLIENT_LEFT, "client_left"
    if not isinstance(error, EvenstepError | HttpError):
        error = _unexpected(request, error)
    if not request.response_started:
        _respond(request, error)
    return error.status, error.code


def _unexpected(request: HttpRequest, error: BaseException) -> EvenstepError:
    if resource := _exhausted_resource(error):
        _warn_once(resource, monotonic() // _WARN_EVERY_S)
        detail = f"the front end ran out of {resource}; retry shortly"
        return UnavailableError(detail, code="out_of_memory" if resource == "memory" else "unavailable")
    log.error("request failed", exc_info=error, extra={"request_id": request.id.decode()})
    return EvenstepError("internal error; the log has it under this reply's X-Request-ID")


def _exhausted_resource(error: BaseException) -> str | None:
    """What the process has run out of, if that is the cause."""
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, OSError) and error.errno in _RESOURCE_BY_ERRNO:
        return _RESOURCE_BY_ERRNO[error.errno]
    if isinstance(error, RuntimeError | ImportError):
        for text, resource in _RESOURCE_BY_TEXT.items():
            if text in str(error):
                return resource
    cause = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return _exhausted_resource(cause) if cause else None


@lru_cache(maxsize=8)
def _warn_once(resource: str, _period: float) -> None:
    log.warning("refusing requests for lack of a resource", extra={"resource": resource})


def _respond(request: HttpRequest, error: EvenstepError | HttpError) -> None:
    headers = dict(_HEADERS_BY_STATUS.get(error.status, {}))
    if isinstance(error, HttpError):
        headers |= error.headers
        fields = {"detail": str(error), "code": error.code}
    else:
        fields = error.fields()
    if request.path.startswith("/v2"):  # the Open Inference Protocol has a form of its own
        headers["content-type"] = "application/json"
        document: dict[str, object] = {"error": fields.pop("detail"), **fields}
    else:
        headers["content-type"] = PROBLEM_TYPE
        document = {"type": "about:blank", "title": HTTPStatus(error.status).phrase, "status": error.status, **fields}
    lines = "".join(f"{name.lower()}: {value}\r\n" for name, value in headers.items())
    request.respond(error.status, lines.encode(), orjson.dumps(document))
