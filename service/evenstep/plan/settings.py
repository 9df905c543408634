"""The service's settings. Each is a flag, an `EVENSTEP_*` variable and a `[server]` key, in that order."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, SecretStr, ValidationError

from evenstep.core.limits import BatchPolicy, Limits
from evenstep.core.options import explain
from evenstep.core.threads import usable_cores
from evenstep.errors import SetupError
from evenstep.kernels.device import DEVICE_PATTERN
from evenstep.plan.config import Config, load_config

MAX_FRONT_ENDS = 256
_LIMITS = Limits()
_POLICY = BatchPolicy()
Bytes = Annotated[ByteSize, Field(gt=0)]


def _default_front_ends() -> int:
    # Only Linux spreads connections over sockets. The other cores are for the worker and the codecs' threads.
    return min(math.ceil(usable_cores() * 3 / 4), 16) if os.uname().sysname == "Linux" else 1


def _keys(value: object) -> object:
    return [key.strip() for key in value.split(",") if key.strip()] if isinstance(value, str) else value


class Settings(BaseModel):
    """Every setting of `evenstep serve`. Those with a description are also flags."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    host: str = Field("127.0.0.1", description="address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="0 takes any free port")
    device: str = Field("auto", pattern=DEVICE_PATTERN, description="auto, cpu or cuda[:N]")
    front_ends: int = Field(default_factory=_default_front_ends, ge=1, le=MAX_FRONT_ENDS, description="HTTP processes")
    max_batch_size: int = Field(_POLICY.max_series, ge=1, le=2**30, description="series in one batch")
    max_batch_cells: int = Field(_POLICY.max_cells, ge=1, le=2**50, description="cells in one batch")
    max_wait_ms: float = Field(
        _POLICY.max_wait_s * 1e3, ge=0, description="longest that a request is held for its batch to fill"
    )
    batching: Literal["adaptive", "fixed"] = Field("adaptive", description="adaptive holds only while that gains")
    max_queue_size: int = Field(_POLICY.max_requests, ge=1, description="waiting requests, over all front ends")
    max_queue_bytes: Bytes = Field(ByteSize(_POLICY.max_bytes), description="bytes of waiting requests")
    max_body_bytes: Bytes = Field(ByteSize(_LIMITS.max_body_bytes), description="also after decompression")
    max_cells: int = Field(_LIMITS.max_cells, ge=1, le=2**50, description="cells in one request")
    max_series_cells: int = Field(_LIMITS.max_series_cells, ge=1, le=2**50, description="cells in one series")
    timeout_ms: int = Field(30_000, ge=1, lt=2**31, description="request deadline, and the time allowed for an upload")
    idle_timeout_ms: int = Field(75_000, ge=1, description="a connection with no request is closed after this")
    batch_timeout_ms: int = Field(60_000, ge=1, description="a batch that runs longer has the worker replaced")
    drain_delay_ms: int = Field(0, ge=0, description="after SIGTERM, how long new requests are still served")
    drain_timeout_ms: int = Field(20_000, ge=0, description="after that, how long accepted work has to finish")
    vram_limit: Bytes | None = Field(None, description="for example 4GiB; 80% of what is free by default")
    gpu_parquet_rows: int = Field(500_000, ge=0, description="cuDF decodes Parquet of this many rows; 0 for never")
    config: Path | None = Field(None, description="TOML file of pipelines")
    model: str | None = Field(None, description="hub name or folder of a Chronos model for the forecast pipeline")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="debug logs every request")
    api_keys: Annotated[tuple[SecretStr, ...], BeforeValidator(_keys)] = ()

    @property
    def limits(self) -> Limits:
        return Limits(int(self.max_body_bytes), self.max_cells, self.max_series_cells)

    @property
    def policy(self) -> BatchPolicy:
        return BatchPolicy(
            max_series=self.max_batch_size,
            max_cells=self.max_batch_cells,
            max_wait_s=self.max_wait_ms / 1e3,
            adaptive=self.batching == "adaptive",
            max_requests=self.max_queue_size,
            max_bytes=int(self.max_queue_bytes),
            max_backlog_s=max(self.timeout_ms / 2e3, 1.0),
        )


def load_settings(flags: Mapping[str, object], environment: Mapping[str, str]) -> tuple[Settings, Config]:
    variables = {name: text for name in Settings.model_fields if (text := environment.get(f"EVENSTEP_{name.upper()}"))}
    path = flags.get("config") or variables.get("config")
    config = load_config(Path(str(path)) if path else None)
    table = {key.replace("-", "_"): value for key, value in config.server.items()}
    try:
        settings = Settings.model_validate({**table, **variables, **flags})
    except ValidationError as error:
        name, cause = explain(error, Settings.model_fields)
        source = f"EVENSTEP_{name.upper()}" if name in variables else f"server.{name}"
        raise SetupError(f"{'--' + name.replace('_', '-') if name in flags else source}: {cause}") from None
    return settings, config.forecasting_by(settings.model) if settings.model else config
