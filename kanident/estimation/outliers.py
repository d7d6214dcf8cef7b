"""Spikes and drop-outs. They are suspected from the signal alone, and judged once there is a model."""

import numpy as np
from scipy.ndimage import median_filter

from kanident.estimation.robust import spread
from kanident.schema.arrays import Floats, Mask

# Gaussian noise passes this many deviations once in 25 million rows.
WILD = 5.5
# As shares of the output's range: a sharp peak of the response itself may stand this far from its neighbours,
# and an error below the second does a fit no harm.
SHARPEST_PEAK = 0.03
HARMLESS = 0.002
# as shares of the rows
LONGEST_DROP_OUT = 0.1
MOST_SENTINELS = 0.3
LONGEST_SPIKE = 5  # rows
PINNED_SHARE = 0.02  # of the rows: fewer at a limit do not bend the model
FROZEN_RUN = 12  # times as long as a value usually lasts
FEWEST_ROWS = 30  # in a shorter record, a lone row may be all that shows the transient


def suspect(values: Floats, noise: float) -> Mask:
    if len(values) < FEWEST_ROWS:
        return np.zeros(len(values), bool)
    if (coded := _sentinels(values)).any():
        values = np.interp(np.arange(len(values)), np.flatnonzero(~coded), values[~coded])
    smooth = median_filter(values, 5, mode="mirror")
    spikes: Mask = np.abs(values - smooth) > max(WILD * noise, SHARPEST_PEAK * np.ptp(smooth))
    return spikes | _excursions(values, noise) | coded


def frozen(values: Floats, noise: float, quantum: float) -> Mask:
    """Long runs of one exact value, between the extremes, in a signal whose noise would otherwise change it."""
    mask = np.zeros(len(values), bool)
    starts = np.flatnonzero(np.diff(values, prepend=np.nan))
    lengths = np.diff(starts, append=len(values))
    if noise > 2 * quantum and len(starts) > FEWEST_ROWS:
        inside = (values[starts] > values.min()) & (values[starts] < values.max()) & (starts > 0)
        for k in np.flatnonzero(inside & (lengths > FROZEN_RUN * np.quantile(lengths, 0.9))):
            end = starts[k] + lengths[k]
            # A reading that thaws jumps to where the plant has gone meanwhile.
            mask[starts[k] + 1 : end] = (
                end == len(values)
                or abs(values[end] - values[end - 1]) > WILD * noise
                or lengths[k] > LONGEST_DROP_OUT * len(values) / 4
            )
    return mask


def pinned(values: Floats, residual: Floats, zero: float, noise: float, quantum: float) -> float | None:
    """An extreme at which rows keep one exact value, where noise or the model says that they should not."""
    begun = np.maximum.accumulate(np.abs(values)) > 0.2
    for extreme in (values.max(), values.min()):
        at = values == extreme
        # A speed or a flow may really be exactly 0 at rest.
        held = np.count_nonzero((at[1:] & at[:-1]) & (begun[1:] | (abs(extreme - zero) > 1e-9)))
        if held < max(5, PINNED_SHARE * len(values)) or at.all():
            continue
        resolution = quantum
        liveliness = min(noise, float(residual.std()))
        if (at & begun).any():
            # Values rounded to a few figures have a coarser step near the extreme, and the next one recurs.
            gaps = np.abs(values[~at] - extreme)
            resolution = max(resolution, gaps.min() * (np.count_nonzero(gaps == gaps.min()) > 1))
            liveliness = float(residual[~at].std())
        if liveliness > max(0.8 * resolution, HARMLESS / 2):
            return float(extreme)
    return None


def confirm(suspects: Mask, residual: Floats, simulated: Floats, quantum: float) -> Mask:
    """A suspect that the model explains comes back. Another row goes only if it stands alone among its neighbours,
    by more than a small error of timing would explain."""
    if len(residual) < FEWEST_ROWS:
        return suspects
    limit = max(WILD * spread(residual), 2.5 * quantum, HARMLESS)
    far: Mask = np.abs(residual) > limit
    if (far & ~suspects).any():
        alone = np.abs(residual - median_filter(residual, 7, mode="mirror"))
        far &= suspects | (alone > limit + 2 * np.abs(np.gradient(simulated)))
    return far


def _excursions(values: Floats, noise: float) -> Mask:
    """Runs where a noisy signal jumps away and back: for a few rows, or for longer at one exact value."""
    jumps = np.diff(values)
    mask = np.zeros(len(values), bool)
    if np.count_nonzero(jumps) < len(values) // 4:
        return mask
    sudden = np.flatnonzero(np.abs(jumps) > max(2 * WILD * noise, SHARPEST_PEAK * np.ptp(values)))
    leave = sudden[:-1]
    back = sudden[1:]
    brief = (jumps[leave] * jumps[back] < 0) & (back - leave > 1) & (back - leave < LONGEST_DROP_OUT * len(values))
    for first, last in zip(leave[brief] + 1, back[brief], strict=True):
        undone = abs(jumps[first - 1] + jumps[last]) < abs(jumps[last]) / 4
        burst = last - first < LONGEST_SPIKE and undone and len(sudden) < len(values) // 20
        mask[first : last + 1] = burst or not jumps[first:last].any()
    return mask


def _sentinels(values: Floats) -> Mask:
    """A logger's code for no reading, such as 0 or -127: one exact value, far from all others. A run of it at the
    start is the plant at rest."""
    mask = np.zeros(len(values), bool)
    for extreme in (values.min(), values.max()):
        coded = values == extreme
        if 1 < np.count_nonzero(coded) < MOST_SENTINELS * len(values) and not coded[:3].all():
            rest = values[~coded]
            mask |= coded & (np.abs(rest - extreme).min() > 2 * np.ptp(rest) > 0)
    return mask
