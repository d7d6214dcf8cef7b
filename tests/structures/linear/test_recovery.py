"""Simulates a plant and recovers it."""

import numpy as np
import pytest
import sympy
from pytest import approx

from benchmarks import plants
from benchmarks.plants import plant_of, respond
from kanident.estimation.channels import relative_gain_array
from kanident.pipeline import identify
from kanident.schema.options import Options
from kanident.systems.plant import Plant
from tests.structures.linear.support import STEP, TIME, codes, measured, noise, result, values

FOPDT = Plant((2.5,), (12.0, 1.0), 3.1)


@pytest.mark.parametrize("family", [*plants.COMMON, *plants.HARD])
@pytest.mark.parametrize("level", [0.0, 0.003])
def test_each_family_is_recovered_from_a_step(family, level):
    case = plants.draw(family, 1, test="step", noise=level)
    found = identify(case.record(), Options()).result
    assert case.recovered(plant_of(found))
    assert found.verdict == "good"
    t = np.linspace(0, case.time[-1], 97)
    formula = sympy.lambdify("t", sympy.sympify(found.models[0].formula.text))
    exact = plant_of(found).step(t)
    assert formula(t) == approx(exact, abs=1e-7 * np.ptp(exact))


@pytest.mark.parametrize("test", ["steps", "doublet", "prbs"])
@pytest.mark.parametrize(
    "family", ["first order, delay", "underdamped", "integrator", "two modes", "inverse response, delay"]
)
def test_any_input_serves(family, test):
    case = plants.draw(family, 2, test=test, noise=0.005)
    assert case.recovered(plant_of(identify(case.record(), Options()).result))


@pytest.mark.parametrize("denominator", [(10, 1), (50, 1), (1, 1, 1), (1, 0.2, 1), (20, 12, 1), (25, 10, 1)])
def test_coefficients_are_exact_without_noise(denominator):
    t = np.arange(10_000) * 0.01
    found = plant_of(result(t, Plant((2.0,), denominator).step(t)))
    # The fit keeps a double pole's halves 4e-5 apart, which costs their square.
    assert (*found.numerator, *found.denominator) == approx(
        (2, *denominator), rel=1e-8 if denominator[0] == 25 else 1e-10
    )
    assert found.delay == 0


def test_an_overdamped_plant_has_both_descriptions():
    found = values(result(TIME, respond(Plant((3.0,), (20.0, 12.0, 1.0)), TIME, STEP), STEP))
    expected = {
        "gain": 3,
        "time_constant": 10,
        "time_constant_2": 2,
        "natural_frequency": 20**-0.5,
        "damping_ratio": 6 / 20**0.5,
    }
    assert found == approx(expected)


@pytest.mark.parametrize("order", [2, 3, 4])
def test_a_repeated_pole_is_reported_as_one(order):
    found = result(TIME, respond(Plant((1.0,), tuple(np.poly([-0.2] * order) * 5**order)), TIME, STEP), STEP)
    assert {(pole.real, pole.imag) for pole in found.models[0].poles} == {(found.models[0].poles[0].real, 0)}
    assert found.models[0].poles[0].real == approx(-0.2, rel=1e-5)
    assert len(found.models[0].poles) == order


def test_a_few_whole_numbers_still_show_the_delay():
    found = result(np.arange(24), [5] * 9 + [9, 21, 28, 32, 34, 35] + [36] * 9, [0] * 6 + [2] * 18)
    assert values(found)["gain"] == approx(15.5, abs=0.15)
    assert 2 < values(found)["delay"] < 3
    assert "saturated" not in codes(found)


@pytest.mark.parametrize(
    "plant", [Plant((2.0,), (1.0,)), Plant((2.0,), (1.0,), 5.0), Plant((6.0, 2.0), (8.0, 1.0), 5.0)]
)
@pytest.mark.parametrize("level", [0.0, 0.01])
def test_a_jump_is_placed_at_its_row(plant, level):
    found = plant_of(result(TIME, measured(plant, level=level), STEP))
    assert (*found.numerator, *found.denominator, found.delay) == approx(
        (*plant.numerator, *plant.denominator, plant.delay), rel=0.03
    )


def test_a_short_pulse():
    pulse = ((TIME >= 10) & (TIME < 14)) * 1.0
    assert values(result(TIME, measured(FOPDT, pulse, 0.002), pulse)) == approx(
        {"gain": 2.5, "time_constant": 12, "delay": 3.1}, rel=0.01
    )


@pytest.mark.parametrize("level", [0.0, 0.005])
def test_logarithmic_sampling(level):
    t = np.append(0, np.geomspace(1e-3, 1e3, 300))
    found = result(t, Plant((2.0,), (5.0, 1.0)).step(t) + noise(level, len(t)))
    assert values(found) == approx({"gain": 2, "time_constant": 5}, rel=0.01)
    assert found.verdict == "good"


def test_uneven_sampling_with_a_gap_and_many_moves():
    rng = np.random.default_rng(3)
    t = np.cumsum(rng.uniform(0.05, 0.6, 1500))
    held = rng.choice([0.0, 1.0], 50).repeat(30)
    output = measured(FOPDT, held, time=t)
    output[600:720] = np.nan
    assert values(result(t, output, held)) == approx({"gain": 2.5, "time_constant": 12, "delay": 3.1}, rel=0.005)


@pytest.mark.parametrize("reaches_plant", [False, True])
def test_a_measured_input_is_noisy(reaches_plant):
    logged = 20 + STEP + noise(0.03, seed=5)
    found = result(TIME, measured(FOPDT, logged if reaches_plant else STEP), logged)
    assert values(found) == approx({"gain": 2.5, "time_constant": 12, "delay": 3.1}, rel=0.02)
    assert found.operating_point.inputs["u"] == approx(20, abs=0.03)


def test_an_input_that_never_holds():
    held = np.cumsum(noise(0.1, 3000, seed=4))
    t = np.arange(3000) * 0.25
    assert values(result(t, measured(FOPDT, held, 0.01, t), held)) == approx(
        {"gain": 2.5, "time_constant": 12, "delay": 3.1}, rel=0.01
    )


def test_spikes_and_drop_outs_are_left_out_and_listed():
    output = 40 + measured(FOPDT)
    output[[0, 70, 333, 599]] += [3, -2, 5, 1]
    output[200:215] = 0
    found = result(TIME, output, STEP)
    assert found.fits[0].outlier_times == TIME[[0, 70, *range(200, 215), 333, 599]].tolist()
    assert values(found) == approx({"gain": 2.5, "time_constant": 12, "delay": 3.1}, rel=0.005)
    assert "outliers" in codes(found)


@pytest.mark.parametrize("step", [0.01, 0.1, 0.25])
def test_quantisation_adds_no_pole(step):
    found = result(TIME, np.round(respond(FOPDT, TIME, STEP) / step) * step, STEP)
    assert values(found) == approx({"gain": 2.5, "time_constant": 12, "delay": 3.1}, rel=step)
    assert "saturated" not in codes(found)


def test_a_sensor_that_updates_slower_than_the_log():
    t = np.arange(6000) * 0.025
    output = respond(FOPDT, t, (t >= 10) * 1.0) + noise(0.02).repeat(10)
    assert values(result(t, output, (t >= 10) * 1.0)) == approx(
        {"gain": 2.5, "time_constant": 12, "delay": 3.1}, rel=0.03
    )


def test_a_start_away_from_rest():
    held = (TIME >= 30) * 1.0 - 0.5 * (TIME >= 90)
    found = result(TIME, 7 + measured(FOPDT, held) + 1.5 * np.exp(-TIME / 12), held)
    assert values(found) == approx({"gain": 2.5, "time_constant": 12, "delay": 3.1}, rel=0.005)
    assert found.fits[0].initial_state == "estimated"
    # The point of rest lies on the plant's own steady-state line.
    assert found.operating_point.outputs["y"] == approx(7 + 2.5 * found.operating_point.inputs["u"], abs=0.01)


def test_a_faint_distributed_tail_is_not_chased_to_six_poles():
    t = np.arange(20_000) * 0.01
    since = np.maximum(t - 12, 0)
    found = result(
        t, 1 - np.exp(-((since / 20) ** 0.97)) + noise(1e-4, len(t)) + 0.002 * np.sin(t / 7), (t >= 10) * 1.0
    )
    assert found.fits[0].noise == "structured"
    assert plants.size(plant_of(found)) == 3
    assert found.models[0].alternatives


def test_two_inputs_and_two_outputs_with_one_path_absent():
    rng = np.random.default_rng(1)
    t = np.arange(1200) * 0.5
    inputs = {
        "a": np.append(0, rng.uniform(-1, 1, 11)).repeat(100),
        "b": np.append(0, rng.uniform(-1, 1, 7)).repeat(150),
    }
    paths = [
        Plant((2.0,), (10.0, 1.0), 2.2),
        Plant((-1.0,), (25.0, 4.0, 1.0)),
        Plant((0.0,), (1.0,)),
        Plant((3.0,), (20.0, 1.0)),
    ]
    parts = [respond(plant, t, held) for plant, held in zip(paths, [*inputs.values()] * 2, strict=True)]
    found = result(t, {"x": parts[0] + parts[1] + noise(0.01, 1200), "z": parts[3] + noise(0.01, 1200, 1)}, inputs)
    assert [(model.output, model.input) for model in found.models] == [("x", "a"), ("x", "b"), ("z", "a"), ("z", "b")]
    for k, true in enumerate(paths):
        got = plant_of(found, k)
        assert (*got.numerator, *got.denominator, got.delay) == approx(
            (*true.numerator, *true.denominator, true.delay), rel=0.02
        )
    assert np.array(found.relative_gain_array) == approx(np.eye(2))
    assert all(network.stages[-3].rmse_test < 0.03 for network in found.networks)


def test_the_relative_gain_array_of_wood_and_berry():
    column = [[Plant((gain,), (1.0, 1.0)) for gain in row] for row in ((12.8, -18.9), (6.6, -19.4))]
    assert np.array(relative_gain_array(column)) == approx(np.array([[2.01, -1.01], [-1.01, 2.01]]), abs=0.005)
