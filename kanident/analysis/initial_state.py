"""Where a plant was when a record began, judged so that the judgement cannot hide an error in the model.

Any single step response is a constant plus the plant's own decaying modes, so fitting a baseline and an initial
state to the whole record would make a wrong gain look perfect. Hence the baseline is read before the input has
acted, and an initial state is fitted only where the record tells it apart from the response to the input.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.linalg import norm

from kanident.schema.arrays import Floats, Indices
from kanident.systems.plant import Plant

# Where the input acts from the first row on, this share of the rows stands in for the quiet ones.
LEAD_IN_SHARE = 0.01
# Fewer quiet rows than this say nothing about whether the plant was at rest.
MIN_LEAD_IN = 10
# The share of the response to the input that no initial state may be able to imitate.
MIN_DISTINCT = 0.05
# An initial state has to cut the error to this share before it is believed unasked.
NEEDED_GAIN = 0.7
# A few amplitudes need no more rows than this, and the fit then costs the same for any length.
MAX_FITTED_ROWS = 4000
# The points of each closer look for a step's time. The first must resolve a hundred cycles of ringing.
SEARCH_POINTS = (400, 21, 21, 21)


@dataclass(frozen=True)
class Transient:
    """What the output does apart from its response to the inputs, for a plant that was not at rest."""

    level: float
    values: Floats  # at every row
    evident: bool  # whether the record clearly calls for it


def lead_in(time: Floats, measured: Floats, first_effect: float) -> Indices:
    """The rows before any input has reached the output."""
    rows = np.flatnonzero(np.isfinite(measured))
    return rows[: max(int(np.searchsorted(time[rows], first_effect, side="right")), int(LEAD_IN_SHARE * len(rows)), 1)]


def resting_level(time: Floats, measured: Floats, forced: Floats, first_effect: float) -> float:
    quiet = lead_in(time, measured, first_effect)
    return float(np.median(measured[quiet] - forced[quiet]))


def find_transient(
    time: Floats, measured: Floats, forced: Sequence[Floats], poles: Sequence[complex], first_effect: float
) -> Transient | None:
    """Fits the baseline and the free modes, with each input's gain left free. None where they could imitate it."""
    rows = _fitted_rows(measured)
    modes = _modes(poles)
    target = measured[rows]
    free = np.column_stack([np.ones(len(rows)), *(_mode(time, rows, *mode) for mode in modes)])
    responses = [response[rows] / np.std(response[rows]) for response in forced if np.ptp(response[rows])]
    if any(np.std(_left_by(free, response)) < MIN_DISTINCT for response in responses):
        return None
    columns = np.column_stack([free, *responses])
    weights = _solve(columns, target)
    values = np.zeros(len(time))
    for weight, mode in zip(weights[1:], modes, strict=False):
        values += weight * _mode(time, slice(None), *mode)

    level = resting_level(time, measured, sum(forced, np.zeros(len(time))), first_effect)
    moving = target - columns @ weights
    resting = _left_by(columns[:, free.shape[1] :], target - level)
    quiet = time[rows] <= first_effect
    # Wrong dynamics also leave what looks like a transient, but only a real one shows before the input acts.
    # Quiet rows that it follows as closely as it follows the rest do not speak against it.
    contradicted = quiet.sum() >= MIN_LEAD_IN and np.std(moving[quiet]) >= max(np.std(target[quiet]), np.std(moving))
    return Transient(float(weights[0]), values, bool(norm(moving) < NEEDED_GAIN * norm(resting) and not contradicted))


def step_time(time: Floats, measured: Floats, plant: Plant, size: float, earliest: float, latest: float) -> float:
    """When an unlogged step best lines up with the record."""
    rows = _fitted_rows(measured)
    change = measured[rows] - np.median(measured[lead_in(time, measured, time[0])])
    for count in SEARCH_POINTS:
        trials = np.linspace(earliest, latest, count)
        best = int(np.argmin([np.linalg.norm(change - size * plant.step(time[rows] - at)) for at in trials]))
        earliest = trials[max(best - 1, 0)]
        latest = trials[min(best + 1, count - 1)]
    return float(trials[best])


def _fitted_rows(measured: Floats) -> Indices:
    rows = np.flatnonzero(np.isfinite(measured))
    if len(rows) <= MAX_FITTED_ROWS:
        return rows
    return rows[np.linspace(0, len(rows) - 1, MAX_FITTED_ROWS).astype(np.intp)]


def _modes(poles: Sequence[complex]) -> list[tuple[complex, int, bool]]:
    """Pole, power of time, and whether the sine. An integrator's mode is the drift of an unbalanced input."""
    return [
        (pole, power + (not pole), sine)
        for pole in dict.fromkeys(poles)
        if pole.imag >= 0
        for power in range(poles.count(pole) if pole else 1)
        for sine in ((False, True) if pole.imag else (False,))
    ]


def _mode(time: Floats, rows: Indices | slice, pole: complex, power: int, sine: bool) -> Floats:
    age = time[rows] - time[0]
    wave = (np.sin if sine else np.cos)(pole.imag * age) if pole.imag else 1.0
    scale = abs(pole) or 1 / (time[-1] - time[0])
    return np.asarray((scale * age) ** power * np.exp(min(pole.real, 0.0) * age) * wave)


def _left_by(columns: Floats, target: Floats) -> Floats:
    return target - columns @ _solve(columns, target)


def _solve(columns: Floats, target: Floats) -> Floats:
    return np.asarray(np.linalg.lstsq(columns, target)[0], float)
