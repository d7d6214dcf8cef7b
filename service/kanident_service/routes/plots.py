"""A job's plots, as specifications and as images, and its formulas as MathML."""

from typing import Any

import orjson
from anyio import to_thread
from fastapi import APIRouter, Response

from kanident.present.mathml import formulas
from kanident.present.plots import ImageFormat, PlotName, Spec, job_plots, plot_builders, render
from kanident_service.dependencies import Succeeded, SucceededJob
from kanident_service.offload import in_renderer
from kanident_service.refusals import ApiError

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["plots"])

_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}
# An SVG that is opened directly is a document, so it gets leave to do nothing but draw.
_INERT = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}


def _documented(image_format: ImageFormat) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {_MEDIA_TYPES[image_format]: {"schema": {"type": "string", "format": "binary"}}}}}


@router.get("/plots", response_model=dict[PlotName, Spec])
def get_plots(job: Succeeded) -> Response:
    """Vega-Lite specifications with their data inline, by name.

    `comparison` needs the option `compare`, `blocks` a block, and `edges` an equation. Every job has the others.
    """
    return Response(orjson.dumps(job_plots(job.result, job.traces)), media_type="application/json")


@router.get("/plots/{name}.png", response_class=Response, responses=_documented("png"))
async def get_plot_png(job: Succeeded, name: PlotName) -> Response:
    """One plot, rendered at twice its nominal size."""
    return await _image(job, name, "png")


@router.get("/plots/{name}.svg", response_class=Response, responses=_documented("svg"))
async def get_plot_svg(job: Succeeded, name: PlotName) -> Response:
    """One plot, rendered as vector graphics."""
    return await _image(job, name, "svg")


@router.get("/mathml")
def get_mathml(job: Succeeded) -> dict[str, str]:
    """MathML for every `latex` in the result, by that LaTeX."""
    return formulas(job.result)


async def _image(job: SucceededJob, name: str, image_format: ImageFormat) -> Response:
    spec = await to_thread.run_sync(_specification, job, name)
    image = await in_renderer(job.owner, render, spec, image_format)
    return Response(image, headers=_INERT, media_type=_MEDIA_TYPES[image_format])


def _specification(job: SucceededJob, name: str) -> Spec:
    builders = plot_builders(job.result, job.traces)
    if name not in builders:
        raise ApiError("not_found", f"This job has no plot {name!r}. Its plots are {', '.join(builders)}.")
    return builders[name](job.result, job.traces)
