"""The controller with the most integral action that keeps Ms under a target.

After a unit load step the integrated error is 1/ki (Åström, Panagopoulos and Hägglund, 1998), so that is the least
error. Every constraint holds frequency by frequency. A coarse grid of controllers gives a stable start, and sequential
quadratic programming moves from there. Without integral action, kp takes the place of ki.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import log, pi

import numpy as np
from scipy.optimize import minimize

from kanident.analysis.tuning.loop import (
    acting_sign,
    frequencies,
    on_axis,
    outruns,
    relative_error,
    unstable_poles,
    worst_distance,
)
from kanident.analysis.tuning.pid import Pid, differentiation
from kanident.analysis.tuning.sampling import seen
from kanident.schema.arrays import Complexes, Floats, Mask
from kanident.schema.tuning import Controller
from kanident.schema.uncertainty import FrequencyError
from kanident.systems.nyquist import encircles_rightly
from kanident.systems.plant import Plant

POINTS_PER_DECADE = 60
FINER = 3  # a grid so much finer misses a ninth as much of a peak
CORNER_CLEARANCE = 30
# The starts are judged at every so many frequencies, and cross over at every so many.
START_STRIDE = 2
CROSSOVER_STRIDE = 7
# The starts' ti and td, times their crossover frequency.
START_TI = (0.05, 0.5, 2.0, 6.0, 25.0)
START_TD = (0.1, 0.5, 1.5, 4.0)
# The derivative's filter is td/N. Above 10, N adds much noise for little lead. Below 1, no lead is left.
FILTER_RATIOS = (1.0, 10.0)
# The integrated error is a fair measure only while the error keeps its sign. So the load response's spectrum may not
# rise above its value at frequency 0 by more than this factor, as for a damping ratio of 0.63.
MAX_RINGING = 1.02
# Where noise or a resonance caps kp, more ki may still leave less error. So a bound that never binds is tried too.
ANY_RINGING = 100.0
# The share of a PI's integral action that may go for damping, where that leaves less absolute error after a load step.
SPARE_INTEGRAL = 0.008
# A peak may lie between two frequencies of the grid, and so much higher.
GRID_ERROR = 0.002
# At the least Ms that a plant allows there is no integral action. So the excess over 1 is let grow by this factor.
ROOM = 1.25
# The allowed models' bound is a disc, and most of it is far less likely than its 95 % say. So where it would leave less
# than this share of the action, Ms on the worst model may be up to this factor above the target.
LEAST_STRENGTH = 0.75
WORST_ALLOWANCE = 1.1
# One search changes each setting by at most this factor, so that it does not leap across -1 to an unstable loop.
REACH = log(4)
SEARCHES = 6
ARRIVED = 0.02  # a search that gains nothing within this distance began at the optimum
DIFFERENCE = 1e-6  # the step of the finite differences, in the logarithms
TOLERANCE = 2e-4  # of the constraints, a tenth of GRID_ERROR


@dataclass(frozen=True)
class Problem:
    """The settings are rows of the logarithms of |kp|, ti, td and N, of which a controller uses those that it has."""

    plant: Plant
    error: FrequencyError | None
    controller: Controller
    sample_time: float
    filter_time: float | None  # None leaves it to be chosen
    real_zeros: bool  # as the series form needs
    noise_gain: float
    least_delay: float  # a dead time that the test could have missed
    lowest_frequency: float  # of the test
    others: tuple[Plant, ...] = ()  # on which Ms must hold too
    density: int = POINTS_PER_DECADE
    max_ringing: float = MAX_RINGING

    @property
    def _delay(self) -> float:
        return max(self.plant.delay, self.least_delay) + self.sample_time / 2

    @cached_property
    def omega(self) -> Floats:
        slowest = -self.plant.poles.real[self.plant.poles.real < 0]
        corners = [self.lowest_frequency, 1 / self.least_delay, 1 / self._delay, *slowest]
        if self.plant.integrators:  # where the highest gain allowed would cross over
            corners.append(min(abs(self.plant.gain * self.noise_gain) ** (1 / self.plant.integrators), corners[1]))
        roots = np.concatenate([self.plant.poles, self.plant.zeros, *(other.poles for other in self.others)])
        return frequencies(roots, self.sample_time, corners, self.density, CORNER_CLEARANCE)

    @cached_property
    def sign(self) -> float:
        return acting_sign(self.plant)

    @cached_property
    def _plants(self) -> list[Plant]:
        plants = [self.plant, *self.others]
        return plants + [replace(plant, delay=self.least_delay) for plant in plants if plant.delay < self.least_delay]

    @cached_property
    def _process(self) -> Complexes:
        """A row for each plant."""
        s = on_axis(self.omega)
        return self.sign * np.array([seen(plant, s, self.sample_time) for plant in self._plants])

    @cached_property
    def _derivative(self) -> Complexes:
        return differentiation(on_axis(self.omega), self.sample_time)

    @cached_property
    def _error(self) -> Floats:
        return relative_error(self.error, self.omega)

    @cached_property
    def _spinning(self) -> Mask:
        """Once the dead time has made a whole turn, any phase is soon met."""
        return np.array([self.omega * plant.delay > 2 * pi for plant in self._plants])

    @cached_property
    def free(self) -> Mask:
        derivative = "d" in self.controller
        return np.array([True, "i" in self.controller, derivative, derivative and self.filter_time is None])

    def gains(self, settings: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """|kp|, |ki|, |kd| and the filter's time, each as a column."""
        kp, ti, td, ratio = np.exp(settings).T[:, :, None]
        td = td * self.free[2]
        lag = td / ratio if self.filter_time is None else np.full_like(td, self.filter_time * self.free[2])
        return kp, kp / ti * self.free[1], kp * td, lag

    def pid(self, settings: Floats) -> Pid:
        kp, ki, kd, lag = (float(column[0, 0]) for column in self.gains(settings[None]))
        return Pid(self.sign * kp, self.sign * ki + 0.0, self.sign * kd + 0.0, lag, self.sample_time)

    def strength(self, settings: Floats) -> Floats:
        return np.asarray(settings[..., 0] - settings[..., 1] * self.free[1])

    def judge(self, settings: Floats, stride: int = 1) -> Judged:
        at = slice(None, None, stride)
        kp, ki, kd, lag = self.gains(settings)
        derivative = self._derivative[at]
        controller = kp + ki * (1 / derivative)
        if self.free[2]:
            controller += kd / (1 / derivative + lag)
        process = self._process[:, at]
        values = controller[:, None] * process
        size = np.abs(values)
        difference = 1 + values
        exact = np.abs(difference)
        distance = np.where(self._spinning[:, at], 1 - size, exact)
        ringing = ki * np.abs(process[0] / derivative) / exact[:, 0]
        noise = kp + ki * self.sample_time / 2 + kd / np.maximum(lag + self.sample_time / 2, 1e-100)
        slack = np.hstack([self.max_ringing - ringing, 1 - noise / self.noise_gain])
        if self.real_zeros and self.free[2]:
            slack = np.hstack([slack, 1 - GRID_ERROR - (ki * lag + 2 * np.sqrt(ki * kd)) / kp])
        return Judged(
            difference,
            distance.min(axis=1),
            worst_distance(distance, size, self._error[at]).min(axis=1),
            ringing,
            slack,
        )

    def stable(self, difference: Complexes) -> Mask:
        each = [
            encircles_rightly(difference[:, k], plant.integrators + int(self.free[1]), unstable_poles(plant))
            for k, plant in enumerate(self._plants)
        ]
        return np.asarray(np.all(each, axis=0))

    def starts(self) -> Floats:
        """Controllers of several shapes, each with the gain that makes it cross over at one of many frequencies."""
        useful = np.flatnonzero((self.omega > 3 * self.omega[0]) & (self.omega < 2.5 / self._delay))[
            ::-CROSSOVER_STRIDE
        ]
        shapes = product(useful, START_TI if self.free[1] else [1.0], START_TD if self.free[2] else [1.0])
        where, ti, td = np.array(list(shapes)).T
        where = where.astype(int)
        omega = self.omega[where]
        size = np.abs(self._process[0, where] * (1 + 1j * (td * self.free[2] - self.free[1] / ti)))
        settings = np.log([1 / size, ti / omega, td / omega, np.full(len(td), FILTER_RATIOS[1])]).T
        if not self.free[1]:  # such a loop need not cross over at all
            settings = np.vstack([settings, settings - [log(5), 0, 0, 0]])
        if self.free[3]:  # a longer filter, where the noise calls for one
            spare = np.maximum(self.noise_gain / np.exp(settings[:, 0]) / 1.05 - 1, 1e-100)
            settings[:, 3] = np.log(np.clip(spare, *FILTER_RATIOS))
        return np.asarray(settings)


@dataclass(frozen=True)
class Judged:
    """A row for each controller."""

    difference: Complexes  # 1 + L, by plant and frequency
    distance: Floats  # from -1, by frequency
    worst: Floats  # the same over the models that the record allows
    ringing: Floats  # the load response's spectrum, over its value at frequency 0
    slack: Floats  # of the bounds on ringing, on noise and on the zeros


@dataclass(frozen=True)
class Goal:
    """The strongest controller for these Ms. With a floor under its strength, the one with the highest kp instead."""

    best_ms: float  # on the best model
    worst_ms: float  # on all that the record allows; above the one asked for where that cannot be had
    floor: float | None = None

    def merit(self, problem: Problem, settings: Floats) -> Floats:
        return problem.strength(settings) if self.floor is None else settings[..., 0]


@dataclass(frozen=True)
class Optimum:
    problem: Problem
    goal: Goal
    settings: Floats

    @property
    def pid(self) -> Pid:
        return self.problem.pid(self.settings)

    @property
    def ms(self) -> float:
        return self.goal.worst_ms

    @property
    def strength(self) -> float:
        return float(self.problem.strength(self.settings))

    def refined(self) -> Optimum:
        """For where a sharp peak has slipped between the frequencies."""
        finer = replace(self.problem, density=FINER * self.problem.density)
        return Optimum(finer, self.goal, _search(finer, self.settings, self.goal))

    def variants(self) -> list[Optimum]:
        """This and its neighbours, among which the absolute error after a load step decides."""
        found = [self]
        if self.problem.free[1] and self.problem.judge(self.settings[None]).ringing.max() > MAX_RINGING - GRID_ERROR:
            free = replace(self.problem, max_ringing=ANY_RINGING)
            found.append(Optimum(free, self.goal, _search(free, self.settings, self.goal)))
        return found + [each._damped() for each in found if self.problem.controller == "pi"]

    def _damped(self) -> Optimum:
        """ki is flat at its peak, so a little of it buys much more kp."""
        goal = replace(self.goal, floor=self.strength + log(1 - SPARE_INTEGRAL))
        return Optimum(self.problem, goal, _search(self.problem, self.settings, goal))


def optimise(problem: Problem, ms: float, binding: bool) -> Optimum | None:
    """None where no controller of this kind keeps every allowed model stable.
    Where `ms` is `binding`, it holds on the best model even if it cannot on all, provided that it can."""
    if outruns(problem.plant, problem.sample_time):
        return None
    starts = problem.starts()
    judged = problem.judge(starts, START_STRIDE)
    closest = judged.worst.min(axis=1)
    slack = judged.slack.min(axis=1)
    stable = problem.stable(judged.difference)
    if not stable.any():
        return None
    fair = stable & (slack >= 0) & (closest >= 1 / ms)
    least = 1.0
    start = starts[np.where(fair, problem.strength(starts), -np.inf).argmax()]
    if not (fair & (closest >= 1 / (1 + (ms - 1) / ROOM))).any():
        safest = starts[np.where(stable, closest + np.minimum(slack, 0), -np.inf).argmax()]
        safest = _search(problem, safest, None)
        at_safest = problem.judge(safest[None])
        if at_safest.worst.min() <= 0 or at_safest.slack.min() < -TOLERANCE:
            return None
        least = float(1 / at_safest.worst.min())
        start = start if fair.any() else safest
    worst = max(ms, 1 + ROOM * (least - 1))
    best = ms if binding and problem.judge(start[None]).distance.min() >= 1 / ms else worst
    goal = Goal(best, worst)
    found = Optimum(problem, goal, _search(problem, start, goal))
    return _less_timid(found) if problem.error and worst < WORST_ALLOWANCE * best else found


def _less_timid(found: Optimum) -> Optimum:
    """Lets Ms on the worst model rise, where holding it would take too much of the action that the best one allows."""
    problem = found.problem
    ms = found.goal.best_ms

    def searched(on: Problem, worst_ms: float) -> Optimum:
        goal = Goal(ms, worst_ms)
        return Optimum(problem, goal, _search(on, found.settings, goal))

    wanted = searched(replace(problem, error=None), ms).strength + log(LEAST_STRENGTH)
    if found.strength >= wanted:
        return found
    loosest = searched(problem, WORST_ALLOWANCE * ms)
    if loosest.strength <= wanted:
        return loosest
    return searched(problem, float(np.interp(wanted, [found.strength, loosest.strength], [found.ms, loosest.ms])))


def _search(problem: Problem, start: Floats, goal: Goal | None) -> Floats:
    """With no goal, the most robust settings."""
    reach = REACH
    for _ in range(SEARCHES):
        found = _step(problem, start, goal, reach)
        distance = np.abs(found - start).max()
        if _better(problem, found, start, goal):
            start = found
            if distance < 0.99 * reach:
                break
        elif distance < ARRIVED:
            break
        else:  # it has strayed
            reach /= 2
    return start


def _constraints(problem: Problem, settings: Floats, judged: Judged, goal: Goal | None) -> Floats:
    if goal is None:
        return np.hstack([judged.slack, judged.worst])
    best, worst = (1 / (ms - GRID_ERROR * ms) for ms in (goal.best_ms, goal.worst_ms))
    floor = [] if goal.floor is None else [problem.strength(settings)[:, None] - goal.floor]
    return np.hstack([judged.slack, np.minimum(judged.worst - worst, judged.distance - best), *floor])


def _better(problem: Problem, new: Floats, old: Floats, goal: Goal | None) -> bool:
    both = np.array([new, old])
    judged = problem.judge(both)
    violation = np.maximum(
        -(_constraints(problem, both, judged, goal) if goal else judged.slack).min(axis=1), TOLERANCE
    )
    merit = goal.merit(problem, both) if goal else judged.worst.min(axis=1)
    gained = violation[0] < violation[1] or (violation[0] == TOLERANCE and merit[0] > merit[1] + TOLERANCE)
    return bool(problem.stable(judged.difference)[0] and gained)


def _step(problem: Problem, start: Floats, goal: Goal | None, reach: float) -> Floats:
    """The variables are the free settings' changes and, for the most robust controller, its distance from -1."""
    moves = np.eye(4)[problem.free]
    count = len(moves)
    probes = np.vstack([np.zeros(4), DIFFERENCE * moves])
    bounds = np.tile([-reach, reach], (4, 1))
    bounds[3] = np.log(FILTER_RATIOS) - start[3]
    at_start = problem.judge(start[None])
    # The distance is subtracted from the constraints that follow the slack.
    by_distance = np.append(np.zeros(at_start.slack.size), np.ones(at_start.worst.size))[:, None]
    cost = -goal.merit(problem, moves) if goal else np.append(np.zeros(count), -1.0)

    def constraints(settings: Floats) -> Floats:
        return _constraints(problem, settings, problem.judge(settings), goal)

    def values(x: Floats) -> Floats:
        found = constraints((start + x[:count] @ moves)[None])[0]
        return np.asarray(found if goal else found - by_distance @ x[count:])

    def slopes(x: Floats) -> Floats:
        found = constraints(start + x[:count] @ moves + probes)
        jacobian = (found[1:] - found[0]).T / DIFFERENCE
        return np.asarray(jacobian if goal else np.hstack([jacobian, -by_distance]))

    solution = minimize(
        lambda x: (cost @ x, cost),
        np.zeros(count) if goal else np.append(np.zeros(count), at_start.worst.min()),
        jac=True,
        method="SLSQP",
        bounds=[*bounds[problem.free], *([] if goal else [(None, 1.0)])],
        constraints={"type": "ineq", "fun": values, "jac": slopes},
        options={"maxiter": 30, "ftol": TOLERANCE / 2},
    )
    return np.asarray(start + solution.x[:count] @ moves)
