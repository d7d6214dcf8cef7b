"""Simulates a plant and recovers its equation, through the whole pipeline."""

from functools import cache

import numpy as np
import pytest
import sympy

from benchmarks.nonlinear_plants import Law, fresh_fit, integrate, nonlinear_record
from kanident.data import record_from_arrays
from kanident.estimation.bins import lay_out
from kanident.estimation.observations import unanchored
from kanident.estimation.runs import prepare
from kanident.pipeline import identify
from kanident.present.plots import job_plots
from kanident.schema.options import Options
from kanident.structures.equation import law
from kanident.structures.equation.search import Search
from kanident.structures.linear.constraints import Constraints
from kanident.systems.equation_simulation import simulate_equation
from tests.equations import edge, term


def identified(t, y, u, **options):
    return identify(record_from_arrays(t, y, u), Options(**{"nonlinear": True, **options}))


@cache
def case(name, condition="steps"):
    record = nonlinear_record(name, condition, seed=7)
    return record, identified(record.t, record.y, record.u)


def shapes(equation):
    return {"*".join(sorted(f"{f.shape}({f.variable})" for f in t.factors)) for t in equation.terms if t.factors}


def codes(result):
    return {notice.code for notice in result.notices}


@pytest.mark.parametrize(
    ("name", "condition", "expected"),
    [
        ("tank", "steps", "x(u) sqrt(y)"),
        ("pendulum", "gaps", "x(u) x(dy) sin(y)"),
        ("duffing", "clean", "x(u) x(dy) x(y) cube(y)"),
        ("position_dependent_damping", "random", "x(u) x(dy) x(y) square(y)*x(dy)"),
        ("saturation", "sines", "saturation(u) x(y)"),
        ("dead_zone", "uneven", "dead_zone(u) x(dy) x(y)"),
        ("coulomb_friction", "spikes", "x(u) x(dy) sign(dy) x(y)"),
        ("exponential_valve", "noisy", "exp(u) x(y)"),
        ("servo", "steps", "tanh(u) x(dy)"),
        ("delayed_valve", "steps", "square(u) x(y)"),
        ("quick_lags", "steps", "square(u) x(y) x(dy)"),
        ("heat_exchanger", "steps", "x(u) x(y) x(u)*x(y)"),
        ("pressure_in_pascal", "steps", "x(u) signed_square(y)"),
    ],
)
def test_the_law_is_found(name, condition, expected):
    record, found = case(name, condition)
    equation = found.result.equation
    assert (equation.order, shapes(equation)) == (record.law.order, set(expected.split()))
    assert equation.delay == pytest.approx(record.law.delay, rel=0.02)
    assert fresh_fit(record, equation.order, equation.rhs, equation.delay) > 99


@pytest.mark.parametrize("name", ["dead_zone", "duffing", "pendulum"])
def test_the_walk_finds_the_second_order_where_only_networks_of_the_first_are_left(name, monkeypatch):
    first = Search._first.func
    monkeypatch.setattr(Search, "_first", property(lambda search: [f for f in first(search) if f.structure.order == 1]))
    record = nonlinear_record(name, "steps", seed=3)
    found = identified(record.t, record.y, record.u)
    assert found.result.equation.order == 2
    assert found.result.equation.fit_percent > 97
    assert "edges" in job_plots(found.result, found.traces)


def test_a_plant_that_settles_within_a_row_gets_its_static_curve():
    record, found = case("flow_loop")
    assert fresh_fit(record, found.result.equation.order, found.result.equation.rhs, found.result.equation.delay) > 99


def test_coefficients_are_exact_without_noise():
    record, found = case("duffing", "clean")
    ours, true = (sympy.sympify(rhs).as_coefficients_dict() for rhs in (found.result.equation.rhs, record.law.rhs))
    # The record's own integrator is no better than this.
    assert {key: float(c) for key, c in ours.items()} == pytest.approx({k: float(c) for k, c in true.items()}, rel=1e-4)


def test_an_edge_that_matches_nothing_stays_a_spline_and_says_so():
    record, found = case("odd_valve", "random")
    equation = found.result.equation
    assert equation.splines == ("u",) and "spline_edge" in codes(found.result)
    assert "Piecewise" in equation.rhs and fresh_fit(record, 1, equation.rhs, equation.delay) > 98


def test_the_result_reports_what_ran():
    record, found = case("tank")
    equation = found.result.equation
    stages = found.result.networks[-1].stages
    assert [stage.name for stage in stages] == ["train", "prune", "retrain", "symbolize", "final"]
    assert (stages[0].width, stages[-1].width) == ([2, (1, 1), 1], [2, (1, 0), 1])
    assert equation.ranges["u"] == (0.4, 3)
    assert equation.ranges["y"] == pytest.approx((record.y.min(), record.y.max()), abs=0.2)
    assert equation.rmse_test == pytest.approx(0.005 * np.ptp(record.y), rel=0.15)
    simulated = simulate_equation(equation, record.t, record.u, equation.initial_output)
    assert equation.fit_percent == pytest.approx(100 * (1 - np.std(simulated - record.y) / np.std(record.y)), abs=0.01)
    assert equation.linear_fit_percent == pytest.approx(
        identified(record.t, record.y, record.u, nonlinear=False).result.fits[0].fit_percent, abs=1
    )
    assert "edges" in job_plots(found.result, found.traces)


def test_column_names_stay_out_of_the_text_and_a_rerun_is_the_same():
    record, found = case("tank")
    equation = identified(record.t, {"level; x": record.y}, {"__import__": record.u}).result.equation
    assert equation.input == "__import__" and equation.rhs == found.result.equation.rhs
    assert sympy.sympify(equation.rhs).free_symbols == set(sympy.symbols("u y"))


@pytest.mark.parametrize(("seconds", "size"), [(1e-6, 1e-9), (1e5, 1e8)])
def test_units_change_only_the_coefficients(seconds, size):
    record = nonlinear_record("drag", "steps", seed=7)
    equation = identified(record.t * seconds, record.y * size, record.u / size).result.equation
    assert shapes(equation) == {"x(u)", "signed_square(y)"} and equation.fit_percent > 98


def test_a_long_record_is_searched_on_a_stretch_and_scored_on_all():
    law = Law(1, "u - y*Abs(y)", (-3, 3), 1)
    rng = np.random.default_rng(0)
    t = 0.1 * np.arange(60_000)
    u = np.repeat(rng.uniform(-3, 3, 3000), 20)
    equation = identified(t, integrate(law, t, u, 0.0) + rng.normal(0, 0.02, len(t)), u).result.equation
    assert shapes(equation) == {"x(u)", "signed_square(y)"}
    assert equation.rmse_test == pytest.approx(0.02, rel=0.05)


def test_a_pause_far_longer_than_the_test_does_no_harm():
    record = nonlinear_record("tank", "steps", seed=7)
    equation = identified(np.where(record.t > 71.5, record.t + 2e4, record.t), record.y, record.u).result.equation
    assert shapes(equation) == {"x(u)", "sqrt(y)"}


@pytest.mark.parametrize("flaw", ["one_spike", "noise"])
def test_a_record_with_no_law_in_it_gets_no_equation(flaw):
    record = nonlinear_record("tank", "steps", seed=7)
    row = np.arange(1800)
    outputs = {
        "one_spike": 1.0 * (row == 900),
        "noise": np.random.default_rng(0).normal(size=1800),
    }
    result = identified(record.t, outputs[flaw], record.u).result
    assert result.equation is None and "no_equation" in codes(result)


@pytest.mark.parametrize("drift", [0, 0.01])
@pytest.mark.parametrize(("order", "rhs"), [(1, "2*u - y + 5"), (2, "u - 0.6*dy - y")])
def test_a_linear_plant_keeps_its_linear_model(order, rhs, drift):
    rng = np.random.default_rng(1)
    t = 0.1 * np.arange(1200)
    u = np.repeat([0, *rng.uniform(-1, 1, 7)], 150)
    y = integrate(Law(order, rhs, (-1, 1), 15), t, u, 5.0 * (order == 1))
    result = identified(t, y + rng.normal(0, 0.02, 1200) + drift * np.cumsum(rng.normal(0, 0.3, 1200)), u).result
    assert result.equation is None and "no_equation" in codes(result)


@pytest.mark.parametrize(
    ("rows", "outputs", "cause"),
    [(slice(0, 290), 1, "single step"), (slice(0, 440, 5), 1, "100 rows"), (slice(0, 440), 2, "one output")],
)
def test_a_record_that_cannot_show_an_equation_says_why(rows, outputs, cause):
    whole = nonlinear_record("tank", "steps", seed=7)
    result = identified(whole.t[rows], {f"y{k}": whole.y[rows] + k for k in range(outputs)}, whole.u[rows]).result
    reasons = [notice.message for notice in result.notices if notice.code == "equation_not_sought"]
    assert result.equation is None and cause in reasons[0]


def test_the_sensitivities_are_the_simulation_s_derivatives():
    data = nonlinear_record("duffing", "steps", seed=7)
    record = record_from_arrays(data.t, data.y, data.u)
    scaled = prepare(record, record.outputs[0], None, 0)
    observations = unanchored(scaled, lay_out(scaled).search_bins(~scaled.suspects))
    spline = edge("y", "spline", scale=2, weights=(5, 2, 0.5, -0.5, -2, -5))
    drive = edge("u", "tanh", scale=2, fitted=("scale",))
    damping = (edge("y", "square"), edge("dy"))
    terms = term(2, drive), term(1, spline), term(-0.7, edge("dy")), term(-0.2, *damping)
    trial = law.Law(2, terms, (0.3, 0.1), 0.13, False, Constraints.of(record, scaled, Options()))
    jacobian = trial.sensitivity(observations).jacobian
    for move, derivative in zip(1e-3 * np.eye(13), jacobian, strict=True):
        above, below = (
            trial.course(observations.time, observations.inputs, trial.values + s).output for s in (move, -move)
        )
        # They come from the trapezoidal rule, and a move's delay from an impulse spread over a cell.
        assert np.linalg.norm((above - below) / 2e-3 - derivative) < 0.15 * np.linalg.norm(derivative)


def test_nearly_dependent_weights_give_the_same_fit_each_time():
    record = nonlinear_record("coulomb_friction", "steps", seed=1)
    first, second = (identified(record.t, record.y, record.u).result.networks[-1].stages for _ in range(2))
    assert [stage.rmse_train for stage in first] == [stage.rmse_train for stage in second]
