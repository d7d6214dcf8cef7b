"""Chooses the inputs and outputs among a table's columns, from the options, the headers and the signals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kanident.data.headers import INPUT_HINTS, OUTPUT_HINTS, Hint, stem, words
from kanident.data.lookup import find_column, is_none
from kanident.data.roles.candidates import find_candidates, possible_outputs
from kanident.data.roles.pairing import RoleScores
from kanident.data.roles.signals import Signal, describe, likeness
from kanident.data.table import Column, Roles, Table, listing
from kanident.data.time.timeline import Timeline
from kanident.schema.base import Notice
from kanident.schema.errors import OptionError, RecordError
from kanident.schema.options import MAX_CHANNELS, Options

SAME_SIGNAL_LIKENESS = 0.9999  # the likeness of one signal in two units
NEAR_ZERO_SHARE = 0.1  # a response that starts within this share of its range from 0 starts at 0


def choose_roles(table: Table, timeline: Timeline, options: Options) -> Roles:
    given_inputs = _given(table, timeline.column, options.input_column, "input_column", ())
    given_outputs = _given(table, timeline.column, options.output_column, "output_column", given_inputs)
    input_known = bool(options.input_column or options.steps) or options.step_size is not None
    if given_outputs and input_known:
        return Roles(given_inputs, given_outputs)
    rows = timeline.rows[timeline.used]
    inputs, outputs = ([describe(column, rows) for column in given] for given in (given_inputs, given_outputs))
    free = find_candidates(table, timeline, {*given_inputs, *given_outputs})
    if not free and not outputs:
        raise RecordError(f"No column is left to be the output. Give output_column. {_columns(table)}")
    evidence = RoleScores([*inputs, *outputs, *free])
    responses = outputs or possible_outputs(free)
    if not input_known:
        inputs = _choose_inputs(evidence, free, responses, table)
    if not outputs:
        responses = [s for s in responses if s not in inputs] or [s for s in free if s not in inputs]
        if not inputs and not input_known:
            _require_one_response(responses, table)
        best = max(_originals(responses), key=lambda signal: evidence.response_score(inputs, signal))
        if not inputs:
            _require_response(best, table)
        outputs = _family(best, responses) if len(inputs) > 1 else [best]
    return Roles(
        given_inputs or tuple(_steadied(signal, evidence, outputs) for signal in inputs),
        tuple(signal.column for signal in outputs),
        _notices(free, [s for s in inputs if s in free], [s for s in outputs if s in free]),
    )


def _given(
    table: Table, time: Column | None, keys: list[int | str], option: str, taken: tuple[Column, ...]
) -> tuple[Column, ...]:
    wanted = [key for key in keys if option == "output_column" or not is_none(key, table.columns)]
    columns = tuple(dict.fromkeys(find_column(key, table.columns, option, time) for key in wanted))
    for column in columns:
        if column in taken or column.kind != "number" or (time and time.position == column.position):
            raise OptionError(
                f"{column.label!r} would have two roles. Give different columns in time_column, input_column and "
                f"output_column. {_columns(table)}"
            )
        if not np.isfinite(column.values).any():
            raise OptionError(f"{option} is {column.label!r}, but that column holds no numbers. {_columns(table)}")
    return columns


def _choose_inputs(evidence: RoleScores, free: list[Signal], responses: list[Signal], table: Table) -> list[Signal]:
    steady = _steady_input(free, responses)
    movers = [x for x in free if x.hint is not Hint.DECOY or (x.is_stepped and not steady)]
    if steady and steady[0].hint is Hint.INPUT:  # only as plain a sign outranks it; a sagging supply does not
        movers = [x for x in movers if x.hint is Hint.INPUT or x.is_abrupt]
    pairs = [(x, y) for x in movers for y in responses if x is not y and evidence.linked(x, y)]
    pairs = [(x, y) for x, y in pairs if x.hint is not Hint.DECOY] or pairs
    if any(x.hint in INPUT_HINTS for x, _ in pairs):  # then a set-point is only a decoy
        pairs = [(x, y) for x, y in pairs if x.hint is not Hint.SET_POINT]
    if not pairs:
        return steady or [s for s in free if s.hint is Hint.INPUT and s.constant and s not in responses][:1]
    best, response = max(pairs, key=lambda pair: evidence.score(*pair))
    if (response, best) in pairs and evidence.undecided(best, response):
        raise RecordError(
            f"The columns {listing([best.column, response.column])} move together, and their headers do not say "
            f"which is the input. Give input_column and output_column. {_columns(table)}"
        )
    others: list[Signal] = []
    for signal in _family(best, free) if best.hint in INPUT_HINTS else []:
        copy = any(likeness(signal.coarse, other.coarse) > SAME_SIGNAL_LIKENESS for other in (best, *others))
        if signal.is_stepped and signal is not response and not copy:
            others.append(signal)
    return sorted([best, *others], key=lambda signal: signal.column.position)


def _steady_input(free: list[Signal], responses: list[Signal]) -> list[Signal]:
    """An input that was stepped before the first row."""
    steady = [signal for signal in free if signal not in responses and signal.steady]
    swapped = all(y.hint is Hint.INPUT for y in responses)  # named as the controller sees them
    for hint in (Hint.OUTPUT if swapped else Hint.INPUT, Hint.ACTUATOR):
        if named := [signal for signal in steady if signal.hint is hint]:
            return named[:1]
    if len(steady) != 1 or not steady[0].constant:
        return []
    # Without a name that says so, a constant is a step from 0 only if it is all there is, or the output's target.
    if steady[0].hint is Hint.SET_POINT:
        return steady if any(abs(y.values[0]) < NEAR_ZERO_SHARE * np.ptp(y.values) for y in responses) else []
    return steady if steady[0].hint is Hint.NONE and len({*free, *responses}) == 2 else []


def _originals(signals: list[Signal]) -> list[Signal]:
    """Without `Level filtered`, where there is `Level`."""
    names = [words(signal.column.header) for signal in signals]
    return [
        signal
        for signal, name in zip(signals, names, strict=True)
        if not any(other and name.startswith(f"{other} ") and not name[-1].isdigit() for other in names)
    ]


def _family(member: Signal, signals: list[Signal]) -> list[Signal]:
    """The signals whose headers differ from its own only by a number, as `Heater 1` and `Heater 2`."""
    name = stem(member.column.header)
    family = [signal for signal in signals if signal is member or (name and stem(signal.column.header) == name)]
    return family if len(family) <= MAX_CHANNELS else [member]


def _require_one_response(responses: list[Signal], table: Table) -> None:
    unnamed = all(signal.hint is Hint.NONE for signal in responses)
    if unnamed and any(likeness(responses[0].coarse, signal.coarse) < SAME_SIGNAL_LIKENESS for signal in responses[1:]):
        raise RecordError(
            f"None of the columns {listing(signal.column for signal in responses)} moves like an input, and their "
            "headers do not say which is the output. Give output_column, and input_column or step_size. "
            + _columns(table)
        )


def _require_response(signal: Signal, table: Table) -> None:
    if signal.is_stepped and (signal.hint is Hint.INPUT or signal.is_binary):
        raise RecordError(
            f"{signal.column.label!r} moves in steps like an input, and no other column plainly holds a response. "
            f"If it is the output, give output_column. {_columns(table)}"
        )


def _steadied(signal: Signal, evidence: RoleScores, outputs: list[Signal]) -> Column:
    """The noise on an input that never moves is no test signal."""
    if signal.constant or not signal.flat or any(evidence.drives(signal, output) for output in outputs):
        return signal.column
    return replace(signal.column, values=np.full(len(signal.column.values), np.median(signal.values)))


def _notices(free: list[Signal], inputs: list[Signal], outputs: list[Signal]) -> tuple[Notice, ...]:
    """`inputs` and `outputs` are those that no option gave."""
    notices = []
    ignored = [s for s in free if s not in inputs and s not in outputs and not s.constant and not s.steady]
    rivals = [signal for signal in ignored if signal.hint not in (Hint.DECOY, Hint.SET_POINT)]
    if not outputs:
        rivals = [signal for signal in rivals if signal.hint not in OUTPUT_HINTS or signal.is_abrupt]
    unnamed = any(signal.hint not in INPUT_HINTS for signal in inputs)
    if rivals or unnamed or (len(free) > 1 and any(signal.hint not in OUTPUT_HINTS for signal in outputs)):
        taken = [f"{_labels(s)} as the {role}" for role, s in (("input", inputs), ("output", outputs)) if s]
        message = f"Took {' and '.join(taken) or 'no column as the input'}"
        message += f", and ignored {_labels(rivals)}" if rivals else ""
        message += ". If that is wrong, give input_column and output_column."
        notices.append(Notice(code="columns_guessed", message=message))
    if any(signal.hint is Hint.SET_POINT for signal in inputs):
        message = f"The input {_labels(inputs)} seems to be a set-point. If so, the model is that of the closed loop."
        notices.append(Notice(code="set_point_as_input", message=message))
    return tuple(notices)


def _labels(signals: Sequence[Signal]) -> str:
    return ", ".join(repr(signal.column.label) for signal in signals)


def _columns(table: Table) -> str:
    return f"The columns are {listing(table.columns)}."
