"""Recognises a record that was logged with a controller in automatic."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kanident.data.experiment import Input
from kanident.data.headers import words
from kanident.data.vocabulary import SET_POINT
from kanident.estimation.robust import spread
from kanident.schema.arrays import Floats

FEWEST_ROWS = 60
SAMPLED_ROWS = 3000
# A controller's output changes in most rows, even where it is rounded.
LEAST_MOVING_SHARE = 0.25
HISTORY = 4  # rows: a PID's move needs three errors, and may come a row late
# The output's latest readings leave no more than this share of what the input's own past cannot foretell.
LEFT_BY_CONTROLLER = 0.35
# A loop with integral action has a gain of 1, and its output keeps to its set point within this share of their range.
TRACKING = 0.15


def follows_output(source: Input, time: Floats, output: Floats) -> bool:
    """Whether the input answers the output's noise, as a controller's does and a test signal cannot."""
    if len(time) < FEWEST_ROWS or len(source.times) < LEAST_MOVING_SHARE * len(time):
        return False
    rows = np.arange(len(time) - HISTORY - 1)[:: len(time) // SAMPLED_ROWS + 1]
    moves = sliding_window_view(np.diff(source.at(time)), HISTORY + 1)[rows]
    readings = sliding_window_view(output[1:], HISTORY + 1)[rows]
    alone = _left(moves[:, -1], moves[:, :-1])
    # One move of its own past allows for a filter. With more, a plant's inverse would fit as well.
    return _left(moves[:, -1], np.column_stack([readings[:, 1:], moves[:, -2]])) < LEFT_BY_CONTROLLER * alone


def _left(target: Floats, columns: Floats) -> float:
    """What a regression leaves in the ordinary rows. Moves of the set point are the extraordinary ones."""
    design = np.column_stack([columns - columns.mean(0), np.ones(len(target))])
    design /= np.linalg.norm(design, axis=0) + 1e-300
    ordinary = np.abs(target) <= np.quantile(np.abs(target), 0.98)
    for _ in range(3):
        residual = target - design @ np.linalg.lstsq(design[ordinary], target[ordinary])[0]
        ordinary = np.abs(residual) <= np.quantile(np.abs(residual), 0.9)
    return max(spread(residual), 1e-9 * float(np.abs(target).max()))


def is_set_point(source: Input, gain: float) -> bool:
    """Whether the model is of a whole loop. A passive circuit has a gain of 1 too, so the name must agree."""
    return bool(SET_POINT.search(words(source.name))) and abs(gain - 1) < TRACKING
