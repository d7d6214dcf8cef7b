"""Scores a result's model on a record that it was not fitted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kanident.analysis import initial_state
from kanident.analysis.simulation import STARTING_ROWS, chosen_kind, respond
from kanident.data.experiment import Experiment, Input, Output
from kanident.estimation import outliers, robust
from kanident.estimation.loops.recognition import find_loop
from kanident.schema.arrays import Floats
from kanident.schema.base import Notice
from kanident.schema.equation import Equation
from kanident.schema.errors import ModelError, OptionError, RecordError, RecordTooLargeError
from kanident.schema.options import Options
from kanident.schema.result import Model, Result
from kanident.schema.summary import RecordSummary, Step
from kanident.schema.validation import ModelKind, Score, UsedModel, Validation
from kanident.systems import blocks
from kanident.systems.equation_simulation import Driven
from kanident.systems.middle import added_within
from kanident.systems.paths import input_names, output_names, plant_of, select_one
from kanident.systems.plant import Plant

# An offset beyond this share of the output's range is worth a notice.
NOTABLE_OFFSET = 0.05
# Of an input's range: more than its sensor's noise.
LARGE_MOVE = 0.1

_OVERFLOW = "The model's output grows past any number on this record. Give a shorter one."

Reader = Callable[[Mapping[str, Any]], tuple[Experiment, Options]]


@dataclass(frozen=True)
class Prediction:
    """One model's simulation of one output, at every row."""

    score: Score
    simulated: Floats


@dataclass(frozen=True)
class ValidationRun:
    validation: Validation  # without plots
    time: Floats
    measured: dict[str, Floats]  # by the model's name for each output
    predictions: dict[str, list[Prediction]]  # the linear model's, then that of any blocks or equation


def read_like(result: Result, read: Reader, fields: Mapping[str, Any]) -> tuple[Experiment, Options]:
    """Reads with the job's own columns where the record has them and `fields` choose no others."""
    logged = any(column.role == "input" for column in result.record.columns)
    known = {"output_column": output_names(result.models)}
    if logged and not {"step_size", "steps"} & fields.keys():
        known["input_column"] = input_names(result.models)
    if not input_names(result.models):
        fields = {"step_size": 0, **fields}
    if known.keys() - fields.keys():
        try:
            return read({**known, **fields})
        except RecordTooLargeError:
            raise
        except OptionError, RecordError:
            pass  # its columns have other names, or it has a fault that the plain reading will name
    return read(fields)


@np.errstate(over="ignore", invalid="ignore")  # an unstable model overflows, and is refused for that
def validate(result: Result, record: Experiment, options: Options, model: ModelKind = "auto") -> ValidationRun:
    """Simulates the record's inputs and compares. Of the options, only `initial_state` matters here."""
    if record.runs:
        return _over_runs(result, record, options, model)
    kind = chosen_kind(result, model)
    equation = result.equation if kind == "equation" else None
    notices = [*record.notices, *_other_unit(result.record, record.summary)]
    inputs = _matched(input_names(result.models), record.inputs, "input") if record.inputs else {}
    outputs = _matched(output_names(result.models), record.outputs, "output")
    summary = record.summary
    predictions = {}
    measured = {}
    for name, signal in inputs.items():
        if signal.to_onset != "never":
            inputs[name] = _at_onset(result, name, signal, record.time, outputs)
            summary = summary.model_copy(update={"step": Step(time=inputs[name].times[0], size=signal.moves[0])})
    for name, output in outputs.items():
        if not np.nanmax(output.values) > np.nanmin(output.values):
            raise RecordError(f"The output {output.name!r} never moves, so there is nothing to compare with.")
        measured[name] = output.values.copy()  # `_linear` takes the spikes out of it
        if in_loop := _in_loop(result, name, record, inputs, output, model != "linear"):
            predictions[name] = [in_loop]
        elif kind == "blocks" and inputs and any(block.output == name for block in result.blocks):
            predictions[name] = _with_blocks(result, name, record.time, inputs, measured[name], options, notices)
        else:
            linear = _linear(result, name, record.time, inputs, measured[name], options, model != "linear", notices)
            predictions[name] = [linear]
        if equation is not None and inputs:
            predictions[name] += _nonlinear(equation, record.time, inputs, measured[name], notices)
    return _concluded(record.time, measured, predictions, notices, summary)


def _concluded(
    time: Floats,
    measured: dict[str, Floats],
    predictions: dict[str, list[Prediction]],
    notices: list[Notice],
    summary: RecordSummary,
) -> ValidationRun:
    worst = min((each[-1].score for each in predictions.values()), key=lambda score: score.fit_percent)
    validation = Validation(
        fit_percent=worst.fit_percent,
        rmse=worst.rmse,
        fits=[prediction.score for each in predictions.values() for prediction in each],
        notices=notices,
        record=summary,
        plots={},
    )
    return ValidationRun(validation, time, measured, predictions)


def _over_runs(result: Result, record: Experiment, options: Options, model: ModelKind) -> ValidationRun:
    """Each run from its own start. A model's score is that of its worst run."""
    runs = [replace(run, inputs=tuple(s for s in run.inputs if len(s.times)), notices=()) for run in record.runs]
    parts = [validate(result, run, options, model) for run in runs]
    measured = {name: np.concatenate([part.measured[name] for part in parts]) for name in parts[0].measured}
    predictions = {
        name: [
            Prediction(
                min((each.score for each in same), key=lambda score: score.fit_percent),
                np.concatenate([each.simulated for each in same]),
            )
            for same in zip(*(part.predictions[name] for part in parts), strict=False)
        ]
        for name in measured
    }
    notices = dict.fromkeys([*record.notices, *(notice for part in parts for notice in part.validation.notices)])
    return _concluded(record.time, measured, predictions, list(notices), record.summary)


def _in_loop(
    result: Result, name: str, record: Experiment, inputs: dict[str, Input], output: Output, detailed: bool
) -> Prediction | None:
    """None unless the record was logged under feedback, and the model was too or cannot be simulated for long."""
    plants = {
        inputs[p.input].name: plant_of(p, detailed) for p in result.models if p.output == name and p.input in inputs
    }
    horizon = next(fit.prediction_horizon for fit in result.fits if fit.output == name)
    if not horizon and all((plant.poles.real < 0).all() for plant in plants.values()):
        return None
    loop = find_loop(record, output)
    if loop is None:
        return None
    from kanident.analysis.prediction import predict  # which loads the compiler

    horizon = horizon or loop.response_time
    # The observer follows a linear plant, so of all blocks only an actuator's can take part.
    own = [block for block in result.blocks if block.output == name]
    kind: UsedModel = "blocks" if detailed and own and all(b.input and not b.before for b in own) else "linear"
    if kind == "blocks":
        acting = {signal.name: signal for signal in _acting(result, name, inputs, record.time[-1]).values()}
        record = replace(record, inputs=tuple(acting.get(signal.name, signal) for signal in record.inputs))
    predicted = predict(record, output, loop, plants, horizon)
    score = _scored(name, kind, np.where(np.isnan(predicted), np.nan, output.values), predicted, True, None).score
    return Prediction(score.model_copy(update={"prediction_horizon": horizon}), predicted)


def _other_unit(fitted: RecordSummary, given: RecordSummary) -> list[Notice]:
    if fitted.time_unit == given.time_unit:
        return []
    message = (
        f"This record's times were read in {given.time_unit}, and the identified record's in {fitted.time_unit}. "
        "If that is wrong, give time_unit."
    )
    return [Notice(code="other_time_unit", message=message)]


def _matched[Channel: (Input, Output)](names: list[str], channels: Sequence[Channel], role: str) -> dict[str, Channel]:
    """The record's channel for each of the model's: by name, or in order where no name is shared."""
    by_name = {channel.name: channel for channel in channels}
    if by_name.keys() <= set(names):  # an input that is left out stays still
        return by_name
    if len(channels) == len(names) and by_name.keys().isdisjoint(names):
        return dict(zip(names, channels, strict=True))
    if role == "output" and by_name.keys() >= set(names):
        return {name: by_name[name] for name in names}
    raise RecordError(
        f"The model's {role}s are {names}, but the record's are {list(by_name)}. "
        f"Use the same names, or choose as many columns with {role}_column, in the model's order."
    )


def _at_onset(result: Result, name: str, signal: Input, time: Floats, outputs: dict[str, Output]) -> Input:
    """The unlogged step, moved to where the first output says that it was."""
    output_name, output = next(iter(outputs.items()))
    plant = plant_of(select_one(result, name, output_name))
    latest = time[-1] if signal.to_onset == "always" else signal.times[0]
    found = initial_state.step_time(time, output.values, plant, signal.moves[0], time[0] - plant.delay, latest)
    return replace(signal, times=np.array([found]))


def _linear(
    result: Result,
    name: str,
    time: Floats,
    inputs: dict[str, Input],
    measured: Floats,
    options: Options,
    detailed: bool,
    notices: list[Notice],
    curved: bool = False,
) -> Prediction:
    """With `curved`, the inputs pass any curve between two linear parts."""
    paths = [path for path in result.models if path.output == name]
    fit = next(fit for fit in result.fits if fit.output == name)
    driven = [(plant_of(path, detailed), inputs[path.input]) for path in paths if path.input in inputs]
    responses = [respond(result, fit, plant, time, signal.times, signal.moves) for plant, signal in driven]
    for k, path in enumerate(path for path in paths if curved and path.input in inputs):
        signal = driven[k][1]
        responses[k] += added_within(result, fit, path, time, signal.times, np.append(signal.initial, signal.levels))
    forced = sum(responses, np.zeros(len(time)))
    if not np.isfinite(forced).all():
        raise ModelError(_OVERFLOW)
    effects = [_first_large_move(signal) + plant.delay for plant, signal in driven if any(plant.numerator)]
    first_effect = min(effects, default=time[0])
    known = np.flatnonzero(np.isfinite(measured))
    suspects = outliers.suspect(measured[known], robust.white_noise_level(measured[known], 0.0))
    suspects &= np.ptp(measured[known[~suspects]]) > 0  # or they are all that there is to compare with
    trusted = measured.copy()
    trusted[known[suspects]] = np.nan
    baseline = initial_state.resting_level(time, trusted, forced, first_effect)
    decay: Floats | float = 0.0
    estimated = False
    first_move = min((_first_large_move(signal) for _, signal in driven), default=time[0])
    # As in a fit, a step into the first row is from rest, and so is one after rows that keep still.
    from_rest = (options.initial_input is not None and first_move <= time[0]) or initial_state.keeps_still(
        trusted[time < first_move]
    )
    if options.initial_state == "estimate" or (options.initial_state == "auto" and not from_rest):
        past = initial_state.Past(time, trusted, [_with_memory(path, detailed) for path in paths])
        asked = options.initial_state == "estimate" or not inputs
        (baseline, decay), estimated = initial_state.from_whole_record(past, responses, first_effect, asked)
        if estimated:
            message = f"{name!r} does not start at rest, so its initial state was estimated from this record."
            notices.append(Notice(code="initial_state_estimated", message=message))
        elif asked:
            message = (
                f"In this record an initial state of {name!r} would look like a change of gain, so none was fitted."
            )
            notices.append(Notice(code="initial_state_not_estimated", message=message))
    simulated = baseline + forced + decay
    height = np.nanmax(trusted) - np.nanmin(trusted) or 1.0
    residual = (measured - simulated)[known] / height
    spikes = suspects & outliers.confirm(suspects, residual, simulated[known] / height, 0.0)
    if spikes.any():
        measured[known[spikes]] = np.nan
        notices.append(
            Notice(code="outliers", message=f"Rows of {name!r} left out as spikes or drop-outs: {spikes.sum()}.")
        )

    level = _own_level(result, paths, inputs, detailed)
    offset = None if level is None else baseline - level
    if offset is not None and abs(offset) > NOTABLE_OFFSET * height:
        message = (
            f"The baseline of {name!r} lies {offset:+.4g} from the model's own level for this input: conditions "
            "differ, or the plant is nonlinear. The fit is of the changes from that baseline."
        )
        notices.append(Notice(code="other_baseline", message=message))
    return _scored(name, "linear", measured, simulated, estimated, offset)


def _with_blocks(
    result: Result,
    name: str,
    time: Floats,
    inputs: dict[str, Input],
    measured: Floats,
    options: Options,
    notices: list[Notice],
) -> list[Prediction]:
    """The linear part alone, and then between its blocks. The baseline and the state are found before the sensor."""
    alone = _linear(result, name, time, inputs, measured.copy(), options, True, [])
    acting = _acting(result, name, inputs, time[-1])
    sensor = blocks.sensor(result, name)
    error = next(fit.rmse_train for fit in result.fits if fit.output == name)
    first = _linear(result, name, time, acting, blocks.inverse(sensor, measured).copy(), options, True, [], curved=True)
    inner = blocks.before_sensor(sensor, measured, first.simulated, error).copy()
    found = _linear(result, name, time, acting, inner, options, True, notices, curved=True)
    measured[np.isnan(inner)] = np.nan
    simulated = blocks.through_curve(sensor, found.simulated)
    estimated = found.score.initial_state == "estimated"
    return [alone, _scored(name, "blocks", measured, simulated, estimated, found.score.offset)]


def _acting(result: Result, name: str, inputs: dict[str, Input], end: float) -> dict[str, Input]:
    """What the actuators in this output's model make of the inputs."""
    acting = {}
    for path in result.models:
        if path.output == name and path.input in inputs:
            signal = inputs[path.input]
            times, levels = blocks.acting(result, path, signal.initial, signal.times, signal.levels, end)
            acting[path.input] = replace(signal, initial=levels[0], times=times, levels=levels[1:])
    return acting


def _first_large_move(signal: Input) -> float:
    """A measured input jitters from its first row on."""
    away = np.abs(signal.levels - signal.initial)
    return float(signal.times[np.argmax(away >= LARGE_MOVE * away.max())])


def _with_memory(path: Model, detailed: bool) -> Plant:
    """A free response has no transfer function, but any with its poles has its states."""
    if path.transfer_function:
        return plant_of(path, detailed)
    denominator = np.poly([complex(pole.real, pole.imag) for pole in path.poles]).real
    return Plant((1.0,), tuple(denominator / denominator[-1]))


def _own_level(result: Result, paths: list[Model], inputs: dict[str, Input], detailed: bool) -> float | None:
    """Where the linear model would rest before the record's first move."""
    point = result.operating_point
    driven = [(plant_of(path, detailed), path.input) for path in paths if path.input in inputs]
    if not driven or any(plant.integrating for plant, _ in driven):
        return None
    shifts = (plant.gain * (inputs[name].initial - point.inputs[name]) for plant, name in driven)
    return point.outputs[paths[0].output] + sum(shifts)


def _nonlinear(
    equation: Equation, time: Floats, inputs: dict[str, Input], measured: Floats, notices: list[Notice]
) -> list[Prediction]:
    """The equation holds in absolute values, so it gets no baseline: only its state, from the first rows."""
    signal = inputs[equation.input]
    driven = Driven(equation, signal.times, np.append(signal.initial, signal.levels))
    first = slice(np.flatnonzero(np.isfinite(measured))[:STARTING_ROWS][-1] + 1)
    try:
        simulated = driven.states(time, initial_state.equation_state(driven, time[first], measured[first]))[0]
    except ModelError as error:
        notices.append(Notice(code="equation_failed", message=f"Only the linear model is scored. {error}"))
        return []
    return [_scored(equation.output, "equation", measured, simulated, True, None)]


def _scored(
    name: str,
    model: UsedModel,
    measured: Floats,
    simulated: Floats,
    estimated: bool,
    offset: float | None,
) -> Prediction:
    known = np.isfinite(measured)
    rmse = float(np.sqrt(np.mean((measured - simulated)[known] ** 2)))
    if not np.isfinite(rmse):
        raise ModelError(_OVERFLOW)
    score = Score(
        output=name,
        model=model,
        fit_percent=100 * (1 - rmse / float(np.std(measured[known]))),
        rmse=rmse,
        initial_state="estimated" if estimated else "rest",
        offset=offset,
    )
    return Prediction(score, simulated)
