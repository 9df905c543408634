"""LitServe: FastAPI processes in front of batching workers."""

from typing import Annotated

import litserve
from fastapi import Depends, Request, Response

from loadtest.peers import batched
from loadtest.peers.setup import Setup, announce_ready

SETUP = Setup.current()


async def _raw_body(request: Request) -> bytes:
    return await request.body()


class Api(litserve.LitAPI):
    """LitServe's handler. It passes bytes to and from the worker; the default parses and pickles objects."""

    def setup(self, device: str) -> None:
        self._work = batched.Chronos(SETUP.model, SETUP.device) if SETUP.model else batched.outliers
        announce_ready()

    def decode_request(self, request: Annotated[bytes, Depends(_raw_body)]) -> bytes:
        return request

    def predict(self, x: bytes | list[bytes]) -> bytes | list[bytes]:
        return self._work(x) if self.max_batch_size > 1 else self._work([x])[0]

    def encode_response(self, output: bytes) -> Response:
        return Response(output, media_type="application/json")


def main() -> None:
    tuning = SETUP.tuning
    api = Api(max_batch_size=tuning.batch, batch_timeout=tuning.wait_ms / 1e3, api_path=SETUP.path)
    # The accelerator only names a device to `setup`, which has its own. In 0.2.19 `fast_queue` has no effect,
    # and with its ZeroMQ transport forced on, no request is answered.
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=tuning.workers)
    # By default it would bind every interface, log each request, and write a client.py where it runs.
    server.run(
        "127.0.0.1", SETUP.port, tuning.front_ends or None, "error", generate_client_file=False, access_log=False
    )


if __name__ == "__main__":
    main()
