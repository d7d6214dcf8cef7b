"""Decides whether an equation predicts better than the linear model.

Held-out rows share slow disturbances with their neighbours, so an equation that has learned a drift predicts them
well. It cannot predict a whole stretch that it has not seen.
"""

import math
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from scipy.signal import lfilter

from kanident.schema.arrays import Floats
from kanident.schema.equation import Factor, Term
from kanident.structures.equation.candidate import EquationFit
from kanident.structures.equation.sensitivity import Sensitivity
from kanident.structures.equation.series import BinnedExperiment
from kanident.structures.equation.simulation_error import prior_of, solve, total, train
from kanident.systems.equation_kernel import VARIABLES

# The record is cut into this many parts, for cross-validation and for shuffling its input.
STRETCHES = 10
# The poles and zeros that a disturbance's filter may have.
MEMORIES = (0, 0.25, 0.5, 0.7, 0.8, 0.87, 0.92, 0.95, 0.98, 1)
# That filter runs on residuals in at most this many bins, which bounds its cost.
WHITENED_BINS = 1000
# What the linear model misses must be this share of the output's spread. Sensors are no more linear than that.
MATERIAL = 0.01
LINEAR_PARAMETERS = 4  # a gain, a lag, an offset and a start: the least that the linear model spent
# An output this many of its ranges away has run away. An integrator strays by one or two.
RUNAWAY = 10.0
# A law takes at most about this many parameters, a spline included. A longer equation imitates a plant of another form.
LAW = 16
# Such an equation is tried on this many shuffles of the input's stretches.
SHUFFLES = 20
# They are this much wider than the record's input, as the next test may be.
WIDER = 1.1
# There it may differ from a linear model by this many times what the record showed. Further off, it is likely wrong.
SURPRISE = 2.0
# For fitting that linear model.
LINEAR_ITERATIONS = 15


def stays_bounded(fit: EquationFit) -> bool:
    """Whether the equation survives another input within the same range: the record's own, played backwards."""
    series = fit.series
    mirrored = series.grid[0] + series.grid[-1] - series.move_times[::-1]
    outputs = fit.candidate.simulate(series, series.grid, mirrored, series.levels[::-1]).states[0]
    return bool(np.abs(outputs - series.output.mean()).max() < RUNAWAY * np.ptp(series.output))


def carries_over(fit: EquationFit, linear: Floats) -> bool:
    """Whether a long equation is about as nonlinear under other inputs as under the record's own.

    Its edges may cancel along the record's path, and nowhere else.
    """
    if fit.candidate.complexity <= LAW:
        return True
    series = fit.series
    straight = _straightened(fit).candidate
    shown = np.linalg.norm(series.weight * (series.output - linear))
    others = [_shuffled(series, seed) for seed in range(SHUFFLES)]
    gaps = [
        EquationFit.of(fit.candidate, other).residual - EquationFit.of(straight, other).residual for other in others
    ]
    return bool(np.linalg.norm(gaps) / math.sqrt(SHUFFLES) < SURPRISE * shown)


def _straightened(fit: EquationFit) -> EquationFit:
    """The best linear equation of the same order."""
    candidate = fit.candidate
    points = fit.trajectory.points
    used = [0, 1, 2] if candidate.order == 2 else [0, 2]
    middles = points[used].mean(1)
    spreads = points[used].std(1) + 1e-300
    lines = [
        (Factor(variable=VARIABLES[k], shape="x", centre=middle, scale=spread),)
        for k, middle, spread in zip(used, middles, spreads, strict=True)
    ]
    regressors = np.column_stack([np.ones(points.shape[1]), (points[used].T - middles) / spreads])
    slopes = np.linalg.lstsq(regressors, total(candidate.terms, points))[0]
    terms = tuple(Term(coefficient=c, factors=factors) for c, factors in zip(slopes, [(), *lines], strict=True))
    return train(EquationFit.of(replace(candidate, terms=terms), fit.series), LINEAR_ITERATIONS)


def _shuffled(series: BinnedExperiment, seed: int) -> BinnedExperiment:
    """The same moves, a little larger and in another order."""
    times = np.linspace(series.grid[0], series.grid[-1], len(series.grid) // STRETCHES * STRETCHES, endpoint=False)
    stretches = series.levels[np.searchsorted(series.move_times, times, side="right")].reshape(STRETCHES, -1)
    stretches = stretches.mean() + WIDER * (stretches - stretches.mean())
    return replace(series, move_times=times[1:], levels=np.random.default_rng(seed).permutation(stretches).ravel())


def beats_linear(fit: EquationFit, linear: Floats) -> bool:
    """`linear` is that model at the fit's bins. It was fitted to them all, so the test leans its way."""
    if not math.isfinite(fit.error):
        return False
    missed = fit.series.weight * (fit.series.output - linear)
    if missed @ missed - fit.error < MATERIAL**2 * fit.series.output.var():
        return False
    extra = max(fit.candidate.complexity - LINEAR_PARAMETERS, 1)
    if fit.criterion(fit.error, extra) >= fit.criterion(float(missed @ missed), 0):
        return False
    if _evidence(fit, missed) < fit.candidate.complexity * math.log(min(len(missed), WHITENED_BINS)):
        return False
    # Logarithms keep the one stretch that holds the record's extreme, and so must be extrapolated, from deciding alone.
    theirs = np.array([part @ part for part in np.array_split(missed, STRETCHES)])
    floor = fit.series.floor / STRETCHES
    return bool(np.log((_held_out_errors(fit) + floor) / (theirs + floor)).mean() < 0)


def _evidence(fit: EquationFit, missed: Floats) -> float:
    """Twice the log-likelihood that the equation gains, when each model may blame a slow disturbance.

    Where each level is visited once, a static curve can mimic a drift. But a drift does not jump with the input.
    """
    firsts = np.unique(np.linspace(0, len(missed), WHITENED_BINS, endpoint=False).astype(int))
    weights = np.add.reduceat(fit.series.weight**2, firsts)

    def unpredictable(residual: Floats) -> float:
        means = np.add.reduceat(residual * fit.series.weight, firsts) / weights
        filters = combinations_with_replacement(MEMORIES, 2)  # white noise plus a first-order disturbance
        least = min(
            np.square(lfilter([1, -pole], [1, -zero], means - means.mean()))[1:].mean() for zero, pole in filters
        )
        return float(least + fit.series.floor)

    return len(firsts) * math.log(unpredictable(missed) / unpredictable(fit.residual))


def _held_out_errors(fit: EquationFit) -> Floats:
    """The error in each stretch, with the terms refitted to the other stretches by one Gauss–Newton step."""
    count = len(fit.candidate.parameters) - len(fit.candidate.start) - fit.candidate.delay_fitted
    jacobian = Sensitivity(fit).jacobian[:count]
    hessian = jacobian @ jacobian.T + prior_of(fit.candidate, fit)[:count, :count]
    stretches = zip(np.array_split(jacobian, STRETCHES, axis=1), np.array_split(fit.residual, STRETCHES), strict=True)
    left = [residual + solve(hessian - part @ part.T, part @ residual, 0.0) @ part for part, residual in stretches]
    return np.array([residual @ residual for residual in left])
