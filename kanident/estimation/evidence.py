"""What all the rows say about one fit: which of them to use, and the bin means that it anchors."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from kanident.estimation import outliers
from kanident.estimation.bins import Bins
from kanident.estimation.disturbance import Disturbance
from kanident.estimation.fitting import Fitted
from kanident.estimation.inputs import Moves
from kanident.estimation.noise import EXACT, REJECT, whiteness
from kanident.estimation.observations import Observations, observe, unanchored
from kanident.estimation.scaling import ScaledExperiment
from kanident.estimation.structure import Structure
from kanident.schema.arrays import Floats, Indices, Mask

# So many points resolve any ringing that a few thousand bins can fit.
SPECTRUM_POINTS = 2**15
# A line this many times the median power around it is no accident of noise.
PROMINENT = 12.0
# So many rows fix a share of the variance to a few per cent.
SAMPLED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Evidence[S: Structure]:
    scaled: ScaledExperiment
    anchor: S
    inputs: tuple[Moves, ...]  # as logged, if a measured input's small moves reach the plant, or else simplified
    levels: Floats  # for each run, what is added to the anchor's own, which a drift or a walk leaves undefined
    simulated: Floats
    residual: Floats
    outliers: Mask
    used: Mask

    @cached_property
    def rms(self) -> float:
        residual = self.residual[self.used]
        return float(np.sqrt(residual @ residual / len(residual)))

    @cached_property
    def spread(self) -> float:
        """The standard deviation of the output in the rows in use."""
        return float(self.scaled.values[self.used].std()) or 1.0

    @cached_property
    def whiteness(self) -> float:
        """A p-value."""
        return 1.0 if self.rms < EXACT else whiteness(self.residual[self.used])

    @property
    def white(self) -> bool:
        return self.whiteness > REJECT

    @cached_property
    def sampled(self) -> Indices:
        """Some of the rows in use."""
        return np.flatnonzero(self.used)[:: len(self.used) // SAMPLED_ROWS + 1]

    def lasting_error(self, disturbance: Disturbance) -> float:
        """The spread of what is left that is neither white noise, nor a run's level, nor a drift where there is one."""
        if self.white:
            return 0.0
        degree = int(disturbance.kind == "drift")
        rows = self.sampled[:-1]
        time = self.scaled.time[rows]
        line = np.zeros(len(rows))
        for own, _ in self.inputs[0].runs(time):
            if own.stop > own.start + degree:
                line[own] = np.polyval(np.polyfit(time[own], self.residual[rows[own]], degree), time[own])
        following = np.where(self.used[rows + 1], self.residual[rows + 1] - line, 0)
        return math.sqrt(max(float(np.mean((self.residual[rows] - line) * following)), 0.0))

    def level_at(self, time: Floats) -> Floats:
        return self.levels[np.searchsorted(self.scaled.cuts, time)]

    def residual_of(self, other: Structure, rows: Indices) -> Floats:
        """What another model leaves at these rows, with the same inputs, hum and mean levels."""
        change = self.simulated[rows] - other.simulate(self.scaled.time[rows], self.inputs)
        runs = np.searchsorted(self.scaled.cuts, self.scaled.time[rows])
        residual: Floats = self.residual[rows] + change - (np.bincount(runs, change) / np.bincount(runs).clip(1))[runs]
        return residual

    def observe(self, bins: Bins) -> Observations:
        if self.scaled.loop:
            return unanchored(self.scaled, bins)
        inputs = tuple(moves.seen_at(bins.time) for moves in self.inputs)
        response = self.anchor.simulate(bins.time, inputs) + self.level_at(bins.time)
        return observe(self.scaled, bins, inputs, response + bins.mean(self.residual[bins.rows]), response)

    @cached_property
    def ringing(self) -> list[float]:
        """The frequencies at which a mode may be missing: where the residual's spectrum stands highest, and where
        it stands furthest above its surroundings."""
        count = min(len(self.residual), SPECTRUM_POINTS)
        total = np.interp(np.linspace(0, 1, count), self.scaled.time, np.cumsum(self.residual * self.used))
        power = uniform_filter1d(np.abs(np.fft.rfft(np.diff(total), 2 * count)) ** 2, 5)[1:]
        lines = np.arange(1, len(power) + 1)
        found = [np.argmax((power - 2 * np.median(power)) * lines**0.5)]
        coarse = np.unique(np.geomspace(1, len(power), 120).astype(int)) - 1
        around = median_filter(np.add.reduceat(power, coarse) / np.diff(coarse, append=len(power)), 15, mode="nearest")
        prominence = power / (np.interp(lines, coarse + 1, around) + 1e-300)
        if prominence.max() > PROMINENT and abs(np.argmax(prominence) - found[0]) > 0.1 * found[0]:
            found.append(np.argmax(prominence))
        return [float(np.pi * lines[line]) for line in found]


def examine[S: Structure](scaled: ScaledExperiment, fitted: Fitted[S]) -> Evidence[S]:
    anchor = fitted.structure
    inputs = tuple(source.simple for source in scaled.inputs)
    simulated = anchor.simulate(scaled.time, inputs)
    if any(source.logged is not source.simple for source in scaled.inputs):
        logged = tuple(source.logged for source in scaled.inputs)
        other = anchor.simulate(scaled.time, logged)
        if (scaled.values - other)[~scaled.suspects].var() < (scaled.values - simulated)[~scaled.suspects].var():
            simulated = other
            inputs = logged
    levels = _levels(scaled, fitted)
    level = np.repeat(levels, [rows.stop - rows.start for rows in scaled.run_rows]) if scaled.runs else levels[0]
    simulated += level
    residual = scaled.values - simulated
    slow = (
        0.0
        if fitted.disturbance.white
        else np.interp(scaled.time, fitted.observations.time, median_filter(fitted.residual, 9, mode="nearest")) - level
    )
    wild = outliers.confirm(scaled.suspects, residual - slow, simulated, scaled.quantum) | scaled.frozen
    if scaled.loop:  # a wrong model's errors of prediction stand alone too, in the very rows that tell against it
        wild &= scaled.suspects
    unknown = scaled.time < anchor.unknowable()
    used = ~wild & ~unknown
    if scaled.tones:
        basis = scaled.tone_basis[:, used]
        residual = residual - np.linalg.lstsq(basis @ basis.T, basis @ residual[used])[0] @ scaled.tone_basis
    return Evidence(scaled, anchor, inputs, levels, simulated, residual, wild & ~unknown & ~scaled.frozen, used)


def _levels[S: Structure](scaled: ScaledExperiment, fitted: Fitted[S]) -> Floats:
    """For each run, where the disturbance stood when a test from rest began, or else its mean."""
    observations = fitted.observations
    levels = np.zeros(len(scaled.cuts) + 1)
    if scaled.loop:  # the observer has followed it
        return levels
    for k, runs in enumerate(zip(*(source.simple.runs(observations.time) for source in scaled.inputs), strict=True)):
        bins = runs[0][0]
        if bins.start == bins.stop:
            continue
        if fitted.disturbance.lasting and not scaled.joined_midway:
            first_move = min(
                moves.times.min(initial=1) + source.wait for (_, moves), source in zip(runs, scaled.inputs, strict=True)
            )
            levels[k] = np.interp(first_move, observations.time[bins], fitted.disturbed[bins])
        else:
            levels[k] = np.average(fitted.residual[bins], weights=observations.counts[bins])
    return levels
