"""Gain and phase against frequency, with the exact dead time."""

from collections.abc import Sequence

import numpy as np

from kanident.present.plots import marks
from kanident.present.plots.layout import (
    axis,
    extent,
    figure,
    heading,
    log_axis,
    panel,
    path_name,
    remark,
    stack,
    unlabelled,
)
from kanident.present.plots.marks import Spec
from kanident.schema.arrays import Floats
from kanident.schema.result import Result
from kanident.schema.summary import RecordSummary
from kanident.schema.traces import Traces
from kanident.systems.plant import Plant

# Frequencies on one curve: one for every two or three pixels.
MAX_POINTS = 300
# Frequencies on all curves together, which bounds the size of a plot of many paths.
MAX_PLOT_POINTS = 5000
# This far from every corner the curves have met their asymptotes.
CORNER_MARGIN = 20.0
# Dead time turns the phase without end. One full turn past the rest of the model shows every crossing that matters.
DELAY_PHASE_SHOWN = 360.0


def bode_plot(result: Result, traces: Traces) -> Spec:
    count = min(MAX_POINTS, MAX_PLOT_POINTS // len(result.models))
    sections = []
    for fit in result.fits:
        paths = [
            (model.input, Plant(tuple(function.numerator), tuple(function.denominator), function.delay))
            for model in result.models
            if model.output == fit.output and (function := model.transfer_function)
        ]
        sections.append(_section(fit.output, paths, result.record, count))
    return figure("The Bode plot: gain and phase against frequency.", stack(sections, 30))


def _section(output: str, paths: Sequence[tuple[str | None, Plant]], record: RecordSummary, count: int) -> Spec:
    title = f"Frequency response, {path_name(paths[0][0] if len(paths) == 1 else None, output)}"
    plants = {position: plant for position, (_, plant) in enumerate(paths) if any(plant.numerator)}
    if not plants:
        reason = "No input acts on this output." if paths else "A free response has poles, but no transfer function."
        return remark(reason) | heading(title)
    domain = _frequency_range(list(plants.values()), record)
    gains = []
    phases = []
    gain_range = []
    phase_range = []
    for position, plant in plants.items():
        omega = _frequencies(plant, domain, count)
        with np.errstate(divide="ignore", invalid="ignore"):  # at an undamped pole or zero
            gain = 20 * np.log10(np.abs(plant.frequency_response(omega)))
        rational = rational_phase(plant, omega)
        phase = rational - np.degrees(plant.delay * omega)
        floor = rational.min() - DELAY_PHASE_SHOWN
        name = marks.shown(paths[position][0] or "") if len(paths) > 1 else None
        x = marks.significant(omega)
        gains.append(marks.line(name, {"x": x, "y": marks.rounded(gain)}, marks.colour(position)))
        visible = np.where(phase > floor - 4 * DELAY_PHASE_SHOWN, phase, np.nan)
        phases.append(marks.line(None, {"x": x, "y": marks.rounded(visible)}, marks.colour(position)))
        gain_range.append(gain)
        phase_range.append(np.maximum(phase, floor))
    x_axis = log_axis("Frequency (rad/s)", domain, ruled=True)
    nyquist = np.pi / record.sample_time
    if nyquist < domain[1]:
        unseen: dict[str, list[float]] = {"x": [max(nyquist, domain[0])], "x2": [domain[1]]}
        gains.append(marks.shade("Above the Nyquist frequency", unseen, marks.GREY, 0.15))
        phases.append(marks.shade(None, unseen, marks.GREY, 0.15))
    absent = [marks.shown(name or "") for position, (name, _) in enumerate(paths) if position not in plants]
    gain_axis = axis("Gain (dB)", extent(*gain_range, *(g[:1] + step for g in gain_range for step in (-3, 3))))
    upper = panel(gains, unlabelled(x_axis), gain_axis, 180)
    lower = panel([marks.rule(y=[-180]), *phases], x_axis, _phase_axis(extent(*phase_range, margin=0)), 160)
    return stack([upper | heading(title, f"No path from {', '.join(absent)}" if absent else None), lower])


def _frequency_range(plants: Sequence[Plant], record: RecordSummary) -> tuple[float, float]:
    corners = [abs(root) for plant in plants for root in (*plant.poles, *plant.zeros) if root]
    delays = [1 / plant.delay for plant in plants if plant.delay]
    corners = corners + delays or [1 / (record.end - record.start), 1 / record.sample_time]
    return float(min(corners) / CORNER_MARGIN), float(max(corners) * CORNER_MARGIN)


def _frequencies(plant: Plant, domain: tuple[float, float], count: int) -> Floats:
    """Even on the logarithmic axis, with more around each resonance, which may be narrower than their spacing."""
    offsets = np.array([-8, -4, -2, -1, -0.5, 0, 0.5, 1, 2, 4, 8])
    peaks = [root.imag + offsets * root.real for root in (*plant.poles, *plant.zeros) if root.imag > 0]
    omega = np.unique(np.concatenate([np.geomspace(*domain, count), *peaks]))
    return omega[(omega >= domain[0]) & (omega <= domain[1])]


def rational_phase(plant: Plant, omega: Floats) -> Floats:
    """The phase in degrees without the delay. Each factor 1 − s/root turns by less than 180°, so nothing wraps."""
    s = 1j * omega
    lowest = [np.trim_zeros(np.array(polynomial), "b")[-1] for polynomial in (plant.numerator, plant.denominator)]
    phase = np.full(len(omega), 0.0 if lowest[0] / lowest[1] > 0 else -180.0)
    for sign, roots in ((1, plant.zeros), (-1, plant.poles)):
        for root in roots:
            phase += sign * np.angle(1 - s / root if root else s, deg=True)
    return phase


def _phase_axis(span: tuple[float, float]) -> Spec:
    step = next((step for step in (15, 30, 45, 90) if span[1] - span[0] <= 6 * step), 180)
    ticks = np.arange(np.floor(span[0] / step), np.ceil(span[1] / step) + 1) * step
    return axis(
        "Phase (°)", extent(ticks, margin=0.04), values=(ticks + 0.0).tolist(), tickCount=len(ticks), format="d"
    )
