import json
import subprocess
from typing import get_args

import control
import numpy as np
import pytest
from pytest import approx
from scipy.signal import lfilter, step

from kanident import ModelError, OptionError
from kanident.schema.equation import Factor, Shape, Term
from kanident.structures.equation.text import rhs_text
from kanident.systems.equation_simulation import rate_of
from tests.results import ABSENT, HOSTILE, plant, result_of, tank

PLANTS = [
    plant(2, [10]),
    plant(-3, [10, 4, 4], [-2], 2.3),
    plant(1.5, pair=(0.8, 0.1), delay=1),
    plant(0.2, [3], delay=0.7, integrator=True),
]
THROUGH = [plant(2, [5], [2], 1.25), plant(3, delay=1.5)]
MATRIX = [[PLANTS[0], PLANTS[1]], [ABSENT, PLANTS[2]]]
TIME = np.arange(200) * 0.25
PADE_ERROR = 2e-3  # of the response's size: order 5 is exact but for a ripple before the delay has passed


def assert_steps_like(response, each, tolerance=PADE_ERROR):
    expected = each.step(TIME)
    assert np.ravel(response) == approx(expected, abs=tolerance * np.abs(expected).max() + 1e-12)


def run_python(text):
    names = {}
    exec(text, names)
    return names


@pytest.fixture
def run_octave(require_program, tmp_path):
    def run(text, then):
        (tmp_path / "model.m").write_text(text, encoding="utf-8")
        command = [require_program("octave-cli"), "--norc", "--quiet", "--eval", f"model; disp(jsonencode({then}))"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize("each", PLANTS)
def test_the_python_script_and_to_control_give_the_step_response(each):
    result = result_of(each)
    assert_steps_like(control.step_response(run_python(result.export("python"))["G"], TIME).outputs, each)
    assert_steps_like(control.step_response(result.to_control(), TIME).outputs, each)


@pytest.mark.parametrize("each", PLANTS)
def test_the_matlab_script_gives_the_step_response_in_octave(each, run_octave):
    assert_steps_like(run_octave(result_of(each).export("matlab"), "step(G, (0:199) * 0.25)"), each)


@pytest.mark.parametrize(
    ("result", "name", "delay"),
    [(result_of(PLANTS[1]), "InputDelay", 2.3), (result_of(MATRIX, "ab", "xy"), "IODelay", [[0, 2.3], [0, 1]])],
)
def test_matlab_itself_gets_the_exact_delay(result, name, delay, run_octave):
    """Octave's tf has no delays, so a stand-in records what MATLAB's branch passes to it."""
    stand_ins = "exist = @(varargin) false; tf = @(varargin) varargin; set = @(G, varargin) G;\n"
    assert run_octave(stand_ins + result.export("matlab"), "G(3:4)") == [name, delay]


def test_the_scripts_hold_the_whole_matrix(run_octave):
    result = result_of(MATRIX, "ab", "xy")
    in_octave = run_octave(result.export("matlab"), "permute(step(G, (0:199) * 0.25), [2 3 1])")
    for row, column in np.ndindex(2, 2):
        each = MATRIX[row][column]
        assert_steps_like(in_octave[row][column], each)
        for system in run_python(result.export("python"))["G"], result.to_control():
            assert_steps_like(control.step_response(system[row, column], TIME).outputs, each)


def test_one_pair_can_be_chosen():
    result = result_of(MATRIX, "ab", "xy")
    names = run_python(result.export("python", input="b", output="y"))
    assert (names["inputs"], names["outputs"], names["delay"]) == (["b"], ["y"], 1)
    assert result.to_control(output="x").input_labels == ["a", "b"]


def test_a_delay_is_never_dropped():
    result = result_of(PLANTS[2])
    assert result.to_control().name == "G_pade5"
    assert len(result.to_control(pade_order=2).poles()) == 4
    with pytest.raises(OptionError, match="dead time"):
        result.to_control(pade_order=0)
    with pytest.raises(OptionError, match="pade_order"):
        result.export("python", pade_order=0)


def test_the_scripts_hold_the_nonlinear_equation(run_octave):
    assert run_python(tank().export("python"))["rhs"](9, 0, 5) == 2
    assert run_octave(tank().export("matlab"), "rhs(9, 0, 5)") == 2
    assert tank().equation.latex in tank().export("latex")


@pytest.mark.parametrize("plants", [*([[each]] for each in [*PLANTS, THROUGH[0]]), MATRIX])
def test_state_space_gives_each_paths_step_response(plants):
    inputs = "ab"[: len(plants[0])]
    outputs = "xy"[: len(plants)]
    model = result_of(plants, inputs, outputs).export("state_space")
    a, b, c, d = (np.array(model[name]) for name in "ABCD")
    for row, column in np.ndindex(len(outputs), len(inputs)):
        each = plants[row][column]
        total = np.zeros(len(TIME))
        for k, (name, delay) in enumerate(zip(model["inputs"], model["input_delay"], strict=True)):
            response = step((a, b[:, [k]], c[[row]], d[row, k]), T=TIME)[1]
            if name == inputs[column] and response.any():
                assert delay == each.delay
                total += response
        assert total == approx(each.step(TIME + each.delay), abs=1e-9)


def test_state_space_keeps_small_coefficients():
    model = result_of(plant(1e-9, [1e4, 3e3, 1e3], [500])).export("state_space")
    a, b, c = (np.array(model[name]) for name in "ABC")
    assert (c @ np.linalg.solve(0.01j * np.eye(3) - a, b)).item() / 1e-9 == approx(
        (5j + 1) / (100j + 1) / (30j + 1) / (10j + 1)
    )


@pytest.mark.parametrize("each", [*PLANTS, *THROUGH, ABSENT])
@pytest.mark.parametrize("sample_time", [0.1, 0.25, 0.37, 4])
def test_the_discrete_model_is_exact_at_the_samples(each, sample_time):
    result = result_of(each)
    input = np.random.default_rng(0).normal(size=150)
    (path,) = result.export("discrete", sample_time=sample_time)["models"]
    expected = result.simulate(np.arange(150) * sample_time, input).output
    assert lfilter([0] * path["delay_samples"] + path["numerator"], path["denominator"], input) == approx(
        expected, abs=1e-8
    )
    names = {"u": np.append(np.zeros(50), input), "y": np.zeros(200)}
    for names["k"] in range(50, 200):
        exec(path["difference_equation"], names)
    assert names["y"][50:] == approx(expected, abs=1e-8)


def test_a_discrete_model_that_rounding_would_spoil_is_refused():
    with pytest.raises(ModelError, match="sample_time of"):
        result_of(plant(1, [10, 8, 6, 4])).export("discrete", sample_time=1e-3)


def test_names_stay_text(run_octave):
    result = result_of(PLANTS[1], [HOSTILE], ["y\u2028z"])
    assert run_python(result.export("python"))["inputs"] == [HOSTILE]
    assert run_octave(result.export("matlab"), "G.inname") == [HOSTILE.replace("\n", " ").replace("\x1b", " ")]
    assert result.export("discrete")["models"][0]["input"] == HOSTILE
    assert r"c\textbackslash{}d \%\{e\}\$ \#" in result.export("latex")
    assert result.to_control().input_labels == [HOSTILE.replace(".", "_")]
    assert "<script>" not in result._repr_html_()
    assert "\x1b" not in str(result)


def test_a_free_response_has_a_formula_and_no_transfer_function():
    result = result_of(PLANTS[2], inputs=())
    assert r"\text{y}(t) = h" in result.export("latex")
    for format in "python", "matlab", "state_space", "discrete":
        with pytest.raises(ModelError, match="free response"):
            result.export(format)


def test_every_shape_of_edge_runs_in_both_scripts(run_octave):
    result = tank()
    point = (7.0, 0.5, 2.5)
    factors = [Factor(variable="y", shape=shape, centre=2, scale=3, exponent=1.5) for shape in get_args(Shape)[:-1]]
    factors += [Factor(variable="u", shape="spline", centre=2, weights=(1, 3, 2, 5, 4))]
    factors += [Factor(variable="y", shape="exp", centre=7.001, scale=-0.005)]  # overflows if multiplied out
    terms = tuple(Term(coefficient=k + 1, factors=[factor]) for k, factor in enumerate(factors))
    equation = result.equation.model_copy(update={"terms": terms, "rhs": rhs_text(terms, result.equation.ranges)})
    result = result.model_copy(update={"equation": equation})
    expected = rate_of(equation)(*point)
    assert run_python(result.export("python"))["rhs"](*point) == approx(expected)
    assert run_octave(result.export("matlab"), f"rhs{point}") == approx(expected)
