"""The winner's last training: on the training rows for the test error, and on all rows for the answer."""

from dataclasses import dataclass, replace

import numpy as np

from kanident.estimation.batching import Procedure, perform
from kanident.estimation.bins import Layout
from kanident.estimation.noise import EXACT
from kanident.schema.arrays import Floats
from kanident.structures.linear.candidates import Candidate, Path, slowest_first
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.evidence import SETTLED, Evidence, examine
from kanident.structures.linear.modes import StepCurve
from kanident.structures.linear.packing import Jacobian, pair_up
from kanident.structures.linear.prices import by_evidence
from kanident.structures.linear.search import Choice
from kanident.structures.linear.training import FINISHING, SymbolicTraining

FINER = 4  # times the search's bins
MOST_BINS = 2**17
CONVERGED = 1e-3  # noise variances
NARROWLY = 300.0  # noise variances
PASSES = 4  # without noise, each pass gains digits until the arithmetic's floor
ROUNDING = 1e-12
CLUSTER = 0.4  # six equal lags come out this far apart


@dataclass(frozen=True)
class Final:
    evidence: Evidence  # of the model fitted to all rows
    on_training_rows: Candidate
    first_order: Candidate | None  # with dead time on every path that exists
    sensitivity: Jacobian
    bin_times: Floats
    bin_rows: Floats


def finish(constraints: Constraints, choice: Choice, curves: list[StepCurve], layout: Layout) -> Procedure[Final]:
    series = constraints.series
    evidence = choice.evidence
    layout = choice.winner.resolved(series, layout)
    edges = layout.edges(FINER * layout.needed, MOST_BINS)
    winner = choice.winner
    rivals = _close_rivals(choice)
    for _ in range(PASSES):
        correlation = evidence.noise.correlation
        whole = evidence.objective(series, edges, evidence.used, correlation, CONVERGED)
        part = evidence.objective(series, edges, evidence.used & ~series.held_out, correlation, CONVERGED)
        rough = replace(whole, tolerance=whole.tolerance * SETTLED / CONVERGED)
        members = [(winner, whole), (winner, part), *((rival, rough) for rival in rivals)]
        if simple := _first_order(constraints, winner, curves):
            members.append((simple, evidence.objective(series, edges, evidence.used, 0.0) if correlation else rough))
        [((winner, tested, *others), sensitivity)] = yield from perform(
            [SymbolicTraining(members, constraints, FINISHING)]
        )
        best = by_evidence(constraints, evidence, whole, [winner, *others[: len(rivals)]])[0]
        simple = others[-1] if simple and np.isfinite(others[-1].cost) else None
        rivals = []
        if best is not winner:
            winner = best
            continue
        before = evidence
        evidence = examine(series, winner)
        if not ROUNDING < evidence.noise.rms < 0.3 * before.noise.rms:
            break
    assert sensitivity is not None
    if evidence.noise.rms < EXACT and (merged := _with_repeated_poles(winner)) != winner:
        tidy = examine(series, merged)
        if tidy.noise.rms < max(10 * evidence.noise.rms, EXACT / 10):
            evidence = tidy
            sensitivity = replace(sensitivity, sections=[pair_up(path.lags) for path in merged.paths])
    return Final(evidence, tested, simple, sensitivity, whole.time, whole.counts)


def _close_rivals(choice: Choice) -> list[Candidate]:
    """Simpler candidates that lost narrowly, perhaps only to the search's coarse bins."""
    noise = choice.evidence.noise
    close = [c for c, extra in choice.others if c.size < choice.winner.size and extra < NARROWLY * noise.variance]
    return close[:2] if noise.kind != "structured" else []


def _with_repeated_poles(candidate: Candidate) -> Candidate:
    """The fit keeps poles apart, so it finds a repeated one as a tight cluster. Each cluster's mean replaces it."""

    def merged(path: Path) -> Path:
        clusters = [[other for other in path.lags if abs(other / lag - 1) < CLUSTER] for lag in path.lags]
        return replace(path, lags=slowest_first([sum(cluster) / len(cluster) for cluster in clusters]))

    return replace(candidate, paths=tuple(map(merged, candidate.paths)))


def _first_order(constraints: Constraints, winner: Candidate, curves: list[StepCurve]) -> Candidate | None:
    if constraints.series.free_response or any(path.integrator for path in winner.paths):
        return None

    def start(path: Path, curve: StepCurve) -> Path:
        if path.zeros < 0 or (len(path.lags), path.zeros) == (1, 0):
            return path
        smith = curve.first_order()
        return Path(smith.lags, delay=None if constraints.options.delay == 0 and path.delay is None else smith.delay)

    return Candidate(tuple(map(start, winner.paths, curves)), winner.transient)
