"""What is known before the search: what the user said, and what this test cannot show."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kanident.data.experiment import Experiment
from kanident.estimation.inputs import FEW_MOVES, ScaledInput
from kanident.estimation.sampling import Sampling
from kanident.estimation.scaling import ScaledExperiment
from kanident.schema.errors import OptionError
from kanident.schema.options import Options
from kanident.structures.linear.paths import ABSENT, Path, resized
from kanident.systems.plant import Plant

SAME_PERIOD = 1.2  # the ratio within which runs were sampled alike
LONGEST_LOOP_DELAY = 3.0  # in the loop's response times, which include it


@dataclass(frozen=True, eq=False)
class Constraints:
    scaled: ScaledExperiment
    options: Options
    to_onset: tuple[str, ...]  # for each input
    step_response: bool = False  # whether it is a path's step response that is fitted, which has no level

    def __post_init__(self) -> None:
        longest = min((1 - signal.first_move) * self.scaled.span for signal in self.scaled.inputs)
        if (self.options.delay or 0) >= longest > 0:
            raise OptionError(
                f"The record ends {longest:.6g} s after the input moves, so delay must be less than that."
            )

    @classmethod
    def of(cls, experiment: Experiment, scaled: ScaledExperiment, options: Options) -> Self:
        joined = bool(scaled.runs or scaled.loop)
        to_onset = tuple("never" if joined else source.to_onset for source in experiment.inputs)
        return cls(scaled, options, to_onset or ("never",))

    @property
    def observed(self) -> bool:
        """Whether the output is predicted from its own past, as it must be under feedback."""
        return self.scaled.loop is not None and not self.step_response

    @property
    def controlled(self) -> int:
        """The input that the controller moves."""
        return self.scaled.loop.input if self.scaled.loop and not self.step_response else 0

    @cached_property
    def sampling(self) -> Sampling:
        time = self.scaled.time[~self.scaled.suspects]
        return Sampling(time, np.ones(len(time)), self.scaled.cuts)

    @property
    def inputs(self) -> tuple[ScaledInput, ...]:
        return self.scaled.inputs

    def of_path(self, j: int) -> Constraints:
        return self._of_paths[j]

    @cached_property
    def _of_paths(self) -> list[Constraints]:
        return [self._of_path(j) for j in range(len(self.inputs))]

    def _of_path(self, j: int) -> Constraints:
        return Constraints(
            replace(self.scaled, inputs=self.inputs[j : j + 1]),
            self.options,
            self.to_onset[j:][:1],
            True,
        )

    def without_orders(self) -> Constraints | None:
        """Without what the user said of the poles, the zeros and the dead time. None if that is nothing. Where the
        step moves to the onset, the dead time only says how to name the wait, and stays."""
        names = ["poles", "zeros", *["delay"] * (set(self.to_onset) == {"never"})]
        if all(getattr(self.options, name) is None for name in names):
            return None
        return replace(self, options=self.options.model_copy(update=dict.fromkeys(names)))

    def holds(self, j: int, path: Path) -> bool:
        """Whether the path agrees with what is known."""
        return self.conform(j, path).orders == path.orders and self._given_delay(j, path) == self.options.delay

    def _given_delay(self, j: int, path: Path) -> float | None:
        """The user's dead time, if the path has it."""
        given = self.options.delay
        return given if given is not None and math.isclose(given, self.dead_time(j, path) * self.scaled.span) else None

    def dead_time(self, j: int, path: Path) -> float:
        """The part of the path's delay that is not a wait for the step."""
        if self.to_onset[j] != "never" and self.options.delay is not None:
            return self.options.delay / self.scaled.span
        if path.delay is None or self.to_onset[j] == "always":
            return 0.0
        return max(path.delay - self.inputs[j].wait, 0.0)

    def in_units(self, j: int, path: Path) -> Plant:
        if not path.exists:
            return Plant((0.0,), (1.0,))
        span = self.scaled.span
        unit = self.scaled.height / self.inputs[j].scale / span**path.integrators
        numerator = tuple(c * unit * span**k for k, c in enumerate(path.numerator))
        denominator = tuple(c * span ** (k - path.integrators) for k, c in enumerate(path.denominator[::-1]))
        return Plant(numerator[::-1], denominator[::-1], self._given_delay(j, path) or self.dead_time(j, path) * span)

    @property
    def may_be_smooth(self) -> bool:
        """A logged input may have moved on the way to the row that shows it. A step that the user states is exact."""
        stated = self.options.steps or self.options.step_time is not None or set(self.to_onset) != {"never"}
        runs = self.scaled.runs or (self.scaled,)
        periods = [run.period * run.span for run in runs]
        alike = max(periods) < SAME_PERIOD * min(periods)
        return not stated and not self.scaled.loop and alike and not all(r.single_step and not r.lead_in for r in runs)

    @property
    def shortest_delay(self) -> float:
        """A controller answers the noise in a bin's first rows. With less dead time than this, a model could read
        that noise back from the input, and pass it off as the plant's response. So it could where the moves of
        a slowly logged input were put earlier."""
        if not self.observed:
            return 0.0
        return (self.scaled.rows_per_loop_bin - 1) * self.scaled.period / 2 + self.inputs[self.controlled].scan_interval

    @cached_property
    def longest_delay(self) -> float:
        """Some rows must be left to show the response, and with many moves, most of them."""
        scaled = self.scaled
        left = 1 - min(float(signal.simple.times[0]) for signal in scaled.inputs)
        longest = left / 2 if scaled.joined_midway else left - 2 * scaled.interval
        if scaled.loop:
            longest = min(longest, LONGEST_LOOP_DELAY * scaled.response_time)
        return max(longest, *(signal.wait + (self.options.delay or 0) / scaled.span for signal in scaled.inputs))

    @cached_property
    def transients(self) -> tuple[bool, ...]:
        """Whether to estimate the initial state: the first is tried first."""
        if self.scaled.loop:
            return (False,)
        if not self.scaled.runs:
            return self._transients(self.scaled)
        choices = [self._transients(run) for run in self.scaled.runs]
        if (True,) in choices or all(choice == (False,) for choice in choices):
            return max(choices)
        return (True, False) if (True, False) in choices else (False, True)

    @cached_property
    def unsettled(self) -> list[bool]:
        """For each run, whether it is one whose initial state is estimated, if any is."""
        choices = [self._transients(run) for run in self.scaled.runs] or [(True,)]
        likely = [choice[0] for choice in choices]
        return likely if any(likely) else [True in choice for choice in choices]

    def _transients(self, scaled: ScaledExperiment) -> tuple[bool, ...]:
        if (
            self.options.initial_state == "rest"
            or self.scaled.free_response
            or (scaled.one_large_move and not scaled.lead_in)
        ):
            return (False,)
        if self.options.initial_state == "estimate":
            return (True,)
        if self.options.initial_input is not None and not scaled.lead_in:  # the test begins with the first row
            return (False,)
        if scaled.one_large_move:
            return (True, False) if scaled.moves_before_input else (False,)
        return (True, False) if scaled.moves_before_input or scaled.lead_in < 3 else (False, True)

    def shows_level(self, path: Path) -> bool:
        """Without rows before it, a jump cannot be told from the level that it starts at."""
        unseen = path.jumps and not path.delay and self.scaled.single_step and not self.scaled.lead_in
        return not (unseen or self.step_response)

    def fixed_delay(self, j: int, path: Path) -> float | None:
        """The wait after input j's moves, or None where it is to be fitted."""
        if path.delay is None:
            return self.scaled.inputs[j].wait
        if self.options.delay and self.to_onset[j] == "never":
            return self.options.delay / self.scaled.span
        return self._jump_delays[j] if path.jumps else None

    @cached_property
    def _jump_delays(self) -> list[float]:
        """The error is a staircase in the delay of a jump, which no gradient descends. So such a delay is read off:
        the lag at which the output jumps most after the largest moves, rounded up to a row."""
        time = self.scaled.time
        delays = []
        jumps = np.append(np.diff(self.scaled.values, prepend=0), np.zeros(len(time)))
        jumps[: len(time)] *= ~(self.scaled.suspects | np.roll(self.scaled.suspects, 1))
        for signal in self.scaled.inputs:
            moves = signal.simple
            largest = np.argsort(
                -np.abs(moves.sizes) * (moves.times < max(0.7, moves.times[0] + 1e-12)), kind="stable"
            )[:FEW_MOVES]
            rows = np.minimum(np.searchsorted(time, moves.times[largest]), len(time) - 1)
            total = sum(
                size * jumps[row : row + len(time)] for size, row in zip(moves.sizes[largest], rows, strict=True)
            )
            row = min(rows[0] + int(np.argmax(np.abs(total))), len(time) - 1)
            delays.append(max(float(time[row] - moves.times[largest[0]]) - 1e-7 * self.scaled.interval, 0.0))
        return delays

    def fixed_gain(self, j: int, path: Path) -> float | None:
        if self.options.gain is None:
            return None
        scaled = self.scaled
        return self.options.gain * scaled.inputs[j].scale / scaled.height * scaled.span**path.integrators

    def conform(self, j: int, path: Path) -> Path:
        """The nearest path that agrees with what is known."""
        key = j, path.time_constants, path.zeros, path.integrators, path.delay
        if key not in self._conformed:  # each neighbour of a candidate repeats all its paths but one
            self._conformed[key] = self._conform(j, path)
        return self._conformed[key]

    @cached_property
    def _conformed(self) -> dict[object, Path]:
        return {}

    def _conform(self, j: int, path: Path) -> Path:
        o = self.options
        free = self.scaled.free_response
        said = (o.poles, o.zeros, o.integrator or None, o.delay or None, o.gain)
        if path.zeros < 0 and not free and (len(self.to_onset) > 1 or all(value is None for value in said)):
            return ABSENT
        loop = self.scaled.loop
        if loop and not loop.pieces:
            return ABSENT
        integrator = 0 if free or o.integrator is False else max(path.integrators, 1 if o.integrator else 0)
        if self.observed and j != self.controlled:  # the observer follows only the loop's own runaway
            path = replace(path, time_constants=tuple(complex(abs(t.real), t.imag) for t in path.time_constants))
        wanted = (
            o.poles if o.poles is not None else max(len(path.time_constants), (o.zeros or 0) - integrator, int(free))
        )
        taus = resized(path.time_constants, wanted, self.scaled.interval)
        delay = path.delay
        if o.delay == 0 and self.to_onset[j] == "never":
            delay = None
        elif o.delay and delay is None:
            delay = self.scaled.inputs[j].wait + o.delay / self.scaled.span
        elif self.shortest_delay and j == self.controlled:
            delay = max(delay or 0.0, self.shortest_delay)
        zeros = min(max(path.zeros, 0) if o.zeros is None else o.zeros, len(taus) + integrator)
        if loop and o.zeros is None:  # what answers at once is the controller's inverse
            taus = taus or resized((), not integrator, self.scaled.interval)
            zeros = min(zeros, len(taus) + integrator - 1)
        if free:  # any initial state; after a wait, one that starts without a jump
            zeros = len(taus) - (delay is not None)
        return Path(taus, zeros, integrator, delay)
