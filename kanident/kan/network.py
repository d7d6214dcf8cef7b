"""pykan's MultKAN as stacked, masked tensors, so that many networks train at once.

An edge is w·silu(x) + Σ cᵢ Bᵢ(x), the paper's equation (5), with the spline's own scale folded into c.
Activations are (batch, nodes, points).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kanident.kan import splines

Width = tuple[tuple[int, int], ...]  # addition and multiplication nodes in each layer

INITIAL_NOISE = 0.3  # pykan's noise_scale
# Hidden nodes move as they train, and a spline is zero outside its grid, so their grids reach this far from 0.
HIDDEN_RANGE = 4.0


def as_width(width: Sequence[int | Sequence[int]]) -> Width:
    return tuple((layer, 0) if isinstance(layer, int) else (layer[0], layer[1]) for layer in width)


class Features(NamedTuple):
    """What the edges of a layer weigh, and its derivative: both (batch, in, weights, points)."""

    values: Tensor
    slopes: Tensor


class Activity(NamedTuple):
    """One layer's part of a forward pass."""

    nodes: Tensor  # (batch, in, points)
    features: Features
    edges: Tensor  # (batch, in, subnodes, points)
    subnodes: Tensor  # (batch, subnodes, points)
    output: Tensor  # (batch, out, points)


@dataclass(frozen=True)
class Layer:
    knots: Tensor  # (batch, in, grid + 2 order + 1)
    weights: Tensor  # (batch, in, subnodes, grid + order + 1): pykan's coef, then its scale_base
    mask: Tensor  # (batch, in, subnodes); a pruned edge has 0 here and in its weights
    sums: int  # the first subnodes are addition nodes; the rest multiply in pairs

    @property
    def order(self) -> int:
        return self.knots.shape[-1] - self.weights.shape[-1]

    @property
    def grid(self) -> int:
        return self.weights.shape[-1] - self.order - 1

    @property
    def products(self) -> int:
        return (self.mask.shape[-1] - self.sums) // 2

    def features(self, x: Tensor) -> Features:
        values, slopes = splines.basis(x, self.knots, self.order)
        x = x.unsqueeze(2)
        gate = x.sigmoid()
        silu = x * gate
        silu_slope = (gate + silu).addcmul_(gate, silu, value=-1)
        return Features(torch.cat([values, silu], 2), torch.cat([slopes, silu_slope], 2))

    def apply(self, x: Tensor, features: Features) -> Activity:
        edges = self.weights @ features.values
        output = subnodes = edges.sum(1)
        if self.products:
            output = torch.cat(
                [subnodes[:, : self.sums], subnodes[:, self.sums :: 2] * subnodes[:, self.sums + 1 :: 2]], 1
            )
        return Activity(x, features, edges, subnodes, output)

    def to_subnodes(self, by_node: Tensor) -> Tensor:
        """Repeats each multiplication node's entry (on axis 1) for its two factors."""
        return torch.cat([by_node[:, : self.sums], by_node[:, self.sums :].repeat_interleave(2, 1)], 1)

    def regrid(self, x: Tensor, knots: Tensor) -> Self:
        """The same curves at x on other knots."""
        curves = self.weights[..., :-1] @ splines.basis(x, self.knots, self.order)[0]
        coefficients = splines.interpolate(x, curves, knots, self.order)
        return replace(self, knots=knots, weights=torch.cat([coefficients, self.weights[..., -1:]], -1))

    def refine(self, grid: int) -> Self:
        """The same curves over the same range, on an even grid."""
        if grid == self.grid:
            return self
        low = self.knots[..., self.order, None]
        high = self.knots[..., -1 - self.order, None]
        x = splines.even_knots(low, high, 4 * (grid + self.order), 0)
        return self.regrid(x, splines.even_knots(low, high, grid, self.order))


@dataclass(frozen=True)
class Kan:
    layers: tuple[Layer, ...]

    @staticmethod
    def create(width: Width, grid: int, order: int, seed: int) -> Kan:
        """One random network on the CPU, for inputs in [-1, 1]."""
        return _initial(width, grid, order, seed)

    @staticmethod
    def stack(networks: Sequence[Kan], device: str) -> Kan:
        def joined(layers: tuple[Layer, ...]) -> Layer:
            parts = zip(*((layer.knots, layer.weights, layer.mask) for layer in layers), strict=True)
            knots, weights, mask = (torch.cat(part).to(device) for part in parts)
            return Layer(knots, weights, mask, layers[0].sums)

        return Kan(tuple(map(joined, zip(*(network.layers for network in networks), strict=True))))

    @property
    def width(self) -> Width:
        return ((self.layers[0].mask.shape[1], 0), *((layer.sums, layer.products) for layer in self.layers))

    @property
    def parameters(self) -> Tensor:
        return torch.cat([layer.weights.flatten(1) for layer in self.layers], 1)

    def with_parameters(self, parameters: Tensor) -> Kan:
        parts = parameters.split_with_sizes([layer.weights.shape[1:].numel() for layer in self.layers], 1)
        return Kan(
            tuple(
                Layer(layer.knots, part.reshape(layer.weights.shape), layer.mask, layer.sums)
                for layer, part in zip(self.layers, parts, strict=True)
            )
        )

    def select(self, members: Tensor) -> Kan:
        return Kan(tuple(Layer(a.knots[members], a.weights[members], a.mask[members], a.sums) for a in self.layers))

    def forward(self, x: Tensor, first: Features | None = None) -> list[Activity]:
        """Every layer's activity. The first layer's features depend on x alone, so a caller may keep them."""
        activities: list[Activity] = []
        for layer in self.layers:
            activities.append(layer.apply(x, first if first and not activities else layer.features(x)))
            x = activities[-1].output
        return activities

    def __call__(self, x: Tensor) -> Tensor:
        return self.forward(x)[-1].output[:, 0]

    def placed(self, x: Tensor) -> Kan:
        """A new network, with its first layer's knots at the samples x. Its random curves are not worth keeping."""
        first, *hidden = self.layers
        return Kan((replace(first, knots=splines.quantile_knots(x, first.grid, first.order)), *hidden))

    def regrid(self, x: Tensor, grid: int, hidden_grid: int | None = None) -> Kan:
        """Grid extension. The inputs are known, so their knots follow the samples x. Hidden nodes move as they
        train and a spline falls to zero outside its grid, so theirs keep their wide range."""
        first, *hidden = self.layers
        first = first.regrid(x, splines.quantile_knots(x, grid, first.order))
        return Kan((first, *(layer.refine(hidden_grid or grid) for layer in hidden)))

    def jacobian(self, activities: Sequence[Activity]) -> Tensor:
        """d output / d parameters by the chain rule: (batch, parameters, points)."""
        return torch.cat(list(self._backward(activities))[::-1], 1)

    def _backward(self, activities: Sequence[Activity]) -> Iterator[Tensor]:
        pull = torch.ones_like(activities[-1].output)
        for layer, activity in zip(self.layers[::-1], activities[::-1], strict=True):
            if layer.products:
                partners = activity.subnodes[:, layer.sums :].unflatten(1, (-1, 2)).flip(2)
                factors = (pull[:, layer.sums :, None] * partners).flatten(1, 2)
                pull = torch.cat([pull[:, : layer.sums], factors], 1)
            pull = layer.mask.unsqueeze(-1) * pull.unsqueeze(1)
            yield (pull.unsqueeze(3) * activity.features.values.unsqueeze(2)).flatten(1, 3)
            if layer is not self.layers[0]:
                pull = (pull * (layer.weights @ activity.features.slopes)).sum(2)


@lru_cache(maxsize=64)
def _initial(width: Width, grid: int, order: int, seed: int) -> Kan:
    """Hidden edges start as straight lines, and each product with one factor near 1.

    The output is then nearly linear in the first layer's weights, and the first steps are long and good.
    """
    generator = torch.Generator().manual_seed(seed)
    layers: list[Layer] = []
    for before, (sums, products) in pairwise(width):
        shape = (1, sum(before), sums + 2 * products)
        random = 2 * torch.rand(*shape, grid + order + 1, generator=generator, dtype=torch.float64) - 1
        knots = torch.arange(-order, grid + order + 1, dtype=torch.float64) * 2 / grid - 1
        weights = random * INITIAL_NOISE / grid
        if layers:
            knots = knots * HIDDEN_RANGE
            line = knots[1:-1].unfold(0, order, 1).mean(1)  # the coefficients of the identity
            weights = torch.cat([random[..., -1:] * line, torch.zeros_like(random[..., -1:])], -1)
        weights[:, :, sums::2, :-1] += 1 / shape[1]
        layers.append(Layer(knots.repeat(*shape[:2], 1), weights, torch.ones(shape, dtype=torch.float64), sums))
    return Kan(tuple(layers))
