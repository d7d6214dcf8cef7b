"""What all the rows say about one fitted candidate, and the binned objective that it anchors.

A bin's mean is not the model's value at its centre. So the objective compares a candidate with the anchor at
the centres, and adds the anchor's own mean residual. The error of binning then touches only their difference.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from kanident.estimation import outliers
from kanident.estimation.bins import Bins, gather
from kanident.estimation.inputs import Moves
from kanident.estimation.noise import Noise, characterise, whiten
from kanident.estimation.scaling import ScaledExperiment
from kanident.schema.arrays import Floats, Indices, Mask
from kanident.structures.linear.candidates import Candidate
from kanident.structures.linear.packing import Objective

SETTLED = 0.1  # a gain of this many noise variances changes no choice
LONGEST_UNKNOWN = 0.25  # of the record
LIGHT_DAMPING = 0.05
SPECTRUM_POINTS = 2**15


@dataclass(frozen=True)
class Evidence:
    anchor: Candidate
    inputs: list[Moves]  # as logged, if a measured input's small moves reach the plant, or else simplified
    simulated: Floats
    residual: Floats
    outliers: Mask
    used: Mask
    noise: Noise
    spread: float  # the standard deviation of the output in the rows in use

    def residual_of(self, other: Candidate, series: ScaledExperiment, rows: Indices) -> Floats:
        """What another candidate leaves at these rows, with the same inputs and the same hum taken out."""
        return self.residual[rows] + self.simulated[rows] - other.simulate(series, series.time[rows], self.inputs)

    def ringing(self, series: ScaledExperiment) -> tuple[complex, complex]:
        """The lags of a lightly damped mode at the frequency where the residuals stand furthest above their noise."""
        even = np.linspace(0, 1, count := min(len(series.time), SPECTRUM_POINTS))
        total = np.interp(even, series.time, np.cumsum(self.residual * self.used))
        power = uniform_filter1d(np.abs(np.fft.rfft(np.diff(total), 2 * count)) ** 2, 5)
        frequency = np.pi * (1 + np.argmax(((power - 2 * np.median(power)) * np.arange(len(power)) ** 0.5)[1:]))
        lag = -1 / complex(-LIGHT_DAMPING * frequency, frequency)
        return lag, lag.conjugate()

    def objective(
        self, series: ScaledExperiment, edges: Floats, used: Mask, correlation: float, precision: float = SETTLED
    ) -> Objective:
        """Least squares on the bin means of the whitened residual, which are independent."""
        bins = gather(series, used, edges)
        root = np.sqrt(bins.counts)
        # The mean of y[k] - colour y[k-1] over a bin is (1 - colour) y + colour dy/dk.
        previous = root * correlation * np.append(0, 2 / (bins.counts[1:] + bins.counts[:-1]))
        own = root * (1 - correlation) + previous
        own[0] += ((1 - correlation**2) ** 0.5 - (1 - correlation)) / root[0]
        moves = _seen(series, bins)
        anchor = self.anchor.simulate(series, bins.time, moves)
        target = (
            own * anchor
            - previous * np.roll(anchor, 1)
            + root * bins.mean(whiten(self.residual[bins.rows], correlation))
        )
        return _objective(moves, bins, target, own, previous, self.noise.variance, precision)


def first_objective(series: ScaledExperiment, bins: Bins) -> Objective:
    root = np.sqrt(bins.counts)
    means = bins.mean(series.values[bins.rows])
    # With no anchor yet, the means themselves say how far each lies from the curve at its centre: y'' var(t) / 2.
    gaps = np.diff(bins.time)
    scatter = bins.mean(series.time[bins.rows] ** 2) - bins.time**2
    means[1:-1] -= np.diff(np.diff(means) / gaps) / (gaps[1:] + gaps[:-1]) * (scatter * (bins.counts > 1))[1:-1]
    target = root * means
    return _objective(_seen(series, bins), bins, target, root, np.zeros_like(root), series.noise**2, SETTLED)


def _seen(series: ScaledExperiment, bins: Bins) -> tuple[Moves, ...]:
    return tuple(drive.simple.seen_at(bins.time) for drive in series.drives)


def _objective(
    moves: tuple[Moves, ...],
    bins: Bins,
    target: Floats,
    own: Floats,
    previous: Floats,
    variance: float,
    precision: float,
) -> Objective:
    return Objective(bins.time, bins.counts, target, own, previous, moves, precision * variance, len(target) * variance)


def examine(series: ScaledExperiment, candidate: Candidate) -> Evidence:
    inputs = [drive.simple for drive in series.drives]
    logged = [drive.logged for drive in series.drives]
    simulated = candidate.simulate(series, series.time, inputs)
    if any(drive.logged is not drive.simple for drive in series.drives):
        other = candidate.simulate(series, series.time, logged)
        if (series.values - other)[~series.suspects].var() < (series.values - simulated)[~series.suspects].var():
            simulated = other
            inputs = logged
    residual = series.values - simulated
    wild = outliers.confirm(series.suspects, residual, simulated, series.quantum)
    unknown = _before_the_log(series, candidate, residual)
    used = ~wild & ~unknown
    if series.tones:
        basis = series.tone_basis[:, used]
        residual = residual - np.linalg.lstsq(basis @ basis.T, basis @ residual[used])[0] @ series.tone_basis
    noise = characterise(residual[used], candidate.size + 1, series.quantum)
    return Evidence(
        candidate, inputs, simulated, residual, wild & ~unknown, used, noise, float(series.values[used].std()) or 1.0
    )


def _before_the_log(series: ScaledExperiment, candidate: Candidate, residual: Floats) -> Mask:
    """Until the delay has passed, the output answers moves from before the log began, which no model can know."""
    early: Mask = series.time < min(max(path.delay or 0 for path in candidate.paths), LONGEST_UNKNOWN)
    if (
        series.joined_midway
        and early.any()
        and (candidate.transient or residual[early].std() > 1.3 * residual[~early].std())
    ):
        return early
    return np.zeros_like(early)
