"""Reads another record, and lines its channels up with a result's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from kanident.analysis import initial_state
from kanident.data.experiment import Experiment, Input, Output
from kanident.schema.arrays import Floats
from kanident.schema.base import Notice
from kanident.schema.errors import OptionError, RecordError, RecordTooLargeError
from kanident.schema.options import Options
from kanident.schema.result import Result
from kanident.schema.summary import RecordSummary
from kanident.systems.paths import input_names, output_names, plant_of, select_one

Channel = TypeVar("Channel", Input, Output)
Reader = Callable[[Mapping[str, Any]], tuple[Experiment, Options]]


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
        except (OptionError, RecordError):
            pass  # its columns have other names, or it has a fault that the plain reading will name
    return read(fields)


def other_unit(fitted: RecordSummary, given: RecordSummary) -> list[Notice]:
    if fitted.time_unit == given.time_unit:
        return []
    message = (
        f"This record's times were read in {given.time_unit}, and the identified record's in {fitted.time_unit}. "
        "If that is wrong, give time_unit."
    )
    return [Notice(code="other_time_unit", message=message)]


def matched(names: list[str], channels: Sequence[Channel], role: str) -> dict[str, Channel]:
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


def at_onset(result: Result, name: str, signal: Input, time: Floats, outputs: dict[str, Output]) -> Input:
    """The unlogged step, moved to where the first output says that it was."""
    output_name, output = next(iter(outputs.items()))
    plant = plant_of(select_one(result, name, output_name))
    latest = time[-1] if signal.to_onset == "always" else signal.times[0]
    found = initial_state.step_time(time, output.values, plant, signal.moves[0], time[0] - plant.delay, latest)
    return replace(signal, times=np.array([found]))
