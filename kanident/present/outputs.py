"""Gathers all that was found for one output: its models, fit, notices, stages and traces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kanident.analysis.initial_state import Rest
from kanident.data.experiment import Experiment, Output
from kanident.data.thinning import thin
from kanident.estimation import correlations
from kanident.estimation.evidence import Evidence
from kanident.estimation.findings import Finding, worst
from kanident.estimation.loops.stretches import Use
from kanident.estimation.posterior import band
from kanident.kan.drawing import draw
from kanident.kan.learning import Learned
from kanident.kan.network import Width
from kanident.kan.symbolic import draw_fixed
from kanident.present.disturbance import summarise
from kanident.present.stretches import list_stretches
from kanident.schema.arrays import Floats, Indices, Mask
from kanident.schema.equation import Equation
from kanident.schema.result import Block, DisturbanceSummary, Fit, Model, Network, ResidualTest, Stage
from kanident.schema.traces import Correlation, Curve, NetworkTrace, OutputTrace
from kanident.structures.blocks.description import describe_blocks, gain_scope
from kanident.structures.linear.deconvolution import Convolution, hats
from kanident.structures.linear.estimate import LinearEstimate
from kanident.structures.linear.models import Described, Describer
from kanident.structures.linear.modes import StepCurve
from kanident.structures.linear.verdict import Inspection
from kanident.systems.blocks import balancing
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
    findings: list[Finding]
    networks: list[Network]
    network_traces: list[NetworkTrace]
    trace: OutputTrace
    drawn: Indices  # the record's rows in the trace
    rest: Rest
    blocks: list[Block]
    equation: Equation | None = None


@dataclass(frozen=True)
class OutputEstimate:
    """One output, after every stage."""

    experiment: Experiment
    output: Output
    convolution: Convolution | None  # none under feedback
    learned: Sequence[Learned]
    curves: list[StepCurve]
    linear: LinearEstimate
    seconds: tuple[float, float]  # of the search, and of the reduction and the intervals
    without_blocks: OutputEstimate | None = None  # where `linear` has any

    @cached_property
    def inspection(self) -> Inspection:
        blocks = describe_blocks(self.experiment, self.output, self.linear)
        return Inspection(self.experiment, self.output, self.linear, blocks)

    def report(self) -> OutputReport:
        linear = self.linear
        evidence = linear.evidence
        scaled = evidence.scaled
        inspection = self.inspection
        findings = inspection.conclude([part.model for part in self._described])
        described = [self._linear_account(j, part) for j, part in enumerate(self._described)]
        drawn = self._drawn_rows()
        trace = self._trace(drawn)
        rmse_train, rmse_test = (self._rmse(np.flatnonzero(rows)) for rows in self._split())
        disturbance = summarise(linear, self.output.unit)
        reduced = any(part.model.detailed for part in self._described)
        plain = self.without_blocks.linear if self.without_blocks else None
        fit = Fit(
            output=self.output.name,
            rmse_train=rmse_train,
            rmse_test=rmse_test,
            fit_percent=linear.fit_percent(linear.simple),
            detailed_fit_percent=linear.fit_percent(linear.detailed) if reduced else None,
            linear_fit_percent=plain.fit_percent(plain.detailed) if plain else None,
            verdict=worst(found.verdict for found in findings),
            disturbance=disturbance,
            input_between_rows="linear" if linear.detailed.smooth else "held",
            initial_state="estimated" if linear.detailed.transient else "rest",
            outlier_count=int(np.count_nonzero(evidence.outliers)),
            outlier_times=self.experiment.time[scaled.rows[evidence.outliers][:LISTED_OUTLIERS]].tolist(),
            prediction_horizon=linear.detailed.horizon * scaled.span if scaled.loop else None,
            stretches=list_stretches(scaled.loop, self.experiment.time) if scaled.loop else [],
            runs=inspection.agreement.of_runs([len(run.time) for run in self.experiment.runs]),
            **residual_tests(evidence, linear.selection.evidence, disturbance, trace.cross_correlations),
        )
        networks, traces = zip(*(self._network(j, part, fit) for j, part in enumerate(described)), strict=True)
        rest = self._rest(described)
        blocks = list(inspection.blocks)
        return OutputReport(
            described, fit, findings, list(networks), list(traces), trace, scaled.rows[drawn], rest, blocks
        )

    @cached_property
    def _described(self) -> list[Described]:
        described = Describer(self.experiment, self.output, self.linear, self.inspection.gain_variation).describe()
        return [replace(part, model=self._with_scope(j, part.model)) for j, part in enumerate(described)]

    def _linear_account(self, j: int, part: Described) -> Described:
        """The lags around an overflow hold only below its brim. For the tested range, the plain model stands."""
        spills = any(block.shape == "overflow" and block.input == part.model.input for block in self.inspection.blocks)
        if not (spills and self.without_blocks):
            return part
        plain = self.without_blocks._described[j]
        own = part.model
        kept = {"detailed": own.detailed or own.transfer_function, "frequency_error": own.frequency_error}
        return replace(plain, model=plain.model.model_copy(update=kept), detailed=part.detailed)

    def _with_scope(self, j: int, model: Model) -> Model:
        return model.model_copy(update={"gain_holds_for": gain_scope(self.experiment, self.linear, j)})

    def _rest(self, described: list[Described]) -> Rest:
        evidence = self.linear.evidence
        scaled = evidence.scaled
        time = np.linspace(0, 1, DRAWN_ROWS // 3) ** 2 * scaled.time[scaled.run_rows[0]][-1]
        plants = [part.detailed for part in described]
        if scaled.loop:  # a loop's means balance, whatever its first row did
            rows = scaled.rows[evidence.used]
            curves = {block.input: block for block in self.inspection.blocks if block.curve}
            time_used = self.experiment.time[rows]
            inputs = [balancing(curves.get(source.name), source.at(time_used)) for source in self.experiment.inputs]
            return Rest(inputs, float(self.output.values[rows].mean()), time, 0 * time, plants, scaled.height)
        offset = evidence.anchor.levels[0]
        level = (
            scaled.level
            + scaled.height * (offset + evidence.levels[0])
            + scaled.free_response * described[0].plant.gain
        )
        decay = scaled.height * (evidence.anchor.unforced(time) - offset)
        return Rest(
            [source.initial for source in scaled.inputs], level, scaled.span * time, decay, plants, scaled.height
        )

    def _rmse(self, rows: Indices) -> float:
        """Of the model that was fitted to the training rows."""
        scaled = self.linear.evidence.scaled
        evidence = self.linear.evidence
        rows = rows[:: len(rows) // MOST_SCORED_ROWS + 1]
        return scaled.height * _rms(evidence.residual_of(self.linear.on_training_rows, rows))

    def _drawn_rows(self) -> Indices:
        """All of a short record. Of a long one, the extremes of both the output and the residuals."""
        scaled = self.linear.evidence.scaled
        evidence = self.linear.evidence
        if len(scaled.time) <= DRAWN_ROWS:
            return np.flatnonzero(evidence.used)
        counts = max(DRAWN_ROWS // 2, min(len(self.linear.best.residual) // 3, 3000)), DRAWN_ROWS // 2
        signals = (np.where(evidence.used, values, np.nan) for values in (scaled.values, evidence.residual))
        return np.union1d(*map(thin, signals, counts, strict=True))

    def _split(self) -> tuple[Mask, Mask]:
        used = self.linear.evidence.used
        held_out = self.linear.evidence.scaled.held_out
        return used & ~held_out, used & held_out if (used & held_out).any() else used

    def _trace(self, drawn: Indices) -> OutputTrace:
        linear = self.linear
        evidence = linear.evidence
        scaled = evidence.scaled
        learned = self._learned(drawn, np.concatenate([c.values for c in self.curves])[:, None])
        left_out = scaled.rows[evidence.outliers | scaled.frozen]
        left_out = left_out[:: len(left_out) // DRAWN_ROWS + 1]
        load = linear.detailed.loaded(scaled.time[drawn])
        level = evidence.level_at(scaled.time[drawn])
        symbolic = evidence.simulated[drawn] - load
        if linear.simple.paths != linear.detailed.paths:
            symbolic = linear.simple.simulate(scaled.time[drawn], evidence.inputs) + level - load
        disturbance = load + np.interp(scaled.time[drawn], linear.best.observations.time, linear.best.disturbed) - level
        disturbed = (linear.detailed.load or not linear.best.disturbance.white) and not scaled.loop
        half_band = np.interp(scaled.time[drawn], linear.best.observations.time, band(linear.allowed[0]))
        half_band *= not scaled.loop  # a prediction's error is the load's, and hardly the model's

        return OutputTrace(
            output=self.output.name,
            time=self.experiment.time[scaled.rows[drawn]].tolist(),
            measured=self.output.values[scaled.rows[drawn]].tolist(),
            learned=(scaled.levels[drawn] + scaled.height * learned[:, 0]).tolist(),
            symbolic=(scaled.levels[drawn] + scaled.height * symbolic).tolist(),
            band=(scaled.height * half_band).tolist(),
            disturbance=(scaled.height * disturbance).tolist() if disturbed else [],
            outliers=Curve(
                name="left out", x=self.experiment.time[left_out].tolist(), y=self.output.values[left_out].tolist()
            ),
            **residual_correlations(self.experiment, evidence, linear.selection.evidence if scaled.loop else evidence),
            log=self._whole(self.output.values) if scaled.loop and (scaled.loop.uses >= Use.QUIET).any() else None,
            set_point=self._whole(self.experiment.set_point)
            if scaled.loop and self.output is self.experiment.outputs[0]
            else None,
        )

    def _whole(self, values: Floats | None) -> Curve | None:
        if values is None:
            return None
        rows = thin(values, 2 * DRAWN_ROWS)
        return Curve(name=self.output.name, x=self.experiment.time[rows].tolist(), y=values[rows].tolist())

    def _learned(self, rows: Indices, responses: Floats) -> Floats:
        """The output at these rows, for sets of all inputs' step responses at their lags. Under feedback it is the
        model's prediction, with these responses in place of its own for the moves within the horizon."""
        evidence = self.linear.evidence
        time = evidence.scaled.time[rows]
        if self.convolution:
            return self.convolution.predict(time, responses)
        columns = [hats(moves, curve.lags, time) for moves, curve in zip(evidence.inputs, self.curves, strict=True)]
        recent = np.concatenate([curve.lags < min(evidence.anchor.horizon, curve.lags[-1]) for curve in self.curves])
        own = [plant.step(curve.lags) for plant, curve in zip(evidence.anchor.plants, self.curves, strict=True)]
        change = (responses - np.concatenate(own)[:, None])[recent]
        return evidence.simulated[rows, None] + np.hstack(columns)[:, recent] @ change

    def _network(self, j: int, described: Described, fit: Fit) -> tuple[Network, NetworkTrace]:
        scaled = self.linear.evidence.scaled
        learned = self.learned[j]
        fixed = described.network
        stages = []
        losses = []
        for stage, rmse_train, rmse_test in zip(learned.stages, *self._spline_errors[j].tolist(), strict=True):
            shape = {"width": _notation(stage.width), "grid": stage.grid, "parameter_count": stage.parameter_count}
            scores = {"rmse_train": rmse_train, "rmse_test": rmse_test, "seconds": stage.seconds}
            stages.append(
                Stage.model_validate(
                    {"name": stage.name, "iterations": max(len(stage.errors) - 1, 0), **shape, **scores}
                )
            )
            losses.append(_descent(stage.errors * scaled.height**2, rmse_train))
        anchor = self.linear.simple
        rows = len(scaled.time)
        ends = (fit.rmse_train, fit.rmse_test), (scaled.height * self.linear.evidence.rms, None)
        for name, history, (rmse_train, rmse_test), seconds in zip(
            ("symbolize", "final"),
            (self.linear.selection.history, self.linear.best.history),
            ends,
            self.seconds,
            strict=True,
        ):
            shape = {"width": _notation(fixed.width), "grid": None, "parameter_count": anchor.paths[j].orders.size}
            scores = {"rmse_train": rmse_train, "rmse_test": rmse_test, "seconds": seconds}
            functions = [edge.name for edge in fixed.edges.values()]
            stages.append(
                Stage.model_validate(
                    {"name": name, "iterations": len(history) - 1, "functions": functions, **shape, **scores}
                )
            )
            losses.append(_descent(np.array(history) * scaled.height**2 / rows, rmse_train))
        name = self.output.name
        lags = self.curves[j].lags * scaled.span
        drawings = [
            draw(learned.trained, "trained", ["t"], name),
            draw(learned.pruned, "pruned", ["t"], name),
            draw_fixed(fixed, _drawn_times(described.plant, lags), name),
        ]
        return Network(output=name, input=described.model.input, stages=stages), NetworkTrace(
            drawings=drawings, losses=losses
        )

    @cached_property
    def _spline_errors(self) -> list[Floats]:
        """For each input, its spline stages' training and test RMSE, with the other inputs' networks as they ended."""
        scaled = self.linear.evidence.scaled
        ended = [curve.values for curve in self.curves]
        responses = [
            np.concatenate([*ended[:j], stage.response, *ended[j + 1 :]])
            for j, learned in enumerate(self.learned)
            for stage in learned.stages
        ]
        train, test = (rows[:: len(rows) // SCORED_ROWS + 1] for rows in map(np.flatnonzero, self._split()))
        rows = np.append(train, test)
        squares = (self._learned(rows, np.array(responses).T) - scaled.values[rows, None]) ** 2
        errors = scaled.height * np.sqrt([part.mean(0) for part in np.split(squares, [len(train)])])
        return np.split(errors, np.cumsum([len(learned.stages) for learned in self.learned[:-1]], dtype=int), axis=1)


def residual_correlations(experiment: Experiment, evidence: Evidence[Any], stepwise: Evidence[Any]) -> dict[str, Any]:
    """A trace's fields. Under feedback they are of `stepwise`, the errors of a prediction one row ahead."""
    scaled = evidence.scaled
    time = scaled.time[evidence.used]
    residual = stepwise.residual[evidence.used]
    return {
        "autocorrelation": correlations.autocorrelation(residual, experiment.summary.sample_time),
        "cross_correlations": [
            correlations.cross_correlation(source.name, residual, time, signal.simple, scaled.span)
            for source, signal in zip(experiment.inputs, scaled.inputs, strict=False)
        ],
    }


def residual_tests(
    evidence: Evidence[Any], stepwise: Evidence[Any], disturbance: DisturbanceSummary, crosses: list[Correlation]
) -> dict[str, Any]:
    """A fit's fields."""
    coloured = "correlated" if disturbance.kind == "correlated_noise" else "structured"
    return {
        "noise": "white" if stepwise.white else coloured,
        "whiteness": ResidualTest(p_value=stepwise.whiteness, passed=stepwise.white),
        "input_independence": correlations.independence(crosses, evidence.rms),
    }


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
