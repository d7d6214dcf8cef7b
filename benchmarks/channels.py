"""Records with several inputs and outputs, from upload to result, beside one small job in the same run.

`--furnace FILE` adds the glass furnace of the DaISy collection, from its glassfurnace.dat.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks import plants
from benchmarks.speed import WAIT, PeakMemory
from kanident.schema.arrays import Floats
from kanident.schema.result import Result
from kanident.systems.plant import Plant
from tests.servers import Server

Body = dict[str, Any]
SMALL_JOBS = 21
RECORDS = 3  # of each size
FURNACE_ROWS = 831  # the two thirds on which it is usually estimated


def small_job() -> Body:
    t = np.arange(300.0)
    output = Plant((2.0,), (30.0, 1.0), 5.0).step(t - 30) + np.random.default_rng(0).normal(0, 0.01, len(t))
    return {"time": t.tolist(), "input": (1.0 * (t >= 30)).tolist(), "output": output.tolist()}


def square(size: int, rows: int, white: bool, seed: int) -> tuple[Body, list[Plant]]:
    """Each path is a lag with dead time, and each output has 2 % of noise."""
    rng = np.random.default_rng([seed, size])
    t = np.arange(float(rows))
    holds = np.ones((size, rows), int) if white else rng.integers(20, 80, (size, rows))
    inputs = np.array([np.append(0, rng.normal(size=rows - 1)).repeat(hold)[:rows] for hold in holds])
    gains = rng.choice([-1, 1], size**2) * rng.uniform(0.5, 3, size**2)
    paths = [Plant((gain,), (rng.uniform(4, 25), 1.0), rng.uniform(1, 8)) for gain in gains]
    responses = np.array([plants.respond(path, t, inputs[k % size]) for k, path in enumerate(paths)])
    outputs = responses.reshape(size, size, rows).sum(1)
    outputs += rng.normal(0, 0.02 * outputs.std(1, keepdims=True), outputs.shape)
    return _body(t, inputs, outputs), paths


def _body(t: Floats, inputs: Floats, outputs: Floats) -> Body:
    return {
        "time": t.tolist(),
        "input": {f"u{k}": values.tolist() for k, values in enumerate(inputs)},
        "output": {f"y{k}": values.tolist() for k, values in enumerate(outputs)},
    }


def timed(http: httpx.Client, body: Body) -> tuple[float, Result]:
    began = time.perf_counter()
    job = http.post("/v1/jobs", json=body, headers=WAIT, timeout=None).json()
    while not job["done"]:
        job = http.get(f"/v1/jobs/{job['id']}", headers=WAIT, timeout=None).json()
    return time.perf_counter() - began, Result.model_validate(job["result"])


def small_seconds(http: httpx.Client) -> float:
    return float(np.median([timed(http, small_job())[0] for _ in range(SMALL_JOBS)]))


def recovered(result: Result, paths: list[Plant]) -> int:
    """The paths that have no spare parameter, and whose step response is within 5 %."""
    t = np.arange(150.0)
    found = (plants.plant_of(result, k) for k in range(len(paths)))
    return sum(
        plants.size(ours) <= plants.size(true) and np.abs(ours.step(t) - true.step(t)).max() < 0.05 * abs(true.gain)
        for ours, true in zip(found, paths, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--furnace", type=Path)
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:

        def report(name: str, bodies: list[Body]) -> list[Result]:
            small = small_seconds(server.http)
            with PeakMemory(server) as memory:
                seconds, results = zip(*(timed(server.http, body) for body in bodies), strict=True)
            cost = f"{np.median(seconds):.2f} s, or {np.median(seconds) / small:.0f} small jobs of {1e3 * small:.0f} ms"
            print(f"{name}: {cost}; {memory.megabytes:.0f} MB", flush=True)
            return list(results)

        for size, rows, white in ((2, 10_000, True), (6, 1000, False), (8, 1000, True)):
            bodies, truths = zip(*(square(size, rows, white, args.seed + k) for k in range(RECORDS)), strict=True)
            results = report(f"{size} by {size}, {rows:,} rows of {'white noise' if white else 'steps'}", list(bodies))
            print(f"  {sum(map(recovered, results, truths, strict=True))} of {RECORDS * size**2} paths recovered")
        if args.furnace:
            t, *signals = np.loadtxt(args.furnace)[:FURNACE_ROWS].T
            body = _body(t, np.array(signals[:3]), np.array(signals[3:]))
            report("glass furnace", [body])
            report("glass furnace, nonlinear=false", [body | {"options": {"nonlinear": False}}])


if __name__ == "__main__":
    main()
