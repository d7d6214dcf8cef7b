"""A table whose rows have times and whose columns have roles becomes an Experiment."""

from dataclasses import replace

import numpy as np

from kanident.data.experiment import Experiment, Input, Output
from kanident.data.inputs import build_inputs
from kanident.data.table import Column, Roles, Table, dropped, listing
from kanident.data.time.timeline import Timeline, require_rows
from kanident.schema.arrays import Floats, Indices
from kanident.schema.base import Notice
from kanident.schema.errors import RecordError
from kanident.schema.options import Options
from kanident.schema.summary import ColumnSummary, DroppedRows, RecordSummary, Step


def assemble(table: Table, timeline: Timeline, roles: Roles, options: Options) -> Experiment:
    rows = timeline.rows
    time = timeline.time
    values = [np.where(timeline.used, column.values[rows], np.nan) for column in roles.outputs]
    for column, output in zip(roles.outputs, values, strict=True):
        _check_output(column, output, table)
    measured = np.any(np.isfinite(values), axis=0)
    window = slice(timeline.window.start, len(time) - int(np.argmax(measured[::-1])))
    logged = [replace(column, values=column.values[rows]) for column in roles.inputs]
    inputs, input_notices = build_inputs(logged, time, window, options)
    outputs = tuple(Output(c.label, v[window], c.unit) for c, v in zip(roles.outputs, values, strict=True))
    summary = RecordSummary(
        format=table.format,
        columns=_summarise(table, timeline, roles),
        time_unit=timeline.unit,
        sample_time=float(np.median(np.diff(time[window]))),
        start=time[window][0],
        end=time[window][-1],
        rows_read=table.rows + sum(lost.count for lost in table.dropped),
        rows_used=int(measured.sum()),
        dropped=_dropped(table, timeline.dropped | {"no output": rows[timeline.used & ~measured]}),
        step=_single_step(inputs),
    )
    notices = (*table.notices, *_doubts(timeline, roles, options), *timeline.notices, *roles.notices, *input_notices)
    return Experiment(time[window], inputs, outputs, summary, notices)


def _check_output(column: Column, values: Floats, table: Table) -> None:
    known = values[np.isfinite(values)]
    require_rows(len(known), f"The output {column.label!r} has a number in", " Check output_column, start and end.")
    if not np.ptp(known):
        raise RecordError(
            f"The output {column.label!r} is constant at {known[0]:g} in the rows in use, so there is no response to "
            f"fit. Check output_column, start and end. The columns are {listing(table.columns)}."
        )


def _summarise(table: Table, timeline: Timeline, roles: Roles) -> list[ColumnSummary]:
    chosen = {"time": [timeline.column] if timeline.column else [], "input": roles.inputs, "output": roles.outputs}
    by_position = {column.position: role for role, columns in chosen.items() for column in columns}
    return [
        ColumnSummary.model_validate(
            {"position": c.position, "name": c.label, "unit": c.unit, "role": by_position.get(c.position, "ignored")}
        )
        for c in table.columns
    ]


def _dropped(table: Table, by_reason: dict[str, Indices]) -> list[DroppedRows]:
    lost = list(table.dropped)
    for reason, rows in by_reason.items():
        lost += dropped(reason, rows if table.row_numbers is None else table.row_numbers[rows])
    return lost


def _doubts(timeline: Timeline, roles: Roles, options: Options) -> list[Notice]:
    time = timeline.column
    settled = time is None or (time.kind == "clock" and options.time_unit)
    columns = [*([] if settled or time is None else [time]), *roles.inputs, *roles.outputs]
    return [Notice(code="ambiguous_cells", message=f"Check {c.label!r}: {c.doubt}.") for c in columns if c.doubt]


def _single_step(inputs: tuple[Input, ...]) -> Step | None:
    if len(inputs) != 1 or len(inputs[0].times) != 1:
        return None
    return Step(time=inputs[0].times[0], size=inputs[0].moves[0])
