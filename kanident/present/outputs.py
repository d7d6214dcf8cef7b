"""Gathers all that was found for one output: its models, fit, notices, stages and traces."""

from dataclasses import dataclass

import numpy as np

from kanident.data.experiment import Experiment, Output
from kanident.data.thinning import thin
from kanident.estimation import correlations
from kanident.estimation.noise import REJECT
from kanident.kan.drawing import draw
from kanident.kan.learning import Learned
from kanident.kan.network import Width
from kanident.kan.symbolic import draw_fixed
from kanident.schema.arrays import Floats, Indices, Mask
from kanident.schema.base import Notice
from kanident.schema.result import Fit, Network, ResidualTest, Stage
from kanident.schema.traces import Curve, NetworkTrace, OutputTrace
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.deconvolution import Convolution
from kanident.structures.linear.final import Final
from kanident.structures.linear.models import Described, Describer
from kanident.structures.linear.modes import StepCurve
from kanident.structures.linear.search import Choice
from kanident.structures.linear.uncertainty import Uncertainty
from kanident.structures.linear.verdict import Inspection
from kanident.systems.plant import Plant

DRAWN_ROWS = 600
SCORED_ROWS = 400  # of the training rows and of the held-out rows, on which the spline stages are scored
MOST_SCORED_ROWS = 50_000  # for the symbolic network: they fix an RMSE to 0.3 %
LISTED_OUTLIERS = 100
DRAWN_CYCLES = 5


@dataclass(frozen=True)
class OutputReport:
    described: list[Described]
    fit: Fit
    notices: list[Notice]
    networks: list[Network]
    network_traces: list[NetworkTrace]
    trace: OutputTrace
    drawn: Indices  # the record's rows in the trace
    rest_level: float


@dataclass(frozen=True)
class OutputEstimate:
    """One output, after every stage."""

    record: Experiment
    output: Output
    constraints: Constraints
    convolution: Convolution
    learned: list[Learned]
    curves: list[StepCurve]
    choice: Choice
    final: Final
    seconds: tuple[float, float]  # of the search, and of the final fit

    def simulated(self) -> Floats:
        """At every row of the record, in its units."""
        series = self.constraints.series
        evidence = self.final.evidence
        time = (self.record.time - series.start) / series.span
        return series.level + series.height * evidence.anchor.simulate(series, np.maximum(time, 0), evidence.inputs)

    def report(self) -> OutputReport:
        series = self.constraints.series
        evidence = self.final.evidence
        spread = Uncertainty(self.final)
        describer = Describer(self.record, self.output, self.constraints, self.choice, self.final, spread)
        described = describer.describe()
        verdict, notices = Inspection(
            self.record, self.constraints.options, series, evidence, described, self.final.first_order
        ).conclude()
        drawn = self._drawn_rows()
        trace = self._trace(drawn, spread)
        rmse_train, rmse_test = (self._rmse(np.flatnonzero(rows)) for rows in self._split())
        fit = Fit(
            output=self.output.name,
            rmse_train=rmse_train,
            rmse_test=rmse_test,
            fit_percent=describer.fit_percent(),
            verdict=verdict,
            noise=evidence.noise.kind,
            whiteness=ResidualTest(p_value=evidence.noise.whiteness, passed=evidence.noise.whiteness > REJECT),
            input_independence=correlations.independence(trace.cross_correlations, evidence.noise.rms),
            initial_state="estimated" if evidence.anchor.transient else "rest",
            outlier_count=int(np.count_nonzero(evidence.outliers)),
            outlier_times=self.record.time[series.rows[evidence.outliers][:LISTED_OUTLIERS]].tolist(),
        )
        networks, traces = zip(*(self._network(j, part, fit) for j, part in enumerate(described)), strict=True)
        rest = series.level + series.height * evidence.anchor.offset + series.free_response * described[0].plant.gain
        return OutputReport(described, fit, notices, list(networks), list(traces), trace, series.rows[drawn], rest)

    def _rmse(self, rows: Indices) -> float:
        """Of the model that was fitted to the training rows."""
        series = self.constraints.series
        evidence = self.final.evidence
        rows = rows[:: len(rows) // MOST_SCORED_ROWS + 1]
        return series.height * _rms(evidence.residual_of(self.final.on_training_rows, series, rows))

    def _drawn_rows(self) -> Indices:
        """All of a short record. Of a long one, the extremes of both the output and the residuals."""
        series = self.constraints.series
        evidence = self.final.evidence
        if len(series.time) <= DRAWN_ROWS:
            return np.flatnonzero(evidence.used)
        counts = max(DRAWN_ROWS // 2, min(len(self.final.bin_times) // 3, 3000)), DRAWN_ROWS // 2
        signals = (np.where(evidence.used, values, np.nan) for values in (series.values, evidence.residual))
        return np.union1d(*map(thin, signals, counts))

    def _split(self) -> tuple[Mask, Mask]:
        used = self.final.evidence.used
        held_out = self.constraints.series.held_out
        return used & ~held_out, used & held_out if (used & held_out).any() else used

    def _trace(self, drawn: Indices, spread: Uncertainty) -> OutputTrace:
        series = self.constraints.series
        evidence = self.final.evidence
        time = series.time[evidence.used]
        residual = evidence.residual[evidence.used]
        learned = self.convolution.predict(series.time[drawn], np.concatenate([c.values for c in self.curves])[:, None])
        left_out = series.rows[evidence.outliers]
        left_out = left_out[:: len(left_out) // DRAWN_ROWS + 1]
        return OutputTrace(
            output=self.output.name,
            time=self.record.time[series.rows[drawn]].tolist(),
            measured=self.output.values[series.rows[drawn]].tolist(),
            learned=(series.level + series.height * learned[:, 0]).tolist(),
            symbolic=(series.level + series.height * evidence.simulated[drawn]).tolist(),
            band=(series.height * np.interp(series.time[drawn], self.final.bin_times, spread.band())).tolist(),
            outliers=Curve(
                name="left out", x=self.record.time[left_out].tolist(), y=self.output.values[left_out].tolist()
            ),
            autocorrelation=correlations.autocorrelation(residual, self.record.summary.sample_time),
            cross_correlations=[
                correlations.cross_correlation(source.name, residual, time, drive.simple, series.span)
                for source, drive in zip(self.record.inputs, series.drives, strict=False)
            ],
        )

    def _network(self, j: int, described: Described, fit: Fit) -> tuple[Network, NetworkTrace]:
        series = self.constraints.series
        learned = self.learned[j]
        fixed = described.network
        stages = []
        losses = []
        for stage, rmse_train, rmse_test in zip(learned.stages, *self._spline_errors(j), strict=True):
            shape = {"width": _notation(stage.width), "grid": stage.grid, "parameter_count": stage.parameter_count}
            scores = {"rmse_train": rmse_train, "rmse_test": rmse_test, "seconds": stage.seconds}
            stages.append(
                Stage.model_validate(
                    {"name": stage.name, "iterations": max(len(stage.errors) - 1, 0), **shape, **scores}
                )
            )
            losses.append(_descent(stage.errors * series.height**2, rmse_train))
        anchor = self.final.evidence.anchor
        rows = len(series.time)
        ends = (fit.rmse_train, fit.rmse_test), (series.height * self.final.evidence.noise.rms, None)
        for name, history, (rmse_train, rmse_test), seconds in zip(
            ("symbolize", "final"), (self.choice.history, anchor.history), ends, self.seconds, strict=True
        ):
            shape = {"width": _notation(fixed.width), "grid": None, "parameter_count": anchor.paths[j].structure.size}
            scores = {"rmse_train": rmse_train, "rmse_test": rmse_test, "seconds": seconds}
            functions = [edge.name for edge in fixed.edges.values()]
            stages.append(
                Stage.model_validate(
                    {"name": name, "iterations": len(history) - 1, "functions": functions, **shape, **scores}
                )
            )
            losses.append(_descent(np.array(history) * series.height**2 / rows, rmse_train))
        name = self.output.name
        lags = self.curves[j].lags * series.span
        drawings = [
            draw(learned.trained, "trained", ["t"], name),
            draw(learned.pruned, "pruned", ["t"], name),
            draw_fixed(fixed, _drawn_times(described.plant, lags), name),
        ]
        return Network(output=name, input=described.model.input, stages=stages), NetworkTrace(
            drawings=drawings, losses=losses
        )

    def _spline_errors(self, j: int) -> list[list[float]]:
        """Each spline stage's training and test RMSE, with the other inputs' networks as they ended."""
        series = self.constraints.series
        stages = self.learned[j].stages
        parts = [np.repeat(curve.values[:, None], len(stages), 1) for curve in self.curves]
        parts[j] = np.stack([stage.response for stage in stages], 1)
        train, test = (rows[:: len(rows) // SCORED_ROWS + 1] for rows in map(np.flatnonzero, self._split()))
        rows = np.append(train, test)
        squares = (self.convolution.predict(series.time[rows], np.vstack(parts)) - series.values[rows, None]) ** 2
        return [(series.height * np.sqrt(part.mean(0))).tolist() for part in np.split(squares, [len(train)])]


def _drawn_times(plant: Plant, lags: Floats) -> Floats:
    """The first few cycles of an oscillation, or else the lags that the network learned."""
    if not plant.poles.imag.any():
        return lags[:: len(lags) // 64]
    return np.linspace(0, min(lags[-1], plant.delay + DRAWN_CYCLES * 2 * np.pi / plant.poles.imag.max()), 96)


def _rms(values: Floats) -> float:
    return float(np.sqrt(values @ values / len(values)))


def _descent(errors: Floats, end: float) -> list[float]:
    """The RMSE by iteration, from squared errors that lack a constant and the RMSE that they ended at."""
    descent: list[float] = np.sqrt(np.maximum(errors - errors[-1] + end**2, 0)).tolist() if len(errors) else [end]
    return descent


def _notation(width: Width) -> list[int | tuple[int, int]]:
    return [nodes if nodes[1] else nodes[0] for nodes in width]
