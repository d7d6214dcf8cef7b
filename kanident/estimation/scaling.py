"""One output and the inputs, scaled so that time runs from 0 to 1 and each signal's range is 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from kanident.data.experiment import Experiment, Output
from kanident.estimation import hum, outliers, robust
from kanident.estimation.inputs import FIRST_ROW_STEP, ScaledInput, scale_input
from kanident.estimation.loops.recognition import Loop
from kanident.estimation.loops.stretches import BINS_PER_RESPONSE
from kanident.estimation.split import held_out
from kanident.schema.arrays import Floats, Indices, Mask

NEAR = 0.1  # of the move: later ones so small fix nothing
LEAD_IN_BLOCKS = 6
ENOUGH_LOOP_BINS = 800


@dataclass(frozen=True)
class ScaledExperiment:
    """Only the rows that have a value."""

    rows: Indices  # their places in the record
    time: Floats
    values: Floats
    inputs: tuple[ScaledInput, ...]  # a free response is driven by a notional step at the first row
    free_response: bool
    held_out: Mask
    suspects: Mask  # spikes and drop-outs, and the frozen rows
    frozen: Mask
    tones: list[float]  # of hum, which is taken out of the values, in radians per record
    tone_basis: Floats
    noise: float  # from row to row
    quantum: float
    clock: Floats  # the seconds of all the record's rows
    span: float  # seconds for each unit of time
    level: float  # output = level + height * value, in the first run
    height: float
    imperfection: float = 0.0  # the error that a model is granted in each bin, however many rows it has
    runs: tuple[ScaledExperiment, ...] = ()  # where there are several, each in its own scale
    loop: Loop | None = None
    unobserved_load: bool = False  # whether a loop's load is left to the disturbance, since no observer follows it

    @property
    def cuts(self) -> Floats:
        return self.inputs[0].logged.cuts

    @cached_property
    def run_rows(self) -> list[slice]:
        return [rows for rows, _ in self.inputs[0].logged.runs(self.time)]

    @cached_property
    def levels(self) -> Floats:
        """For each row, the output that a value of 0 stands for."""
        runs = self.runs or (self,)
        return np.repeat([run.level for run in runs], [len(run.time) for run in runs])

    def seconds(self, time: float) -> float:
        return float(np.interp(time, self.time, self.clock[self.rows]))

    @property
    def response_time(self) -> float:
        """Of the loop, or 0 without one."""
        return self.loop.response_time / self.span if self.loop else 0.0

    @property
    def rows_per_loop_bin(self) -> int:
        rows = min(len(self.time) // ENOUGH_LOOP_BINS, int(self.response_time / self.period / BINS_PER_RESPONSE))
        return max(rows, 1)

    @cached_property
    def interval(self) -> float:
        """Between rows, where they are closest."""
        gaps = np.diff(self.time)
        gaps.partition(len(gaps) // 20)
        return float(gaps[len(gaps) // 20])

    @cached_property
    def period(self) -> float:
        """Between rows, as a rule."""
        return float(np.median(np.diff(self.time[: robust.ENOUGH_ROWS])))

    @cached_property
    def spread(self) -> float:
        return float(self.values[~self.suspects].std())

    @cached_property
    def lead_in(self) -> int:
        """The number of rows before any input moves."""
        return int(np.searchsorted(self.time, min(signal.first_move for signal in self.inputs)))

    @cached_property
    def single_step(self) -> bool:
        return len(self.inputs) == 1 and len(self.inputs[0].simple.times) == 1 and not self.runs

    @cached_property
    def one_large_move(self) -> bool:
        """Whether the input, once it has moved, keeps near one level. The response then looks like an initial state."""
        if self.runs or self.loop:
            return False
        moves = self.inputs[0].simple
        levels = np.cumsum(moves.sizes)
        holds = np.diff(moves.times.clip(None, 1), append=1) + 1e-12
        mean = np.average(levels, weights=holds)
        return len(self.inputs) == 1 and bool(np.average((levels - mean) ** 2, weights=holds) <= (NEAR * mean) ** 2)

    @cached_property
    def lead_in_means(self) -> Floats:
        values = self.values[: self.lead_in][~self.suspects[: self.lead_in]]
        blocks = min(LEAD_IN_BLOCKS, len(values))
        return values[: len(values) // blocks * blocks].reshape(blocks, -1).mean(1) if blocks else values

    @cached_property
    def moves_before_input(self) -> bool:
        """Whether the lead-in wanders by more than noise does, and by enough to matter."""
        means = self.lead_in_means
        blocks = len(self.lead_in_means)
        if blocks < 3 or self.inputs[0].wait:
            return False
        scatter = means.var() * blocks * (self.lead_in // blocks)
        # A slope too slight to show in the lead-in still adds up, if an integrator keeps it for the whole record.
        matters = np.ptp(means) > 0.01 or abs(means[-1] - means[0]) > 0.03 * self.time[self.lead_in - 1]
        return bool(scatter > chdtri(blocks - 1, 1e-3) * self.noise**2 and matters)

    @cached_property
    def joined_midway(self) -> bool:
        """Whether the log may have begun in the middle of the test: the lead-in is no longer than the input's holds."""
        times = np.sort(np.concatenate([signal.simple.times for signal in self.inputs]))
        return not self.runs and len(times) > 3 and bool(0 < times[0] < 1.5 * np.diff(times).max())


def scale(experiment: Experiment, output: Output, seed: int, under_feedback: bool = False) -> ScaledExperiment:
    rows = np.flatnonzero(np.isfinite(output.values))
    time = experiment.time[rows]
    values = output.values[rows]
    start = float(time[0])
    span = float(time[-1] - time[0])
    time = (time - start) / span
    quantum = robust.quantum(values)
    inputs = tuple(scale_input(source, start, span, len(rows), under_feedback) for source in experiment.inputs)
    tones = hum.find_tones(time, values, inputs, span) if inputs and not under_feedback else []
    tone_basis = hum.tone_basis(time, tones)
    if tones:
        values = values - hum.first_estimate(values, tone_basis)
    noise = robust.white_noise_level(values, quantum)
    suspects = outliers.suspect(values, max(noise, quantum / 2))
    if not np.ptp(values[~suspects]):
        suspects = np.zeros_like(suspects)
    frozen = outliers.frozen(values, noise, quantum) & ~suspects
    level = float(values[~suspects][0])
    height = float(np.ptp(values[~suspects]))
    return ScaledExperiment(
        rows=rows,
        time=time,
        values=(values - level) / height,
        inputs=inputs or (ScaledInput(FIRST_ROW_STEP, FIRST_ROW_STEP, 0.0, 1.0),),
        free_response=not inputs,
        held_out=held_out(len(experiment.time), seed)[rows],
        suspects=suspects | frozen,
        frozen=frozen,
        tones=tones,
        tone_basis=tone_basis,
        noise=noise / height,
        quantum=quantum / height,
        clock=experiment.time,
        span=span,
        level=level,
        height=height,
    )
