import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenstep.errors import EvenstepError
from evenstep.formats import json_body, json_text
from evenstep.formats.media import Media
from tests.support.calls import START_S, flatten, only, refusal, reply, run, series

TIMES = ["2025-01-06T10:00:00Z", "2025-01-06T10:01:00Z", "2025-01-06T10:02:00Z"]
EXPECTED = {"a": {"step": "1min", "timestamps": TIMES, "value": [1, 2, 3], "value_imputed": [False, True, False]}}
ROWS = [{"id": "a", "timestamp": time, "value": value} for time, value in zip(TIMES, [1, None, 3], strict=True)]
MATRIX = [{"metric": {"__name__": "a"}, "values": [[START_S, "1"], [START_S + 60, "NaN"], [START_S + 120, "3"]]}]


@pytest.mark.parametrize(
    "body",
    [
        {"series": [series([1, None, 3], TIMES)]},
        series([1, None, 3]),
        [series([1, None, 3])],
        series({"value": [1.0, None, 3.0]}),
        series(["1", None, "3"]),
        {"series": [series([3], TIMES[2:]), series([None, 1], TIMES[1::-1])]},
        *(series([1, missing, 3]) for missing in (float("nan"), float("inf"), -float("inf"), "", "N/A", "unavailable")),
        ROWS,
        [ROWS[0], {"id": "a", "timestamp": TIMES[1]}, ROWS[2]],
        [row | {"tags": {"x": [1]}} for row in ROWS],
        [{"entity_id": "a", "last_changed": t, "value": v} for t, v in zip(TIMES, ["1", "unknown", "3"], strict=True)],
        [{"host": "a", "ts": START_S + 60 * i, "value": row["value"]} for i, row in enumerate(ROWS)],
        MATRIX,
        {"status": "success", "data": {"resultType": "matrix", "result": MATRIX}},
    ],
)
def test_shapes(body):
    assert run(body) == EXPECTED


@pytest.mark.parametrize(
    "last",
    [
        series([1, 2]),
        series(["1", "NA"], TIMES[:2]),
        series({"other": [1]}, [0.5]),
        series([1, True]),
        series([1], ["soon"]),
    ],
)
def test_a_large_body_is_read_as_a_small_one_is(last):
    body = json.dumps({"series": [series([1, None, 3], TIMES, id="first"), series([4], TIMES[:1], id="second"), last]})
    small, large = (reply(text, "on_error=skip", media=Media.JSON) for text in (body, body + " " * 2**20))
    assert large == small


def test_ndjson():
    lines = "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)).replace("null", "NaN")
    assert run(lines, media=Media.NDJSON) == EXPECTED
    assert "line 2" in refusal('{"a": 1}\n{oops\n', media=Media.NDJSON, status=400)


def test_prometheus_labels_are_sorted_and_escaped():
    result = run([MATRIX[0] | {"metric": {"z": 'say "é"', "a": "1", "__name__": "up"}}, MATRIX[0] | {"metric": {}}])
    assert list(result) == ['up{a="1",z="say \\"é\\""}', "{}"]


def test_ids_are_strings_in_order_of_first_appearance():
    assert list(run({"series": [series([1], id=name) for name in ("b", 7, "007", 2**70, "b")]})) == [
        "b",
        "7",
        "007",
        str(2**70),
    ]
    assert list(run({"timestamps": [0], "values": [1]})) == ["0"]


def test_series_may_have_different_columns():
    result = run({"series": [series({"x": [1]}), series({"y": [2]}, id="b")]})
    assert (result["a"]["y"], result["b"]["x"], result["b"]["y"]) == ([None], [None], [2])


def test_digits_held_as_text_are_an_id_beside_true_numbers():
    assert list(run([{"store": name, "date": "2025-01-01", "sales": 1} for name in ("01", "02")])) == ["01", "02"]


@pytest.mark.parametrize(
    ("body", "mentions"),
    [
        (series([1, True]), ["'a'", "row 2", "true"]),
        (series([1, "2"]), ["'a'", "row 2", "'2'"]),
        (series([1, [2]]), ["'a'", "row 2", "a list"]),
        ({"series": [series([1, 2, 3]), series([1, "x"], id="b")]}, ["'b'", "row 2"]),
        ([ROWS[0], ROWS[2] | {"value": False}], ["'a'", "row 2", "false"]),
        (series([1, 2], [START_S, None]), ["'a'", "row 2", "missing"]),
        (series([1, 2], [START_S, True]), ["'a'", "row 2", "true"]),
        (series([1, 2], [START_S, float("nan")]), ["'a'", "row 2"]),
        (series([1, 2], [START_S, 10**30]), ["'a'", "row 2", "outside"]),
        (series([1, 2], [START_S, START_S * 1000]), ["'a'", "seconds", "milliseconds"]),
        (series([1, 2], [TIMES[0], "2025-02-30T10:00:00Z"]), ["'a'", "row 2", "02-30"]),
        (series([1, 2], [TIMES[0], "2300-01-01T10:00:00Z"]), ["'a'", "row 2", "outside"]),
        (series([1, 2], [f"{TIMES[0]},{TIMES[1]}", ""]), ["'a'", "row 1"]),
        (series([1, 2], [TIMES[0], 0]), ["'a'", "mixed"]),
        (series([1], TIMES), ["'a'", "3 timestamps", "1 values"]),
        (series([]), ["'a'", "no readings"]),
        ({"id": "a", "timestamp": [0], "values": [1]}, ["'timestamps' is missing"]),
        ({"series": [series([1], id=None)] * 2}, ["'id'"]),
        (series([1], id="x" * 5000), ["limit"]),
        ({"series": []}, ["no readings"]),
        ({"series": 3}, ["not a list"]),
        ({"other": 1}, ["no known shape"]),
        ([1], ["row 1"]),
        ({"status": "error", "error": "bad query"}, ["bad query"]),
        ({"status": "success", "data": {"resultType": "vector", "result": []}}, ["query_range"]),
    ],
)
def test_bad_data_is_refused_by_name(body, mentions):
    detail = refusal(body)
    assert [word for word in mentions if word not in detail] == []
    assert len(detail) < 300


@pytest.mark.parametrize("body", [b"", b"{", b'{"id": "\\ud800", "values": [NaN]}', b"[" * 100_000])
def test_what_is_not_json_is_a_400(body):
    assert "not valid JSON" in refusal(body, media=Media.JSON, status=400)


def test_an_empty_series_gets_nulls_on_a_given_grid():
    assert only(series([]), "step=1d&start=2025-01-01&end=2025-01-03")["value"] == [None, None]


def test_skipping_answers_for_the_good_series_and_lists_the_others():
    bad = {
        "text": series([1, "x"]),
        "time": series([1], ["soon"]),
        "lengths": series([1], TIMES),
        "stray": series([1, 2], [0, START_S]),
    }
    body = {"series": [*(entry | {"id": name} for name, entry in bad.items()), series([1, None, 3])]}
    document = json.loads(reply(body, "step=1min&on_error=skip"))
    assert flatten(document) == EXPECTED
    assert {error["id"] for error in document["errors"] if repr(error["id"]) in error["detail"]} == set(bad)


def _outcome(body, media):
    try:
        return reply(body, "on_error=skip&step=1min", media=media)
    except EvenstepError as error:
        return error.status, str(error).partition("JSON:")[0]


_AWKWARD_IDS = st.sampled_from([["a", "b"], ['},{"id": "x"', "]}"], [1, 2], [1.0, 2.0], [1, "b"], [2**70, 1]])
_VALUES = st.lists(st.sampled_from([1, 2.5, 3.0, None, float("nan"), "NA", "7", "x", True]), min_size=1, max_size=3)


@settings(max_examples=300)
@given(
    st.sampled_from(["rows", "lines", "series", "bare", "prometheus"]),
    _AWKWARD_IDS,
    _VALUES,
    st.sampled_from([{}, {"indent": 1}, {"separators": (",", ":")}]),
    st.sampled_from([{}, {}, {"after": [{"a": 1}, {"b": 2}]}]),
    st.sampled_from([0, 0, 0, 5]),
)
def test_any_list_read_in_pieces_is_read_as_it_is_whole(shape, ids, values, layout, more, lost_bytes):
    points = [(START_S + 60 * n, values[n // 4 % len(values)]) for n in range(12)]
    rows = [{"id": name, "time": time, "v": value} for name in ids for time, value in points]
    rows[-1]["late"] = 1.5
    entries = [series([v for _, v in points], id=name) for name in ids]
    matrix = [{"metric": {"job": str(name)}, "values": [[t, str(v)] for t, v in points]} for name in ids]
    document = {
        "series": {"series": entries} | more,
        "bare": entries,
        "prometheus": {"status": "success", "data": {"resultType": "matrix", "result": matrix}} | more,
    }.get(shape, rows)
    body = "\n".join(map(json.dumps, rows)) if shape == "lines" else json.dumps(document, **layout)
    body, media = (
        body[: len(body) // 2] + body[len(body) // 2 + lost_bytes :],
        Media.NDJSON if shape == "lines" else Media.JSON,
    )
    whole = _outcome(body, media)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_body, "_LARGE_BODY_BYTES", 0)
        patch.setattr(json_body, "_ROWS_A_PIECE", 4)
        patch.setattr(json_text, "_PIECE_BYTES", 3)
        assert _outcome(body, media) == whole
