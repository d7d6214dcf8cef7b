"""The linear plant that a controller meets behind a result's blocks: at their steepest, or near one set point."""

from dataclasses import dataclass, replace

import numpy as np

from kanident.analysis.tuning.loop import unstable_poles
from kanident.schema.base import Notice
from kanident.schema.errors import ModelError
from kanident.schema.result import Block, Model, OperatingPoint, Result, TransferFunction
from kanident.systems.blocks import (
    FLAT,
    ROAMING,
    actuators,
    inverse,
    overflow,
    rises,
    sensor,
    slopes,
    steady_curve,
    through_curve,
    valve_curve,
)
from kanident.systems.paths import plant_of
from kanident.systems.plant import Plant

# By default, a rate limit counts as the mean delay that it gives a move of this share of the tested range.
LARGE_MOVE = 0.5
SPILLING = {True: "The gains allow for that.", False: "These gains hold only while it does not overflow."}
LOCAL = "These gains hold only near this set point. Where the plant is steeper they may be unstable."


@dataclass(frozen=True)
class Linearised:
    result: Result  # without blocks or an equation
    others: tuple[Plant, ...]  # what the tuned path is elsewhere in the tested range
    notices: list[Notice]


def linearise(result: Result, model: Model, set_point: float | None) -> Linearised:
    """`model` is the path to tune. A load moves the valve apart from the output, so the steepest parts may meet."""
    if not result.blocks:
        return Linearised(result, (), [])
    curves = steady_curve(result, model), sensor(result, model.output)
    for curve in curves:
        if curve and not rises(curve):
            raise ModelError(f"The plant's gain changes sign within the tested range, so no gains hold. {curve.text}")
    point = result.operating_point if set_point is None else _resting(result, model, set_point)
    models = [_scaled(result, path, None if set_point is None else point) for path in result.models]
    least = float(np.prod([each[each > FLAT].min() / each.max() for each in map(slopes, curves)]))
    notices = [_with_memory(block, model, set_point) for block in actuators(result, model) if not block.curve]
    if set_point is None and any(curves):
        message = (
            "These gains are for the steepest part of the tested range, and so hold over all of it. Where it is "
            f"flattest the loop's gain is {1 / least:.3g} times lower. Give set_point for one level, or export a "
            f"gain_schedule{' or a valve_inverse' if valve_curve(result, model) else ''}."
        )
        notices.append(Notice(code="nonlinear_plant", message=message))
    elif any(curves):
        notices.append(Notice(code="nonlinear_plant", message=LOCAL))
    linear = result.model_copy(update={"models": models, "blocks": [], "operating_point": point})
    # A lower gain only slows most loops, but around an integrator or a runaway it takes their margin too.
    plant = plant_of(models[result.models.index(model)], detailed=True)
    weakest = replace(plant, numerator=tuple(least * c for c in plant.numerator))
    matters = set_point is None and least < 1 and (plant.integrating or unstable_poles(plant))
    others = [weakest] if matters else []
    if (tank := overflow(result, model)) and tank.after:
        notices.append(Notice(code="nonlinear_plant", message=f"{tank.text} {SPILLING[set_point is None]}"))
        factor = tank.parameters["passed_on"].value * slopes(curves[1]).max() * slopes(valve_curve(result, model)).max()
        if set_point is None and factor > FLAT:
            numerator = tuple(float(factor * c) for c in tank.after.numerator)
            others.append(Plant(numerator, tuple(tank.after.denominator), tank.after.delay))
    return Linearised(linear, tuple(others), notices)


def reachable(result: Result, model: Model) -> tuple[float, float]:
    """The lowest and highest outputs that the test shows this path to hold. It must have a curve."""
    valve = steady_curve(result, model)
    reading = sensor(result, model.output)
    plant = plant_of(model, detailed=True)
    ends = np.array(reading.range if reading else (-np.inf, np.inf))
    if valve and not plant.integrating:
        point = result.operating_point
        opening = through_curve(valve, np.array([point.inputs[model.input or ""], *valve.range]))
        ends = np.sort(point.outputs[model.output] + plant.gain * (opening[1:] - opening[0])).clip(*ends)
    low, high = through_curve(reading, ends).tolist() if reading else ends.tolist()
    return low, high


def _resting(result: Result, model: Model, set_point: float) -> OperatingPoint:
    """An integrator rests at any output, with its input where the test began."""
    point = result.operating_point
    valve = steady_curve(result, model)
    reading = sensor(result, model.output)
    low, high = reachable(result, model)
    if not low - ROAMING * (high - low) <= set_point <= high + ROAMING * (high - low):
        raise ModelError(f"The test shows the plant's gain only for set points from {low:.4g} to {high:.4g}.")
    name = model.input or ""
    plant = plant_of(model, detailed=True)
    level = np.full(1, point.inputs[name])
    if plant.gain and not plant.integrating:
        change = (inverse(reading, np.full(1, set_point)) - point.outputs[model.output]) / plant.gain
        level = inverse(valve, through_curve(valve, level) + change)
    return OperatingPoint(inputs=point.inputs | {name: level[0]}, outputs=point.outputs | {model.output: set_point})


def _scaled(result: Result, path: Model, point: OperatingPoint | None) -> Model:
    valve = steady_curve(result, path)
    reading = sensor(result, path.output)
    delay = 0.0
    if point is None:
        factor = float(slopes(valve).max() * slopes(reading).max())
        delay = sum(_delay(block) for block in actuators(result, path) if block.kind == "rate_limit")
    else:
        inner = inverse(reading, np.full(1, point.outputs[path.output]))[0]
        factor = _slope_near(valve, point.inputs[path.input or ""]) * _slope_near(reading, inner)

    def scaled(function: TransferFunction | None) -> TransferFunction | None:
        if function is None:
            return None
        numerator = [float(factor * c) for c in function.numerator]
        return function.model_copy(update={"numerator": numerator, "delay": function.delay + delay})

    simple = path.detailed if overflow(result, path) else path.transfer_function  # the blocks belong to that one
    return path.model_copy(update={"transfer_function": scaled(simple), "detailed": scaled(path.detailed)})


def _slope_near(block: Block | None, level: float) -> float:
    """The steepest. From a flat part a loop moves on to the next part that is not."""
    if block is None:
        return 1.0
    pieces = slopes(block)
    place = (level - block.range[0]) / (block.range[1] - block.range[0])
    distances = np.abs((np.arange(len(pieces)) + 0.5) / len(pieces) - place)
    return float(pieces[distances <= distances[pieces > FLAT].min() + ROAMING].max())


def _delay(block: Block) -> float:
    return LARGE_MOVE * (block.range[1] - block.range[0]) / block.parameters["rate"].value / 2


def _with_memory(block: Block, model: Model, set_point: float | None) -> Notice:
    if block.kind == "rate_limit":
        allowance = (
            f"The gains allow for that in moves of half the tested range, as {_delay(block):.3g} s of dead time."
        )
        advice = allowance if set_point is None else "These gains hold for moves that stay below that speed."
        return Notice(code="rate_limited", message=f"{block.text} {advice}")
    cycles = block.kind == "stiction" or plant_of(model).integrating
    outcome = "Integral action will keep the loop in a small cycle" if cycles else "Small corrections will come late"
    return Notice(code="play", message=f"{block.text} {outcome}, whatever the gains. Mend the valve.")
