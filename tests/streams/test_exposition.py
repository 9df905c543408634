import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from evenstep.formats.labelled_ids import labelled_id
from evenstep.streams.event import Event, Rows
from evenstep.streams.exposition import exposition
from evenstep.streams.series_metrics import series_labels
from tests.support.scored_rows import AWKWARD_IDS, scored_rows


def scrape(rows, events=()):
    families = text_string_to_metric_families(exposition("plant", rows, list(events)).decode())
    return [(s.name.removeprefix("evenstep_series_"), s.labels, s.value) for f in families for s in f.samples]


def test_each_series_has_its_latest_cell_under_its_own_labels():
    rows = scored_rows(["boiler", "no row", 'load{id="/a",job="node"}'], 90_500_000_000, [1, 0, 1])
    event = Event('load{id="/a",job="node"}', "value", 0, None, "shift", 2.0)
    samples = scrape(rows, [event, event])
    own = {"stream": "plant", "metric": "load", "id": "/a", "job": "node"}
    labels = own | {"column": "value"}
    assert [sample for sample in samples if "job" in sample[1]] == [
        ("score", labels, 0.5),
        ("expected", labels, 1.1),
        ("upper", labels, math.inf),
        ("anomaly", labels, 1),
        ("value", labels, 1),
        ("timestamp_seconds", own, 90.5),
        ("open_event", labels | {"reason": "shift"}, 1),
    ]
    assert ("expected", {"stream": "plant", "column": "value", "id": "boiler"}, 0.1) in samples
    assert len(samples) == 13


def test_a_pipeline_with_no_scores_gives_its_numeric_columns():
    table = scored_rows(["a"], 0).table
    table.columns = {"t\n": np.array([1.0]), "t\n_imputed": np.array([True]), "health": np.array([0.25], np.float32)}
    values = {labels["column"]: value for name, labels, value in scrape(Rows(table, ["t\n"], False)) if name == "value"}
    assert values == {"t\n": 1.0, "health": 0.25}


def test_an_empty_stream_has_no_samples():
    assert scrape(scored_rows([], 0)) == []


def test_awkward_ids_stay_text_and_stay_apart():
    found = [labels for name, labels, _ in scrape(scored_rows(AWKWARD_IDS, 0)) if name == "value"]
    assert len({frozenset(labels.items()) for labels in found}) == len(AWKWARD_IDS)
    assert all(labels["stream"] == "plant" for labels in found)
    assert 'a"} 1\nforged 2\n# \\' in [labels.get("id") for labels in found]
    assert 'C:\\dir "a"\n' in [labels.get("path") for labels in found]


LABELS = st.sampled_from(["id", "metric", "exported_metric", "series", "a.b", "a_b", "__a", "exported___a"])
IDS = st.builds(
    labelled_id, st.sampled_from(["", "x"]), st.lists(st.tuples(LABELS, st.sampled_from(["", "x"])), max_size=2)
)


@given(st.sets(IDS, min_size=20))
def test_no_two_ids_have_the_same_labels(ids):
    assert len({frozenset(series_labels(series).items()) for series in ids}) == len(ids)
