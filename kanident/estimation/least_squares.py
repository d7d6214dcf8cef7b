"""Levenberg–Marquardt on a batch of independent least-squares problems.

Each member has its own damping and stops on its own, so its path does not depend on its neighbours.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

from kanident.estimation.device import solve

# what a good and a bad step do to the damping
EASE = 0.15
STIFFEN = 10.0
# Under heavier damping, a small predicted gain may only mean that the step was held back.
TRUSTED_DAMPING = 1e-4


class Point(NamedTuple):
    cost: Tensor  # (batch,): |r|²
    gradient: Tensor  # (batch, parameters): Jᵀr
    hessian: Tensor  # (batch, parameters, parameters): JᵀJ
    extra: Tensor  # (batch, any): what the caller wants to keep of the best point


class LeastSquares(Protocol):
    def evaluate(self, parameters: Tensor) -> Point: ...

    def cost(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Only a point's `cost` and `extra`, where no step will follow."""

    def move(self, parameters: Tensor, step: Tensor) -> Tensor:
        """parameters - step, within whatever bounds the problem has."""

    def negligible(self, cost: Tensor) -> Tensor:
        """The gain in cost that is not worth another iteration."""

    def stiffness(self, curvature: Tensor) -> Tensor:
        """How hard the damping holds each parameter, given the Hessian's diagonal."""

    def select(self, members: Tensor) -> Self: ...


@dataclass(frozen=True)
class Solution:
    parameters: Tensor
    cost: Tensor
    extra: Tensor
    history: Tensor  # (batch, iterations + 1): the first of `extra` at each iteration, NaN once a member has stopped


def minimise(problem: LeastSquares, start: Tensor, iterations: int, damping: float, patience: int = 10) -> Solution:
    """A member stops when a step promises next to nothing, or when `patience` steps in a row have brought that."""
    parameters = start
    point = problem.evaluate(start)
    point = point._replace(cost=point.cost.nan_to_num(torch.inf))
    members = torch.arange(len(start), device=start.device)
    found = Solution(
        start.clone(),
        point.cost.clone(),
        point.extra.clone(),
        start.new_full((iterations + 1, len(start)), torch.nan).T,
    )
    found.history[:, 0] = point.extra[:, 0]
    dampings = torch.full_like(point.cost, damping)
    running = improved = torch.ones_like(point.cost, dtype=torch.bool)

    stalls = torch.zeros_like(members)

    def keep() -> None:
        found.parameters[members] = parameters
        found.cost[members] = point.cost
        found.extra[members] = point.extra

    for iteration in range(1, iterations + 1):
        step = _step(problem, point, dampings)
        negligible = problem.negligible(point.cost)
        promising = (step * point.gradient).sum(1) > negligible
        running = running & (promising | (improved & (dampings > TRUSTED_DAMPING))) & (stalls < patience)
        count = int(running.sum())
        if not count:
            break
        if count <= len(members) // 2:
            keep()
            left = running.nonzero()[:, 0]
            problem = problem.select(left)
            point = Point(*(part[left] for part in point))
            members, parameters, step, dampings, running, negligible, stalls = (
                a[left] for a in (members, parameters, step, dampings, running, negligible, stalls)
            )
        moved = problem.move(parameters, step)
        if iteration < iterations:
            trial = problem.evaluate(moved)
        else:
            cost, extra = problem.cost(moved)
            trial = point._replace(cost=cost, extra=extra)
        gain = point.cost - trial.cost
        improved = running & (gain > 0)
        stalls = (stalls + 1) * ~(gain > negligible)
        parameters, point = _choose(improved, (moved, trial), (parameters, point))
        dampings = torch.where(improved, dampings * EASE, (dampings * STIFFEN).clamp_min(TRUSTED_DAMPING))
        found.history[members, iteration] = point.extra[:, 0].where(running, torch.nan)
    keep()
    return found


def _step(problem: LeastSquares, point: Point, dampings: Tensor) -> Tensor:
    scale = problem.stiffness(point.hessian.diagonal(dim1=1, dim2=2))
    damped = point.hessian.clone()
    damped.diagonal(dim1=1, dim2=2).addcmul_(scale, dampings.clamp_min(1e-13).unsqueeze(1))
    return solve(damped, point.gradient.unsqueeze(2)).squeeze(2).nan_to_num(0, 0, 0)


def _choose(better: Tensor, new: tuple[Tensor, Point], old: tuple[Tensor, Point]) -> tuple[Tensor, Point]:
    if len(better) == 1:
        return new if better else old
    row = better.unsqueeze(1)
    masks = (better, row, row.unsqueeze(2), row)
    return new[0].where(row, old[0]), Point(*map(torch.where, masks, new[1], old[1], strict=True))
