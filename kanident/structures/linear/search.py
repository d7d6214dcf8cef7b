"""Chooses the simplest symbolic network that the record supports.

The search starts from the learned curve's modes and walks from the best candidate to its neighbours.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from kanident.estimation.batching import Procedure, perform
from kanident.estimation.bins import Layout, gather
from kanident.estimation.noise import EXACT
from kanident.schema.arrays import Floats
from kanident.structures.linear.candidates import Candidate
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.evidence import Evidence, examine, first_objective
from kanident.structures.linear.modes import StepCurve
from kanident.structures.linear.neighbours import Reach, neighbours
from kanident.structures.linear.packing import Objective
from kanident.structures.linear.prices import FALSE_ALARM, by_evidence, by_use
from kanident.structures.linear.training import SEARCHING, SymbolicTraining

RUNNERS_UP = 3
ROUNDS = 8
UNMASKED = 0.4  # a richer candidate that cuts the residuals to this share has shown that they were no noise
REAL_GAIN = 28.0  # noise variances: more than four parameters take from noise, even where a frequency is searched for
PLAINLY = 3.0  # times the residuals


@dataclass(frozen=True)
class Choice:
    winner: Candidate
    evidence: Evidence  # of the candidate that explains most, which may be richer than the winner
    others: list[tuple[Candidate, float]]  # best first, with their squared error less the winner's
    history: Floats  # the winner's squared error by iteration, from the start that it was first given


def search(constraints: Constraints, curves: Sequence[StepCurve], layout: Layout) -> Procedure[Choice]:
    series = constraints.series
    objective = first_objective(series, gather(series, ~series.suspects, layout.search_edges))
    starts = list(zip(*(curve.starts() for curve in curves), strict=True))
    # The paths to one output share its slow parts, and the strongest path shows them best.
    starts += [(path,) * len(curves) for paths in starts[:3] for path in paths]
    trying = _admit(
        constraints,
        (Candidate(paths, transient) for paths in starts for transient in {constraints.transients[0], False}),
    )
    evidence: Evidence | None = None
    expanded: dict[object, int] = {}
    histories: dict[object, Floats] = {}
    for _ in range(ROUNDS + 3 * (len(curves) - 1)):
        [(fitted, _)] = yield from perform(
            [SymbolicTraining([(candidate, objective) for candidate in trying], constraints, SEARCHING)]
        )
        ranked = by_evidence(constraints, evidence, objective, _plausible(constraints, evidence, fitted))
        histories = {c.structure: c.history for c in ranked} | histories
        before = evidence
        evidence = before if before and _explains_as_before(ranked[0], before) else examine(series, ranked[0])
        while evidence.noise.rms > 1.05 * series.spread and len(ranked) > 1:  # it fits the bins and runs wild between
            ranked = ranked[1:]
            evidence = examine(series, ranked[0])
        leader, closest = ranked[0], min(ranked, key=lambda c: c.cost)
        if evidence.noise.kind == "correlated" and closest is not leader:  # a smooth misfit can pass for such noise
            evidence = min(
                evidence, examine(series, closest), key=lambda e: e.noise.rms * (1 if e.anchor is closest else UNMASKED)
            )
        if before and _much_better(before, evidence):
            expanded.clear()
        choices, practical = by_use(constraints, evidence, objective, ranked)
        reach = _reach(leader, objective, evidence)
        worth = [
            (leader, reach),
            (choices[0], reach),
            *[(closest, Reach.SIMPLER)] * _holds_more(closest, leader, evidence),
        ]
        fresh = {c.structure: (c, far) for c, far in worth[::-1] if expanded.get(c.structure, -1) < far}
        unfinished = (
            reach == Reach.FAR and len(closest.history) > SEARCHING.iterations and closest.cost < 0.8 * leader.cost
        )
        if not fresh and not unfinished and before and _same_noise(before, evidence):
            break
        expanded |= {structure: far for structure, (_, far) in fresh.items()}
        ringing = evidence.ringing(series) if fresh and reach == Reach.FAR else ()
        nearby = _admit(
            constraints, (n for c, far in fresh.values() for n in neighbours(c, series, curves, far, ringing))
        )
        simpler = [c for c in ranked if c.size < leader.size][:1]
        kept = (*ranked[:RUNNERS_UP], *choices[:RUNNERS_UP], *simpler, practical, *[closest] * unfinished)
        trying = [*{id(c): c for c in kept}.values(), *nearby]
        edges = evidence.anchor.resolved(series, layout).search_edges
        objective = evidence.objective(series, edges, evidence.used, evidence.noise.correlation)
    assert evidence is not None
    winner, *others = choices
    return Choice(
        winner, evidence, [(other, other.cost - winner.cost) for other in others], histories[winner.structure]
    )


def _admit(constraints: Constraints, proposals: Iterable[Candidate]) -> list[Candidate]:
    conformed = (constraints.conform(proposal) for proposal in proposals)
    return list({(c.structure, tuple((p.lags, p.delay) for p in c.paths)): c for c in conformed if c}.values())


def _reach(leader: Candidate, objective: Objective, evidence: Evidence) -> Reach:
    noise, bins = evidence.noise, len(objective.time)
    if noise.rms < EXACT:
        return Reach.SIMPLER
    within_noise = leader.cost / noise.variance < chdtri(max(bins - leader.size, 1), 10 * FALSE_ALARM)
    return Reach.NEAR if noise.kind == "white" and within_noise else Reach.FAR


def _explains_as_before(leader: Candidate, evidence: Evidence) -> bool:
    """Whether the leader is the anchor, hardly moved, so that the rows need no second look."""
    gain = leader.history[0] - leader.cost
    return bool(
        leader.structure == evidence.anchor.structure
        and 0 <= gain < min(evidence.noise.variance, 0.1 * leader.cost)
        and leader.history[0] < 2 * leader.cost
    )


def _holds_more(richer: Candidate, leader: Candidate, evidence: Evidence) -> bool:
    """Whether it has found something real, so that it may win once its spare parameters are gone."""
    needed = 0.4 * leader.cost if evidence.noise.kind == "structured" else REAL_GAIN * evidence.noise.variance
    return leader.cost - richer.cost > needed and evidence.noise.rms > EXACT


def _plausible(constraints: Constraints, evidence: Evidence | None, fitted: list[Candidate]) -> list[Candidate]:
    """After a single step, a transient can stand in for part of the response. So it must plainly show beforehand."""
    series = constraints.series
    if evidence is None or not series.single_step or constraints.transients != (True, False):
        return fitted
    plain = np.ptp(series.lead_in_means) > PLAINLY * evidence.noise.rms
    return [c for c in fitted if plain or not c.transient] or fitted


def _much_better(before: Evidence, after: Evidence) -> bool:
    """Then the earlier neighbours had a bad start, or lost only to a poor anchor's binning, and deserve another try."""
    return max(after.noise.rms, EXACT) < before.noise.rms * (0.92 if after.noise.kind == "structured" else 0.5)


def _same_noise(before: Evidence, after: Evidence) -> bool:
    a, b = before.noise, after.noise
    return (
        a.kind == b.kind
        and 0.7 < b.variance / a.variance < 1.4
        and 0.7 < (1 - b.correlation) / (1 - a.correlation) < 1.4
        and bool(np.count_nonzero(before.used != after.used) <= len(after.used) // 500)
    )
