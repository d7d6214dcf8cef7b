"""A candidate's paths as the arrays that the kernels in `responses` read, and back."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kanident.estimation.inputs import FIRST_ROW_STEP, STILL, Moves
from kanident.estimation.structure import Parameters, Prediction
from kanident.schema.arrays import Complexes, Floats, Indices
from kanident.structures.linear import responses
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.paths import Path, slowest_first
from kanident.structures.linear.stitching import stitch

SLOWEST_LOAD = 0.25  # of the record: a slower one is a drift
SLOWEST = 1e3  # record lengths: a slower lag is an integrator
FASTEST = 1e-4  # rows: a faster lag leaves no trace
# Above 0, so that a row at the very time of a move comes before its response, as it does for any real delay.
LEAST_DELAY = 1e-12
# An unstable mode grows by no more than e to this power in the record, or nothing before its end would show.
MOST_GROWTH = 30.0
# Under feedback it may be as quick as this share of a row.
QUICKEST_RUNAWAY = 0.3
# In place of an input, a channel may have a step at the first row of the record, or of each run.
_LOAD = -1
_TRANSIENT = -2


class _Value(NamedTuple):
    start: float
    lower: float
    upper: float
    scale: float = 1.0
    fitted: bool = True


class Packing:
    def __init__(self, paths: tuple[Path, ...], known: Constraints, transient: bool, load: Path | None) -> None:
        self._paths = (*paths, *filter(None, [load]))
        self._known = known
        self._shows_level = known.shows_level(paths[0])
        self._channels: list[list[int]] = []
        self._inputs: list[int] = []  # of each channel
        values: list[_Value] = []
        given: list[float] = []  # each column's coefficient, or NaN where it is solved for
        own: list[int] = []  # the columns that each run has for itself
        for j, path in enumerate(paths):
            if not path.exists:
                continue
            head = [len(values), len(path.time_constants), path.integrators, path.orders.unstable]
            values += _sections(path, known)
            delay = known.fixed_delay(j, path)
            start = (path.delay or 0.0) if delay is None else delay
            values.append(
                _Value(
                    start,
                    LEAST_DELAY + known.shortest_delay,
                    known.longest_delay,
                    _delay_scale(path, known),
                    delay is None,
                )
            )
            self._channels.append([*head, 1, 0, 0, 2 ** (path.zeros + 1) - 1])
            self._inputs.append(j)
            gain = known.fixed_gain(j, path)
            given += [math.nan if gain is None else gain, *[math.nan] * path.zeros]
            if states := transient * (len(path.time_constants) + path.integrators):
                # A transient has every power of s but the one that would be a constant.
                self._channels.append([*head, 0, 0, 0, 2 ** (states + 1) - 1 - 2**path.integrators])
                self._inputs.append(_TRANSIENT)
                own += range(len(given), len(given) + states)
                given += [math.nan] * states
        if load:
            self._channels.append([len(values), 1, 0, 0, 1, 0, 0, 1])
            self._inputs.append(_LOAD)
            limits = math.log(known.scaled.interval / 3), math.log(SLOWEST_LOAD)
            values.append(_Value(math.log(load.time_constants[0].real), *limits))
            values.append(_Value(load.delay or 0.0, 0.0, 1.0, _delay_scale(load, known)))
            given.append(math.nan)
        table = np.array(values).reshape(-1, 5).T
        self._values = table[0].copy()
        self._free = np.flatnonzero(table[4])
        self._space = table[:4].take(self._free, 1)
        self._given = np.array([*given, math.nan])
        self._solved = np.isnan(self._given)
        self._all_solved = bool(self._solved.all())
        self._own = np.zeros(len(self._given), bool)
        self._own[[*own, -1]] = not known.observed
        self._runs = 1 if known.step_response else len(known.scaled.cuts) + 1

    @property
    def parameter_count(self) -> int:
        return len(self._free)

    def bind(self, time: Floats, inputs: Sequence[Moves]) -> Parameters:
        """For the record's output."""
        known = self._known
        if self._runs == 1:
            return self._bind_run(time, [*inputs, FIRST_ROW_STEP, FIRST_ROW_STEP], self._shows_level, known.observed)
        spaces = []
        for runs, first, unsettled in zip(
            zip(*(moves.runs(time) for moves in inputs), strict=True),
            known.scaled.run_rows,
            known.unsettled,
            strict=True,
        ):
            rows = runs[0][0]
            start = Moves(known.scaled.time[first][:1], np.full(1, float(unsettled)))
            signals = [*(moves if len(moves.times) else STILL for _, moves in runs), start, FIRST_ROW_STEP]
            spaces.append((rows, self._bind_run(time[rows], signals, True, known.observed)))
        return stitch(spaces, self._own[self._solved], len(time))

    def bind_forced(self, time: Floats, inputs: Sequence[Moves]) -> Parameters:
        """The same parameters and columns, for the response to these inputs alone."""
        space = self._bind_run(time, [*inputs, STILL, STILL], False, False)
        spaces = [(slice(0, len(time)), space), *[(slice(0, 0), space)] * (self._runs - 1)]
        return stitch(spaces, self._own[self._solved], len(time)) if self._runs > 1 else space

    @property
    def owners(self) -> Indices:
        """For each parameter and then each coefficient, the input whose path it belongs to, or else -1."""
        values = np.full(len(self._values), -1)
        columns = []
        owner = -1
        for (first, poles, *_, powers), j in zip(self._channels, self._inputs, strict=True):
            owner = owner if j == _TRANSIENT else j
            values[first : first + poles + 1] = owner
            columns += [owner] * powers.bit_count()
        first_run = np.array([*columns, -1])
        later_runs = np.tile(first_run[self._own], self._runs - 1)
        return np.concatenate([values[self._free], first_run[self._solved][:-1], later_runs, [-1]])

    def poles(self, j: int, parameters: Floats) -> Complexes:
        """Of input j's path."""
        if j not in self._inputs:
            return np.zeros(0, complex)
        first, poles, integrators, unstable, *_ = self._channels[self._inputs.index(j)]
        taus = responses.time_constants(self._with(parameters)[first : first + poles], unstable)
        return np.append(-1 / taus, np.zeros(integrators))

    def _bind_run(self, time: Floats, signals: Sequence[Moves], level: bool, bounded: bool) -> Parameters:
        moves = np.concatenate([signal.times for signal in signals])
        sizes = np.concatenate([signal.sizes for signal in signals])
        ends = [0]
        for signal in signals:
            ends.append(ends[-1] + len(signal.times))
        for channel, j in zip(self._channels, self._inputs, strict=True):
            channel[responses.FIRST_MOVE : responses.END_MOVE + 1] = ends[j % len(signals) :][:2]
        channels = np.array(self._channels, np.intp).reshape(-1, 8)

        def predict(parameters: Floats) -> Prediction:
            values = self._with(parameters)
            columns, signals = responses.respond(values, channels, moves, sizes, time, len(self._given), bounded)
            if not level:
                columns[-1] = 0

            def jacobian(coefficients: Floats) -> Floats:
                return responses.differentiate(values, channels, signals, self._complete(coefficients))[self._free]

            if self._all_solved:
                return Prediction(columns, 0.0, jacobian)
            return Prediction(columns[self._solved], np.nan_to_num(self._given) @ columns, jacobian)

        start, lower, upper, scale = self._space
        return Parameters(np.minimum(np.maximum(start, lower), upper), lower, upper, scale, predict)

    def frequency_jacobian(self, j: int, path: Path, parameters: Floats, s: Complexes, values: Complexes) -> Complexes:
        logarithms = self._with(parameters)
        rows = np.zeros((len(logarithms) + len(self._given), len(s)), complex)
        column = len(logarithms)
        for (first, poles, _, unstable, *_, powers), owner in zip(self._channels, self._inputs, strict=True):
            if owner == j:
                lone = unstable % 2
                for k, end in pairwise([*[0] * lone, *range(lone, poles, 2), poles]):
                    terms = [math.exp(x) * s ** (n + 1) for n, x in enumerate(logarithms[first + k : first + end])]
                    terms[0] *= -1 if k < unstable else 1
                    rows[first + k : first + end] = -np.array(terms) / (1 + sum(terms))
                rows[first + poles] = -s
                by_power = s ** np.arange(path.zeros + 1)[:, None]
                rows[column : column + len(by_power)] = by_power / (np.array(path.numerator) @ by_power + 1e-200)
            column += powers.bit_count()
        jacobian: Complexes = rows[np.append(self._free, len(logarithms) + np.flatnonzero(self._solved))] * values
        later_runs = np.zeros(((self._runs - 1) * int(self._own.sum()), len(s)))
        return np.concatenate([jacobian, later_runs])  # the level's row is as empty as theirs

    def _with(self, parameters: Floats) -> Floats:
        values: Floats = self._values.copy()
        values[self._free] = parameters
        return values

    def _complete(self, coefficients: Floats) -> Floats:
        if self._all_solved:
            return coefficients
        complete = self._given.copy()
        complete[self._solved] = coefficients
        return complete

    def unpack(self, parameters: Floats, coefficients: Floats) -> tuple[tuple[Path, ...], Floats]:
        """The paths, and each run's level."""
        values = self._with(parameters)
        shared = np.count_nonzero(self._solved) - 1
        runs = self._complete(np.concatenate([coefficients[:shared], coefficients[-1:]]))[None].repeat(self._runs, 0)
        if self._runs > 1 and self._own.any():
            runs[1:, self._own] = coefficients[shared:-1].reshape(self._runs - 1, -1)
            runs[1:, -1] += coefficients[-1]
        columns = iter(runs.T.tolist())
        paths = list(self._paths)
        owner = 0
        for channel, j in zip(self._channels, self._inputs, strict=True):
            first, poles, integrators, unstable, *_, powers = channel
            by_power = [next(columns) if powers >> k & 1 else [0.0] * self._runs for k in range(powers.bit_length())]
            numerators = tuple(zip(*by_power, strict=True))
            if j == _TRANSIENT:
                paths[owner] = replace(paths[owner], transients=numerators)
                continue
            owner = j  # the load is the last
            taus = slowest_first(responses.time_constants(values[first : first + poles], unstable).tolist())
            delay = None if paths[j].delay is None else float(values[first + poles])
            paths[j] = Path(taus, paths[j].zeros, integrators, delay, numerators[0])
        return tuple(paths), runs[:, -1]


def _sections(path: Path, known: Constraints) -> list[_Value]:
    """An oscillation above the Nyquist frequency would be an alias of a slower one, which bounds b from below."""
    interval = known.scaled.interval
    runaway = QUICKEST_RUNAWAY * interval if known.scaled.loop else 1 / MOST_GROWTH
    values = []
    for a, *b in path.sections:
        least = FASTEST * interval if a > 0 or b else runaway
        values.append(_Value(math.log(abs(a) + 1e-300), math.log(least), math.log(SLOWEST)))
        values += [_Value(math.log(x), 2 * math.log(interval / math.pi), 2 * math.log(SLOWEST)) for x in b]
    return values


def _delay_scale(path: Path, known: Constraints) -> float:
    slowest = abs(path.time_constants[0]) if path.time_constants else path.delay or 0.0
    longest = known.scaled.response_time / 10 if known.observed else 0.1
    return max(min(slowest / 2, longest), known.scaled.interval)
