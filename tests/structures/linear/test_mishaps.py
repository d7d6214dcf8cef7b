"""What goes wrong on real rigs is either repaired, or named and not called good."""

import numpy as np
import pytest
from pytest import approx

from benchmarks.plants import plant_of, respond
from kanident.systems.plant import Plant
from tests.structures.linear.support import STEP, TIME, codes, measured, noise, result, values

PLANT = Plant((2.5,), (12.0, 1.0), 3.1)
TRUE = {"gain": 2.5, "time_constant": 12, "delay": 3.1}
OUTPUT = 20 + measured(PLANT)
ROWS = np.arange(len(TIME))
LONG = np.arange(3000) * 0.25


def binary(hold, seed=0):
    return np.append(0, np.random.default_rng(seed).choice([-1.0, 1.0], len(LONG) // hold)).repeat(hold)[: len(LONG)]


def second_half(plant, held):
    return LONG[:1500], measured(plant, held, 0.02, LONG)[1500:], held[1500:]


@pytest.mark.parametrize(
    ("code", "output", "held"),
    [
        ("input_outliers", OUTPUT, np.where(ROWS == 0, 0, 40 + STEP)),
        ("input_outliers", OUTPUT, np.where(ROWS % 97 == 20, 0, 40 + STEP)),
        ("outliers", OUTPUT + 3 * (abs(ROWS - 41) < 2), STEP),
        ("outliers", np.where(ROWS > 580, 0, OUTPUT), STEP),
        ("outliers", np.where(noise(1.0, seed=3) > 1.2, -127, OUTPUT), STEP),
        ("hum", OUTPUT + 0.3 * np.sin(2.1 * TIME + 1) + 0.1 * np.sin(6.3 * TIME), STEP),
    ],
)
def test_a_flaw_is_repaired_and_reported(code, output, held):
    found = result(TIME, output, held)
    assert values(found) == approx(TRUE, rel=0.02)
    assert code in codes(found)
    assert found.verdict == "good"


def test_a_real_step_after_the_first_row_is_no_glitch():
    held = np.where(ROWS == 0, 0, 40 + (TIME > 100))
    found = result(TIME, measured(PLANT, held), held)
    assert values(found) == approx(TRUE, rel=0.01)


def test_an_undamped_plant_is_no_hum():
    found = result(TIME, measured(Plant((1.0,), (1.0, 1e-4, 1.0))), STEP)
    assert values(found)["natural_frequency"] == approx(1, rel=1e-3)
    assert "hum" not in codes(found)


@pytest.mark.parametrize("delay", [3.1, 12.4, 35.2])
@pytest.mark.parametrize("seed", range(3))
def test_a_log_that_begins_in_the_middle_of_a_test(delay, seed):
    found = result(*second_half(Plant((2.5,), (12.0, 1.0), delay), binary(20, seed)))
    assert values(found) == approx(TRUE | {"delay": delay}, rel=0.02)
    assert found.fits[0].outlier_count == 0


def test_dead_time_of_many_holds():
    plant = Plant((1.0,), (1.0, 0.4, 1.0), 37.1)
    assert plant_of(result(LONG, measured(plant, binary(3), 0.02, LONG), binary(3))).delay == approx(37.1, abs=0.02)


def test_an_integrator_that_is_out_of_balance_before_the_step():
    found = result(TIME, measured(Plant((1.0,), (1.0, 0.0)), level=0.05) + 0.1 * TIME, STEP)
    assert values(found) == approx({"gain": 1}, rel=0.02)


def test_noise_on_the_input_widens_the_gains_interval():
    held = [result(TIME, OUTPUT, STEP + noise(0.1, seed=seed)).models[0].parameters["gain"].ci95 for seed in range(20)]
    assert sum(low < 2.5 < high for low, high in held) >= 17


@pytest.mark.parametrize(
    ("code", "record", "options"),
    [
        ("gain_contradicted", (TIME, OUTPUT, STEP), {"gain": 3}),
        ("rise_unseen", (TIME, OUTPUT, STEP), {"start": 25}),
        ("rise_unseen", (TIME, OUTPUT, STEP), {"exclude": [9, 45]}),
        ("saturated", (TIME, np.maximum(OUTPUT, 20.5), STEP), {}),
        ("one_frequency", second_half(PLANT, np.sin(0.3 * LONG)), {}),
        (
            "inputs_move_together",
            (LONG, measured(PLANT, binary(30), time=LONG), {"a": binary(30), "b": np.roll(binary(30), 10)}),
            {},
        ),
        ("idle_input", (TIME, OUTPUT, {"a": STEP, "b": 5 + noise(0.005, seed=9)}), {}),
    ],
)
def test_what_the_record_cannot_show_is_named(code, record, options):
    found = result(*record, **options)
    assert code in codes(found)
    assert found.verdict != "good"


def test_rounding_is_no_saturation_and_twelve_rows_a_cycle_are_enough():
    rounded = [float(f"{value:.2g}") for value in respond(PLANT, TIME, STEP)]
    assert result(TIME, rounded, STEP).verdict == "good"
    assert result(TIME, np.round(20 + 4 * measured(PLANT, level=0.015)), STEP).verdict == "good"
    assert result(TIME[:120], measured(Plant((1.0,), (0.25, 0.2, 1.0)))[:120], STEP[:120]).verdict == "good"
