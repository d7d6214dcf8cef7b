"""One output's linear model: chosen, reduced, and with all the models that the record allows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kanident.estimation.bins import Layout
from kanident.estimation.evidence import Evidence, examine
from kanident.estimation.fitting import Fitted, fit
from kanident.estimation.noise import EXACT
from kanident.estimation.posterior import Allowed, allowed
from kanident.estimation.selection import RULED_OUT, Selection, select
from kanident.estimation.structure import Structure
from kanident.schema.arrays import Floats, Indices
from kanident.structures.linear.candidates import Candidate
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.frequencies import loop_time
from kanident.structures.linear.modes import StepCurve
from kanident.structures.linear.neighbours import neighbours, starts
from kanident.structures.linear.paths import Path
from kanident.structures.linear.reduction import Reduction, with_repeated_poles
from kanident.structures.linear.screening import shortlist
from kanident.structures.linear.step_response import telling_time
from kanident.structures.linear.uncertainty import PathUncertainty

LONGEST_HORIZON = 0.1  # of the record


def symbolize(
    constraints: Constraints,
    curves: Sequence[StepCurve],
    layout: Layout,
    superseded: Callable[[Selection[Candidate]], bool],
) -> Selection[Candidate]:
    def worth_fitting(fitted: Fitted[Candidate], evidence: Evidence[Candidate]) -> Iterable[Candidate]:
        return shortlist(fitted, neighbours(curves, fitted.structure, evidence))

    def search(known: Constraints) -> Selection[Candidate]:
        return select(known.scaled, layout, starts(known, curves), worth_fitting, superseded)

    return with_orders_checked(constraints, search)


def with_orders_checked[S: Structure](
    constraints: Constraints, search: Callable[[Constraints], Selection[S]]
) -> Selection[S]:
    """The user's orders hold unless the record rules them out. Then they hold only for the reduced model, since gains
    must be safe on the plant as it is."""
    given = search(constraints)
    relaxed = constraints.without_orders()
    if relaxed is None or (given.evidence.white and given.best.disturbance.white):
        return given
    free = search(relaxed)
    held = fit(given.best.structure, given.best.disturbance, free.best.observations)
    advantage = held.criterion - free.best.criterion - max(held.structure.price - free.best.structure.price, 0)
    return free if advantage > RULED_OUT else given


@dataclass(frozen=True)
class LinearEstimate:
    constraints: Constraints
    selection: Selection[Candidate]
    evidence: Evidence[Candidate]  # of the detailed model
    unexplained: float  # what is neither response, noise nor drift, as a share of the response's spread
    reductions: list[Reduction]
    simple: Candidate
    first_order: Candidate | None
    on_training_rows: Candidate  # the detailed form, fitted without the held-out rows
    allowed: list[Allowed[Candidate]]

    @property
    def best(self) -> Fitted[Candidate]:
        return self.selection.best

    @property
    def detailed(self) -> Candidate:
        return self.evidence.anchor

    @cached_property
    def paths(self) -> list[PathUncertainty]:
        pairs = enumerate(zip(self.detailed.paths, self.simple.paths, strict=True))
        return [PathUncertainty(self.allowed, j, *pair, self.constraints.of_path(j)) for j, pair in pairs]

    @cached_property
    def rows(self) -> Indices:
        """A sample of those in use."""
        return self.evidence.sampled

    @cached_property
    def forced(self) -> Floats:
        """The response to the inputs, at those rows."""
        return _forced(self.evidence)

    def fit_percent(self, candidate: Candidate) -> float:
        """The detailed model's on all rows in use. Another's error is taken relative to that, on a sample of them."""
        evidence = self.evidence
        error = evidence.rms
        if candidate.paths != self.detailed.paths or candidate.load:
            # A load is no part of the model that is returned.
            residual = evidence.residual_of(candidate, self.rows) + candidate.loaded(evidence.scaled.time[self.rows])
            change = np.mean(residual**2 - evidence.residual[self.rows] ** 2)
            error = max(error**2 + float(np.nan_to_num(change, nan=1e30, posinf=1e30)), 0) ** 0.5
        return 100 * (1 - error / evidence.spread)


def refine(constraints: Constraints, selection: Selection[Candidate]) -> LinearEstimate:
    evidence = _foreseen(constraints, selection) if constraints.observed else _tidied(selection)
    detailed = evidence.anchor
    spread = float(_forced(evidence).std())
    unexplained = evidence.lasting_error(selection.best.disturbance) / (spread + 1e-100)
    if constraints.observed and selection.evidence.white:  # what is not foreseen is then the load's doing
        unexplained = 0.0
    seen = selection.best.observations
    reductions = [
        Reduction(
            path,
            constraints.of_path(j),
            replace(seen, inputs=seen.inputs[j : j + 1]),
            unexplained * spread + evidence.scaled.noise,
            unexplained,
        )
        for j, path in enumerate(detailed.paths)
    ]
    simple = replace(detailed, paths=tuple(reduction.simplest() for reduction in reductions), state_of=detailed)
    lags = [reduction.first_order() if reduction.detailed.exists else reduction.detailed for reduction in reductions]
    first_order = None if None in lags else replace(simple, paths=tuple(filter(None, lags)))
    training = evidence.observe(selection.layout.whole_bins(evidence.used & ~evidence.scaled.held_out))
    tested = fit(selection.best.structure, selection.best.disturbance, training).structure
    tested = replace(tested, horizon=detailed.horizon)
    return LinearEstimate(
        constraints, selection, evidence, unexplained, reductions, simple, first_order, tested, allowed(selection.fits)
    )


def _forced(evidence: Evidence[Candidate]) -> Floats:
    rows = evidence.sampled
    time = evidence.scaled.time[rows]
    return (
        evidence.simulated[rows]
        - evidence.level_at(time)
        - evidence.anchor.unforced(time)
        - evidence.anchor.loaded(time)
    )


def _foreseen(constraints: Constraints, selection: Selection[Candidate]) -> Evidence[Candidate]:
    """Any model predicts the next row well, and under feedback few plants can be simulated for long. So the record is
    predicted as far ahead as a loop around the plant would look."""
    evidence = selection.evidence
    j = constraints.controlled
    path = evidence.anchor.paths[j]
    horizon = loop_time(path, constraints.of_path(j)) if path.exists else evidence.scaled.response_time
    anchor = replace(
        evidence.anchor, horizon=min(horizon, telling_time(path, constraints.of_path(j)) / 2, LONGEST_HORIZON)
    )
    simulated = anchor.simulate(evidence.scaled.time, evidence.inputs)
    return replace(evidence, anchor=anchor, simulated=simulated, residual=evidence.scaled.values - simulated)


def _tidied(selection: Selection[Candidate]) -> Evidence[Candidate]:
    """Without noise, a repeated pole can be told from close ones, and is reported as one."""
    evidence = selection.evidence
    paths: tuple[Path, ...] = evidence.anchor.paths
    merged = tuple(map(with_repeated_poles, paths)) if evidence.rms < EXACT else paths
    if merged == paths:
        return evidence
    tidy = examine(evidence.scaled, replace(selection.best, structure=replace(evidence.anchor, paths=merged)))
    return tidy if tidy.rms < max(10 * evidence.rms, EXACT / 10) else evidence
