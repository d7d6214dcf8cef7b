import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.integrate import solve_ivp

from kanident import ModelError, OptionError, RecordError
from kanident.schema.result import OperatingPoint
from tests.results import ABSENT, plant, result_of, tank

FOPDT = plant(2, [10], delay=1.5)
RESULT = result_of(FOPDT, u0=20, y0=50)
MATRIX = result_of([[FOPDT, plant(-1, [3])], [ABSENT, plant(4, [5])]], "ab", "xy", u0=1, y0=10)
TIME = np.arange(600) * 0.25
STEP = np.where(TIME < 20, 20.0, 25.0)
BINARY = 20 + 5 * np.repeat([0, *np.random.default_rng(0).integers(2, size=30)], [1] + [20] * 30)[:600]
NOISE = np.random.default_rng(1).normal(0, 0.02, len(TIME))


def measured(each, input, before=20, level=50):
    return level + each.respond(TIME, TIME, np.diff(input, prepend=before).astype(float)) + NOISE


def codes(validation):
    return [notice.code for notice in validation.notices]


def tank_level(time, start, input):
    return solve_ivp(lambda _, y: input - np.sqrt(y), (0, time[-1]), [start], t_eval=time, rtol=1e-10).y[0]


def test_simulate_starts_at_rest_at_the_operating_point():
    time = np.array([100, 101, 101.6, 110, 500])
    expected = 50 + 2 * 5 * (1 - np.exp(-np.maximum(time - 101.5, 0) / 10))
    assert RESULT.simulate(time, [25] * 5).output == approx(expected)


def test_simulate_takes_and_gives_channels_by_name():
    assert MATRIX.simulate([0, 999], {"a": [2, 2], "b": [3, 3]}).output == {
        "x": approx([10, 10]),
        "y": approx([10, 18]),
    }
    assert MATRIX.simulate([0, 999], pd.DataFrame({"a": [2, 2]})).output["x"] == approx([10, 12])


@pytest.mark.parametrize(
    ("result", "time", "input", "cause"),
    [
        (RESULT, [0, 1, 1], [1, 2, 3], "must increase"),
        (RESULT, [0, 1], [1], "must match"),
        (RESULT, [0, 1], [1, None], "missing"),
        (RESULT, [], [], "time must be"),
        (RESULT, [0, 1], {"v": [1, 1]}, "no input 'v'"),
        (MATRIX, [0, 1], [1, 1], "from name to array"),
    ],
)
def test_simulate_names_what_is_wrong(result, time, input, cause):
    with pytest.raises(RecordError, match=cause):
        result.simulate(time, input)


def test_simulate_starts_from_the_measured_rows():
    output = measured(FOPDT, BINARY)
    first = [None, *output[301:330]]
    assert RESULT.simulate(TIME[300:], BINARY[300:], output=first).output[30:] == approx(output[330:], abs=0.1)
    assert RESULT.simulate(TIME[300:], BINARY[300:]).output[30:] != approx(output[330:], abs=1)


@pytest.mark.parametrize(
    ("result", "output", "cause"),
    [
        (RESULT, [1, 2, 3], "may not have more"),
        (RESULT, [None, None], "not all of them missing"),
        (RESULT, [], "not all of them missing"),
        (RESULT, {"v": [1]}, "no output 'v'"),
        (MATRIX, [1], "from name to array"),
    ],
)
def test_simulate_names_what_is_wrong_with_the_measured_rows(result, output, cause):
    with pytest.raises(RecordError, match=cause):
        result.simulate([0, 1], {result.models[0].input: [1, 1]}, output=output)


def test_simulate_uses_the_equation_unless_asked_not_to():
    time = np.arange(60.0)
    input = np.full(60, 3.0)
    simulation = tank(delay=2).simulate(time, input)
    assert simulation.model == "equation"
    assert simulation.output == approx(np.append([4, 4], tank_level(time[:-2], 4, 3)), abs=1e-4)
    assert tank().simulate(time, input, model="linear").output[-1] == approx(8, abs=1e-4)
    with pytest.raises(ModelError, match="no nonlinear equation"):
        RESULT.simulate(time, input, model="equation")
    with pytest.raises(OptionError, match="'linear'"):
        RESULT.simulate(time, input, model="best")


@pytest.mark.parametrize("input", [STEP, BINARY])
def test_the_right_model_fits_to_the_noise(input):
    validation = RESULT.validate(
        time=TIME, input=input, output=measured(FOPDT, input, before=input[0], level=50 + 2 * (input[0] - 20))
    )
    assert validation.rmse == approx(0.02, rel=0.15)
    assert (validation.fits[0].initial_state, codes(validation)) == ("rest", [])


def test_another_operating_point_is_reported_and_not_counted():
    validation = RESULT.validate(time=TIME, input=STEP + 10, output=measured(FOPDT, STEP, level=73))
    assert validation.fit_percent > 99
    assert validation.fits[0].offset == approx(3, abs=0.02)
    assert codes(validation) == ["other_baseline"]


@pytest.mark.parametrize("input", [STEP, BINARY])
def test_a_start_away_from_rest_is_found(input):
    output = measured(FOPDT, input) + 6 * np.exp(-TIME / 10)
    validation = RESULT.validate(time=TIME, input=input, output=output)
    assert validation.rmse == approx(0.02, rel=0.15)
    assert validation.fits[0].initial_state == "estimated"
    assert RESULT.validate(time=TIME, input=input, output=output, initial_state="rest").fit_percent < 50


@pytest.mark.parametrize("wrong", [plant(3, [10], delay=1.5), plant(2, [20], delay=1.5)])
@pytest.mark.parametrize("step_row", [0, 2, 12, 80])
@pytest.mark.parametrize("initial_state", ["auto", "estimate"])
def test_the_start_cannot_hide_a_wrong_model(wrong, step_row, initial_state):
    input = np.where(np.arange(len(TIME)) < step_row, 20.0, 25.0)
    output = measured(wrong, input)
    validation = RESULT.validate(time=TIME, input=input, output=output, initial_input=20, initial_state=initial_state)
    honest = 100 * (1 - np.std(output) ** -1 * np.sqrt(np.mean((output - measured(FOPDT, input)) ** 2)))
    assert validation.fit_percent < (honest + 5 if initial_state == "auto" else 80)


def test_an_integrator_that_drifts_is_followed():
    each = plant(0.1, [2], integrator=True)
    output = measured(each, BINARY) + 0.3 * TIME
    assert result_of(each).validate(time=TIME, input=BINARY, output=output).rmse == approx(0.02, rel=0.15)


def test_missing_samples_are_skipped():
    output = np.where(np.arange(len(TIME)) % 7 == 0, np.nan, measured(FOPDT, STEP))
    assert RESULT.validate(time=TIME, input=STEP, output=output).fit_percent > 99


def test_a_file_is_read_with_the_jobs_columns():
    inputs = {"b": STEP, "a": BINARY}
    outputs = MATRIX.simulate(np.append(-1e4, TIME), {name: np.append(u[0], u) for name, u in inputs.items()}).output
    frame = pd.DataFrame({"t": TIME, "y": outputs["y"][1:], **inputs, "x": outputs["x"][1:], "other": NOISE})
    validation = MATRIX.validate(frame.to_csv(index=False).encode())
    assert {fit.output: fit.fit_percent for fit in validation.fits} == approx({"x": 100, "y": 100})
    assert set(validation.plots) == {"x", "y"}


def test_other_names_are_matched_in_order_or_refused():
    channels = {"input": {"valve": STEP}, "output": {"flow": measured(FOPDT, STEP)}}
    assert RESULT.validate(time=TIME, **channels).fit_percent > 99
    with pytest.raises(RecordError, match="model's inputs are"):
        MATRIX.validate(time=TIME, **channels)


def test_a_free_response_is_validated_by_its_poles():
    result = result_of(plant(pair=(1, 0.05)), inputs=())
    ringing = [5 + 3 * np.exp(-0.05 * TIME) * np.sin(rate * TIME + 1) for rate in (np.sqrt(1 - 0.05**2), 1.2)]
    assert result.validate(time=TIME, output=ringing[0]).fit_percent == approx(100)
    assert result.validate(time=TIME, output=ringing[1]).fit_percent < 30
    with pytest.raises(ModelError, match="free response"):
        result.simulate([0, 1], [1, 1])


def test_both_fits_are_reported_where_there_is_an_equation():
    record = {"time": TIME, "input": np.where(TIME < 20, 1.0, 3.0)}
    record["output"] = np.append(np.ones(80), tank_level(TIME[:-80], 1, 3)) + NOISE
    validation = tank().validate(**record)
    linear, equation = validation.fits
    assert (linear.model, equation.model) == ("linear", "equation")
    assert linear.fit_percent < 95 < 99 < equation.fit_percent == validation.fit_percent
    assert tank().validate(**record, model="linear").fits == [linear]


def test_a_step_at_the_onset_is_placed_there():
    output = measured(FOPDT, STEP)
    validation = RESULT.validate(time=TIME, output=output, step_size=5, step_time="onset", initial_input=20)
    assert validation.rmse == approx(0.02, rel=0.15)
    assert validation.record.step.time == approx(20, abs=0.05)


def test_a_start_away_from_rest_is_found_under_an_input_that_always_moves():
    input = 20 + np.sin(TIME / 3) + np.sin(TIME / 11)
    output = measured(FOPDT, input) + 2 * np.exp(-TIME / 10) + 0.8 * np.sin(TIME)
    validation = RESULT.validate(time=TIME, input=input, output=output)
    assert validation.rmse == approx(0.8 / np.sqrt(2), rel=0.02)


def test_a_transient_that_begins_flat_is_found_though_the_model_has_one_pole():
    input = 20 + np.sin(TIME / 3) + np.sin(TIME / 11)
    decay = 8 * (1.25 * np.exp(-TIME / 10) - 0.25 * np.exp(-TIME / 2))
    model = plant(2, [10], delay=2.6)
    output = measured(model, input) + decay + np.sin(TIME / 2) * (TIME > 5)
    validation = result_of(model, u0=20, y0=50).validate(time=TIME, input=input, output=output)
    assert validation.fits[0].initial_state == "estimated"
    assert validation.rmse < 1


def test_a_rest_outside_the_covered_range_is_not_trusted():
    result = tank().model_copy(update={"operating_point": OperatingPoint(inputs={"u": 9}, outputs={"y": 4})})
    assert result.simulate([0, 1], [2, 2]).output == approx([4, 4])


# The tank's record covered inputs from 1 to 3, and outputs from 1 to 9.
@pytest.mark.parametrize(
    ("level", "seconds", "outside"),
    [(3.1, 99, []), (0.85, 99, []), (3.15, 99, ["output"]), (0.7, 3, ["input"]), (4, 99, ["input", "output"])],
)
def test_a_tenth_beyond_the_ranges_gets_a_notice(level, seconds, outside):
    notices = tank().simulate(np.arange(seconds), np.full(seconds, level)).notices
    for notice, name in zip(notices, outside, strict=True):
        assert notice.code == "outside_range" and f"record's {name}" in notice.message


def test_the_notice_says_how_far_and_from_when_and_only_of_the_equation():
    time = [0, 5, 5.1, 5.2]
    input = [2, 4, 5, 2]
    (notice,) = tank().simulate(time, input).notices
    assert "1 to 3" in notice.message and "reaches 5." in notice.message and "From 5 s" in notice.message
    assert not tank().simulate(time, input, model="linear").notices
