"""The service under load, as seen over HTTP."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import httpx

from evenstep.errors import SetupError, quote
from evenstep.frontend.problems import PROBLEM_TYPE
from loadtest.support.raw_client import post_bytes
from loadtest.support.service import Metrics, Service


class Target:
    """The URL, key and HTTP client of the service under load."""

    def __init__(self, url: str) -> None:
        key = os.environ.get("EVENSTEP_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise SetupError("EVENSTEP_API_KEY holds a character that no header can")
        try:
            self.url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise SetupError(f"--url: {error}") from None
        if self.url.userinfo or self.url.query:
            raise SetupError("--url takes no user, password or query; a key goes in EVENSTEP_API_KEY")
        if self.url.scheme not in ("http", "https") or not self.url.host or (self.url.port or 0) > 65535:
            raise SetupError(f"--url: {quote(url)} is not like http://127.0.0.1:8000")
        self.tls = self.url.scheme == "https"
        self.host = self.url.host
        self.port = self.url.port or (443 if self.tls else 80)
        self._headers = {"Host": self.url.netloc.decode()} | ({"Authorization": f"Bearer {key}"} if key else {})
        self._prefix = self.url.raw_path.decode().rstrip("/")
        # The load bypasses any proxy, so these calls do too.
        timeout = httpx.Timeout(120, connect=10)
        self._client = httpx.Client(base_url=self.url, headers=self._headers, timeout=timeout, trust_env=False)

    def close(self) -> None:
        self._client.close()

    def request_bytes(self, path: str, headers: dict[str, str], body: bytes) -> bytes:
        return post_bytes(self._prefix + path, self._headers | headers, body)

    def call(self, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            reply = self._client.request(method, path, **request)
        except httpx.HTTPError as error:
            raise SetupError(f"cannot reach {self.url}: {error}") from None
        if reply.headers.get("content-type") == PROBLEM_TYPE:
            raise SetupError(f"the service answered {reply.status_code}: {reply.json()['detail']}")
        if reply.status_code != httpx.codes.OK:
            raise SetupError(f"{self.url} answered {reply.status_code} to {path}, and not as Evenstep does")
        return reply

    def get(self, path: str, key: str) -> Any:
        try:
            return self.call("GET", path).json()[key]
        except (ValueError, LookupError, TypeError):
            raise SetupError(f"{self.url} did not answer {path} as Evenstep does") from None

    def metrics(self) -> Metrics | None:
        """None where a proxy hides them, or the service is gone."""
        with contextlib.suppress(SetupError, ValueError):
            return Metrics(self.call("GET", "/metrics", timeout=10).text)
        return None


@contextlib.contextmanager
def start_service(settings: dict[str, object]) -> Iterator[Target]:
    with contextlib.ExitStack() as stack:
        try:
            # Its readiness is read from its log.
            fixed = {"host": "127.0.0.1", "log_level": "info"}
            service = stack.enter_context(Service({"EVENSTEP_API_KEYS": ""}, **settings | fixed))
        except (RuntimeError, TimeoutError) as error:
            raise SetupError(f"the service did not start: {str(error).splitlines()[-1]}") from None
        yield stack.enter_context(contextlib.closing(Target(service.url)))
