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
MARKED_MOVES = 12
MOST_SEARCH_BINS = 2048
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


def round_up(count: float, least: int) -> int:
    """Sizes come in few values, so that many records stack into one batch."""
    return int(least * 2 ** max(0, np.ceil(np.log2(max(count, 1) / least))))


@dataclass(frozen=True)
class Layout:
    """Where bins are needed."""

    time: Floats
    bends: Floats  # bins needed up to each row's start, and in all
    spare: Floats  # likewise, the share of the spare bins
    breaks: Indices  # rows that must begin a bin
    repetitive: bool  # whether the inputs move so often that any part of the record shows the plant

    @property
    def needed(self) -> int:
        return round_up(min(1.15 * self.bends[-1] + 32, len(self.time)), FEWEST_BINS)

    def resolving(
        self, series: ScaledExperiment, poles: Sequence[Sequence[complex]], delays: Sequence[float], at_rest: bool
    ) -> "Layout":
        """With enough bins for each oscillation, for as long as it rings. Each input has its poles and its delay."""
        rings = any(pole.imag for path in poles for pole in path)
        density = np.diff(self.bends if rings else self.bends[:1])
        for path, delay, drive in zip(poles, delays, series.drives, strict=True):
            for pole in (pole for pole in path if pole.imag > 0):
                begin = drive.simple.times[0] if at_rest else 0.0
                end = drive.simple.times[-1] + delay - RINGING_LAGS / pole.real
                needed = min(BINS_PER_RADIAN * pole.imag / len(self.time), 1.0)
                ringing = density[slice(*np.searchsorted(self.time, (begin, end)))]
                ringing.clip(needed, None, out=ringing)
        breaks = _breaks(series, self.time, list(delays))
        if not rings:
            return replace(self, breaks=breaks)
        room = max(MOST_SEARCH_BINS / 2 - self.bends[-1], 0)
        added = np.append(0, np.cumsum(density)) - self.bends
        return replace(self, bends=self.bends + added * min(1, room / (added[-1] + 1e-9)), breaks=breaks)

    @property
    def search_edges(self) -> Floats:
        """If too many are needed, a record that repeats itself is searched on its first part, and another coarsely."""
        return self.edges(self.needed if self.repetitive else min(self.needed, MOST_SEARCH_BINS), MOST_SEARCH_BINS)

    def edges(self, count: int, most: int) -> Floats:
        """The times at which `count` bins begin, then infinity; or only the first `most`, and their end."""
        if len(self.time) <= count:
            edges = np.append(self.time, np.inf)
        else:
            extra = max(count - self.bends[-1], 0.1 * count)
            total = self.bends + extra * (
                SPREAD_SHARE * self.spare + (1 - SPREAD_SHARE) * self.bends / (self.bends[-1] or 1)
            )
            firsts = np.searchsorted(
                total, np.linspace(0, total[-1], max(count - len(self.breaks), count // 2), endpoint=False)
            )
            edges = np.append(
                self.time[np.unique(np.minimum(np.append(firsts, self.breaks), len(self.time) - 1))], np.inf
            )
        return edges[: most + 1]


def lay_out(series: ScaledExperiment) -> Layout:
    time = series.time[~series.suspects]
    values = series.values[~series.suspects]
    bends = np.append(0, np.cumsum(bend_density(values, max(series.noise, series.quantum / 2))))
    rows = np.arange(len(time) + 1)
    since = np.log1p(np.maximum(rows - min(series.lead_in, len(time) - 1), 0) / (1 + len(time) / 500))
    repetitive = all(len(drive.simple.times) > FEW_MOVES for drive in series.drives)
    return Layout(
        time,
        bends,
        (rows / len(time) + since / since[-1]) / 2,
        _breaks(series, time, [drive.wait for drive in series.drives]),
        repetitive,
    )


def _breaks(series: ScaledExperiment, time: Floats, delays: list[float]) -> Indices:
    """The response has a corner or a jump where each move reaches it, so the row there is a bin of its own.
    So are the first rows, where a fast transient could otherwise grow unseen."""
    arrivals = np.concatenate(
        [drive.simple.times[:MARKED_MOVES] + delay for drive, delay in zip(series.drives, delays, strict=True)]
    )
    rows = np.searchsorted(time, arrivals)
    return np.concatenate([[1, 2], rows, rows + 1])


@dataclass(frozen=True)
class Bins:
    rows: Indices  # the rows in use
    starts: Indices  # each bin's first, as a place in `rows`
    counts: Floats
    time: Floats

    def mean(self, values: Floats) -> Floats:
        """Of one value for each row in use."""
        return np.add.reduceat(values, self.starts) / self.counts


def gather(series: ScaledExperiment, used: Mask, edges: Floats) -> Bins:
    rows = np.flatnonzero(used & (series.time < edges[-1]))
    time = series.time[rows]
    starts = np.unique(np.append(0, np.searchsorted(time, edges[1:-1])))
    starts = starts[starts < len(rows)]
    counts = np.diff(starts, append=len(rows)).astype(float)
    return Bins(rows, starts, counts, np.add.reduceat(time, starts) / counts)
