"""Poles and zeros in the s-plane."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kanident.present.plots import marks
from kanident.present.plots.layout import axis, cell_width, extent, figure, grid, heading, panel, path_name
from kanident.present.plots.marks import Spec
from kanident.schema.result import Model, Result, Root
from kanident.schema.traces import Traces

# Bounds the figure's height where there are many paths.
MAX_PANELS = 16


def pole_zero_plot(result: Result, traces: Traces) -> Spec:
    """One panel for each path. Many paths share one for each output, to keep the figure in bounds."""
    groups = [[model] for model in result.models]
    if len(groups) > MAX_PANELS:
        groups = [[model for model in result.models if model.output == fit.output] for fit in result.fits]
    columns = min(len(groups), 2)
    panels = [_plane(models, cell_width(columns), 300 if columns == 1 else 190) for models in groups]
    return figure("Poles as crosses and zeros as circles in the s-plane.", grid(panels, columns))


def _plane(models: Sequence[Model], width: float, height: float) -> Spec:
    roots = np.array([complex(root.real, root.imag) for model in models for root in (*model.poles, *model.zeros)])
    reach = float(np.abs(roots).max(initial=0)) or 1.0
    real = extent(roots.real, [-0.5 * reach, 0.1 * reach], margin=0.1)
    imaginary = extent(roots.imag, [-0.4 * reach, 0.4 * reach], margin=0.15)
    poles = [root for model in models for root in model.poles]
    zeros = [root for model in models for root in model.zeros]
    layers = [marks.rule(marks.MUTED, x=[0]), marks.rule(marks.MUTED, y=[0])]
    if poles:
        layers += _roots(marks.crosses("Poles", _columns(poles), marks.BLUE, size=110, strokeWidth=2), poles, -14)
    if zeros:
        circles = marks.dots("Zeros", _columns(zeros), marks.ORANGE, filled=False, size=130, strokeWidth=2)
        layers += _roots(circles, zeros, 16)
    layers.append(marks.shade("Right half-plane", {"x": [0], "x2": [real[1]]}, marks.RED, 0.05))
    title = path_name(models[0].input if len(models) == 1 else None, models[0].output)
    title = f"Poles and zeros, {title}" if width == cell_width(1) else title
    x = axis("Real part (1/s)", real)
    y = axis("Imaginary part (rad/s)", imaginary, tickCount=5)
    return panel(layers, x, y, height, width) | heading(title, _summary(models))


def _summary(models: Sequence[Model]) -> str:
    if len(models) > 1:
        return "The paths from all inputs together"
    function = models[0].transfer_function
    if function and not any(function.numerator):
        return "No path"
    return models[0].structure + (f" ({function.delay:.4g} s, not drawn)" if function and function.delay else "")


def _columns(roots: Sequence[Root]) -> marks.Columns:
    return marks.xy([root.real for root in roots], [root.imag for root in roots])


def _roots(symbols: Spec, roots: Sequence[Root], offset: int) -> list[Spec]:
    """The symbols with a tooltip each, and a count beside a repeated root."""
    columns = symbols["data"]["values"][0] | {"meaning": [_meaning(root) for root in roots]}
    layers = [marks.layer(symbols["mark"], columns, color=symbols["encoding"]["color"], tooltip={"field": "meaning"})]
    if repeated := {root: count for root, count in Counter(roots).items() if count > 1}:
        counts = _columns(list(repeated)) | {"text": [f"({count})" for count in repeated.values()]}
        layers.append(marks.words(counts, dy=offset, color=marks.INK))
    return layers


def _meaning(root: Root) -> str:
    size = abs(complex(root.real, root.imag))
    if root.imag:
        return f"{root.real:.4g} ± {abs(root.imag):.4g}j: ωn = {size:.4g} rad/s, ζ = {-root.real / size:.3g}"
    return f"{root.real:.4g}: τ = {-1 / root.real:.4g} s" if size else "0"
