"""A trained network's shape and edge curves, brought to the host for the result and the plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from kanident.kan.network import Activity, Kan, Width
from kanident.kan.pruning import attribute
from kanident.schema.arrays import Floats
from kanident.schema.traces import Drawing, Edge

# About one for each pixel of the box in which an edge is drawn.
EDGE_POINTS = 48


@dataclass(frozen=True)
class LayerSketch:
    sums: int
    mask: Floats  # (in, subnodes)
    scores: Floats  # (in, subnodes)
    x: Floats  # (in, points)
    y: Floats  # (in, subnodes, points)


def sketch(network: Kan, activities: Sequence[Activity]) -> list[list[LayerSketch]]:
    """For each member of the batch, its layers at evenly ranked samples."""
    layers = []
    for layer, activity, scores in zip(network.layers, activities, attribute(network, activities), strict=True):
        count = activity.nodes.shape[-1]
        wanted = max(EDGE_POINTS, 2 * layer.grid)
        x, order = (
            part[..., np.linspace(0, count - 1, min(count, wanted)).astype(int)] for part in activity.nodes.sort()
        )
        y = torch.take_along_dim(activity.edges, order.unsqueeze(2), -1)
        parts = (part.cpu().numpy() for part in (layer.mask, scores, x, y))
        layers.append([LayerSketch(layer.sums, *member) for member in zip(*parts, strict=True)])
    return [list(member) for member in zip(*layers, strict=True)]


def live_width(masks: Sequence[Floats], sums: Sequence[int]) -> Width:
    """The shape without the pruned nodes."""
    used = [(mask.sum(0) > 0).tolist() for mask in masks]
    return ((len(masks[0]), 0), *((sum(live[:n]), sum(live[n:]) // 2) for live, n in zip(used, sums, strict=True)))


def draw(
    layers: Sequence[LayerSketch], stage: Literal["trained", "pruned"], input_names: list[str], output_name: str
) -> Drawing:
    edges = []
    for k, layer in enumerate(layers):
        sources = np.flatnonzero(layer.mask.any(1)).tolist() if k else range(len(layer.mask))
        subnodes = np.flatnonzero(layer.mask.any(0)).tolist()
        edges += [
            Edge(
                layer=k,
                source=a,
                subnode=b,
                score=layer.scores[i, j],
                function="spline",
                x=layer.x[i].tolist(),
                y=layer.y[i, j].tolist(),
            )
            for a, i in enumerate(sources)
            for b, j in enumerate(subnodes)
            if layer.mask[i, j]
        ]
    width = live_width([layer.mask for layer in layers], [layer.sums for layer in layers])
    return Drawing(stage=stage, width=list(width), input_names=input_names, output_name=output_name, edges=edges)
