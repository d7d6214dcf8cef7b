"""Using a job's model: export, simulate, validate, tune and linearise.

The numerical modules are imported on first use, which keeps SciPy out of the service's start-up.
"""

from collections.abc import Mapping
from typing import Annotated, Any

from anyio import from_thread, to_thread
from fastapi import APIRouter, Query, Response

from kanident.data.experiment import Experiment
from kanident.present.report import report_html
from kanident.schema.errors import ModelError
from kanident.schema.export import FILES, Discrete, Export, ExportRequest, StateSpace
from kanident.schema.linearisation import Linearisation
from kanident.schema.options import Options
from kanident.schema.tuning import Pairing, Tuning, TuningRequest
from kanident.schema.validation import ModelKind, Validation
from kanident_service.dependencies import Succeeded, SucceededJob
from kanident_service.offload import in_renderer
from kanident_service.openapi import UPLOAD
from kanident_service.shares import Shares
from kanident_service.simulating import Simulation, SimulationRequest, simulation_json
from kanident_service.uploads import Body, Received

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["models"])

_VALIDATIONS = Shares(total=4, each=2)  # each may hold millions of rows

_FILES = {kind.partition(";")[0]: {"schema": {"type": "string"}} for _, kind in FILES.values() if "json" not in kind}
_SIMULATION = {"required": True, "content": {"application/json": {"schema": SimulationRequest.model_json_schema()}}}


@router.get("/export", response_model=StateSpace | Discrete, responses={200: {"content": _FILES}})
async def export_model(job: Succeeded, request: Annotated[ExportRequest, Query()]) -> Response:
    """The model for another tool, as a file."""
    if request.format == "report":
        stored = await to_thread.run_sync(lambda: (job.result, job.traces))
        export = Export("report", (await in_renderer(job.owner, report_html, *stored, job.name, request)).encode())
    else:
        export = await to_thread.run_sync(_export, job, request)
    headers = {"Content-Disposition": f'attachment; filename="{export.filename}"', "X-Content-Type-Options": "nosniff"}
    return Response(export.content, headers=headers, media_type=export.media_type)


def _export(job: SucceededJob, request: ExportRequest) -> Export:
    from kanident.present.exports import writers

    return Export("pykan", job.checkpoint) if request.format == "pykan" else writers.export_model(job.result, request)


@router.post("/simulate", response_model=Simulation, openapi_extra={"requestBody": _SIMULATION})
async def simulate_model(job: Succeeded, body: Received) -> Response:
    """The output for an input of yours, in absolute values, from rest at the operating point or from `output`."""
    content = await body.work_on(
        simulation_json, await to_thread.run_sync(lambda: job.result), body.fields.get("model")
    )
    return Response(content, media_type="application/json")


@router.post("/validate", openapi_extra=UPLOAD)
async def validate_model(
    job: Succeeded,
    body: Received,
    model: Annotated[ModelKind, Query(description="`linear` leaves blocks and the nonlinear equation out.")] = "auto",
) -> Validation:
    """The model's fit to another record, which is read with the job's columns where it has them."""
    async with _VALIDATIONS.of(job.owner):
        return await to_thread.run_sync(_validate, job, body, body.fields.pop("model", model))


def _validate(job: SucceededJob, body: Body, model: ModelKind) -> Validation:
    from kanident.analysis.validation import read_like
    from kanident.present.analyses import validate_with_plots

    def read(fields: Mapping[str, Any]) -> tuple[Experiment, Options]:
        upload = from_thread.run(body.read, fields)
        return upload.experiment, upload.options

    return validate_with_plots(job.result, *read_like(job.result, read, body.fields), model)


@router.get("/tuning")
def tune_controller(job: Succeeded, request: Annotated[TuningRequest, Query()]) -> Tuning:
    """A controller's gains with their margins and responses, or those of the gains that you give.

    Where the rule does not suit the plant, the loop would be unstable or the model is poor, the answer is a problem
    document that says so.
    """
    from kanident.present.analyses import tune_with_plots

    return tune_with_plots(job.result, request)


@router.get("/pairing")
def pair_loops(job: Succeeded) -> Pairing:
    """Which input should hold which output, and whether the outputs can be controlled apart."""
    from kanident.analysis.tuning.pairing import pairing

    return pairing(job.result)


@router.get("/linearization")
def linearize_equation(
    job: Succeeded,
    input: Annotated[float | None, Query(description="Linearise where the plant rests at this input.")] = None,
    output: Annotated[float | None, Query(description="Linearise where the plant rests at this output.")] = None,
) -> Linearisation:
    """The nonlinear equation's transfer function for small moves around a point of rest.

    Give the input or the output. With neither, the point is the record's first output.
    """
    from kanident.systems.equation_linearisation import linearise

    if job.result.equation is None:
        raise ModelError("This result has no nonlinear equation. Use its transfer function, or send nonlinear=true.")
    return linearise(job.result.equation, input=input, output=output)
