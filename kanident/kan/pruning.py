"""Attribution, as in pykan's MultKAN.attribute, and pruning by it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kanident.kan.network import Activity, Kan, Layer


def attribute(network: Kan, activities: Sequence[Activity]) -> list[Tensor]:
    """Each edge's share of the output, (batch, in, subnodes) by layer. A node's score is the sum of its edges'."""
    node_scores = torch.ones_like(activities[-1].output[..., 0])
    scores = []
    for layer, activity in zip(network.layers[::-1], activities[::-1], strict=True):
        per_spread = layer.to_subnodes(node_scores) / (activity.subnodes.std(-1) + 1e-4)
        scores.append(activity.edges.std(-1) * per_spread.unsqueeze(1))
        node_scores = scores[-1].sum(2)
    return scores[::-1]


def prune(network: Kan, activities: Sequence[Activity], node_share: float) -> Kan:
    """Masks the hidden nodes that score less than `node_share` of their layer's best.

    What they added on average stays, in the edges kept.
    """
    scores = attribute(network, activities)
    layers = []
    alive = [torch.ones_like(scores[0][..., 0], dtype=torch.bool)]
    for score in scores[1:]:
        by_node = score.sum(2)
        alive.append(by_node >= node_share * by_node.amax(1, keepdim=True))
    alive.append(torch.ones_like(activities[-1].output[..., 0], dtype=torch.bool))
    for k, (layer, activity) in enumerate(zip(network.layers, activities, strict=True)):
        mask = layer.mask * (alive[k].unsqueeze(2) & layer.to_subnodes(alive[k + 1]).unsqueeze(1))
        lost = (activity.edges.mean(-1) * (1 - mask)).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp_min(1)
        weights = layer.weights.clone()
        weights[..., :-1] += lost.unsqueeze(-1)  # B-splines sum to one
        layers.append(Layer(layer.knots, weights * mask.unsqueeze(-1), mask, layer.sums))
    return Kan(tuple(layers))


def compact(network: Kan) -> Kan:
    """Drops the hidden nodes that are pruned in every member of the batch."""
    layers = list(network.layers)
    for k in range(len(layers) - 1):
        before, after = layers[k : k + 2]
        nodes = after.mask.amax((0, 2)) > 0
        subnodes = before.to_subnodes(nodes.unsqueeze(0))[0]
        sums = int(nodes[: before.sums].sum())
        layers[k] = Layer(before.knots, before.weights[:, :, subnodes], before.mask[:, :, subnodes], sums)
        layers[k + 1] = Layer(after.knots[:, nodes], after.weights[:, nodes], after.mask[:, nodes], after.sums)
    return Kan(tuple(layers))
