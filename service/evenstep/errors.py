"""Every way a request can fail: a class for each HTTP status, and a code for each cause."""

import warnings
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Any, ClassVar, Literal

_MOST_COMPARED = 200  # difflib takes up to 0.1 ms a name
_QUOTE_LENGTH = 60
_LISTED_NAMES = 8
_LOCATION_FIELDS = ("series", "row", "column", "option")

Code = Literal[
    "malformed_request",
    "headers_too_large",
    "malformed_body",
    "wrong_charset",
    "unauthorized",
    "admin_key_required",
    "foreign_origin",
    "unknown_pipeline",
    "unknown_stream",
    "unknown_series",
    "unknown_route",
    "method_not_allowed",
    "upload_timeout",
    "stream_exists",
    "stream_configured",
    "body_too_large",
    "unsupported_format",
    "unsupported_encoding",
    "unsupported_charset",
    "unknown_option",
    "invalid_option",
    "inapplicable_option",
    "fixed_option",
    "invalid_input",
    "no_readings",
    "unknown_column",
    "missing_column",
    "duplicate_column",
    "ambiguous_column",
    "invalid_id",
    "invalid_time",
    "ambiguous_time",
    "invalid_number",
    "ambiguous_number",
    "invalid_tensor",
    "too_many_columns",
    "too_many_cells",
    "too_much_work",
    "sparse_grid",
    "incomplete_window",
    "missing_covariate",
    "short_history",
    "mismatched_files",
    "invalid_stream_name",
    "future_time",
    "too_many_series",
    "reload_failed",
    "queue_full",
    "internal_error",
    "model_failed",
    "out_of_memory",
    "worker_crashed",
    "unavailable",
    "starting",
    "draining",
    "worker_lost",
    "pipeline_replaced",
    "deadline_exceeded",
    "disk_full",
    "damaged_file",
    "invalid_setup",
]
"""Programs branch on these, so a released code keeps its name and meaning."""


class EvenstepError(Exception):
    """A failure with a message for people, and a `code` for programs.

    `series`, `row`, `column` and `option` say where the cause lies. Each is None where it does not apply.
    """

    status: ClassVar[int] = 500
    code: str = "internal_error"

    def __init__(
        self,
        detail: str = "",
        *,
        code: Code | None = None,
        series: str | None = None,
        row: int | None = None,
        column: str | None = None,
        option: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.code = code or self.code
        self.series = series
        self.row = row
        self.column = column
        self.option = option

    def fields(self) -> dict[str, Any]:
        """The error as it is written in a reply or a message. `error_from` reads it back."""
        location = {name: value for name in _LOCATION_FIELDS if (value := getattr(self, name)) is not None}
        return {"detail": str(self), "code": self.code, **location}


class MalformedBodyError(EvenstepError, ValueError):
    """The request or its body is not in the format that it claims."""

    status = 400
    code = "malformed_body"


class UnauthorizedError(EvenstepError):
    """The API key is missing or wrong."""

    status = 401
    code = "unauthorized"


class ForbiddenError(EvenstepError):
    """The request would change something, and its key or its origin does not allow that."""

    status = 403
    code = "admin_key_required"


class UnknownPipelineError(EvenstepError, LookupError):
    """No pipeline has this name."""

    status = 404
    code = "unknown_pipeline"


class UnknownStreamError(EvenstepError, LookupError):
    """No stream has this name, or the stream has no such series."""

    status = 404
    code = "unknown_stream"


class SlowUploadError(EvenstepError):
    """The body did not arrive in time."""

    status = 408
    code = "upload_timeout"


class ConflictError(EvenstepError):
    """The request contradicts a stream that exists."""

    status = 409
    code = "stream_exists"


class BodyTooLargeError(EvenstepError, ValueError):
    """The body is over the size limit, as sent or once decoded."""

    status = 413
    code = "body_too_large"


class UnsupportedFormatError(EvenstepError, ValueError):
    """The content type, encoding or charset is not one that can be read."""

    status = 415
    code = "unsupported_format"


class InvalidInputError(EvenstepError, ValueError):
    """The data or an option is bad, ambiguous or past a limit."""

    status = 422
    code = "invalid_input"


class QueueFullError(EvenstepError):
    """The service has too much work waiting. A later try may succeed."""

    status = 429
    code = "queue_full"


class ModelError(EvenstepError):
    """The model failed on this request."""

    status = 500
    code = "model_failed"


class UnavailableError(EvenstepError):
    """The service cannot answer now. A later try may succeed."""

    status = 503
    code = "unavailable"


class DeadlineError(EvenstepError):
    """The request's deadline passed before its answer was ready."""

    status = 504
    code = "deadline_exceeded"


class DiskFullError(EvenstepError):
    """The data folder's disk has no room. Nothing was stored."""

    status = 507
    code = "disk_full"


class SetupError(EvenstepError):
    """A setting, config or model with which nothing can run."""

    code = "invalid_setup"


class SkippedSeriesWarning(UserWarning):
    """Series that `on_error="skip"` left out of a dataframe. By id, `errors` has each error and `details` its text."""

    errors: dict[str, EvenstepError]
    details: dict[str, str]

    @classmethod
    def of(cls, errors: dict[str, EvenstepError]) -> "SkippedSeriesWarning":
        warning = cls(f"skipped {len(errors)} series; the first: {next(iter(errors.values()))}")
        warning.errors = errors
        warning.details = {series: str(error) for series, error in errors.items()}
        return warning

    @classmethod
    def issue(cls, errors: dict[str, EvenstepError]) -> None:
        if errors:
            warnings.warn(cls.of(errors), stacklevel=3)


class EmptyTargetWarning(UserWarning):
    """A forecast's input ends in rows that look like future covariates, but `future_columns` is not set."""


def error_from(status: int, fields: Mapping[str, Any]) -> EvenstepError:
    """Rebuild an error that was raised in another process, from its status and its `fields`."""
    kinds = [kind for kind in EvenstepError.__subclasses__() if kind.status == status] or [EvenstepError]
    kind = next((kind for kind in kinds if kind.code == fields.get("code")), kinds[0])
    return kind(fields["detail"], **{name: fields.get(name) for name in ("code", *_LOCATION_FIELDS)})


def install_hint(feature: str, extra: str) -> str:
    return f"{feature} needs the {extra} extra; in Evenstep's folder run: pip install '.[{extra}]'"


def quote(value: object) -> str:
    """A user's value as it appears in a message: short, on one line and plainly delimited."""
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = str(value)
    if len(text) > _QUOTE_LENGTH:
        text = text[:_QUOTE_LENGTH] + "..."
    return repr(text) if isinstance(value, str) else text


def listed(names: Iterable[str]) -> str:
    shown = [quote(name) for name in islice(names, _LISTED_NAMES + 1)]
    return ", ".join(shown[:_LISTED_NAMES] + ["..."] * (len(shown) > _LISTED_NAMES))


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else the choices."""
    spellings = {choice.casefold(): choice for choice in known}
    nearest = get_close_matches(name.casefold()[:_QUOTE_LENGTH], islice(spellings, _MOST_COMPARED), n=1)
    if nearest:
        return f"did you mean {quote(spellings[nearest[0]])}?"
    return f"choose from {listed(spellings.values())}"
