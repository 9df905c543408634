"""Each refusal has its code, and says where the cause lies."""

import pytest

from tests.formats.reading import error_of

HEAD = "id,date,x\na,2025-01-01,1\n"


@pytest.mark.parametrize(
    ("body", "query", "code", "place"),
    [
        (HEAD + "b,2025-01-02,oops\n", "", "invalid_number", {"series": "b", "row": 2, "column": "x"}),
        (HEAD + "b,soon,2\n", "", "invalid_time", {"series": "b", "row": 2, "column": "date"}),
        (HEAD + "a,1736157600,2\n", "", "ambiguous_time", {"series": "a", "row": 2, "column": "date"}),
        (HEAD + ",2025-01-02,2\n", "", "invalid_id", {"series": "", "row": 2, "column": "id"}),
        (HEAD + 'a,2025-01-02,"1,234"\n', "", "ambiguous_number", {"row": 2, "column": "x", "option": "decimal"}),
        (HEAD, "value_columns=y", "unknown_column", {"column": "y", "option": "value_columns"}),
        (HEAD, "id_column=x&value_columns=x", "invalid_option", {"column": "x", "option": "value_columns"}),
        (HEAD + "a,2025-01-02\n", "", "malformed_body", {}),
        ("date,x\n01/02/2025,1\n", "", "ambiguous_time", {"column": "date", "option": "dayfirst"}),
        ("date,x\n45670,1\n", "", "ambiguous_time", {"column": "date", "option": "time_unit"}),
        ("date,x,x\n2025-01-01,1,2\n", "", "duplicate_column", {"column": "x"}),
        ("id,x\na,1\n", "", "missing_column", {"option": "time_column"}),
        ("id,date\na,2025-01-01\n", "", "missing_column", {"option": "value_columns"}),
        ("opened,paid,x\n2025-01-01,2025-01-02,1\n", "", "ambiguous_column", {"option": "time_column"}),
        ("", "", "no_readings", {}),
        ({"timestamps": [0], "values": ["x"]}, "", "invalid_number", {"series": "0", "row": 1, "column": "value"}),
        ({"timestamps": [0], "values": [1, 2]}, "", "invalid_input", {"series": "0"}),
        ({"id": [], "timestamps": [0], "values": [1]}, "", "invalid_id", {}),
        ([{"date": "2025-01-01", "x": 1}, 2], "", "invalid_input", {"row": 2}),
    ],
)
def test_code_and_place(body, query, code, place):
    error = error_of(body, query)
    assert error.fields() == {"detail": str(error), "code": code, **place}


def test_codes_for_what_cannot_be_read():
    assert error_of(HEAD, media="text/html").code == "unsupported_format"
    assert error_of(HEAD, encoding="br").code == "unsupported_encoding"
