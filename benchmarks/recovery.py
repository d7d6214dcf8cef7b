"""How often the true plant is recovered: with the trained network, with an untrained one, and with none."""

import argparse
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import plants
from kanident.kan import learning
from kanident.pipeline import identify
from kanident.schema.options import Options

trained_run = learning.SplineTraining.run


def without_network(batch: Sequence[learning.SplineTraining], device: str) -> list[learning.Learned]:
    """Hands the symbolic stage the least-squares step response at the lags, in place of the network's."""
    answers = []
    for work, learned in zip(batch, trained_run(batch, device), strict=True):
        response = np.linalg.solve(work.samples.operator, work.samples.target) * work.samples.size
        answers.append(replace(learned, stages=[replace(learned.stages[-1], response=response)]))
    return answers


def recovered(case: plants.Case) -> bool:
    return case.recovered(plants.detailed_of(identify(case.record(), Options()).result))


def close(case: plants.Case) -> bool:
    """A step response within 10 % of the true one, with no more parameters. A disturbance forbids the noise floor."""
    found = plants.plant_of(identify(case.record(), Options()).result)
    time = np.linspace(0, case.plant.delay + 5 / np.abs(case.plant.poles.real).min(), 200)
    true = case.plant.step(time)
    error = np.linalg.norm(found.step(time) - true) / np.linalg.norm(true)
    return bool(error < 0.1 and plants.size(found) <= plants.size(case.plant))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    seed = parser.parse_args().seed
    groups = {"common": plants.mixed(260, seed), "hard": plants.mixed(80, seed, tuple(plants.HARD))}
    families = ("first order, delay", "overdamped, delay", "underdamped, delay")
    disturbed = [plants.disturbed(families[k % 3], plants.DISTURBANCES[k % 5], [seed, k]) for k in range(150)]
    ways: dict[str, Any] = {
        "Trained network": contextlib.nullcontext(),
        "Untrained network": patch.object(learning, "ITERATIONS", 0),
        "No network": patch.object(learning.SplineTraining, "run", without_network),
    }
    print("| Modes read from | Common plants | Hard plants | Disturbed records |\n|---|--:|--:|--:|")
    for name, way in ways.items():
        with way, threadpool_limits(1):
            counts = [f"{sum(map(recovered, cases))} of {len(cases)}" for cases in groups.values()]
            counts.append(f"{sum(map(close, disturbed))} of {len(disturbed)}")
        print(f"| {name} | {' | '.join(counts)} |", flush=True)


if __name__ == "__main__":
    main()
