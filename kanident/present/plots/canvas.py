"""A diagram of lines, nodes, text and boxed curves, placed in pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kanident.present.plots import marks
from kanident.present.plots.marks import Spec
from kanident.schema.arrays import Floats
from kanident.schema.traces import Edge

CURVE_POINTS = 100  # two for each pixel of a box


@dataclass
class Canvas:
    paths: list[dict[str, Any]] = field(default_factory=list)
    boxes: list[dict[str, Any]] = field(default_factory=list)
    curves: list[dict[str, Any]] = field(default_factory=list)
    nodes: list[dict[str, Any]] = field(default_factory=list)
    texts: list[dict[str, Any]] = field(default_factory=list)

    def path(self, points: Sequence[tuple[float, float]], opacity: float) -> None:
        x, y = np.round(points, 1).T.tolist()
        self.paths.append({"id": len(self.paths), "x": x, "y": y, "opacity": opacity})

    def text(self, x: float, y: float, text: str, size: int = 12, hue: str = marks.INK) -> None:
        self.texts.append({"x": round(x, 1), "y": y, "text": text, "size": size, "hue": hue})

    def node(self, x: float, y: float, sign: str = "", small: bool = False) -> None:
        hue = {"×": marks.ORANGE, "+": marks.MUTED}.get(sign, marks.INK)
        self.nodes.append({"x": round(x, 1), "y": y, "size": 290 if sign else 22 if small else 90, "hue": hue})
        if sign:
            self.text(x, y, sign, 15, "white")

    def function(self, edge: Edge, x: float, y: float, side: float, opacity: float) -> None:
        hue = marks.INK if edge.function == "spline" else marks.BLUE
        common = {"hue": hue, "opacity": opacity}
        self.boxes.append({"x": round(x, 1), "y": y, "size": round(side**2), **common})
        rows = np.unique(np.linspace(0, len(edge.x) - 1, CURVE_POINTS).astype(int))
        across, up = (0.8 * side * _centred(np.asarray(values)[rows]) for values in (edge.x, edge.y))
        points = {"x": np.round(x + across, 1).tolist(), "y": np.round(y - up, 1).tolist()}
        self.curves.append({"id": len(self.curves), **points, **common})

    def layers(self) -> list[Spec]:
        stroke = {"type": "line", "strokeJoin": "round"}
        square = {"type": "point", "shape": "square", "fill": "white", "opacity": 1, "strokeWidth": 1}
        return [
            _placed(self.paths, stroke | {"color": marks.INK, "strokeWidth": 1.1}, opacity="opacity"),
            _placed(self.boxes, square, size="size", stroke="hue", strokeOpacity="opacity"),
            _placed(self.curves, stroke | {"strokeWidth": 1.5}, stroke="hue", opacity="opacity"),
            _placed(self.nodes, {"type": "circle", "opacity": 1}, size="size", fill="hue"),
            _placed(self.texts, {"type": "text", "baseline": "middle"}, size="size", fill="hue", text="text"),
        ]


def _placed(rows: list[dict[str, Any]], mark: Spec, **fields: str) -> Spec:
    """A layer whose fields are used as they stand, without scales."""
    encoding: Spec = {
        channel: {"field": name, "type": "nominal" if name in ("hue", "text") else "quantitative"}
        | ({} if name == "text" else {"scale": None})
        for channel, name in {"x": "x", "y": "y", **fields}.items()
    }
    if mark["type"] != "line":
        return {"data": {"values": rows}, "mark": mark, "encoding": encoding}
    encoding |= {"detail": {"field": "id"}, "order": {"value": None}}
    return {"data": {"values": rows}, "transform": [{"flatten": ["x", "y"]}], "mark": mark, "encoding": encoding}


def _centred(values: marks.Values) -> Floats:
    """Scaled to run from −0.5 to 0.5."""
    array = np.nan_to_num(np.asarray(values, float), posinf=0, neginf=0)
    return np.asarray((array - (array.max() + array.min()) / 2) / (np.ptp(array) or 1))
