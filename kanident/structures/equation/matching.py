"""Ranks the library's shapes for one edge.

A curve's distance from the learned edge is the error that it would add to the fit, to first order, while every other
edge readjusts. So the parts of an edge that the record does not determine have no say in the match.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from kanident.estimation import whitening
from kanident.estimation.fitting import Fitted, whitening_filter
from kanident.schema.arrays import Floats
from kanident.schema.equation import Factor, Term, Variable
from kanident.structures.equation.edges import (
    FINE_WEIGHTS,
    FRICTION,
    PRODUCT_WEIGHTS,
    basis,
    blank_spline,
    coordinate,
    total,
    weight_count,
)
from kanident.structures.equation.law import Law, term_complexity
from kanident.structures.equation.library import LINE, Scan, families
from kanident.structures.equation.sensitivity import Sensitivity
from kanident.structures.linear.candidates import PRICE
from kanident.systems import equation_kernel as kernel
from kanident.systems.equation_linearisation import is_friction

KNOTS = 18  # curves are compared at this many quantiles of the variable, and as many even steps
# Of the shapes with settings, so many of the closest on a coarse scan are scanned finely.
REFINED = 6
# Directions that the record fixes more loosely than this share of the best one are left as they are.
UNSEEN = 1e-5


class Place(NamedTuple):
    """An edge: from `variable` into the sum, or into the multiplication node that it shares with `partner`."""

    variable: Variable
    partner: Variable | None = None
    instead_of: tuple[Variable, ...] = ()  # the variables of another edge or node, whose place it also takes

    def holds(self, term: Term) -> bool:
        """Coulomb friction stands beside the edge on y'."""
        variables = {factor.variable for factor in term.factors if term.factors[1:] or not is_friction(term)}
        return bool(variables) and variables in ({self.variable, self.partner} - {None}, set(self.instead_of))


class Match(NamedTuple):
    criterion: float  # predicted
    squared_error: float  # likewise
    shapes: tuple[Factor, ...]  # whose sum the edge is
    terms: tuple[Term, ...]  # of the whole equation, before their coefficients readjust


@dataclass(frozen=True)
class Linearised:
    """A fitted equation, and what small changes of it would do. All responses are whitened."""

    fitted: Fitted[Law]

    @property
    def law(self) -> Law:
        return self.fitted.structure

    @cached_property
    def sensitivity(self) -> Sensitivity:
        return self.law.sensitivity(self.fitted.observations)

    @property
    def points(self) -> Floats:
        return self.sensitivity.course.points

    @cached_property
    def jacobian(self) -> Floats:
        return self._whitened(self.sensitivity.jacobian)

    def respond(self, changes: Floats) -> Floats:
        """(any, bins), for changes (cells, any) of f."""
        return self._whitened(self.sensitivity.respond(changes))

    @cached_property
    def innovations(self) -> Floats:
        innovations: Floats = self._whitened((self.fitted.observations.target - self.sensitivity.course.output)[None])[
            0
        ]
        return innovations

    def _whitened(self, rows: Floats) -> Floats:
        """Without the runs' levels, and then their weighted means."""
        fitted = self.fitted
        assert fitted.prediction.absolute and fitted.level_weights is not None
        table, _ = whitening_filter(fitted.disturbance, fitted.observations)
        means = rows @ fitted.prediction.absolute.shares.T * fitted.level_weights
        return np.nan_to_num(
            np.hstack([whitening.project(table, rows, self._levels, whitening.NOTHING), means]), posinf=0, neginf=0
        )

    @cached_property
    def _levels(self) -> Floats:
        fitted = self.fitted
        table, _ = whitening_filter(fitted.disturbance, fitted.observations)
        basis: Floats = whitening.regress(table, fitted.prediction.columns, fitted.residual)[2]
        return basis

    def predicted(self, squared_error: float, change: float) -> float:
        """The criterion at this error, with so many more parameters."""
        return self.fitted.criterion_at(squared_error, self.law.price + PRICE * change)

    def restarted(self, terms: tuple[Term, ...], only: tuple[int, ...] | None = None) -> tuple[Law, float]:
        """Other terms, with the coefficients under which they best follow the record along the present course.
        Also the criterion that this predicts. `only` names the terms that may change."""
        law = replace(self.law, terms=terms)
        rows, columns, owners = law.places
        # With two splines in a product, only the first one's weights enter linearly.
        second = (rows > rows[np.searchsorted(owners, owners)]) & (
            columns[np.searchsorted(owners, owners)] > kernel.COUNT
        )
        linear = np.flatnonzero((columns == kernel.COEFFICIENT) | ((columns > kernel.COUNT) & ~second))
        linear = linear if only is None else linear[np.isin(owners[linear], only)]
        slopes = kernel.derivatives(law.table, rows[linear], columns[linear], self.points)
        change = kernel.rates(law.table, self.points) - kernel.rates(self.law.table, self.points)
        responses = self.respond(np.column_stack([slopes, change]))
        by_starts = self.jacobian[self.law.places.shape[1] :][: len(law.starts)]
        steps, error = _regress(np.vstack([responses[:-1], by_starts]), self.innovations - responses[-1])
        values = law.values.copy()
        values[np.append(linear, len(rows) + np.arange(len(law.starts)))] += steps
        return law.fitted(values, np.zeros(0)), self.predicted(error, law.complexity - self.law.complexity)

    def rubbing(self) -> Law:
        """With half of its damping as Coulomb friction, whose sticking no smooth course foretells."""
        damping = tuple(filter(Place("dy").holds, self.law.terms))
        force = total(damping, self.points)
        direction = np.sign(coordinate("dy", self.points))
        size = float(np.mean((force - force.mean()) * direction)) / 2
        terms = (
            *(
                term.model_copy(update={"coefficient": term.coefficient / 2}) if term in damping else term
                for term in self.law.terms
            ),
            FRICTION.model_copy(update={"coefficient": size}),
        )
        return replace(self.law, terms=terms)

    def matches(self, place: Place) -> list[Match]:
        """The edge absent, as each shape, as a line plus each shape, and as a spline. The best comes first.
        A multiplication node that is not there is tried with a straight partner."""
        own = tuple(filter(place.holds, self.law.terms))
        others = tuple(term for term in self.law.terms if not place.holds(term))
        partners = tuple(factor for term in own for factor in term.factors if factor.variable == place.partner)
        if place.partner and not partners:
            partners = (LINE.member(place.partner, coordinate(place.partner, self.points)),)
        x = coordinate(place.variable, self.points)
        knots = _knots(x)
        hats = _hats(knots, x) * total((Term(coefficient=1.0, factors=partners),), self.points)[:, None]
        # The learned edge goes through the knots as its rivals do, so that only their difference is interpolated.
        edge = [term for term in own if len(term.factors) == len(partners) + 1]
        factors = ((t.coefficient, f) for t in edge for f in t.factors if f.variable == place.variable)
        curve = sum((coefficient * kernel.factor_values(f, knots) for coefficient, f in factors), 0 * knots)
        metric = self._metric(place, hats, hats @ curve + total(tuple(t for t in own if t not in edge), self.points))
        found = []
        for shapes, error in [((), float(metric.target @ metric.target)), *_shapes(metric, place, knots)]:
            if self.law.shapes_only and any(shape.weights for shape in shapes):
                continue
            terms = tuple(_unfitted((shape, *partners)) for shape in shapes)
            change = sum(map(term_complexity, terms)) - sum(map(term_complexity, own))
            error += metric.floor
            found.append(Match(self.predicted(error, change), error, shapes, others + terms))
        return sorted((match for match in found if np.isfinite(match.criterion)), key=lambda match: match.criterion)

    def _metric(self, place: Place, hats: Floats, learned: Floats) -> _Metric:
        holds = np.array([place.holds(term) for term in self.law.terms])
        free = np.delete(self.jacobian, np.flatnonzero(holds[self.law.places[2]]), 0)
        responses = self.respond(np.column_stack([hats, learned]))
        responses[-1] += self.innovations
        stacked = np.vstack([free, responses]).T
        triangle = np.zeros((stacked.shape[1],) * 2)
        triangle[: len(stacked)] = qr(stacked, mode="raw", overwrite_a=True, check_finite=False)[1]
        triangle = triangle[len(free) :, len(free) :]
        return _Metric(triangle[:-1, :-1].T, triangle[:-1, -1], float(triangle[-1, -1] ** 2))


@dataclass(frozen=True)
class _Metric:
    """A curve with values c at the knots would leave the error floor + |c @ matrix - target|²."""

    matrix: Floats
    target: Floats
    floor: float

    def beside(self, curve: Floats) -> _Metric:
        """The same, with any multiple of `curve` added for free."""
        direction = curve @ self.matrix
        direction /= np.linalg.norm(direction) or 1.0
        across = np.eye(len(direction)) - np.outer(direction, direction)
        return _Metric(self.matrix @ across, self.target @ across, self.floor)

    def misfit(self, curves: Floats) -> Floats:
        """For each curve at its best coefficient. One that the other edges can make already matches nothing."""
        seen = curves @ self.matrix
        sizes = np.einsum("ij,ij->i", seen, seen)
        left = self.target @ self.target - (seen @ self.target) ** 2 / sizes
        distinct = sizes > 1e-16 * np.einsum("ij,ij->i", curves, curves) * np.vdot(self.matrix, self.matrix)
        return np.where(distinct, np.maximum(left, 0), np.inf)


def _shapes(metric: _Metric, place: Place, knots: Floats) -> Iterator[tuple[tuple[Factor, ...], float]]:
    if len(knots) < 2:
        return
    line = LINE.member(place.variable, knots)
    scan = Scan(families(place.variable, knots), place.variable, knots)
    yield from (((factor,), error) for factor, error in scan.closest(metric.misfit, REFINED))
    if not place.partner:
        beside_line = scan.closest(metric.beside(knots - line.centre).misfit, REFINED)
        # Beside a line, the sine of a small angle is only a cube whose coefficients cancel.
        alike = ("x", "sin") if np.abs(knots).max() < 1 else ("x",)
        yield from (((line, f), error) for f, error in beside_line if f.fitted or f.shape not in alike)
    spline = blank_spline(
        place.variable, knots, weight_count(len(knots), PRODUCT_WEIGHTS if place.partner else FINE_WEIGHTS)
    )
    weights, error = _regress(basis(spline, knots) @ metric.matrix, metric.target)
    yield (spline.model_copy(update={"weights": tuple(weights.tolist())}),), error


def _unfitted(factors: tuple[Factor, ...]) -> Term:
    """A spline's weights take the place of the coefficient."""
    return Term(coefficient=float(any(factor.weights for factor in factors)), factors=factors)


def _regress(rows: Floats, target: Floats) -> tuple[Floats, float]:
    """The coefficients, and the squared error that they leave."""
    sizes = np.linalg.norm(rows, axis=1) + 1e-300
    rows = rows / sizes[:, None]
    coefficients = np.linalg.solve(rows @ rows.T + UNSEEN**2 * np.eye(len(rows)), rows @ target)
    left = target - coefficients @ rows
    return coefficients / sizes, float(left @ left)


def _knots(x: Floats) -> Floats:
    values = np.unique(x)
    if len(values) <= 2 * KNOTS:
        return values
    return np.union1d(values[np.linspace(0, len(values) - 1, KNOTS).astype(int)], np.linspace(x.min(), x.max(), KNOTS))


def _hats(knots: Floats, x: Floats) -> Floats:
    """(points, knots): the weights that interpolate linearly between the knots."""
    position = np.interp(x, knots, np.arange(len(knots)))
    return np.asarray(np.maximum(1 - np.abs(position[:, None] - np.arange(len(knots))), 0))
