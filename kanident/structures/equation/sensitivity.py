"""How a simulation responds to a small change of its equation.

Along a trajectory, a change δf of the right-hand side moves the output by δy, where
δy⁽ⁿ⁾ = f_y δy + f_dy δy' + δf. One pass of that linear equation gives the derivative by every parameter at once.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from kanident.schema.arrays import Floats, Indices
from kanident.schema.equation import Factor, Setting, Term
from kanident.structures.equation.candidate import EquationFit
from kanident.structures.equation.edges import basis, coordinate, has_spline, values_at
from kanident.systems import equation_kernel as kernel

DIFFERENCE = 1e-6  # the step of a central difference, as a share of the quantity's range


@dataclass(frozen=True)
class Sensitivity:
    fit: EquationFit

    @property
    def points(self) -> Floats:
        return self.fit.trajectory.points

    def respond(self, changes: Floats, starts: Floats | None = None) -> Floats:
        """(any, bins): the weighted output's response to changes (any, cells) of f and (any, 2) of the start."""
        series = self.fit.series
        grid = self.fit.trajectory.grid
        starts = np.zeros((len(changes), 2)) if starts is None else starts
        changes = np.ascontiguousarray(changes)
        rows = np.searchsorted(grid, series.nodes)
        return _respond(self._transition, changes, starts, rows) * series.weight

    @cached_property
    def jacobian(self) -> Floats:
        """(parameters, bins)"""
        candidate = self.fit.candidate
        cells = self.points.shape[1]
        changes = [derivatives(term, self.points) for term in candidate.terms]
        first = sum(map(len, changes))
        changes += [np.zeros((candidate.order, cells)), *([self._later_moves()] if candidate.delay_fitted else [])]
        starts = np.zeros((first + candidate.order + candidate.delay_fitted, 2))
        starts[first : first + candidate.order] = np.eye(2)[: candidate.order]
        return self.respond(np.vstack(changes), starts)

    @cached_property
    def _transition(self) -> Floats:
        """(6, cells): each cell's new δy and δy' from the old ones and δf, by the trapezoidal rule."""
        table = kernel.tabulate(self.fit.candidate.terms)
        trajectory = self.fit.trajectory
        h = np.diff(trajectory.grid)
        by_y = self._secants(table, 0)
        if self.fit.candidate.order == 1:
            decay, gain = _damped(-h * by_y)
            return np.stack([decay, 0 * h, h * gain, 0 * h, 0 * h, 0 * h])
        decay, gain = _damped(-h * self._secants(table, 1))
        spring = np.minimum(gain * h * h * by_y / 4, 0.5)
        speed = np.stack([4 * spring / h, decay + spring, gain * h]) / (1 - spring)
        return np.vstack([1 + h / 2 * speed[0], h / 2 * (1 + speed[1]), h / 2 * speed[2], speed])

    def _secants(self, table: Floats, state: int) -> Floats:
        """The slope of f across each cell. Unlike a tangent, it sees friction reverse inside the cell.

        It stops short of the cell's ends, where a start from rest would count as half a reversal.
        """
        path = self.fit.trajectory.states[state]
        reach = np.maximum(0.499 * np.abs(np.diff(path)), DIFFERENCE * (np.ptp(path) or 1.0))
        rates = []
        for side in (reach, -reach):
            points = self.points.copy()
            points[state] += side
            rates.append(kernel.rates(table, points))
        return np.asarray((rates[0] - rates[1]) / (2 * reach))

    def _later_moves(self) -> Floats:
        """A longer delay keeps the old input for a moment after each move: an impulse in that cell."""
        trajectory = self.fit.trajectory
        table = kernel.tabulate(self.fit.candidate.terms)
        moved = np.flatnonzero(np.diff(trajectory.held[:-1])) + 1
        before, after = (np.vstack([trajectory.states[:, moved], trajectory.held[k]]) for k in (moved - 1, moved))
        impulses = np.zeros((1, self.points.shape[1]))
        impulses[0, moved] = (kernel.rates(table, before) - kernel.rates(table, after)) / np.diff(trajectory.grid)[
            moved
        ]
        return impulses


def derivatives(term: Term, points: Floats) -> Floats:
    """(parameters, cells): the term's derivative by each of its parameters."""
    rows = [] if has_spline(term) else [values_at(term.factors, points)]
    for k, factor in enumerate(term.factors):
        if factor.weights or factor.fitted:
            rest = term.coefficient * values_at(term.factors[:k] + term.factors[k + 1 :], points)
            x = coordinate(factor.variable, points)
            own = basis(factor, x) if factor.weights else np.array([_by(name, factor, x) for name in factor.fitted])
            rows.append(rest * own)
    return np.vstack(rows)


def _by(setting: Setting, factor: Factor, x: Floats) -> Floats:
    value = getattr(factor, setting)
    step = DIFFERENCE * abs(float(np.ptp(x)) or 1.0 if setting == "centre" else value)
    above, below = (kernel.factor_values(factor.model_copy(update={setting: value + s}), x) for s in (step, -step))
    return np.asarray((above - below) / (2 * step))


def _damped(z: Floats) -> tuple[Floats, Floats]:
    """For x' = -z x + b over a unit of time: what is left of x, and what b adds. A fast decay does not ring."""
    z = np.maximum(z, -1.0)
    return np.maximum(2 - z, 0) / (2 + z), 1 / np.maximum(1 + z / 2, z)


@njit(cache=True, error_model="numpy")
def _respond(transition: Floats, changes: Floats, starts: Floats, rows: Indices) -> Floats:
    responses = np.zeros((len(changes), len(rows)))
    y = starts[:, 0].copy()
    v = starts[:, 1].copy()
    cell = 0
    for place, node in np.ndindex(rows.shape):
        while cell < rows[place, node]:
            a = transition[0, cell]
            b = transition[1, cell]
            c = transition[2, cell]
            d = transition[3, cell]
            e = transition[4, cell]
            f = transition[5, cell]
            for k in range(len(y)):
                next_y = a * y[k] + b * v[k] + c * changes[k, cell]
                v[k] = d * y[k] + e * v[k] + f * changes[k, cell]
                y[k] = next_y
            cell += 1
        for k in range(len(y)):
            responses[k, place] += y[k] / rows.shape[1]
    return responses
