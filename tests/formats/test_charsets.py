import json

import pytest

from evenstep.core.limits import Limits
from evenstep.formats.charsets import as_utf8, json_as_utf8
from evenstep.formats.inference import Inference
from evenstep.formats.media import Media, body_format
from tests.formats.reading import error_of, read

ROWS = [{"id": "Süd €", "date": f"2025-01-0{day}", "x": day} for day in (1, 2)]
TEXTS = {
    Media.CSV: "id,date,x\r\nSüd €,2025-01-01,1\r\nSüd €,2025-01-02,2\r\n",
    Media.JSON: json.dumps(ROWS, ensure_ascii=False),
    Media.NDJSON: "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
}
EXPECTED = {"Süd €": {"time": ["2025-01-01", "2025-01-02"], "x": [1, 2]}}
every_format = pytest.mark.parametrize("media", TEXTS)


@every_format
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_needs_no_charset(media, mark, encoding):
    body = (mark + TEXTS[media]).encode(encoding)
    for declared in ("", "; charset=utf-8", f"; charset={encoding}", f"; charset={encoding[:6]}"):
        assert read(body, media=media + declared) == EXPECTED


@every_format
@pytest.mark.parametrize("charset", ["windows-1252", "iso-8859-15", "gb18030"])
def test_a_declared_charset_is_honoured(media, charset):
    body = TEXTS[media].encode(charset)
    assert read(body, media=f"{media}; charset={charset}") == EXPECTED
    error = error_of(body, media=media)
    assert (error.status, error.code) == (400, "wrong_charset")
    assert "charset=" in str(error)
    assert "1252" not in str(error)


@every_format
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_outranks_the_charset(media, encoding):
    assert read(TEXTS[media].encode(encoding), media=f"{media}; charset=windows-1252") == EXPECTED


@pytest.mark.parametrize("media", [Media.JSON, Media.NDJSON])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be"])
@pytest.mark.parametrize("charset", ["iso-8859-1", "us-ascii", "utf-16le", "nonesuch"])
def test_json_in_unicode_may_declare_anything(media, encoding, charset):
    assert read(TEXTS[media].encode(encoding), media=f"{media}; charset={charset}") == EXPECTED


def test_a_declared_byte_order_outranks_the_zero_bytes():
    body = "一,date\n1,2025-01-01\n".encode("utf-16-le")
    assert read(body, media="text/csv; charset=utf-16le")["0"]["一"] == [1]


@every_format
@pytest.mark.parametrize("charset", ["nonesuch", "punycode", "zlib"])
def test_what_is_no_charset_is_a_415(media, charset):
    error = error_of(TEXTS[media].encode("cp1252"), media=f"{media}; charset={charset}")
    assert (error.status, error.code) == (415, "unsupported_charset")


@every_format
def test_the_size_limit_holds_for_the_text_as_utf8(media):
    body = TEXTS[media].replace("€", "€" * 300).encode("cp1252")
    assert error_of(body, media=f"{media}; charset=cp1252", limits=Limits(len(body))).code == "body_too_large"


@pytest.mark.parametrize("convert", [as_utf8, json_as_utf8])
def test_clean_utf8_is_not_copied(convert):
    body = TEXTS[Media.JSON].encode()
    assert convert(body, "utf-8", Limits()) is body


@pytest.mark.parametrize("declared", ["", "; charset=UTF-8", '; charset="utf8"'])
def test_utf8_has_one_name(declared):
    assert body_format(Media.JSON + declared, "").charset == "utf-8"


@pytest.mark.parametrize(("encoding", "charset"), [("utf-16", "utf-8"), ("cp1252", "cp1252"), ("utf-8", "latin-1")])
def test_an_inference_header_is_read_as_json_is(encoding, charset):
    assert Inference.parse('{"id": "Süd", "inputs": []}'.encode(encoding), "", charset).header.id == "Süd"
