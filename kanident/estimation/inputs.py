"""An input in the fit's units, and its simplified form."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from kanident.data.experiment import Input
from kanident.estimation.robust import spread
from kanident.schema.arrays import Floats, Indices
from kanident.systems.plant import Plant, ramped

FEW_MOVES = 32  # no more than these are taken as they are
MANY_MOVES = 1024
RUN_UP = 256  # bins
# A difference between two stretches of a measured input counts from this many standard errors, and this size.
SIGNIFICANT = 4.5
IMMATERIAL = 0.002
SHORTEST_STRETCH = 6  # rows, on average: an input that changes more often has no stretches
PURE = 0.995  # of an input's power at one frequency: the rest excites nothing
SINE_POINTS = 4096
EXCITING = 0.6  # where noise is this share of the input's spread, it is the test signal


@dataclass(frozen=True)
class Moves:
    """A held signal that starts at 0 and changes by sizes[k] at times[k]."""

    times: Floats
    sizes: Floats
    # The times between runs. At each, one move takes the signal back to 0, and the plant forgets all before it.
    cuts: Floats = field(default_factory=lambda: np.zeros(0))
    # Where these are means: the moves that they were taken of, and the times that they were taken for.
    means_of: tuple[Moves, Floats] | None = field(default=None, repr=False)

    @classmethod
    def joined(cls, runs: list[Moves], cuts: Floats) -> Moves:
        closed = [
            cls(np.append(run.times, cut), np.append(run.sizes, -run.sizes.sum()))
            for run, cut in zip(runs, cuts, strict=False)
            if len(run.times)
        ]
        parts = [*closed, runs[-1]]
        return cls(np.concatenate([p.times for p in parts]), np.concatenate([p.sizes for p in parts]), cuts)

    def runs(self, time: Floats) -> Iterator[tuple[slice, Moves]]:
        """Each run's part of these increasing times, and its own moves."""
        if not len(self.cuts):
            yield slice(0, len(time)), self
            return
        for begin, end in pairwise([-np.inf, *self.cuts, np.inf]):
            own = slice(np.searchsorted(self.times, begin, "right"), np.searchsorted(self.times, end))
            yield slice(*np.searchsorted(time, (begin, end))), Moves(self.times[own], self.sizes[own])

    def at(self, time: Floats) -> Floats:
        return np.append(0, np.cumsum(self.sizes))[np.searchsorted(self.times, time, side="right")]

    def through(self, plant: Plant, time: Floats, bounded: bool = False) -> Floats:
        """The plant's response, from rest in each run."""
        parts = [plant.respond(time[rows], run.times, run.sizes, bounded) for rows, run in self.runs(time)]
        return np.concatenate(parts)

    def on_grid(self, count: int) -> Floats:
        """The sum of the moves at each of `count` even times across the record."""
        return np.asarray(np.bincount((self.times.clip(0, 1) * (count - 1)).astype(int), self.sizes, count), float)

    def seen_at(self, time: Floats) -> Moves:
        """Where there are far more moves than these times can show, the mean level between each two. A long gap
        between them is cut up too: finely just before its end, which the plant still remembers, and coarsely before."""
        if len(self.cuts):
            seen = [run.seen_at(time[rows]) if len(time[rows]) > 1 else run for rows, run in self.runs(time)]
            return replace(Moves.joined(seen, self.cuts), means_of=(self, time))
        if len(self.times) < max(2 * len(time), MANY_MOVES // 2):
            return self
        gaps = np.diff(time)
        marks = [time]
        for k in np.flatnonzero(gaps[:-1] > RUN_UP * gaps[1:]):
            near = gaps[k + 1] * np.arange(1, RUN_UP)
            marks.append(time[k + 1] - np.append(near, np.geomspace(near[-1], gaps[k], RUN_UP // 4)[1:-1]))
        source = self, time
        time = np.unique(np.concatenate(marks))
        corners = np.append(self.times, max(time[-1], self.times[-1]) + 1)
        starts = np.append(self.times[0], time[time > self.times[0] + 1e-12])
        starts = np.append(starts, starts[-1] + gaps[-1])
        integral = np.append(0, np.cumsum(np.cumsum(self.sizes) * np.diff(corners)))
        means = np.diff(np.interp(starts, corners, integral)) / np.diff(starts)
        return Moves(starts[:-1], np.diff(means, prepend=0), means_of=source)

    def interpolated(self, period: float) -> Moves:
        """As if each move had been made evenly over the `period` before it."""
        runs = [Moves(*ramped(run.times, run.sizes, period)) for _, run in self.runs(self.cuts)]
        return Moves.joined(runs, self.cuts) if len(self.cuts) else runs[0]


FIRST_ROW_STEP = Moves(np.zeros(1), np.ones(1))
STILL = Moves(np.zeros(1), np.zeros(1))


@dataclass(frozen=True)
class ScaledInput:
    """Time runs from 0 at the first row to 1 at the last, and the input's range is 1."""

    logged: Moves
    simple: Moves  # without measurement noise, and with fewer moves
    initial: float  # in the record's units
    scale: float
    # A step that may move to the onset is put at the first row. This wait brings it to where it was said to be.
    wait: float = 0.0
    scan_interval: float = 0.0  # how much later than its time each move may have been made
    looseness: float = 0.0  # the relative error that measurement noise leaves in the size of the simplified moves
    later_initials: tuple[float, ...] = ()  # of the runs after the first

    @property
    def initials(self) -> tuple[float, ...]:
        return self.initial, *self.later_initials

    @property
    def first_move(self) -> float:
        return float(self.simple.times[0]) + self.wait


def scale_input(source: Input, start: float, span: float, rows: int, commanded: bool) -> ScaledInput:
    """A `commanded` input is a controller's output, all of whose jitter reaches the plant."""
    times = (source.times - start) / span
    levels = np.append(source.initial, source.levels)
    scale = float(np.ptp(levels))
    if source.to_onset != "never":
        step = Moves(np.zeros(1), source.moves / scale)
        return ScaledInput(step, step, source.initial, scale, wait=max(float(times[0]), 0.0))
    measured = len(times) > max(FEW_MOVES, rows // 5) or len(times) > MANY_MOVES
    starts = _stretches(levels / scale) if measured and not commanded else np.arange(len(levels))
    moves = Moves(times, source.moves / scale)
    as_logged = ScaledInput(moves, moves, source.initial, scale, scan_interval=source.scan_interval / span)
    if not 1 < len(starts) < len(levels) / SHORTEST_STRETCH:
        return as_logged
    held = np.diff(np.concatenate([[min(0.0, times[0])], times, [max(1.0, times[-1])]])) + 1e-12
    means = np.add.reduceat(levels * held, starts) / np.add.reduceat(held, starts)
    logged = Moves(times, np.diff(source.levels, prepend=means[0]) / scale)
    steady = np.repeat(means, np.diff(starts, append=len(levels)))
    if np.std(levels - steady) > EXCITING * levels.std():
        return as_logged
    looseness = float(np.std(levels - steady) / (np.std(steady) * len(levels) ** 0.5 + 1e-300))
    simple = Moves(times[starts[1:] - 1], np.diff(means) / scale)
    return ScaledInput(
        logged, simple, float(means[0]), scale, scan_interval=source.scan_interval / span, looseness=looseness
    )


def is_one_sine(time: Floats, levels: Floats) -> bool:
    even = np.interp(np.linspace(time[0], time[-1], SINE_POINTS), time, levels)
    power = np.abs(np.fft.rfft((even - even.mean()) * np.hanning(len(even)))) ** 2
    peak = int(np.argmax(power))
    return bool(peak > 2 and power[peak - 2 : peak + 3].sum() > PURE * power.sum())


def _stretches(levels: Floats) -> Indices:
    """Where the level really changes, by binary segmentation: a stretch is cut where its two sides differ most."""
    noise = spread(np.diff(levels, 2)) / 6**0.5
    position = np.arange(len(levels))
    if noise > EXCITING * levels.std():
        return position
    total = np.append(0, np.cumsum(levels - levels[0]))
    is_start = np.append(True, np.abs(np.diff(levels)) > max(2 * SIGNIFICANT * noise, 10 * IMMATERIAL))
    for _ in range(2 * len(levels).bit_length()):
        starts = np.flatnonzero(is_start)
        lengths = np.diff(starts, append=len(levels))
        first = np.repeat(starts, lengths)
        length = np.repeat(lengths, lengths)
        before = np.maximum(position - first, 1)
        after = first + length - position
        gap = np.abs((total[position] - total[first]) / before - (total[first + length] - total[position]) / after)
        contrast = np.where(is_start | (gap < IMMATERIAL), 0, gap * np.sqrt(before * after / length))
        best = np.repeat(np.maximum.reduceat(contrast, starts), lengths)
        cuts = (contrast == best) & (best > SIGNIFICANT * noise)
        if not cuts.any():
            break
        is_start |= cuts
    return np.flatnonzero(is_start)
