"""Shows how an upload would be read."""

from typing import Any

from fastapi import APIRouter

from kanident.present.plots import preview_plot
from kanident.schema.base import Notice
from kanident.schema.summary import RecordSummary
from kanident_service.openapi import UPLOAD
from kanident_service.uploads import Uploaded

router = APIRouter(prefix="/v1/records", tags=["records"])


class Preview(RecordSummary):
    """What `result.record` would be, with a plot."""

    notices: list[Notice]
    plot: dict[str, Any]
    """A Vega-Lite specification of the inputs and outputs."""


@router.post("/preview", openapi_extra=UPLOAD)
def preview_record(upload: Uploaded) -> Preview:
    """Takes what `POST /v1/jobs` takes, and starts no job."""
    experiment = upload.experiment
    return Preview(**dict(experiment.summary), notices=list(experiment.notices), plot=preview_plot(experiment))
