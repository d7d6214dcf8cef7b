"""Serves the web page. Its files hold no data, so they need no API key."""

from importlib.metadata import version

import anyio
from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

from kanident.present.plots.rendering import script_bundle
from kanident_service.offload import in_renderer

router = APIRouter(include_in_schema=False)

_FILES = StaticFiles(packages=[("kanident_service.web", "static")])
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # always revalidated, so that an upgrade never mixes old modules with new
}


class _Bundle:
    """Made once, on first use: it takes a second."""

    def __init__(self) -> None:
        self._script = ""
        self._making = anyio.Lock()

    async def script(self) -> str:
        async with self._making:
            self._script = self._script or await in_renderer("", script_bundle)
        return self._script


_BUNDLE = _Bundle()


@router.get("/")
async def page(request: Request) -> Response:
    return await static_file("index.html", request)


@router.get("/static/{name}")
async def static_file(name: str, request: Request) -> Response:
    response = await _FILES.get_response(name, request.scope)
    response.headers.update(_HEADERS)
    return response


@router.get("/vega.js")
async def vega_bundle(request: Request) -> Response:
    headers = _HEADERS | {"ETag": f'"{version("vl-convert-python")}-{version("kanident")}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(await _BUNDLE.script(), headers=headers, media_type="text/javascript")
