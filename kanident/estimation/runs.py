"""Several runs, or several stretches of one log, as one scaled record. Each has its own level and state."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kanident.data.experiment import Experiment, Input, Output
from kanident.estimation.inputs import STILL, Moves, ScaledInput
from kanident.estimation.loops.recognition import Loop
from kanident.estimation.scaling import ScaledExperiment, scale
from kanident.estimation.split import held_out
from kanident.schema.arrays import Floats

GAP_ROWS = 4  # between two runs


def prepare(experiment: Experiment, output: Output, loop: Loop | None, seed: int) -> ScaledExperiment:
    """The rows to fit: a loop's telling stretches, or else every run."""
    if loop is None and not experiment.runs:
        return scale(experiment, output, seed)
    runs = experiment.runs or (experiment,)
    starts = np.cumsum([0, *(len(run.time) for run in runs)])
    position = [each.name for each in experiment.outputs].index(output.name)
    if not experiment.inputs:
        k = int(np.argmax(np.diff(starts)))
        longest = scale(runs[k], runs[k].outputs[position], seed)
        return replace(longest, rows=longest.rows + starts[k], clock=experiment.time)
    pieces = []
    for rows in loop.pieces if loop and loop.pieces else map(slice, starts[:-1], starts[1:], strict=True):
        k = int(np.searchsorted(starts, rows.start, side="right")) - 1
        piece = _part(runs[k], runs[k].outputs[position], slice(rows.start - starts[k], rows.stop - starts[k]))
        moving = replace(piece, inputs=tuple(source for source in piece.inputs if len(source.times)))
        part = scale(moving, piece.outputs[0], seed, under_feedback=loop is not None)
        pieces.append((piece, replace(part, rows=part.rows + rows.start)))
    joined = _join(pieces, experiment.inputs)
    return replace(joined, held_out=held_out(len(experiment.time), seed)[joined.rows], loop=loop, clock=experiment.time)


def _part(run: Experiment, output: Output, rows: slice) -> Experiment:
    time = run.time[rows]
    inputs = []
    for source in run.inputs:
        first = np.searchsorted(source.times, time[0], side="right") if rows.start else 0
        moves = slice(first, np.searchsorted(source.times, time[-1]))
        initial = float(source.levels[first - 1]) if first else source.initial
        inputs.append(
            replace(source, initial=initial, times=source.times[moves], levels=source.levels[moves], to_onset="never")
        )
    return Experiment(time, tuple(inputs), (replace(output, values=output.values[rows]),), run.summary)


def _join(pieces: Sequence[tuple[Experiment, ScaledExperiment]], sources: Sequence[Input]) -> ScaledExperiment:
    parts = [part for _, part in pieces]
    # A run may begin before its first row, with a move that was made earlier.
    early = np.array([-min(0, *(signal.logged.times[0] for signal in part.inputs)) * part.span for part in parts])
    spans = np.array([part.span for part in parts])
    gap = GAP_ROWS * max(part.period * part.span for part in parts)
    starts = np.append(0, np.cumsum(spans[:-1] + gap + early[1:]))
    span = float(starts[-1] + spans[-1])
    cuts = (starts[:-1] + spans[:-1] + gap / 4) / span
    height = max(part.height for part in parts)
    counts = [len(part.time) for part in parts]
    return replace(
        parts[0],
        rows=np.concatenate([part.rows for part in parts]),
        time=np.concatenate(
            [(start + part.span * part.time) / span for start, part in zip(starts, parts, strict=True)]
        ),
        values=np.concatenate([part.values * part.height / height for part in parts]),
        inputs=tuple(_join_input(pieces, j, starts / span, spans / span, cuts) for j in range(len(sources))),
        free_response=False,
        suspects=np.concatenate([part.suspects for part in parts]),
        frozen=np.concatenate([part.frozen for part in parts]),
        tones=[],
        noise=float(np.average([(part.noise * part.height / height) ** 2 for part in parts], weights=counts) ** 0.5),
        quantum=min(part.quantum * part.height / height for part in parts),
        span=span,
        height=height,
        runs=tuple(parts) if len(parts) > 1 else (),
    )


def _join_input(
    pieces: Sequence[tuple[Experiment, ScaledExperiment]], j: int, starts: Floats, spans: Floats, cuts: Floats
) -> ScaledInput:
    still = Moves(np.zeros(0), np.zeros(0))
    signals = [
        part.inputs[sum(len(other.times) > 0 for other in piece.inputs[:j])]
        if len(piece.inputs[j].times)
        else ScaledInput(still, still, piece.inputs[j].initial, 0.0)
        for piece, part in pieces
    ]
    size = max(signal.scale for signal in signals)
    first, *later = (signal.initial for signal in signals)
    if not size:
        idle = replace(STILL, cuts=cuts)
        return ScaledInput(idle, idle, first, 1.0, later_initials=tuple(later))

    def joined(runs: list[Moves]) -> Moves:
        placed = zip(runs, signals, starts, spans, strict=True)
        return Moves.joined([Moves(at + span * m.times, m.sizes * s.scale / size) for m, s, at, span in placed], cuts)

    logged = joined([signal.logged for signal in signals])
    simplified = any(signal.simple is not signal.logged for signal in signals)
    return ScaledInput(
        logged,
        joined([signal.simple for signal in signals]) if simplified else logged,
        first,
        size,
        scan_interval=max(signal.scan_interval * span for signal, span in zip(signals, spans, strict=True)),
        looseness=max(signal.looseness for signal in signals),
        later_initials=tuple(later),
    )
