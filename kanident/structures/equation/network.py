"""Trains and prunes the KAN for the highest derivative.

The network is one MultKAN layer whose nodes are summed: an addition node with an edge from every input, and a
multiplication node for each pair of inputs. With no learned function after a node, each edge has a meaning of its own.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import torch
from torch import Tensor

from kanident.estimation.least_squares import Point, minimise
from kanident.kan.network import Features, Kan, Layer
from kanident.kan.training import penalty_curvature
from kanident.schema.equation import Factor, Term, Variable
from kanident.structures.equation.edges import PRODUCT_WEIGHTS, SUM_WEIGHTS, spline_through
from kanident.structures.equation.weak_form import Cells
from kanident.systems.equation_kernel import VARIABLES

# Each grid is trained twice, as the penalties are set from the error of the round before.
GRIDS = (3, 3, 6, 6)
# Cubic, as in the paper.
SPLINE_ORDER = 3
# For each round. Training on the simulation error finishes the work.
ITERATIONS = 15
# A round ends when an iteration promises less than this share of the loss.
SLOW_PROGRESS = 0.01
# Small, as the output is linear in the weights of all edges but the products'.
INITIAL_DAMPING = 1e-5
# The paper's L1 and entropy penalty, as a share of the squared error so far, so that it fades with the noise.
SPARSITY = 0.005
# Likewise for the second differences, which carry an edge smoothly over values that the record skips.
SMOOTHNESS = 0.01
# Stands in for that squared error before the first round.
FIRST_ERROR = 0.1
# A product's edges bend less readily, or they would learn a function of one input from two that move together.
PRODUCT_STIFFNESS = 10.0
# A product of two edges near zero has no gradient, so each starts as this multiple of its input.
INITIAL_SLOPE = 0.3
# What an edge costs in the information criterion that prunes it. Simulation error drops more of them later.
EDGE_PARAMETERS = 1


@dataclass(frozen=True)
class _WeakFormLoss:
    network: Kan
    x: Tensor  # (1, inputs, cells), within [-1, 1]
    features: Features
    operator: Tensor  # (cells, tests)
    target: Tensor  # (tests,), of length 1
    live: Tensor  # the places of the unpruned weights, which are the parameters
    quadratic: Tensor  # the smoothness and centring penalties, over the parameters
    lamb: float

    def network_at(self, parameters: Tensor) -> Kan:
        return self.network.with_parameters(self.network.parameters.index_copy(1, self.live, parameters))

    def evaluate(self, parameters: Tensor) -> Point:
        network = self.network_at(parameters)
        (activity,) = activities = network.forward(self.x, self.features)
        residual = activity.output[0].sum(0) @ self.operator - self.target
        jacobian = network.jacobian(activities)[0, self.live] @ self.operator
        sparsity, blocks = penalty_curvature(activity)
        penalties = self.quadratic + self.lamb * torch.block_diag(*blocks[network.layers[0].mask > 0])
        error = residual @ residual
        weights = parameters[0]
        cost = error + weights @ self.quadratic @ weights + self.lamb * sparsity
        gradient = jacobian @ residual + penalties @ weights
        hessian = jacobian @ jacobian.T + penalties
        return Point(cost, gradient[None], hessian[None], error.reshape(1, 1))

    def move(self, parameters: Tensor, step: Tensor) -> Tensor:
        return parameters - step

    def negligible(self, cost: Tensor) -> Tensor:
        return SLOW_PROGRESS * cost

    def stiffness(self, curvature: Tensor) -> Tensor:
        return curvature + curvature.mean()

    def select(self, members: Tensor) -> Self:
        return self


@dataclass(frozen=True)
class RateNetwork:
    """The network, and the record in its scaled units."""

    variables: tuple[Variable, ...]
    cells: Cells
    layer: Layer
    x: Tensor
    operator: Tensor
    target: Tensor
    rate_scale: float
    error: float = FIRST_ERROR  # squared, as a share of the target's
    losses: tuple[float, ...] = ()  # the latest stage's weak-form RMSE by iteration, in the output's units

    @staticmethod
    def create(cells: Cells, order: int, seed: int, device: str) -> "RateNetwork":
        variables: tuple[Variable, ...] = VARIABLES if order == 2 else ("y", "u")
        x = cells.points[[VARIABLES.index(variable) for variable in variables]]
        x = 2 * (x - x.min(1, keepdims=True)) / (np.ptp(x, axis=1, keepdims=True) + 1e-300) - 1
        size = np.linalg.norm(cells.target)
        rate_scale = float(size / np.linalg.norm(cells.operator @ x[0]))
        tensors = x[None], cells.operator.T * rate_scale / size, cells.target / size
        layer = _initial_layer(len(variables), seed, device)
        x_tensor, operator, target = (torch.tensor(part, device=device) for part in tensors)
        return RateNetwork(variables, cells, layer, x_tensor, operator, target, rate_scale)

    def train(self) -> "RateNetwork":
        """Grid extension. The penalties ease as the error falls, so each grid is trained twice."""
        trained = self
        for grid in GRIDS:
            trained = replace(trained, layer=trained.layer.refine(grid))._trained()
        return trained

    def prunings(self) -> list["RateNetwork"]:
        """The network retrained with no multiplication node, with the best set of them, and with each that helps.

        The output follows the input, so the nodes overlap, and a node's size says little about the need for it.
        The weak form only shortlists; simulation error has the last word.
        """
        subnodes = range(1, self.layer.mask.shape[2], 2)
        start = replace(self, losses=self.losses[-1:])
        sets = [kept for count in range(len(subnodes) + 1) for kept in combinations(subnodes, count)]
        plain, *others = (start._without(set(subnodes) - set(kept)) for kept in sets)
        useful = sorted(
            (other for other in others if other._criterion() < plain._criterion()), key=RateNetwork._criterion
        )
        single = [other for other in useful[1:] if other.layer.mask.sum() == plain.layer.mask.sum() + 2]
        return [plain._fewer_inputs(), *useful[:1], *single]

    def terms(self) -> tuple[Term, ...]:
        """The network as an equation, in the record's units."""
        z = torch.linspace(-1, 1, 8 * SUM_WEIGHTS, dtype=self.x.dtype, device=self.x.device).repeat(
            *self.x.shape[:2], 1
        )
        curves = self.layer.apply(z, self.layer.features(z)).edges[0].cpu().numpy()
        live = self.layer.mask[0].cpu().numpy() > 0

        def edges(subnode: int) -> list[Factor]:
            found = []
            for source in np.flatnonzero(live[:, subnode]):
                variable = self.variables[source]
                count = PRODUCT_WEIGHTS if subnode else SUM_WEIGHTS
                x = self.cells.points[VARIABLES.index(variable)]
                along = np.linspace(x.min(), x.max(), curves.shape[-1])
                found.append(spline_through(variable, along, curves[source, subnode], count))
            return found

        products = [(*edges(subnode), *edges(subnode + 1)) for subnode in range(1, live.shape[1], 2)]
        nodes = [(edge,) for edge in edges(0)] + [factors for factors in products if factors]
        return Term(coefficient=0.0), *(Term(coefficient=self.rate_scale, factors=factors) for factors in nodes)

    def _criterion(self) -> float:
        tests = len(self.target)
        return tests * math.log(self.error) + EDGE_PARAMETERS * math.log(tests) * float(self.layer.mask.sum())

    def _without(self, first_subnodes: set[int]) -> "RateNetwork":
        mask = self.layer.mask.clone()
        for subnode in first_subnodes:
            mask[:, :, subnode : subnode + 2] = 0
        return self._masked(mask)

    def _fewer_inputs(self) -> "RateNetwork":
        """An integrator needs no y, and an undamped mass no dy."""
        best = self
        for source in range(len(self.variables) - 1):
            mask = best.layer.mask.clone()
            mask[:, source] = 0
            best = min(best, best._masked(mask), key=RateNetwork._criterion)
        return best

    def _masked(self, mask: Tensor) -> "RateNetwork":
        layer = replace(self.layer, mask=mask, weights=self.layer.weights * mask.unsqueeze(-1))
        return replace(self, layer=layer)._trained()

    def _trained(self) -> "RateNetwork":
        error = self.error
        network = Kan((self.layer,))
        features = self.layer.features(self.x)
        live = self.layer.mask.unsqueeze(-1).expand_as(self.layer.weights).flatten().nonzero()[:, 0]
        quadratic = _quadratic_penalty(self.layer, features, SMOOTHNESS * error)
        lamb = SPARSITY * error if self.losses else 0.0  # an edge that the L1 penalty empties never grows back
        problem = _WeakFormLoss(network, self.x, features, self.operator, self.target, live, quadratic, lamb)
        solution = minimise(problem, network.parameters[:, live], ITERATIONS, INITIAL_DAMPING)
        history = solution.history[0].cpu().numpy()
        losses = np.sqrt(history[np.isfinite(history)]) * np.linalg.norm(self.cells.target)
        layer = problem.network_at(solution.parameters).layers[0]
        return replace(self, layer=layer, error=float(solution.extra) + 1e-20, losses=(*self.losses, *losses.tolist()))


def _initial_layer(inputs: int, seed: int, device: str) -> Layer:
    pairs = list(combinations(range(inputs), 2))
    (layer,) = Kan.create(((inputs, 0), (1, len(pairs))), GRIDS[0], SPLINE_ORDER, seed).layers
    mask = torch.zeros_like(layer.mask)
    weights = layer.weights - layer.weights[..., :-1].mean(-1, keepdim=True)
    mask[:, :, 0] = 1
    for subnode, source in enumerate((source for pair in pairs for source in pair), 1):
        mask[:, source, subnode] = 1
    weights[:, :, 1:, :-1] += INITIAL_SLOPE * layer.knots[0, 0, 2:-2]  # a cubic spline with these weights is x
    weights[..., -1] = 0
    return Layer(layer.knots.to(device), (weights * mask.unsqueeze(-1)).to(device), mask.to(device), layer.sums)


def _quadratic_penalty(layer: Layer, features: Features, smoothness: float) -> Tensor:
    """Roughness on every edge. A product's edges also keep a mean of 0, or they would take over the sum's work."""
    identity = torch.eye(layer.weights.shape[-1], dtype=layer.weights.dtype, device=layer.weights.device)
    bends = torch.cat([identity[:-1].diff(2, 0), identity[-1:]])  # the last weight is silu's
    roughness = smoothness * bends.T @ bends
    means = features.values[0].mean(-1)
    edges = layer.mask[0].nonzero().tolist()
    penalty: Tensor = torch.block_diag(
        *(PRODUCT_STIFFNESS * roughness + means[i].outer(means[i]) if subnode else roughness for i, subnode in edges)
    )
    return penalty
