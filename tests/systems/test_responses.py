"""Both simulators against independent ones, and the symbolic network's derivatives against differences."""

import numpy as np
import pytest
import sympy
import torch
from pytest import approx
from scipy import signal

from kanident.data import record_from_arrays
from kanident.estimation.bins import gather
from kanident.estimation.scaling import scale
from kanident.schema.options import Options
from kanident.structures.linear.candidates import Candidate, Path
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.evidence import first_objective
from kanident.structures.linear.packing import Packing
from kanident.systems.plant import Plant
from tests.structures.linear.support import STEP, TIME, measured, noise, result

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


@pytest.mark.parametrize("held", [STEP, HELD], ids=["step", "moves"])
@pytest.mark.parametrize("transient", [False, True])
@pytest.mark.parametrize(
    "path",
    [
        Path((0.1 + 0j,), delay=0.0213),
        Path((0.01 + 0.03j, 0.01 - 0.03j, 0.02 + 0j), 2),
        Path((0.1 + 0j, 0.03 + 0j), 1, True, 0.0117),
    ],
    ids=lambda path: str(path.structure),
)
def test_the_symbolic_networks_response_and_derivatives(held, transient, path):
    record = record_from_arrays(TIME, noise(1.0), held)
    series = scale(record, record.outputs[0], 0)
    objective = first_objective(series, gather(series, np.ones(len(TIME), bool), np.append(series.time, np.inf)))
    candidate = Candidate((path,), transient)
    packing = Packing([(candidate, objective, Constraints(series, Options(), ("never",)))])
    problem, start = packing.tensors("cpu")
    extra = problem.evaluate(start).extra
    coefficients = extra[:, None, 1 : 1 + problem.known.shape[2]]

    def output(parameters):
        return (coefficients @ problem.linearise(parameters).linear)[0, 0].numpy()

    [fitted] = packing.unpack(start.numpy(), extra.numpy(), extra[:, :1].numpy())
    assert output(start) == approx(fitted.simulate(series, series.time), abs=1e-9)
    jacobian = problem.jacobian(problem.linearise(start), coefficients)[0].numpy()
    for k in problem.trained[0, :, 0].nonzero()[:, 0]:
        nudge = 1e-6 * torch.eye(start.shape[1], dtype=start.dtype)[k]
        assert jacobian[k] == approx(
            (output(start + nudge) - output(start - nudge)) / 2e-6, abs=1e-5 * np.abs(jacobian[k]).max()
        )
