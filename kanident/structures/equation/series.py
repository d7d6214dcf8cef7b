"""A record reduced to a bounded number of bins, so that the search costs the same for any length."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import median_filter

from kanident.data.experiment import Input
from kanident.estimation.robust import MEDIAN_TO_SIGMA
from kanident.schema.arrays import Floats, Indices, Mask

# A bin's mean misses the curve by its second difference / 24. Bins narrow until that is this share of the spread.
BIN_BIAS = 2e-3
# A misfit below this share of the output's spread is integration error, and earns no further term.
RESOLUTION = 1e-4
# Sensitivities take one step for each cell, so a record of few rows is cut into at least this many.
MIN_CELLS = 600
# A spike is this many deviations from its neighbours. Gaussian noise gets there once in 10⁹ rows.
SPIKE_DEVIATIONS = 6.0


@dataclass(frozen=True)
class BinnedExperiment:
    time: Floats
    output: Floats
    nodes: Floats  # (bins, 1 or 2): the times at which a simulation is averaged, to stand for each bin's mean
    weight: Floats  # the square root of each bin's share of the rows
    grid: Floats  # from the first row on; holds every node, with gaps filled
    move_times: Floats
    levels: Floats  # levels[0] precedes the first move
    floor: float  # the mean squared error below which fits count as equal
    least_independent_rows: float = 0.0  # as the closest fit so far has shown

    @property
    def duration(self) -> float:
        return float(self.grid[-1] - self.grid[0])

    @cached_property
    def step(self) -> float:
        """The usual time from one bin to the next."""
        return float(np.median(np.diff(self.time)))


def spikes(residual: Floats) -> Mask:
    """The rows that jump away from a smooth residual and straight back."""
    rows = np.flatnonzero(np.isfinite(residual))
    smooth = median_filter(residual[rows], 5, mode="mirror")
    noise = MEDIAN_TO_SIGMA * np.median(np.abs(np.diff(residual[rows]))) / np.sqrt(2)
    found = np.zeros(len(residual), bool)
    found[rows] = np.abs(residual[rows] - smooth) > SPIKE_DEVIATIONS * noise + 0.5 * smooth.std()
    return found


def reduce(
    time: Floats, output: Floats, linear: Floats, input: Input, rows: Indices, bins: int, start: float | None = None
) -> BinnedExperiment:
    """The given rows in about `bins` bins, from `start` on.

    Where so few bins cannot follow the plant, only a stretch is kept: the first, or with no `start` the liveliest.
    The linear model's simulation shows how fast the plant is, free of noise.
    """
    spread = float(output[rows].std())
    run = -(-len(rows) // bins)
    while (bias := _bias(linear[rows], run)) > BIN_BIAS * spread and run > 1:
        run = run * 2 // 3
    length = 2 * bins * run
    if len(rows) > length:
        firsts = np.linspace(0, len(rows) - length, 50).astype(int) if start is None else [0]
        first = max(firsts, key=lambda k: output[rows[k : k + length : run]].std())
        rows = rows[first : first + length]
    firsts = _bin_starts(time[rows], run)
    counts = np.diff(firsts, append=len(rows))
    start = float(time[rows[0]]) if start is None else start
    times = start + np.add.reduceat(time[rows] - start, firsts) / counts if run > 1 else time[rows]
    nodes = _nodes(time[rows], times, firsts, counts) if run > 1 else times[:, None]
    grid = _filled(np.union1d([start], nodes))
    means = np.add.reduceat(output[rows], firsts) / counts
    floor = max(RESOLUTION * spread, bias / 2 if run > 2 else 0) ** 2
    return BinnedExperiment(times, means, nodes, np.sqrt(counts / len(rows)), grid, *_moves(input, grid), floor)


def _bias(signal: Floats, run: int) -> float:
    means = signal[: len(signal) // run * run].reshape(-1, run).mean(1)
    return float(np.diff(means, 2).std() / 24) if run > 1 else 0.0


def _bin_starts(time: Floats, run: int) -> Indices:
    """Every `run` rows, and after each gap longer than a bin."""
    steps = np.diff(time)
    return np.union1d(np.arange(0, len(time), run), np.flatnonzero(steps > 2 * run * np.median(steps)) + 1)


def _nodes(time: Floats, means: Floats, firsts: Indices, counts: Indices) -> Floats:
    """Gauss's two-point rule for each bin. At its mean time alone, a corner in the response would read as a lag."""
    spreads = np.sqrt(np.add.reduceat(np.square(time - np.repeat(means, counts)), firsts) / counts)
    nodes = means[:, None] + spreads[:, None] * [-1, 1]
    return np.asarray(np.clip(nodes, time[firsts, None], time[firsts + counts - 1, None]))


def _filled(times: Floats) -> Floats:
    steps = np.diff(times)
    duration = times[-1] - times[0]
    longest = np.clip(3.5 * np.median(steps), duration / (2 * len(times) + MIN_CELLS), duration / MIN_CELLS)
    places = np.append(0, np.cumsum(np.ceil(steps / longest)))
    return np.asarray(np.interp(np.arange(places[-1] + 1), places, times))


def _moves(input: Input, grid: Floats) -> tuple[Floats, Floats]:
    """The input's own moves or, where they outnumber the cells by far, its mean over each cell."""
    first, last = np.searchsorted(input.times, [grid[0] - (grid[-1] - grid[0]) / 4, grid[-1]])  # room for dead time
    times = input.times[first:last]
    levels = np.append(input.initial, input.levels)[first : last + 1]
    if len(times) <= 2 * len(grid):
        return times, levels
    edges = np.union1d(grid, np.linspace(min(times[0], grid[0]), grid[0], len(grid) // 4))
    corners = np.concatenate([[min(times[0], grid[0])], times, grid[-1:]])
    area = np.append(0, np.cumsum((levels - levels[0]) * np.diff(corners)))
    means = levels[0] + np.diff(np.interp(edges, corners, area)) / np.diff(edges)
    return edges[:-1], np.append(levels[0], means)
