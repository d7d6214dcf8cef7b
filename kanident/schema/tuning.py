"""What tuning takes and gives. Times are in seconds, frequencies in rad/s."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from kanident.schema.base import Notice, Schema

Rule = Literal["simc", "imc", "lambda", "amigo"]
Controller = Literal["pi", "pid"]
Seconds = Annotated[float, Field(ge=1e-15, le=1e15)]


class TuningRequest(Schema):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    rule: Rule = "simc"
    """`lambda` is another name for `imc`."""
    controller: Controller = "pi"
    closed_loop_time: Seconds | None = None
    """SIMC's τc or IMC's λ: longer is slower and more robust. AMIGO has none."""
    filter_time: Seconds | None = None
    """The lag of your controller's derivative filter, to be counted in the margins and responses."""
    set_point: Annotated[float, Field(ge=-1e30, le=1e30)] | None = None
    """Where the result has a nonlinear equation, tune for that equation, linearised at this output."""
    input: str | None = None
    """The input that the controller moves, where there are several."""
    output: str | None = None
    """The output that it holds, where there are several."""


class Parallel(Schema):
    """kp + ki/s + kd s"""

    kp: float
    ki: float
    kd: float


class Series(Schema):
    """kp (1 + 1/(ti s)) (1 + td s)"""

    kp: float
    ti: float
    td: float


class Robustness(Schema):
    """Of the loop with the full model and its exact dead time."""

    gain_margin: float | None
    """The factor by which the gain may grow; null where there is no limit."""
    phase_margin: float | None
    """In degrees; null where the loop's gain never passes 1."""
    delay_margin: float | None
    """The further dead time that the loop would bear."""
    ms: float
    """The peak of the sensitivity function. 1.2 to 2 is usual."""
    ms_worst: float | None = None
    """The highest over the models that the record allows. Null where one of them is unstable, or none are stored."""
    gain_crossover: float | None
    phase_crossover: float | None


class DesignModel(Schema):
    """The simpler model to which the rule was applied, highest power first."""

    numerator: list[float]
    denominator: list[float]
    delay: float


class Gains(Schema):
    kp: float
    """The ideal form is kp (1 + 1/(ti s) + td s), acting on set point minus output."""
    ti: float
    td: float


class Tuning(Robustness, Gains):
    """A controller and how its loop behaves."""

    parallel: Parallel
    series: Series | None
    """Null where the controller's zeros are complex, which the series form cannot give."""
    rule: Rule
    controller: Controller
    closed_loop_time: float | None
    """The value in use; null for AMIGO."""
    filter_time: float | None
    input: str
    output: str
    design_model: DesignModel
    overshoot_percent: float
    """After a set-point step."""
    settling_time: float | None
    """After a set-point step, to within 2 %; null where it is too long to simulate."""
    notices: list[Notice]
    plots: dict[str, dict[str, Any]] = Field(repr=False)
    """Vega-Lite specifications: `setpoint` and `load`, the responses to unit steps in set point and plant input."""
