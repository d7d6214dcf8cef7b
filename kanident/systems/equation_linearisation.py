"""An equation's transfer function for small moves around a point of rest."""

import numpy as np

from kanident.schema.base import Notice
from kanident.schema.equation import Equation, Term, Variable
from kanident.schema.errors import ModelError, OptionError
from kanident.schema.linearisation import Linearisation
from kanident.schema.result import Root, TransferFunction
from kanident.systems.equation_simulation import rate_of, resting_inputs, resting_outputs, span

# Central differences over this share of a covered range are right to about ten digits.
DIFFERENCE = 1e-6
# An input and an output that are both given count as one point of rest within this share of the input's range.
REST_TOLERANCE = 0.01
# From the middle of a covered range, in its lengths: just over half, so that the record's own ends count as inside.
INSIDE_RANGE = 0.51


def linearise(equation: Equation, *, input: float | None = None, output: float | None = None) -> Linearisation:
    """Linearises where the plant rests at this input or this output. With neither, at the record's first output.

    Give both only where one does not fix the other, as in an integrating plant.
    """
    smooth = equation.model_copy(update={"terms": tuple(t for t in equation.terms if not _is_friction(t))})
    input, output = _operating_point(smooth, input, output)
    gain, denominator = _tangent(smooth, input, output)
    poles = sorted(np.roots(denominator), key=lambda pole: (abs(pole), -pole.imag))
    notices = _outside_range(equation, input, output)
    if len(smooth.terms) < len(equation.terms):
        message = "Friction has no slope at rest, so it is left out. Small moves will stick."
        notices.append(Notice(code="friction_left_out", message=message))
    if not gain:
        message = "Small moves of the input have no effect here. Choose a point where the input acts."
        notices.append(Notice(code="no_gain", message=message))
    return Linearisation(
        input=input,
        output=output,
        transfer_function=_transfer_function(gain, denominator, equation.delay),
        poles=[Root(real=pole.real, imag=pole.imag) for pole in poles],
        gain=gain,
        stable=all(pole.real < 0 for pole in poles),
        notices=notices,
    )


def _is_friction(term: Term) -> bool:
    return any(f.variable == "dy" and f.shape in ("sign", "signed_sqrt") and not f.centre for f in term.factors)


def _operating_point(equation: Equation, input: float | None, output: float | None) -> tuple[float, float]:
    if not all(np.isfinite(value) for value in (input, output) if value is not None):
        raise OptionError("The input and the output must be finite numbers.")
    if output is None and input is not None:
        if outputs := resting_outputs(equation, input):
            return input, outputs[0]
        raise ModelError(f"The equation does not come to rest at input {input:g}. Give another input, or an output.")
    output = equation.initial_output if output is None else output
    inputs = resting_inputs(equation, output)
    if not inputs:
        raise ModelError(f"No input holds the output at {output:g}. Give another output, or an input.")
    nearest = inputs[0] if input is None else min(inputs, key=lambda u: abs(u - input))
    if input is not None and abs(nearest - input) > REST_TOLERANCE * span(equation, "u"):
        raise ModelError(f"The output rests at {output:g} for input {nearest:g}, not {input:g}. Give just one of them.")
    return nearest, output


def _tangent(equation: Equation, input: float, output: float) -> tuple[float, list[float]]:
    """The gain and the denominator."""
    rate = rate_of(equation)
    point = np.array([output, 0.0, input])

    def slope(place: int, variable: Variable) -> float:
        step = DIFFERENCE * span(equation, variable)
        move = step * np.eye(3)[place]
        return (rate(*(point + move)) - rate(*(point - move))) / (2 * step)

    damping = [-slope(1, "dy")] if equation.order == 2 else []
    denominator = np.array([1.0, *damping, -slope(0, "y")]) + 0.0  # adding 0 turns -0 into 0
    lowest = denominator[np.flatnonzero(denominator)[-1]]
    numerator = slope(2, "u") / lowest
    if not np.isfinite([numerator, *denominator]).all() or not denominator[-2:].any():
        raise ModelError(f"The equation has no usable slope at input {input:g} and output {output:g}. Choose another.")
    return float(numerator), (denominator / lowest + 0.0).tolist()


def _outside_range(equation: Equation, input: float, output: float) -> list[Notice]:
    notices = []
    point: dict[Variable, tuple[str, float]] = {"u": ("input", input), "y": ("output", output)}
    for variable, (name, value) in point.items():
        low, high = equation.ranges[variable]
        if abs(value - (low + high) / 2) > INSIDE_RANGE * (high - low):
            message = f"The record's {name} covered {low:.6g} to {high:.6g}. At {value:.6g} the equation is a guess."
            notices.append(Notice(code="outside_range", message=message))
    return notices


def _transfer_function(gain: float, denominator: list[float], delay: float) -> TransferFunction:
    def polynomial(digits: str, times: str, power: str) -> str:
        powers = ["", f"{times}s", f"{times}s{power}2"]
        terms = [f"{c:{digits}}{powers[k]}" for k, c in enumerate(reversed(denominator)) if c]
        return " + ".join(reversed(terms)).replace("+ -", "- ")

    return TransferFunction(
        text=f"{gain!r}/({polynomial('', '*', '**')})" + (f"*exp(-{delay!r}*s)" if delay else ""),
        latex=rf"\frac{{{gain:.4g}}}{{{polynomial('.4g', ' ', '^')}}}" + (f" e^{{-{delay:.4g} s}}" if delay else ""),
        numerator=[gain],
        denominator=denominator,
        delay=delay,
    )
