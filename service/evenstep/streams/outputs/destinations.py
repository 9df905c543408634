"""The keys of `[streams.NAME]` that set its outputs. A URL or a header may hold a secret, so no message quotes one."""

import re
from typing import Annotated, Literal, Self

import httpx
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from evenstep.core.instants import SECOND
from evenstep.core.steps import parse_step
from evenstep.errors import quote
from evenstep.streams.series_metrics import LABEL_NAME, OWN_LABELS


def _url(text: str) -> str:
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16:
            return text
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise ValueError("it is not a URL such as http://localhost:9093")


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
            raise ValueError("a header has letters, digits and - in its name, and printable ASCII in its value")
    return {name: value.strip() for name, value in headers.items()}


def _labels(labels: dict[str, str]) -> dict[str, str]:
    for name in labels:
        if not re.fullmatch(LABEL_NAME, name):
            raise ValueError(f"{quote(name)} is not a label's name; use letters, digits and _")
        if name in (*OWN_LABELS, "id"):
            raise ValueError(f"Evenstep sets the label {quote(name)} itself")
    return labels


def _duration(text: str) -> str:
    duration_s(text)
    return text


def duration_s(text: str) -> float:
    if re.fullmatch(r"0[a-z]*", text):
        return 0.0
    try:
        return parse_step(text).length / SECOND
    except ValueError:
        raise ValueError(f"{quote(text)} is not a duration such as 0s, 90s or 15min") from None


_Url = Annotated[str, AfterValidator(_url)]
_Urls = Annotated[tuple[_Url, ...], BeforeValidator(lambda urls: [urls] if isinstance(urls, str) else urls)]
_Headers = Annotated[dict[str, str], AfterValidator(_headers)]
_Reason = Literal["spike", "shift", "drift", "noise", "shape", "stuck", "silent"]


class Destinations(BaseModel):
    """A stream's outputs, as its config sets them."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    alertmanager: _Urls = Field((), repr=False)
    """Every member of a cluster gets every alert."""
    alertmanager_headers: _Headers = Field({}, repr=False)
    webhook: _Url | None = Field(None, repr=False)
    webhook_headers: _Headers = Field({}, repr=False)
    remote_write: _Url | None = Field(None, repr=False)
    remote_write_headers: _Headers = Field({}, repr=False)
    alert_reasons: tuple[_Reason, ...] | None = None
    """If set, only events with these reasons go to Alertmanager and the webhook."""
    alert_labels: Annotated[dict[str, str], AfterValidator(_labels)] = Field({})
    keep_firing_for: Annotated[str, AfterValidator(_duration)] | None = None
    """How long an alert outlasts its event. By default, for long enough to page, and to page once."""

    @model_validator(mode="after")
    def _check_that_keys_apply(self) -> Self:
        outputs_by_key = {
            "alertmanager_headers": ["alertmanager"],
            "webhook_headers": ["webhook"],
            "remote_write_headers": ["remote_write"],
            "alert_reasons": ["alertmanager", "webhook"],
            "alert_labels": ["alertmanager", "webhook"],
            "keep_firing_for": ["alertmanager"],
        }
        for key, outputs in outputs_by_key.items():
            if getattr(self, key) and not any(getattr(self, output) for output in outputs):
                raise ValueError(f"{key} has no use without {' or '.join(outputs)}")
        return self
