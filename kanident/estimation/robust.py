"""Statistics that a few wild rows do not move."""

import numpy as np

from kanident.schema.arrays import Floats

MEDIAN_TO_SIGMA = 1.4826
ENOUGH_ROWS = 20_000  # a median of this many is within 1 % of that of all
ENOUGH_VALUES = 30


def spread(deviations: Floats) -> float:
    """The standard deviation of zero-mean Gaussian deviations, from their median size."""
    sizes = np.abs(deviations[:: len(deviations) // ENOUGH_ROWS + 1])
    sizes.partition(rank := len(sizes) // 2)
    return MEDIAN_TO_SIGMA * float(sizes[rank])


def white_noise_level(values: Floats, quantum: float) -> float:
    """The row-to-row noise of a smooth signal, from its second differences.

    A logger that reads faster than its sensor updates repeats each value, and then only the new values count.
    Repeats that are only due to quantisation differ in that the new values move by a quantum or two.
    """

    def level(part: Floats) -> float:
        return float(spread(np.diff(part, 2)) / np.sqrt(6)) if len(part) > 2 else 0.0

    fresh = values[np.append(True, values[1:] != values[:-1])]
    held = ENOUGH_VALUES < len(fresh) < len(values) / 2 and level(fresh) > 2 * quantum
    return max(level(fresh if held else values), float(quantum / np.sqrt(12)))


def quantum(values: Floats) -> float:
    """The step of a quantised signal, or 0. One that has such a step often repeats, and moves by that step."""
    jumps = np.abs(np.diff(values))
    moving = jumps[jumps > 0]
    if len(moving) > 0.9 * len(jumps) or len(np.unique(values[:: len(values) // ENOUGH_ROWS + 1])) < 4:
        return 0.0
    return float(moving.min())
