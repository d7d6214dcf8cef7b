"""What the user says of the step, the initial state and the plant is honoured."""

import numpy as np
import pytest
import sympy
from pytest import approx

from benchmarks.plants import plant_of
from kanident.schema.errors import OptionError
from kanident.systems.plant import Plant
from tests.structures.linear.support import STEP, TIME, codes, measured, noise, result, values

PLANT = Plant((2.5,), (12.0, 1.0), 3.0)
OUTPUT = 41 + measured(PLANT)
TRUE = {"gain": 2.5, "time_constant": 12, "delay": 3}


def test_a_wait_after_an_unlogged_step_is_dead_time_and_says_so():
    found = result(TIME, OUTPUT)
    assert values(found)["delay"] == approx(13, abs=0.05)
    assert "step_time" in next(n.message for n in found.notices if n.code == "step_time_assumed")


def test_step_size_and_time():
    assert values(result(TIME, OUTPUT, step_size=-2, step_time=10)) == approx(TRUE | {"gain": -1.25}, rel=0.01)


@pytest.mark.parametrize(("options", "delay"), [({}, 0), ({"delay": 2}, 2), ({"delay": 0}, 0)])
def test_the_step_goes_to_the_onset(options, delay):
    found = result(TIME, OUTPUT, step_time="onset", **options)
    assert plant_of(found).delay == delay
    assert found.record.step.time == approx(13 - delay, abs=0.05)
    assert values(found)["time_constant"] == approx(12, rel=0.01)


@pytest.mark.parametrize(("zero", "step", "delay"), [(10, 0, 3), (13, 0, 0), (20, -7, 0)])
def test_a_record_through_time_zero_steps_there_unless_it_responds_earlier(zero, step, delay):
    found = result(TIME - zero, OUTPUT)
    assert (found.record.step.time, plant_of(found).delay) == approx((step, delay), abs=0.05)


def test_several_unlogged_steps():
    held = 2 * STEP - 3 * (TIME >= 80)
    assert values(result(TIME, measured(PLANT, held), steps=[[10, 2], [80, -1]])) == approx(TRUE, rel=0.01)


def test_initial_input():
    found = result(TIME[40:], OUTPUT[40:], np.full(560, 6.0), initial_input=5)
    assert values(found) == approx(TRUE, rel=0.01)
    assert found.operating_point.inputs == {"u": 5}


def test_a_window_and_an_exclusion_keep_a_disturbance_out():
    disturbed = OUTPUT + ((TIME > 50) & (TIME < 70)) * np.sin(TIME) + (TIME > 120) + (TIME < 2)
    assert values(result(TIME, disturbed, STEP, start=2, end=120, exclude=[50, 70])) == approx(TRUE, rel=0.01)


@pytest.mark.parametrize(("state", "expected"), [("auto", "rest"), ("rest", "rest"), ("estimate", "estimated")])
def test_initial_state(state, expected):
    found = result(TIME, OUTPUT, STEP, initial_state=state)
    assert found.fits[0].initial_state == expected
    assert values(found) == approx(TRUE, rel=0.02)


def test_an_initial_state_is_estimated_without_rows_before_the_step_if_asked():
    held = (TIME < 75) * 1.0
    output = PLANT.respond(TIME, np.array([0, 75.0]), np.array([1.0, -1.0])) + np.exp(-TIME / 12) + noise(0.005)
    assert values(result(TIME, output, held, initial_input=0, initial_state="estimate")) == approx(TRUE, rel=0.02)


@pytest.mark.parametrize(("poles", "zeros"), [(1, 0), (2, 0), (2, 1), (3, 3), (6, 0), (0, 0)])
def test_the_orders_are_those_asked_for(poles, zeros):
    model = result(TIME, OUTPUT, STEP, poles=poles, zeros=zeros, integrator=False).models[0]
    assert (len(model.poles), len(model.zeros)) == (poles, zeros)


@pytest.mark.parametrize("integrator", [True, False])
def test_integrator(integrator):
    ramp = measured(Plant((0.02,), (4.0, 1.0, 0.0)))
    assert plant_of(result(TIME, ramp, STEP, integrator=integrator)).integrating == integrator
    assert plant_of(result(TIME, OUTPUT, STEP, integrator=integrator)).integrating == integrator


@pytest.mark.parametrize("delay", [0, 2.9])
def test_a_given_delay_is_kept_exactly(delay):
    found = result(TIME, OUTPUT, STEP, delay=delay)
    assert plant_of(found).delay == delay
    assert found.models[0].fopdt.delay == delay


def test_a_delay_longer_than_the_record_is_refused():
    with pytest.raises(OptionError, match="delay"):
        result(TIME, OUTPUT, STEP, delay=200)


def test_a_given_gain_settles_a_record_that_stops_early():
    found = result(TIME[:70], OUTPUT[:70], STEP[:70], gain=2.5)
    assert found.models[0].parameters["gain"].std_error == 0
    assert values(found) == approx(TRUE, rel=0.02)
    assert "not_settled" not in codes(found)


@pytest.mark.parametrize(("phase", "wait"), [(0.0, 0), (1.0, 0), (np.pi / 2, 0), (np.pi / 2, 20), (0.0, 20)])
def test_a_ring_down_has_poles_and_no_gain(phase, wait):
    since = np.maximum(TIME - wait, 0)
    decay = 3 * np.exp(-0.04 * since) * np.cos(0.8 * since - phase)
    found = result(TIME, 5 + decay + noise(0.01), step_size=0)
    model = found.models[0]
    assert model.transfer_function is None
    assert [complex(pole.real, pole.imag) for pole in model.poles] == approx([-0.04 + 0.8j, -0.04 - 0.8j], abs=1e-3)
    assert set(model.parameters) == {"natural_frequency", "damping_ratio"}
    assert sympy.lambdify("t", sympy.sympify(model.formula.text))(TIME) == approx(decay, abs=0.03)
    assert found.operating_point.outputs["y"] == approx(5, abs=0.005)
    assert found.verdict == "good"


def test_a_ring_down_sent_as_a_step_is_pointed_out():
    found = result(TIME, np.exp(-0.04 * TIME) * np.cos(0.8 * TIME) + noise(0.01))
    assert "step_size=0" in next(n.message for n in found.notices if n.code == "free_response")
    assert found.verdict != "good"


@pytest.mark.parametrize(
    ("width", "plant"), [([1, 5, 1], Plant((2.0,), (10.0, 1.0))), ([1, [0, 6], 1], Plant((1.0,), (25.0, 2.5, 1.0)))]
)
def test_the_papers_recipe_runs_in_the_same_pipeline(width, plant, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    found = result(TIME, plant.step(TIME), optimizer="lbfgs", width=width, learning_rate=0.1, lamb=1e-4, grids=[3, 10])
    stages = found.networks[0].stages
    assert [stage.name for stage in stages] == ["train", "train", "prune", "retrain", "symbolize", "final"]
    assert np.ravel(stages[0].width[1]).tolist() == np.ravel(width[1]).tolist()
    assert stages[0].iterations == 20
    assert stages[3].rmse_test < 0.03
    assert plant_of(found).denominator == approx(plant.denominator, rel=1e-9)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "options",
    [
        {"width": [1, 1]},
        {"width": [1, 3, [1, 2], 1]},
        {"grids": [1], "spline_order": 1},
        {"grids": [50], "spline_order": 5, "lamb": 0},
        {"lamb": 1},
    ],
)
def test_any_network_within_bounds_gives_a_result(options):
    found = result(TIME, OUTPUT, STEP, **options)
    assert found.networks[0].stages[0].grid == options.get("grids", [3])[0]
    assert found.verdict != "good" or values(found) == approx(TRUE, rel=0.01)
