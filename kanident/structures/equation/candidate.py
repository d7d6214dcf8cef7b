"""An equation under training: its parameters, its simulation, and the rule that chooses between two of them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from kanident.schema.arrays import Floats
from kanident.schema.equation import Factor, Term
from kanident.structures.equation.edges import has_spline
from kanident.structures.equation.series import BinnedExperiment
from kanident.systems import equation_kernel as kernel
from kanident.systems.equation_simulation import held_input

# The error allowed in one integration step, as a share of the output's range.
TOLERANCE = 1e-6
# A candidate that needs more integration steps than this for each row is far faster than the record can show.
STEPS_PER_ROW = 12
# Further steps, so that a record of few rows can still be simulated.
SPARE_STEPS = 5000
# A pause counts as the rows that it lacks, up to this many, which bounds the steps.
MOST_ROWS = 10_000
# Picking a shape from the library is a choice too. The best of thirty gains about what a parameter does.
SHAPE_COST = 1.0
# A parameter costs log(independent rows), as in BIC, but never less than this: a 5 % test.
LEAST_PENALTY = 4.0
# A spline's weights are tied together by its smoothness, so each counts as this share of a parameter.
WEIGHT_COST = 0.75


@dataclass(frozen=True)
class TrialEquation:
    order: int
    terms: tuple[Term, ...]
    start: tuple[float, ...]  # y, and dy for the second order
    delay: float
    delay_fitted: bool

    @property
    def parameters(self) -> Floats:
        """The terms' parameters in turn, the start, and the delay if it is fitted."""
        values = [value for term in self.terms for value in term_parameters(term)]
        return np.array([*values, *self.start, *[self.delay] * self.delay_fitted])

    def with_parameters(self, parameters: Floats) -> "TrialEquation":
        values = iter(parameters.tolist())
        terms = tuple(_term_with(term, values) for term in self.terms)
        start = tuple(next(values) for _ in self.start)
        return replace(self, terms=terms, start=start, delay=max(next(values, self.delay), 0.0))

    @cached_property
    def complexity(self) -> float:
        return sum(map(term_complexity, self.terms)) + len(self.start) + self.delay_fitted

    def simulate(self, series: BinnedExperiment, time: Floats, move_times: Floats, levels: Floats) -> "Trajectory":
        grid, held = held_input(time, move_times + self.delay, levels)
        size = TOLERANCE * float(np.ptp(series.output))
        tolerance = np.array([size, 0.1 * size / series.step])
        rows = max(len(grid), min((grid[-1] - grid[0]) / series.step, MOST_ROWS))  # a pause counts as the rows it lacks
        budget = int(STEPS_PER_ROW * rows) + SPARE_STEPS
        start = np.array([*self.start, 0.0][:2])
        table = kernel.tabulate(self.terms)
        return Trajectory(grid, held, kernel.integrate(table, self.order, grid, held, start, tolerance, budget))


def term_parameters(term: Term) -> list[float]:
    """A spline's weights take the place of the coefficient."""
    values = [] if has_spline(term) else [term.coefficient]
    for factor in term.factors:
        values += [*factor.weights, *(getattr(factor, setting) for setting in factor.fitted)]
    return values


def term_complexity(term: Term) -> float:
    shapes = (SHAPE_COST * (f.shape != "x") + len(f.fitted) + WEIGHT_COST * len(f.weights) for f in term.factors)
    return sum(shapes) + (not has_spline(term))


def _term_with(term: Term, values: Iterator[float]) -> Term:
    def updated(factor: Factor) -> Factor:
        if factor.weights:
            return factor.model_copy(update={"weights": tuple(next(values) for _ in factor.weights)})
        return factor.model_copy(update={name: next(values) for name in factor.fitted}) if factor.fitted else factor

    coefficient = term.coefficient if has_spline(term) else next(values)
    return Term(coefficient=coefficient, factors=tuple(map(updated, term.factors)))


@dataclass(frozen=True)
class Trajectory:
    grid: Floats
    held: Floats
    states: Floats  # (2, grid): y and dy; NaN once the simulation has run away

    def output_at(self, time: Floats) -> Floats:
        return np.asarray(self.states[0, np.searchsorted(self.grid, time)])

    @cached_property
    def points(self) -> Floats:
        """(3, cells): y, dy and u in the middle of each cell of the grid."""
        return np.vstack([(self.states[:, 1:] + self.states[:, :-1]) / 2, self.held[:-1]])


@dataclass(frozen=True)
class EquationFit:
    candidate: TrialEquation
    series: BinnedExperiment
    trajectory: Trajectory
    residual: Floats  # measured minus simulated, weighted so that its squares sum to the mean squared error
    error: float  # that sum; infinite where the simulation ran away

    @staticmethod
    def of(candidate: TrialEquation, series: BinnedExperiment) -> "EquationFit":
        trajectory = candidate.simulate(series, series.grid, series.move_times, series.levels)
        with np.errstate(over="ignore", invalid="ignore"):
            residual = series.weight * (series.output - trajectory.output_at(series.nodes).mean(1))
            error = float(residual @ residual)
        return EquationFit(candidate, series, trajectory, residual, error if error < 1e200 else math.inf)

    @cached_property
    def independent_rows(self) -> float:
        """The rows over the residuals' integrated autocorrelation: what they would be worth as white noise."""
        count = len(self.residual)
        size = next_fast_len(2 * count, real=True)
        covariance = irfft(np.abs(rfft(self.residual, size)) ** 2, size)[:count]
        positive = covariance[: max(int(np.argmax(covariance <= 0)), 1)]
        own = float(count / (2 * positive.sum() / covariance[0] - 1)) if covariance[0] > 0 else count
        return max(own, self.series.least_independent_rows)

    def criterion(self, error: float, complexity: float) -> float:
        """Schwarz's criterion, with these residuals as the measure of the noise's correlation."""
        rows = self.independent_rows
        return rows * math.log(error + self.series.floor) + max(math.log(rows), LEAST_PENALTY) * complexity


def best_of(fits: Iterable[EquationFit]) -> EquationFit:
    """The closest fit's residuals are the most like noise, so they judge all. A tie goes to the first."""
    fits = list(fits)
    judge = min(fits, key=lambda fit: fit.error)
    return min(fits, key=lambda fit: judge.criterion(fit.error, fit.candidate.complexity))
