"""The compiled right-hand side of an equation, and its integrator. Training and simulation share them.

Terms become a table of numbers that one compiled function reads, so no equation is ever compiled or evaluated
as text. Importing this module imports numba, which takes a few tenths of a second.
"""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np
from numba import njit

from kanident.schema.arrays import Floats, Indices
from kanident.schema.equation import Factor, Setting, Shape, Term, Variable

VARIABLES: tuple[Variable, ...] = get_args(Variable)
SHAPES: tuple[Shape, ...] = get_args(Shape)
X, SQUARE, CUBE, QUARTIC, SQRT, POWER, SIGNED_SQUARE, SIGNED_SQRT, ABS, RECIPROCAL = range(10)
SIN, TANH, EXP, SATURATION, DEAD_ZONE, RAMP, SIGN, SPLINE = range(10, len(SHAPES))
# The columns of the table, which has a row for each factor. A spline's weights follow COUNT.
COEFFICIENT, ENDS_TERM, VARIABLE, SHAPE, CENTRE, SCALE, EXPONENT, COUNT = range(8)
SETTINGS: dict[Setting, int] = {"centre": CENTRE, "scale": SCALE, "exponent": EXPONENT}
# The step of a finite difference, as a share of the setting or of its variable's range.
_DIFFERENCE = 1e-7
# The constant term's factor, 1 everywhere.
_ONE = Factor(variable="u", shape="power", exponent=0.0)
# A speed that counts as moving, and adds nothing to any other term.
_CREEP = 1e-200
# The embedded error is 0 when a step lands where a shape is flat, however wrong it is. So this share of a
# lower-order estimate counts too. On a smooth path it is the smaller of the two.
_BEND_SHARE = 1e-3


def _row(factor: Factor, coefficient: float, ends_term: bool) -> tuple[float, ...]:
    codes = VARIABLES.index(factor.variable), SHAPES.index(factor.shape)
    settings = factor.centre, factor.scale, factor.exponent
    return coefficient, ends_term, *codes, *settings, len(factor.weights), *factor.weights


def tabulate(terms: Sequence[Term]) -> Floats:
    rows = [
        _row(factor, 1.0 if k else term.coefficient, k + 1 >= len(term.factors))
        for term in terms
        for k, factor in enumerate(term.factors or (_ONE,))
    ]
    table = np.zeros((len(rows), max(map(len, rows), default=COUNT + 1)))
    for k, row in enumerate(rows):
        table[k, : len(row)] = row
    return table


def factor_values(factor: Factor, x: Floats) -> Floats:
    return shape_values(np.array([_row(factor, 1.0, True)]), np.ascontiguousarray(x))[0]  # type: ignore[no-any-return]


@njit(cache=True, error_model="numpy", inline="always")
def _spline(table: Floats, row: int, z: float) -> float:
    intervals = int(table[row, COUNT]) - 3
    position = (z + 1) / 2 * intervals
    inside = min(position, intervals) if position > 0 else 0.0
    first = min(int(inside), intervals - 1)
    t = inside - first
    at = COUNT + 1 + first
    a = table[row, at]
    b = table[row, at + 1]
    c = table[row, at + 2]
    d = table[row, at + 3]
    slope = (c - a) / 2
    bend = (a - 2 * b + c) / 2
    twist = (d - a + 3 * (b - c)) / 6
    value = (a + 4 * b + c) / 6 + t * (slope + t * (bend + t * twist))
    return float(value + (position - inside) * (slope + t * (2 * bend + 3 * t * twist)))


@njit(cache=True, error_model="numpy", inline="always")
def _factor(table: Floats, row: int, x: float) -> float:
    z: float = (x - table[row, CENTRE]) / table[row, SCALE]
    shape = int(table[row, SHAPE])
    if shape == X:
        return z
    if shape == SPLINE:
        return _spline(table, row, z)
    if shape == POWER:
        return math.pow(max(z, 0.0), table[row, EXPONENT]) if table[row, EXPONENT] else 1.0
    if shape == SQUARE:
        return z * z
    if shape == CUBE:
        return z * z * z
    if shape == QUARTIC:
        return z * z * z * z
    if shape == SQRT:
        return math.sqrt(max(z, 0.0))
    if shape == SIGNED_SQUARE:
        return z * abs(z)
    if shape == SIGNED_SQRT:
        return math.copysign(math.sqrt(abs(z)), z)
    if shape == ABS:
        return abs(z)
    if shape == RECIPROCAL:
        return 1 / z
    if shape == SIN:
        return math.sin(z)
    if shape == TANH:
        return math.tanh(z)
    if shape == EXP:
        return math.exp(z)
    if shape == SATURATION:
        return min(max(z, -1.0), 1.0)
    if shape == DEAD_ZONE:
        return z - min(max(z, -1.0), 1.0)
    if shape == RAMP:
        return max(z, 0.0)
    return math.copysign(1.0, z) if z else 0.0


@njit(cache=True, error_model="numpy")
def shape_values(table: Floats, x: Floats) -> Floats:
    """Each row's factor at every x, without its coefficient."""
    values = np.empty((len(table), len(x)))
    for row in range(len(table)):
        for k in range(len(x)):
            values[row, k] = _factor(table, row, x[k])
    return values


@njit(cache=True, error_model="numpy")
def rate(table: Floats, y: float, dy: float, u: float) -> float:
    """The highest derivative."""
    total = 0.0
    product = 1.0
    for row in range(len(table)):
        variable = table[row, VARIABLE]
        product *= table[row, COEFFICIENT] * _factor(table, row, y if variable == 0 else dy if variable == 1 else u)
        if table[row, ENDS_TERM]:
            total = total + product
            product = 1.0
    return total


@njit(cache=True, error_model="numpy")
def rates(table: Floats, points: Floats) -> Floats:
    """The highest derivative at each column (y, dy, u)."""
    values = np.empty(points.shape[1])
    for k in range(len(values)):
        values[k] = rate(table, points[0, k], points[1, k], points[2, k])
    return values


@njit(cache=True, error_model="numpy")
def derivatives(table: Floats, rows: Indices, columns: Indices, points: Floats) -> Floats:
    """(points, places): of the highest derivative, by the table's values at these places."""
    values = np.empty((len(table), points.shape[1]))
    for row in range(len(table)):
        values[row] = shape_values(table[row : row + 1], points[int(table[row, VARIABLE])])[0]
    slopes = np.empty((points.shape[1], len(rows)))
    for place in range(len(rows)):
        row = rows[place]
        column = columns[place]
        x = points[int(table[row, VARIABLE])]
        partner = row + 1 if not table[row, ENDS_TERM] else row - 1 if row and not table[row - 1, ENDS_TERM] else row
        slope = values[row]
        if column != COEFFICIENT:
            moved = table[row : row + 1].copy()
            step = 1.0
            if column > COUNT:  # a spline is linear in its weights
                moved[0, COUNT + 1 :] = 0
            else:
                step = _DIFFERENCE * (np.ptp(x) if column == CENTRE else abs(moved[0, column]))
            moved[0, column] += step
            change = shape_values(moved, x)[0] - (column < COUNT) * slope
            slope = change * (table[min(row, partner), COEFFICIENT] / step)
        for k in range(len(x)):
            slopes[k, place] = slope[k] * values[partner, k] if partner != row else slope[k]
    return slopes


@njit(cache=True)
def merge(
    first: float, time: Floats, move_times: Floats, levels: Floats, longest: float
) -> tuple[Floats, Floats, Indices]:
    """A grid from `first` that holds the times and the moves between them, with no cell above `longest`. Also the
    input from each of its times on, and the places of `time` in it. levels[0] precedes the first move."""
    end = time[-1] if len(time) else first
    grid = np.empty(len(time) + len(move_times) + int(max(end - first, 0) / longest) + 2)
    held = np.empty(len(grid))
    asked = np.empty(len(time), np.intp)
    near = 1e-12 * longest  # a move so near a time is made at it
    now = first
    count = move = row = 0
    while True:
        while move < len(move_times) and move_times[move] <= now + near:
            move += 1
        while row < len(time) and time[row] <= now + near:
            asked[row] = count
            row += 1
        grid[count] = now
        held[count] = levels[move]
        count += 1
        if row == len(time):
            return grid[:count], held[:count], asked
        following = time[row]
        if move < len(move_times) and move_times[move] < following - near:
            following = move_times[move]
        pieces = math.ceil((following - now) / longest)
        now = following if pieces < 2 else now + (following - now) / pieces


@njit(cache=True, error_model="numpy", nogil=True)
def integrate(
    table: Floats, order: int, grid: Floats, held: Floats, start: Floats, tolerance: Floats, budget: int
) -> Floats:
    """y and dy at each time of the grid, the input being held[k] from grid[k] to grid[k + 1].

    The rest is NaN once the state overflows or `budget` steps have been tried.
    """
    states = np.full((2, len(grid)), np.nan)
    integrate_into(states, table, order, grid, held, start, tolerance, budget)
    return states


@njit(cache=True, error_model="numpy")
def integrate_into(
    states: Floats, table: Floats, order: int, grid: Floats, held: Floats, start: Floats, tolerance: Floats, budget: int
) -> None:
    """The classical Runge-Kutta rule, whose steps shrink until its embedded third-order error is within the
    tolerances on y and dy. It allocates nothing, so that it also compiles for a GPU."""
    y = start[0]
    v = start[1]
    states[0, 0] = y
    states[1, 0] = v
    second = order == 2
    friction = False
    for row in range(len(table)):
        friction |= table[row, VARIABLE] == 1 and table[row, SHAPE] == SIGN
    step = math.inf
    a1 = 0.0
    for k in range(len(grid) - 1):
        left = grid[k + 1] - grid[k]
        u = held[k]
        if k == 0 or u != held[k - 1]:
            a1 = rate(table, y, v, u)
        while left > 0:
            h = min(step, left)
            budget = budget - 1
            if budget < 0 or not math.isfinite(a1):
                return
            if friction and abs(v) <= 2 * h * abs(a1) and abs(v) * h <= 100 * tolerance[0]:
                forward = rate(table, y, _CREEP, u)
                backward = rate(table, y, -_CREEP, u)
                if forward <= 0 <= backward:  # it sticks until the input moves
                    v = 0.0
                    break
                if v == 0:
                    v, a1 = (_CREEP, forward) if forward > 0 else (-_CREEP, backward)
            a2 = rate(table, y + h / 2 * (v if second else a1), v + h / 2 * a1, u)
            v2 = v + h / 2 * a1
            v3 = v + h / 2 * a2
            a3 = rate(table, y + h / 2 * (v2 if second else a2), v3, u)
            v4 = v + h * a3
            a4 = rate(table, y + h * (v3 if second else a3), v4, u)
            change = h / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
            next_y, next_v = (y + h / 6 * (v + 2 * v2 + 2 * v3 + v4), v + change) if second else (y + change, 0.0)
            a5 = rate(table, next_y, next_v, u)
            bend = abs(a2 - a3) + abs(a1 - a2 - a3 + a4)
            error = h * (abs(a4 - a5) / 6 + _BEND_SHARE * bend) / tolerance[order - 1]
            if second:
                error += h / 6 * abs(v4 - next_v) / tolerance[0]
            if friction and v * v4 < 0:  # the estimate above can miss a reversal
                error += h * abs(v) / (100 * tolerance[0])
            if error <= 1:
                y = next_y
                v = next_v
                a1 = a5
                left = left - h
                step = max(step, 2 * h) if error < 0.03 else step
            else:
                step = h / 2
        states[0, k + 1] = y
        states[1, k + 1] = v
