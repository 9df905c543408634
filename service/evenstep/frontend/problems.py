"""Turning whatever a request raised into its error reply. Every route's errors are written here."""

import asyncio
import logging
from http import HTTPStatus

import orjson

from evenstep.errors import EvenstepError, UnavailableError
from evenstep.http.errors import ClientDisconnectedError, HttpError
from evenstep.http.request import HttpRequest

log = logging.getLogger(__name__)

PROBLEM_TYPE = "application/problem+json"
CLIENT_LEFT = 499
_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


def send_problem(request: HttpRequest, error: BaseException) -> tuple[int, str]:
    """Reply, unless a reply has begun or the client has left. Gives the status and the code."""
    if isinstance(error, asyncio.CancelledError):  # with no cause, it is the server whose drain has run out of time
        error = request.cancel_cause or UnavailableError(
            "the service stopped before this request was done", code="draining"
        )
    if isinstance(error, ClientDisconnectedError):
        return CLIENT_LEFT, "client_left"
    if isinstance(error, MemoryError):
        error = UnavailableError("the front end ran out of memory; retry shortly", code="out_of_memory")
    elif not isinstance(error, EvenstepError | HttpError):
        log.error("request failed", exc_info=error, extra={"request_id": request.id.decode()})
        error = EvenstepError("internal error; the log has it under this reply's X-Request-ID")
    if not request.response_started:
        _respond(request, error)
    return error.status, error.code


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
