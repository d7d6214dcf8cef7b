"""Trains spline networks on the paper's loss, equation (9): squared error plus an L1 and entropy penalty."""

import math
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from kanident.estimation.least_squares import Point, minimise
from kanident.kan.network import Activity, Features, Kan

# The default lamb_entropy of pykan's MultKAN.fit.
ENTROPY_WEIGHT = 2.0
# Added to an input's spread before dividing by it, as in MultKAN.forward.
RANGE_OFFSET = 0.1
# Keeps the entropy's logarithm finite for an empty edge, as in MultKAN.reg.
SHARE_OFFSET = 1e-4
# A stage has few steps, and with less damping its first one often overshoots.
INITIAL_DAMPING = 1e-2
# A step in a hidden edge and a step in what feeds it multiply, which the linear model of a step misses.
HIDDEN_STIFFNESS = 1e3
SLOW_PROGRESS = 0.03  # a stage ends when an iteration promises less than this share of the loss


@dataclass(frozen=True)
class Samples:
    """The squared error is |operator @ network(x) - target|²."""

    x: Tensor  # (batch, inputs, points)
    target: Tensor  # (batch, rows)
    operator: Tensor  # (batch, rows, points)

    def select(self, members: Tensor) -> Samples:
        return Samples(self.x[members], self.target[members], self.operator[members])

    def observe(self, curves: Tensor) -> Tensor:
        """(batch, any, points) to (batch, any, rows)."""
        return curves @ self.operator.mT

    def error(self, outputs: Tensor) -> Tensor:
        """(batch, 1, points) to (batch, 1)."""
        return (self.observe(outputs) - self.target.unsqueeze(1)).square().sum(2)


def edge_sizes(activity: Activity) -> tuple[Tensor, Tensor]:
    """Each edge's spread over its input's, (batch, in, subnodes), and that input's spread."""
    spread = activity.nodes.std(-1, keepdim=True) + RANGE_OFFSET
    return activity.edges.std(-1) / spread, spread


def penalty(sizes: Tensor) -> tuple[Tensor, Tensor]:
    """One layer's L1 norm plus entropy, (batch,), and its derivative by each edge's size."""
    value = sizes.sum((1, 2))
    slope = torch.ones_like(sizes)
    for axis in (1, 2):
        total = sizes.sum(axis, keepdim=True) + 1
        share = sizes / total
        padded = share + SHARE_OFFSET
        logarithm = padded.log()
        weight = ENTROPY_WEIGHT / math.log(2) / sizes.shape[3 - axis]
        value = value.sub((share * logarithm).sum((1, 2)), alpha=weight)
        by_share = logarithm.addcdiv(share, padded)
        slope = slope.addcdiv(by_share - (by_share * share).sum(axis, keepdim=True), total, value=-weight)
    return value, slope


def penalty_curvature(activity: Activity) -> tuple[Tensor, Tensor]:
    """The penalty, and for each edge the matrix Q for which wᵀQw has the penalty's gradient at its weights w.

    An edge's size is sqrt(wᵀCw), with C the covariance of its features. This is reweighted least squares.
    """
    sizes, spread = edge_sizes(activity)
    value, slope = penalty(sizes)
    centred = activity.features.values - activity.features.values.mean(-1, keepdim=True)
    weight = slope.clamp_min(0) / ((sizes + 1e-6) * spread.square() * (2 * (centred.shape[-1] - 1)))
    return value, weight[..., None, None] * (centred @ centred.mT).unsqueeze(2)


@dataclass
class Training:
    network: Kan
    samples: Samples
    lamb: float
    floor: Tensor  # (batch,): the squared error that noise alone would leave
    first: Features = field(repr=False)
    _latest: tuple[Tensor, Kan, list[Activity]] | None = field(default=None, repr=False)

    def forward(self, parameters: Tensor) -> tuple[Kan, list[Activity]]:
        """The last point that training tries is usually its best, so that pass is kept."""
        if self._latest is None or not self._latest[0].equal(parameters):
            network = self.network.with_parameters(parameters)
            self._latest = parameters, network, network.forward(self.samples.x, self.first)
        return self._latest[1:]

    def evaluate(self, parameters: Tensor) -> Point:
        network, activities = self.forward(parameters)
        residual = self.samples.observe(activities[-1].output) - self.samples.target.unsqueeze(1)
        jacobian = self.samples.observe(network.jacobian(activities))
        error = residual.square().sum(2)
        cost = error[:, 0]
        gradient = (jacobian @ residual.mT).squeeze(2)
        hessian = jacobian @ jacobian.mT
        start = 0
        for layer, activity in zip(network.layers, activities, strict=True) if self.lamb else ():
            value, blocks = penalty_curvature(activity)
            size = blocks.shape[-1]
            blocks = blocks.flatten(1, 2)
            part = slice(start, start + blocks.shape[1] * size)
            start = part.stop
            cost = cost.add(value, alpha=self.lamb)
            gradient[:, part].add_((blocks @ layer.weights.flatten(1, 2).unsqueeze(3)).flatten(1), alpha=self.lamb)
            by_edge = hessian[:, part, part].unflatten(2, (-1, size)).unflatten(1, (-1, size))
            by_edge.diagonal(dim1=1, dim2=3).add_(blocks.permute(0, 2, 3, 1), alpha=self.lamb)
        return Point(cost, gradient, hessian, error)

    def cost(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        _, activities = self.forward(parameters)
        error = self.samples.error(activities[-1].output)
        penalties = (penalty(edge_sizes(activity)[0])[0] for activity in activities if self.lamb)
        return error[:, 0] + self.lamb * sum(penalties), error

    def move(self, parameters: Tensor, step: Tensor) -> Tensor:
        return parameters - step

    def stiffness(self, curvature: Tensor) -> Tensor:
        first = self.network.layers[0].weights.shape[1:].numel()
        scale = curvature + 0.1 * curvature.sum(1, keepdim=True) / (curvature > 0).sum(1, keepdim=True)
        scale[:, first:] *= HIDDEN_STIFFNESS
        return scale

    def negligible(self, cost: Tensor) -> Tensor:
        return SLOW_PROGRESS * cost.maximum(self.floor)

    def select(self, members: Tensor) -> Self:
        first = Features(self.first.values[members], self.first.slopes[members])
        return type(self)(
            self.network.select(members), self.samples.select(members), self.lamb, self.floor[members], first
        )


@dataclass(frozen=True)
class Trained:
    network: Kan
    activities: list[Activity]
    errors: Tensor  # (batch, iterations + 1): the squared error, NaN once a member has stopped


def train(network: Kan, samples: Samples, lamb: float, iterations: int, floor: Tensor) -> Trained:
    problem = Training(network, samples, lamb, floor, network.layers[0].features(samples.x))
    solution = minimise(problem, network.parameters, iterations, INITIAL_DAMPING)
    return Trained(*problem.forward(solution.parameters), solution.history)
