"""What moves the output besides the inputs: white noise, and up to two Gaussian processes.

The fast one is of first order: correlated noise, or with a long memory a random walk. The slow one is of second
order, so it is smooth: a drift, a load that acts through a lag, or a cycle.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from kanident.estimation import whitening
from kanident.estimation.observations import Observations
from kanident.schema.arrays import Floats

# In the criterion, for each of a disturbance's parameters. A process that is wrongly taken in only widens the
# intervals, so it costs less than a parameter of the plant.
PRICE = 3.0
# A misfit competes with the very parameters that would remove it, so it costs more than one of them.
MISFIT_PRICE = 12.0
# In record lengths. Within the record, so long a memory is a random walk, and so slow a cycle a straight line.
WALK_MEMORY = 10.0
DRIFT_FREQUENCY = 0.02
# A cycle comes round more than once, and keeps its phase for many turns.
SLOWEST_CYCLE = 7.5
LONGEST_PERIOD = 0.7  # of the record: nothing shows that a longer swing comes round again
LEAST_DAMPING = 1e-4
MOST_DAMPING = 0.01
# A load may be slower, and as damped as a walk through a lag.
LOAD_FREQUENCY = 1.0
LOAD_DAMPING = 8.0
# The most that a size may exceed the white noise's variance before the filter loses its digits.
LARGEST_SIZE = math.log(1e8)
# The most of a slow size, in the output's range squared. A cycle far larger than the output could draw any curve.
LARGEST_SLOW = 0.05


class Process(NamedTuple):
    """The first values of its logarithms are fitted. `whitening` says what they are."""

    logarithms: tuple[float, ...]
    fitted: int

    @property
    def present(self) -> bool:
        return self.fitted > 0


NO_FAST = Process((-math.inf, 0.0), 0)
NO_MISFIT = Process((-math.inf,), 0)
NO_SLOW = Process((-math.inf, 0.0, 0.0), 0)


def walk(size: float) -> Process:
    return Process((math.log(size), math.log(WALK_MEMORY)), 1)


def correlated(size: float, memory: float) -> Process:
    return Process((math.log(size), math.log(memory)), 2)


def drift(size: float) -> Process:
    return Process((math.log(size), math.log(DRIFT_FREQUENCY), math.log(LEAST_DAMPING)), 1)


def cycle(size: float, frequency: float, damping: float) -> Process:
    return Process((math.log(size), math.log(frequency), math.log(damping)), 3)


@dataclass(frozen=True)
class Disturbance:
    fast: Process = NO_FAST
    slow: Process = NO_SLOW
    misfit: Process = NO_MISFIT

    @cached_property
    def shape(self) -> Floats:
        return np.array(self.fast.logarithms + self.slow.logarithms + self.misfit.logarithms)

    @property
    def white(self) -> bool:
        return not self.price

    @property
    def price(self) -> float:
        return PRICE * (self.fast.fitted + self.slow.fitted) + MISFIT_PRICE * self.misfit.fitted

    @property
    def memory(self) -> float:
        return math.exp(self.shape[whitening.FAST_MEMORY])

    @property
    def period(self) -> float:
        return 2 * math.pi * math.exp(-self.shape[whitening.SLOW_FREQUENCY])

    @property
    def lasting(self) -> bool:
        """Whether it stays away from its mean for a good part of the record, which then says little about that mean."""
        return self.kind in ("drift", "wander")

    @property
    def kind(self) -> Literal["none", "correlated_noise", "wander", "drift", "cycle", "misfit"]:
        if self.slow.fitted == 1:
            return "drift"
        if self.fast.present and self.memory > whitening.REFERENCE_TIME:
            return "wander"
        if self.slow.present:
            return (
                "cycle"
                if self.period < LONGEST_PERIOD and self.shape[whitening.SLOW_DAMPING] < math.log(0.1)
                else "wander"
            )
        if self.misfit.present:
            return "misfit"
        return "correlated_noise" if self.fast.present else "none"

    def deviances(self, observations: Observations, rows: Floats) -> tuple[float, float]:
        """Restricted, and at the best parameters. `rows` are a fit's `linearised`."""
        return whitening.restricted_deviance(self.shape, observations.geometry, rows, observations.least_variance)

    def tuned(self, observations: Observations, rows: Floats) -> tuple[Disturbance, float]:
        """With its likeliest parameters, and its share of the criterion there."""
        free = np.array(
            [k < process.fitted for process in (self.fast, self.slow, self.misfit) for k in range(len(process[0]))]
        )
        interval = math.log(observations.interval)
        largest_slow = min(
            math.log(LARGEST_SLOW / max(observations.noise**2, observations.least_variance)), LARGEST_SIZE
        )
        slowest, most_damping = _slow_limits(observations)
        bounds = np.array(
            [
                [-20.0, interval - 1, -20.0, math.log(slowest), math.log(LEAST_DAMPING), -20.0],
                [
                    LARGEST_SIZE,
                    math.log(WALK_MEMORY),
                    largest_slow,
                    math.log(math.pi) - interval,
                    math.log(most_damping),
                    LARGEST_SIZE,
                ],
            ]
        )
        shape, deviance = whitening.likeliest(
            np.minimum(self.shape, bounds[1]), free, bounds, observations.geometry, rows, observations.least_variance
        )
        values = tuple(shape.tolist())
        found = Disturbance(
            self.fast._replace(logarithms=values[:2]),
            self.slow._replace(logarithms=values[2:5]),
            self.misfit._replace(logarithms=values[5:]),
        )
        return found, deviance + found.price


WHITE = Disturbance()


def likeliest(
    start: Disturbance, observations: Observations, rows: Floats, thorough: bool, single: bool = False
) -> Disturbance:
    """The best disturbance for a linearised model: `start` retuned, or if `thorough`, any other that may be better.
    With `single`, only those of one process."""
    best = min(start.tuned(observations, rows), WHITE.tuned(observations, rows), key=lambda pair: pair[1])
    if not thorough:
        return best[0]
    fast, slow = _starts(observations, rows[-1])
    for _ in range(2):
        before = best
        for group in _alone(fast, slow) if single else _changes(best[0], fast, slow):
            closest = min(group, key=lambda other: other.deviances(observations, rows)[0])
            best = min(best, closest.tuned(observations, rows), key=lambda pair: pair[1])
        if single or best[1] > before[1] - PRICE:
            break
    return best[0]


def _slow_limits(observations: Observations) -> tuple[float, float]:
    """The slow process's least frequency and most damping. Only a few separate moves tell a smooth load from the
    response. After one move it could draw the response itself, and under a lively input any error that follows the
    input. There it must be a true cycle, and for an imperfect plant a quicker one than the input's slowest swings."""
    if observations.few_moves:
        return LOAD_FREQUENCY, LOAD_DAMPING
    return SLOWEST_CYCLE * (1 + observations.imperfect), MOST_DAMPING


def _starts(observations: Observations, residual: Floats) -> tuple[list[list[Process]], list[list[Process]]]:
    """Fast and slow processes of about the residual's size, in groups that are alike."""
    counts = observations.counts
    centred = residual - counts @ residual / counts.sum()
    steps = np.diff(centred) ** 2 / (1 / counts[1:] + 1 / counts[:-1])
    white = max(min(observations.noise**2, 2 * float(np.median(steps))), observations.least_variance)
    size = min(max(float(counts @ centred**2 / counts.sum()) / white, 1e-3), math.exp(LARGEST_SIZE))
    memories = np.geomspace(3 * observations.interval, 0.05, 3)
    fast = [[walk(size), walk(size / 30)], [correlated(size, memory) for memory in memories]]
    frequency = max(observations.peak(centred), _slow_limits(observations)[0])
    cycles = [cycle(size, frequency, MOST_DAMPING / 3), cycle(size / 20, frequency, MOST_DAMPING)]
    loads = [cycle(size * share, frequency, 1.0) for frequency in (4, 20) for share in (1, 0.05)]
    return fast, [[drift(size / 10)], cycles, *[loads] * observations.few_moves]


def _alone(fast: list[list[Process]], slow: list[list[Process]]) -> Iterator[list[Disturbance]]:
    yield from ([Disturbance(fast=process) for process in group] for group in fast)
    yield from ([Disturbance(slow=process) for process in group] for group in slow)


def _changes(present: Disturbance, fast: list[list[Process]], slow: list[list[Process]]) -> Iterator[list[Disturbance]]:
    """Each other process, alone or beside the present one of the other speed."""
    for group in fast:
        if group[0].fitted != present.fast.fitted:
            yield [Disturbance(process, other) for process in group for other in {present.slow, NO_SLOW}]
    for group in slow:
        yield [*(replace(present, slow=process) for process in group), *(Disturbance(slow=p) for p in group)]
    if present.slow.present and present.fast.present:
        yield [Disturbance(slow=present.slow), replace(present, slow=NO_SLOW)]
    if present.misfit.present:
        yield [replace(present, misfit=NO_MISFIT)]
    elif not present.white:
        changes = []
        for size, memory in (process.logarithms for process in fast[1]):
            misfit = Process((size + 2,), 1)
            quiet = Process((size - 5, memory), 2)
            own = Process((present.fast.logarithms[0] - 1, memory), 2) if present.fast.present else quiet
            changes += [Disturbance(quiet, present.slow, misfit), Disturbance(own, NO_SLOW, misfit)]
        yield changes
