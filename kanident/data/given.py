"""Records whose roles are given: arrays in a program, and the JSON form."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kanident.data.assemble import assemble
from kanident.data.experiment import Experiment
from kanident.data.limits import check_shape
from kanident.data.table import Column, Roles, Table, moments_column, readings
from kanident.data.time.timeline import find_timeline
from kanident.schema.arrays import Floats
from kanident.schema.errors import OptionError, RecordError
from kanident.schema.options import MAX_CHANNELS, Options

Channels = ArrayLike | Mapping[str, ArrayLike]
MAX_NAME_LENGTH = 200  # as for a header in a file
FORM_KEYS = {"time", "input", "output", "options"}


def record_from_arrays(
    time: ArrayLike | None, output: Channels, input: Channels | None = None, options: Options | None = None
) -> Experiment:
    """`output` and `input` are arrays, or mappings from name to array. Without `time`, give `sample_time`."""
    return _given_record("arrays", time, output, input, options or Options())


def read_form(form: Mapping[str, Any], fields: Mapping[str, Any]) -> tuple[Experiment, Options]:
    """The JSON form. `fields` outrank its own options."""
    own = form.get("options") or {}
    if not isinstance(own, dict):
        raise OptionError("options must be an object from name to value.")
    for key in form.keys() - FORM_KEYS:
        # Passing over a misspelt `input` or a misplaced option would give a wrong model.
        if key in Options.model_fields:
            raise OptionError(f"{key} is an option, so it belongs in the object 'options'.")
        if isinstance(form[key], list | dict) and form.get("input") is None:
            raise RecordError(
                f"The JSON form has no field {key[:MAX_NAME_LENGTH]!r}. Its fields are time, input, output and options."
            )
    options = Options.parse({**own, **fields})
    return _given_record("json form", form.get("time"), form["output"], form.get("input"), options), options


def _given_record(format: str, time: Any, output: Any, input: Any, options: Options) -> Experiment:
    if options.time_column == "none":
        time = None
    if time is None and options.sample_time is None:
        raise RecordError("The record has no time. Give time, or sample_time, the seconds between samples.")
    times = [] if time is None else [_time(time)]
    inputs = [] if input is None else _channels(len(times), "u", input, "input")
    outputs = _channels(len(times) + len(inputs), "y", output, "output")
    if not outputs:
        raise RecordError("output is empty. Give an array of numbers, or an object from name to array.")
    columns = (*times, *inputs, *outputs)
    if len({len(column.values) for column in columns}) > 1:
        lengths = ", ".join(f"{column.label} has {len(column.values)}" for column in columns)
        raise RecordError(f"time, input and output need the same number of samples, but {lengths}.")
    check_shape(len(outputs[0].values), len(columns))
    roles = Roles(
        _chosen(inputs, options.input_column, "input"),
        _chosen(outputs, options.output_column, "output"),
    )
    table = Table(format, columns, roles_given=True)
    return assemble(table, find_timeline(table, times[0] if times else None, options), roles, options)


def _channels(position: int, default: str, channels: Any, role: str) -> list[Column]:
    if not (isinstance(channels, Mapping) or hasattr(channels, "columns")):  # a data frame is no Mapping
        return [_column(position, default, channels, role)]
    names = list(channels.keys())
    if len(names) > MAX_CHANNELS:
        raise RecordError(f"{role} has {len(names)} channels, and the limit is {MAX_CHANNELS}.")
    if not all(0 < len(str(name)) <= MAX_NAME_LENGTH for name in names):
        raise RecordError(f"The name of each {role} must have 1 to {MAX_NAME_LENGTH} characters.")
    return [_column(position + k, str(name), channels[name], f"{role} {name!r}") for k, name in enumerate(names)]


def _time(samples: Any) -> Column:
    """Seconds, or moments: NumPy's, pandas', Python's, or text."""
    kind = getattr(getattr(samples, "dtype", None), "kind", None)
    if kind in ("M", "m"):
        return moments_column("t", np.asarray(samples, dtype=f"{kind}8[ns]").ravel())
    if isinstance(samples, list) and samples and isinstance(samples[0], str | datetime):
        from kanident.data.readers.tree import read_samples  # which imports Arrow

        if (column := read_samples("t", samples)).kind != "text":
            return column
    return _column(0, "t", samples, "time")


def _column(position: int, name: str, samples: Any, what: str) -> Column:
    return Column(position, name, array_values(samples, what))


def array_values(samples: Any, what: str) -> Floats:
    """One signal as floats, with moments as seconds from the first. `what` names it in a refusal."""
    if getattr(getattr(samples, "dtype", None), "kind", None) in ("M", "m"):
        seconds = _time(samples).values
        elapsed: Floats = np.round(seconds - np.nanmin(seconds), 6)
        return elapsed
    refusal = RecordError(f"{what} must be an array of numbers, with null for a missing sample.")
    if getattr(getattr(samples, "dtype", None), "kind", None) == "c":
        raise refusal
    try:
        values = np.ma.filled(samples.astype(float), np.nan) if np.ma.isMA(samples) else np.array(samples, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise refusal from None
    if values.ndim == 0 or values.size not in values.shape:
        raise RecordError(f"{what} must be one array of numbers. For several channels, give each a name.")
    return readings(values.ravel())


def _chosen(columns: list[Column], wanted: list[int | str], role: str) -> tuple[Column, ...]:
    """All the channels, unless an option picks among them."""
    if role == "input" and wanted == ["none"]:
        return ()
    by_key = {str(column.position): column for column in columns} | {column.header: column for column in columns}
    for key in wanted:
        if str(key) not in by_key:
            names = ", ".join(repr(column.header) for column in columns) or "none"
            raise OptionError(f"{role}_column is {key!r}, but the record's {role}s are {names}.")
    return tuple(dict.fromkeys(by_key[str(key)] for key in wanted)) or tuple(columns)
