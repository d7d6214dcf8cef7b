"""A nonlinear job on a real server."""

import httpx
import pytest
import sympy

from benchmarks.nonlinear_plants import nonlinear_record


def test_an_equation_is_linearised_at_the_point_asked_for(server_url):
    record = nonlinear_record("square_law_valve", "steps", seed=7)
    body = {"time": record.t.tolist(), "input": record.u.tolist(), "output": record.y.tolist()}
    true = sympy.sympify(record.law.rhs)
    with httpx.Client(base_url=server_url, headers={"Prefer": "wait=60"}, timeout=90, trust_env=False) as http:
        jobs = [http.post("/v1/jobs", json=body | {"options": {"nonlinear": asked}}).json() for asked in (True, False)]
        found, absent = (f"/v1/jobs/{job['id']}/linearization" for job in jobs)
        gain = http.get(found, params={"input": 2}).json()["gain"]
        assert gain == pytest.approx(float(-true.diff("u").subs("u", 2) / true.diff("y")), rel=0.01)
        for level, codes in [(2, []), (4, ["outside_range"] * 2)]:
            moved = {"time": [0, 20], "input": [level, level]}
            simulation = http.post(f"/v1/jobs/{jobs[0]['id']}/simulate", json=moved).json()
            assert [notice["code"] for notice in simulation["notices"]] == codes
        for path, query, cause in [
            (found, "output=-5", "No input"),
            (found, "input=nan", "finite"),
            (absent, "", "no "),
        ]:
            refusal = http.get(f"{path}?{query}")
            assert refusal.status_code == 422 and cause in refusal.json()["detail"]
