"""Scores a result's model on a record that it was not fitted to."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from kanident.analysis import initial_state
from kanident.analysis.matching import at_onset, matched, other_unit
from kanident.analysis.simulation import chosen_kind
from kanident.data.experiment import Experiment, Input
from kanident.data.thinning import thin
from kanident.present.plots import line_plot
from kanident.schema.arrays import Floats, Indices
from kanident.schema.base import Notice
from kanident.schema.equation import Equation
from kanident.schema.errors import ModelError, RecordError
from kanident.schema.options import Options
from kanident.schema.result import Model, Result
from kanident.schema.summary import Step
from kanident.schema.traces import Curve
from kanident.schema.validation import ModelKind, Score, Validation
from kanident.systems.equation_simulation import held_input, simulate_equation
from kanident.systems.paths import input_names, output_names, plant_of

DRAWN_POINTS = 1200
# An offset beyond this share of the output's range is worth a notice.
NOTABLE_OFFSET = 0.05


@dataclass(frozen=True)
class _Run:
    score: Score
    simulated: Floats


def validate(result: Result, record: Experiment, options: Options, model: ModelKind = "auto") -> Validation:
    """Simulates the record's inputs and compares. Of the options, only `initial_state` matters here."""
    equation = result.equation if chosen_kind(result, model) == "equation" else None
    notices = [*record.notices, *other_unit(result.record, record.summary)]
    inputs = matched(input_names(result.models), record.inputs, "input") if record.inputs else {}
    outputs = matched(output_names(result.models), record.outputs, "output")
    summary = record.summary
    runs = {}
    plots = {}
    for name, signal in inputs.items():
        if signal.to_onset != "never":
            inputs[name] = at_onset(result, name, signal, record.time, outputs)
            summary = summary.model_copy(update={"step": Step(time=inputs[name].times[0], size=signal.moves[0])})
    for name, output in outputs.items():
        if not np.nanmax(output.values) > np.nanmin(output.values):
            raise RecordError(f"The output {output.name!r} never moves, so there is nothing to compare with.")
        runs[name] = [_linear(result, name, record.time, inputs, output.values, options, notices)]
        if equation is not None and inputs:
            runs[name] += _nonlinear(equation, record.time, inputs, output.values, notices)
        plots[name] = _plot(name, record.time, output.values, runs[name])
    worst = min((each[-1].score for each in runs.values()), key=lambda score: score.fit_percent)
    return Validation(
        fit_percent=worst.fit_percent,
        rmse=worst.rmse,
        fits=[run.score for each in runs.values() for run in each],
        notices=notices,
        record=summary,
        plots=plots,
    )


def _linear(
    result: Result,
    name: str,
    time: Floats,
    inputs: dict[str, Input],
    measured: Floats,
    options: Options,
    notices: list[Notice],
) -> _Run:
    paths = [path for path in result.models if path.output == name]
    driven = [(plant_of(path), inputs[path.input]) for path in paths if path.input in inputs]
    responses = [plant.respond(time, signal.times, signal.moves) for plant, signal in driven]
    forced = sum(responses, np.zeros(len(time)))
    effects = [signal.times[0] + plant.delay for plant, signal in driven if any(plant.numerator)]
    first_effect = min(effects, default=time[0])
    baseline = initial_state.resting_level(time, measured, forced, first_effect)
    transient = None
    if options.initial_state != "rest":
        poles = [complex(pole.real, pole.imag) for path in paths for pole in path.poles]
        found = initial_state.find_transient(time, measured, responses, poles, first_effect)
        asked = options.initial_state == "estimate" or not inputs
        if found and (asked or found.evident):
            baseline = found.level
            transient = found.values
            message = f"{name!r} does not start at rest, so its initial state was estimated from this record."
            notices.append(Notice(code="initial_state_estimated", message=message))
        elif asked:
            message = (
                f"In this record an initial state of {name!r} would look like a change of gain, so none was fitted."
            )
            notices.append(Notice(code="initial_state_not_estimated", message=message))

    level = _own_level(result, paths, inputs)
    offset = None if level is None else baseline - level
    if offset is not None and abs(offset) > NOTABLE_OFFSET * (np.nanmax(measured) - np.nanmin(measured)):
        message = (
            f"The baseline of {name!r} lies {offset:+.4g} from the model's own level for this input: conditions "
            "differ, or the plant is nonlinear. The fit is of the changes from that baseline."
        )
        notices.append(Notice(code="other_baseline", message=message))
    simulated = baseline + forced + (0.0 if transient is None else transient)
    return _run(name, "linear", measured, simulated, transient is not None, offset)


def _own_level(result: Result, paths: list[Model], inputs: dict[str, Input]) -> float | None:
    """Where the linear model would rest before the record's first move."""
    point = result.operating_point
    driven = [(plant_of(path), path.input) for path in paths if path.input in inputs]
    if not driven or any(plant.integrating for plant, _ in driven):
        return None
    shifts = (plant.gain * (inputs[name].initial - point.inputs[name]) for plant, name in driven)
    return point.outputs[paths[0].output] + sum(shifts)


def _nonlinear(
    equation: Equation, time: Floats, inputs: dict[str, Input], measured: Floats, notices: list[Notice]
) -> list[_Run]:
    """The equation holds in absolute values, so it gets no baseline: it starts still, where the output starts."""
    signal = inputs[equation.input]
    grid, held = held_input(time, signal.times + equation.delay, np.append(signal.initial, signal.levels))
    undelayed = equation.model_copy(update={"delay": 0.0})
    rows = np.searchsorted(grid, time)
    first = initial_state.lead_in(time, measured, time[0])
    try:
        # The first row is noisy, and the next few have moved on. Their error corrects it.
        early = slice(rows[first[-1]] + 1)
        trial = simulate_equation(undelayed, grid[early], held[early], float(measured[first[0]]))
        initial = measured[first[0]] + np.median(measured[first] - trial[rows[first]])
        simulated = simulate_equation(undelayed, grid, held, float(initial))[rows]
    except ModelError as error:
        notices.append(Notice(code="equation_failed", message=f"Only the linear model is scored. {error}"))
        return []
    return [_run(equation.output, "equation", measured, simulated, True, None)]


def _run(
    name: str,
    model: Literal["linear", "equation"],
    measured: Floats,
    simulated: Floats,
    estimated: bool,
    offset: float | None,
) -> _Run:
    known = np.isfinite(measured)
    rmse = float(np.sqrt(np.mean((measured - simulated)[known] ** 2)))
    if not np.isfinite(rmse):
        raise ModelError("The model's output grows past any number on this record. Give a shorter one.")
    score = Score(
        output=name,
        model=model,
        fit_percent=100 * (1 - rmse / float(np.std(measured[known]))),
        rmse=rmse,
        initial_state="estimated" if estimated else "rest",
        offset=offset,
    )
    return _Run(score, simulated)


def _plot(name: str, time: Floats, measured: Floats, runs: list[_Run]) -> dict[str, Any]:
    def curve(label: str, values: Floats) -> Curve:
        rows: Indices = thin(values, DRAWN_POINTS)
        return Curve(name=label, x=time[rows].tolist(), y=values[rows].tolist())

    curves = [curve(f"{run.score.model}, fit {run.score.fit_percent:.1f} %", run.simulated) for run in runs]
    return line_plot("The model on another record", "Time (s)", name, [curve("measured", measured), *curves])
