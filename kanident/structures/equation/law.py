"""The structure y⁽ⁿ⁾ = f(y, y', u), as the estimator fits it. Its terms are in the record's units."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from kanident.estimation.bins import Layout
from kanident.estimation.inputs import Moves
from kanident.estimation.levels import Absolute, run_shares
from kanident.estimation.observations import Observations
from kanident.estimation.structure import Parameters, Prediction
from kanident.schema.arrays import Floats, Indices
from kanident.schema.equation import Factor, Term
from kanident.structures.equation.course import Course, follow
from kanident.structures.equation.edges import has_spline
from kanident.structures.equation.sensitivity import Sensitivity
from kanident.structures.linear.candidates import DELAY_PRICE, PRICE
from kanident.structures.linear.constraints import Constraints
from kanident.systems import equation_kernel as kernel

StageName = Literal["train", "prune", "retrain", "symbolize", "final"]

# Picking a shape from the library is a choice too. The best of thirty gains about what a parameter does.
SHAPE_COST = 1.0
# A spline's neighbouring weights are much alike, so each counts as this share of a parameter.
WEIGHT_COST = 0.75
# An equation of this few parameters imitates nothing, and no other network can improve on it if it leaves only noise.
SHORT = 7
# A simulation that has run away stays at this many times the output's range.
RUNAWAY = 10.0
# A run starts at no more than this many times the highest speed that follows. Under friction nothing else bounds it.
START_SPEED = 1.5
# The next test may go this share of the covered range beyond it, and must meet no pole there.
MARGIN = 0.25
LONGEST_DELAY = 0.25  # of the record
# A setting that is a width or an exponent keeps its sign, and this share of its size in one fit.
LEAST_SHRINK = 1e-3


class StageRun(NamedTuple):
    """What one stage of the procedure left, and what it took."""

    name: StageName
    law: Law
    losses: Sequence[float]  # the squared error by iteration
    seconds: float


@dataclass(frozen=True)
class Law:
    order: int
    terms: tuple[Term, ...]
    starts: tuple[float, ...]  # for each run y, and for the second order dy
    delay: float | None  # in seconds; None where there is none
    smooth: bool  # whether the input moves in straight lines between rows, and is not held
    constraints: Constraints = field(compare=False, repr=False)
    memory: float = field(default=math.inf, compare=False)  # of the record: the plant forgets its state in that time
    shapes_only: bool = field(default=False, compare=False)  # whether its neighbours may have no spline
    stages: tuple[StageRun, ...] = field(default=(), compare=False, repr=False)  # that led to it

    @cached_property
    def form(self) -> Hashable:
        return self.order, frozenset(map(term_form, self.terms)), self.delay is None, self.smooth

    @cached_property
    def table(self) -> Floats:
        return kernel.tabulate(self.terms)

    @cached_property
    def places(self) -> Indices:
        """The row and the column of each of the table's fitted values, and its term."""
        places = []
        row = 0
        for k, term in enumerate(self.terms):
            places += [] if has_spline(term) else [(row, kernel.COEFFICIENT, k)]
            for offset, factor in enumerate(term.factors):
                columns = [kernel.SETTINGS[name] for name in factor.fitted]
                columns += range(kernel.COUNT + 1, kernel.COUNT + 1 + len(factor.weights))
                places += [(row + offset, column, k) for column in columns]
            row += len(term.factors) or 1
        return np.array(places, np.intp).T.copy()

    @property
    def fits_delay(self) -> bool:
        return self.delay is not None and self.constraints.options.delay is None

    @cached_property
    def values(self) -> Floats:
        """The table's, the starts, and the delay if it is fitted."""
        rows, columns, _ = self.places
        return np.concatenate([self.table[rows, columns], self.starts, [self.delay or 0.0] * self.fits_delay])

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def plant_size(self) -> int:
        """The constant term stands for a linear model's level."""
        return self.size - len(self.starts) - sum(not term.factors for term in self.terms)

    @cached_property
    def complexity(self) -> float:
        return sum(map(term_complexity, self.terms))

    @cached_property
    def price(self) -> float:
        return PRICE * (self.complexity + len(self.starts)) + DELAY_PRICE * (self.fits_delay + self.smooth)

    @property
    def plain(self) -> bool:
        return self.complexity <= SHORT and not any(map(has_spline, self.terms))

    @property
    def linear(self) -> bool:
        return all(len(term.factors) < 2 and all(f.shape == "x" for f in term.factors) for term in self.terms)

    @property
    def plausible(self) -> bool:
        factors = [factor for term in self.terms for factor in term.factors]
        return any(factor.variable == "u" for factor in factors) and not any(map(self._has_near_pole, factors))

    def _has_near_pole(self, factor: Factor) -> bool:
        """One across zero is allowed: a concentration, as in Michaelis–Menten kinetics, never gets there."""
        if factor.shape != "reciprocal":
            return False
        scaled = self.constraints.scaled
        source = scaled.inputs[0]
        covered = scaled.levels + scaled.height * scaled.values
        if factor.variable == "u":
            covered = source.initial + source.scale * np.cumsum(source.simple.sizes)
        low, high = covered.min(), covered.max()
        near = abs(factor.centre - (low + high) / 2) < (0.5 + MARGIN) * (high - low)
        return factor.variable == "dy" or bool(near and not factor.centre <= 0 < low)

    def course(self, time: Floats, inputs: Sequence[Moves], values: Floats | None = None) -> Course:
        """With these values in place of its own."""
        values = self.values if values is None else values
        rows, columns, _ = self.places
        table = self.table.copy()
        table[rows, columns] = values[: len(rows)]
        starts = values[len(rows) :][: len(self.starts)].reshape(-1, self.order)
        scaled = self.constraints.scaled
        moves = inputs[0].interpolated(scaled.period) if self.smooth else inputs[0]
        return follow(
            scaled, table, starts, values[-1] if self.fits_delay else self.delay or 0.0, time, moves, self.memory
        )

    def simulate(self, time: Floats, inputs: Sequence[Moves]) -> Floats:
        return np.nan_to_num(self.course(time, inputs).output, nan=RUNAWAY).clip(-RUNAWAY, RUNAWAY)

    def sensitivity(self, observations: Observations) -> Sensitivity:
        return Sensitivity(self.course(observations.time, observations.inputs), self.places, self.fits_delay)

    def parameters(self, observations: Observations) -> Parameters:
        first = self.sensitivity(observations)
        shares = run_shares(observations)
        levels = np.sign(shares)

        def predict(values: Floats) -> Prediction:
            at = first
            if not np.array_equal(values, self.values):
                at = replace(first, course=self.course(observations.time, observations.inputs, values))
            absolute = Absolute(shares, lambda: at.jacobian @ shares.T)
            return Prediction(
                levels, at.course.output, lambda _: at.jacobian - absolute.slopes() @ levels, absolute=absolute
            )

        lower, upper, scale = np.hstack([self._table_limits(first), *self._other_limits(first.course)])
        return Parameters(self.values, np.minimum(lower, self.values), np.maximum(upper, self.values), scale, predict)

    def _table_limits(self, sensitivity: Sensitivity) -> Floats:
        """A large change of a value changes f by about as much as its largest term does over the record."""
        rows, columns, _ = self.places
        values = self.values[: len(rows)]
        slopes = np.nan_to_num(sensitivity.by_values, posinf=0, neginf=0)
        spreads = np.ptp(slopes, axis=0)
        setting = (columns >= kernel.CENTRE) & (columns <= kernel.EXPONENT)
        rate = float((spreads * np.abs(values))[~setting].max()) or 1.0
        scale = rate / np.where(spreads > 0, spreads, np.inf)
        extents = np.nan_to_num(np.ptp(sensitivity.course.points, axis=1))[
            self.table[rows, kernel.VARIABLE].astype(int)
        ]
        widest = np.where(columns == kernel.CENTRE, extents / 4, np.abs(values) / 2)
        scale = np.where(setting, np.minimum(scale, widest), scale)
        # A constant must be able to take up what the other changes add on average.
        offset = rate + float((scale * np.abs(slopes.mean(0))).max())
        unseen = (scale == 0) & (columns > kernel.COUNT)  # beyond the course, or in a product that is still 0
        scale[unseen] = np.abs(self.table[rows[unseen], kernel.COUNT + 1 :]).max(1, initial=0)
        scale = np.where(scale > 0, scale, np.where(setting, widest + 1e-100, offset))
        signed = setting & (columns != kernel.CENTRE)
        lower = np.where(signed & (values > 0), LEAST_SHRINK * values, -np.inf)
        upper = np.where(signed & (values < 0), LEAST_SHRINK * values, np.inf)
        return np.array([lower, upper, scale])

    def _other_limits(self, course: Course) -> Iterator[Floats]:
        scaled = self.constraints.scaled
        speed = float(np.nan_to_num(np.abs(course.points[1])).max()) or scaled.height / scaled.span
        start = np.array([[-math.inf, -START_SPEED * speed], [math.inf, START_SPEED * speed], [scaled.height, speed]])
        yield np.tile(start[:, : self.order], len(self.starts) // self.order)
        if self.fits_delay:
            yield np.array(
                [[0.0], [LONGEST_DELAY * scaled.span], [(self.delay or 0) + 4 * scaled.period * scaled.span]]
            )

    def fitted(self, parameters: Floats, coefficients: Floats) -> Self:
        values = iter(parameters.tolist())
        terms = tuple(_term_with(term, values) for term in self.terms)
        starts = tuple(next(values) for _ in self.starts)
        return replace(self, terms=terms, starts=starts, delay=next(values, self.delay))

    def with_other_input(self) -> Self:
        """Ramped in place of held, or the reverse. A ramp comes half a row earlier, which the delay makes up for."""
        scaled = self.constraints.scaled
        later = scaled.period * scaled.span * (-0.5 if self.smooth else 0.5)
        delay = max(self.delay + later, 0.0) if self.delay and self.fits_delay else self.delay
        return replace(self, smooth=not self.smooth, delay=delay)

    def retimed(self) -> list[Self]:
        return []

    def resolved(self, layout: Layout) -> Layout:
        return layout

    def unknowable(self) -> float:
        return 0.0


def term_form(term: Term) -> frozenset[tuple[object, ...]]:
    """What tells two terms apart, other than their fitted numbers."""
    return frozenset(
        (f.variable, f.shape, f.fitted, len(f.weights), f.scale < 0, f.shape == "quartic" and not f.centre)
        for f in term.factors
    )


def term_complexity(term: Term) -> float:
    """In parameters."""
    shapes = (SHAPE_COST * (f.shape != "x") + len(f.fitted) + WEIGHT_COST * len(f.weights) for f in term.factors)
    return sum(shapes) + (not has_spline(term))


def _term_with(term: Term, values: Iterator[float]) -> Term:
    def updated(factor: Factor) -> Factor:
        if factor.weights:
            return factor.model_copy(update={"weights": tuple(next(values) for _ in factor.weights)})
        return factor.model_copy(update={name: next(values) for name in factor.fitted}) if factor.fitted else factor

    coefficient = term.coefficient if has_spline(term) else next(values)
    return Term(coefficient=coefficient, factors=tuple(map(updated, term.factors)))
