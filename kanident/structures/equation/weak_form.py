"""The equation's error in weak form, on which the spline network trains without being simulated.

For test functions φ that vanish at their ends, ∫φ y⁽ⁿ⁾ = ∫φ f(y, y', u). The integrals average the noise out of
the derivatives. What is left of it is about D*φ applied to white noise, where D = (d/dt + rate)ⁿ stands in for the
plant, so the rows are whitened by that covariance. Their squared error then approximates the simulation error.
"""

from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.interpolate import BSpline, make_lsq_spline
from scipy.linalg import cholesky, solve_triangular

from kanident.schema.arrays import Floats, Mask
from kanident.structures.equation.series import BinnedExperiment
from kanident.systems.equation_simulation import held_input

# Fewer knots, or test functions, cannot follow a test of several moves.
MIN_KNOTS = 16
# Bounds the cost of smoothing the output.
MAX_KNOTS = 1000
# Bounds the cost of training: each test function is one row of its least squares.
MAX_TESTS = 250
# The quadrature's cells for each knot interval.
CELLS_PER_KNOT = 4
# A test function is dropped where it spans a gap in the rows of more than this many knot spacings.
LONGEST_GAP = 2.0
# However long it is, a gap takes up at most about this share of the test functions.
GAP_SHARE = 0.05
# Dead times are tried up to this share of the record.
LONGEST_DELAY = 0.125
# First in this many steps of equal ratio, since their scale is unknown.
COARSE_DELAYS = 24
# Then in this many even steps around the best.
FINE_DELAYS = 8
# Training can remove a dead time unaided where its product with the output's own rate is below this.
SHORT_DELAY = 0.2
# A pole whose real part exceeds this share of that rate is plainly unstable.
RUNAWAY = 0.05


@dataclass(frozen=True)
class Cells:
    """operator @ f(points) should equal target, in the output's units."""

    points: Floats  # (3, cells): y, dy and u
    operator: Floats  # (tests, cells)
    target: Floats


@dataclass(frozen=True)
class WeakForm:
    series: BinnedExperiment
    order: int
    smooth: BSpline
    grid: Floats
    knots: Floats  # of the test functions
    whitening: Floats
    rate: float  # how fast the output moves, in 1/s

    @staticmethod
    def create(series: BinnedExperiment, smooth: BSpline, order: int) -> "WeakForm | None":
        """None where gaps leave too few test functions."""
        time = series.time
        count = len(smooth.c)
        steps = np.diff(time)
        clock = np.append(0, np.cumsum(np.minimum(steps, GAP_SHARE * len(time) * series.step)))
        sizes = CELLS_PER_KNOT * min(count, 2 * MAX_TESTS) + 1, min(count, MAX_TESTS) + 4
        grid, inner = (np.interp(np.linspace(0, clock[-1], size), clock, time) for size in sizes)
        kept = _clear_of_gaps(time, inner)
        if kept.sum() < MIN_KNOTS:
            return None
        knots = np.pad(inner, 3, mode="edge")
        middles = (grid[1:] + grid[:-1]) / 2
        tests = BSpline(knots, np.eye(len(knots) - 4)[:, 3:-3][:, kept], 3)
        rate = 2 * smooth(time, 1).std() / series.output.std()
        parts = [comb(order, k) * (-1) ** k * rate ** (order - k) * tests(middles, k) for k in range(order + 1)]
        adjoint = np.sum(parts, 0) * np.sqrt(clock[-1] * np.diff(grid))[:, None]
        whitening = solve_triangular(cholesky(adjoint.T @ adjoint, lower=True), np.eye(len(kept))[kept], lower=True)
        return WeakForm(series, order, smooth, grid, knots, whitening, float(rate))

    def cells(self, delay: float) -> Cells:
        points, tests, highest = self._sampled(delay)
        operator = self.whitening @ tests.T
        return Cells(points, operator, operator @ highest)

    def delays(self) -> list[float]:
        """The dead times worth training with: the one under which a quick additive fit is best, and none."""
        shortest = self.series.step / 2
        coarse = np.append(0, np.geomspace(shortest, LONGEST_DELAY * self.series.duration, COARSE_DELAYS))
        best = np.argmin([self._quick_error(delay) for delay in coarse])
        around = coarse[max(best - 1, 0) : best + 2]
        fine = [coarse[best], *np.linspace(around[0], around[-1], FINE_DELAYS + 2)[1:-1]]
        delay = float(min(fine, key=self._quick_error))
        return [delay, 0.0] if delay * self.rate > SHORT_DELAY else [delay]

    def _sampled(self, delay: float) -> tuple[Floats, Floats, Floats]:
        """The points, the test functions times the cells' widths (sparse), and the highest derivative."""
        grid, held = held_input(self.grid, self.series.move_times + delay, self.series.levels)
        middles = (grid[1:] + grid[:-1]) / 2
        tests = BSpline.design_matrix(middles, self.knots, 3, extrapolate=True)
        tests.data *= np.repeat(np.diff(grid), 4)
        points = np.stack([self.smooth(middles), self.smooth(middles, 1), held[:-1]])
        return points, tests[:, 3:-3], self.smooth(middles, self.order)

    def _quick_error(self, delay: float) -> float:
        """Infinite for a plant that would run away: too long a delay fits the response backwards in time."""
        points, tests, highest = self._sampled(delay)
        x = points[[0, 1, 2] if self.order == 2 else [0, 2]]
        spread = x.std(1, keepdims=True) + 1e-300
        x = (x - x.mean(1, keepdims=True)) / spread
        hinges = [np.maximum(x - knot, 0) ** 2 for knot in (-1, 0, 1)]
        columns = self.whitening @ (tests.T @ np.vstack([highest, x, np.ones_like(highest), x * x, *hinges]).T)
        target = columns[:, 0]
        features = columns[:, 1:]
        slopes = np.linalg.lstsq(features[:, : len(x) + 1], target)[0][: self.order] / spread[: self.order, 0]
        if np.roots([1, *-slopes[::-1]]).real.max() > RUNAWAY * self.rate:
            return np.inf
        return float(np.square(features @ np.linalg.lstsq(features, target, rcond=1e-9)[0] - target).sum())


def smooth_output(series: BinnedExperiment) -> BSpline:
    """A cubic spline through the output, with the number of knots that generalised cross-validation prefers."""
    count = len(series.time)

    def fitted(intervals: int) -> BSpline:
        knots = np.pad(np.quantile(series.time, np.linspace(0, 1, intervals + 1)), 3, mode="edge")
        return make_lsq_spline(series.time, series.output, knots, w=series.weight)

    def validation(spline: BSpline) -> float:
        error = np.square(series.weight * (spline(series.time) - series.output)).sum()
        return float((error + series.floor) / (1 - len(spline.c) / count) ** 2)

    most = min(count // 2, MAX_KNOTS)
    return min(map(fitted, np.unique(np.geomspace(min(MIN_KNOTS, most), most, 12).astype(int))), key=validation)


def _clear_of_gaps(time: Floats, knots: Floats) -> Mask:
    wide = np.flatnonzero(np.diff(time) > LONGEST_GAP * np.median(np.diff(knots)))
    spans = (knots[:-4, None] < time[wide + 1]) & (knots[4:, None] > time[wide])
    return np.asarray(~spans.any(1))
