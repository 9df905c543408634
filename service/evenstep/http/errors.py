"""Failures of HTTP itself."""

from collections.abc import Mapping


class HttpError(Exception):
    """A request that is refused for how it was sent or routed, with the status and a code for the cause."""

    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.headers = headers or {}


class ClientDisconnectedError(ConnectionError):
    """The connection closed before the response was complete."""
