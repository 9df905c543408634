"""`Accept` and `Content-Encoding`."""

import zlib

import pytest

from evenstep.core.limits import Limits
from evenstep.formats.media import Media, reply_media
from tests.formats.reading import error_of, read

CSV = b"time,value\n" + b"2026-03-01T00:00:00Z,1\n" * 100


@pytest.mark.parametrize(
    ("accept", "media"),
    [
        ("", Media.JSON),
        ("*/*", Media.JSON),
        ("application/*", Media.JSON),
        ("image/png", Media.JSON),
        (";;,q=,/", Media.JSON),
        ("text/html,application/xhtml+xml,application/xml;q=0.9,image/webp,*/*;q=0.8", Media.JSON),
        ("text/html, image/gif, *; q=.2, */*; q=.2", Media.JSON),
        ("text/*", Media.CSV),
        ("*/*, text/csv", Media.CSV),
        ("text/csv, application/json", Media.CSV),
        ("text/csv;q=0.5, */*", Media.JSON),
        ("Text/CSV ;\tQ=0.9 , application/json; q=0.8", Media.CSV),
        ("text/*, text/csv;q=0", Media.JSON),
        ("text/csv;q=0", Media.JSON),
        ("text/csv;q=high", Media.JSON),
        ("application/json;q=0", Media.CSV),
        ("application/*, application/json;q=0.000", Media.ARROW),
        ("*/*;q=0, application/vnd.apache.parquet;q=0.001", Media.PARQUET),
        ("*/*;q=0", Media.JSON),
        ('text/html;note="a,text/csv;b"', Media.JSON),
        ("text/csv;charset=utf-8;q=0.4,application/json;q=0.3", Media.CSV),
    ],
)
def test_the_reply_has_the_most_wanted_format(accept, media):
    assert reply_media(accept) is media


def test_deflate_is_read_within_the_size_limit():
    body = zlib.compress(CSV)
    assert read(body, encoding="Deflate") == read(CSV)
    assert error_of(body, encoding="deflate", limits=Limits(len(CSV) - 1)).code == "body_too_large"


@pytest.mark.parametrize("body", [CSV, zlib.compress(CSV)[:-8]])
def test_damaged_deflate_is_refused(body):
    assert "not valid deflate" in str(error_of(body, encoding="deflate"))
