"""What an export takes and gives."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from kanident.schema.base import Schema
from kanident.schema.result import OperatingPoint, Verdict

Format = Literal["python", "matlab", "latex", "state_space", "discrete", "pykan", "report"]
# Its phase is right to a degree until the delay has turned the signal by a whole cycle, twice what margins need.
PADE_ORDER = 5
# At higher orders the polynomials' coefficients are badly conditioned.
MAX_PADE_ORDER = 12
FILES: dict[Format, tuple[str, str]] = {
    "python": ("model.py", "text/x-python; charset=utf-8"),
    "matlab": ("model.m", "text/plain; charset=utf-8"),
    "latex": ("model.tex", "text/plain; charset=utf-8"),
    "state_space": ("state_space.json", "application/json"),
    "discrete": ("discrete.json", "application/json"),
    "pykan": ("pykan.zip", "application/zip"),
    "report": ("report.html", "text/html; charset=utf-8"),
}


class ExportRequest(Schema):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Format
    input: str | None = None
    """Only the paths from this input. The `pykan` and `report` formats always hold every path."""
    output: str | None = None
    """Only the paths to this output."""
    sample_time: Annotated[float, Field(ge=1e-15, le=1e9)] | None = None
    """For `discrete`, in seconds. By default the record's."""
    pade_order: Annotated[int, Field(ge=1, le=MAX_PADE_ORDER)] = PADE_ORDER
    """For `python`, and for `matlab` when it runs in Octave: neither has an exact dead time."""


@dataclass(frozen=True)
class Export:
    format: Format
    content: bytes

    @property
    def filename(self) -> str:
        return FILES[self.format][0]

    @property
    def media_type(self) -> str:
        return FILES[self.format][1]


class StateSpace(Schema):
    """x' = A x + B v and y = C x + D v, where v[k](t) is inputs[k] at t - input_delay[k].

    An input whose paths have different dead times has a column for each. All are deviations from the operating point.
    """

    A: list[list[float]]
    B: list[list[float]]
    C: list[list[float]]
    D: list[list[float]]
    inputs: list[str]
    input_delay: list[float]
    outputs: list[str]
    operating_point: OperatingPoint
    verdict: Verdict


class DiscretePath(Schema):
    """z^-delay_samples (b0 + b1 z^-1 + ...) / (1 + a1 z^-1 + ...). The two lists have the same length."""

    input: str
    output: str
    numerator: list[float]
    denominator: list[float]
    delay_samples: int
    difference_equation: str


class Discrete(Schema):
    """Each output is the sum of its paths. All are deviations from the operating point."""

    sample_time: float
    models: list[DiscretePath]
    operating_point: OperatingPoint
    verdict: Verdict
