"""Runs a result's model on an input of the user's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kanident.analysis.initial_state import Past, equation_state, from_first_rows
from kanident.data.limits import MAX_MAGNITUDE, check_shape
from kanident.schema.arrays import Floats
from kanident.schema.base import Notice
from kanident.schema.equation import Equation
from kanident.schema.errors import ModelError, OptionError, RecordError
from kanident.schema.result import Fit, Model, Result
from kanident.schema.validation import ModelKind, UsedModel
from kanident.systems import blocks
from kanident.systems.equation_simulation import Driven, resting_outputs
from kanident.systems.middle import added_within
from kanident.systems.paths import input_names, output_names, plant_of
from kanident.systems.plant import Plant, ramped

# From the middle of the covered range, in its lengths: a tenth beyond either end still counts as covered.
NEAR_RANGE = 0.6
# An equation starts from so many measured rows: enough to show its speed, and few enough that it has not strayed.
STARTING_ROWS = 30

Signals = ArrayLike | Mapping[str, ArrayLike]
Measurements = Signals | Sequence[float | None] | Mapping[str, Sequence[float | None]]


@dataclass(frozen=True)
class SimulatedResponse:
    time: Floats
    output: Floats | dict[str, Floats]
    """By name where the model has several outputs, or the input was given by name."""
    model: UsedModel
    notices: tuple[Notice, ...] = ()
    """`outside_range` where the input or the output leaves what a nonlinear model's record covered."""


@np.errstate(over="ignore", invalid="ignore")  # an unstable model overflows, and is refused for that
def simulate(
    result: Result, time: ArrayLike, input: Signals, model: ModelKind = "auto", output: Measurements | None = None
) -> SimulatedResponse:
    """Absolute outputs for absolute inputs, from rest at the operating point, or from the state that `output` shows.

    An input that a mapping leaves out stays at the operating point. `output` holds the first rows' measurements.
    `auto` is the nonlinear equation where the result has one, and else the detailed model with any blocks.
    """
    plants = [plant_of(path, detailed=model != "linear") for path in result.models]
    kind = chosen_kind(result, model)
    times = _numbers(time, "time")
    if not (np.diff(times) > 0).all():
        raise RecordError(f"time must increase, but does not after sample {np.argmin(np.diff(times) > 0)}.")
    check_shape(len(times), len(result.models))
    inputs = _inputs(result, input, len(times))
    measured = {} if output is None else _outputs(result, output, len(times))
    point = result.operating_point
    outputs = {}
    notices: list[Notice] = []
    if kind == "equation" and (equation := result.equation):
        levels = inputs.get(equation.input, np.full(len(times), point.inputs[equation.input]))
        outputs[equation.output] = _from_equation(result, equation, times, levels, measured.get(equation.output))
        notices += _outside_range("input", equation.ranges["u"], times, levels)
        notices += _outside_range("output", equation.ranges["y"], times, outputs[equation.output])
    used = result if kind == "blocks" else result.model_copy(update={"blocks": []})
    for fit in result.fits if kind != "equation" else ():
        own = [(path, plant) for path, plant in zip(result.models, plants, strict=True) if path.output == fit.output]
        outputs[fit.output] = _from_paths(used, fit, own, times, inputs, measured.get(fit.output))
    for block in (block for block in used.blocks if block.curve):
        if block.input in inputs:
            notices += _outside_range("input", block.range, times, inputs[block.input])
        elif block.input is None and block.curve:
            notices += _outside_range("output", (min(block.curve.y), max(block.curve.y)), times, outputs[block.output])
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise ModelError("The model's output grows past any number. Simulate a shorter time.")
    by_name = len(outputs) > 1 or _is_named(input)
    return SimulatedResponse(
        times, outputs if by_name else next(iter(outputs.values())), kind, tuple(dict.fromkeys(notices))
    )


def _from_paths(
    result: Result,
    fit: Fit,
    paths: list[tuple[Model, Plant]],
    time: Floats,
    inputs: dict[str, Floats],
    measured: Floats | None,
) -> Floats:
    point = result.operating_point
    values = np.full(len(time), point.outputs[fit.output])
    for path, plant in paths:
        if path.input in inputs:
            rest = point.inputs[path.input]
            moved = np.diff(inputs[path.input], prepend=rest) != 0
            times, levels = blocks.acting(result, path, rest, time[moved], inputs[path.input][moved], time[-1])
            values += respond(result, fit, plant, time, times, np.diff(levels))
            values += added_within(result, fit, path, time, times, levels)
    sensor = blocks.sensor(result, fit.output)
    if measured is not None and np.isfinite(values).all():
        inner = blocks.before_sensor(sensor, measured, values, fit.rmse_train)
        past = Past(time, inner, [plant for _, plant in paths])
        spread = fit.rmse_train / max(1 - fit.fit_percent / 100, 1e-12)
        level, decay = from_first_rows(past, values, spread, fit.rmse_train)
        values += level + decay
    return blocks.through_curve(sensor, values)


def respond(result: Result, fit: Fit, plant: Plant, time: Floats, move_times: Floats, moves: Floats) -> Floats:
    """With the input between rows as the fit found it."""
    if fit.input_between_rows == "linear":
        move_times, moves = ramped(move_times, moves, result.record.sample_time)
    return plant.respond(time, move_times, moves)


def chosen_kind(result: Result, model: ModelKind) -> UsedModel:
    if model not in ("auto", "linear", "equation"):
        raise OptionError(f"model is {model!r}, but must be 'auto', 'linear' or 'equation'.")
    if model == "equation" and result.equation is None:
        raise ModelError("This result has no nonlinear equation. Leave model out.")
    if model == "linear":
        return "linear"
    return "equation" if result.equation else "blocks" if result.blocks else "linear"


def _from_equation(result: Result, equation: Equation, time: Floats, levels: Floats, measured: Floats | None) -> Floats:
    before = result.operating_point.inputs[equation.input]
    if measured is None:
        # A rest outside the covered range is a guess. There the plant starts where its record did.
        low, high = equation.ranges["y"]
        near = (y for y in resting_outputs(equation, before) if abs(y - (low + high) / 2) <= NEAR_RANGE * (high - low))
        return Driven.by_rows(equation, time, levels, before).states(time, (next(near, equation.initial_output), 0))[
            0, :
        ]
    driven = Driven.by_rows(equation, time, levels, float(levels[0]))
    known = np.flatnonzero(np.isfinite(measured))
    # The first measured rows give the state at the start, and the last ones the state from which the rest follows.
    last = known[-STARTING_ROWS] if len(known) >= 2 * STARTING_ROWS else 0
    output = np.empty(len(time))
    for first, end in dict.fromkeys([(0, last or len(time)), (last, len(time))]):
        fitted = slice(first, known[known >= first][: 2 * STARTING_ROWS if not last else STARTING_ROWS][-1] + 1)
        output[first:end] = driven.states(time[first:end], equation_state(driven, time[fitted], measured[fitted]))[0]
    return output


def _outside_range(name: str, covered: tuple[float, float], time: Floats, values: Floats) -> Iterator[Notice]:
    low, high = covered
    distances = np.abs(values - (low + high) / 2)
    if (outside := distances > NEAR_RANGE * (high - low)).any():
        message = (
            f"The record's {name} covered {low:.6g} to {high:.6g}, but here it reaches "
            f"{values[distances.argmax()]:.6g}. From {time[outside.argmax()]:.6g} s on, the simulation is a guess."
        )
        yield Notice(code="outside_range", message=message)


def _is_named(input: Any) -> bool:
    return isinstance(input, Mapping) or hasattr(input, "columns")  # a data frame is no Mapping


def _by_name(signals: Any, names: list[str], role: str) -> Iterator[tuple[str, Any]]:
    """A bare array stands for the only channel of this role."""
    if not _is_named(signals):
        if len(names) > 1:
            raise RecordError(f"The model has the {role}s {names}. Give {role} as an object from name to array.")
        signals = {names[0]: signals}
    for name in signals:
        if name not in names:
            raise RecordError(f"The model has no {role} {name!r}. Its {role}s are {names}.")
        yield name, signals[name]


def _inputs(result: Result, input: Any, count: int) -> dict[str, Floats]:
    inputs = {}
    for name, samples in _by_name(input, input_names(result.models), "input"):
        inputs[name] = _numbers(samples, f"input {name!r}")
        if len(inputs[name]) != count:
            raise RecordError(f"time has {count} samples and input {name!r} has {len(inputs[name])}. They must match.")
    return inputs


def _outputs(result: Result, output: Any, count: int) -> dict[str, Floats]:
    """Each with NaN where it was not measured."""
    outputs = {}
    for name, samples in _by_name(output, output_names(result.models), "output"):
        values = _numbers(samples, f"output {name!r}", missing=True)
        if len(values) > count:
            raise RecordError(f"time has {count} samples and output {name!r} has {len(values)}. It may not have more.")
        outputs[name] = np.append(values, np.full(count - len(values), np.nan))
    return outputs


def _numbers(samples: ArrayLike, what: str, missing: bool = False) -> Floats:
    allowed = "not all of them missing, and none" if missing else "none of them missing or"
    fault = RecordError(f"{what} must be one array of numbers, {allowed} beyond {MAX_MAGNITUDE:g}.")
    try:
        given = np.asarray(samples)
        if given.dtype.kind in "cmM":  # these would convert, to something else than was meant
            raise fault
        values = np.ascontiguousarray(given, dtype=float)
    except TypeError, ValueError, OverflowError:
        raise fault from None
    known = values[~np.isnan(values)] if missing else values
    if given.ndim != 1 or not len(known) or not (np.abs(known) <= MAX_MAGNITUDE).all():
        raise fault
    return values
