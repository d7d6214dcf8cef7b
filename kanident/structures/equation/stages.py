"""Reports the stages as they ran, and draws the network at three of them."""

from dataclasses import replace
from typing import Literal

import numpy as np

from kanident.data.experiment import Experiment
from kanident.schema.arrays import Floats, Indices
from kanident.schema.equation import Factor, Term
from kanident.schema.result import Stage
from kanident.schema.traces import Drawing, Edge, NetworkTrace
from kanident.structures.equation.candidate import TrialEquation
from kanident.structures.equation.edges import coordinate, values_at
from kanident.structures.equation.procedure import OrderTrial, StageRun
from kanident.structures.equation.series import BinnedExperiment
from kanident.structures.equation.simulation_error import total
from kanident.systems.equation_kernel import VARIABLES, factor_values

# About one for each pixel of the box in which an edge is drawn.
EDGE_POINTS = 48
SCORED_ROWS = 5000  # a stage's errors are taken on at most about this many rows
_DRAWN: dict[str, Literal["trained", "pruned", "symbolic"]] = {
    "train": "trained",
    "retrain": "pruned",
    "final": "symbolic",
}


def report_stages(
    attempt: OrderTrial, searched: BinnedExperiment, record: Experiment, training: Indices, testing: Indices
) -> tuple[list[Stage], NetworkTrace]:
    stages = []
    for step in attempt.steps:
        series = attempt.fit.series if step.name == "final" else searched
        errors = [_rmse(step.candidate, series, record, rows) for rows in (training, testing)]
        stages.append(_stage(step, errors[0], None if step.name == "final" else errors[1]))
    points = attempt.fit.trajectory.points
    drawn = [step for step in attempt.steps if step.name in _DRAWN]
    drawings = [_drawing(_shifted(s.candidate, attempt.fit.candidate, points), _DRAWN[s.name], points) for s in drawn]
    losses = [[loss for loss in step.losses if np.isfinite(loss)] for step in attempt.steps]
    return stages, NetworkTrace(drawings=drawings, losses=losses)


def _rmse(candidate: TrialEquation, series: BinnedExperiment, record: Experiment, rows: Indices) -> float:
    """By simulation. From where an early network runs away, it scores as the output's mean would."""
    rows = rows[slice(*np.searchsorted(record.time[rows], series.grid[[0, -1]]))]
    rows = rows[:: len(rows) // SCORED_ROWS + 1]
    time = record.time[rows]
    trajectory = candidate.simulate(series, np.union1d(series.grid[:1], time), series.move_times, series.levels)
    simulated = trajectory.output_at(time)
    mean = series.output.mean()
    simulated = np.where(np.abs(simulated - mean) < 10 * np.ptp(series.output), simulated, mean)
    return float(np.sqrt(np.square(simulated - record.outputs[0].values[rows]).sum() / max(len(rows), 1)))


def _stage(step: StageRun, rmse_train: float, rmse_test: float | None) -> Stage:
    terms = step.candidate.terms
    symbolic = step.name in ("symbolize", "final")
    return Stage(
        name=step.name,
        width=[len({f.variable for term in terms for f in term.factors}), (1, len(_products(terms))), 1],
        grid=step.grid,
        rmse_train=rmse_train,
        rmse_test=rmse_test,
        seconds=step.seconds,
        iterations=max(len(step.losses) - 1, 0),
        parameter_count=len(step.candidate.parameters),
        functions=[f"{f.shape}({f.variable})" for term in terms for f in term.factors] if symbolic else [],
    )


def _products(terms: tuple[Term, ...]) -> list[Term]:
    return [term for term in terms if len(term.factors) == 2]


def _shifted(network: TrialEquation, final: TrialEquation, points: Floats) -> TrialEquation:
    """The same function, with each product's splines shifted to where the final equation has its shapes.

    (p + a)(q + b) is pq + aq + bp + ab, so a shift only moves a share of the other factor into the sum.
    """
    shapes = {frozenset(f.variable for f in term.factors): term.factors for term in _products(final.terms)}
    terms: list[Term] = []
    for term in network.terms:
        goals = {f.variable: f for f in shapes.get(frozenset(f.variable for f in term.factors), ())}
        if not goals or network is final:
            terms.append(term)
            continue
        (p, a), (q, b) = (_less_offset(factor, goals[factor.variable], points) for factor in term.factors)
        parts = (1.0, (p, q)), (a, (q,)), (b, (p,)), (a * b, ())
        terms += [Term(coefficient=term.coefficient * share, factors=factors) for share, factors in parts]
    return replace(network, terms=tuple(terms))


def _less_offset(spline: Factor, goal: Factor, points: Floats) -> tuple[Factor, float]:
    (_, learned) = _curve(spline, points)
    (_, shape) = _curve(goal, points)
    regressors = np.column_stack([np.ones(EDGE_POINTS), shape / (np.abs(shape).max() or 1.0)])
    offset = float(np.linalg.lstsq(regressors, learned)[0][0])
    return spline.model_copy(update={"weights": tuple(weight - offset for weight in spline.weights)}), offset


def _drawing(candidate: TrialEquation, stage: Literal["trained", "pruned", "symbolic"], points: Floats) -> Drawing:
    """Edges are in the record's units. An edge's score is its node's spread, as a share of the largest."""
    inputs = [name for name in VARIABLES if name != "dy" or candidate.order == 2]
    sums = tuple(term for term in candidate.terms if len(term.factors) < 2)
    products = _products(candidate.terms)
    edges = []

    def add(layer: int, source: int, subnode: int, part: Floats, function: str, x: Floats, y: Floats) -> None:
        curve = {"x": x.tolist(), "y": y.tolist(), "function": function}
        edges.append({"layer": layer, "source": source, "subnode": subnode, "score": float(part.std())} | curve)

    for source, variable in enumerate(inputs):
        if own := tuple(term for term in sums if term.factors and term.factors[0].variable == variable):
            x = _along(coordinate(variable, points))
            name = " + ".join(dict.fromkeys(term.factors[0].shape for term in own))
            add(0, source, 0, total(own, points), name, x, total(own, np.tile(x, (3, 1))))
    nodes = [total(sums, points)]
    for term in products:
        nodes.append(term.coefficient * values_at(term.factors, points))
        for side, factor in enumerate(term.factors):
            x, y = _curve(factor, points)
            subnode = 2 * len(nodes) - 3 + side
            size = 1.0 if side else term.coefficient
            add(0, inputs.index(factor.variable), subnode, nodes[-1], factor.shape, x, size * y)
    for source, node in enumerate(nodes):
        add(1, source, 0, node, "x", _along(node), _along(node))
    largest = max(edge["score"] for edge in edges) or 1.0
    return Drawing(
        stage=stage,
        width=[(len(inputs), 0), (1, len(products)), (1, 0)],
        input_names=list(inputs),
        output_name="y" + "'" * candidate.order,
        edges=[Edge.model_validate(edge | {"score": edge["score"] / largest}) for edge in edges],
    )


def _along(x: Floats) -> Floats:
    return np.linspace(x.min(), x.max(), EDGE_POINTS)


def _curve(factor: Factor, points: Floats) -> tuple[Floats, Floats]:
    x = _along(coordinate(factor.variable, points))
    return x, factor_values(factor, x)
