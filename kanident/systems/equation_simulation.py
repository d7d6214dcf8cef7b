"""Simulates an equation, and finds where it rests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from kanident.schema.arrays import Floats
from kanident.schema.equation import Equation, Variable
from kanident.schema.errors import ModelError
from kanident.systems.plant import ramped

# The error allowed in one step, as a share of the range that the record covered.
TOLERANCE = 1e-7
# The integration steps allowed for each row, so that a stiff equation cannot run without end.
STEPS_PER_ROW = 20
# Further steps, for long intervals between few rows. They take about a second.
SPARE_STEPS = 3_000_000
# Rest is sought within this many covered ranges of their middle: far beyond where the equation can be trusted.
SEARCH_RANGES = 30
# The points at which a change of sign is sought. An odd number includes the middle.
SEARCH_POINTS = 1001


def simulate_equation(equation: Equation, time: Floats, input: Floats, initial_output: float | None = None) -> Floats:
    """The output at increasing times, each input being held until the next.

    The plant starts at rest for the first input, or at `initial_output` with dy = 0. A plant with no rest for
    that input, such as an integrator, starts where the record did.
    """
    time = np.asarray(time, float)
    input = np.asarray(input, float)
    if not len(time):
        return np.empty(0)
    if initial_output is None:
        initial_output = next(iter(resting_outputs(equation, float(input[0]))), equation.initial_output)
    return Driven.by_rows(equation, time, input, float(input[0])).states(time, (initial_output, 0.0))[0, :]


@dataclass(frozen=True)
class Driven:
    """An equation under a logged input, which rests at levels[0] and takes levels[k + 1] at move_times[k]."""

    equation: Equation
    move_times: Floats
    levels: Floats

    @classmethod
    def by_rows(cls, equation: Equation, time: Floats, input: Floats, before: float) -> Driven:
        moved = np.diff(input, prepend=before) != 0
        return cls(equation, time[moved], np.append(before, input[moved]))

    @cached_property
    def _acting(self) -> tuple[Floats, Floats]:
        times, levels = self.move_times, self.levels
        if self.equation.ramp_time:
            times, moves = ramped(times, np.diff(levels), self.equation.ramp_time)
            levels = np.cumsum(np.append(levels[0], moves))
        return times + self.equation.delay, levels

    def states(self, time: Floats, start: ArrayLike) -> Floats:
        """y and dy at increasing times, from these at the first."""
        from kanident.systems import equation_kernel as kernel  # numba is slow to import

        equation = self.equation
        times, levels = self._acting
        first, last = np.searchsorted(times, time[[0, -1]])
        longest = float(time[-1] - time[0]) or 1.0
        grid, held, asked = kernel.merge(time[0], time, times[first:last], levels[first : last + 1], longest)
        tolerance = TOLERANCE * np.array([span(equation, "y"), span(equation, "dy" if equation.order == 2 else "y")])
        budget = STEPS_PER_ROW * len(grid) + SPARE_STEPS
        table = kernel.tabulate(equation.terms)
        states: Floats = kernel.integrate(table, equation.order, grid, held, np.array(start, float), tolerance, budget)
        if not np.isfinite(states[0, -1]):
            low, high = equation.ranges["u"]
            raise ModelError(
                f"The equation cannot be followed to {grid[np.argmin(np.isfinite(states[0]))]:.6g} s: it runs away, or "
                f"that takes too many steps. Shorten the time, or keep the input between {low:.6g} and {high:.6g} as "
                "the record did."
            )
        return states.take(asked, axis=1)


def span(equation: Equation, variable: Variable) -> float:
    low, high = equation.ranges[variable]
    return high - low or 1.0


def resting_outputs(equation: Equation, input: float) -> list[float]:
    """The outputs that an input holds still: the stable ones first, and of those the nearest to the record's start."""
    rate = rate_of(equation)
    found = _roots(lambda y: rate(y, 0.0, input), equation, "y")
    return [y for y, _ in sorted(found, key=lambda root: (root[1], abs(root[0] - equation.initial_output)))]


def resting_inputs(equation: Equation, output: float) -> list[float]:
    """The inputs that hold an output still, the nearest to the middle of the covered range first."""
    rate = rate_of(equation)
    middle = sum(equation.ranges["u"]) / 2
    found = _roots(lambda u: rate(output, 0.0, u), equation, "u")
    return sorted((u for u, _ in found), key=lambda u: abs(u - middle))


def rate_of(equation: Equation) -> Callable[[float, float, float], float]:
    """The highest derivative as a function of y, dy and u."""
    from kanident.systems import equation_kernel as kernel

    table = kernel.tabulate(equation.terms)
    return lambda y, dy, u: kernel.rate(table, float(y), float(dy), float(u))


def _roots(function: Callable[[float], float], equation: Equation, variable: Variable) -> list[tuple[float, bool]]:
    """Each root, and whether the function rises through it. The search is finest in the covered range."""
    from scipy.optimize import brentq

    width = span(equation, variable)
    reach = np.arcsinh(2 * SEARCH_RANGES)
    points = sum(equation.ranges[variable]) / 2 + width / 2 * np.sinh(np.linspace(-reach, reach, SEARCH_POINTS))
    values = np.array([function(point) for point in points])
    signs = np.where(np.isfinite(values), np.sign(values), np.nan)
    found = []
    for k in np.flatnonzero((signs[:-1] * signs[1:] <= 0) & (signs[1:] != 0)):
        if not signs[k]:  # the end of a flat stretch, such as an empty tank
            root = brentq(lambda x: 1 if function(x) else -1, *points[k : k + 2], xtol=1e-14 * width)
        else:
            root = brentq(function, *points[k : k + 2], xtol=1e-14 * width)
        if abs(function(root)) <= np.abs(values[k : k + 2]).max():  # a pole changes the sign too
            found.append((float(root), bool(signs[k + 1] > 0)))
    return found
