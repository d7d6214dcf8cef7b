"""Fits one structure under one disturbance, by maximum likelihood.

The coefficients that enter linearly are solved for at each step (variable projection), and MINPACK's
Levenberg–Marquardt moves the rest.
"""

import contextlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.optimize import leastsq

from kanident.estimation import whitening
from kanident.estimation.bins import FEWEST_BINS
from kanident.estimation.disturbance import Disturbance
from kanident.estimation.observations import Observations
from kanident.estimation.structure import Parameters, Prediction, Structure
from kanident.schema.arrays import Floats

# A gain in deviance that changes no choice.
SETTLED = 0.05
# A fit that trails its rival stops when a step closes less than this share of the gap.
SLOW_PROGRESS = 0.04
MOST_EVALUATIONS = 40
# In the criterion, for a disturbance whose standard deviation is the output's range. Most are a few per cent of it,
# and one that nearly cancels a wrong response must not come cheap.
SIZE_PRICE = 50.0
# An imperfect plant repeats its errors, so further bins overstate the evidence. The price of a disturbance's
# size is this many times higher and grows with the bins, and that of detail beyond a plain path by this power of them.
DOUBT = 3.0
DETAIL_GROWTH = 1 / 3
CORE_PRICE = 45.0
# The prior of a linear coefficient: its column may be this many times the output's range, and cancel with others.
LARGEST_COLUMN = 30.0
IDLE = 1e-100  # a derivative that is smaller than any other but 0
CLUSTERS = 16  # parts of a record, each long enough that its errors are its own


@dataclass(frozen=True, eq=False)
class Fitted[S: Structure]:
    """A structure and a disturbance, with all that the bins say of them."""

    structure: S
    start: S  # `parameters` are in its order
    disturbance: Disturbance
    observations: Observations
    parameters: Floats
    scale: Floats
    coefficients: Floats
    prediction: Prediction
    squared_error: float  # of the whitened residual
    criterion: float  # -2 log L plus the prices: the least is the best
    history: list[float]  # the squared error by iteration
    level_weights: Floats | None = None  # of an absolute prediction

    @cached_property
    def simulated(self) -> Floats:
        return self.prediction.known + self.coefficients @ self.prediction.columns

    @cached_property
    def residual(self) -> Floats:
        return self.observations.target - self.simulated

    @property
    def variance(self) -> float:
        """Of the white noise."""
        freedom = max(len(self.residual) - self.structure.size - 1, 1)
        return max(self.squared_error / freedom, self.observations.least_variance)

    def criterion_at(self, squared_error: float, price: float) -> float:
        """For a like structure of this price, on the same bins and under the same disturbance."""
        observations = self.observations
        own, other = (
            whitening.deviance(error, len(observations.target), observations.least_variance)
            + _price(each, self.structure.size, observations)
            for error, each in ((self.squared_error, self.structure.price), (squared_error, price))
        )
        return float(self.criterion + other - own)

    @cached_property
    def prior(self) -> Floats:
        """The standard deviations of the parameters, then of the coefficients, before the record is seen."""
        return np.append(self.scale, LARGEST_COLUMN / (np.abs(self.prediction.columns).max(1) + 1e-100))

    @cached_property
    def linearised(self) -> Floats:
        """The output's derivatives by each value in units of its prior, then the residual: (rows, bins)."""
        rows = np.concatenate([self.prediction.jacobian(self.coefficients), self.prediction.columns, [self.residual]])
        rows[:-1] *= self.prior[:, None]
        return rows

    @cached_property
    def innovations(self) -> Floats:
        """The whitened residual."""
        innovations: Floats = whitening.whiten(
            whitening_filter(self.disturbance, self.observations)[0], self.residual[None]
        )[0]
        return innovations

    @cached_property
    def telling_variance(self) -> float:
        """The variance of white noise that would move the values as far as the parts of this record pull them apart
        (a cluster-robust sandwich). Under feedback the plant is fixed by the few bins just after each move, where a
        real one is also least like its model."""
        rows = whitening.whiten(whitening_filter(self.disturbance, self.observations)[0], self.linearised[:-2])
        _, strengths, basis = np.linalg.svd(np.nan_to_num(rows, posinf=0, neginf=0), full_matrices=False)
        basis = basis[strengths**2 > self.variance]
        starts = np.arange(CLUSTERS) * len(self.innovations) // CLUSTERS
        pulls = np.add.reduceat(basis * self.innovations, starts, axis=1)
        return float(np.sum(pulls**2) / max(len(basis), 1) * CLUSTERS / (CLUSTERS - 1))

    @cached_property
    def disturbed(self) -> Floats:
        """The likeliest course of the disturbance at the bins, without its white noise."""
        table, _ = whitening_filter(self.disturbance, self.observations)
        solved = whitening.whiten_transposed(table, self.innovations)
        return self.residual - solved * self.observations.variances


def whitening_filter(disturbance: Disturbance, observations: Observations) -> tuple[Floats, float]:
    if disturbance not in observations.filters:
        observations.filters[disturbance] = whitening.factorise(disturbance.shape, observations.geometry)[:2]
    return observations.filters[disturbance]


def fit[S: Structure](
    start: S, disturbance: Disturbance, observations: Observations, rival: float = math.inf, settled: float = SETTLED
) -> Fitted[S]:
    """`rival` is the criterion to beat. A fit that cannot be computed has an infinite one.

    The descent stops at a gain below `settled`. If that is infinite, only the linear coefficients are fitted.
    """
    table, log_determinant = whitening_filter(disturbance, observations)
    bins = len(observations.target)
    start_price = _price(start.price, start.size, observations)
    constant = log_determinant + disturbance.price + start_price
    space = start.parameters(observations)
    descent = _Descent(space, observations, table, rival - constant, settled, disturbance.white)
    if settled < math.inf and 0 < len(space.start) <= bins and math.isfinite(descent.best.squared_error):
        with contextlib.suppress(_Settled):
            origin = np.zeros(len(space.start) + 1)
            leastsq(descent.residual, origin, Dfun=descent.jacobian, col_deriv=True, full_output=True,
                    ftol=1e-13, xtol=1e-14, factor=1.0, diag=np.append(1 / space.scale, 1))  # fmt: skip
    best = descent.best
    finite = math.isfinite(best.squared_error)
    structure = start.fitted(best.parameters, best.coefficients) if finite else start
    criterion = math.inf
    if finite and structure.plausible:
        criterion = whitening.deviance(best.squared_error, bins, observations.least_variance) + constant
        criterion += _price(structure.price, structure.size, observations) - start_price
    if criterion < math.inf and not disturbance.white:
        left = observations.target - best.prediction.known - best.coefficients @ best.prediction.columns
        criterion += size_price(left, observations)
    return Fitted(
        structure,
        start,
        disturbance,
        observations,
        best.parameters,
        space.scale,
        best.coefficients,
        best.prediction,
        best.squared_error,
        criterion,
        descent.history,
        descent.level_weights,
    )


def size_price(residual: Floats, observations: Observations) -> float:
    """Of the disturbance that this residual is put down to."""
    return SIZE_PRICE * float(residual.std()) * _doubt(observations)


def _redundancy(observations: Observations) -> float:
    return max(len(observations.target) / FEWEST_BINS, 1)


def _doubt(observations: Observations) -> float:
    """Only a few separate moves show that a large disturbance is not an imperfect plant's own doing."""
    return DOUBT * _redundancy(observations) if observations.imperfect and not observations.few_moves else 1.0


def _price(price: float, size: int, observations: Observations) -> float:
    if observations.imperfect:
        detail = max(price - CORE_PRICE * len(observations.inputs), 0)
        price += detail * (_redundancy(observations) ** DETAIL_GROWTH - 1)
    # With few bins to spare, a parameter takes more than its share of the noise.
    bins = len(observations.target)
    return price * bins / max(bins - size - 1, 1)


class _Settled(Exception):
    """Ends a descent by our own rule, which MINPACK has no way to take."""


@njit(cache=True)
def _within(start: Floats, offsets: Floats, lower: Floats, upper: Floats) -> Floats:
    return np.minimum(np.maximum(start + offsets[: len(start)], lower), upper)


class _Point(NamedTuple):
    squared_error: float
    parameters: Floats
    coefficients: Floats
    residual: Floats
    basis: Floats
    prediction: Prediction


class _Descent:
    """MINPACK's view of the problem. It asks for a Jacobian only at the best point so far.

    Its steps do not depend on the residuals' basis. So it is given them in one that begins with the residual itself,
    where they are few however many bins there are. It is also given a last, idle parameter. Without one, SciPy 1.17's
    steps differ from run to run where the others are nearly dependent, and so would the model that is chosen.
    """

    def __init__(
        self, space: Parameters, observations: Observations, table: Floats, rival: float, settled: float, white: bool
    ):
        self._space = space
        self._observations = observations
        self._table = table
        self._rival = rival
        self._settled = settled
        self._white = white
        self.level_weights: Floats | None = None  # set at the start, so that all points are judged alike
        self._evaluations = 0
        self._slow_steps = 0
        count = len(space.start)
        self._jacobian = np.zeros((count + 1, count + 2))
        self._jacobian[-1, -1] = IDLE
        self._differentiated: _Point | None = None
        self.best = self._evaluate(_within(space.start, np.zeros(count), space.lower, space.upper))
        self.history = [self.best.squared_error]

    def _evaluate(self, parameters: Floats) -> _Point:
        prediction = self._space.predict(parameters)
        target = self._observations.target - prediction.known
        coefficients, residual, basis = whitening.regress(
            self._table, prediction.columns, target, self._observations.held
        )
        if prediction.inflation_slopes:  # an observer pays for following the granted errors, as if they were there
            residual = np.append(residual, prediction.inflation * self._observations.granted_error)
        if absolute := prediction.absolute:
            if self.level_weights is None:
                variance = None if self._white else float(np.mean(residual**2))
                self.level_weights = absolute.weights(self._observations, target, variance)
            residual = np.append(residual, self.level_weights * (absolute.shares @ target))
        error = float(residual.dot(residual))
        return _Point(error if error < math.inf else math.inf, parameters, coefficients, residual, basis, prediction)

    def residual(self, offsets: Floats) -> Floats:
        if self._evaluations == 0 and not any(offsets.tolist()):
            return self._compressed(self.best.squared_error)
        self._evaluations += 1
        space = self._space
        point = self._evaluate(_within(space.start, offsets, space.lower, space.upper))
        bins = len(self._observations.target)
        gain = bins * math.log((self.best.squared_error + 1e-300) / (point.squared_error + 1e-300) + 1e-300)
        if gain > 0:
            self.best = point
            self.history.append(point.squared_error)
        gap = whitening.deviance(self.best.squared_error, bins, self._observations.least_variance) - self._rival
        self._slow_steps = self._slow_steps + 1 if 0 < gain < SLOW_PROGRESS * gap else self._slow_steps * (gain <= 0)
        if abs(gain) < self._settled or self._slow_steps > 1 or self._evaluations >= MOST_EVALUATIONS:
            raise _Settled
        return self._compressed(
            point.squared_error if point.squared_error < math.inf else 100 * self.best.squared_error
        )

    def _compressed(self, squared_error: float) -> Floats:
        residual = np.zeros(len(self._jacobian) + 1)
        residual[0] = math.sqrt(squared_error)
        return residual

    def jacobian(self, _: Floats) -> Floats:
        """Kaufman's approximation."""
        if self._differentiated is not self.best:
            point = self._differentiated = self.best
            rows = point.prediction.jacobian(point.coefficients)
            rows = whitening.project(self._table, rows, point.basis, self._observations.held)
            if slopes := point.prediction.inflation_slopes:
                rows = np.column_stack([rows, -slopes() * self._observations.granted_error])
            if (absolute := point.prediction.absolute) and self.level_weights is not None:
                rows = np.hstack([rows, absolute.slopes() * self.level_weights])
            space = self._space
            if not whitening.compress(point.residual, rows, point.parameters, space.lower, space.upper, self._jacobian):
                raise _Settled
        return self._jacobian.copy()  # MINPACK works in place
