"""What is known before the search: what the user said, and what this test cannot show."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kanident.estimation.inputs import FEW_MOVES
from kanident.estimation.scaling import ScaledExperiment
from kanident.schema.errors import OptionError
from kanident.schema.options import MAX_POLES, Options
from kanident.structures.linear.candidates import ABSENT, Candidate, Path, slowest_first

ROWS_PER_PARAMETER = 3


@dataclass(frozen=True)
class Constraints:
    series: ScaledExperiment
    options: Options
    to_onset: tuple[str, ...]  # for each input

    def __post_init__(self) -> None:
        longest = min((1 - drive.first_move) * self.series.span for drive in self.series.drives)
        if (self.options.delay or 0) >= longest > 0:
            raise OptionError(
                f"The record ends {longest:.6g} s after the input moves, so delay must be less than that."
            )

    @property
    def interval(self) -> float:
        return self.series.interval

    @cached_property
    def longest_delay(self) -> float:
        """Some rows must be left to show the response, and with many moves, most of them."""
        series = self.series
        left = 1 - min(float(drive.simple.times[0]) for drive in series.drives)
        longest = left / 2 if series.joined_midway else left - 2 * series.interval
        return max(longest, *(drive.wait + (self.options.delay or 0) / series.span for drive in series.drives))

    @property
    def transients(self) -> tuple[bool, ...]:
        """Whether to estimate the initial state: the first is tried first."""
        series = self.series
        if self.options.initial_state == "rest" or series.free_response or (series.single_step and not series.lead_in):
            return (False,)
        if self.options.initial_state == "estimate":
            return (True,)
        if series.single_step:
            return (True, False) if series.moves_before_input else (False,)
        return (True, False) if series.moves_before_input or series.lead_in < 3 else (False, True)

    def shows_offset(self, candidate: Candidate) -> bool:
        """Without rows before it, a jump cannot be told from the level that it starts at."""
        path = candidate.paths[0]
        return not (path.jumps and not path.delay and self.series.single_step and not self.series.lead_in)

    def fixed_delay(self, j: int, path: Path) -> float | None:
        """The wait after input j's moves, or None where it is to be fitted."""
        if path.delay is None:
            return self.series.drives[j].wait
        if self.options.delay and self.to_onset[j] == "never":
            return self.options.delay / self.series.span
        return self._jump_delays[j] if path.jumps else None

    @cached_property
    def _jump_delays(self) -> list[float]:
        """The error is a staircase in the delay of a jump, which no gradient descends. So such a delay is read off:
        the lag at which the output jumps most after the largest moves, rounded up to a row."""
        time = self.series.time
        delays = []
        jumps = np.append(np.diff(self.series.values, prepend=0), np.zeros(len(time)))
        jumps[: len(time)] *= ~(self.series.suspects | np.roll(self.series.suspects, 1))
        for drive in self.series.drives:
            moves = drive.simple
            largest = np.argsort(
                -np.abs(moves.sizes) * (moves.times < max(0.7, moves.times[0] + 1e-12)), kind="stable"
            )[:FEW_MOVES]
            rows = np.minimum(np.searchsorted(time, moves.times[largest]), len(time) - 1)
            total = sum(
                size * jumps[row : row + len(time)] for size, row in zip(moves.sizes[largest], rows, strict=True)
            )
            row = min(rows[0] + int(np.argmax(np.abs(total))), len(time) - 1)
            delays.append(max(float(time[row] - moves.times[largest[0]]) - 1e-7 * self.interval, 0.0))
        return delays

    def fixed_gain(self, j: int, path: Path) -> float | None:
        if self.options.gain is None:
            return None
        series = self.series
        return self.options.gain * series.drives[j].scale / series.height * series.span**path.integrator

    def conform(self, candidate: Candidate) -> Candidate | None:
        """The nearest candidate that agrees with what is known, if there is one."""
        paths = tuple(self._conform(j, path) for j, path in enumerate(candidate.paths))
        if any(len(path.lags) > MAX_POLES for path in paths):
            return None
        dynamic = any(path.lags or path.integrator for path in paths)
        transient = candidate.transient if candidate.transient in self.transients else self.transients[0]
        conformed = Candidate(paths, transient and dynamic)
        if not self.series.free_response and not self.shows_offset(conformed) and self.options.zeros is None:
            return None
        roomy = conformed.size <= max(3, len(self.series.time) // ROWS_PER_PARAMETER) or self.options.poles is not None
        return conformed if roomy else None

    def _conform(self, j: int, path: Path) -> Path:
        o = self.options
        free = self.series.free_response
        said = (o.poles, o.zeros, o.integrator or None, o.delay or None, o.gain)
        if path.zeros < 0 and not free and (len(self.to_onset) > 1 or all(value is None for value in said)):
            return ABSENT
        integrator = not free and (path.integrator if o.integrator is None else o.integrator)
        wanted = o.poles if o.poles is not None else max(len(path.lags), (o.zeros or 0) - integrator, free)
        lags = resized(path.lags, wanted, self.interval)
        delay = path.delay
        if o.delay == 0 and self.to_onset[j] == "never":
            delay = None
        elif o.delay and delay is None:
            delay = self.series.drives[j].wait + o.delay / self.series.span
        zeros = min(max(path.zeros, 0) if o.zeros is None else o.zeros, len(lags) + integrator)
        if free:  # any initial state; after a wait, one that starts without a jump
            zeros = len(lags) - (delay is not None)
        return replace(path, lags=lags, zeros=zeros, integrator=integrator, delay=delay)


def resized(lags: tuple[complex, ...], count: int, interval: float) -> tuple[complex, ...]:
    """The slowest `count` lags, with ever faster ones added if there are too few."""
    kept = list(lags[:count])
    if kept and kept[-1].imag > 0:  # half of a pair
        kept[-1] = abs(kept[-1])
    while len(kept) < count:
        kept.append(abs(kept[-1]) / 3 if kept else 3 * interval)
    return slowest_first(kept)
