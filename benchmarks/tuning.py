"""The optimal rule beside SIMC and AMIGO on Åström and Hägglund's batch of processes, and the time that a tuning takes.

Each plant is identified from a noisy step. A rule's gains are put on the true plant, and `optimal` is asked for an Ms
that gives no more than theirs there. The figures are the integrated errors after a load step, on the true plant.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import kanident
from kanident import Identified, ModelError
from kanident.analysis.tuning.behaviour import judge
from kanident.analysis.tuning.loop import Loop, robustness
from kanident.analysis.tuning.pid import Pid
from kanident.schema.tuning import Behaviour, Controller, Rule, Tuning
from kanident.systems.plant import Plant

LAGS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.3, 1.5, 2, 4, 6, 8, 10, 20, 50, 100, 200, 500, 1000)
DELAY_SHARES = (0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
TENTHS = np.arange(1, 12) / 10
ROWS = 2000
STEP_ROW = 60
FILTER_RATIO = 10  # the rules' PIDs get the customary filter, td/10
TIE = 1.01  # errors closer than this are the same, to the simulation's accuracy
HALVINGS = 11  # of the Ms to ask for, which is then within 0.002
RIVALS: list[tuple[Rule, Controller]] = [("simc", "pi"), ("amigo", "pi"), ("simc", "pid"), ("amigo", "pid")]


def process(*lags: float, delay: float = 0.0, zeros: Any = (1.0,), factor: Any = (1.0,)) -> Plant:
    denominator = reduce(np.convolve, ([lag, 1.0] for lag in lags if lag), np.array(factor))
    return Plant(tuple(map(float, zeros)), tuple(denominator.tolist()), float(delay))


def batch() -> Iterator[Plant]:
    yield from (process(lag, delay=1) for lag in LAGS)
    yield from (process(lag, lag, delay=1) for lag in (0.01, *LAGS[:-1]))
    yield from (process(1, lag, lag) for lag in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 2, 5, 10))
    yield from (process(*[1] * order) for order in range(3, 9))
    yield from (process(1, a, a**2, a**3) for a in TENTHS[:9])
    yield from (process(1 - share, delay=share, factor=(1.0, 0.0)) for share in DELAY_SHARES)
    yield from (process(lag, 1 - share, delay=share, zeros=[lag]) for lag in (1, 2, 5, 10) for share in DELAY_SHARES)
    yield from (process(1, 1, 1, zeros=(-a, 1)) for a in TENTHS)
    yield from (process(1, factor=(a**2, 1.4 * a, 1.0)) for a in TENTHS[:10])


def identified(plant: Plant, noise: float, rng: np.random.Generator) -> Identified:
    span = 6 * (1 / np.abs(plant.poles[plant.poles != 0])).sum() + 2 * plant.delay + 4 * plant.integrating
    times = np.linspace(0, span, ROWS)
    clean = plant.step(times - times[STEP_ROW])
    measured = clean + rng.normal(0, noise * np.ptp(clean), ROWS)
    return kanident.identify(time=times, input=1.0 * (np.arange(ROWS) >= STEP_ROW), output=measured, device="cpu")


def on_true_plant(plant: Plant, tuning: Tuning) -> Behaviour:
    loop = Loop(plant, Pid.ideal(tuning.kp, tuning.ti, tuning.td, tuning.filter_time or tuning.td / FILTER_RATIO))
    margins = robustness(loop)
    if margins is None:
        raise RuntimeError(f"{tuning.rule} makes {plant} unstable")
    return judge(loop, margins, 1.0, 0.0).behaviour


def error_ratios(plant: Plant, result: Identified, rival: Tuning, **settings: Any) -> tuple[float, float]:
    """Of the signed error, which is 1/ki, and of the absolute one. Infinite where no gains have so low an Ms."""
    theirs = on_true_plant(plant, rival)
    ratios = np.inf, np.inf
    low, high = 1.01, 2 * theirs.ms
    for _ in range(HALVINGS):
        ms = (low + high) / 2
        try:
            tuning = result.tune("optimal", rival.controller, ms=ms, **settings)
        except ModelError:
            low = ms
            continue
        ours = on_true_plant(plant, tuning)
        if ours.ms > theirs.ms:
            high = ms
        else:
            low = ms
            ratios = rival.parallel.ki / tuning.parallel.ki, (ours.load_error or np.inf) / (theirs.load_error or np.inf)
    return ratios


def milliseconds(result: Identified, rule: Rule, controller: Controller) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        with suppress(ModelError):
            result.tune(rule, controller)
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def compare(cases: list[tuple[Plant, Identified]]) -> None:
    print(
        "| Beside | Noise gain | Plants | Signed error: no worse | Median ratio | Absolute: no worse | Median ratio |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for rule, controller in RIVALS:
        ratios = defaultdict(list)
        for plant, result in cases:
            try:
                rival = result.tune(rule, controller)
            except ModelError:
                continue
            ratios["default"].append(error_ratios(plant, result, rival))
            if controller == "pid":
                gains = on_true_plant(plant, rival).noise_gain, result.tune("optimal", controller).noise_gain
                ratios["up to the rule's"].append(
                    error_ratios(plant, result, rival, noise_gain=max(filter(None, gains)))
                )
        for bound, found in ratios.items():
            cells = [f"{np.mean(column <= TIE):.1%} | {np.median(column):.2f}" for column in np.array(found).T]
            print(f"| {rule.upper()} {controller.upper()} | {bound} | {len(found)} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=102)
    parser.add_argument("--noise", type=float, default=0.002, help="as a share of the response's range")
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    with threadpool_limits(1):
        cases = [(plant, identified(plant, args.noise, rng)) for plant in batch()]
        compare(cases)
        print("\n| Call, with its plots | Median ms | Slowest ms |\n|---|--:|--:|")
        calls: list[tuple[Rule, Controller]] = [("simc", "pi"), ("optimal", "pi"), ("optimal", "pid")]
        for rule, controller in calls:
            times = [milliseconds(result, rule, controller) for _, result in cases]
            print(f"| {rule} {controller} | {np.median(times):.1f} | {max(times):.1f} |")


if __name__ == "__main__":
    main()
