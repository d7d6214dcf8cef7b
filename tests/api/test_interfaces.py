"""The client against a real service, and the same calls in process."""

import inspect
import io
import subprocess
import sys
import zipfile

import httpx
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import kanident
from tests.results import STEP_FILE

FRAME = pd.read_csv(STEP_FILE)
TIME, HEATER, TEMPERATURE = FRAME.to_numpy().T
SIGNALS = FRAME.iloc[:, 1:]
DATES = pd.Timestamp("2026-03-29 00:58", tz="Europe/London") + pd.to_timedelta(TIME, unit="s")


@pytest.fixture(scope="module", params=["in process", "service"])
def runner(request):
    if request.param == "in process":
        yield kanident
    else:
        with kanident.Client(request.getfixturevalue("server_url")) as client:
            yield client


@pytest.fixture(scope="module")
def result(runner):
    return runner.identify(STEP_FILE)


@pytest.fixture(scope="module")
def job(server_url):
    with httpx.Client(base_url=server_url, timeout=60) as http:
        posted = http.post("/v1/jobs", content=STEP_FILE.read_bytes(), headers={"Prefer": "wait=60"})
    with httpx.Client(base_url=server_url + posted.headers["Location"], timeout=60) as http:
        yield http, kanident.Identified.model_validate(posted.json()["result"])


def figures(result):
    return [result.path().parameters[name].value for name in ("gain", "time_constant", "delay")]


def test_the_example_is_identified(result):
    assert figures(result) == approx([0.8, 60, 12], rel=0.02)
    assert "95 %" in str(result)


@pytest.mark.parametrize(
    "record",
    [
        {"data": STEP_FILE.read_bytes()},
        {"data": FRAME},
        {"data": FRAME.assign(mode='man, "A"', on=True).set_axis(range(1000, 1800, 2))},
        {"data": FRAME.set_index("time (s)")},
        {"data": SIGNALS.set_axis(DATES)},
        {"data": SIGNALS.set_axis(pd.to_timedelta(TIME, unit="s"))},
        {"data": pd.DataFrame(FRAME.to_numpy())},
        {"time": TIME, "input": HEATER, "output": TEMPERATURE},
        {"time": DATES, "input": {"heater": list(HEATER)}, "output": FRAME.iloc[:, 2:]},
        {"output": TEMPERATURE, "sample_time": 1, "steps": [[30, 50]], "initial_input": 20},
    ],
)
def test_every_form_of_the_record_gives_the_same_model(runner, result, record):
    other = runner.identify(**record)
    assert figures(other) == approx(figures(result), rel=1e-6)
    assert other.record.rows_used == 400


def test_a_list_is_runs_of_one_plant(runner, result):
    arrays = {"time": TIME, "input": {"heater": 100 - HEATER}, "output": {"temperature": 90 - TEMPERATURE}}
    runs = [STEP_FILE, FRAME.iloc[::2], arrays | {"options": {"end": 299}}]
    places = runner.identify(runs).record.runs
    assert [(run.name, run.rows_used) for run in places] == [("step.csv", 400), ("run 2", 200), ("run 3", 300)]
    assert result.validate(runs).fit_percent == approx(result.validate(STEP_FILE).fit_percent, abs=1)


@pytest.mark.parametrize(
    "record", [{"data": SIGNALS.set_axis(DATES)}, {"time": DATES, "input": HEATER, "output": TEMPERATURE}]
)
def test_dates_keep_their_zone(runner, record):
    """The clocks go forward at 01:00, two minutes into the test."""
    assert runner.identify(**record, end="2026-03-29 02:03:00").record.end == 300


def test_a_loop_arrives_as_arrays(runner):
    loop = {"set_point": 60, "mode": np.where(TIME < 390, "MAN", "AUTO")}
    columns = runner.identify(time=TIME, input=HEATER, output=TEMPERATURE, **loop).record.columns
    assert [column.role for column in columns] == ["time", "input", "output", "set_point", "mode"]


def test_options_arrive(runner):
    given = runner.identify(STEP_FILE, delay=12, integrator=False, exclude=[[100, 109.5]], output_column=2, end=None)
    assert (given.path().transfer_function.delay, given.record.rows_used) == (approx(12), 390)


@pytest.mark.parametrize(
    ("record", "error", "cause"),
    [
        ({"data": "absent.csv"}, kanident.RecordError, "Cannot open absent.csv"),
        ({"data": STEP_FILE.parent}, kanident.RecordError, "identify_many"),
        ({"data": b""}, kanident.RecordError, "empty"),
        ({"data": STEP_FILE, "pole": 1}, kanident.OptionError, "no option 'pole'"),
        ({"data": STEP_FILE, "output_column": "flow"}, kanident.OptionError, "flow"),
        ({"data": FRAME, "output": "temperature"}, kanident.OptionError, "output_column"),
        ({"data": list(TEMPERATURE)}, kanident.OptionError, "output="),
        ({"data": []}, kanident.OptionError, "empty"),
        ({"data": TEMPERATURE}, kanident.OptionError, "output="),
        ({"time": TIME, "output": TEMPERATURE[1:]}, kanident.RecordError, "same number"),
        ({"time": TIME, "output": ["a"] * 400}, kanident.RecordError, "array of numbers"),
    ],
)
def test_errors_are_the_same_and_name_the_cause(runner, record, error, cause):
    with pytest.raises(error, match=cause):
        runner.identify(**record)


def test_a_folder_is_identified_in_order_and_a_bad_file_harms_no_other(runner, tmp_path):
    for name, factor in ("a.csv", 1), ("c.csv", 2), ("d.csv", -1):
        FRAME.mul([1, 1, factor]).to_csv(tmp_path / name, index=False)
    (tmp_path / "b.csv").write_text("no record here")
    (tmp_path / ".hidden").touch()
    first, bad, *rest = runner.identify_many(tmp_path)
    assert (bad.name, bad.result, type(bad.error)) == (str(tmp_path / "b.csv"), None, kanident.RecordError)
    assert [figures(each.result)[0] for each in (first, *rest)] == approx([0.8, 1.6, -0.8], rel=0.01)


def test_plots_report_and_checkpoint_are_one_line_away(result, tmp_path):
    assert {"response", "bode", "network"} <= result.plots().keys()
    result.plot("bode").save(tmp_path / "bode.png")
    assert (tmp_path / "bode.png").read_bytes().startswith(b"\x89PNG")
    assert "step.csv" in result.export("report")
    assert "model_0_config.yml" in zipfile.ZipFile(io.BytesIO(result.export("pykan"))).namelist()
    assert "<math" in result._repr_html_() and "<img" in result._repr_html_()


def test_a_saved_result_can_still_be_used(result):
    loaded = kanident.Identified.model_validate_json(result.model_dump_json())
    assert loaded.tune().kp == result.tune().kp
    with pytest.raises(kanident.ModelError, match="without its job"):
        loaded.plots()


def test_validating_on_the_same_record_gives_the_same_fit(result):
    assert result.validate(STEP_FILE).fit_percent == approx(result.fits[0].fit_percent, abs=0.05)


def test_the_routes_answer_as_the_library_does(job):
    http, result = job
    tuning = http.get("/tuning", params={"rule": "imc", "controller": "pid", "closed_loop_time": 20}).json()
    assert tuning == result.tune("imc", "pid", closed_loop_time=20).model_dump(mode="json")
    simulation = http.post("/simulate", json={"time": [0, 50], "input": [30, 30]}).json()
    assert simulation["output"] == result.simulate([0, 50], [30, 30]).output.tolist()
    started = http.post("/simulate", json={"time": [0, 1, 50], "input": [30] * 3, "output": [None, 60]}).json()
    assert started["output"] == result.simulate([0, 1, 50], [30] * 3, output=[None, 60]).output.tolist()
    assert abs(started["output"][1] - 60) < 1
    for form in (
        {"content": STEP_FILE.read_bytes()},
        {"files": {"file": STEP_FILE.read_bytes()}, "data": {"model": "linear"}},
    ):
        assert http.post("/validate", **form).json() == result.validate(STEP_FILE).model_dump(mode="json")
    export = http.get("/export", params={"format": "matlab"})
    assert (export.text, export.headers["Content-Disposition"]) == (
        result.export("matlab"),
        'attachment; filename="model.m"',
    )
    discrete = http.get("/export", params={"format": "discrete", "sample_time": 5}).json()
    assert discrete == result.export("discrete", sample_time=5)


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("GET", "/tuning?rule=zn", None, "'simc'"),
        ("GET", "/tuning?lambda=3", None, "lambda"),
        ("GET", "/tuning?input=valve", None, "no input 'valve'"),
        ("GET", "/export?format=excel", None, "'python'"),
        ("POST", "/simulate", b'{"time": [0, 1]}', "input"),
        ("POST", "/simulate", b'{"time": [0, 1], "input": [1, NaN]}', "missing"),
        ("POST", "/simulate", b"t,u", "JSON"),
        ("POST", "/validate", b"", "empty"),
    ],
)
def test_the_routes_refuse_with_the_cause(job, method, path, body, cause):
    response = job[0].request(method, path, content=body)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_jobs_can_be_managed(server_url):
    client = kanident.Client(server_url)
    job = client.submit(STEP_FILE)
    assert client.result(job.id).job_id == job.id
    assert (next(client.jobs()).name, client.cancel(job.id).status) == ("step.csv", "succeeded")
    client.delete(job.id)
    with pytest.raises(kanident.ServiceError, match="no such job"):
        client.job(job.id)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import kanident", {"numpy", "pydantic", "httpx"}),
        ("import kanident; kanident.Client()", {"torch", "kan", "scipy", "pandas", "sympy"}),
        ("import kanident_service.identify_command", {"numpy", "httpx"}),
    ],
)
def test_imports_stay_light(code, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert not absent & set(loaded.split())


@pytest.mark.parametrize("owner", [kanident, kanident.Client, kanident.Identified])
def test_public_signatures_name_nothing_that_is_imported_late(owner):
    functions = [each for name, each in inspect.getmembers(owner, inspect.isfunction) if not name.startswith("_")]
    ours = [each for each in functions if each.__module__.startswith("kanident")]
    assert ours
    assert all(inspect.signature(each).parameters for each in ours)


def test_the_settings_are_listed_only_beside_an_unknown_one():
    result = kanident.identify(STEP_FILE)
    with pytest.raises(kanident.OptionError, match=r"^speed: .* The settings are rule"):
        result.tune(speed=1)
    with pytest.raises(kanident.OptionError, match=r"^ms: .* 1\.01\.$"):
        result.tune(ms=0)


def test_every_public_name_exists():
    assert [getattr(kanident, name).__name__ for name in kanident.__all__] == kanident.__all__


def test_several_channels_from_arrays_to_a_controller(runner):
    time = np.arange(600.0)
    rng = np.random.default_rng(0)
    inputs = {"a": 1.0 * ((time >= 50) & (time < 180)), "b": 1.0 * (time >= 300)}
    rise = [1 - np.exp(-np.maximum(time - at, 0) / 20) for at in (55, 185, 305)]
    outputs = {
        "x": 2 * (rise[0] - rise[1]) + rise[2] + rng.normal(0, 0.01, 600),
        "y": 3 * rise[2] + rng.normal(0, 0.01, 600),
    }
    result = runner.identify(time=time, input=inputs, output=outputs)
    assert result.to_control().dcgain() == approx(np.array([[2, 1], [0, 3]]), rel=0.02)
    assert result.tune("simc", input="b", output="y").kp == approx(20 / 30, rel=0.1)
    assert result.validate(time=time, input=inputs, output=outputs).fit_percent > 98


def test_a_job_is_named_rerun_and_found_by_its_verdict(server_url):
    with kanident.Client(server_url) as client:
        first = client.submit(STEP_FILE, name="kiln", poles=0, delay=0)
        assert (verdict := client.result(first.id).verdict) != "good"
        again = client.rerun(first.id, poles=np.int64(1), delay=None, exclude=np.array([[100, 110]]))
        assert figures(again) == approx([0.8, 60, 12], rel=0.02)
        job = client.job(again.job_id)
        assert (job.name, job.options) == ("kiln", {"poles": 1, "exclude": [[100, 110]]})
        assert client.rename(job.id, "kiln, one pole").name == "kiln, one pole"
        assert next(client.jobs(verdict=verdict)).id == first.id
