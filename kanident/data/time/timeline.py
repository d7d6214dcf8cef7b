"""The rows of a table in order of time, and those of them that the options leave in use."""

from dataclasses import dataclass

import numpy as np

from kanident.data.limits import MIN_ROWS
from kanident.data.table import Column, Table
from kanident.data.time.axis import find_axis
from kanident.data.time.order import order_rows
from kanident.schema.arrays import Floats, Indices, Mask
from kanident.schema.base import Notice
from kanident.schema.errors import RecordError
from kanident.schema.options import Options

MIN_INTERVAL = 1e-18  # seconds; closer rows are a misread column, and their reciprocals overflow in a fit


@dataclass(frozen=True)
class Timeline:
    column: Column | None
    unit: str
    rows: Indices  # of the table
    time: Floats  # of those rows, in seconds; strictly increasing
    window: slice  # of those rows, from `start` to `end`
    used: Mask  # within the window and not excluded
    dropped: dict[str, Indices]  # rows of the table, by reason
    notices: list[Notice]


def find_timeline(table: Table, column: Column | None, options: Options) -> Timeline:
    require_rows(table.rows, "The record has")
    axis = find_axis(table, column, options)
    signals = [c.values for c in table.columns if c.kind == "number" and not (column and c.position == column.position)]
    order = order_rows(axis.values, signals)
    require_rows(len(order.rows), "The time column has a time of its own for", " Check time_column.")
    time = axis.seconds(order.time)
    if np.diff(time).min() < MIN_INTERVAL:
        raise RecordError("Some rows are too close in time to tell apart. Check time_column and time_unit.")
    start = -np.inf if options.start is None else options.start
    end = np.inf if options.end is None else options.end
    window = _between(time, start, end)
    require_rows(len(time[window]), "start and end leave", f" The record runs from {time[0]:g} to {time[-1]:g} s.")
    chosen = np.zeros(len(time), dtype=bool)
    chosen[window] = True
    used = chosen.copy()
    for interval in options.exclude:
        used[_between(time, *interval)] = False
    require_rows(int(used.sum()), "exclude leaves")
    dropped = order.dropped | {"outside start and end": order.rows[~chosen], "excluded": order.rows[chosen & ~used]}
    return Timeline(column, axis.unit, order.rows, time, window, used, dropped, axis.notices + order.notices)


def require_rows(count: int, subject: str, advice: str = "") -> None:
    if count < MIN_ROWS:
        raise RecordError(f"{subject} {count} row{'s' * (count != 1)}, and a fit needs at least {MIN_ROWS}.{advice}")


def _between(time: Floats, begin: float, end: float) -> slice:
    """Both ends included, even where the row that a user calls 0.3 is at 3 * 0.1."""
    slack = 1e-12 * max(abs(time[0]), abs(time[-1]))
    return slice(int(np.searchsorted(time, begin - slack)), int(np.searchsorted(time, end + slack, side="right")))
