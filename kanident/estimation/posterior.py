"""Every model that the record allows, with its probability.

Each fit that the search left close to the best is a Gaussian about its own values. So is the best one under each
disturbance that is too faint to be chosen and too large to be ignored, such as a drift that goes into a step's gain.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numba import njit
from scipy.special import stdtrit

from kanident.estimation import whitening
from kanident.estimation.disturbance import Disturbance, drift, walk
from kanident.estimation.fitting import Fitted, whitening_filter
from kanident.estimation.selection import FEWEST_DISTURBED_BINS
from kanident.estimation.structure import Structure
from kanident.schema.arrays import Floats

# A parameter must be well proven to be reported, but need only be possible to widen an interval.
PRICE_SHARE = 0.5
# A model with less probability than this cannot move a 95 % interval much.
NEGLIGIBLE = 0.005
MOST_MODELS = 8
# The standard deviations of the faint drifts and walks over the record, as shares of the output's range.
FAINT_SIZES = (0.01, 0.03, 0.1)
# Priors are this much wider than a descent's steps, so that they only keep an unseen parameter finite.
WIDER_PRIOR = 30.0
# A disturbance's own parameters are known about as well as a variance from this many values.
DISTURBED_FREEDOM = 10
# The floor under an imperfect plant hides part of a walk's roughness, and so of its size. This factor makes up for it.
HIDDEN_BY_FLOOR = 1.25


@dataclass(frozen=True)
class Allowed[S: Structure]:
    """The parameters and then the coefficients of `fitted` lie at its own + shift + root @ standard normal."""

    fitted: Fitted[S]
    weight: float
    shift: Floats
    root: Floats


def allowed[S: Structure](fits: list[Fitted[S]]) -> list[Allowed[S]]:
    """`fits` has the best first, and so has the answer."""
    best = fits[0]
    options = [
        (f.criterion - (1 - PRICE_SHARE) * max(f.structure.price - best.structure.price, 0), f, f.disturbance)
        for f in fits
    ]
    if len(best.residual) >= FEWEST_DISTURBED_BINS:
        base = best.criterion - _restricted(best, best.disturbance)
        spread = 2 * math.log(len(FAINT_SIZES))  # the sizes share one kind's odds
        options += [(base + spread + _restricted(best, other), best, other) for other in _faint(best)]
    scores = np.array([score for score, _, _ in options])
    weights = np.nan_to_num(np.exp((np.nanmin(scores) - scores) / 2))
    likely = [k for k in np.argsort(-weights)[:MOST_MODELS] if k and weights[k] > NEGLIGIBLE * weights.sum()]
    total = weights[[0, *likely]].sum()
    return [_linearised(*options[k][1:], weights[k] / total) for k in [0, *likely]]


def _restricted[S: Structure](fitted: Fitted[S], disturbance: Disturbance) -> float:
    """Once there is any disturbance, a richer one is no surprise, and costs no more."""
    price = disturbance.price if fitted.disturbance.white else min(disturbance.price, fitted.disturbance.price)
    return disturbance.deviances(fitted.observations, fitted.linearised)[0] + price


def _faint[S: Structure](best: Fitted[S]) -> Iterator[Disturbance]:
    own = best.disturbance
    if own.fast.fitted > 1:  # a walk often looks as if it came back
        rough = walk(math.exp(own.fast.logarithms[0]) * max(whitening.REFERENCE_TIME / own.memory, 1))
        yield replace(own, fast=rough).tuned(best.observations, best.linearised)[0]
    for size in FAINT_SIZES:
        change = min(whitening.REFERENCE_TIME * size**2 / best.variance, 1e8)
        if not own.slow.present:
            yield replace(own, slow=drift(whitening.REFERENCE_TIME * change))
        if not own.fast.present:
            yield replace(own, fast=walk(change))
        if own.slow.present and not own.fast.present:
            yield Disturbance(walk(change))


def _linearised[S: Structure](fitted: Fitted[S], disturbance: Disturbance, weight: float) -> Allowed[S]:
    table, _ = whitening_filter(disturbance, fitted.observations)
    rows = whitening.whiten(table, np.nan_to_num(fitted.linearised, posinf=0, neginf=0))
    if absolute := fitted.prediction.absolute:
        errors = fitted.observations.target - fitted.prediction.known
        slopes = np.vstack([absolute.slopes(), np.zeros((len(absolute.shares),) * 2)]) * fitted.prior[:, None]
        weights = absolute.weights(fitted.observations, errors, None if disturbance.white else fitted.variance)
        rows = np.hstack([rows, np.vstack([slopes, absolute.shares @ errors]) * weights])
    freedom = max(rows.shape[1] - len(rows) + 1, 1)
    triangle = whitening.orthonormalise(rows)
    left, strengths, right = np.linalg.svd(triangle[:-1], full_matrices=False)
    variance = max(fitted.variance, fitted.telling_variance) if fitted.prediction.inflation_slopes else fitted.variance
    shift = np.zeros(len(left))
    if disturbance is not fitted.disturbance:
        along = right @ triangle[-1]
        shift = left @ (along * strengths / (strengths**2 + variance))
    inflation = float(stdtrit(freedom if disturbance.white else min(freedom, DISTURBED_FREEDOM), 0.975)) / 1.96
    inflation *= HIDDEN_BY_FLOOR if fitted.observations.imperfect and disturbance.lasting else 1
    root = left * inflation * np.sqrt(variance / (strengths**2 + variance / WIDER_PRIOR**2))
    return Allowed(fitted, weight, fitted.prior * shift, fitted.prior[:, None] * root)


def band[S: Structure](model: Allowed[S]) -> Floats:
    """Half the 95 % band of its simulated output, at the bins."""
    fitted = model.fitted
    slopes = fitted.linearised[:-1] / fitted.prior[:, None]
    if not fitted.disturbance.white:  # the level is then read off the record, and is no part of the response
        slopes = slopes[:-1] - slopes[:-1, :1]
    deviations: Floats = np.linalg.norm(model.root[: len(slopes)].T @ slopes, axis=0)
    return 1.96 * deviations


@njit(cache=True, error_model="numpy")
def half_widths(weights: Floats, offsets: Floats, deviations: Floats) -> Floats:
    """For each column, the distance from 0 that holds 95 % of a mixture of Gaussians, which are the rows."""
    found = np.empty(offsets.shape[1])
    for k in range(len(found)):
        offset = np.abs(offsets[:, k])
        deviation = deviations[:, k] + 1e-300
        own = offset + 1.96 * deviation
        low = math.log(own.min() / 2)
        high = math.log(own.max())
        for _ in range(12):
            middle = (low + high) / 2
            if _share_within(math.exp(middle), weights, offset, deviation) > 0.95:
                high = middle
            else:
                low = middle
        found[k] = math.exp(high) if math.isfinite(own.sum()) else math.inf
    return found


@njit(cache=True, error_model="numpy")
def _share_within(distance: float, weights: Floats, offsets: Floats, deviations: Floats) -> float:
    share = 0.0
    for k in range(len(weights)):
        width = math.sqrt(2) * deviations[k]
        share += weights[k] * (math.erf((distance - offsets[k]) / width) + math.erf((distance + offsets[k]) / width))
    return share / 2
