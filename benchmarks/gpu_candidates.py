"""The simulations that searches for an equation ask for, replayed in batches with a GPU thread for each."""

import time
from collections.abc import Iterator, Sequence
from typing import Any
from unittest.mock import patch

import numpy as np
from numba import cuda

from benchmarks.nonlinear_plants import nonlinear_record
from kanident import pipeline
from kanident.data import record_from_arrays
from kanident.schema.options import Options
from kanident.systems import equation_kernel
from kanident.systems.equation_kernel import integrate, integrate_into

LAWS = ("tank", "duffing", "coulomb_friction")
BATCH_SIZES = (1, 32, 1024)
REPEATS = 5

Call = tuple[Any, ...]  # the arguments of `integrate`


@cuda.jit
def _integrate_each(
    states: Any, sizes: Any, tables: Any, orders: Any, grids: Any, held: Any, starts: Any, tolerances: Any, budgets: Any
) -> None:
    k = cuda.blockIdx.x  # a block each, as threads that share a warp would wait for one another's branches
    table = tables[k, : sizes[k, 0]]
    grid = grids[k, : sizes[k, 1]]
    integrate_into(states[k], table, orders[k], grid, held[k], starts[k], tolerances[k], budgets[k])


def _stacked(values: Sequence[Any]) -> np.ndarray:
    """Padded with zeros to the largest."""
    arrays = [np.atleast_1d(value) for value in values]
    stack = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)), arrays[0].dtype)
    for member, array in zip(stack, arrays, strict=True):
        member[tuple(map(slice, array.shape))] = array
    return stack if np.ndim(values[0]) else stack[:, 0]


def _search(law: str) -> tuple[list[Call], float]:
    """What the job simulates, and its seconds."""
    made = nonlinear_record(law, "steps", 1)
    record = record_from_arrays(made.t, made.y, made.u)
    calls = []

    def noted(*call: Any) -> Any:
        calls.append(call)
        return integrate(*call)

    with patch.object(equation_kernel, "integrate", noted):
        start = time.perf_counter()
        pipeline.identify(record, Options(nonlinear=True))
    return calls, time.perf_counter() - start


def _on_cpu(calls: Sequence[Call]) -> tuple[list[np.ndarray], float]:
    start = time.perf_counter()
    return [integrate(*call) for call in calls], time.perf_counter() - start


def _on_gpu(calls: Sequence[Call]) -> tuple[list[np.ndarray], float]:
    """The seconds leave out stacking and copying, in the GPU's favour."""
    sizes = np.array([(len(table), len(grid)) for table, _, grid, *_ in calls])
    states = cuda.to_device(np.full((len(calls), 2, sizes[:, 1].max()), np.nan))
    arguments = [cuda.to_device(array) for array in (sizes, *map(_stacked, zip(*calls, strict=True)))]
    cuda.synchronize()
    start = time.perf_counter()
    _integrate_each[len(calls), 1](states, *arguments)
    cuda.synchronize()
    seconds = time.perf_counter() - start
    return [each[:, :length] for each, length in zip(states.copy_to_host(), sizes[:, 1], strict=True)], seconds


def compare() -> Iterator[str]:
    pipeline.warm_up("cpu")
    for law in LAWS:
        calls, whole = _search(law)
        _on_gpu(calls[:1])  # compiles
        yield f"{law}: {len(calls)} simulations take {_on_cpu(calls)[1]:.3f} s of the job's {whole:.3f} s"
        for size in BATCH_SIZES:
            ratios = []
            agreeing = []
            for first in np.linspace(0, len(calls), REPEATS, endpoint=False, dtype=int):
                batch = [calls[(first + k) % len(calls)] for k in range(size)]
                expected, cpu = _on_cpu(batch)
                found, gpu = _on_gpu(batch)
                ratios.append(cpu / gpu)
                agreeing += [np.allclose(a, b, 1e-3, 1e-3, True) for a, b in zip(found, expected, strict=True)]
            yield f"  batches of {size}: {np.median(ratios):.3f} times one core's speed, {np.mean(agreeing):.1%} agree"
