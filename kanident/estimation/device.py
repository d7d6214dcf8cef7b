"""Where the tensors live, and on how many threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from kanident.schema.errors import OptionError

# A network of so many weights trains for seconds on a core, in dense algebra, which repays starting CUDA. A usual one
# takes a few milliseconds, which is less than its kernels take to launch, and a fifth of its job.
GPU_WEIGHTS = 5000


def resolve_device(name: str, weights: int = 0) -> str:
    """For a network of so many weights. `auto` is CUDA only where that pays. A device that is asked for must exist."""
    if name == "auto":
        name = "cuda" if weights >= GPU_WEIGHTS and torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return name
    kind, _, index = name.partition(":")
    if kind != "cuda" or not (index or "0").isdecimal():
        raise OptionError(f"There is no device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if int(index or 0) >= torch.cuda.device_count():
        raise OptionError(f"Device {name} was asked for, but torch sees {torch.cuda.device_count()} CUDA devices.")
    return f"cuda:{int(index or 0)}"


_thread_pools = cache(ThreadpoolController)  # finding them takes longer than a job


@contextmanager
def one_thread() -> Iterator[None]:
    """The matrices are small, so further threads only wait for one another."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(threads)


def solve(matrix: Tensor, right: Tensor) -> Tensor:
    """Solves a batch of positive definite systems. One that is not gives garbage or NaN, and harms no other."""
    factor = torch.linalg.cholesky_ex(matrix).L
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    solution: Tensor = torch.linalg.solve_triangular(factor.mT, half, upper=True)
    return solution
