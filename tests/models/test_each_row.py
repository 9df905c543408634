"""`returns = "each"`, against windows that are cut by hand from the pipeline's own grid."""

import tracemalloc

import numpy as np
import pytest

from evenstep.cli.main import main
from evenstep.models import user
from tests.models.loading import write
from tests.support.calls import START_S, floats, only, run, series

FUNCTIONS = """
from pathlib import Path

def weigh(x):  # every place in the window has its own weight
    with Path(__file__).with_name("calls").open("a") as calls:
        print(len(x), file=calls)
    return sum((1 + cell) * x[:, cell] for cell in range(x.shape[1]))

def first(x): return x[:, 0, 0]
def inverse(x): return 1 / x[:, -1, 0]
"""
WINDOW = 5


def pipeline(name, entry="weigh", window=WINDOW, missing="'error'", outputs="['p', 'q']"):
    return f"""[pipelines.{name}]
        step = "1min"
        fill = "none"
        model = {{ kind = "python", entry = "functions:{entry}", returns = "each", window = {window}, \
        missing = {missing}, inputs = ["b", "a"], outputs = {outputs} }}\n"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    config = pipeline("strict") + pipeline("padded", missing=-1) + pipeline("nan", missing="'nan'")
    config += pipeline("wide", "first", 2000, outputs="['p']") + pipeline("inverse", "inverse", 1, outputs="['p']")
    return write(tmp_path_factory.mktemp("each"), {"functions.py": FUNCTIONS, "c.toml": config})


@pytest.fixture
def where(folder, device):
    (folder / "calls").write_text("")
    return {"config": folder / "c.toml", "device": device}


def call_sizes(folder):
    return list(map(int, (folder / "calls").read_text().split()))


def ragged_body():
    random = np.random.default_rng(0)

    def column(length):
        return [None if random.random() < 0.03 else int(random.integers(100)) for _ in range(length)]

    lengths = [1, 700, 4, 5, 256, 258, 6]
    return {"series": [series({"a": column(n), "b": column(n)}, id=str(i)) for i, n in enumerate(lengths)]}


def by_hand(whole, missing):
    cells = np.column_stack([floats(whole["b"]), floats(whole["a"])])
    padded = np.vstack([np.full((WINDOW - 1, 2), np.nan), cells])
    if missing == "padded":
        padded[np.isnan(padded)] = -1
    outputs = np.array([np.arange(1, WINDOW + 1) @ padded[row : row + WINDOW] for row in range(len(cells))])
    if missing == "strict":
        outputs[np.isnan(outputs).any(axis=1)] = np.nan
    return outputs


@pytest.mark.parametrize("query", ["", "tail=1", "tail=3", "tail=257", f"since={START_S + 60 * 5}"])
@pytest.mark.parametrize("name", ["strict", "padded", "nan"])
def test_every_returned_row_is_scored_from_the_window_that_ends_there(where, name, query):
    body = ragged_body()
    grids = run(body, "step=1min&fill=none")
    asked = run(body, f"step=1min&fill=none&{query}")
    results = run(body, query, pipeline=name, **where)
    assert results.keys() == asked.keys()
    for id, result in results.items():
        assert {column: result[column] for column in asked[id]} == asked[id]
        expected = by_hand(grids[id], name)
        expected = expected[len(expected) - len(result["timestamps"]) :]
        np.testing.assert_array_equal(np.column_stack([floats(result["p"]), floats(result["q"])]), expected)


def test_the_model_sees_only_complete_windows_of_returned_rows(where, folder):
    body = series({"a": list(range(100)), "b": list(range(100))})
    for query in ("", "tail=7", f"since={START_S + 60 * 98}", f"since={START_S + 60 * 1000}"):
        run(body, query, pipeline="strict", **where)
    assert call_sizes(folder) == [96, 7, 2]


def test_windows_are_made_a_chunk_at_a_time(where, folder):
    count = 2 * user._CHUNK_ROWS + 10
    result = only(series({"a": [1] * count, "b": list(range(count))}), pipeline="padded", **where)
    assert call_sizes(folder) == [user._CHUNK_ROWS, user._CHUNK_ROWS, 10]
    assert result["p"][WINDOW:] == [15 * row - 20 for row in range(WINDOW, count)]


def test_memory_does_not_grow_with_rows_times_window(folder):
    body = series({"a": [1] * 20_000, "b": list(range(20_000))})
    only(body, "tail=1", pipeline="wide", config=folder / "c.toml")  # compile first
    tracemalloc.start()
    try:
        result = only(body, pipeline="wide", config=folder / "c.toml")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result["p"] == [None] * 1999 + list(range(18_001))
    assert peak < 18_001 * 2000 * 2 * 4 / 4


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_an_infinite_output_is_null(where):
    assert only(series({"a": [1, 1], "b": [0, 4]}), pipeline="inverse", **where)["p"] == [None, 0.25]


def test_shapes_are_checked_at_start_though_the_window_is_longer_than_a_trial(folder, capsys):
    write(folder, {"wrong.toml": pipeline("p", "first", 2000)})
    assert main(["check", str(folder / "wrong.toml")]) == 1
    assert "gave shape [1] for [1, 2000, 2]" in capsys.readouterr().err
