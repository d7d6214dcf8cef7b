"""The one record type that the whole library works on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kanident.schema.arrays import Floats, Mask
from kanident.schema.base import Notice
from kanident.schema.summary import RecordSummary


@dataclass(frozen=True)
class Input:
    """A held signal: `initial` until times[0], then levels[k] from times[k] on. It moves at least once, unless
    it belongs to one of several runs."""

    name: str
    initial: float
    times: Floats  # increasing; they may fall between rows, or before the first
    levels: Floats
    unit: str | None = None
    # Whether the fit moves this single, unlogged step to where the response begins.
    to_onset: Literal["never", "if_earlier", "always"] = "never"
    # Nothing says when the step was made, so a wait after it may or may not be dead time.
    assumed_time: bool = False
    # Where it was logged more slowly than the rows, each move is at the earliest time that it can have been made,
    # and may have been up to this much later.
    scan_interval: float = 0.0

    @property
    def moves(self) -> Floats:
        return np.diff(self.levels, prepend=self.initial)

    def at(self, time: Floats) -> Floats:
        return np.append(self.initial, self.levels)[np.searchsorted(self.times, time, side="right")]


@dataclass(frozen=True)
class Output:
    name: str
    values: Floats  # one for each row; NaN where missing or excluded
    unit: str | None = None


@dataclass(frozen=True)
class Experiment:
    """A test. A free response has no inputs."""

    time: Floats  # seconds on the record's own axis, strictly increasing
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    summary: RecordSummary
    notices: tuple[Notice, ...] = ()
    # Of the loop from the first input to the first output, where they are logged. One value for each row.
    set_point: Floats | None = None
    automatic: Mask | None = None
    # Where there are several: each on its own time axis, and all with these inputs and outputs in this order.
    # The fields above then show them end to end, and their rows are this one's, in turn.
    runs: tuple[Experiment, ...] = ()
