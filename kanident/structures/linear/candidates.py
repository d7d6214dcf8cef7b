"""The linear structure: a path from each input, a level, and perhaps an initial state. In the fit's units."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from kanident.estimation.bins import Layout
from kanident.estimation.inputs import STILL, Moves
from kanident.estimation.observations import Observations
from kanident.estimation.observer import MOST_POLES, Load, Observer, predicting
from kanident.estimation.structure import Parameters
from kanident.schema.arrays import Complexes, Floats, Indices
from kanident.schema.options import MAX_POLES
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.frequencies import held_by_controller
from kanident.structures.linear.packing import Packing
from kanident.structures.linear.paths import Orders, Path
from kanident.systems.plant import Plant

# Prices in the criterion. Noise alone pays that of a pole or an initial state once in 400 times.
PRICE = 9.0
# A random walk passes for some response, of some delay and speed, far more often than for a given one.
PATH_PRICE = 18.0
# Most plants have dead time, and leaving it out is the unsafe mistake.
DELAY_PRICE = 7.5
# A smooth input under feedback shows it only faintly, and a loop without any is rarer still.
LOOP_DELAY_PRICE = 2.0
# Few have a zero or are unstable, and a zero is how a model imitates a disturbance.
RARE_PRICE = 14.0
# A little less than the slow pole that would otherwise stand in for it.
SECOND_INTEGRATOR_PRICE = 5.0
# A load step has three values, and could be put at any time.
LOAD_PRICE = 32.0
# With a long enough delay, one input can take the credit for another's move. This is for one as long as the record.
REMOTE_PRICE = 100.0

# Of the gain: ringing that lasts is the plant's own only if it is larger.
RIPPLE = 0.15
# Of the record: so soon after a move, a change is most likely its doing.
SOON = 0.1
SLOW = 0.35  # of the record: the response to a step at its start would not settle
UNSHOWN = 0.5  # rows: so short a lag is nearly over by the next one
ROWS_PER_PARAMETER = 3  # with fewer, any model fits
# Of the record, the most that may be left out because it answers moves from before the log began.
LONGEST_UNKNOWN = 0.25
FIRST_LOAD = Load(3.0, 0.15)  # in radians for each response time of the loop
UNSEEN_LAG = 15.0  # response times of a loop
MOST_LOOP_ZEROS = 2  # any more would only describe the controller or the disturbance
RETIMINGS = 12  # one of so many delays lies in the basin of the right one


@dataclass(frozen=True)
class Candidate:
    paths: tuple[Path, ...]
    constraints: Constraints = field(compare=False, repr=False)
    transient: bool = False  # whether the initial state is estimated
    smooth: bool = False  # whether the inputs move in straight lines between rows, and are not held
    load: Path | None = None  # an unlogged step, as a lag and a delay after the first row
    levels: tuple[float, ...] = ()  # of each run
    # Under feedback: the load that the observer follows, and how far ahead `simulate` predicts.
    wander: Load | None = None
    horizon: float = 0.0
    state_of: Candidate | None = None  # the fuller model whose initial state a reduced one keeps

    @cached_property
    def form(self) -> tuple[tuple[Orders, ...], bool, bool, bool]:
        return tuple(path.orders for path in self.paths), self.transient, self.smooth, self.load is not None

    @cached_property
    def states(self) -> int:
        return (
            self.transient
            * sum(self.constraints.unsettled)
            * sum(len(path.time_constants) + path.integrators for path in self.paths)
        )

    @cached_property
    def plant_size(self) -> int:
        return sum(path.orders.size for path in self.paths)

    @cached_property
    def size(self) -> int:
        return self.plant_size + self.states + (self.load.orders.size if self.load else 0)

    @cached_property
    def price(self) -> float:
        total = PRICE * self.states + DELAY_PRICE * self.smooth + LOAD_PRICE * (self.load is not None)
        delay_price = LOOP_DELAY_PRICE if self.constraints.scaled.loop else DELAY_PRICE
        for path in self.paths:
            if self.constraints.scaled.free_response:  # its zeros are its initial state, and a wait is rare
                total += PRICE * path.orders.size + RARE_PRICE * bool(path.orders.unstable) + path.orders.delayed
            elif path.exists:
                total += PATH_PRICE + PRICE * path.orders.poles + delay_price * path.orders.delayed
                total += RARE_PRICE * (path.zeros + bool(path.orders.unstable))
                total += SECOND_INTEGRATOR_PRICE * (path.integrators > 1)
                shown = sum(abs(tau) > UNSHOWN * self.constraints.scaled.interval for tau in path.time_constants)
                total += RARE_PRICE * (0 < path.zeros >= shown + path.integrators)  # a jump, as far as the rows show
                # Beside a zero, an integrator or a mode too slow for the record to show is more likely a drift.
                slow = path.integrators + sum(abs(tau) > SLOW for tau in path.time_constants)
                total += RARE_PRICE * min(slow, path.zeros)
                total += REMOTE_PRICE * (path.delay or 0) ** 2 * (len(self.paths) > 1)
        return total

    @property
    def plain(self) -> bool:
        return not self.transient and not self.load and all(path.zeros <= 0 for path in self.paths)

    @property
    def plausible(self) -> bool:
        """False where a part of it has taken the place of something else that the record cannot tell from it."""
        known = self.constraints
        if known.observed and not self._works_in_loop(self.paths[known.controlled], known.of_path(known.controlled)):
            return False
        # Ringing that went on before the only move is not that move's doing, however large.
        ripple = math.inf if self.transient and self.constraints.scaled.one_large_move else RIPPLE
        return not self._load_is_response() and not any(_has_ripple(path, ripple) for path in self.paths)

    @staticmethod
    def _works_in_loop(path: Path, known: Constraints) -> bool:
        """A lag that neither the loop nor the log could show is an integrator, whose input a load has shifted."""
        unseen = max(1.0, UNSEEN_LAG * known.scaled.response_time)
        told = known.options.integrator is False or known.options.gain is not None or known.options.poles is not None
        return (told or all(abs(tau) < unseen for tau in path.time_constants)) and held_by_controller(path, known)

    def _load_is_response(self) -> bool:
        """A load that comes with the response to the first move is a part of that response."""
        if not self.load or self.load.delay is None:
            return False
        for path, plant, source in zip(self.paths, self.plants, self.constraints.inputs, strict=True):
            since = self.load.delay - source.simple.times[0]
            # With no path at all, any later step may be the response after a long dead time.
            lasting = plant.delay + sum(abs(tau) for tau in path.time_constants) / 2 if self.plant_size else math.inf
            if -2 * self.load.time_constants[0].real < since < max(lasting, SOON):
                return True
        return False

    def admitted(self) -> Self | None:
        """The nearest candidate that agrees with what is known, if there is one."""
        known = self.constraints
        paths = tuple(known.conform(j, path) for j, path in enumerate(self.paths))
        if any(len(path.time_constants) > MAX_POLES or not path.well_formed for path in paths):
            return None
        if known.observed and known.options.poles is None and any(map(_too_rich_for_loop, paths)):
            return None
        transient = self.transient if self.transient in known.transients else known.transients[0]
        dynamic = any(path.time_constants or path.integrators for path in paths)
        found = type(self)(paths, known, transient and dynamic, self.smooth and known.may_be_smooth, self.load)
        found = replace(found, wander=self.wander) if self.wander else found
        if not known.scaled.free_response and not known.shows_level(paths[0]) and known.options.zeros is None:
            return None
        roomy = found.size <= max(3, len(known.scaled.time) // ROWS_PER_PARAMETER)
        return found if roomy or known.options.poles is not None else None

    def parameters(self, observations: Observations) -> Parameters:
        space = self._simulation(observations)
        known = self.constraints
        if not known.observed:
            return space
        return predicting(space, self._poles, self._wander, observations.sampling, observations.target)

    def _simulation(self, observations: Observations) -> Parameters:
        return self._packing.bind(observations.time, self._acting(observations.inputs))

    def _poles(self, parameters: Floats) -> Complexes:
        """Of the controlled path."""
        return self._packing.poles(self.constraints.controlled, parameters[: self._packing.parameter_count])

    @property
    def _wander(self) -> Load:
        return self.wander or Load(*np.divide(FIRST_LOAD, self.constraints.scaled.response_time))

    def forced_response(
        self, parameters: Floats, coefficients: Floats, time: Floats, inputs: Sequence[Moves]
    ) -> tuple[Floats, Floats]:
        """To these held inputs alone, and its derivatives by the parameters and then the coefficients."""
        own = self._without_observer(parameters)
        at = self._packing.bind_forced(time, inputs).predict(own)
        slopes = [at.jacobian(coefficients), np.zeros((len(parameters) - len(own), len(time))), at.columns]
        return at.known + coefficients @ at.columns, np.concatenate(slopes)

    def _without_observer(self, parameters: Floats) -> Floats:
        return parameters[:-2] if self.constraints.observed else parameters

    def frequency_jacobian(self, j: int, path: Path, parameters: Floats, omega: Floats, values: Complexes) -> Complexes:
        """Of input j's frequency response, by the parameters and then the coefficients. At `parameters` it has been
        fitted as `path`, whose response is `values`."""
        own = self._without_observer(parameters)
        rows = self._packing.frequency_jacobian(j, path, own, np.multiply(1j, omega, dtype=complex), values)
        return np.insert(rows, [len(own)] * (len(parameters) - len(own)), 0, axis=0)

    def fitted(self, parameters: Floats, coefficients: Floats) -> Self:
        found, levels = self._packing.unpack(self._without_observer(parameters), coefficients)
        paths = found[: len(self.paths)]
        load = found[-1] if self.load else None
        if self.constraints.observed:
            return type(self)(paths, self.constraints, wander=Load(*np.exp(parameters[-2:])))
        return type(self)(paths, self.constraints, self.transient, self.smooth, load, tuple(levels.tolist()))

    @cached_property
    def _packing(self) -> Packing:
        return Packing(self.paths, self.constraints, self.transient, self.load)

    @property
    def owners(self) -> Indices:
        """For each parameter and then each coefficient, the input whose path it belongs to, or else -1."""
        return self._packing.owners

    def _acting(self, inputs: Sequence[Moves]) -> Sequence[Moves]:
        return [moves.interpolated(self.constraints.scaled.period) for moves in inputs] if self.smooth else inputs

    @cached_property
    def plants(self) -> list[Plant]:
        return [path.plant(source.wait) for path, source in zip(self.paths, self.constraints.inputs, strict=True)]

    def forced(self, time: Floats, inputs: Sequence[Moves]) -> Floats:
        """The response to the inputs alone."""
        total = np.zeros(len(time))
        for plant, moves in zip(self.plants, self._acting(inputs), strict=True):
            if any(plant.numerator) and moves is not STILL:
                total += moves.through(plant, time, bounded=self.constraints.observed)
        return total

    def unforced(self, time: Floats) -> Floats:
        """Each run's level, and the decay of its initial state."""
        scaled = self.constraints.scaled
        total = np.zeros(len(time))
        for k, (rows, _) in enumerate(scaled.inputs[0].logged.runs(time)):
            total[rows] = self.levels[k] if self.levels else 0.0
            for path in (self.state_of or self).paths if self.transient else ():
                if path.transients:
                    decay = Plant(path.transients[k][::-1], path.denominator)
                    total[rows] += decay.step(time[rows] - scaled.time[scaled.run_rows[k].start])
        return total

    def simulate(self, time: Floats, inputs: Sequence[Moves]) -> Floats:
        if self.constraints.observed:
            return self._predict(time, inputs)
        return self.forced(time, inputs) + self.unforced(time) + self.loaded(time)

    def _predict(self, time: Floats, inputs: Sequence[Moves]) -> Floats:
        known = self.constraints
        scaled = known.scaled
        kept = ~scaled.suspects
        forced = self.forced(scaled.time, inputs)
        observer = Observer(known.sampling, self.plants[known.controlled].poles, self._wander)
        rest = observer.forecast((scaled.values - forced)[kept], self.horizon)
        return np.interp(time, scaled.time, forced + np.interp(scaled.time, scaled.time[kept], rest))

    def loaded(self, time: Floats) -> Floats:
        return self.load.plant().step(time) if self.load else np.zeros(len(time))

    def retimed(self) -> list[Self]:
        found = []
        for j, path in enumerate(self.paths):
            if path.delay is None or self.constraints.options.delay is not None:
                continue
            lag = min(sum(tau.real for tau in path.time_constants), SOON)
            for delay in np.linspace(0, path.delay + max(lag, 0) / 2, RETIMINGS):
                paths = (*self.paths[:j], replace(path, delay=float(delay)), *self.paths[j + 1 :])
                found.append(replace(self, paths=paths))
        return found

    def resolved(self, layout: Layout) -> Layout:
        poles = [[-1 / tau for tau in path.time_constants] for path in self.paths]
        return layout.resolving(poles, [plant.delay for plant in self.plants], not self.transient)

    def unknowable(self) -> float:
        midway = self.constraints.scaled.joined_midway and self.transient
        return min(max(path.delay or 0 for path in self.paths), LONGEST_UNKNOWN) * midway


def _too_rich_for_loop(path: Path) -> bool:
    return len(path.time_constants) + path.integrators > MOST_POLES or path.zeros > MOST_LOOP_ZEROS


def _has_ripple(path: Path, share: float) -> bool:
    """Whether under this share of the response never dies away. It is the rig's ripple, or a disturbance that grows."""
    lasting = [tau for tau in path.time_constants if (1 / tau).real < (1 if tau.imag else 0)]
    if not lasting or len(lasting) == len(path.time_constants) + path.integrators or not any(path.numerator):
        return False
    plant = path.plant()
    amplitudes = [abs(mode.amplitude) for mode in plant.modes if mode.pole.real > (-1 if mode.pole.imag else 0)]
    return min(amplitudes, default=0) < share * abs(plant.gain)


def admit(proposals: Iterable[Candidate]) -> list[Candidate]:
    """Those that agree with what is known, or the nearest that do, without repeats."""
    return list(dict.fromkeys(found for proposal in proposals if (found := proposal.admitted())))
