"""The signals of one possible loop, row by row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kanident.data.experiment import Experiment, Output
from kanident.estimation import outliers
from kanident.estimation.robust import quantum, spread, white_noise_level
from kanident.schema.arrays import Floats, Indices, Mask

SAMPLED_ROWS = 3000
HISTORY = 4  # rows: a PID's move needs three errors, and may come a row late
FEWEST_ANSWERS = 40  # with fewer moves, some regression explains them by chance
# Beside a test signal, the output's past leaves no more than this share of what so many rows of the input's do. That
# counts only where they leave this share of the input: a smooth one's measurement noise is foretold by any output.
LEFT_BY_PAST = 0.9
LONG_HISTORY = 24
UNRULY = 0.2
RUNAWAY = 15.0  # e-foldings in the log, which no test in open loop outlasts
ROWS_PER_TERM = 20
# A move is a kick where the output leaves so many deviations of it unexplained, and this share of the input's range.
KICK_DEVIATIONS = 8.0
LEAST_KICK = 0.03
SHORTEST_LIMIT = 2  # rows: one row at an extreme may be only its peak


@dataclass(frozen=True, eq=False)
class LoopLog:
    time: Floats
    input: Floats
    measured: Floats  # NaN where it is missing
    set_point: Floats | None
    automatic: Mask | None
    run_starts: Indices  # the first row of each

    @classmethod
    def of(cls, experiment: Experiment, j: int, output: Output) -> LoopLog:
        logged = j == 0 and output is experiment.outputs[0]
        set_point = experiment.set_point if logged else None
        return cls(
            experiment.time,
            experiment.inputs[j].at(experiment.time),
            output.values,
            set_point if set_point is not None and np.isfinite(set_point).all() else None,
            experiment.automatic if logged else None,
            np.cumsum([0, *(len(run.time) for run in experiment.runs[:-1])]),
        )

    @cached_property
    def known(self) -> Mask:
        """Where the output has a reading that is no spike."""
        known = np.isfinite(self.measured)
        values = self.measured[known]
        known[known] = ~outliers.suspect(values, white_noise_level(values, quantum(values)))
        return known

    @cached_property
    def output(self) -> Floats:
        """Straight across its gaps."""
        return (
            self.measured
            if self.known.all()
            else np.interp(self.time, self.time[self.known], self.measured[self.known])
        )

    @cached_property
    def raw_output(self) -> Floats:
        """Likewise, with its spikes and drop-outs."""
        finite = np.isfinite(self.measured)
        return np.interp(self.time, self.time[finite], self.measured[finite])

    @cached_property
    def unseen(self) -> Mask:
        """The gaps in the output during which the input shows that it moved."""
        rows = np.flatnonzero(self.known)
        swings = np.maximum.reduceat(self.input, rows) - np.minimum.reduceat(self.input, rows)
        busy = np.append(False, swings > LEAST_KICK * np.ptp(self.input))
        unseen: Mask = busy[np.cumsum(self.known)] & ~self.known
        return unseen

    def changes(self, values: Floats) -> Floats:
        """Since the row before, within each run."""
        changes = np.diff(values, prepend=values[0])
        changes[self.run_starts] = 0
        return changes

    @cached_property
    def moves(self) -> Floats:
        return self.changes(self.input)

    @cached_property
    def manual(self) -> Mask:
        return np.zeros(len(self.time), bool) if self.automatic is None else ~self.automatic

    @cached_property
    def holds(self) -> tuple[Indices, Indices]:
        """The first row and the end of each time that the input keeps one level."""
        starts = np.union1d(np.flatnonzero(self.moves), self.run_starts)
        return starts, np.append(starts[1:], len(self.time))

    @cached_property
    def limited(self) -> Mask:
        """Where the input is held at its highest or lowest level."""
        starts, ends = self.holds
        extreme = np.isin(self.input[starts], (self.input.min(), self.input.max()))
        return np.repeat(extreme & (ends - starts >= SHORTEST_LIMIT), ends - starts)

    @cached_property
    def _history(self) -> tuple[Floats, Floats]:
        """For each row from the sixth on: the input's latest moves, and the output's latest readings."""
        return sliding_window_view(self.moves[1:], HISTORY + 1), sliding_window_view(self.output[1:], HISTORY + 1)

    @cached_property
    def _sample(self) -> Indices:
        """Of those rows, some in which the input moves."""
        rows = np.flatnonzero(self._history[0][:, -1])
        return rows[:: len(rows) // SAMPLED_ROWS + 1]

    @cached_property
    def unanswered_share(self) -> float:
        """What the output's latest readings leave, of the moves that the input's own past cannot foretell."""
        if len(self._sample) < FEWEST_ANSWERS:
            return 1.0
        moves = self._history[0]
        unforetold = self._left(moves[:, -1], list(moves.T[:-1]))
        floor = 1e-9 * float(np.abs(self.moves).max())
        left = spread(self._unanswered[self._sample])
        return max(left, floor) / max(spread(unforetold[self._sample]), floor)

    @cached_property
    def _unanswered(self) -> Floats:
        """The part of each move that is no answer to the output. One earlier move allows for a filter in the
        controller. With more, a plant's inverse would fit as well."""
        moves, readings = self._history
        return self._left(moves[:, -1], [*readings.T[1:], moves[:, -2]])

    @cached_property
    def has_test_signal(self) -> bool:
        """Whether the input is unruly, and a controller is at work on it all the same. Either the output's past
        foretells it beyond all that its own past does (Granger), or the plant would otherwise have run away."""
        if np.count_nonzero(self.moves) < ROWS_PER_TERM * LONG_HISTORY:
            return False
        stride = len(self.time) // SAMPLED_ROWS + 1
        inputs, outputs = (
            sliding_window_view(x - x.mean(), LONG_HISTORY + 1)[::stride] for x in (self.input, self.output)
        )
        columns = np.column_stack([inputs[:, :-1], outputs[:, -2 - HISTORY : -1], inputs[:, -1]])
        parts = np.linalg.qr(columns).R[:, -1]
        alone = np.linalg.norm(parts[LONG_HISTORY:])
        if not alone > UNRULY * np.linalg.norm(parts):
            return False
        if abs(parts[-1]) < LEFT_BY_PAST * alone:
            return True
        own = np.linalg.lstsq(np.column_stack([outputs[:, -2::-1], inputs[:, :-1]]), outputs[:, -1])[0][:LONG_HISTORY]
        return bool(np.log(np.abs(np.roots([1, *-own])).max(initial=1)) * len(self.time) > RUNAWAY)

    def _left(self, target: Floats, columns: list[Floats]) -> Floats:
        """What a regression on the ordinary rows leaves. Moves of the set point are the extraordinary ones."""
        design = np.column_stack([column[self._sample] for column in columns])
        means = design.mean(0)
        sizes = design.std(0) + 1e-300
        design = np.column_stack([(design - means) / sizes, np.ones(len(design))])
        sampled = target[self._sample]
        ordinary = np.abs(sampled) <= np.quantile(np.abs(sampled), 0.98)
        for _ in range(3):
            weights = np.linalg.lstsq(design[ordinary], sampled[ordinary])[0]
            errors = np.abs(sampled - design @ weights)
            ordinary = errors <= np.quantile(errors, 0.9)
        terms = zip(weights[:-1] / sizes, columns, means, strict=True)
        left: Floats = target - weights[-1] - sum(weight * (column - mean) for weight, column, mean in terms)
        return left

    @cached_property
    def kicks(self) -> Floats:
        """The large moves that the output did not cause, and 0 in all other rows."""
        if len(self._sample) < FEWEST_ANSWERS:
            return self.moves
        left = np.append(np.zeros(HISTORY + 1), self._unanswered)
        sizes = np.abs(self.moves)
        least = max(KICK_DEVIATIONS * spread(self._unanswered[self._sample]), LEAST_KICK * np.ptp(self.input))
        least = max(least, 2 * sizes.min(initial=np.inf, where=sizes > 0))  # a rounded input moves in small jumps
        return np.where((np.abs(left) > least) & (sizes > least), self.moves, 0)
