"""How often blocks are found, with the trained edges and without; how often wrongly; their intervals; their cost."""

import argparse
import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import block_plants, plants
from benchmarks.block_plants import DISTURBANCES, FLAWS, BlockCase
from kanident.analysis.simulation import simulate
from kanident.data import record_from_arrays
from kanident.pipeline import identify, warm_up
from kanident.schema.arrays import Floats
from kanident.schema.options import Options
from kanident.schema.result import Result
from kanident.structures.blocks.chain import Link
from kanident.structures.blocks.search import Search
from kanident.structures.blocks.shapes import CURVES

GOOD_FIT = 98.0  # percent, on a fresh input


def timed(case: BlockCase | plants.Case, **options: Any) -> tuple[Result, float]:
    began = time.process_time()
    result = identify(record_from_arrays(case.time, case.output, case.input), Options(**options)).result
    return result, time.process_time() - began


def every_shape(search: Search, place: int) -> list[Link]:
    """In place of an edge to train: each named shape, from the middle one of its starts."""
    return [Link(place, shape, shape.starts[len(shape.starts) // 2]) for shape in CURVES]


def every_other_shape(search: Search, link: Link, x: Floats, y: Floats) -> list[Link]:
    """In place of reading an edge: each named shape, from its closest match to the present one."""
    return [Link(link.place, shape, shape.closest(x, y)[1]) for shape in CURVES]


@contextlib.contextmanager
def without_edges() -> Iterator[None]:
    with patch.object(Search, "edges", every_shape), patch.object(Search, "readings", every_other_shape):
        yield


def flawed(seed: int, count: int, disturbed: bool) -> Iterator[BlockCase]:
    for k in range(count):
        disturbance = DISTURBANCES[1 + k % (len(DISTURBANCES) - 1)] if disturbed else "none"
        yield block_plants.draw(list(FLAWS)[k % len(FLAWS)], [seed, k], disturbance=disturbance)


def recovery(args: argparse.Namespace) -> None:
    """The true shapes by name, a fresh input to 98 %, the intervals, and the time beside a linear plant's."""
    linear = np.median([timed(block_plants.draw("linear", [args.seed, k]))[1] for k in range(15)])
    with without_edges() if args.no_edges else contextlib.nullcontext():
        counts: Counter[str] = Counter()
        seconds = []
        for case in flawed(args.seed, args.count or 10 * len(FLAWS), args.disturbed):
            result, taken = timed(case)
            fit = case.fresh_fit(np.asarray(simulate(result, case.time, case.fresh_input).output))
            shapes = tuple(block.shape for block in result.blocks)
            named = shapes == case.flaw.shapes and any(b.before for b in result.blocks) == bool(case.flaw.front)
            counts.update(records=1, named=int(named), predicted=int(fit >= GOOD_FIT), without=int(not shapes))
            seconds.append(taken)
            truths = {"": (0, case.flaw.parameters(case.size)), "sensor ": (-1, case.reading)} if named else {}
            for side, (k, parameters) in truths.items():
                for name, true in parameters.items():
                    low, high = result.blocks[k].parameters[name].ci95 or (-np.inf, np.inf)
                    counts.update({f"{side}intervals": 1, f"{side}held": int(low <= true <= high)})
            if not named or fit < GOOD_FIT:
                print(f"{case.name}: {shapes}, {result.models[0].structure}, fit {fit:.1f} %, {result.verdict}")
    print(", ".join(f"{name} {count}" for name, count in counts.items()))
    median, most, worst = np.percentile(seconds, (50, 90, 100))
    print(f"median {median:.2f} s, nine in ten {most:.2f} s, worst {worst:.2f} s; a linear plant {linear:.3f} s")


def linear(args: argparse.Namespace) -> None:
    """Half are staircases under each disturbance in turn, and half the tests of the other benchmarks."""
    quarter = (args.count or 200) // 4
    families = list(plants.COMMON)
    cases: list[BlockCase | plants.Case] = [
        *(block_plants.draw("linear", [args.seed, k], disturbance=DISTURBANCES[k % 6]) for k in range(2 * quarter)),
        *(plants.disturbed(families[k % 7], plants.DISTURBANCES[k % 5], [args.seed, k]) for k in range(quarter)),
        *plants.mixed(quarter, args.seed),
    ]
    wrong = 0
    seconds = []
    for k, case in enumerate(cases):
        result, taken = timed(case)
        seconds.append((taken, timed(case, nonlinear=False)[1]))
        wrong += bool(result.blocks or result.equation)
        for text in [block.text for block in result.blocks] + ([result.equation.rhs] if result.equation else []):
            print(k, case.name, text)
    auto, never = np.array(seconds).T
    print(f"{wrong} of {len(cases)} get a block or an equation.")
    print(f"Time over that with nonlinear=false: {auto.sum() / never.sum():.3f} in", end=" ")
    print(f"all, median {np.median(auto / never):.3f}; over 1.5 for {np.flatnonzero(auto > 1.5 * never).tolist()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("recovery", "linear"), help="default: both")
    parser.add_argument("--seed", type=int, default=210)
    parser.add_argument("--count", type=int)
    parser.add_argument("--no-edges", action="store_true", help="search the named shapes without training an edge")
    parser.add_argument("--disturbed", action="store_true")
    args = parser.parse_args()
    with threadpool_limits(1):
        warm_up("cpu")
        for name, part in {"recovery": recovery, "linear": linear}.items():
            if args.part in (None, name):
                part(args)


if __name__ == "__main__":
    main()
