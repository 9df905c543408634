"""Serving the page's files. None holds anything of the config or the data, so none needs a key."""

import gzip
import hashlib
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from evenstep.formats.accept import accepts_gzip

_STATIC = Path(__file__).parent / "static"
_PAGE = "/ui"
_PLOTLY = "/ui/plotly.min.js"
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_OWN_FILES = {f"/ui/{path.relative_to(_STATIC)}": path for path in _STATIC.rglob("*") if path.suffix in _TYPES}
_OWN_FILES[_PAGE] = _OWN_FILES.pop("/ui/index.html")
UI_PATHS = frozenset({"/", "/ui/", _PLOTLY, *_OWN_FILES})

# Plotly adds its rules to an empty <style>, which is all that this hash admits.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}
_find_style_ids = re.compile(rb'document\.getElementById\("([0-9a-f]{64})"\)').findall


class _File(NamedTuple):
    gzipped: bytes
    media_type: str
    etag: str


def ui_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    # Each Location is relative, so that it stays under a proxy's prefix.
    @router.get("/")
    async def root(request: Request) -> Response:
        if "text/html" not in request.headers.get("accept", ""):
            raise HTTPException(404)
        return RedirectResponse("ui", headers={"Vary": "Accept"})

    @router.get("/ui/")
    async def with_slash() -> Response:
        return RedirectResponse("../ui")

    @router.get(_PAGE)
    @router.get("/ui/{_:path}")
    def send_file(request: Request) -> Response:  # not async, so FastAPI runs it on a thread
        if request.scope["path"] not in UI_PATHS:
            raise HTTPException(404)
        file = _load(request.scope["path"])
        headers = _HEADERS | {"ETag": file.etag}
        if file.etag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if accepts_gzip(request.headers.get("accept-encoding", "")):
            return Response(file.gzipped, media_type=file.media_type, headers=headers | {"Content-Encoding": "gzip"})
        return Response(gzip.decompress(file.gzipped), media_type=file.media_type, headers=headers)

    return router


@cache
def _load(url_path: str) -> _File:
    path = _plotly_path() if url_path == _PLOTLY else _OWN_FILES[url_path]
    body = path.read_bytes()
    if url_path == _PAGE:
        body = body.replace(b"<!-- unused styles -->", _unused_styles())
    return _File(gzip.compress(body, 6, mtime=0), _TYPES[path.suffix], f'W/"{hashlib.sha256(body).hexdigest()[:16]}"')


def _plotly_path() -> Path:
    """Found without importing the package, of which nothing else is used."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


def _unused_styles() -> bytes:
    """Plotly adds an inline style for maps unless an element has that style's id. The policy would refuse it."""
    return b"".join(b'<template id="%b"></template>' % each for each in _find_style_ids(_plotly_path().read_bytes()))
