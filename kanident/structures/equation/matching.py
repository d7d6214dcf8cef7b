"""Ranks the library's shapes for one edge.

A curve's distance from the learned edge is the simulation error that it would add, to first order, while every
other edge readjusts. So the parts of an edge that the record does not determine have no say in the match.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kanident.schema.arrays import Floats
from kanident.schema.equation import Factor, Term, Variable
from kanident.structures.equation.candidate import TrialEquation, term_parameters
from kanident.structures.equation.edges import PRODUCT_WEIGHTS, SUM_WEIGHTS, basis, blank_spline, coordinate, values_at
from kanident.structures.equation.library import LINE, families
from kanident.structures.equation.sensitivity import Sensitivity
from kanident.structures.equation.simulation_error import solve, total
from kanident.systems.equation_kernel import factor_values

KNOTS = 24  # curves are compared at this many quantiles of the variable, and as many even steps


@dataclass(frozen=True)
class Place:
    """An edge: from `variable` into the sum, or into the multiplication node that it shares with `partner`."""

    variable: Variable
    partner: Variable | None = None
    alone: bool = False  # the product also takes the place of the variable's edge into the sum

    def holds(self, term: Term) -> bool:
        variables = {factor.variable for factor in term.factors}
        return variables == {self.variable, self.partner} - {None} or (self.alone and variables == {self.variable})


@dataclass(frozen=True)
class Match:
    candidate: TrialEquation  # before the other edges readjust
    error: float  # predicted
    shapes: tuple[Factor, ...] = ()  # what the edge is made of


def matches(sensitivity: Sensitivity, place: Place) -> list[Match]:
    """The equation with the edge absent, as each shape, as a line plus each shape, and as a spline."""
    candidate = sensitivity.fit.candidate
    points = sensitivity.points
    own = tuple(filter(place.holds, candidate.terms))
    others = tuple(term for term in candidate.terms if not place.holds(term))
    partners = tuple(factor for term in own for factor in term.factors if factor.variable == place.partner)
    x = coordinate(place.variable, points)
    knots = _knots(x)
    hats = _hats(knots, x) * values_at(partners, points)
    # The learned edge goes through the knots as its rivals do, so that only their difference is interpolated.
    edge = [term for term in own if len(term.factors) > len(partners)]
    curves = [t.coefficient * factor_values(f, knots) for t in edge for f in t.factors if f.variable == place.variable]
    learned = sum(curves, 0 * knots) @ hats + total(tuple(term for term in own if term not in edge), points)
    metric = _Metric.create(sensitivity, place, hats, learned)
    found = [Match(replace(candidate, terms=others), metric.floor + float(metric.target @ metric.target))]
    shapes = _shapes(metric, place, knots) if len(knots) > 1 else ()
    for factors, error in (shape for shape in shapes if np.isfinite(shape[1])):
        terms = _terms(metric, factors, partners, knots)
        found.append(Match(replace(candidate, terms=others + terms), metric.floor + error, factors))
    return found


@dataclass(frozen=True)
class _Metric:
    """A curve with values c at the knots would leave the error floor + |c @ matrix - target|²."""

    matrix: Floats
    target: Floats
    floor: float

    @staticmethod
    def create(sensitivity: Sensitivity, place: Place, hats: Floats, learned: Floats) -> "_Metric":
        terms = sensitivity.fit.candidate.terms
        jacobian = sensitivity.jacobian
        fixed = np.flatnonzero([place.holds(term) for term in terms for _ in term_parameters(term)])
        free = np.delete(jacobian, fixed, 0)
        responses = sensitivity.respond(np.vstack([hats, learned]))
        responses[-1] += sensitivity.fit.residual
        stacked = np.vstack([free, responses]).T
        triangle = np.zeros((stacked.shape[1],) * 2)
        triangle[: len(stacked)] = np.linalg.qr(stacked, mode="r")
        triangle = triangle[len(free) :, len(free) :]
        return _Metric(triangle[:-1, :-1].T, triangle[:-1, -1], float(triangle[-1, -1] ** 2))

    def beside(self, curve: Floats) -> "_Metric":
        """The same, with any multiple of `curve` added for free."""
        direction = curve @ self.matrix
        direction /= np.linalg.norm(direction) or 1.0
        across = np.eye(len(direction)) - np.outer(direction, direction)
        return _Metric(self.matrix @ across, self.target @ across, self.floor)

    def misfit(self, curves: Floats) -> Floats:
        """For each curve at its best coefficient. One that the other edges can make already matches nothing."""
        with np.errstate(all="ignore"):
            seen = curves @ self.matrix
            sizes = np.einsum("ij,ij->i", seen, seen)
            left = self.target @ self.target - (seen @ self.target) ** 2 / sizes
            distinct = sizes > 1e-16 * np.einsum("ij,ij->i", curves, curves) * np.vdot(self.matrix, self.matrix)
        return np.where(distinct, np.maximum(left, 0), np.inf)


def _shapes(metric: _Metric, place: Place, knots: Floats) -> Iterator[tuple[tuple[Factor, ...], float]]:
    line, _ = LINE.search(place.variable, knots, metric.misfit)
    beside_line = metric.beside(knots - line.centre)
    for family in families(knots):
        search = partial(family.search, place.variable, knots)
        factor, error = search(metric.misfit)
        yield (factor,), error
        if family is not LINE and not place.partner:
            factor, error = search(beside_line.misfit)
            yield (line, factor), error
    spline = blank_spline(place.variable, knots, PRODUCT_WEIGHTS if place.partner else SUM_WEIGHTS)
    seen = (basis(spline, knots) @ metric.matrix).T
    weights = np.linalg.lstsq(seen, metric.target, rcond=1e-4)[0]
    error = float(np.square(seen @ weights - metric.target).sum())
    yield (spline.model_copy(update={"weights": tuple(weights.tolist())}),), error


def _terms(
    metric: _Metric, factors: tuple[Factor, ...], partners: tuple[Factor, ...], knots: Floats
) -> tuple[Term, ...]:
    seen = np.nan_to_num([factor_values(factor, knots) for factor in factors]) @ metric.matrix
    coefficients = solve(seen @ seen.T, seen @ metric.target, 0.0)
    return tuple(Term(coefficient=c, factors=(f, *partners)) for c, f in zip(coefficients, factors, strict=True))


def _knots(x: Floats) -> Floats:
    values = np.unique(x)
    if len(values) <= 2 * KNOTS:
        return values
    return np.union1d(values[np.linspace(0, len(values) - 1, KNOTS).astype(int)], np.linspace(x.min(), x.max(), KNOTS))


def _hats(knots: Floats, x: Floats) -> Floats:
    """(knots, points): the weights that interpolate linearly between the knots."""
    position = np.interp(x, knots, np.arange(len(knots)))
    return np.asarray(np.maximum(1 - np.abs(position - np.arange(len(knots))[:, None]), 0))
