"""The layers that plots are made of. Each carries its own data, as columns, and its own legend entry.

Users' names go only where Vega-Lite takes text literally: titles of axes and panels, `datum`, and data values.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kanident.schema.arrays import Floats

Spec = dict[str, Any]
Columns = dict[str, Any]  # lists of one length, by field
Values = Sequence[float] | Floats

INK = "#1c2530"
MUTED = "#566271"
GREY = "#8d97a4"
SILVER = "#b0b7c1"
FAINT = "#e6e9ee"
BLUE = "#145db8"
ORANGE = "#e07b00"
GREEN = "#12866b"
RED = "#cc2f3c"
PURPLE = "#a8329b"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, RED, "#2aa5d6", "#8a6a2f", MUTED)
DASHED = (6, 4)

# A millionth of a column's range is finer than any screen or print shows, even zoomed in.
DIGITS = 6
# Longer names would crowd out the plot.
MAX_NAME_LENGTH = 36


def shown(name: str, length: int = MAX_NAME_LENGTH) -> str:
    """A name of bounded length, without the control characters that SVG forbids."""
    text = "".join(character if character.isprintable() else " " for character in name)
    return text if len(text) <= length else text[: length - 1] + "…"


def colour(position: int) -> str:
    return PALETTE[position % len(PALETTE)]


def rounded(values: Values) -> list[float | None]:
    """Short JSON numbers. What is not finite becomes null, which breaks a line."""
    array = np.asarray(values, float)
    finite = np.isfinite(array)
    span = np.ptp(array[finite]) if finite.any() else 0.0
    if 1e-100 < span < 1e100:
        array = np.round(array, DIGITS - int(np.ceil(np.log10(span))))
    column: list[float | None] = array.tolist()
    return column if finite.all() else [value if kept else None for value, kept in zip(column, finite, strict=True)]


def significant(values: Values) -> list[float | None]:
    """Short JSON numbers for a logarithmic axis."""
    return [float(f"{value:.{DIGITS}g}") if 0 < value < np.inf else None for value in values]


def layer(mark: Spec, columns: Columns, **encoding: Spec) -> Spec:
    """Columns named after a position channel are drawn on it."""
    positions = {name: {"field": name, "type": "quantitative"} for name in ("x", "y") if name in columns}
    ends = {name: {"field": name} for name in ("x2", "y2") if name in columns}
    return {
        "data": {"values": [columns]},
        "transform": [{"flatten": list(columns)}],
        "mark": mark,
        "encoding": positions | ends | encoding,
    }


def xy(x: Values, y: Values) -> Columns:
    return {"x": rounded(x), "y": rounded(y)}


def paint(name: str | None, hue: str, **symbol: Any) -> Spec:
    """A colour, with a legend entry where it has a name."""
    if name is None:
        return {"value": hue}
    legend = {"title": None, "clipHeight": 14, **symbol}  # one height, so that the entries line up
    return {"datum": name, "type": "nominal", "scale": {"range": [hue]}, "legend": legend}


def line(name: str | None, columns: Columns, hue: str, dash: Sequence[int] = (), **style: Any) -> Spec:
    mark = {"type": "line", "strokeWidth": 1.8, "strokeJoin": "round", "strokeDash": list(dash), "clip": True} | style
    symbol = {"symbolType": "stroke", "symbolSize": 320, "symbolStrokeWidth": 2, "symbolDash": list(dash)}
    return layer(mark, columns, color=paint(name, hue, **symbol))


def dots(name: str | None, columns: Columns, hue: str, shape: str = "circle", **style: Any) -> Spec:
    mark = {"type": "point", "shape": shape, "filled": True, "size": 14, "opacity": 1} | style
    return layer(mark, columns, color=paint(name, hue, symbolType=shape, symbolSize=50))


def crosses(name: str | None, columns: Columns, hue: str, **style: Any) -> Spec:
    return dots(name, columns, hue, "M-1,-1L1,1M-1,1L1,-1", **{"filled": False, "size": 36} | style)


def shade(name: str | None, columns: Columns, hue: str, opacity: float, kind: str = "rect") -> Spec:
    """A band or a region. A region without x or y spans the panel that way."""
    symbol = paint(name, hue, symbolType="square", symbolSize=130, symbolOpacity=max(opacity, 0.2))
    return layer({"type": kind, "opacity": opacity, "clip": True}, columns, color=symbol)


def rule(hue: str = GREY, **at: Values) -> Spec:
    columns: Columns = {channel: [float(value) for value in values] for channel, values in at.items()}
    return layer({"type": "rule", "color": hue, "strokeWidth": 0.8, "clip": True}, columns)


def words(columns: Columns, **style: Any) -> Spec:
    return layer({"type": "text", "color": MUTED, "fontSize": 11} | style, columns, text={"field": "text"})
