"""Axes, panels, and the figure that stacks them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kanident.present.plots.marks import FAINT, GREY, INK, MUTED, Spec, Values, shown, words
from kanident.schema.summary import RecordSummary

VEGA_LITE = "6.4"
# In pixels: fits the report's column and a notebook's cell.
WIDTH = 720
FONT = "Helvetica, Arial, Liberation Sans, sans-serif"

# Outside this range a tick's label is shorter with an exponent.
PLAIN_NUMBERS = (1e-3, 1e7)
MAX_DECADES = 8  # beyond it a logarithmic axis skips some
TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"), (1e-12, "ps"))

CONFIG = {
    "font": FONT,
    "aria": False,  # it would repeat every point in words, and splice titles into expressions
    "padding": 12,
    "view": {"stroke": "#b9c0ca"},
    "axis": {
        "domain": False,
        "gridColor": FAINT,
        "tickColor": GREY,
        "tickSize": 4,
        "labelColor": MUTED,
        "labelFontSize": 11,
        "labelPadding": 4,
        "labelSeparation": 6,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "axisX": {"tickCount": 8},
    "axisY": {"minExtent": 44},
    "legend": {
        "orient": "top",
        "offset": 6,
        "labelColor": INK,
        "labelFontSize": 12,
        "labelLimit": 220,
        "layout": {"top": {"margin": 18}},
    },
    "title": {
        "anchor": "start",
        "frame": "group",
        "color": INK,
        "fontSize": 13,
        "offset": 8,
        "subtitleColor": MUTED,
        "subtitleFontSize": 12,
        "subtitlePadding": 4,
    },
}


def extent(*columns: Values, margin: float = 0.05) -> tuple[float, float]:
    """The range of the finite values, with room around them."""
    values = np.concatenate([np.asarray(column, float) for column in columns])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    room = margin * (high - low) if high > low else 0.1 * abs(high) or 1.0
    return low - room, high + room


def axis(title: str | None, domain: tuple[float, float], **style: Any) -> Spec:
    plain = PLAIN_NUMBERS[0] < max(map(abs, domain)) < PLAIN_NUMBERS[1]
    labels = {"format": ",f"} if plain else {"labelExpr": "datum.value ? format(datum.value, '.10~e') : '0'"}
    scale = {"domain": list(domain), "nice": False, "zero": False}
    return {"type": "quantitative", "scale": scale, "axis": {"title": title, **labels, **style}}


def time_axis(domain: tuple[float, float], title: str = "Time") -> Spec:
    """The data stay in seconds. Only the labels take a smaller unit."""
    size, unit = next((pair for pair in TIME_UNITS if max(map(abs, domain)) >= 0.1 * pair[0]), TIME_UNITS[-1])
    return axis(f"{title} ({unit})", domain, labelExpr=f"format(datum.value / {size}, ',.12~r')")


def log_axis(title: str | None, domain: tuple[float, float], *, ruled: bool = False) -> Spec:
    """Labelled at powers of ten, and between them where the range is short. `ruled` adds lines at 2 to 9 times them."""
    low, high = np.log10(domain)
    decades = np.arange(np.floor(low), np.ceil(high) + 1, np.ceil((high - low) / MAX_DECADES))

    def ticks(factors: Sequence[int]) -> list[float]:
        return [float(f"{factor}e{int(decade)}") for decade in decades for factor in factors]

    labelled = ticks(range(1, 10) if high - low < 0.7 else (1, 2, 5) if high - low < 2.5 else (1,))
    plain = domain[0] >= PLAIN_NUMBERS[0] / 100 and domain[1] <= PLAIN_NUMBERS[1]
    is_labelled = f"indexof({labelled}, datum.value) >= 0"
    style = {
        "title": title,
        "values": ticks(range(1, 10)) if ruled and high - low <= MAX_DECADES else labelled,
        "labelExpr": f"{is_labelled} ? format(datum.value, '{',~r' if plain else '~e'}') : ''",
        "tickCount": 10 * len(decades),  # or Vega would thin the values
        "labelOverlap": False,
        "gridOpacity": {"condition": {"test": is_labelled, "value": 1}, "value": 0.45},
    }
    return {"type": "quantitative", "scale": {"type": "log", "domain": list(domain), "nice": False}, "axis": style}


def unlabelled(upper: Spec) -> Spec:
    """The axis of a panel that has another beneath it."""
    return upper | {"axis": upper["axis"] | {"title": None, "labels": False, "ticks": False}}


def quantity(name: str, summary: RecordSummary) -> str:
    """A channel's name with its unit, unless the name holds it already."""
    unit = unit_of(name, summary)
    return shown(name) if not unit or f"({unit})" in name or f"[{unit}]" in name else f"{shown(name)} ({unit})"


def percent(fit: float) -> str:
    """Rounded down, so that only an exact fit reads 100 %."""
    return f"{np.floor(fit * 10 + 1e-6) / 10:.1f} %".replace("-", "−")


def unit_of(name: str, summary: RecordSummary) -> str | None:
    return next((shown(column.unit) for column in summary.columns if column.name == name and column.unit), None)


def path_name(source: str | None, output: str) -> str:
    return shown(output) if source is None else f"{shown(source)} → {shown(output)}"


def heading(title: str | None, subtitle: str | Sequence[str] | None = None) -> Spec:
    return {"title": {"text": title} | ({"subtitle": subtitle} if subtitle else {})} if title else {}


def panel(layers: Sequence[Spec], x: Spec, y: Spec, height: float, width: float = WIDTH) -> Spec:
    """Layers on common axes. Each keeps its own colour scale, so that its legend entry has its own symbol."""
    return {
        "width": width,
        "height": height,
        "layer": [_on_axes(layer, x=x, y=y) for layer in layers],
        "resolve": {"scale": {"color": "independent"}},
    }


def _on_axes(layer: Spec, **axes: Spec) -> Spec:
    encoding = {
        name: channel | axes.get(name, {}) if "field" in channel else channel
        for name, channel in layer["encoding"].items()
    }
    return layer | {"encoding": encoding}


def remark(text: str) -> Spec:
    """Stands where there is nothing to draw, and says why."""
    return words({"text": [text]}, fontSize=12) | {"width": WIDTH, "height": 60}


def stack(panels: Sequence[Spec], spacing: int = 10) -> Spec:
    return {"vconcat": list(panels), "spacing": spacing, "resolve": {"scale": {"color": "independent"}}}


def grid(panels: Sequence[Spec], columns: int) -> Spec:
    return {"concat": list(panels), "columns": columns, "spacing": 18, "resolve": {"scale": {"color": "independent"}}}


def cell_width(columns: int) -> float:
    """The width of each of several panels that together are as wide as one."""
    axis_and_spacing = 82
    return round((WIDTH - (columns - 1) * axis_and_spacing) / columns)


def figure(description: str, body: Spec) -> Spec:
    schema = f"https://vega.github.io/schema/vega-lite/v{VEGA_LITE.partition('.')[0]}.json"
    return {"$schema": schema, "description": description, "background": "white", **body, "config": CONFIG}
