"""How often the 95 % intervals of gain, time constant and dead time hold the truth."""

from benchmarks import plants
from kanident.pipeline import Assignment, identify_many
from kanident.schema.options import Options

RECORDS = 100  # so that a share near 95 % is known to about 2 %


def intervals_hold(correlation: float) -> list[bool]:
    """For each parameter of each record, under noise with this correlation from row to row."""
    cases = [
        plants.draw("first order, delay", [7, k], test="step", rows=800, noise=0.01, colour=correlation)
        for k in range(RECORDS)
    ]
    held = []
    for position, outcome in identify_many([Assignment(case.record(), Options()) for case in cases]):
        if isinstance(outcome, Exception):
            raise outcome
        plant = cases[position].plant
        found = outcome.result.models[0].parameters
        for name, truth in {"gain": plant.gain, "time_constant": plant.denominator[0], "delay": plant.delay}.items():
            if name not in found:
                held.append(False)
            else:
                low, high = found[name].ci95 or (0, float("inf"))
                held.append(bool(low <= truth <= high))
    return held


def main() -> None:
    print("| Noise | Intervals that hold the truth |\n|---|--:|")
    for name, correlation in ("White", 0.0), ("Correlated", 0.9):
        held = intervals_hold(correlation)
        print(f"| {name} | {sum(held)} of {len(held)} |", flush=True)


if __name__ == "__main__":
    main()
