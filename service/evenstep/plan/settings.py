"""The service's settings. Each is a flag, an `EVENSTEP_*` variable and a `[server]` key, in that order."""

import logging
import math
import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, SecretStr, ValidationError

from evenstep.core.limits import BatchPolicy, Limits
from evenstep.core.options import explain
from evenstep.core.threads import usable_cores
from evenstep.errors import SetupError, quote
from evenstep.kernels.device import DEVICE_PATTERN
from evenstep.models.chronos.spec import Precision
from evenstep.plan.config import Config, load_config

log = logging.getLogger(__name__)

MAX_FRONT_ENDS = 256
_LIMITS = Limits()
_POLICY = BatchPolicy()
Bytes = Annotated[ByteSize, Field(gt=0)]
_match_origin = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?").fullmatch
_is_base_url = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w.~%/+-]*)?", re.ASCII).fullmatch
_DEFAULT_PORTS = {"http": 80, "https": 443}
_PREFIX = "EVENSTEP_"
# Those of the clients and the tests, and those that Kubernetes sets for a Service named evenstep or evenstep-*.
_is_other_variable = re.compile(
    r"API_KEY|PUBLIC_DATA|TEST_\w+|(\w+_)?(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)"
).fullmatch
_is_service_link = re.compile(r"\w+_PORT=(tcp|udp|sctp)://").match


def _default_front_ends() -> int:
    # Only Linux spreads connections over sockets. The other cores are for the worker and the codecs' threads.
    return min(math.ceil(usable_cores() * 3 / 4), 16) if os.uname().sysname == "Linux" else 1


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _origin(text: str) -> str:
    """As a browser writes it in its Origin header."""
    if text == "*":
        return text
    match = _match_origin(text.lower())
    if match is None:
        raise ValueError(f"{quote(text)} is not * or an origin such as https://app.example.com, in ASCII with no path")
    scheme, host, port = match.groups()
    if port is None or int(port) == _DEFAULT_PORTS.get(scheme):
        return f"{scheme}://{host}"
    return f"{scheme}://{host}:{int(port)}"


def _external_url(text: str) -> str:
    if not _is_base_url(text):  # it is not quoted, as it may hold a password
        raise ValueError("it is not a URL such as https://example.com/evenstep, in ASCII with no password or query")
    return text.rstrip("/")


class Settings(BaseModel):
    """Every setting of `evenstep serve`. Those with a description are also flags."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    host: str = Field("127.0.0.1", description="address to listen on; :: is all, of both IP versions")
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
    reload_timeout_ms: int = Field(120_000, ge=1, description="a reload fails if its models take longer to load")
    drain_delay_ms: int = Field(0, ge=0, description="after SIGTERM, how long new requests are still served")
    drain_timeout_ms: int = Field(20_000, ge=0, description="after that, how long accepted work has to finish")
    vram_limit: Bytes | None = Field(None, description="for example 4GiB; 80% of what is free by default")
    gpu_parquet_rows: int = Field(500_000, ge=0, description="cuDF decodes Parquet of this many rows; 0 for never")
    config: Path | None = Field(None, description="TOML file of pipelines")
    watch: bool = Field(False, description="reload when the config or a model's file changes")
    model: str | None = Field(None, description="hub name or folder of a Chronos model for the forecast pipeline")
    model_precision: Precision = Field("float32", description="of --model; float16 is faster on a GPU, and less exact")
    data_dir: Path = Field(Path("evenstep-data"), description="folder of the streams, made when the first is")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="debug logs every request")
    cors_origins: Annotated[tuple[Annotated[str, AfterValidator(_origin)], ...], BeforeValidator(_split)] = Field(
        (), description="comma-separated origins whose web pages may call the service, or *"
    )
    ui: bool = Field(True, description="serve the page at /ui")
    external_url: Annotated[str, AfterValidator(_external_url)] | None = Field(
        None, description="where browsers reach the service, for the links in alerts; its own address by default"
    )
    api_keys: Annotated[tuple[SecretStr, ...], BeforeValidator(_split)] = ()
    admin_keys: Annotated[tuple[SecretStr, ...], BeforeValidator(_split)] = ()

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
    try:
        settings = Settings.model_validate({**_with_underscores(config.server), **variables, **flags})
    except ValidationError as error:
        name, cause = explain(error, Settings.model_fields)
        source = f"EVENSTEP_{name.upper()}" if name in variables else f"server.{name}"
        raise SetupError(f"{'--' + name.replace('_', '-') if name in flags else source}: {cause}") from None
    return settings, _with_model(config, settings)


def reload_config(settings: Settings) -> Config:
    """The config of a running service, as it is on disk now."""
    if settings.config and settings.config.exists() and not settings.config.is_file():  # a pipe would now be empty
        raise SetupError(f"{settings.config} is not a regular file, so it cannot be read again")
    return _with_model(load_config(settings.config), settings)


def changed_server_keys(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    """Of two `[server]` tables. Raises if a new value would keep the service from starting again."""
    old = _with_underscores(before)
    new = _with_underscores(after)
    changed = sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
    try:
        Settings.model_validate({key: new[key] for key in changed if key in new})
    except ValidationError as error:
        name, cause = explain(error, Settings.model_fields)
        raise SetupError(f"server.{name}: {cause}") from None
    return changed


def _with_underscores(table: Mapping[str, object]) -> dict[str, object]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _with_model(config: Config, settings: Settings) -> Config:
    if settings.model:
        return config.forecasting_by(settings.model, settings.model_precision)
    if settings.model_precision != "float32":
        raise SetupError("--model-precision applies to --model, which is not set; in a config, set a model's precision")
    return config


def warn_of_unknown_variables(environment: Mapping[str, str]) -> None:
    """A misspelt setting would otherwise be ignored in silence. Its value may be a key, so that is never logged."""
    known = [name.upper() for name in Settings.model_fields]
    for variable in sorted(environment):
        name = variable.removeprefix(_PREFIX)
        if name == variable or name in known:
            continue
        if _is_other_variable(name) or _is_service_link(f"{variable}={environment[variable]}"):
            continue
        (nearest,) = get_close_matches(name.upper(), known, n=1, cutoff=0)
        log.warning("ignoring an unknown variable", extra={"variable": variable, "nearest_setting": _PREFIX + nearest})
