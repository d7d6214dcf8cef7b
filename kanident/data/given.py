"""Records whose roles are given: arrays in a program, and the JSON form."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kanident.data.assemble import Run
from kanident.data.experiment import Experiment
from kanident.data.headers import tidy
from kanident.data.limits import check_runs, check_shape
from kanident.data.restarts import runs_in
from kanident.data.roles.modes import given_mode
from kanident.data.runs import check_run_options, combine, named, naming
from kanident.data.table import Column, Roles, Table, moments_column, readings
from kanident.data.time.timeline import Timeline
from kanident.schema.arrays import Floats
from kanident.schema.errors import OptionError, RecordError
from kanident.schema.options import MAX_CHANNELS, Options

Channels = ArrayLike | Mapping[str, ArrayLike]
MAX_NAME_LENGTH = 200  # as for a header in a file
SIGNAL_KEYS = ("time", "input", "output", "set_point", "mode")


def record_from_arrays(
    time: ArrayLike | None,
    output: Channels,
    input: Channels | None = None,
    options: Options | None = None,
    *,
    set_point: ArrayLike | None = None,
    mode: ArrayLike | None = None,
) -> Experiment:
    """`output` and `input` are arrays, or mappings from name to array. Without `time`, give `sample_time`."""
    signals = {"time": time, "output": output, "input": input, "set_point": set_point, "mode": mode}
    return combine(_given_runs("arrays", signals, options or Options()))


def is_form(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    runs = document.get("runs")
    return "output" in document or (isinstance(runs, list) and any(isinstance(r, dict) and "output" in r for r in runs))


def read_form(form: Mapping[str, Any], fields: Mapping[str, Any]) -> tuple[list[Run], Options]:
    """The JSON form. `fields` outrank a run's own options, and those outrank the ones for all runs."""
    shared = _own_options(form, SIGNAL_KEYS if "output" in form else ("runs",))
    options = Options.parse({**shared, **fields})
    if "output" in form:
        return _given_runs("json form", form, options), options
    check_runs(len(form["runs"]))
    runs = []
    for k, record in enumerate(form["runs"], 1):
        if not isinstance(record, dict) or "output" not in record:
            raise RecordError(f"Run {k} has no output. Give each run as an object with time, input and output.")
        with naming(name := tidy(str(record.get("name") or "")) or f"run {k}"):
            own = Options.parse({**shared, **_own_options(record, SIGNAL_KEYS), **fields})
            check_run_options(own, options)
            runs += named(_given_runs("json form", record, own), name)
    check_shape(sum(run.table.rows for run in runs), 1)
    return runs, options


def _own_options(form: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    own = form.get("options") or {}
    if not isinstance(own, dict):
        raise OptionError("options must be an object from name to value.")
    for key in form.keys() - {*keys, "options"}:
        # Passing over a misspelt `input` or a misplaced option would give a wrong model.
        if key in Options.model_fields:
            raise OptionError(f"{key} is an option, so it belongs in the object 'options'.")
        if isinstance(form[key], list | dict) and (form.get("input") is None or key == "runs"):
            raise RecordError(
                f"The JSON form has no field {key[:MAX_NAME_LENGTH]!r} here. Its fields are {', '.join(keys)} "
                "and options."
            )
    return own


def _given_runs(format: str, signals: Mapping[str, Any], options: Options) -> list[Run]:
    wanted = {key: signals.get(key) for key in SIGNAL_KEYS}
    for key in ("time", "set_point", "mode"):
        if getattr(options, f"{key}_column") == "none":
            wanted[key] = None
    if wanted["time"] is None and options.sample_time is None:
        raise RecordError("The record has no time. Give time, or sample_time, the seconds between samples.")
    times = [] if wanted["time"] is None else [_time(wanted["time"])]
    inputs = [] if wanted["input"] is None else _channels(len(times), "u", wanted["input"], "input")
    outputs = _channels(len(times) + len(inputs), "y", wanted["output"], "output")
    if not outputs:
        raise RecordError("output is empty. Give an array of numbers, or an object from name to array.")
    columns = [*times, *inputs, *outputs]
    loop = {}
    for key in ("set_point", "mode"):
        if (samples := wanted[key]) is not None:
            loop[key] = len(columns)
            samples = [samples] * len(outputs[0].values) if np.isscalar(samples) else samples
            columns.append(_mode(len(columns), samples) if key == "mode" else _column(len(columns), key, samples, key))
    if len({len(column.values) for column in columns}) > 1:
        lengths = ", ".join(f"{column.label} has {len(column.values)}" for column in columns)
        raise RecordError(f"The signals need the same number of samples, but {lengths}.")
    check_shape(len(outputs[0].values), len(columns))
    chosen = _chosen(inputs, options.input_column, "input"), _chosen(outputs, options.output_column, "output")

    def roles(part: Table, timeline: Timeline, _: Options) -> Roles:
        driving, measured = (tuple(part.columns[column.position] for column in each) for each in chosen)
        set_point, mode = (part.columns[loop[key]] if key in loop else None for key in ("set_point", "mode"))
        return Roles(
            driving, measured, (), set_point, mode and given_mode(mode, next(iter(driving), None), timeline.rows)
        )

    return runs_in(Table(format, tuple(columns), roles_given=True), times[0] if times else None, options, roles)


def _mode(position: int, samples: Any) -> Column:
    """True and 1 are automatic. Other numbers, and words, are read as a file's are."""
    if not _holds(samples, str):
        return replace(_column(position, "mode", samples, "mode"), name="automatic", distinct="mode")
    labels, values = np.unique([tidy(str(sample)) for sample in samples], return_inverse=True)
    return Column(position, "mode", values.astype(float), "text", labels=tuple(labels.tolist()))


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
    if kind == "M" and getattr(samples.dtype, "tz", None):  # as text they keep their zone
        samples = samples.astype(str).tolist()
    elif kind in ("M", "m"):
        return moments_column("t", np.asarray(samples, dtype=f"{kind}8[ns]").ravel())
    if isinstance(samples, list) and samples and isinstance(samples[0], str | datetime):
        from kanident.data.readers.tree import read_samples  # which imports Arrow

        if (column := read_samples("t", samples)).kind != "text":
            return column
    return _column(0, "t", samples, "time")


def _column(position: int, name: str, samples: Any, what: str) -> Column:
    return Column(position, name, array_values(samples, what))


def as_json(samples: Any, what: str) -> Any:
    """One signal for the JSON form, in which dates and modes are text."""
    if what in ("set_point", "mode") and np.isscalar(samples):
        return np.asarray(samples).item()
    is_dated = getattr(getattr(samples, "dtype", None), "kind", None) == "M"
    if what == "time" and is_dated:
        return samples.astype(str).tolist()
    if what in ("time", "mode") and _holds(samples, str | datetime):
        return [str(sample) for sample in samples]
    return array_values(samples, what)


def _holds(samples: Any, kind: Any) -> bool:
    numeric = getattr(getattr(samples, "dtype", None), "kind", "O") in "biuf"
    return not numeric and any(isinstance(sample, kind) for sample in np.ravel(np.asarray(samples, dtype=object)))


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
    except TypeError, ValueError, OverflowError:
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
