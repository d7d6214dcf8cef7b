"""The network as the paper's Figure 1 draws it: input below, output above, and on each edge its function."""

from collections.abc import Sequence

import numpy as np

from kanident.present.plots import marks
from kanident.present.plots.canvas import Canvas
from kanident.present.plots.layout import WIDTH, figure, heading, path_name, remark, stack
from kanident.present.plots.marks import Spec
from kanident.schema.result import Network, Result
from kanident.schema.traces import Drawing, Edge, NetworkTrace, Traces

Point = tuple[float, float]

# More networks than this would make a figure too tall to render.
MAX_NETWORKS = 9
# More edges than this in a layer would be too small to read.
MAX_LAYER_EDGES = 24
MAX_PLOT_EDGES = 400  # at about 1.5 kB each
STAGE_TITLES = {"trained": "Trained", "pruned": "Pruned", "symbolic": "Symbolic"}
# Names that are wider than a box.
SHORT_NAMES = {
    "square": "x²",
    "cube": "x³",
    "quartic": "x^4",
    "sqrt": "√x",
    "signed_square": "x|x|",
    "signed_sqrt": "±√|x|",
    "reciprocal": "1/x",
    "saturation": "sat",
    "dead_zone": "dead",
}

# From one edge's box to the next, in pixels like all the lengths below.
PITCH = 56
# Drawings share a row only if their boxes stay this far apart.
MIN_PITCH = 38
# Room for a drawing's title.
MIN_DRAWING_WIDTH = 110
# Between drawings in a row.
DRAWING_GAP = 28
# Room for a box and the lines to and from it.
LAYER_HEIGHT = 108
# More room, in a layer with multiplication nodes.
PRODUCT_HEIGHT = 24
# Room for a function's name beside its box.
NAME_HEIGHT = 14
# Keeps a shallow network from looking squat.
MIN_HEIGHT = 290
# Room for the title and the output's name.
ABOVE = 68
# Room for the inputs' names.
BELOW = 34


def drawn_networks(result: Result, traces: Traces) -> tuple[list[tuple[Network, NetworkTrace]], list[Spec]]:
    """The networks that a plot has room for, and a remark where that is not all of them."""
    networks = [pair for pair in zip(result.networks, traces.networks, strict=True) if pair[0].stages]
    if not networks:
        return [], [remark("No network was trained.")]
    edges = np.cumsum([sum(map(_edge_count, trace.drawings)) for _, trace in networks[:MAX_NETWORKS]])
    count = int(np.sum(edges <= MAX_PLOT_EDGES))
    omitted = [remark(f"Only the first {count} of {len(networks)} networks are drawn.")] * (count < len(networks))
    return networks[:count], omitted


def network_name(network: Network) -> str:
    return path_name(network.input, network.output) + (", nonlinear equation" if network.target == "equation" else "")


def network_plot(result: Result, traces: Traces) -> Spec:
    networks, remarks = drawn_networks(result, traces)
    legend = "Each box holds an edge's function; the fainter an edge, the less it adds. × marks a multiplication node."
    panels = [
        _panel(trace.drawings) | heading(f"Network, {network_name(network)}", None if position else legend)
        for position, (network, trace) in enumerate(networks)
    ]
    spec = figure("The network after training, after pruning and in symbolic form.", stack([*panels, *remarks], 30))
    return spec | {"usermeta": {"min_width": WIDTH, "max_width": WIDTH}}


def _panel(drawings: Sequence[Drawing]) -> Spec:
    """The drawings side by side where they fit, else the first above the others."""
    if not drawings:
        return remark("This network left no drawing.")
    fits = sum(_width(drawing, MIN_PITCH) + DRAWING_GAP for drawing in drawings) <= WIDTH + DRAWING_GAP
    canvas = Canvas()
    top = 0
    for row in [drawings] if fits or len(drawings) == 1 else [drawings[:1], drawings[1:]]:
        room = WIDTH - DRAWING_GAP * (len(row) - 1)
        pitch = next((p for p in range(PITCH, 8, -1) if sum(_width(drawing, p) for drawing in row) <= room), 8)
        spare = (WIDTH - sum(_width(drawing, pitch) for drawing in row)) / len(row)
        left = spare / 2
        height = max(MIN_HEIGHT, *(sum(_layer_heights(drawing)) for drawing in row))
        for drawing in row:
            _draw(canvas, drawing, left, top, height, pitch)
            left += _width(drawing, pitch) + spare
        top += ABOVE + BELOW + height
    return {"width": WIDTH, "height": top, "view": {"stroke": None}, "layer": canvas.layers()}


def _strongest(drawing: Drawing, layer: int) -> list[Edge]:
    edges = sorted((edge for edge in drawing.edges if edge.layer == layer and edge.x), key=lambda edge: -edge.score)
    return sorted(edges[:MAX_LAYER_EDGES], key=lambda edge: (edge.subnode, edge.source))


def _edge_count(drawing: Drawing) -> int:
    return sum(len(_strongest(drawing, layer)) for layer in range(len(drawing.width)))


def _width(drawing: Drawing, pitch: int) -> int:
    slots = max(max(len(_strongest(drawing, layer)), sum(nodes)) for layer, nodes in enumerate(drawing.width))
    return max(MIN_DRAWING_WIDTH, slots * pitch)


def _layer_heights(drawing: Drawing) -> list[int]:
    return [LAYER_HEIGHT + PRODUCT_HEIGHT * bool(products) for _, products in drawing.width[1:]]


def _spread(count: int, left: float, right: float) -> list[float]:
    return [left + (right - left) * (position + 0.5) / count for position in range(count)]


def _draw(canvas: Canvas, drawing: Drawing, left: float, top: int, height: int, pitch: int) -> None:
    right = left + _width(drawing, pitch)
    middle = (left + right) / 2
    base = top + ABOVE + height
    shape = ", ".join(f"[{adding}, {products}]" if products else str(adding) for adding, products in drawing.width)
    strongest = f", the {_edge_count(drawing)} strongest edges" * (_edge_count(drawing) < len(drawing.edges))
    canvas.text(middle, top + 10, STAGE_TITLES[drawing.stage], 13)
    canvas.text(middle, top + 27, f"[{shape}]{strongest}", 11, marks.MUTED)
    canvas.text(middle, top + ABOVE - 19, marks.shown(drawing.output_name, 20))
    nodes = _spread(sum(drawing.width[0]), left, right)
    for x, name in zip(nodes, drawing.input_names, strict=False):
        canvas.node(x, base)
        canvas.text(x, base + 16, marks.shown(name, 20))
    least = _layer_heights(drawing)
    for layer, rise in enumerate(round(part * height / sum(least)) for part in least):
        adding, products = drawing.width[layer + 1]
        subnodes = _spread(adding + products * drawing.arity, left, right)
        edges = _strongest(drawing, layer)
        level = base - rise
        box_level = round((base + level + PRODUCT_HEIGHT * bool(products) + NAME_HEIGHT) / 2)
        for edge, x in zip(edges, _spread(len(edges), left, right), strict=True):
            end = (subnodes[edge.subnode], level + PRODUCT_HEIGHT * (edge.subnode >= adding))
            _edge(canvas, edge, (nodes[edge.source], base), (x, box_level), end, 0.8 * pitch, _opacity(edge, drawing))
        nodes = _nodes(canvas, subnodes, adding, drawing.arity, level)
        base = level


def _nodes(canvas: Canvas, subnodes: Sequence[float], adding: int, arity: int, level: int) -> list[float]:
    """Draws a layer's nodes, each product above its subnodes, and returns where they stand."""
    nodes = list(subnodes[:adding])
    for x in nodes:
        canvas.node(x, level, "+")
    for first in range(adding, len(subnodes), arity):
        factors = subnodes[first : first + arity]
        nodes.append(sum(factors) / arity)
        canvas.node(nodes[-1], level, "×")
        for x in factors:
            canvas.node(x, level + PRODUCT_HEIGHT, small=True)
            canvas.path([(x, level + PRODUCT_HEIGHT), (nodes[-1], level)], 0.8)
    return nodes


def _opacity(edge: Edge, drawing: Drawing) -> float:
    """It follows the attribution as in pykan, but never reaches zero. Every symbolic edge is part of the formula."""
    if drawing.stage == "symbolic":
        return 1.0
    return round(0.15 + 0.85 * float(np.tanh(3 * max(np.nan_to_num(edge.score), 0))), 2)


def _edge(canvas: Canvas, edge: Edge, start: Point, box: Point, end: Point, side: float, opacity: float) -> None:
    """A fixed function is named above its box."""
    fixed = edge.function != "spline"
    x, y = box
    canvas.path([start, (x, y + side / 2)], opacity)
    canvas.path([(x, y - side / 2 - NAME_HEIGHT * fixed), end], opacity)
    canvas.function(edge, x, y, side, opacity)
    if fixed:
        name = "+".join(SHORT_NAMES.get(part, part) for part in edge.function.split(" + "))
        canvas.text(x, round(y - side / 2 - 8), name, 11, marks.BLUE if opacity > 0.5 else marks.GREY)
