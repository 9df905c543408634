"""What a peer is to serve, and how. It is passed in the environment, which all of the peer's processes inherit."""

import os
from typing import Self

import msgspec

READY = "peer worker ready"
VARIABLE = "PEER_SETUP"


class Tuning(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A peer's process counts and batching settings."""

    workers: int = 1
    batch: int = 1
    wait_ms: int = 0
    front_ends: int = 0
    """LitServe's HTTP processes; 0 is one for each worker. For Mosec's forecast, processes of each codec stage."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """From the likes of `workers=4,batch=256`."""
        return msgspec.convert(dict(pair.partition("=")[::2] for pair in text.split(",")), cls, strict=False)

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in msgspec.structs.asdict(self).items() if value)


class Setup(msgspec.Struct, frozen=True):
    """A peer's pipeline, model, device, port and tuning."""

    pipeline: str
    model: str | None
    device: str
    port: int
    tuning: Tuning

    @classmethod
    def current(cls) -> Self:
        return msgspec.json.decode(os.environ[VARIABLE], type=cls)

    @property
    def path(self) -> str:
        return f"/v1/pipelines/{self.pipeline}"


def announce_ready() -> None:
    """A framework answers once its first worker has loaded. Timing must wait for the last."""
    print(READY, flush=True)
