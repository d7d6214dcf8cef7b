"""Makes continuous an angle or a counter that wraps round."""

from dataclasses import replace

import numpy as np

from kanident.data.headers import INPUT_HINTS, Hint, hint
from kanident.data.table import Column, Table
from kanident.data.time.timeline import Timeline
from kanident.schema.arrays import Floats

TURNS = (2 * np.pi, 360.0, 2.0**12, 2.0**16, 2.0**32)  # radians, degrees, a magnetic encoder's counts, and integers
ROUNDING = 1.002  # 2π is written as 6.28 or 6.29
SMOOTH_SHARE = 0.05  # of a turn; across the wrap the signal moves as in the rows beside it, to within this
SATURATED_SHARE = 0.05  # of the rows; a signal that stays so long at its highest value is at a limit, or a square wave


def unwrapped(table: Table, timeline: Timeline) -> Table:
    clock = timeline.column.position if timeline.column else None
    return replace(table, columns=tuple(c if c.position == clock else _unwrapped(c, timeline) for c in table.columns))


def _unwrapped(column: Column, timeline: Timeline) -> Column:
    if column.kind != "number" or hint(column.header) in (*INPUT_HINTS, Hint.SET_POINT):
        return column
    rows = timeline.rows[np.isfinite(column.values[timeline.rows])]
    turn = _turn(column.values[rows]) if len(rows) > 2 else None
    if turn is None:
        return column
    values = column.values.copy()
    values[rows] = np.unwrap(values[rows], period=turn)
    return replace(column, values=values, turn=turn)


def _turn(values: Floats) -> float | None:
    low = values.min()
    high = values.max()
    for turn in TURNS:
        fits = high <= turn * ROUNDING if low >= 0 else max(-low, high) <= turn / 2 * ROUNDING
        if not fits or high - low < turn / 2 or np.mean(values == high) > SATURATED_SHARE:
            continue
        changes = np.diff(values)
        wraps = np.flatnonzero(np.abs(changes) > turn / 2)
        changes[wraps] -= turn * np.sign(changes[wraps])
        beside = changes[np.clip(np.c_[wraps - 1, wraps + 1], 0, len(changes) - 1)].mean(axis=1)
        # A signal that jumps from a standstill by nearly a turn has made a step.
        usual = np.abs(np.delete(changes, wraps)).max(initial=0)
        smooth = np.abs(changes[wraps] - beside) <= min(SMOOTH_SHARE * turn, 2 * usual)
        if len(wraps) and smooth.all() and usual < turn / 3:  # or the wraps cannot be told from the moves
            return turn
    return None
