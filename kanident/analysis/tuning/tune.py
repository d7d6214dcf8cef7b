"""From a result to its gains, with their warnings and the loop's responses."""

from dataclasses import dataclass

from kanident.analysis.tuning.design import Shown, design
from kanident.analysis.tuning.loop import open_loop
from kanident.analysis.tuning.responses import Response, respond
from kanident.analysis.tuning.rules import parallel_form, series_form
from kanident.schema.base import Notice
from kanident.schema.equation import Equation
from kanident.schema.errors import ModelError
from kanident.schema.result import Model, Result
from kanident.schema.tuning import DesignModel, Tuning, TuningRequest
from kanident.systems.equation_linearisation import linearise
from kanident.systems.paths import input_names, output_names, plant_of, select_one
from kanident.systems.plant import Plant

# An Ms of 2 bears an error of up to half the response. This fit, in percent, leaves an error of a tenth.
DOUBTFUL_EQUATION_FIT = 90
# This one leaves three tenths, which is most of that margin.
POOR_EQUATION_FIT = 70
# An interval that reaches this share of the gain has reached 0, as where the record allows that there is no path.
NEAR_ZERO = 0.01
# Notices after which a model may fit well, and still not be what a controller would meet.
REFUSALS = {
    "unit_step": "the size of the step was only assumed",
    "constant_input": "the size of the step was only assumed",
    "gain_contradicted": "the record does not bear out the gain that was given",
    "closed_loop": "the model is not of the plant",
    "feedback": "the test was not in open loop",
    "backlash": "integral action makes a loop with play cycle",
}


@dataclass(frozen=True)
class TunedLoop:
    tuning: Tuning  # without plots
    setpoint: Response  # to a unit step in the set point
    load: Response  # to a unit step at the plant's input


def tune(result: Result, request: TuningRequest) -> TunedLoop:
    """Gains with their margins and responses, or a ModelError that says why there are none."""
    model = select_one(result, request.input, request.output)
    _check_record(result)
    if result.equation is not None and request.set_point is not None:
        simple, warnings = _linearised(result.equation, request.set_point)
        plant = simple
        error = None
    else:
        simple = plant_of(model)
        warnings = _linear_warnings(result, model)
        plant = plant_of(model, detailed=True)
        error = model.frequency_error
    record = result.record
    found = design(simple, request, Shown(plant, error, record.sample_time, record.end - record.start))
    gains = found.gains
    if request.controller == "pid" and not gains.td:
        message = "The rule gives this model no derivative action, so the PID is a PI."
        found.notices.append(Notice(code="no_derivative", message=message))

    loop = open_loop(plant, gains, request.filter_time or 0.0)
    bandwidth = found.robustness.gain_crossover or 1 / (found.closed_loop_time or gains.ti)
    setpoint = respond(loop, loop, 1.0, bandwidth)
    load = respond(loop, plant, 0.0, bandwidth)
    tuning = Tuning(
        **dict(gains),
        **dict(found.robustness),
        parallel=parallel_form(gains),
        series=series_form(gains),
        rule=request.rule,
        controller=request.controller,
        closed_loop_time=found.closed_loop_time,
        filter_time=request.filter_time,
        input=model.input or "",
        output=model.output,
        design_model=DesignModel(
            numerator=[found.model.gain], denominator=found.model.denominator, delay=found.model.delay
        ),
        overshoot_percent=max(100 * (setpoint.output.max() - 1), 0.0),
        settling_time=setpoint.settling_time,
        notices=[*warnings, *found.notices],
        plots={},
    )
    return TunedLoop(tuning, setpoint, load)


def _check_record(result: Result) -> None:
    for notice in result.notices:
        if notice.code in REFUSALS:
            raise ModelError(f"Gains would not be safe, as {REFUSALS[notice.code]}. {notice.message}")


def _linear_warnings(result: Result, model: Model) -> list[Notice]:
    """What the user should know before trusting the gains, or a ModelError where they could not be trusted."""
    verdict = next(fit.verdict for fit in result.fits if fit.output == model.output)
    warnings = []
    if result.equation is not None:
        message = (
            "The plant is nonlinear, and its linear model is an average over the test. "
            "Give set_point to tune for the equation at one level of the output."
        )
        warnings.append(Notice(code="nonlinear_plant", message=message))
    if verdict == "poor":
        reasons = "".join(f" {notice.message}" for notice in warnings or result.notices)
        raise ModelError(f"The model's verdict is poor, so gains from it would not be safe.{reasons}")
    gain = model.parameters.get("gain")
    if gain and (gain.ci95 is None or min(end * gain.value for end in gain.ci95) < NEAR_ZERO * gain.value**2):
        raise ModelError(
            "The record does not fix the sign of the gain, so the controller might push the wrong way. "
            "Repeat the test with a larger step, held until the output settles, or give gain or integrator."
        )
    if verdict == "doubtful":
        message = "The model's verdict is doubtful. Read its notices, and try these gains with care."
        warnings.append(Notice(code="doubtful_model", message=message))
    if len(input_names(result.models)) > 1 and len(output_names(result.models)) > 1:
        warnings.append(Notice(code="interaction", message=_interaction(result, model)))
    return [*warnings, *result.notices]


def _linearised(equation: Equation, set_point: float) -> tuple[Plant, list[Notice]]:
    """The result's verdict is on its linear model, so the equation is judged by its own fit."""
    fit = f"The equation fits its record to only {equation.fit_percent:.0f} %"
    if equation.fit_percent < POOR_EQUATION_FIT:
        raise ModelError(f"{fit}, so gains from it would not be safe.")
    tangent = linearise(equation, output=set_point)
    function = tangent.transfer_function
    warnings = list(tangent.notices)
    if equation.fit_percent < DOUBTFUL_EQUATION_FIT:
        warnings.append(Notice(code="doubtful_model", message=f"{fit}. Try these gains with care."))
    return Plant(tuple(function.numerator), tuple(function.denominator), function.delay), warnings


def _interaction(result: Result, model: Model) -> str:
    message = "The margins hold while the plant's other loops are open."
    if result.relative_gain_array is None or model.input is None:
        return message
    row = result.relative_gain_array[output_names(result.models).index(model.output)]
    relative_gain = row[input_names(result.models).index(model.input)]
    if relative_gain < 0:
        advice = "closing the other loops reverses this path's sign and makes this loop unstable. Choose another pair"
    else:
        advice = "the further that is from 1, the more the other loops change this one"
    return f"{message} This pair's relative gain is {relative_gain:.3g}: {advice}."
