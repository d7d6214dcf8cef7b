"""Runs of rows that stand for them in a fit, narrow where the signal bends, so that length costs nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kanident.estimation.inputs import FEW_MOVES
from kanident.estimation.robust import spread
from kanident.estimation.scaling import ScaledExperiment
from kanident.schema.arrays import Floats, Indices, Mask

# A bin over which the signal's second difference is this share of its range: 14 bins for a full-size cycle.
BEND = 0.1
SIGNIFICANT = 4.0  # deviations
# However small a bend, a bin is not much wider than the blocks that show it, or faint ringing would be aliased.
FAINTEST_BEND = 0.002
WIDEST = 1.5
BINS_PER_RADIAN = 1.0
RINGING_LAGS = 5.0
FEWEST_BINS = 128
SPARE_BINS = 32  # for each run, beyond what its bends need
MARKED_MOVES = 12
# The search fits hundreds of candidates, and the last fit only a few.
MOST_SEARCH_BINS = 2048
MOST_BINS = 2**17
WINDOWS = 4
# A bin spans no more than this change of a lively input, as a share of its range.
INPUT_CHANGE = 0.1
# An input that never rests gets at least so many, since its smallest changes may be what excites a resonance.
RESTLESS_BINS = 800
SPREAD_SHARE = 0.6  # of the bins that the bends leave over, those spread over the record and just after the first move


def bend_density(values: Floats, noise: float) -> Floats:
    """The bins needed for each row, from significant second differences of block means at every scale."""
    low = np.minimum(values[:-2], values[2:])
    high = np.maximum(values[:-2], values[2:])
    levels: list[Floats] = []
    means = np.concatenate([values[:1], values[1:-1].clip(low, high), values[-1:]])  # a lone row is no bend
    usual = np.inf
    while len(means) >= 4:
        size = 2 ** len(levels)
        bends = np.abs(means[2:] - 2 * means[1:-1] + means[:-2])
        # With each doubling of the blocks, the bends of a smooth signal grow fourfold, and those of drift by √2.
        usual = max(noise * (6 / size) ** 0.5, min(spread(bends), 1.7 * usual, BEND / SIGNIFICANT))
        limit = max(SIGNIFICANT * usual, FAINTEST_BEND)
        needed = np.maximum(np.sqrt(bends / BEND), 1 / WIDEST) * (bends > limit) / size
        levels.append(np.concatenate([needed[:1], needed, needed[-1:], needed[-1:]]))
        means = (means[: len(means) - 1 : 2] + means[1::2]) / 2
    density = np.zeros(4)
    for needed in reversed(levels):
        density = np.maximum(needed, density.repeat(2)[: len(needed)])
    return np.minimum(density[: len(values)], 1.0)


@dataclass(frozen=True)
class Bins:
    rows: Indices  # the rows in use
    starts: Indices  # each bin's first, as a place in `rows`
    counts: Floats
    time: Floats

    def mean(self, values: Floats) -> Floats:
        """Of one value for each row in use."""
        return np.add.reduceat(values, self.starts) / self.counts


@dataclass(frozen=True)
class Layout:
    """Where bins are needed."""

    scaled: ScaledExperiment
    time: Floats
    bends: Floats  # bins needed up to each row's start, and in all
    spare: Floats  # likewise, the share of the spare bins
    breaks: Indices  # rows that must begin a bin

    @property
    def needed(self) -> int:
        """It comes in few values, so that a small change of the model leaves it alone."""
        wanted = max(
            min(1.15 * self.bends[-1] + SPARE_BINS * (len(self.scaled.cuts) + 1), len(self.time)) / FEWEST_BINS, 1
        )
        return int(FEWEST_BINS * 2 ** np.ceil(np.log2(wanted)))

    @property
    def partial(self) -> bool:
        """Whether the search sees less than the record shows."""
        return min(self.needed, len(self.time)) > MOST_SEARCH_BINS

    def resolving(self, poles: Sequence[Sequence[complex]], delays: Sequence[float], at_rest: bool) -> Layout:
        """With enough bins for each oscillation, for as long as it rings. Each input has its poles and its delay."""
        breaks = _breaks(self.scaled, self.time, delays)
        if not any(pole.imag for path in poles for pole in path):
            return replace(self, breaks=breaks)
        density = np.diff(self.bends)
        for path, delay, signal in zip(poles, delays, self.scaled.inputs, strict=True):
            for pole in (pole for pole in path if pole.imag > 0):
                begin = signal.simple.times[0] if at_rest else 0.0
                end = signal.simple.times[-1] + delay + RINGING_LAGS / max(-pole.real, 1e-9)
                ringing = density[slice(*np.searchsorted(self.time, (begin, end)))]
                ringing.clip(min(BINS_PER_RADIAN * pole.imag / len(self.time), 1.0), None, out=ringing)
        room = max(MOST_SEARCH_BINS / 1.25 - self.bends[-1], self.bends[-1] / 4)
        added = np.append(0, np.cumsum(density)) - self.bends
        return replace(self, bends=self.bends + added * min(1, room / (added[-1] + 1e-9)), breaks=breaks)

    def search_bins(self, used: Mask) -> Bins:
        """If too many are needed: where the inputs keep moving, windows of them across the record, so that neither
        its fastest nor its slowest parts are lost. Otherwise wider ones."""
        if not self.partial or all(len(signal.simple.times) <= FEW_MOVES for signal in self.scaled.inputs):
            return gather(self.scaled, used, self._edges(min(self.needed, MOST_SEARCH_BINS)))
        edges = self._edges(self.needed)
        length = min(MOST_SEARCH_BINS // WINDOWS, len(edges) // WINDOWS)
        firsts = np.linspace(0, len(edges) - 1 - length, WINDOWS).astype(int)
        limits = edges[np.column_stack([firsts, firsts + length]).ravel()]
        return gather(self.scaled, used & (np.searchsorted(limits, self.scaled.time, side="right") % 2 == 1), edges)

    def whole_bins(self, used: Mask) -> Bins:
        return gather(self.scaled, used, self._edges(min(self.needed, MOST_BINS)))

    def _edges(self, count: int) -> Floats:
        """The times at which about `count` bins begin, then infinity."""
        if len(self.time) <= count:
            return np.append(self.time, np.inf)
        extra = max(count - self.bends[-1], 0.1 * count)
        shares = SPREAD_SHARE * self.spare + (1 - SPREAD_SHARE) * self.bends / (self.bends[-1] or 1)
        total = self.bends + extra * shares
        marks = np.linspace(0, total[-1], max(count - len(self.breaks), count // 2), endpoint=False)
        firsts = np.unique(np.minimum(np.append(np.searchsorted(total, marks), self.breaks), len(self.time) - 1))
        return np.append(self.time[firsts], np.inf)


class EvenLayout(Layout):
    """Under feedback the disturbance keeps the output moving everywhere, and a bin that was wide enough for the
    controller to answer the noise within it would bias the fit."""

    @property
    def partial(self) -> bool:
        return False

    def resolving(self, poles: Sequence[Sequence[complex]], delays: Sequence[float], at_rest: bool) -> Layout:
        return self

    def _edges(self, count: int) -> Floats:
        period = self.scaled.period
        rows = self.scaled.rows_per_loop_bin
        if rows < 2:
            return np.append(self.time, np.inf)
        runs = [self.scaled.time[run] for run in self.scaled.run_rows]
        places = [np.floor((time - time[0]) / (rows * period) + 0.5 / rows) for time in runs]
        edges = [time[np.diff(place, prepend=-1) > 0] for time, place in zip(runs, places, strict=True)]
        return np.append(np.concatenate(edges), np.inf)


def lay_out(scaled: ScaledExperiment) -> Layout:
    time = scaled.time[~scaled.suspects]
    if scaled.loop:
        return EvenLayout(scaled, time, np.zeros(1), np.zeros(1), np.zeros(0, np.intp))
    density = bend_density(scaled.values[~scaled.suspects], max(scaled.noise, scaled.quantum / 2))
    for signal in (signal for signal in scaled.inputs if len(signal.simple.times) > FEW_MOVES):
        # The response to a lively input looks like noise, so the input itself must say how quick it may be.
        levels = signal.simple.at(time)
        density = np.maximum(density, np.minimum(np.abs(np.diff(levels, prepend=0)) / INPUT_CHANGE, 1))
        if len(signal.logged.times) > len(time) / 2:
            density = np.maximum(density, min(RESTLESS_BINS / len(time), 1))
    rows = np.arange(len(time) + 1)
    since = np.log1p(np.maximum(rows - min(scaled.lead_in, len(time) - 1), 0) / (1 + len(time) / 500))
    breaks = _breaks(scaled, time, [signal.wait for signal in scaled.inputs])
    return Layout(scaled, time, np.append(0, np.cumsum(density)), (rows / len(time) + since / since[-1]) / 2, breaks)


def _breaks(scaled: ScaledExperiment, time: Floats, delays: Sequence[float]) -> Indices:
    """The response has a corner or a jump where each move reaches it, so the row there is a bin of its own.
    So are the first rows, where a fast transient could otherwise grow unseen."""
    arrivals = [
        run.times[:MARKED_MOVES] + delay
        for signal, delay in zip(scaled.inputs, delays, strict=True)
        for _, run in signal.simple.runs(time)
    ]
    rows = np.searchsorted(time, np.concatenate(arrivals))
    firsts = np.searchsorted(time, np.append(0, scaled.cuts))
    return np.concatenate([firsts + 1, firsts + 2, rows, rows + 1])


def gather(scaled: ScaledExperiment, used: Mask, edges: Floats) -> Bins:
    rows = np.flatnonzero(used)
    time = scaled.time[rows]
    starts = np.unique(np.append(0, np.searchsorted(time, np.append(edges[1:-1], scaled.cuts))))
    starts = starts[starts < len(rows)]
    counts = np.diff(starts, append=len(rows)).astype(float)
    return Bins(rows, starts, counts, np.add.reduceat(time, starts) / counts)
