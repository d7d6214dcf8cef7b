"""The edges of a nonlinear equation in the record's units: each fixed shape beside the spline that it replaced."""

import numpy as np

from kanident.present.plots import marks
from kanident.present.plots.layout import axis, cell_width, extent, figure, grid, heading, panel, quantity
from kanident.present.plots.marks import Spec
from kanident.schema.arrays import Floats
from kanident.schema.result import Result
from kanident.schema.traces import Drawing, Edge, Traces


def equation_drawings(result: Result, traces: Traces) -> dict[str, Drawing]:
    """By stage; empty where there is no equation."""
    return {
        drawing.stage: drawing
        for network, trace in zip(result.networks, traces.networks, strict=True)
        if network.target == "equation"
        for drawing in trace.drawings
        if any(edge.layer == 0 for edge in drawing.edges)
    }


def edges_plot(result: Result, traces: Traces) -> Spec:
    drawings = equation_drawings(result, traces)
    *_, final = drawings.values()
    learned = _by_place(drawings["pruned"]) if "pruned" in drawings else []
    columns = {"y": result.equation.output, "u": result.equation.input} if result.equation else {}
    meanings = {symbol: quantity(name, result.record) for symbol, name in columns.items() if name != symbol}
    panels = []
    for place, edge in _by_place(final):
        spline = next((other for other_place, other in learned if other_place == place), None)
        panels.append(_panel(edge, spline, *place, final.output_name, meanings))
    return figure("The function on each edge of the nonlinear equation.", grid(panels, 2))


def _by_place(drawing: Drawing) -> list[tuple[tuple[str, str | None], Edge]]:
    """Each edge from an input, with its variable and, in a product, the other factor's."""
    edges = [edge for edge in drawing.edges if edge.layer == 0]
    adding = drawing.width[1][0]

    def partner(edge: Edge) -> str | None:
        other = adding + ((edge.subnode - adding) ^ 1) if edge.subnode >= adding else None
        return next((drawing.input_names[one.source] for one in edges if one.subnode == other), None)

    return [((drawing.input_names[edge.source], partner(edge)), edge) for edge in edges]


def _panel(
    edge: Edge, spline: Edge | None, variable: str, partner: str | None, rate: str, meanings: dict[str, str]
) -> Spec:
    layers = [marks.line("In the equation", marks.xy(edge.x, edge.y), marks.BLUE)]
    values = [np.asarray(edge.y)]
    if spline:
        values.append(_aligned(spline, edge, in_product=partner is not None))
        layers.append(marks.line("Learned spline", marks.xy(spline.x, values[-1]), marks.ORANGE, marks.DASHED))
    meaning = f"{variable}: {meanings[variable]}" if variable in meanings else variable
    x = axis(meaning, extent(edge.x, margin=0), tickCount=5)
    y = axis(f"Factor of a term in {rate}" if partner else f"Term in {rate}", extent(*values), tickCount=5)
    shapes = ("linear" if shape == "x" else shape.replace("_", " ") for shape in edge.function.split(" + "))
    title = f"Edge from {variable}: {' + '.join(shapes)}"
    remark = f"Multiplies an edge from {partner}" if partner else None
    return panel(layers, x, y, 200, cell_width(2)) | heading(title, remark)


def _aligned(spline: Edge, edge: Edge, in_product: bool) -> Floats:
    """Terms of a sum can trade a constant, and factors of a product a scale, without changing the equation."""
    learned = np.asarray(spline.y)
    target = np.interp(spline.x, edge.x, edge.y)
    if in_product:
        return np.asarray(learned * (learned @ target) / (learned @ learned or 1))
    return np.asarray(learned + np.mean(target - learned))
