"""How often the whole pipeline finds a nonlinear plant's equation, and how long that takes on one core.

python -m benchmarks.nonlinear [recovery intervals linear length misfits] [--seed S] [--conditions C ...] [--no-network]

An equation counts as found when it has the right order and predicts a fresh input to 98 %. --no-network matches the
same shapes to the edges of the best linear equation, and trains no spline first.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import time
from itertools import product

import numpy as np
import sympy

from benchmarks import plants
from benchmarks.nonlinear_plants import (
    CONDITIONS,
    LAWS,
    MISFITS,
    NonlinearRecord,
    fresh_fit,
    misfit_record,
    nonlinear_record,
)
from kanident.data import record_from_arrays
from kanident.pipeline import identify
from kanident.schema.errors import ModelError
from kanident.schema.options import Options
from kanident.schema.result import Result
from kanident.structures.equation.network import with_friction
from kanident.structures.equation.search import Search
from kanident.systems.equation_simulation import simulate_equation

GOOD_FIT = 98.0
SEEDS = 10
INTERVAL_SEEDS = 3
PLAIN_SUMS = (
    "tank",
    "radiating_heater",
    "drag",
    "duffing",
    "pendulum",
    "quadratic_damping",
    "coulomb_friction",
    "bilinear",
)
PLAIN_TERMS = {name: name for name in ("u", "y", "dy", "u*y", "sin(y)", "sign(dy)")} | {
    "sqrt(Max(0, y))": "sqrt(y)",
    "y**3": "cube(y)",
    "y**4": "quartic(y)",
    "y*Abs(y)": "signed_square(y)",
    "dy*Abs(dy)": "signed_square(dy)",
}


def timed(t: np.ndarray, y: np.ndarray, u: np.ndarray, nonlinear: bool = True, seed: int = 0) -> tuple[Result, float]:
    began = time.perf_counter()
    result = identify(record_from_arrays(t, y, u), Options(nonlinear=nonlinear, seed=seed)).result
    return result, time.perf_counter() - began


def is_found(record: NonlinearRecord, result: Result) -> bool:
    equation = result.equation
    fit = fresh_fit(record, equation.order, equation.rhs, equation.delay) if equation else -np.inf
    found = equation is not None and equation.order == record.law.order and fit >= GOOD_FIT
    if not found:
        print(f"  miss {record.name}: " + (f"{fit:.1f} % with {equation.latex}" if equation else "no equation"))
    return found


def recovery(arguments: argparse.Namespace) -> None:
    for condition in arguments.conditions:
        found = 0
        symbolic = 0
        seconds = []
        for name in LAWS:
            record = nonlinear_record(name, condition, arguments.seed)
            result, took = timed(record.t, record.y, record.u)
            seconds.append(took)
            if is_found(record, result):
                found = found + 1
                symbolic = symbolic + (not result.equation.splines)
        print(
            f"{condition:9} found {found}/{len(LAWS)}, {symbolic} with no spline; "
            f"median {np.median(seconds):.2f} s, worst {max(seconds):.2f} s",
            flush=True,
        )


def intervals(arguments: argparse.Namespace) -> None:
    """Of the laws that are plain sums of fixed shapes, where the equation has the true terms."""
    for condition in arguments.conditions:
        held = []
        same = 0
        names = [name for name in LAWS if name in PLAIN_SUMS]
        for name, seed in product(names, range(arguments.seed, arguments.seed + INTERVAL_SEEDS)):
            record = nonlinear_record(name, condition, seed)
            true = sympy.expand(sympy.sympify(record.law.rhs)).as_coefficients_dict()
            true = {PLAIN_TERMS[str(term)]: float(coefficient) for term, coefficient in true.items()}
            equation = timed(record.t, record.y, record.u)[0].equation
            if equation and equation.parameters.keys() - {"delay"} == true.keys():
                same += 1
                found = (equation.parameters[term].ci95 or (np.nan, np.nan) for term in true)
                held += [low <= value <= high for (low, high), value in zip(found, true.values(), strict=True)]
        print(
            f"{condition:9} true terms in {same}/{len(names) * INTERVAL_SEEDS}; held {sum(held)}/{len(held)}",
            flush=True,
        )


def linear(arguments: argparse.Namespace) -> None:
    cases = [case for case in plants.mixed(200, arguments.seed) if np.count_nonzero(np.diff(case.input)) > 1]
    wrong = [case.name for case in cases if timed(case.time, case.output, case.input)[0].equation]
    print(f"linear plants given an equation: {len(wrong)}/{len(cases)}", *wrong)


def length(arguments: argparse.Namespace) -> None:
    for name in ("tank", "duffing"):
        for rows in (200, 2000, 10_000, 1_000_000):
            record = nonlinear_record(name, "steps", arguments.seed, rows)
            (result, both), (_, alone) = (timed(record.t, record.y, record.u, asked) for asked in (True, False))
            outcome = "found" if is_found(record, result) else "missed"
            print(f"{name:8} {rows:9,} rows: {both:.2f} s, of which the linear model {alone:.2f} s; {outcome}")


def fresh_errors(result: Result, t: np.ndarray, u: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The RMSE of the linear model and of the equation, which is NaN where there is none."""
    plant = plants.plant_of(result)
    point = result.operating_point
    missed = y - point.outputs["y"] - plant.respond(t, t, np.diff(u, prepend=point.inputs["u"]))
    modes = np.exp(np.outer(t, plant.poles))  # the linear model is given the initial state that suits it best
    missed -= (modes @ np.linalg.lstsq(modes, missed)[0]).real
    try:
        simulated = simulate_equation(result.equation, t, u, y[0]) if result.equation else np.nan
    except ModelError:
        simulated = np.inf
    return float(np.sqrt(np.mean(missed**2))), float(np.sqrt(np.mean((y - simulated) ** 2)))


def by_seed(name: str, records: dict[int, tuple[np.ndarray, ...]]) -> None:
    errors = []
    for seed, (t, u, y, fresh_u, fresh_y) in records.items():
        result, seconds = timed(t, y, u, seed=seed)
        theirs, ours = fresh_errors(result, t, fresh_u, fresh_y)
        errors.append((theirs, ours))
        equation = f"{ours:.3f}" if result.equation else "none"
        print(f"  seed {seed}: RMSE of the linear model {theirs:.3f}, equation {equation}; {seconds:.1f} s", flush=True)
    better = sum(ours < theirs for theirs, ours in errors)
    worse = sum(ours >= theirs for theirs, ours in errors)
    print(f"{name}: better than linear {better}, worse {worse}, no equation {len(errors) - better - worse}")


def misfits(arguments: argparse.Namespace) -> None:
    for name in MISFITS:
        by_seed(name, {seed: misfit_record(name, seed) for seed in range(arguments.seed, arguments.seed + SEEDS)})


def main() -> None:
    parts = {part.__name__: part for part in (recovery, intervals, linear, length, misfits)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=210)
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--no-network", action="store_true")
    arguments = parser.parse_args()
    warm = nonlinear_record("duffing", "short", 0)
    timed(warm.t, warm.y, warm.u)  # loads the compiled integrator
    if arguments.no_network:
        Search.networks = lambda search: sorted(map(with_friction, search.straight), key=lambda each: each.criterion)
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
