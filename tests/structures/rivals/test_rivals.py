"""The MLP and ARX."""

import numpy as np
import pytest
import torch

from kanident.data import record_from_arrays
from kanident.estimation.split import held_out
from kanident.schema.options import Options
from kanident.structures.rivals import compare
from kanident.systems.plant import Plant

TIME = 0.1 * np.arange(1000)
INPUT = np.repeat([0, 1, -0.5, 2, 0.3], 200)


def response(plant, held=INPUT):
    return plant.respond(TIME, TIME, np.diff(held, prepend=held[0]))


def arx(y, u=INPUT):
    [found] = compare(record_from_arrays(TIME, y, u), Options(compare=["arx"]))
    return found


@pytest.mark.parametrize("plant", [Plant((2,), (5, 1)), Plant((1,), (1, 0.4, 1)), Plant((2,), (8, 6, 1), 4)])
def test_arx_reaches_the_noise_floor_by_simulation(plant):
    clean = 20 + response(plant)
    comparison, simulated = arx(clean + np.random.default_rng(0).normal(0, 0.02, len(TIME)))
    assert comparison.rmse_test == pytest.approx(0.02, rel=0.3)
    assert np.std(simulated - clean) < 0.016  # a prediction one step ahead would carry the noise


def test_arx_takes_several_inputs():
    other = np.repeat([1, 0, 1, 3, 0, 2, 1, 0], 125)
    y = response(Plant((2,), (5, 1))) + response(Plant((-1,), (2, 1)), other)
    assert arx(y, {"a": INPUT, "b": other})[0].rmse_test < 0.01


def test_the_held_out_rows_are_not_learned_from():
    y = response(Plant((2,), (5, 1)))
    test = held_out(len(TIME), 0)
    spoiled, simulated = arx(y + test)
    assert np.array_equal(simulated, arx(y)[1]) and spoiled.rmse_test == pytest.approx(1, abs=0.01)


def test_the_mlps_have_the_paper_s_shapes_and_leave_the_global_generator_alone():
    y = response(Plant((2,), (5, 1)))
    state = torch.get_rng_state()
    with torch.inference_mode():
        found = [c for c, _ in compare(record_from_arrays(TIME, y, INPUT), Options(compare=["mlp"]))]
    assert [(c.structure, c.parameter_count) for c in found] == [("[1,32,32,1]", 1153), ("[1,64,64,1]", 4353)]
    assert all(c.rmse_test < 0.03 * y.std() for c in found)
    assert torch.equal(state, torch.get_rng_state())
