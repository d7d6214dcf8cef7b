"""How often each 95 % interval holds the truth, under each kind of disturbance."""

import argparse
from collections import Counter

from benchmarks import plants
from kanident.pipeline import Assignment, identify_many
from kanident.schema.options import Options

KINDS = ("white", *plants.DISTURBANCES)


def coverage(kind: str, count: int, seed: int) -> dict[str, float]:
    """For each parameter on its own. One that is missing, or that has no bounds, counts as a miss."""
    cases = [plants.disturbed("first order, delay", kind, [seed, k]) for k in range(count)]
    held: Counter[str] = Counter()
    for position, outcome in identify_many([Assignment(case.record(), Options()) for case in cases]):
        if isinstance(outcome, Exception):
            raise outcome
        plant = cases[position].plant
        found = outcome.result.models[0].parameters
        for name, truth in {"gain": plant.gain, "time_constant": plant.denominator[0], "delay": plant.delay}.items():
            interval = found[name].ci95 if name in found else None
            held[name] += interval is not None and interval[0] <= truth <= interval[1]
    return {name: number / count for name, number in held.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    seed = parser.parse_args().seed
    print("| Disturbance | Gain | Time constant | Dead time |\n|---|--:|--:|--:|")
    for kind in KINDS:
        shares = " | ".join(f"{100 * share:.0f} %" for share in coverage(kind, 200, seed).values())
        print(f"| {kind} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
