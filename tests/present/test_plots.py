import json
import re
from xml.etree import ElementTree

import control
import numpy as np
import orjson
import pytest
import vl_convert

from kanident.data import record_from_arrays
from kanident.present.plots import job_plots, line_plot, preview_plot, render
from kanident.present.plots.layout import VEGA_LITE
from kanident.schema.traces import Curve, Drawing, Edge
from kanident.systems.plant import Plant
from tests.page.jobs import ABSENT, INTEGRATING, LAG, RINGING, made_job

ALWAYS = ["response", "residuals", "loss", "network", "bode", "pole_zero"]
JOBS = {
    "dead time": {"plants": [[LAG]]},
    "ringing": {"plants": [[RINGING]], "rows": 3000, "width": ((1, 0), (0, 6), (1, 0))},
    "integrator": {"plants": [[INTEGRATING]], "rows": 8},
    "pure gain": {"plants": [[Plant((3.0,), (1.0,))]]},
    "undamped": {"plants": [[Plant((1.0, 0.0), (1.0, 0.0, 1.0))]]},
    "free response": {"plants": [[RINGING]], "inputs": ()},
    "nanoseconds": {"plants": [[Plant((1e-9,), (1e-9, 1.0), 2e-9)]], "duration": 2e-8},
    "years": {"plants": [[Plant((1e12,), (1e7, 1.0))]], "duration": 1e8},
    "absent paths": {"plants": [[LAG, ABSENT], [ABSENT, ABSENT]], "inputs": ("a", "b"), "outputs": ("c", "d")},
}


def texts(spec):
    root = ElementTree.fromstring(render(spec, "svg"))
    return ["".join(element.itertext()) for element in root.iterfind(".//{*}text")]


def series(spec, name):
    """The columns of the layer with this legend entry."""
    if spec.get("encoding", {}).get("color", {}).get("datum") == name:
        return {key: np.array(column, float) for key, column in spec["data"]["values"][0].items() if key != "meaning"}
    parts = [part for key in ("layer", "vconcat", "concat") for part in spec.get(key, [])]
    return next(filter(None, (series(part, name) for part in parts)), None)


@pytest.mark.parametrize("job", JOBS)
def test_every_plot_renders_with_finite_geometry(job):
    plots = job_plots(*made_job(**JOBS[job]))
    assert list(plots)[:6] == ALWAYS
    for name, spec in plots.items():
        assert "vega-lite" in spec["$schema"]
        svg = render(json.loads(json.dumps(spec, allow_nan=False)), "svg").decode()
        assert not re.search("NaN|Infinity|undefined", svg), name
        assert 500 < float(ElementTree.fromstring(svg).get("width")) < 1000, name


def test_png():
    assert render(job_plots(*made_job([[LAG]]))["bode"], "png").startswith(b"\x89PNG")


def test_the_response_holds_the_traces():
    result, traces = made_job([[LAG]])
    spec = job_plots(result, traces)["response"]
    trace = traces.outputs[0]
    for name, values in (
        ("Measured", trace.measured),
        ("Symbolic model", trace.symbolic),
        ("Spline network", trace.learned),
    ):
        np.testing.assert_allclose(series(spec, name)["y"], values, atol=1e-5)  # six digits of the range
    band = series(spec, "95 % band")
    np.testing.assert_allclose(band["y2"] - band["y"], 2 * np.array(trace.band), atol=2e-5)
    assert series(spec, "Left out")["y"] < 1.1 * max(trace.measured)  # at the edge, though the spike is far off


def test_a_small_change_on_a_large_offset_survives_rounding():
    time = 86_400 + np.arange(50) * 1e-4
    values = 1e6 + 1e-3 * np.sin(np.arange(50))
    drawn = series(line_plot("", "", "", [Curve(name="y", x=time, y=values)]), "y")
    np.testing.assert_allclose([drawn["x"], drawn["y"]], [time, values], rtol=0, atol=1e-8)


@pytest.mark.parametrize("plant", [LAG, RINGING, INTEGRATING, Plant((1.0,), (1.0, 2e-3, 1.0))])
def test_bode_agrees_with_python_control_and_has_the_exact_delay(plant):
    upper, lower = job_plots(*made_job([[plant]]))["bode"]["vconcat"][0]["vconcat"]
    gain = upper["layer"][0]["data"]["values"][0]
    phase = lower["layer"][1]["data"]["values"][0]
    omega = np.array(gain["x"])
    degrees = np.array(phase["y"], float)
    exact = control.tf(plant.numerator, plant.denominator)(1j * omega) * np.exp(-1j * omega * plant.delay)
    drawn = 10 ** (np.array(gain["y"]) / 20) * np.exp(1j * np.radians(degrees))
    shown = np.isfinite(degrees)
    np.testing.assert_allclose(drawn[shown], exact[shown], rtol=1e-2)  # six digits of ω, beside a sharp peak
    assert np.all(np.diff(degrees[shown]) <= 0)  # these plants only lag, so a rise would be a wrap
    dense = np.abs(plant.frequency_response(np.geomspace(omega[0], omega[-1], 200_000)))
    assert max(gain["y"]) == pytest.approx(20 * np.log10(dense.max()), abs=0.05)


def test_what_cannot_be_drawn_is_said():
    assert "no transfer function" in " ".join(texts(job_plots(*made_job(**JOBS["free response"]))["bode"]))
    said = texts(job_plots(*made_job(**JOBS["absent paths"]))["bode"])
    assert {"No path from b", "No input acts on this output."} <= set(said)


def test_a_repeated_pole_is_counted():
    spec = job_plots(*made_job([[Plant((1.0,), (1.0, 3.0, 3.0, 1.0))]]))["pole_zero"]
    np.testing.assert_allclose(series(spec, "Poles")["x"], [-1, -1, -1])
    assert "(3)" in texts(spec)


def test_the_network_shows_each_stage_function_and_product():
    said = texts(job_plots(*made_job([[LAG]], width=((1, 0), (1, 2), (1, 0))))["network"])
    assert {"Trained", "Pruned", "Symbolic", "[1, [1, 2], 1]"} <= set(said)
    assert (said.count("×"), said.count("sin")) == (3 * 2, 5 + 3)


def test_an_equations_edges_are_matched_with_their_splines():
    result, traces = made_job([[LAG]])
    x = np.linspace(1, 2, 9)

    def drawing(stage, products, *edges):
        """Each edge is a source, a subnode, a function and its values."""
        made = [Edge(layer=0, source=a, subnode=b, score=1, function=name, x=x, y=y) for a, b, name, y in edges]
        width = [(2, 0), (1, products), (1, 0)]
        return Drawing(stage=stage, width=width, input_names=["y", "u"], output_name="y'", edges=made)

    learned = drawing("pruned", 1, (0, 0, "spline", x**2 + 5), (1, 1, "spline", -3 * x), (0, 2, "spline", x**3 / 3))
    fixed = drawing("symbolic", 1, (0, 0, "square", x**2), (0, 1, "cube", x**3), (1, 2, "x", x))
    network = result.networks[0].model_copy(update={"target": "equation"})
    trace = traces.networks[0].model_copy(update={"drawings": [learned, fixed]})
    job = result.model_copy(update={"networks": [network]}), traces.model_copy(update={"networks": [trace]})
    spec = job_plots(*job)["edges"]
    for panel, expected in zip(spec["concat"], (x**2, x**3, x), strict=True):
        np.testing.assert_allclose(series(panel, "Learned spline")["y"], expected, atol=1e-4)
    assert {"Edge from y: cube", "Multiplies an edge from u"} <= set(texts(spec))


def test_the_largest_job_stays_under_two_megabytes():
    names = {"inputs": [f"u{k}" for k in range(8)], "outputs": [f"y{k}" for k in range(8)]}
    job = made_job([[RINGING] * 8] * 8, **names, rows=4000, width=((1, 0), (12, 12), (12, 12), (1, 0)))
    size = len(orjson.dumps(job_plots(*job)))
    assert size < 2e6


def test_the_preview_of_a_long_record_keeps_its_spike_and_its_gap():
    time = np.arange(200_000.0)
    values = np.where(time > 100, 1 - np.exp(-time / 2e4), 0)
    values[50_001] = 9
    values[120_000:150_000] = np.nan
    spec = preview_plot(record_from_arrays(time, values, (time > 100) * 1.0))
    drawn = spec["vconcat"][0]["layer"][0]["data"]["values"][0]
    assert len(drawn["y"]) < 2000
    assert 9 in drawn["y"]
    assert 120_000 < drawn["x"][drawn["y"].index(None)] < 150_000


def computed(node):
    """Every string that Vega evaluates or follows as a path."""
    items = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, value in items:
        if key in ("signal", "expr", "update", "test", "field", "groupby", "as") and not isinstance(value, dict):
            yield json.dumps(value)
        elif key != "values":
            yield from computed(value)


@pytest.mark.parametrize("name", ['ZZ\\" + alert(1) + "', "ZZ.a[0]'</text><script>&", "ZZ\x00\x1b\n" + "long" * 50])
def test_names_stay_text(name):
    job = made_job([[LAG, RINGING]], inputs=(name + "1", "__proto__"), outputs=(name,))
    plots = job_plots(*job) | {"line": line_plot(name, name, name, [Curve(name=name, x=[0, 1], y=[0, 1])])}
    for spec in plots.values():
        assert not [text for text in computed(vl_convert.vegalite_to_vega(spec, VEGA_LITE)) if "ZZ" in text]
        assert any((name if name.isprintable() else "ZZ   long") in text for text in texts(spec))
