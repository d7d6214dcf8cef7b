"""What the test was too short, too slow or too vague to show about one path."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kanident.data.experiment import Input
from kanident.estimation.findings import Finding, finding
from kanident.estimation.inputs import FEW_MOVES, ScaledInput
from kanident.estimation.scaling import ScaledExperiment
from kanident.schema.arrays import Indices
from kanident.schema.options import Options
from kanident.schema.result import Estimate, Model
from kanident.structures.linear.evidence import Evidence
from kanident.systems.plant import Plant

# the share of the final value that is still to come when the record ends
UNSETTLED = 0.1
FAR_FROM_SETTLED = 0.3
CLEAN = 1e-4  # of the output's range: with residuals this small, even a far extrapolation holds
LOOSE_GAIN = 0.15  # half the interval, over the value
FEWEST_RISE_ROWS = 3
FEWEST_CYCLE_ROWS = 5
GROWTH = 1.25  # from each quarter of the response to the next
RINGING_OVERSHOOT = 20.0  # per cent: from here on, the cycles show the lags better than the rise does
# a gap, and the share of the response that it may hide
GAP_ROWS = 10
UNSEEN = 0.25
UNLIKE = 0.2  # the distance between two step responses, over the size of one
PURE = 0.995  # of an input's power, at one frequency
JITTER = 0.02  # an input's range, over its level
NEARLY_ZERO = 0.05  # of the output's range


@dataclass(frozen=True)
class PathChecks:
    options: Options
    series: ScaledExperiment
    evidence: Evidence
    rows: Indices  # a sample of those in use
    source: Input | None  # none for a free response
    drive: ScaledInput
    plant: Plant
    model: Model
    rivals: list[tuple[str, Plant]]  # the structures that fit about as well

    def findings(self) -> Iterator[Finding]:
        if not any(self.plant.numerator):
            yield from self._idleness()
            return
        yield from self._stability()
        if gain := self.model.parameters.get("gain"):
            yield from self._gain(gain)
            yield from self._ambiguity()
        yield from self._sampling()
        if self.source and self.source.assumed_time:
            yield from self._timing(self.source)

    @property
    def _arrival(self) -> float:
        return self.drive.first_move + self.plant.delay / self.series.span

    def _stability(self) -> Iterator[Finding]:
        series = self.series
        poles = self.plant.poles
        even = np.interp(
            np.linspace(min(self._arrival, 0.9), 1, 1600), series.time[self.rows], series.values[self.rows]
        )
        quarters = np.ptp(even.reshape(4, -1, 4).mean(2), axis=1)
        grows = quarters[3] > 0.3 and (quarters[2:] > GROWTH * quarters[1:3]).all()
        # After several moves, growth may be the input's doing. Then the model must also fail to explain it.
        undecayed = len(poles) and -poles.real.max() * series.span < 1
        if grows and (series.single_step or (undecayed and self.evidence.noise.kind == "structured")):
            yield finding("poor", "unstable")

    def _gain(self, gain: Estimate) -> Iterator[Finding]:
        plant = self.plant
        noise = self.evidence.noise
        age = max(1 - self._arrival, 0) * self.series.span
        largest = float(np.abs(plant.step(plant.delay + np.linspace(0, age, 50))).max())
        # A response that returns to its start has a gain near 0, which is judged against the response's size.
        size = (abs(gain.value) if plant.integrating else max(abs(gain.value), 0.2 * largest)) or 1.0
        loose = gain.ci95 is None or gain.ci95[1] - gain.value > LOOSE_GAIN * size
        # Ringing of which a whole cycle was seen shows its own centre.
        slow = [mode for mode in plant.modes if mode.pole and mode.pole.imag * age < 2 * np.pi]
        to_come = abs(sum(mode.amplitude * age**mode.power * np.exp(mode.pole * age) for mode in slow)) / size
        if self.options.gain is not None:
            if not plant.integrating and to_come > UNSETTLED and len(plant.zeros):
                yield finding("doubtful", "gain_contradicted")
        elif not plant.integrating and to_come > UNSETTLED:
            unsafe = loose or noise.kind == "structured" or to_come > FAR_FROM_SETTLED
            yield finding("doubtful" if unsafe and noise.rms > CLEAN else "good", "not_settled", share=min(to_come, 1))
        elif loose:
            yield finding("doubtful", "uncertain_gain")
        if plant.integrating and self.options.integrator is None:
            yield finding("doubtful", "drift") if size * age < largest / 2 else finding("good", "integrating")

    def _ambiguity(self) -> Iterator[Finding]:
        """A test that lacks low or high frequencies is fitted by unlike models."""
        if self.series.joined_midway and self._is_one_sine():
            yield finding("doubtful", "one_frequency")
            return
        if self.series.single_step or not self.rivals:
            return
        hold = np.diff(self.drive.simple.times, append=1).max() * self.series.span
        slowest = min(max((1 / abs(pole) for pole in self.plant.poles if pole), default=0), self.series.span)
        time = np.linspace(0, self.plant.delay + max(hold, 5 * slowest), 60)
        own = self.plant.step(time)
        for structure, rival in self.rivals:
            if np.linalg.norm(rival.step(time) - own) > UNLIKE * np.linalg.norm(own):
                yield finding("doubtful", "ambiguous", structure=structure)
                return

    def _is_one_sine(self) -> bool:
        moves = self.drive.simple
        levels = np.interp(np.linspace(0, 1, 4096), moves.times, np.cumsum(moves.sizes))
        power = np.abs(np.fft.rfft((levels - levels.mean()) * np.hanning(len(levels)))) ** 2
        peak = int(np.argmax(power))
        return bool(len(moves.times) > FEW_MOVES and peak > 2 and power[peak - 2 : peak + 3].sum() > PURE * power.sum())

    def _idleness(self) -> Iterator[Finding]:
        if (
            self.source
            and len(self.source.levels) > FEW_MOVES
            and np.ptp(self.source.levels) < JITTER * abs(self.source.initial)
        ):
            yield finding("doubtful", "idle_input")

    def _sampling(self) -> Iterator[Finding]:
        plant = self.plant
        metrics = self.model.step_metrics
        time = self.series.time
        first = min(int(np.searchsorted(time, self._arrival)), len(time) - 2)
        interval = float(np.median(np.diff(time[first : first + 10]))) * self.series.span
        # A lead or a jump rises at once however slow the lags are.
        leads = len(plant.zeros) > 0 and len(plant.numerator) >= len(plant.denominator) - 1
        too_quick = (
            metrics
            and not leads
            and metrics.overshoot_percent < RINGING_OVERSHOOT
            and metrics.rise_time < FEWEST_RISE_ROWS * interval
        )
        if too_quick or (plant.poles.imag * interval * FEWEST_CYCLE_ROWS > 2 * np.pi).any():
            yield finding("doubtful", "slow_sampling", interval=interval)
        elif self.source and self.series.single_step and self._unseen_share() > UNSEEN:
            yield finding("doubtful", "rise_unseen")

    def _unseen_share(self) -> float:
        """The share of the response that passes in the longest gap, or before the first row."""
        time = np.append(min(self.drive.first_move, 0), self.series.time[self.evidence.used])
        gaps = np.diff(time)
        k = int(np.argmax(gaps * (time[1:] > self._arrival)))
        if gaps[k] < GAP_ROWS * self.series.interval:
            return 0.0
        seconds = (
            np.append(np.linspace(time[k], time[k + 1], 20), np.linspace(0, 1, 50)) - self.drive.first_move
        ) * self.series.span
        response = self.plant.step(seconds)
        return float(np.ptp(response[:20]) / (np.ptp(response) or 1.0))

    def _timing(self, source: Input) -> Iterator[Finding]:
        plant = self.plant
        series = self.series
        if plant.delay and self.options.delay is None:
            yield finding("good", "step_time_assumed", delay=plant.delay)
        if not plant.integrating and self.options.step_size is None:
            change = plant.gain * float(source.moves[0])
            final = series.level + series.height * self.evidence.anchor.offset + change
            if min(abs(change), abs(final)) < NEARLY_ZERO * series.height:
                yield finding("doubtful", "free_response")
