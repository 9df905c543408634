"""The cells by which the client sizes its requests."""

import pandas as pd
import pytest

from evenstep.client.frame_run import _plan_grids
from evenstep.core.readings import Faults
from evenstep.formats.dataframes import frame_columns
from evenstep.formats.long_table import read_table
from evenstep.plan.config import Pipeline
from evenstep.plan.query import make_query


@pytest.mark.parametrize(("options", "cells"), [({}, 1), ({"tz": "UTC"}, 2)])
def test_days_are_counted_in_tz_or_else_in_the_zone_of_the_frame(options, cells):
    times = pd.to_datetime(["2026-03-01T23:00Z", "2026-03-02T01:00Z"]).tz_convert("Asia/Tokyo")
    query = make_query(Pipeline("preprocess"), {"step": "1d", **options})
    readings = read_table(frame_columns(pd.DataFrame({"time": times, "value": [1, 2]})), query.options, Faults())
    assert _plan_grids(readings, query, Faults())[1].tolist() == [cells]
