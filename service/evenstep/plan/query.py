"""A pipeline with one request's options resolved: all that can be settled before the body is read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from time import time_ns
from typing import Any, Literal

import msgspec

from evenstep.core.grid_spec import GridSpec
from evenstep.core.holidays import place_code
from evenstep.core.instants import DAY, rfc3339
from evenstep.core.options import COVARIATE_OPTIONS, Options, parse_options
from evenstep.core.steps import BUSINESS_DAY
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.relative_times import is_relative, offset_from_now
from evenstep.formats.times import read_time_option
from evenstep.plan.config import Pipeline
from evenstep.plan.layout import Layout, lay_out

# Clients choose the options and the names, so what is cached by them is bounded in size too.
CACHED_TEXT_LENGTH = 4096
_MOST_OPTION_BYTES = 2**16
_USERS_OF_COVARIATES = "the built-in forecaster can, and so can Chronos-2 (--model amazon/chronos-2)"
_MOVING_OPTIONS = ("since", "start", "end")


@dataclass(frozen=True, eq=False, slots=True)
class Query:
    """A pipeline, and the options that it and one request give between them."""

    pipeline: Pipeline
    options: Options
    grid: GridSpec
    since: int | None
    base: "Query | None" = None
    """The same query without `since`, `start` and `end`, which change at each poll. Caches are keyed by it."""
    now: int | None = None
    """The instant that `now` stands for. None if no time is relative."""

    def renewed(self) -> "Query":
        """For a query from a cache: the same, with `now` read afresh."""
        if self.now is None:
            return self
        return _checked(_with_times(self, self.options, self.base or self, None))

    def pinned_times(self) -> dict[str, str]:
        """The request's relative times as instants, for several requests that must agree on `now`.

        Those that the pipeline sets are left out, since a request cannot replace them.
        """
        instants = {"since": self.since, "start": self.grid.start, "end": self.grid.end}
        return {
            name: rfc3339(instant)
            for name, instant in instants.items()
            if instant is not None and is_relative(getattr(self.options, name)) and name not in self.pipeline.options
        }

    def in_zone(self, zone: str | None) -> "Query":
        """For data that states this zone, which stands for `tz` if that is unset."""
        query = _in_zone(self, zone) if zone and self.options.tz is None else self
        query.check_bounds()
        return query

    def check_bounds(self) -> None:
        start, end = self.grid.start, self.grid.end
        if start is not None and end is not None and start >= end:
            detail = f"option 'end': {quote(self.options.end)} is not after start, {quote(self.options.start)}"
            raise InvalidInputError(detail, code="invalid_option", option="end")

    def layout(self, columns: tuple[str, ...]) -> Layout:
        if sum(map(len, columns)) > CACHED_TEXT_LENGTH:
            return lay_out(self.pipeline, self.options, columns)
        cached = _layout_slot(self.base or self, columns)
        if cached:
            return cached[0]
        layout = lay_out(self.pipeline, self.options, columns)
        if layout.is_small:
            cached.append(layout)
        return layout


@lru_cache(maxsize=256)
def _layout_slot(_query: Query, _columns: tuple[str, ...]) -> list[Layout]:
    """Stays empty for a layout that is too large to keep."""
    return []


def cached_query(pipeline: Pipeline, requested: Mapping[str, object]) -> Query:
    """As `make_query`, for options from JSON or a query string. Only those that move with time are read anew."""
    steady = dict(requested)
    moving = {name: steady.pop(name) for name in _MOVING_OPTIONS if name in steady}
    key = msgspec.json.encode(steady)
    if len(key) + sum(len(str(text)) for text in moving.values()) > _MOST_OPTION_BYTES:
        raise InvalidInputError(
            f"the options are over the limit of {_MOST_OPTION_BYTES:,} bytes", code="invalid_option"
        )
    if len(key) > CACHED_TEXT_LENGTH or not pipeline.options.keys().isdisjoint(moving):
        return make_query(pipeline, requested)
    base = _base_query(pipeline, key)
    if not moving:
        return base.renewed()
    asked = parse_options(moving)
    options = base.options.model_copy(update={name: getattr(asked, name) for name in moving})
    return _checked(_with_times(base, options, base, None))


@lru_cache(maxsize=256)
def _base_query(pipeline: Pipeline, options: bytes) -> Query:
    return make_query(pipeline, msgspec.json.decode(options))


def make_query(pipeline: Pipeline, requested: Mapping[str, object], now: int | None = None) -> Query:
    """`now` is for a query that must agree with an earlier one. By default the clock is read."""
    asked = parse_options(requested)
    fixed = parse_options(pipeline.options)
    applicable = pipeline.option_names()
    for name in requested:
        if name not in applicable:
            detail = f"option {quote(name)} does not apply to pipeline {quote(pipeline.name)}"
            if name in COVARIATE_OPTIONS and "horizon" in applicable:
                users = "Chronos-2 can (--model amazon/chronos-2)" if name == "past_columns" else _USERS_OF_COVARIATES
                detail += f": its model cannot use them; {users}"
            raise InvalidInputError(detail, code="inapplicable_option", option=name)
        if name in pipeline.options and getattr(asked, name) != getattr(fixed, name):
            detail = f"option {quote(name)}: pipeline {quote(pipeline.name)} sets it to {pipeline.options[name]!s:.80}"
            raise InvalidInputError(detail, code="fixed_option", option=name)
    defaults = pipeline.model.defaults if pipeline.model else {}
    if asked.future_columns or fixed.future_columns:  # their rows give the horizon
        defaults = defaults | {"horizon": None}
    options = parse_options({**defaults, **requested, **pipeline.options})
    _check_only(pipeline, options, applicable)

    holidays = _holidays(options, applicable)
    if holidays:
        options = options.model_copy(update={"holidays": holidays})
    spec = GridSpec(options.step, snap=_snap(options), is_unanchored=options.origin is None, holidays=holidays)
    return _checked(_with_times(Query(pipeline, options, spec, None), options, None, now))


def _check_only(pipeline: Pipeline, options: Options, applicable: list[str]) -> None:
    """Refuse an `only` or a `backtest_step` that the pipeline or the other options leave no use for."""
    forecasts = "backtest" in applicable
    if options.only and forecasts != (options.only == "scores"):
        detail = f"option 'only': {quote(options.only)} does not apply to pipeline {quote(pipeline.name)}"
        raise InvalidInputError(detail, code="inapplicable_option", option="only")
    if forecasts and options.backtest is None and (options.only or options.backtest_step):
        name = "only" if options.only else "backtest_step"
        detail = f"option {quote(name)} applies only to a back-test; add its number of windows, as in backtest=3"
        raise InvalidInputError(detail, code="inapplicable_option", option=name)


def _checked(query: Query) -> Query:
    start, end = query.grid.start, query.grid.end
    # Without `tz`, the data's zone can yet move one bound past the other.
    if start is not None and end is not None and (query.options.tz or start - end >= DAY):
        query.check_bounds()
    return query


@lru_cache(maxsize=256)
def _in_zone(query: Query, zone: str) -> Query:
    return _with_times(query, query.options.model_copy(update={"tz": zone}), query.base or query, query.now)


def _with_times(query: Query, options: Options, base: Query | None, now: int | None) -> Query:
    """The query in the zone of these options, with the times that they give read in that zone.

    If `now` is None and a time is relative, the clock is read, once.
    """
    texts = {"start": options.start, "end": options.end, "origin": options.origin, "since": options.since}
    if options.origin and options.origin.casefold() == "epoch":
        del texts["origin"]
    times: dict[str, Any] = {}
    for name, text in texts.items():
        if text is None:
            continue
        if name in _MOVING_OPTIONS and is_relative(text):
            now = time_ns() if now is None else now
            times[name] = now + offset_from_now(name, text)
        else:
            times[name] = read_time_option(name, text, options)
    since = times.pop("since", None)
    return Query(query.pipeline, options, replace(query.grid, zone=options.zone, **times), since, base, now)


def _snap(options: Options) -> Literal["floor", "nearest", "end"] | None:
    """A mean over time needs cells that start at their labels. Centred on them, each would blend two readings."""
    aggs = options.agg.values() if isinstance(options.agg, dict) else [options.agg]
    return options.snap or ("floor" if "time_mean" in aggs else None)


def _holidays(options: Options, applicable: list[str]) -> str | None:
    if not options.holidays:
        return None
    try:
        code = place_code(options.holidays)
    except ValueError as error:
        raise InvalidInputError(f"option 'holidays': {error}", code="invalid_option", option="holidays") from None
    if options.step != BUSINESS_DAY and "future_columns" not in applicable:
        detail = "option 'holidays' applies only to step=B, and to forecasts"
        if "horizon" in applicable:
            detail = f"option 'holidays': this pipeline's model cannot use them; {_USERS_OF_COVARIATES}"
        raise InvalidInputError(detail, code="inapplicable_option", option="holidays")
    return code
