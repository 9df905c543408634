"""A pipeline with one request's options resolved: all that can be settled before the body is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from evenstep.core.grid import GridSpec
from evenstep.core.options import Options, parse_options
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.times import read_time_option
from evenstep.plan.config import Pipeline
from evenstep.plan.layout import Layout, lay_out

_CACHED_NAME_LENGTH = 4096


@dataclass(frozen=True, eq=False, slots=True)
class Query:
    """A pipeline, and the options that it and one request give between them."""

    pipeline: Pipeline
    options: Options
    grid: GridSpec
    since: int | None

    def layout(self, columns: tuple[str, ...]) -> Layout:
        small = sum(map(len, columns)) <= _CACHED_NAME_LENGTH  # clients choose names, so bound what is kept
        return _cached_layout(self, columns) if small else lay_out(self.pipeline, self.options, columns)


@lru_cache(maxsize=256)
def _cached_layout(query: Query, columns: tuple[str, ...]) -> Layout:
    return lay_out(query.pipeline, query.options, columns)


def make_query(pipeline: Pipeline, requested: Mapping[str, object]) -> Query:
    asked = parse_options(requested)
    fixed = parse_options(pipeline.options)
    applicable = pipeline.option_names()
    for name in requested:
        if name not in applicable:
            detail = f"option {quote(name)} does not apply to pipeline {quote(pipeline.name)}"
            raise InvalidInputError(detail, code="inapplicable_option", option=name)
        if name in pipeline.options and getattr(asked, name) != getattr(fixed, name):
            detail = f"option {quote(name)}: pipeline {quote(pipeline.name)} sets it to {pipeline.options[name]!s:.80}"
            raise InvalidInputError(detail, code="fixed_option", option=name)
    defaults = pipeline.model.defaults if pipeline.model else {}
    options = parse_options({**defaults, **requested, **pipeline.options})

    start, end, since = (
        None if text is None else read_time_option(name, text, options)
        for name, text in (("start", options.start), ("end", options.end), ("since", options.since))
    )
    if start is not None and end is not None and start >= end:
        detail = f"option 'end': {quote(options.end)} is not after start, {quote(options.start)}"
        raise InvalidInputError(detail, code="invalid_option", option="end")
    return Query(pipeline, options, GridSpec(options.step, options.zone, options.snap == "nearest", start, end), since)
