"""Seeded test records whose true plant is known, for benchmarks and tests."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from kanident.data import record_from_arrays
from kanident.data.experiment import Experiment
from kanident.schema.arrays import Floats
from kanident.schema.options import Options
from kanident.schema.result import Result
from kanident.systems import paths
from kanident.systems.plant import Plant

Factors = list[list[float]]
Shape = tuple[Factors, Factors, float, float]  # numerator, denominator, delay and settling time


def lag(time_constant: float) -> list[float]:
    return [time_constant, 1.0]


def mode(frequency: float, damping: float) -> list[float]:
    return [frequency**-2, 2 * damping / frequency, 1.0]


# Each family draws a shape with unit gain and a main time scale near 1, given a uniform sampler.
Draw = Callable[[float, float], float]
COMMON: dict[str, Callable[[Draw], Shape]] = {
    "first order": lambda u: ([], [lag(1)], 0, 4),
    "first order, delay": lambda u: ([], [lag(1)], u(0.1, 2), 4),
    "overdamped": lambda u: ([], [lag(1), lag(u(0.1, 0.6))], 0, 5),
    "overdamped, delay": lambda u: ([], [lag(1), lag(u(0.1, 0.6))], u(0.1, 2), 5),
    "critical": lambda u: ([], [lag(1), lag(1)], 0, 6),
    "underdamped": lambda u: ([], [mode(1, z := u(0.1, 0.8))], 0, 4 / z),
    "underdamped, delay": lambda u: ([], [mode(1, z := u(0.1, 0.8))], u(0.1, 2), 4 / z),
    "lightly damped": lambda u: ([], [mode(1, z := u(0.03, 0.08))], 0, 3 / z),
    "inverse response": lambda u: ([lag(-u(0.3, 2))], [lag(1), lag(u(0.1, 0.6))], 0, 6),
    "lead": lambda u: ([lag(u(1.5, 3))], [lag(1), lag(u(0.1, 0.6))], 0, 5),
    "integrator": lambda u: ([], [lag(1), [1.0, 0.0]], 0, 6),
    "third order": lambda u: ([], [mode(1, z := u(0.1, 0.8)), lag(u(0.7, 3))], 0, 4 / z + 6),
    "two modes": lambda u: ([], [mode(1, 0.2), mode(u(2.5, 5), 0.1)], 0, 20),
}
HARD: dict[str, Callable[[Draw], Shape]] = {
    "feed-through": lambda u: ([lag(u(0.2, 0.6))], [lag(1)], 0, 4),
    "inverse response, delay": lambda u: ([lag(-u(0.5, 2))], [lag(1), lag(u(0.2, 0.6))], u(0.5, 2), 6),
    "integrator, delay": lambda u: ([], [lag(1), [1.0, 0.0]], u(0.5, 2), 8),
    "complex zeros": lambda u: ([mode(u(1.5, 2.5), 0.1)], [mode(1, u(0.1, 0.3)), lag(u(1, 2))], 0, 25),
    "fast lag, slow tail": lambda u: ([lag((t := u(30, 150)) * u(0.6, 0.85))], [lag(1), lag(t)], u(0.5, 2), 3 * t),
    "hundred cycles": lambda u: ([], [mode(1, u(0.002, 0.005))], 0, 400),
    "four equal lags": lambda u: ([], [lag(1)] * 4, 0, 10),
    "three modes": lambda u: (
        [mode(1.6, 0.05), mode(u(3.4, 3.8), 0.05)],
        [mode(1, 0.1), mode(u(2, 2.6), 0.06), mode(u(4.5, 5.5), 0.04)],
        0,
        30,
    ),
}
TESTS = ("step", "step", "step", "step", "steps", "doublet", "prbs")
NOISE_LEVELS = (0.0, 0.002, 0.002, 0.01, 0.01, 0.03, 0.03, 0.08)  # as shares of the response's range


@dataclass(frozen=True)
class Case:
    name: str
    plant: Plant
    time: Floats
    input: Floats
    output: Floats
    noise: float  # the standard deviation of the white noise that drives the disturbance
    colour: float = 0.0

    def record(self, options: Options | None = None) -> Experiment:
        return record_from_arrays(self.time, self.output, self.input, options or Options())

    def body(self) -> dict[str, list[float]]:
        return {"time": self.time.tolist(), "input": self.input.tolist(), "output": self.output.tolist()}

    def recovered(self, found: Plant) -> bool:
        """As close to the truth as the noise allows (χ² ≤ 40), with no more parameters than the truth has."""
        true = respond(self.plant, self.time, self.input)
        error = respond(found, self.time, self.input) - true
        error = error[1:] - self.colour * error[:-1]
        misfit = len(error) * error.var() / (self.noise or 1e-6 * np.ptp(true)) ** 2
        return bool(misfit <= 40 and size(found) <= size(self.plant))


def size(plant: Plant) -> int:
    return int(np.count_nonzero(plant.numerator) + np.count_nonzero(plant.denominator) - 1 + (plant.delay > 0))


def plant_of(result: Result, k: int = 0) -> Plant:
    return paths.plant_of(result.models[k])


def detailed_of(result: Result) -> Plant:
    return paths.plant_of(result.models[0], detailed=True)


def respond(plant: Plant, time: Floats, held: Floats) -> Floats:
    moves = np.diff(held, prepend=held[0])
    return plant.respond(time, time[moves != 0], moves[moves != 0])


def excite(rng: Generator, test: str, rows: int, settling_rows: int) -> Floats:
    first = int(rows * rng.uniform(0.03, 0.12))
    held = np.zeros(rows)
    if test == "prbs":
        hold = max(2, settling_rows // 8)
        held[first:] = rng.choice([-0.5, 0.5], rows // hold + 1).repeat(hold)[: rows - first]
        return held
    levels = {"step": [1.0], "doublet": [1.0, -1.0, 0.0], "steps": [0.6, 0.1, 1.0, 0.4]}[test]
    for start, level in zip(np.linspace(first, rows, len(levels), endpoint=False).astype(int), levels, strict=True):
        held[start:] = level
    return held


def draw(
    family: str,
    seed: int | list[int],
    *,
    test: str | None = None,
    rows: int | None = None,
    noise: float | None = None,
    colour: float = 0.0,
) -> Case:
    """A plant of the family at a random scale of time and gain. Whatever is not given is random too."""
    rng = np.random.default_rng(seed)
    above, below, delay, settling = (COMMON | HARD)[family](rng.uniform)
    unit = 10 ** rng.uniform(-4, 3)
    gain = 10 ** rng.uniform(-2, 3) * rng.choice([1, -1])

    def polynomial(factors: Factors, scale: float) -> tuple[float, ...]:
        product = reduce(np.polymul, factors, np.ones(1))
        return tuple((scale * product * unit ** np.arange(len(product))[::-1]).tolist())

    plant = Plant(polynomial(above, gain), polynomial(below, 1.0), delay * unit)
    test = test or str(rng.choice(TESTS))
    lengths = rng.uniform(0.8, 2.5) if test == "step" else rng.uniform(3, 5)
    span = (settling + delay) * lengths
    rows = rows or max(int(10 ** rng.uniform(2.2, 3.7)), int(8 * span))
    time = np.linspace(0, span * unit, rows)
    held = rng.uniform(0, 50) + rng.uniform(0.5, 20) * excite(rng, test, rows, int(rows / lengths))
    clean = respond(plant, time, held)
    deviation = float(np.ptp(clean)) * (rng.choice(NOISE_LEVELS) if noise is None else noise) * (1 - colour**2) ** 0.5
    output = clean + rng.uniform(-5, 5) * np.ptp(clean) + lfilter([1], [1, -colour], rng.normal(0, deviation, rows))
    return Case(f"{family}; {test}", plant, time, held, output, deviation, colour)


DISTURBANCES = ("correlated", "drift", "wander", "cycle", "load step")


def disturbed(family: str, kind: str, seed: list[int]) -> Case:
    """One step or several with 1 % of noise, while something that is not logged moves the output too."""
    rng = np.random.default_rng([*seed, 1])
    test = str(rng.choice(["step", "step", "doublet", "steps"]))
    case = draw(family, seed, test=test, rows=800, noise=0.01, colour=0.9 * (kind == "correlated"))
    share = case.time / case.time[-1]
    course = {
        "drift": rng.uniform(0.05, 0.3) * share,
        "wander": rng.uniform(0.02, 0.1) * np.cumsum(rng.normal(size=len(share))) / len(share) ** 0.5,
        "cycle": rng.uniform(0.02, 0.1) * np.sin(2 * np.pi * (rng.uniform(2, 8) * share + rng.random())),
        "load step": rng.uniform(0.1, 0.4) * Plant((1.0,), (0.03, 1.0)).step(share - rng.uniform(0.7, 0.9)),
    }.get(kind, 0 * share)
    height = np.ptp(respond(case.plant, case.time, case.input))
    return replace(case, output=case.output + rng.choice([-1, 1]) * height * course)


def mixed(count: int, seed: int, families: tuple[str, ...] = tuple(COMMON)) -> list[Case]:
    """The families in turn."""
    return [draw(families[k % len(families)], [seed, k]) for k in range(count)]
