"""Runs a result's model on an input of the user's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from kanident.data.limits import MAX_MAGNITUDE, check_shape
from kanident.schema.arrays import Floats
from kanident.schema.base import Notice
from kanident.schema.equation import Equation, Variable
from kanident.schema.errors import ModelError, OptionError, RecordError
from kanident.schema.result import Result
from kanident.schema.validation import ModelKind
from kanident.systems.equation_simulation import resting_outputs, simulate_equation
from kanident.systems.paths import input_names, output_names, plant_of

# From the middle of the covered range, in its lengths: a tenth beyond either end still counts as covered.
NEAR_RANGE = 0.6


@dataclass(frozen=True)
class SimulatedResponse:
    time: Floats
    output: Floats | dict[str, Floats]
    """By name where the model has several outputs, or the input was given by name."""
    model: Literal["linear", "equation"]
    notices: tuple[Notice, ...] = ()
    """`outside_range` where the input or the output leaves what the equation's record covered."""


def simulate(
    result: Result, time: ArrayLike, input: ArrayLike | Mapping[str, ArrayLike], model: ModelKind = "auto"
) -> SimulatedResponse:
    """Absolute outputs for absolute inputs, each held until the next time, from rest at the operating point.

    An input that a mapping leaves out stays at the operating point. `auto` is the nonlinear equation where the
    result has one.
    """
    plants = [plant_of(path) for path in result.models]
    kind = chosen_kind(result, model)
    times = _numbers(time, "time")
    if not (np.diff(times) > 0).all():
        raise RecordError(f"time must increase, but does not after sample {np.argmin(np.diff(times) > 0)}.")
    check_shape(len(times), len(result.models))
    inputs = _inputs(result, input, len(times))
    point = result.operating_point
    outputs = {name: np.full(len(times), point.outputs[name]) for name in output_names(result.models)}
    notices: tuple[Notice, ...] = ()
    if kind == "equation" and (equation := result.equation):
        levels = inputs.get(equation.input, np.full(len(times), point.inputs[equation.input]))
        outputs[equation.output] = _from_equation(result, equation, times, levels)
        notices = tuple(_outside_range(equation, times, levels, outputs[equation.output]))
    else:
        for name, levels in inputs.items():
            moves = np.diff(levels, prepend=point.inputs[name])
            moved = np.flatnonzero(moves)
            for path, plant in zip(result.models, plants, strict=True):
                if path.input == name:
                    outputs[path.output] += plant.respond(times, times[moved], moves[moved])
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise ModelError("The model's output grows past any number. Simulate a shorter time.")
    by_name = len(outputs) > 1 or _is_named(input)
    return SimulatedResponse(times, outputs if by_name else next(iter(outputs.values())), kind, notices)


def chosen_kind(result: Result, model: ModelKind) -> Literal["linear", "equation"]:
    if model not in ("auto", "linear", "equation"):
        raise OptionError(f"model is {model!r}, but must be 'auto', 'linear' or 'equation'.")
    if model == "equation" and result.equation is None:
        raise ModelError("This result has no nonlinear equation. Leave model out, or identify with nonlinear=true.")
    return "linear" if model == "linear" or result.equation is None else "equation"


def _from_equation(result: Result, equation: Equation, time: Floats, levels: Floats) -> Floats:
    before = result.operating_point.inputs[equation.input]
    # A rest outside the covered range is a guess. There the plant starts where its record did.
    low, high = equation.ranges["y"]
    rests = (y for y in resting_outputs(equation, before) if abs(y - (low + high) / 2) <= NEAR_RANGE * (high - low))
    # A row an instant earlier holds the operating point's input, which the dead time carries on.
    earlier = time[0] - 1e-9 * max(abs(time[0]), result.record.sample_time)
    held = np.append(earlier, time), np.append(before, levels)
    return simulate_equation(equation, *held, next(rests, equation.initial_output))[1:]


def _outside_range(equation: Equation, time: Floats, input: Floats, output: Floats) -> Iterator[Notice]:
    signals: dict[Variable, tuple[str, Floats]] = {"u": ("input", input), "y": ("output", output)}
    for variable, (name, values) in signals.items():
        low, high = equation.ranges[variable]
        distances = np.abs(values - (low + high) / 2)
        if (outside := distances > NEAR_RANGE * (high - low)).any():
            message = (
                f"The record's {name} covered {low:.6g} to {high:.6g}, but here it reaches "
                f"{values[distances.argmax()]:.6g}. From {time[outside.argmax()]:.6g} s on, the simulation is a guess."
            )
            yield Notice(code="outside_range", message=message)


def _is_named(input: Any) -> bool:
    return isinstance(input, Mapping) or hasattr(input, "columns")  # a data frame is no Mapping


def _inputs(result: Result, input: Any, count: int) -> dict[str, Floats]:
    names = input_names(result.models)
    if not _is_named(input):
        if len(names) > 1:
            raise RecordError(f"The model has the inputs {names}. Give input as an object from name to array.")
        input = {names[0]: input}
    inputs = {}
    for name in input:
        if name not in names:
            raise RecordError(f"The model has no input {name!r}. Its inputs are {names}.")
        inputs[name] = _numbers(input[name], f"input {name!r}")
        if len(inputs[name]) != count:
            raise RecordError(f"time has {count} samples and input {name!r} has {len(inputs[name])}. They must match.")
    return inputs


def _numbers(samples: ArrayLike, what: str) -> Floats:
    fault = RecordError(f"{what} must be one array of numbers, none of them missing or beyond {MAX_MAGNITUDE:g}.")
    try:
        given = np.asarray(samples)
        if given.dtype.kind in "cmM":  # these would convert, to something else than was meant
            raise fault
        values = np.ascontiguousarray(given, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise fault from None
    if given.ndim != 1 or not len(values) or not (np.abs(values) <= MAX_MAGNITUDE).all():
        raise fault
    return values
