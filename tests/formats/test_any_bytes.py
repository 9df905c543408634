"""Whatever arrives, the answer is a result or a short 4xx."""

import gzip
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenstep.core.limits import Limits
from evenstep.core.options import Options
from evenstep.errors import EvenstepError
from evenstep.formats.media import REPLY_MEDIA, Media
from tests.formats.test_binary import TABLE, arrow, arrow_file, parquet
from tests.formats.test_csv import SAME
from tests.formats.test_json import MATRIX, ROWS
from tests.formats.test_xlsx import SHEET, workbook
from tests.support.calls import reply, series

LIMITS = Limits(2**22, 200_000, 100_000)
WORDS = [
    *(
        "",
        " ",
        "a",
        "NA",
        "nan",
        "true",
        "#",
        '"',
        "é",
        "\0",
        "0",
        "-1",
        "1.5",
        "1,5",
        "1.234",
        "1e999",
        "9" * 25,
        "+5",
    ),
    *(
        "2025-01-06",
        "1690-01-01",
        "2249-12-31 23:59:60",
        "2025-10-26 02:30",
        "01/02/2025",
        "13.1.25",
        "10:00",
        "2025-01",
    ),
    *(
        "2025-01-06T10:00:00+01:00",
        "1736157600",
        "1736157600123",
        "20250106",
        "45670",
        "0000-00-00",
        "2025-01-06 25:61",
    ),
]
NAMES = ["id", "timestamp", "date", "time", "value", "x", "", "ID", "series", "values", "timestamps", "metric", "hour"]
VALID = {
    Media.CSV: [text.encode() for text in SAME.values()],
    Media.JSON: [json.dumps(body).encode() for body in (ROWS, MATRIX, {"series": [series({"x": [1.5, None, 3]})]})],
    Media.NDJSON: ["\n".join(map(json.dumps, ROWS)).encode()],
    Media.ARROW: [
        arrow(TABLE),
        arrow_file(TABLE, compression="lz4"),
        arrow(TABLE.set_column(0, "id", TABLE["id"].dictionary_encode()), compression="zstd"),
    ],
    Media.PARQUET: [parquet(TABLE), parquet(TABLE, compression="none", use_dictionary=False)],
    Media.XLSX: [workbook(Sheet=SHEET)],
}
queries = st.sampled_from(
    [
        *("", "step=1d", "step=1mo&tz=Europe/Berlin&snap=nearest", "step=10y&tz=America/Havana&features=calendar"),
        *("on_error=skip", "on_error=skip&step=1ns", "time_column=date,time&id_column=x", "time_unit=ms&dayfirst=1"),
        *("value_columns=x&decimal=comma&since=2025-01-06", "id_column=id,x&on_error=skip&start=2025-01-06&step=1w"),
    ]
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS)
documents = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner)
)


def answered(body, query, accept=Media.JSON, **request):
    try:
        return len(reply(body, query, accept=accept, limits=LIMITS, **request)) > 0
    except EvenstepError as error:
        return 400 <= error.status < 500 and len(str(error).encode()) < 1500


@pytest.mark.parametrize("media", Media)
@settings(max_examples=300)
@given(data=st.data(), query=queries, compressed=st.booleans())
def test_damaged_bodies(media, data, query, compressed):
    body = bytearray(data.draw(st.sampled_from(VALID[media])))
    for _ in range(data.draw(st.integers(1, 3))):
        at, patch = data.draw(st.integers(0, len(body))), data.draw(st.binary(max_size=4))
        body[at : at + data.draw(st.sampled_from([len(patch), len(patch), 0, 9]))] = patch
    body = gzip.compress(body) if compressed else bytes(body)
    assert answered(body, query, media=media, encoding="gzip" * compressed)


@given(st.binary(), st.sampled_from(Media), st.sampled_from(["", "gzip", "zstd"]))
def test_noise(body, media, encoding):
    assert answered(body, "", media=media, encoding=encoding)


def tables(cells):
    return st.lists(st.sampled_from(NAMES), min_size=2, max_size=4, unique=True).flatmap(
        lambda names: st.tuples(st.just(names), st.lists(st.tuples(*[cells] * len(names)), min_size=1, max_size=3))
    )


@settings(max_examples=400)
@given(tables(st.sampled_from(WORDS)), st.sampled_from(",;\t"), queries, st.sampled_from(REPLY_MEDIA))
def test_odd_csv(table, delimiter, query, accept):
    assert answered("\n".join(delimiter.join(row) for row in [table[0], *table[1]]), query, accept)


@settings(max_examples=400)
@given(tables(scalars | st.just([1])), queries)
def test_odd_rows(table, query):
    assert answered([dict(zip(table[0], row, strict=True)) for row in table[1]], query)


@settings(max_examples=400)
@given(st.lists(st.tuples(scalars, scalars), max_size=3), queries, st.sampled_from(REPLY_MEDIA))
def test_odd_series(pairs, query, accept):
    assert answered(series([value for _, value in pairs], [time for time, _ in pairs]), query, accept)


@settings(max_examples=200)
@given(documents, queries)
def test_odd_documents(document, query):
    assert answered(json.dumps(document), query, media=Media.JSON)


COLUMNS = [
    *(pa.array([1, None], kind) for kind in (pa.int8(), pa.uint64(), pa.float16(), pa.decimal128(5, 2), pa.date32())),
    *(
        pa.array([2**62, -(2**63)], kind)
        for kind in (pa.int64(), pa.timestamp("ns", "Nowhere"), pa.duration("s"), pa.date64())
    ),
    *(pa.array(["2025-01-06", None], kind) for kind in (pa.string(), pa.string_view(), pa.large_binary())),
    *(pa.array(values).dictionary_encode() for values in (["1", None], [1.5, 2.5], [b"\xff", b""])),
    *(pa.array(values) for values in ([True, None], [[1], []], [{"a": 1}, None], [None, None], [1e300, float("nan")])),
    pa.array([1, 2], pa.time32("s")),
    pa.array([1, 2], pa.timestamp("s")),
    pa.RunEndEncodedArray.from_arrays([2], [1.5]),
]


@settings(max_examples=600)
@given(st.fixed_dictionaries(dict.fromkeys(["id", "date", "time", "x"], st.none() | st.sampled_from(COLUMNS))), queries)
def test_odd_arrow_types(columns, query):
    table = pa.table({name: column for name, column in columns.items() if column is not None})
    assert answered(arrow(table), query, media=Media.ARROW)


@settings(max_examples=400)
@given(
    st.dictionaries(
        st.sampled_from(list(Options.model_fields)), st.sampled_from(WORDS) | st.text(max_size=8), max_size=2
    )
)
def test_odd_options(options):
    assert answered(series([1, 2]), "&".join(f"{name}={value}" for name, value in options.items()), pipeline="outliers")
