"""The spline stages of the paper's procedure on a batch of step responses: train, prune, train again."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from kanident.kan.drawing import LayerSketch, live_width, sketch
from kanident.kan.network import Features, Kan, Width, as_width
from kanident.kan.pruning import compact, prune
from kanident.kan.training import Samples, Trained, train
from kanident.schema.arrays import Floats
from kanident.schema.options import Options

# Addition nodes for real poles, as in the paper's first-order network, and a product, as in its second-order one.
WIDTH: Width = ((1, 0), (2, 1), (1, 0))
# A response that needs more time offsets (lags) than this needs a very fine grid.
MANY_LAGS = 128
# Only one addition node can afford such a grid, so this network has no product and is pruned to its best node.
WIDE_BAND_WIDTH = ((1, 0), (3, 0), (1, 0))
# The coarse shape shows which nodes are needed, and only those learn the detail.
COARSE_GRID = 3
FINE_GRID = 12
# The weight of the sparsity penalty, under pykan's name: small, so that it ranks nodes and barely bends the curve.
LAMB = 1e-4
ITERATIONS = 2  # for each grid; the symbolic stage needs the curve's shape, not its last digits
NODE_SHARE = 0.35  # of the best node's attribution; training again makes up for the rest
# A finer grid has little to gain once the squared error is within this factor of what noise leaves.
NEAR_FLOOR = 1.5
# Nor is one needed once the error is this share of the response, as the curve only starts the search.
CLOSE_ENOUGH = 0.003
# The finest grid keeps more samples than spline coefficients, so that the samples determine them.
LAGS_PER_INTERVAL = 1.6


@dataclass(frozen=True)
class StepSamples:
    """|operator @ h(lags) / size - target|² size² is the mean squared error of the record, less a constant."""

    lags: Floats
    operator: Floats
    target: Floats
    size: float  # about the largest |h|
    floor: float  # the error that noise alone leaves


@dataclass(frozen=True)
class SplineStage:
    name: Literal["train", "prune", "retrain"]
    width: Width
    grid: int
    parameter_count: int
    response: Floats  # h at the lags
    errors: Floats  # the mean squared error by iteration, less a constant
    seconds: float


@dataclass(frozen=True)
class Learned:
    stages: list[SplineStage]
    trained: list[LayerSketch]
    pruned: list[LayerSketch]


@dataclass(frozen=True)
class SplineTraining:
    """A request to learn one step response."""

    samples: StepSamples
    options: Options

    def shape(self, device: str) -> Hashable:
        options = self.options
        alone = id(self) if options.optimizer == "lbfgs" or options.large_network else None
        return len(self.samples.lags), str((options.width, options.grids)), options.spline_order, options.lamb, alone

    @classmethod
    def run(cls, batch: Sequence[Self], device: str) -> list[Learned]:
        options = batch[0].options
        with torch.inference_mode(options.optimizer == "lm"):
            run = _Stages(batch, device)
            grids = options.grids or [COARSE_GRID]
            wide_band = len(batch[0].samples.lags) > MANY_LAGS
            width = as_width(options.width) if options.width else WIDE_BAND_WIDTH if wide_band else WIDTH
            members = [Kan.create(width, grids[0], options.spline_order, b.options.seed) for b in batch]
            network = Kan.stack(members, device).placed(run.samples.x)
            for grid in grids:
                trained = run.train("train", network, grid, LAMB if options.lamb is None else options.lamb)
                network = trained.network
            before = sketch(network, trained.activities)
            network = compact(prune(network, trained.activities, 1.0 if wide_band else NODE_SHARE))
            run.record("prune", run.measure(network, trained.activities[0].features))
            after = run.retrain(network, grids[-1] if options.grids else FINE_GRID)
        return [Learned(*parts) for parts in zip(run.stages, before, after, strict=True)]


class _Stages:
    """The members of a batch that are still training, and what all of them have done so far."""

    def __init__(self, batch: Sequence[SplineTraining], device: str) -> None:
        def stacked(parts: list[Floats] | list[float]) -> Tensor:
            return torch.from_numpy(np.array(parts)).to(device)

        self.clock = time.perf_counter()
        self.options = batch[0].options
        self.given = [member.samples for member in batch]
        x = stacked([2 * s.lags / s.lags[-1] - 1 for s in self.given]).unsqueeze(1)
        self.samples = Samples(x, stacked([s.target for s in self.given]), stacked([s.operator for s in self.given]))
        self.floor = stacked(
            [max(NEAR_FLOOR * s.floor, CLOSE_ENOUGH**2 * float(s.target @ s.target)) for s in self.given]
        )
        self.members = list(range(len(batch)))
        self.stages: list[list[SplineStage]] = [[] for _ in batch]

    def train(self, name: Literal["train", "retrain"], network: Kan, grid: int, lamb: float) -> Trained:
        if grid != network.layers[0].grid:
            network = network.regrid(self.samples.x, grid, None if self.options.grids else COARSE_GRID)
        if self.options.optimizer == "lbfgs":
            from kanident.kan import pykan

            trained = pykan.fit_lbfgs(network, self.samples, lamb, self.options.learning_rate)
        else:
            trained = train(network, self.samples, lamb, ITERATIONS, self.floor)
        self.record(name, trained)
        return trained

    def retrain(self, network: Kan, grid: int) -> list[list[LayerSketch]]:
        """Without the penalty, and on the finest grid for the members that are not yet at their noise floor."""
        sketches: dict[int, list[LayerSketch]] = {}
        finest = grid if self.options.grids else int(self.samples.x.shape[-1] / LAGS_PER_INTERVAL)
        while True:
            trained = self.train("retrain", network, grid, 0.0)
            going = (trained.errors.nan_to_num(torch.inf).amin(1) > self.floor) & (grid < finest)
            if not going.all():
                sketches.update(zip(self.members, sketch(trained.network, trained.activities), strict=True))
            if not going.any():
                return [sketches[member] for member in range(len(self.stages))]
            left = going.nonzero()[:, 0]
            network = trained.network.select(left)
            self.samples = self.samples.select(left)
            self.floor = self.floor[left]
            self.members = [self.members[k] for k in left.tolist()]
            grid = finest

    def measure(self, network: Kan, first: Features) -> Trained:
        activities = network.forward(self.samples.x, first)
        return Trained(network, activities, self.samples.error(activities[-1].output))

    def record(self, name: Literal["train", "prune", "retrain"], trained: Trained) -> None:
        layers = trained.network.layers
        responses = trained.activities[-1].output[:, 0].cpu().numpy()
        errors = trained.errors.cpu().numpy()
        masks = [layer.mask.cpu().numpy() for layer in layers]
        sums = [layer.sums for layer in layers]
        counts = np.array([layer.weights.shape[-1] for layer in layers]) @ [mask.sum((1, 2)) for mask in masks]
        seconds = time.perf_counter() - self.clock
        for k, member in enumerate(self.members):
            size = self.given[member].size
            width = live_width([mask[k] for mask in masks], sums)
            history = errors[k][np.isfinite(errors[k])] * size**2
            self.stages[member].append(
                SplineStage(name, width, layers[0].grid, int(counts[k]), responses[k] * size, history, seconds)
            )
        self.clock += seconds
