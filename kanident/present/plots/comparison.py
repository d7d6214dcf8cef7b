"""The KAN beside an MLP and an ARX model on the same record: the paper's Figure 4."""

from collections.abc import Sequence

from kanident.present.plots import marks
from kanident.present.plots.layout import axis, extent, figure, heading, panel, quantity, stack, time_axis
from kanident.present.plots.marks import Spec
from kanident.present.plots.signals import drawn_rows, near, samples, time_extent, with_gaps
from kanident.schema.result import Comparison, Result
from kanident.schema.traces import Curve, OutputTrace, Traces

DASHES = {"kan": (), "mlp": marks.DASHED, "arx": (2, 3)}


def comparison_plot(result: Result, traces: Traces) -> Spec:
    sections = [
        stack([_responses(trace, rows, result), _errors(rows)], 18)
        for trace in traces.outputs
        if (rows := [row for row in result.comparisons if row.output == trace.output])
    ]
    return figure("The responses and test errors of the KAN and of the other methods.", stack(sections, 30))


def _responses(trace: OutputTrace, rows: Sequence[Comparison], result: Result) -> Spec:
    channels = 2 * len(result.fits)
    span = extent(trace.measured, trace.symbolic)
    measured = with_gaps(trace.time, drawn_rows(trace.measured, channels), y=trace.measured)
    layers = [samples("Measured", measured, result.record)]
    # A method with several rows, such as the two sizes of MLP, has its curves in the same order.
    curves = {method: iter([curve for curve in trace.others if curve.name == method]) for method in DASHES}
    curves["kan"] = iter([Curve(name="kan", x=trace.time, y=trace.symbolic)])
    for position, row in enumerate(rows):
        if curve := next(curves[row.method], None):
            bounded = near(curve.y, span)
            columns = with_gaps(curve.x, drawn_rows(bounded, channels), y=bounded)
            name = f"MLP {row.structure}" if row.method == "mlp" else row.method.upper()
            layers.append(marks.line(name, columns, marks.colour(position), DASHES[row.method]))
    x = time_axis(time_extent(trace.time))
    y = axis(quantity(trace.output, result.record), span)
    return panel(layers, x, y, 260) | heading(f"Methods compared, {marks.shown(trace.output)}")


def _errors(rows: Sequence[Comparison]) -> Spec:
    """A bar for each method, labelled with its size and time."""
    errors = [row.rmse_test or 0.0 for row in rows]
    layers = []
    for position, error in enumerate(errors):
        bar = {"x": [0], "x2": [error], "y": [-position - 0.3], "y2": [-position - 0.05]}
        layers.append(marks.shade(None, bar, marks.colour(position), 1))
    labels = {"x": [0] * len(rows), "y": [0.2 - k for k in range(len(rows))], "text": [_label(row) for row in rows]}
    layers.append(marks.words(labels, align="left", dx=6, color=marks.INK, fontSize=12))
    x = axis("RMSE on the held-out rows", (0.0, 1.05 * max(errors) or 1.0), grid=False)
    y = {"type": "quantitative", "scale": {"domain": [0.45 - len(rows), 0.55], "nice": False}, "axis": None}
    return panel(layers, x, y, 38 * len(rows))


def _label(row: Comparison) -> str:
    error = "diverged" if row.rmse_test is None else f"{row.rmse_test:.3g}"
    seconds = f"{row.seconds:.2g}" if row.seconds < 10 else f"{row.seconds:.0f}"
    size = f"{marks.shown(row.structure, 60)} · {row.parameter_count:,} parameters"
    return f"{row.method.upper()}: {error} · {size} · {seconds} s"
