"""Turns the spline edges into shapes one by one, and names the equations that differ from one by an edge."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from kanident.estimation.evidence import Evidence
from kanident.estimation.fitting import Fitted
from kanident.schema.equation import Factor, Term
from kanident.structures.equation.edges import FRICTION
from kanident.structures.equation.law import Law, term_form
from kanident.structures.equation.matching import Linearised, Match, Place
from kanident.structures.equation.network import rough_fit, variables_of, with_stage
from kanident.systems.equation_linearisation import is_friction

# A match's rank is only a prediction, so this many of an edge's best are fitted.
SHORTLIST = 3
# A change that is predicted to lose by more than this, in the criterion, is not worth a fit.
HOPELESS = 30.0
# In the walk, whose fits are already symbolic and so better predicted: the same margin, and the most new edges.
UNLIKELY = 8.0
MOST_MATCHES = 6
# An edge is matched again once the others have changed, up to this many times in all.
PASSES = 2


def symbolize(network: Fitted[Law]) -> Fitted[Law]:
    """Products go first: a shift of either factor then passes into the sum's edges, which are still splines."""
    began = time.perf_counter()
    at = Linearised(network)
    losses = [network.squared_error]
    variables = variables_of(at.law.order)
    # An equation that no network was trained for may still need a multiplication node.
    absent = [] if at.law.stages else [Place(*pair) for pair in permutations(variables, 2)]
    places = [*_in_products(at.law), *map(Place, variables[::-1]), *absent]
    settled = 0
    for place in places * PASSES:
        best = at.fitted
        for match in _shortlist(at, place) if not place.partner or place in (*absent, *_in_products(at.law)) else ():
            trial = rough_fit(at.restarted(match.terms)[0], best.disturbance, best.observations, best.criterion)
            best = min(best, trial, key=lambda each: each.criterion)
        settled = settled + 1 if best is at.fitted else 1
        at = at if best is at.fitted else Linearised(best)
        losses.append(best.squared_error)
        if settled == len(places):
            break
    return replace(at.fitted, structure=with_stage(at.law, "symbolize", losses, began))


def neighbours(fitted: Fitted[Law], _: Evidence[Law]) -> Iterator[Law]:
    """Without a term, with another shape on an edge or one more multiplication node, of the other order, and with
    other timing."""
    at = Linearised(fitted)
    law = at.law
    variables = variables_of(law.order)
    removals = [at.restarted(law.terms[:k] + law.terms[k + 1 :]) for k in range(len(law.terms)) if law.terms[1:]]
    fewer = [other for other, criterion in removals if criterion < fitted.criterion + UNLIKELY]
    yield from fewer
    if law.fits_delay:  # the commonest two savings, in one round
        yield from (replace(other, delay=None) for other in fewer)
    in_products = _in_products(law)
    swaps = [Place(place.variable, None, (place.variable, place.partner)) for place in in_products if place.partner]
    further = [Place(*pair) for pair in permutations(variables, 2)]
    places = dict.fromkeys([*map(Place, variables), *in_products, *swaps, *further])
    ranked = [_different(at, place) for place in places]
    found = sorted((match for matches in ranked for match in matches[:2]), key=lambda match: match.criterion)
    chosen = [match for match in found[:MOST_MATCHES] if match.criterion < fitted.criterion + UNLIKELY]
    yield from _of_first_order(law)
    yield from _of_second_order(law)
    if law.order == 2 and not any(map(is_friction, law.terms)):
        yield at.rubbing()
        yield from _sharpened(law)
    yield from (at.restarted(match.terms)[0] for match in chosen)
    if law.constraints.options.delay is None:
        yield replace(law, delay=0.0 if law.delay is None else None)
    if law.constraints.may_be_smooth:
        yield law.with_other_input()


def _sharpened(law: Law) -> Iterator[Law]:
    """With Coulomb friction in place of a damping that levels off."""
    for k, term in enumerate(law.terms):
        if [(factor.variable, factor.shape) for factor in term.factors] in ([("dy", "tanh")], [("dy", "saturation")]):
            friction = FRICTION.model_copy(update={"coefficient": term.coefficient})
            yield replace(law, terms=(*law.terms[:k], friction, *law.terms[k + 1 :]))


def _of_first_order(law: Law) -> Iterator[Law]:
    """y'' = f - c y' becomes y' = f / c, later by the lag 1 / c."""
    damping = [term for term in law.terms if any(factor.variable == "dy" for factor in term.factors)]
    if [[factor.shape for factor in term.factors] for term in damping] == [["x"]] and damping[0].coefficient < 0:
        lag = -1 / damping[0].coefficient
        terms = tuple(Term(coefficient=lag * t.coefficient, factors=t.factors) for t in law.terms if t not in damping)
        delay = (law.delay or 0) + lag if law.constraints.options.delay is None else law.delay
        if law.constraints.options.poles is None:
            yield replace(law, order=1, terms=terms, starts=law.starts[::2], delay=delay)


def _of_second_order(law: Law) -> Iterator[Law]:
    """y' = f, later by a dead time d, becomes y'' = (f - y') / d. A lag within a row would only make it stiff."""
    scaled = law.constraints.scaled
    lag = law.delay if law.delay and law.fits_delay else 0.0
    if law.order == 1 and lag > scaled.period * scaled.span and law.constraints.options.poles is None:
        terms = [Term(coefficient=term.coefficient / lag, factors=term.factors) for term in law.terms]
        damping = Term(coefficient=-1 / lag, factors=(Factor(variable="dy", shape="x"),))
        starts = tuple(value for start in law.starts for value in (start, 0.0))
        yield replace(law, order=2, terms=(*terms, damping), starts=starts, delay=0.0)


def _in_products(law: Law) -> list[Place]:
    pairs = [[factor.variable for factor in term.factors] for term in law.terms if len(term.factors) == 2]
    return [place for a, b in pairs for place in (Place(b, a), Place(a, b), Place(a, b, (a,)), Place(b, a, (b,)))]


def _different(at: Linearised, place: Place) -> list[Match]:
    present = set(map(term_form, at.law.terms))
    return [match for match in at.matches(place) if match.terms and set(map(term_form, match.terms)) != present]


def _shortlist(at: Linearised, place: Place) -> list[Match]:
    """The best by prediction, and two kinds that a first-order prediction undervalues: the line, which a product's
    other edge must follow, and the closest shape, where it promises a leap."""
    ranked = _different(at, place)
    bar = min([at.fitted.criterion, *(match.criterion for match in ranked[:1])]) + HOPELESS
    shapes = [match for match in ranked if not any(shape.weights for shape in match.shapes)]
    leaps = [match for match in shapes if match.squared_error < at.fitted.squared_error / 2]
    leaps.sort(key=lambda match: match.squared_error)
    line = [match for match in shapes if place.partner and [shape.shape for shape in match.shapes] == ["x"]]
    best = [match for match in ranked[:SHORTLIST] if match.criterion < bar]
    return best + [match for match in line + leaps[:1] if match not in best]
