"""The simulator against an independent one."""

import numpy as np
import pytest
import sympy
from pytest import approx
from scipy import signal

from kanident.systems.plant import Plant, ramped
from tests.structures.linear.support import STEP, TIME, measured, result

HELD = np.append(0, np.random.default_rng(0).normal(size=29)).repeat(20)


@pytest.mark.parametrize(
    ("numerator", "denominator"),
    [
        ([2], [10, 1]),
        ([-3, 1], [4, 0.4, 1]),
        ([1], np.poly([-0.5] * 6)),
        ([1, 1], [2, 1, 0]),
        ([1, 0.2, 3], [2, 1, 1]),
        ([1], np.polymul([1, 0.2, 1], [1, 0.2, 1])),
    ],
)
def test_a_plant_responds_as_scipy_says(numerator, denominator):
    moves = np.diff(HELD, prepend=0)
    expected = signal.lsim((numerator, denominator), HELD, TIME, interp=False)[1]
    found = Plant(tuple(numerator), tuple(denominator), 2.0).respond(TIME, TIME, moves)
    assert found == approx(np.append(np.zeros(8), expected[:-8]), abs=1e-8)


def test_the_transfer_function_is_the_formulas_laplace_transform():
    model = result(TIME, measured(Plant((-3.0, 2.0), (25.0, 2.0, 1.0))), STEP).models[0]
    s, t = sympy.symbols("s t")
    transform = sympy.laplace_transform(sympy.expand_trig(sympy.sympify(model.formula.text)), t, s, noconds=True)
    for at in (0.1, 1, 3):
        assert float(transform.subs(s, at)) * at == approx(
            float(sympy.sympify(model.transfer_function.text).subs(s, at))
        )


def test_ramped_moves_respond_as_straight_lines_between_rows_do():
    plant = Plant((1.0,), (4.0, 0.4, 1.0))
    expected = signal.lsim((plant.numerator, plant.denominator), HELD, TIME)[1]
    assert plant.respond(TIME, *ramped(TIME, np.diff(HELD, prepend=0), 0.25)) == approx(expected, abs=1e-5)
