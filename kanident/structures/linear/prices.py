"""Ranks candidates. Each parameter has a price in squared error, and the best has the least error plus price."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import stdtrit

from kanident.estimation.noise import EXACT, FEWEST_BLOCKS
from kanident.schema.errors import IdentificationError
from kanident.structures.linear.candidates import Candidate
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.evidence import Evidence
from kanident.structures.linear.packing import Objective

FALSE_ALARM = 1e-3  # how often noise alone pays for one parameter
TIE = 0.15  # of one parameter's price
REMOTE_PRICE = 10.0  # in parameters, for a delay as long as the record
PROMISING = 0.2  # of what is neither explained nor noise: a parameter that removes this much is no accident

# Where no candidate leaves only noise, a parameter must remove an error of this share of the output's spread ...
MATTERS = 0.02
# ... or of this many times what the best candidate cannot explain, as in a simulated record.
DWARFS = 6.0
# Dead time matters to a loop far more than its share of the error says. An initial state is no part of the model.
# An integrator is hardly simpler than the slow lag that it stands in for.
DELAY_PRICE, STATE_PRICE, INTEGRATOR_PRICE, UNSEEN_PRICE = 0.05, 0.3, 0.95, 1.0
INTRICATE = 7  # parameters. So many are not spent on detail that is both immaterial and smaller than the noise.


def by_evidence(
    constraints: Constraints, evidence: Evidence | None, objective: Objective, fitted: Sequence[Candidate]
) -> list[Candidate]:
    """The best fit of each structure, with every parameter that the record supports."""
    if evidence and evidence.noise.kind != "structured":
        price = _significant(constraints, evidence.noise.variance, evidence.noise.correlation)
    else:
        least = min(candidate.cost for candidate in fitted)
        variance = max(least / max(len(objective.time) - 4, 1), constraints.series.quantum**2 / 12)
        # A parameter that does not matter to an engineer is followed only if it halves what is unexplained.
        unexplained = _unexplained(constraints, objective, least)
        price = max(
            _significant(constraints, variance), PROMISING * unexplained, min(_matters(constraints), unexplained)
        )
    return _rank(fitted, price, _count)


def by_use(
    constraints: Constraints, evidence: Evidence, objective: Objective, ranked: list[Candidate]
) -> tuple[list[Candidate], Candidate]:
    """The order to answer in, and the candidate that would do for an engineer whatever the noise."""
    noise, leader, rows = evidence.noise, ranked[0], len(evidence.used)
    price = _matters(constraints)
    if noise.kind == "structured":
        unexplained = _unexplained(constraints, objective, leader.cost)
        chance = min(_significant(constraints, noise.long_run), PROMISING * unexplained)
        price = max(min(price, DWARFS**2 * unexplained), chance, _significant(constraints, noise.variance))
    practical = _rank(ranked, price, lambda c: _burden(c, STATE_PRICE if constraints.transients[0] else 1.0))
    # Cheap dead time must not stand in for a lag that fits better, though it may come on top of that lag.
    alike = [c for c in practical if _outline(c) == _outline(practical[0])]
    closest = min((c for c in alike if c.size == practical[0].size), key=lambda c: c.cost)
    best = next(c for c in alike if _undelayed(c) == _undelayed(closest))
    practical = [best, *(c for c in practical if c is not best)]
    intricate = max(path.structure.size for path in leader.paths) >= INTRICATE and noise.kind == "white"
    rings = any(lag.imag for path in best.paths for lag in path.lags)  # then a further resonance is no detail
    hidden = intricate and not rings and best.cost - leader.cost < rows * noise.rms**2
    return (
        practical if noise.kind == "structured" or hidden else ranked,
        best if leader.size >= INTRICATE - 2 else leader,
    )


def _count(candidate: Candidate) -> float:
    """An integrator with a zero can mimic a drift of the noise, and then it is no simpler than a slow lag.
    Where dead time and a lag fit about as well, dead time is the safer one to tune on."""
    extra = sum((s.integrator and s.zeros > 0) - TIE * s.delayed for s in candidate.structure[0])
    return candidate.size + extra + _remoteness(candidate)


def _remoteness(candidate: Candidate) -> float:
    """With a long enough delay, one input can take the credit for another's move. The nearer cause is the likelier."""
    return REMOTE_PRICE * sum((path.delay or 0) ** 2 for path in candidate.paths) * (len(candidate.paths) > 1)


def _outline(candidate: Candidate) -> object:
    return candidate.transient, [path.integrator for path in candidate.paths]


def _undelayed(candidate: Candidate) -> object:
    return [structure._replace(delayed=False) for structure in candidate.structure[0]]


def _burden(candidate: Candidate, state_price: float) -> float:
    total = _remoteness(candidate) + UNSEEN_PRICE * sum(_unseen(lag) for path in candidate.paths for lag in path.lags)
    for s in candidate.structure[0]:
        total += s.size - s.delayed * (1 - DELAY_PRICE) + s.integrator * (INTEGRATOR_PRICE + (s.zeros > 0))
        total += candidate.transient * (s.poles + s.integrator) * state_price
    return total


def _unseen(lag: complex) -> bool:
    """A lag far longer than the record, or ringing of which it holds no full cycle, is more likely a drift."""
    return abs(lag) > 3 or (lag.imag**2 > 3 * lag.real**2 and 2 * np.pi * abs(lag) > 1)


def _rank(candidates: Sequence[Candidate], price: float, count: Callable[[Candidate], float]) -> list[Candidate]:
    best: dict[object, Candidate] = {}
    for candidate in sorted((c for c in candidates if np.isfinite(c.cost)), key=lambda c: c.cost + price * count(c)):
        best.setdefault(candidate.structure, candidate)
    if not best:
        raise IdentificationError(
            "No model could be fitted. Check the columns, or leave out options that fix the structure."
        )
    return list(best.values())


def _significant(constraints: Constraints, variance: float, correlation: float = 0.0) -> float:
    """The gain that noise of this variance gives one parameter with the chance FALSE_ALARM. Rounding errors are not
    independent, so no gain within them counts, however many rows there are."""
    rows = len(constraints.series.time)
    freedom = max((rows - 4) * (1 - correlation) / (1 + correlation), min(rows - 4, FEWEST_BLOCKS), 2)
    return max(float(stdtrit(freedom, FALSE_ALARM / 2)) ** 2 * variance, rows * EXACT**2)


def _matters(constraints: Constraints) -> float:
    """Each further input gives a disturbance more ways to pass for dynamics, so the price grows with them."""
    return (MATTERS * constraints.series.spread) ** 2 * len(constraints.series.time) * len(constraints.series.drives)


def _unexplained(constraints: Constraints, objective: Objective, cost: float) -> float:
    return max(cost - len(objective.time) * constraints.series.noise**2, 0)
