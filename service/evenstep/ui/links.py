"""Addresses of the page's views, as `static/lib/address.js` reads them."""

from urllib.parse import urlencode

from evenstep.core.instants import rfc3339


def page_url(service_url: str) -> str:
    return f"{service_url}/ui"


def series_url(page: str, stream: str, series: str, column: str, time: int) -> str:
    """One column of a stream's series, opened at this time."""
    return f"{page}#/streams/{stream}?{urlencode({'id': series, 'column': column, 'at': rfc3339(time)}, safe=':')}"
