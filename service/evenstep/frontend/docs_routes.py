"""`/docs`: Swagger UI, with every file served from here. None holds anything of the config, so none needs a key."""

from pathlib import Path

import fastapi_offline
from fastapi import APIRouter, Request
from fastapi.responses import FileResponse

_OWN = Path(__file__).parent / "docs_page"
_SWAGGER_UI = Path(fastapi_offline.__file__).parent / "static"
DOCS_FILES = {
    "/docs": (_OWN / "index.html", "text/html"),
    "/docs/start.js": (_OWN / "start.js", "text/javascript"),
    "/docs/swagger-ui-bundle.js": (_SWAGGER_UI / "swagger-ui-bundle.js", "text/javascript"),
    "/docs/swagger-ui.css": (_SWAGGER_UI / "swagger-ui.css", "text/css"),
}
# The page holds a key, so it may load nothing from elsewhere and send nothing there.
_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'"}


def docs_routes() -> APIRouter:
    async def send_file(request: Request) -> FileResponse:
        file, media_type = DOCS_FILES[request.scope["path"]]
        return FileResponse(file, media_type=media_type, headers=_HEADERS)

    router = APIRouter(include_in_schema=False)
    for path in DOCS_FILES:
        router.get(path)(send_file)
    return router
