"""Trains an equation on its simulation error, by Levenberg–Marquardt."""

import math
from dataclasses import replace

import numpy as np

from kanident.schema.arrays import Floats, Mask
from kanident.schema.equation import Term
from kanident.structures.equation.candidate import EquationFit, TrialEquation, term_parameters
from kanident.structures.equation.edges import has_spline, values_at
from kanident.structures.equation.sensitivity import Sensitivity, derivatives

# Training starts with Gauss–Newton steps, damped just enough to be solvable.
LEAST_DAMPING = 1e-12
# After a failed step the damping is at least this, as less would change nothing.
FIRST_DAMPING = 1e-6
# Multiplies the damping after a good step.
EASE = 0.1
# Multiplies it after a failed one: steeply, as each failure costs a simulation.
STIFFEN = 30.0
# Training ends when a step promises less than this, in units of the log-likelihood.
NEGLIGIBLE = 0.3
# A spline's weights bend, a priori, by about this share of their range from one to the next.
BEND = 0.15
# A record starts, a priori, at about this share of its usual speed. Under friction nothing else bounds that speed.
START_SPEED = 0.3


def train(fit: EquationFit, iterations: int, beat: float = math.inf, losses: list[float] | None = None) -> EquationFit:
    """Gives up once not even a full Gauss–Newton step promises an error below `beat`."""
    damping = LEAST_DAMPING
    moved = True
    for _ in range(iterations if math.isfinite(fit.error) else 0):
        if moved:
            parameters = fit.candidate.parameters
            jacobian = Sensitivity(fit).jacobian
            prior = prior_of(fit.candidate, fit)
            hessian = jacobian @ jacobian.T + prior
            gradient = jacobian @ fit.residual - prior @ parameters
            if not np.isfinite(hessian).all():
                break
            if fit.candidate.delay_fitted and not fit.candidate.delay and gradient[-1] < 0:  # held at its bound
                hessian[-1] = 0
                hessian[:, -1] = 0
                gradient[-1] = 0
        step = solve(hessian, gradient, damping)
        promise = step @ gradient
        if promise < NEGLIGIBLE * fit.error / fit.independent_rows or (moved and fit.error - 2 * promise > beat):
            break
        trial = EquationFit.of(fit.candidate.with_parameters(parameters + step), fit.series)
        moved = trial.error + float(step @ prior @ (2 * parameters + step)) < fit.error
        fit, damping = (trial, damping * EASE) if moved else (fit, max(damping * STIFFEN, FIRST_DAMPING))
        if losses is not None:
            losses.append(math.sqrt(fit.error))
    return fit


def restart(sensitivity: Sensitivity, terms: tuple[Term, ...]) -> EquationFit:
    """Other terms, with the coefficients under which they would best follow the record along the present trajectory."""
    fit = sensitivity.fit
    points = sensitivity.points
    candidate = replace(fit.candidate, terms=terms)
    linear = np.concatenate([_linear_parameters(term) for term in terms])
    changes = np.vstack([derivatives(term, points) for term in terms])[linear]
    responses = sensitivity.respond(np.vstack([changes, total(terms, points) - total(fit.candidate.terms, points)]))
    places = np.append(np.flatnonzero(linear), len(linear) + np.arange(candidate.order))
    by_start = sensitivity.jacobian[-candidate.order - candidate.delay_fitted :][: candidate.order]
    jacobian = np.vstack([responses[:-1], by_start])
    parameters = candidate.parameters
    prior = prior_of(candidate, fit)[places]
    gradient = jacobian @ (fit.residual - responses[-1]) - prior @ parameters
    parameters[places] += solve(jacobian @ jacobian.T + prior[:, places], gradient, LEAST_DAMPING)
    return EquationFit.of(candidate.with_parameters(parameters), fit.series)


def total(terms: tuple[Term, ...], points: Floats) -> Floats:
    return sum((term.coefficient * values_at(term.factors, points) for term in terms), np.zeros(points.shape[1]))


def prior_of(candidate: TrialEquation, fit: EquationFit) -> Floats:
    """The priors as a quadratic form in the parameters, on the scale of the fit's squared error."""
    count = len(candidate.parameters)
    noise = fit.error / fit.independent_rows
    prior = np.zeros((count, count))
    first = 0
    for term in candidate.terms:
        first += not has_spline(term)
        for factor in term.factors:
            size = len(factor.weights)
            if size and (extent := np.ptp(factor.weights)):
                bends = np.diff(np.eye(size), 2, axis=0) / (BEND * extent)
                prior[first : first + size, first : first + size] = noise * bends.T @ bends
            first += size + len(factor.fitted)
    if candidate.order == 2 and (speed := fit.trajectory.states[1].std()):
        prior[first + 1, first + 1] = noise / (START_SPEED * speed) ** 2
    return prior


def solve(hessian: Floats, gradient: Floats, damping: float) -> Floats:
    scale = np.sqrt(hessian.diagonal())
    scale = np.where(scale > 0, scale, 1.0)
    scaled = hessian / scale / scale[:, None] + max(damping, LEAST_DAMPING) * np.eye(len(scale))
    return np.asarray(np.linalg.solve(scaled, gradient / scale) / scale)


def _linear_parameters(term: Term) -> Mask:
    """The coefficient, or the first spline's weights."""
    linear = np.zeros(len(term_parameters(term)), bool)
    first = 0
    for factor in term.factors:
        if factor.weights:
            linear[first : first + len(factor.weights)] = True
            return linear
        first += len(factor.fitted)
    linear[0] = True
    return linear
