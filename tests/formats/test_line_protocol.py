import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenstep.errors import BodyTooLargeError, InvalidInputError, MalformedBodyError
from evenstep.formats.labelled_ids import labelled_id
from evenstep.formats.line_protocol import precision_unit, read_line_protocol

NOW = 1_800_000_000 * 10**9


def read(text, precision=None):
    body = text.encode() if isinstance(text, str) else text
    readings = read_line_protocol(body, precision_unit(precision), NOW).readings
    samples = list(zip(readings.times.tolist(), readings.values[0].tolist(), strict=True))
    return {name: samples[readings.offsets[i] : readings.offsets[i + 1]] for i, name in enumerate(readings.ids)}


def test_each_numeric_field_is_a_series():
    text = 'pump,site=b,hall=2 t=-1.5e1,n=-3i,u=18446744073709551615u,on=t,off=FALSE,note="a=1, b=2\n\\" c",x=.5 7\n'
    values = {"t": -15.0, "n": -3.0, "u": 2.0**64, "on": 1.0, "off": 0.0, "x": 0.5}
    assert read(text) == {f'pump_{name}{{hall="2",site="b"}}': [(7, value)] for name, value in values.items()}


def test_a_file_as_people_save_it():
    text = "\ufeff# readings\r\n\r\n  m,b=2,a=1 v=2  20 \r\nm,a=1,b=2 v=1 10\r\nm v=3\r\n# the end"
    assert read(text) == {'m_v{a="1",b="2"}': [(10, 1.0), (20, 2.0)], "m_v": [(NOW, 3.0)]}
    assert read("") == read("\n") == read('m note="only text"') == {}


def test_escapes():
    assert list(read(r"a\ b\,c=d,k\=\ =v\,\=w,path=C:\dir\\x,q=\"é f\ \,\==1")) == [
        r'a b,c=d_f ,={k= ="v,=w",path="C:\\dir\\\\x",q="\\\"é"}'
    ]


def test_infinities_and_nan_are_missing_values():
    assert not any(math.isfinite(samples[0][1]) for samples in read("m a=NaN,b=-inf,c=1e999").values())


NAMES = st.text(' ,="\\aé{}', min_size=1, max_size=6).filter(lambda text: not text.endswith("\\"))


@given(st.dictionaries(NAMES, NAMES, max_size=3), NAMES, st.floats(allow_nan=False, allow_infinity=False), st.text())
def test_what_the_influxdb_client_writes_is_read_back(tags, key, value, note):
    influx = pytest.importorskip("influxdb_client")
    point = influx.Point.from_dict(
        {"measurement": "m 1,", "tags": tags, "fields": {key: value, "note": note}, "time": 5}
    )
    assert read(point.to_line_protocol()) == {labelled_id(f"m 1,_{key}", tags.items()): [(5, value)]}


@pytest.mark.parametrize(
    ("precision", "unit"),
    {"ns": 1, "n": 1, "us": 10**3, "u": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}.items(),
)
def test_precision(precision, unit):
    assert read("m v=1 -12\nm v=2", precision) == {"m_v": [(-12 * unit, 1.0), (NOW, 2.0)]}


def test_an_unknown_precision_is_refused():
    with pytest.raises(InvalidInputError, match="precision"):
        precision_unit("seconds")


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("id,timestamp,value", "malformed_body", "not of the form"),
        ("m", "malformed_body", "not of the form"),
        ("m,tag= v=1", "malformed_body", "not of the form"),
        ("m a=1,b=warm 5", "malformed_body", "'b=warm 5' is not a field"),
        ("m v=1_000", "malformed_body", "'v=1_000' is not a field"),
        ("m v=1,5", "malformed_body", "'5' is not a field"),
        ("m v=1.5i", "malformed_body", "not a field"),
        ("m v=-1u", "malformed_body", "not a field"),
        ('m v="open', "malformed_body", "not a field"),
        ("m v=1 2027-01-01", "malformed_body", "the time '2027-01-01'"),
        ("m v=1 1800000000.5", "malformed_body", "the time"),
        ("m v=1 9999999999999999999", "invalid_time", "outside the years"),
        ("m v=1 1800000000", "ambiguous_time", "precision=s "),
        ("m v=1 1800000000000", "ambiguous_time", "precision=ms "),
        ("m,a=1,a=2 v=1", "invalid_id", "twice"),
        (f"m,a={'x' * 5000} v=1", "invalid_id", "over the limit"),
        ("m,a=\xe9 v=1", "wrong_charset", "UTF-8"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_line_is_named(line, code, cause):
    with pytest.raises(MalformedBodyError, match=f"^line 4: .*{cause}") as caught:
        read(f"m v=1 1\n\n# comment\n{line}\nm v=2 2".encode("latin-1"))
    assert (caught.value.code, caught.value.row) == (code, 4)


def test_tags_that_many_fields_repeat_are_bounded():
    with pytest.raises(BodyTooLargeError, match="ids"):
        read(f"m,a={'x' * 4000} " + "v=1," * 100_000 + "v=1")


def test_a_streams_own_scores_are_not_taken_back():
    assert list(read("prometheus evenstep_series_score=1,up=1")) == ["prometheus_up"]
