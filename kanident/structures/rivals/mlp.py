"""The paper's MLPs: time in, output out, two hidden ReLU layers, Adam at 1e-3 on the squared error."""

from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from kanident.schema.arrays import Floats
from kanident.structures.rivals.rival import Rival

# The paper uses the first for first-order plants and the second for second-order ones.
HIDDEN_WIDTHS = (32, 64)
# The paper's.
LEARNING_RATE = 1e-3
# The paper gives no count. A fixed one bounds the time for any record.
STEPS = 6000
# Rows in each step, so that a step costs the same for any record. The paper gives no size.
BATCH = 256
# The first layer's kinks start spread over the record and this steep.
FIRST_GAIN = 10.0
# With a fixed rate the weights never settle, so the last share of the steps is averaged.
AVERAGED = 0.1
CHUNK = 16_384  # rows evaluated at once


def fit_mlp(time: Floats, known: Floats, width: int, seed: int, device: str) -> Rival:
    """`known` is the output, with NaN in the rows that must not be used."""
    rows = np.flatnonzero(np.isfinite(known))
    mean = known[rows].mean()
    spread = known[rows].std() or 1.0
    x, y = (
        torch.tensor(values[:, None], dtype=torch.float32, device=device)
        for values in ((time - time.mean()) / time.std(), (known - mean) / spread)
    )
    generator = torch.Generator().manual_seed(seed)
    sizes = (1, width, width, 1)
    weights = _initial_weights(sizes, generator).to(device)
    batches = torch.from_numpy(rows)[torch.randint(len(rows), (STEPS, BATCH), generator=generator)].to(device)
    weights = _trained(weights, sizes, x, y, batches)
    simulated = torch.cat([_forward(weights, sizes, part) for part in x.split(CHUNK)])[:, 0].double().cpu().numpy()
    return Rival(f"[{','.join(map(str, sizes))}]", len(weights), mean + spread * simulated)


def _initial_weights(sizes: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """In one vector, drawn from a generator of our own."""
    first, second, last = (
        (2 * torch.rand((inputs + 1) * outputs, generator=generator, dtype=torch.float32) - 1) / inputs**0.5
        for inputs, outputs in pairwise(sizes)
    )
    slopes = FIRST_GAIN * first[: sizes[1]]
    kinks = 3**0.5 * torch.linspace(-1, 1, sizes[1], dtype=torch.float32)  # the range of a standardised time
    return torch.cat([slopes, -slopes * kinks, second / FIRST_GAIN**0.5, last])


def _forward(weights: Tensor, sizes: tuple[int, ...], x: Tensor) -> Tensor:
    parts = weights.split([n for inputs, outputs in pairwise(sizes) for n in (inputs * outputs, outputs)])
    for layer, (matrix, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
        x = torch.addmm(bias, x.relu() if layer else x, matrix.view(-1, len(bias)))
    return x


@torch.inference_mode(False)
@torch.enable_grad()
def _trained(start: Tensor, sizes: tuple[int, ...], x: Tensor, y: Tensor, batches: Tensor) -> Tensor:
    """Adam's functional form, because the optimiser class imports torch's compiler, which takes seconds."""
    weights = start.clone().requires_grad_()
    averaged = round(AVERAGED * len(batches))
    moments = [torch.zeros_like(weights)], [torch.zeros_like(weights)]
    count = torch.zeros((), dtype=torch.float32, device=weights.device)
    total = torch.zeros_like(weights)
    update = partial(adam, fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.999, weight_decay=0, eps=1e-8)
    for step, batch in enumerate(batches):
        loss = torch.nn.functional.mse_loss(_forward(weights, sizes, x[batch]), y[batch])
        gradient = list(torch.autograd.grad(loss, weights))
        with torch.no_grad():
            update([weights], gradient, *moments, [], [count], lr=LEARNING_RATE)
            if step >= len(batches) - averaged:
                total += weights
    return total / averaged
