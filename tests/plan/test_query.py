"""What is cached about a request's options, and what is not."""

import pytest

from evenstep.errors import InvalidInputError
from evenstep.local.engine import local_engine
from evenstep.plan.config import Pipeline
from evenstep.plan.query import cached_query, make_query
from tests.support.calls import refusal, series

FORECAST = local_engine(None, "cpu").config.pipeline("forecast")
QUANTILES = ",".join(f"0.{level:02}" for level in range(1, 100))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("name", ["since", "start", "end"])
def test_polls_share_a_layout_and_keep_their_own_times(name, zone):
    options = [{"step": "1min", "origin": "2025-01-01 00:00:30", name: f"2025-01-0{day} 10:00"} for day in (2, 3)]
    polls = [cached_query(FORECAST, each).in_zone(zone) for each in options]
    assert polls[0].layout(("value",)) is polls[1].layout(("value",))
    for poll, each in zip(polls, options, strict=True):
        expected = make_query(FORECAST, each).in_zone(zone)
        assert (poll.options, poll.grid, poll.since) == (expected.options, expected.grid, expected.since)


@pytest.mark.parametrize(
    ("fixed", "options", "code"),
    [
        ({}, {"since": "soon"}, "invalid_option"),
        ({}, {"since": [1]}, "invalid_option"),
        ({}, {"start": "2025-02-01", "end": "2025-01-01"}, "invalid_option"),
        ({"end": "2025-01-01"}, {"start": "2025-02-01"}, "invalid_option"),
        ({"since": "2025-01-01"}, {"since": "2025-02-01"}, "fixed_option"),
    ],
)
def test_a_poll_is_refused_as_any_other_request(fixed, options, code):
    errors = []
    for read in (cached_query, make_query):
        with pytest.raises(InvalidInputError) as caught:
            read(Pipeline("p", options=fixed), options)
        errors.append(caught.value.fields())
    assert errors[0] == errors[1]
    assert errors[0]["code"] == code


def test_a_wide_layout_is_not_kept():
    query = cached_query(FORECAST, {"quantiles": QUANTILES})
    columns = tuple(f"c{index}" for index in range(90))
    assert query.layout(columns) is not query.layout(columns)


def test_options_in_a_body_have_the_limit_of_those_in_a_url():
    with pytest.raises(InvalidInputError, match="65,536 bytes"):
        cached_query(FORECAST, {"missing_values": "-9999," * 12_000})


@pytest.mark.parametrize(
    ("pipeline", "columns", "query"), [("forecast", 101, f"quantiles={QUANTILES}"), ("anomaly", 2600, "")]
)
def test_a_models_outputs_count_as_columns(pipeline, columns, query):
    body = series({f"c{index}": [1, 2] for index in range(columns)})
    assert "columns are over the limit of 10,000" in refusal(body, query, pipeline=pipeline)
