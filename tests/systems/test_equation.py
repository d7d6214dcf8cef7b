"""A stored equation: its text, its simulation and its linearisation."""

from typing import get_args

import numpy as np
import pytest
import sympy

from kanident.present.mathml import to_mathml
from kanident.schema.equation import Equation, Shape
from kanident.schema.errors import ModelError
from kanident.systems.equation_linearisation import linearise
from kanident.systems.equation_simulation import rate_of, simulate_equation
from kanident.systems.plant import Plant
from tests.equations import edge, equation, term

TANK = equation(
    1, term(1, edge("u")), term(-2, edge("y", "sqrt")), ranges={"y": (0.5, 4), "u": (1, 4)}, initial_output=1
)
FRICTION = equation(2, term(1, edge("u")), term(-1, edge("y")), term(-0.3, edge("dy", "sign")))
SERVO = equation(2, term(3, edge("u", "tanh")), term(-2, edge("dy")), initial_output=7)


@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (0.37, 0.6), (-0.2, -1.7)])
@pytest.mark.parametrize("shape", get_args(Shape))
def test_the_text_is_the_function_that_is_simulated(shape, centre, scale):
    spline = shape == "spline"
    weights = (0.3, -1, 2, 0.5, 1, -2, 0.1) if spline else ()
    factor = edge("y", shape, centre=centre, scale=abs(scale) if spline else scale, exponent=1.7, weights=weights)
    found = equation(2, term(-1.3, factor), term(0.7, factor, edge("u", centre=0.5)), term(0.2))
    text = sympy.lambdify(sympy.symbols("y dy u"), sympy.sympify(found.rhs), "math")
    stored = rate_of(Equation.model_validate_json(found.model_dump_json()))
    for y in np.linspace(-2.95, 3.1, 23):
        assert text(y, 0.0, 1.1) == pytest.approx(stored(y, 0.0, 1.1), rel=1e-11, abs=1e-11)
    assert to_mathml(found.latex).startswith("<math")


def test_a_linear_equation_gives_the_exact_response_for_any_sampling_and_delay():
    rng = np.random.default_rng(0)
    time = np.cumsum(rng.exponential(1.5, 200))
    held = np.append(0, rng.uniform(-3, 3, 199))
    found = equation(2, term(8, edge("u")), term(-0.8, edge("dy")), term(-4, edge("y")), delay=0.77)
    exact = Plant((2.0,), (0.25, 0.2, 1.0), 0.77).respond(time, time, np.diff(held, prepend=0))
    assert simulate_equation(found, time, held) == pytest.approx(exact, abs=1e-5)


def test_a_tank_starts_at_rest_and_drains_as_torricelli_says():
    time = np.linspace(0, 3, 31)
    assert simulate_equation(TANK, time, np.full(31, 3.0)) == pytest.approx(2.25)
    drained = simulate_equation(TANK, time, np.zeros(31), initial_output=4)
    assert drained == pytest.approx(np.maximum(2 - time, 0) ** 2, abs=1e-5)


@pytest.mark.parametrize("wait", [5, 50, 5000])
def test_one_long_interval_does_not_step_over_the_tank_s_floor(wait):
    sparse, dense = (simulate_equation(TANK, np.linspace(0, wait, n), np.ones(n), 4) for n in (2, 10_000))
    assert sparse[-1] == pytest.approx(dense[-1], abs=1e-5)


def test_an_integrator_starts_where_the_record_did():
    assert simulate_equation(SERVO, np.arange(3.0), np.ones(3))[0] == 7


def test_friction_takes_the_same_from_each_swing_and_then_sticks():
    time = np.pi * np.array([0, 1, 2, 3, 4, 100])
    swings = simulate_equation(FRICTION, time, np.zeros(6), initial_output=2)
    assert swings == pytest.approx([2, -1.4, 0.8, -0.2, -0.2, -0.2], abs=1e-3)


@pytest.mark.parametrize(
    ("found", "end"), [(equation(1, term(1, edge("y", "square")), term(1, edge("u"))), 10), (TANK, 1e15)]
)
def test_a_simulation_that_runs_away_or_has_no_end_is_refused(found, end):
    with pytest.raises(ModelError, match="cannot be followed"):
        simulate_equation(found, np.array([0, 1, end]), np.array([1.0, 2.0, 2.0]))


@pytest.mark.parametrize("point", [{"input": 3}, {"output": 2.25}, {"input": 3, "output": 2.25}])
def test_a_tank_is_linearised_at_an_input_or_an_output(point):
    linear = linearise(TANK, **point)
    assert (linear.input, linear.output, linear.gain) == pytest.approx((3, 2.25, 1.5))
    assert linear.transfer_function.denominator == pytest.approx([1.5, 1])
    assert float(sympy.sympify(linear.transfer_function.text).subs("s", 2)) == pytest.approx(1.5 / 4)
    assert linear.stable and not linear.notices


def test_an_integrator_has_a_slope_and_a_pole_at_zero():
    linear = linearise(SERVO, output=1)
    assert linear.gain == pytest.approx(1.5)
    assert linear.transfer_function.denominator == [pytest.approx(0.5), 1, 0]
    with pytest.raises(ModelError, match="does not come to rest"):
        linearise(SERVO, input=1)


def test_a_linearisation_says_what_it_leaves_out_or_guesses():
    assert [notice.code for notice in linearise(FRICTION, output=1).notices] == ["friction_left_out"]
    assert {notice.code for notice in linearise(TANK, input=9).notices} == {"outside_range"}
    with pytest.raises(ModelError, match="just one of them"):
        linearise(TANK, input=3, output=1)
