"""Looks for an equation, and keeps it only where it predicts better than the linear model."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from kanident.data.experiment import Experiment
from kanident.estimation.split import held_out
from kanident.schema.arrays import Floats, Indices
from kanident.schema.base import Notice
from kanident.schema.equation import Equation, Variable
from kanident.schema.options import Options
from kanident.schema.result import Network
from kanident.schema.traces import NetworkTrace
from kanident.structures.equation.candidate import EquationFit, Trajectory, TrialEquation
from kanident.structures.equation.procedure import ITERATIONS, OrderTrial, discover
from kanident.structures.equation.series import BinnedExperiment, reduce, spikes
from kanident.structures.equation.simulation_error import train
from kanident.structures.equation.stages import report_stages
from kanident.structures.equation.text import equation_latex, rhs_text
from kanident.structures.equation.validation import beats_linear, carries_over

# The search simulates many candidates, so it sees only about this many bins.
SEARCH_BINS = 1000
# The final fit has one candidate, and can afford this many.
FINAL_BINS = 20_000
# The network for y'' has some seventy weights.
MIN_ROWS = 100
# After a single step, a nonlinear law and a further linear lag draw the same curve.
MIN_MOVES = 2


@dataclass(frozen=True)
class EquationSearch:
    equation: Equation | None = None
    network: Network | None = None
    trace: NetworkTrace | None = None
    simulated: Floats | None = None  # at every row
    notices: tuple[Notice, ...] = ()


@np.errstate(all="ignore")  # candidates that overflow are tried, and lose
def find_equation(record: Experiment, options: Options, linear: Floats, device: str = "cpu") -> EquationSearch:
    """`linear` is the linear model's simulation at every row. With no equation, a notice says why."""
    if obstacle := _obstacle(record):
        message = f"No nonlinear equation was sought: {obstacle}"
        return EquationSearch(notices=(Notice(code="equation_not_sought", message=message),))
    rows = _Rows.of(record, linear, options.seed)
    searched = rows.series(rows.training, SEARCH_BINS)
    for attempt in discover(searched, options, device) if np.ptp(searched.output) else ():
        if _is_linear(attempt.fit.candidate):
            break
        if found := _validated(attempt, searched, rows):
            return found
    message = "No nonlinear equation predicts held-out data clearly better, so the linear model stands."
    return EquationSearch(notices=(Notice(code="no_equation", message=message),))


def _validated(attempt: OrderTrial, searched: BinnedExperiment, rows: "_Rows") -> EquationSearch | None:
    record = rows.record
    linear = rows.linear
    if not carries_over(attempt.fit, rows.binned(linear, searched)):
        return None
    began = time.perf_counter()
    losses = list[float]()
    tested = rows.refit(attempt.fit, rows.training, losses)
    errors = rows.rmse(rows.simulate(tested)[1], rows.testing), rows.rmse(linear, rows.testing)
    final = rows.refit(tested, rows.usable, losses)
    trajectory, simulated = rows.simulate(final)
    better = errors[0] < errors[1] and rows.rmse(simulated, rows.usable) < rows.rmse(linear, rows.usable)
    if not better or not beats_linear(final, rows.binned(linear, final.series)):
        return None
    attempt = attempt.followed_by("final", final, [*losses, math.sqrt(final.error)], began)
    equation = _equation(rows, final.candidate, trajectory, simulated, errors)
    stages, trace = report_stages(attempt, searched, record, rows.training, rows.testing)
    network = Network(output=equation.output, input=equation.input, target="equation", stages=stages)
    return EquationSearch(equation, network, trace, simulated, _notices(equation))


def _obstacle(record: Experiment) -> str | None:
    if len(record.inputs) != 1 or len(record.outputs) != 1:
        return "that takes one input and one output. Name them with input_column and output_column."
    values = record.outputs[0].values
    (input,) = record.inputs
    measured = np.flatnonzero(np.isfinite(values))
    if len(measured) < MIN_ROWS or not np.ptp(values[measured]):
        return f"that takes at least {MIN_ROWS} rows of an output that moves."
    first, last = record.time[measured[[0, -1]]]
    if np.count_nonzero(input.moves[(input.times >= first) & (input.times < last)]) < MIN_MOVES:
        return "a single step cannot show one. Step the input to several levels, up and down."
    return None


def _is_linear(candidate: TrialEquation) -> bool:
    return all(len(term.factors) < 2 and all(f.shape == "x" for f in term.factors) for term in candidate.terms)


@dataclass(frozen=True)
class _Rows:
    """The record's rows by use. Missing values and spikes are in none."""

    record: Experiment
    linear: Floats
    usable: Indices
    training: Indices
    testing: Indices

    @staticmethod
    def of(record: Experiment, linear: Floats, seed: int) -> "_Rows":
        residual = record.outputs[0].values - linear
        usable = np.isfinite(residual) & ~spikes(residual)
        test = held_out(len(linear), seed)
        return _Rows(record, linear, *map(np.flatnonzero, (usable, usable & ~test, usable & test)))

    def series(self, rows: Indices, bins: int, start: float | None = None) -> BinnedExperiment:
        record = self.record
        return reduce(record.time, record.outputs[0].values, self.linear, record.inputs[0], rows, bins, start)

    def binned(self, values: Floats, series: BinnedExperiment) -> Floats:
        return np.asarray(np.interp(series.nodes, self.record.time, values).mean(1))

    def refit(self, fit: EquationFit, rows: Indices, losses: list[float]) -> EquationFit:
        """Trains on finer bins, from the first usable row."""
        series = self.series(rows, FINAL_BINS, float(self.record.time[self.usable[0]]))
        candidate = fit.candidate
        if fit.series.grid[0] > series.time[1]:  # the search saw a later stretch
            candidate = replace(candidate, start=(float(series.output[0]), 0.0)[: candidate.order])
        return train(EquationFit.of(candidate, series), ITERATIONS, losses=losses)

    def simulate(self, fit: EquationFit) -> tuple[Trajectory, Floats]:
        (input,) = self.record.inputs
        time = self.record.time[self.usable[0] :]
        trajectory = fit.candidate.simulate(fit.series, time, input.times, np.append(input.initial, input.levels))
        return trajectory, np.pad(trajectory.output_at(time), (self.usable[0], 0), mode="edge")

    def rmse(self, simulated: Floats, rows: Indices) -> float:
        """NaN for a simulation that ran away, which then fails every comparison."""
        if not len(rows) or not np.isfinite(simulated[-1]):
            return math.nan
        return float(np.sqrt(np.mean(np.square(simulated[rows] - self.record.outputs[0].values[rows]))))


def _equation(
    rows: _Rows, candidate: TrialEquation, trajectory: Trajectory, simulated: Floats, test_errors: tuple[float, float]
) -> Equation:
    record = rows.record
    terms = candidate.terms
    seen = np.searchsorted(trajectory.grid, record.time[rows.usable])
    y, dy = trajectory.states[:, seen]
    covered: dict[Variable, Floats] = {"y": y, "dy": dy, "u": trajectory.held[seen - (seen > 0)]}
    ranges = {
        name: (float(x.min()), float(x.max())) for name, x in covered.items() if name != "dy" or candidate.order == 2
    }
    spread = record.outputs[0].values[rows.usable].std()
    return Equation(
        order=2 if candidate.order == 2 else 1,
        rhs=rhs_text(terms, ranges),
        latex=equation_latex(candidate.order, terms, candidate.delay, ranges),
        delay=candidate.delay,
        input=record.inputs[0].name,
        output=record.outputs[0].name,
        terms=terms,
        splines=tuple(
            f.variable + (f" in {'*'.join(other.variable for other in term.factors)}" if term.factors[1:] else "")
            for term in terms
            for f in term.factors
            if f.shape == "spline"
        ),
        ranges=ranges,
        initial_output=candidate.start[0],
        fit_percent=100 * (1 - rows.rmse(simulated, rows.usable) / spread),
        linear_fit_percent=100 * (1 - rows.rmse(rows.linear, rows.usable) / spread),
        rmse_test=test_errors[0],
        linear_rmse_test=test_errors[1],
    )


def _notices(equation: Equation) -> tuple[Notice, ...]:
    low, high = equation.ranges["u"]
    least, most = equation.ranges["y"]
    message = (
        f"A nonlinear equation fits to {equation.fit_percent:.1f} %, the linear model to "
        f"{equation.linear_fit_percent:.1f} %. It holds for inputs from {low:.4g} to {high:.4g} and outputs from "
        f"{least:.4g} to {most:.4g}. To tune a loop, linearise it at the operating point."
    )
    notices = [Notice(code="equation_found", message=message)]
    if equation.splines:
        message = (
            f"No physical shape matches the edge on {' or on '.join(equation.splines)}, so it stays a spline: "
            "piecewise in the equation, and a straight line beyond the record's range."
        )
        notices.append(Notice(code="spline_edge", message=message))
    if equation.delay:
        message = f"In the equation, u is the input {equation.delay:.4g} s earlier."
        notices.append(Notice(code="equation_delay", message=message))
    return tuple(notices)
