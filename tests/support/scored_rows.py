import numpy as np

from evenstep.core.arrays import offsets_of
from evenstep.core.table import Table
from evenstep.streams.event import Rows

AWKWARD_IDS = [
    "x",
    '{id="x"}',
    'up{job="a"}',
    '{job="a",metric="up"}',
    'up{job="a",stream="s"}',
    'up{exported_stream="s",job="a"}',
    'up{a="1",b="2"}',
    'up{b="2",a="1"}',
    'up{a="1",a="2"}',
    'up{a="1",b=""}',
    'up{a="1"}',
    r'up{a="\u0031"}',
    'up{a.b="1"}',
    'up{a_b="1"}',
    'up{1a="1",__name__="down",Zone="é"}',
    'up{le="0.5",quantile="x",reason="r"}',
    r'up{path="C:\\dir \"a\"\n"}',
    r'up{a="\ud800"}',
    'a"} 1\nforged 2\n# \\',
    "nul\0and\rreturn",
    "up{}",
]


def scored_rows(ids, times, counts=None):
    """Row `i` has the value `i`, and a score of half that. No row has a lower bound."""
    offsets = offsets_of(counts or [1] * len(ids))
    values = np.arange(offsets[-1], dtype=float)
    columns = {
        "value": values,
        "value_imputed": np.zeros(len(values), bool),
        "value_score": values / 2,
        "value_anomaly": values == 1,
        "value_expected": values + 0.1,
        "value_lower": np.full(len(values), np.nan),
        "value_upper": np.full(len(values), np.inf),
        "value_reason": np.full(len(values), None, object),
    }
    table = Table(ids, ["1min"] * len(ids), offsets, np.broadcast_to(np.array(times, np.int64), len(values)), columns)
    return Rows(table, ["value"], True)
