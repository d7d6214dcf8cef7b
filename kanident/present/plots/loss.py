"""The training error through the stages. Each stage gets the same width, however many iterations it took."""

from collections.abc import Sequence

import numpy as np

from kanident.data.thinning import thin
from kanident.present.plots import marks
from kanident.present.plots.layout import figure, heading, log_axis, panel, stack, unit_of
from kanident.present.plots.marks import Spec
from kanident.present.plots.network import drawn_networks, network_name
from kanident.schema.result import Network, Result, Stage
from kanident.schema.traces import Traces

# A stage is some hundred pixels wide, and its curve is smooth.
MAX_STAGE_POINTS = 40
MIN_WIDTH = 600  # for the stages' labels
# The share of a stage's width that is left empty on each side of its curve.
STAGE_MARGIN = 0.1


def loss_plot(result: Result, traces: Traces) -> Spec:
    networks, remarks = drawn_networks(result, traces)
    panels = [_stages(network, trace.losses, unit_of(network.output, result.record)) for network, trace in networks]
    spec = figure("The training and test error at each stage of the procedure.", stack([*panels, *remarks], 30))
    return spec | {"usermeta": {"min_width": MIN_WIDTH}}


def _stages(network: Network, losses: Sequence[Sequence[float]], unit: str | None) -> Spec:
    stages = network.stages
    height = 220
    curves = [np.asarray(loss or [stage.rmse_train], float) for stage, loss in zip(stages, losses, strict=True)]
    trains, tests = np.array([(stage.rmse_train, stage.rmse_test) for stage in stages], float).T
    domain = _range(np.concatenate([*curves, trains, tests]))
    x = list[float]()
    y = list[float]()
    for position, curve in enumerate(curves):
        rows = thin(curve, MAX_STAGE_POINTS)
        x += (position + 1 - STAGE_MARGIN - (1 - 2 * STAGE_MARGIN) * (1 - (rows + 1) / len(curve))).tolist()
        y += curve[rows].tolist()
    ends = marks.rounded([position + 1 - STAGE_MARGIN for position in range(len(stages))])

    def errors(values: marks.Values) -> list[float | None]:
        return marks.significant(np.maximum(values, domain[0]))  # an exact fit has no logarithm

    symbolic = [position for position, stage in enumerate(stages) if stage.grid is None]
    labels = {"x": [position + 0.5 for position in range(len(stages))], "text": [_label(stage) for stage in stages]}
    layers = [
        marks.rule(marks.FAINT, x=range(1, len(stages))),
        marks.line("Loss by iteration", {"x": marks.rounded(x), "y": errors(y)}, marks.BLUE),
        marks.dots("Training rows", {"x": ends, "y": errors(trains)}, marks.BLUE, size=24),
        marks.dots("Held-out rows", {"x": ends, "y": errors(tests)}, marks.ORANGE, "diamond", size=110, filled=False),
        marks.shade("Symbolic edges", {"x": symbolic, "x2": [k + 1 for k in symbolic]}, marks.GREEN, 0.07),
        marks.words(labels, y=height + 7, baseline="top", lineBreak="\n", lineHeight=14),
    ]
    x_axis = {"type": "quantitative", "scale": {"domain": [0, len(stages)], "nice": False}, "axis": None}
    y_axis = log_axis(f"RMSE ({unit})" if unit else "RMSE", domain)
    return panel(layers, x_axis, y_axis, height) | heading(f"Error by stage, {network_name(network)}")


def _range(errors: marks.Values) -> tuple[float, float]:
    positive = [float(error) for error in errors if 0 < error < np.inf] or [1.0]
    room = max(1.3, (max(positive) / min(positive)) ** 0.06)
    return min(positive) / room, max(positive) * room


def _label(stage: Stage) -> str:
    details = [f"grid {stage.grid}"] * (stage.grid is not None) + [f"{stage.iterations} it."] * bool(stage.iterations)
    return "\n".join([stage.name, *details])
