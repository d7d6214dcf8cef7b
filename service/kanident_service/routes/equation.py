"""Using a job's nonlinear equation."""

from typing import Annotated

from fastapi import APIRouter, Query

from kanident.schema.errors import ModelError
from kanident.schema.linearisation import Linearisation
from kanident.systems.equation_linearisation import linearise
from kanident_service.dependencies import Succeeded

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["models"])


@router.get("/linearization")
def linearize_equation(
    job: Succeeded,
    input: Annotated[float | None, Query(description="Linearise where the plant rests at this input.")] = None,
    output: Annotated[float | None, Query(description="Linearise where the plant rests at this output.")] = None,
) -> Linearisation:
    """The nonlinear equation's transfer function for small moves around a point of rest.

    Give the input or the output. With neither, the point is the record's first output.
    """
    if job.result.equation is None:
        raise ModelError("This result has no nonlinear equation. Use its transfer function, or send nonlinear=true.")
    return linearise(job.result.equation, input=input, output=output)
