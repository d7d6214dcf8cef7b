"""Turns the spline edges into shapes, one by one, and drops what the equation does not need."""

import math
from collections.abc import Iterable
from dataclasses import replace

from kanident.schema.equation import Term
from kanident.structures.equation.candidate import EquationFit, best_of
from kanident.structures.equation.edges import coordinate
from kanident.structures.equation.matching import Match, Place, matches
from kanident.structures.equation.sensitivity import Sensitivity
from kanident.structures.equation.simulation_error import restart, train

# An edge is matched again once the others have changed, up to this many times in all.
PASSES = 3
# A match's rank is only a prediction, so this many of an edge's best are trained.
SHORTLIST = 3
# Each starts close to the spline that it replaces, and needs few iterations.
ITERATIONS = 8
# A match that is predicted to lose by more than this, in the criterion's units, is not worth training.
HOPELESS = 30.0
# Binning alone can look like a dead time of this share of a bin.
LEAST_DELAY = 0.01
# The next test may go this share of the covered range beyond it, and must meet no pole there.
MARGIN = 0.25


def symbolize(fit: EquationFit, losses: list[float]) -> EquationFit:
    """Products go first: a shift of either factor then passes into the sum's edges, which are still splines."""
    pairs = [[factor.variable for factor in term.factors] for term in fit.candidate.terms if len(term.factors) == 2]
    places = [place for a, b in pairs for place in (Place(b, a), Place(a, b), Place(a, b, True), Place(b, a, True))]
    places += [Place(term.factors[0].variable) for term in fit.candidate.terms[::-1] if len(term.factors) == 1]
    settled = 0
    for place in places * PASSES:
        before = fit
        if not place.partner or any(len(term.factors) == 2 and place.holds(term) for term in fit.candidate.terms):
            fit = _matched(fit, place)
            losses.append(math.sqrt(fit.error))
        settled = settled + 1 if fit is before else 1
        if settled == len(places):
            break
    return fit


def simplify(fit: EquationFit, losses: list[float]) -> EquationFit:
    """Drops terms and the dead time, for as long as the criterion improves."""
    if fit.candidate.delay_fitted and fit.candidate.delay < LEAST_DELAY * fit.series.step:
        fit = _undelayed(fit)
    while True:
        sensitivity = Sensitivity(fit)
        terms = fit.candidate.terms
        starts = [restart(sensitivity, terms[:k] + terms[k + 1 :]) for k in range(len(terms)) if len(terms) > 1]
        if fit.candidate.delay_fitted:
            starts.append(_undelayed(fit))
        simpler = _best_trained(fit, starts)
        if simpler is fit:
            return fit
        fit = simpler
        losses.append(math.sqrt(fit.error))


def _undelayed(fit: EquationFit) -> EquationFit:
    return EquationFit.of(replace(fit.candidate, delay=0.0, delay_fitted=False), fit.series)


def _matched(fit: EquationFit, place: Place) -> EquationFit:
    sensitivity = Sensitivity(fit)
    present = _form(fit.candidate.terms)
    found = [m for m in matches(sensitivity, place) if m.candidate.terms and _form(m.candidate.terms) != present]
    return _best_trained(fit, (restart(sensitivity, match.candidate.terms) for match in _shortlist(fit, found)))


def _shortlist(fit: EquationFit, found: list[Match]) -> list[Match]:
    """The best by prediction, and three kinds that a first-order prediction undervalues.

    These are the line, which a product's other edge must follow; the closest shape, where it promises a leap; and
    friction, whose sticking no smooth path foretells.
    """

    def predicted(match: Match) -> float:
        return fit.criterion(match.error, match.candidate.complexity)

    ranked = sorted(found, key=predicted)
    bar = min([fit.criterion(fit.error, fit.candidate.complexity), *map(predicted, ranked[:1])]) + HOPELESS
    shapes = [match for match in ranked if not any(shape.weights for shape in match.shapes)]
    leaps = sorted((match for match in shapes if match.error < fit.error / 2), key=lambda match: match.error)
    friction = [match for match in shapes if any((s.variable, s.shape) == ("dy", "sign") for s in match.shapes)]
    line = [match for match in shapes if [shape.shape for shape in match.shapes] == ["x"]]
    best = [match for match in ranked[:SHORTLIST] if predicted(match) < bar]
    return best + [match for match in line + leaps[:1] + friction[:1] if match not in best]


def _best_trained(fit: EquationFit, starts: Iterable[EquationFit]) -> EquationFit:
    fits = [fit]
    for start in starts:
        leader = best_of(fits)
        saving = leader.criterion(0, leader.candidate.complexity) - leader.criterion(0, start.candidate.complexity)
        beat = (leader.error + fit.series.floor) * math.exp(min(saving / leader.independent_rows, 50))
        trained = train(start, ITERATIONS, beat)
        fits += [] if _has_near_pole(trained) else [trained]
    return best_of(fits)


def _has_near_pole(fit: EquationFit) -> bool:
    """One across zero is allowed: a concentration, as in Michaelis–Menten kinetics, never gets there."""
    for factor in (f for term in fit.candidate.terms for f in term.factors if f.shape == "reciprocal"):
        x = coordinate(factor.variable, fit.trajectory.points)
        low = x.min()
        high = x.max()
        if abs(factor.centre - (low + high) / 2) < (0.5 + MARGIN) * (high - low) and not factor.centre <= 0 < low:
            return True
    return False


def _form(terms: tuple[Term, ...]) -> set[frozenset[tuple[object, ...]]]:
    """What tells two equations apart, other than their fitted numbers."""
    return {
        frozenset(
            (f.variable, f.shape, f.fitted, f.scale < 0, f.shape == "quartic" and not f.centre) for f in t.factors
        )
        for t in terms
    }
