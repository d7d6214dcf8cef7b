"""The paper's procedure for the highest derivative: train, prune, retrain, symbolize. It also chooses the order."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kanident.schema.equation import Term
from kanident.schema.options import Options
from kanident.structures.equation.candidate import EquationFit, TrialEquation, best_of
from kanident.structures.equation.edges import SUM_WEIGHTS, spline_through
from kanident.structures.equation.network import RateNetwork
from kanident.structures.equation.series import BinnedExperiment
from kanident.structures.equation.simulation_error import train
from kanident.structures.equation.symbolize import simplify, symbolize
from kanident.structures.equation.validation import stays_bounded
from kanident.structures.equation.weak_form import WeakForm, smooth_output

StageName = Literal["train", "prune", "retrain", "symbolize", "final"]

# For a network's training on its simulation error.
ITERATIONS = 15
# Splines that leave this many times the best squared error so far will not catch up as shapes.
OUT_OF_REACH = 3.0
# Symbolizing is slow, so only this many networks get it.
MOST_SYMBOLIZED = 4
# No other network can improve on an equation of this few parameters, if its residuals are white.
SHORT = 9
# Residuals count as white when they are worth this share of as many independent rows.
WHITE = 0.8
# Splines absorb some of a slow disturbance, so the rows are worth at least this share of what their residuals say.
OVERFIT = 0.5


@dataclass(frozen=True)
class StageRun:
    """What one stage left, and what it took."""

    name: StageName
    candidate: TrialEquation
    losses: Sequence[float]
    seconds: float
    grid: int | None = None


@dataclass(frozen=True)
class OrderTrial:
    fit: EquationFit
    steps: tuple[StageRun, ...]

    def followed_by(self, name: StageName, fit: EquationFit, losses: Sequence[float], began: float) -> "OrderTrial":
        sizes = [len(factor.weights) - 3 for term in fit.candidate.terms for factor in term.factors if factor.weights]
        step = StageRun(name, fit.candidate, losses, time.perf_counter() - began, max(sizes, default=None))
        return OrderTrial(fit, (*self.steps, step))


def discover(series: BinnedExperiment, options: Options, device: str) -> list[OrderTrial]:
    """The equations that stay bounded, the best first."""
    networks = _distinct_networks(series, options, device)
    if not networks:
        return []
    # Simpler equations leave smoother residuals. Judged by those, each simplification would excuse the next.
    series = replace(series, least_independent_rows=OVERFIT * networks[0].fit.independent_rows)
    networks = [replace(network, fit=replace(network.fit, series=series)) for network in networks]
    done: list[OrderTrial] = []
    for network in [networks.pop(_best(networks)), *networks][:MOST_SYMBOLIZED]:
        if network.fit.error <= OUT_OF_REACH * min((other.fit.error for other in done), default=math.inf):
            attempt = _symbolic(network)
            done += [attempt] if stays_bounded(attempt.fit) else []
        if done and _is_final(done[_best(done)].fit):
            break
    return [done.pop(_best(done)) for _ in range(len(done))]


def _is_final(fit: EquationFit) -> bool:
    return fit.independent_rows > WHITE * len(fit.residual) and fit.candidate.complexity <= SHORT


def _distinct_networks(series: BinnedExperiment, options: Options, device: str) -> list[OrderTrial]:
    """The best retrained network of each order and wiring, the closest first."""
    smooth = smooth_output(series)
    networks = list[OrderTrial]()
    for order in _orders(options):
        if not (form := WeakForm.create(series, smooth, order)):
            break
        for delay in form.delays() if options.delay is None else [options.delay]:
            networks += _spline_networks(form, delay, options, device)
    closest = min(networks, key=lambda attempt: attempt.fit.error, default=None)
    if closest and 2 in _orders(options) and _may_hide_a_lag(closest.fit):
        networks.append(_lagged(closest))
    distinct: dict[object, OrderTrial] = {}
    for network in sorted((a for a in networks if math.isfinite(a.fit.error)), key=lambda attempt: attempt.fit.error):
        candidate = network.fit.candidate
        wiring = tuple(tuple(factor.variable for factor in term.factors) for term in candidate.terms)
        distinct.setdefault((candidate.order, wiring), network)
    return list(distinct.values())


def _best(attempts: list[OrderTrial]) -> int:
    best = best_of(attempt.fit for attempt in attempts)
    return next(k for k, attempt in enumerate(attempts) if attempt.fit is best)


def _orders(options: Options) -> tuple[int, ...]:
    known = None if options.poles is None else options.poles + bool(options.integrator)
    return (known,) if known in (1, 2) else (1, 2)


def _spline_networks(form: WeakForm, delay: float, options: Options, device: str) -> Iterator[OrderTrial]:
    began = time.perf_counter()
    series = form.series
    start = (float(form.smooth(series.time[0])), 0.0)[: form.order]

    def step(name: StageName, network: RateNetwork, seconds: float) -> StageRun:
        candidate = TrialEquation(form.order, network.terms(), start, delay, options.delay is None)
        return StageRun(name, candidate, network.losses, seconds, network.layer.grid)

    network = RateNetwork.create(form.cells(delay), form.order, options.seed, device).train()
    trained = step("train", network, time.perf_counter() - began)
    began = time.perf_counter()
    prunings = network.prunings()
    for pruned in [step("prune", smaller, time.perf_counter() - began) for smaller in prunings]:
        retrained = _retrained((trained, pruned), EquationFit.of(pruned.candidate, series))
        if form.order == 1 and not retrained.fit.error < series.output.var():
            retrained = _retrained((trained, pruned), EquationFit.of(_reversed(pruned.candidate), series))
        yield retrained


def _retrained(steps: tuple[StageRun, ...], start: EquationFit) -> OrderTrial:
    began = time.perf_counter()
    losses = [math.sqrt(start.error)]
    return OrderTrial(start, steps).followed_by("retrain", train(start, ITERATIONS, losses=losses), losses, began)


def _reversed(candidate: TrialEquation) -> TrialEquation:
    """Of a plant that settles within a row, the weak form finds where it rests, but not which way time runs."""
    return replace(
        candidate, terms=_times(-1, candidate.terms), delay=0.0 if candidate.delay_fitted else candidate.delay
    )


def _may_hide_a_lag(fit: EquationFit) -> bool:
    candidate = fit.candidate
    step = fit.series.step
    return math.isfinite(fit.error) and candidate.order == 1 and candidate.delay_fitted and candidate.delay > step / 4


def _lagged(network: OrderTrial) -> OrderTrial:
    """y' = f becomes y'' = (f - y') / lag, with half of the dead time as the lag. Noise hides so quick a lag in y''."""
    candidate = network.fit.candidate
    trajectory = network.fit.trajectory
    lag = candidate.delay / 2
    speeds = np.diff(trajectory.states[0]) / np.diff(trajectory.grid)
    speeds = np.linspace(speeds.min(), speeds.max(), 2 * SUM_WEIGHTS)
    damping = Term(coefficient=-1.0, factors=(spline_through("dy", speeds, speeds, SUM_WEIGHTS),))
    lagged = TrialEquation(2, _times(1 / lag, (*candidate.terms, damping)), (*candidate.start, 0.0), lag, True)
    return _retrained(network.steps[:-1], EquationFit.of(lagged, network.fit.series))


def _times(factor: float, terms: tuple[Term, ...]) -> tuple[Term, ...]:
    return tuple(Term(coefficient=factor * term.coefficient, factors=term.factors) for term in terms)


def _symbolic(attempt: OrderTrial) -> OrderTrial:
    began = time.perf_counter()
    losses = [math.sqrt(attempt.fit.error)]
    return attempt.followed_by("symbolize", simplify(symbolize(attempt.fit, losses), losses), losses, began)
