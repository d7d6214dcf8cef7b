"""The symbolic network's response to any held input, and its derivatives, for a batch of candidates.

A path's step response is H(s) = N(s) / (s^q Π(1 + zₖ s)), with q = 2 for an integrator. The lags z come in
sections 1 + a s + b s², and log a, log b and the delay are trained: that keeps the poles stable, and lets two
real ones pass smoothly into a complex pair. By partial fractions, the response to each power of s in N and all
derivatives are sums of a few functions of time: a mode for each pole, the input, its integral, and t times each mode.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

# Partial fractions need distinct poles, so a section's are kept this far apart. That moves b by 2 in 10⁹.
LEAST_SPLIT = 4e-5
FADED = -200.0  # an exponent below which exp would only make slow, denormal numbers


@dataclass(frozen=True)
class Signals:
    """Held inputs, each led by a move of size 0 long before the record: all (batch, paths, moves)."""

    times: Tensor
    sizes: Tensor
    levels: Tensor
    integrals: Tensor


class Sections(NamedTuple):
    """(batch, paths, sections), or twice as many for poles: each section's first pole, then each one's second."""

    a: Tensor
    b: Tensor
    lags: Tensor  # 0 where there is no pole
    poles: Tensor  # harmless and distinct where there is none
    split: Tensor  # the first lag less the second
    phase: Tensor  # a pole's real basis function is Re(phase * exp(pole t)): a pair has a cosine and a sine
    weight: Tensor  # Re(weight * residue) is its coefficient


def sections(logarithms: Tensor, present: Tensor) -> Sections:
    a, b = (logarithms.exp() * present).chunk(2, -1)
    square = a.square()
    touching = (square - 4 * b).abs() < square * LEAST_SPLIT**2
    b = torch.where(touching, square * ((1 - LEAST_SPLIT**2) / 4), b)
    discriminant = square - 4 * b
    absent = 1 - present
    split = discriminant.to(torch.complex128).sqrt()
    first = (a + split) / 2
    lags = torch.cat([first, b / (first + absent.chunk(2, -1)[0])], -1)
    poles = -(lags - absent * torch.arange(10, 10 + lags.shape[-1], device=a.device)).reciprocal()
    paired = (discriminant < 0).to(split.dtype)
    phase = torch.cat([torch.zeros_like(paired), paired * (1j - 1)], -1) + 1
    return Sections(a, b, lags, poles, split + absent.chunk(2, -1)[0], phase, (paired + 1).repeat(1, 1, 2) / phase)


def basis(s: Sections, signals: Signals, time: Tensor) -> Tensor:
    """At delayed times (batch, paths, points): the modes, the input, its integral, and t times the modes."""
    latest = torch.searchsorted(signals.times, time + 1e-14, right=True).sub_(1).clamp_min_(0)
    age = (time - signals.times.gather(2, latest)).unsqueeze(2)
    level = signals.levels.gather(2, latest).unsqueeze(2)
    integral = signals.integrals.gather(2, latest).unsqueeze(2).addcmul(level, age)
    decay = (s.poles.real.unsqueeze(3) * age).clamp_min_(FADED).exp_()
    angle = s.poles.imag.unsqueeze(3) * age
    if signals.times.shape[2] == 2:
        modes = angle.add_(s.phase.angle().unsqueeze(3)).cos_().mul_(decay).mul_(level)
        return torch.cat([modes, level, integral, modes * age], 2)
    states = torch.view_as_real(_states(s.poles, signals) * s.phase.unsqueeze(3)).movedim(-1, 0)
    real, imaginary = states.gather(5, latest.unsqueeze(2).expand(2, 2, *angle.shape))
    modes, carried = real.mul_(angle.cos()).addcmul_(imaginary, angle.sin_(), value=-1).mul_(decay)
    return torch.cat([modes, level, integral, carried.addcmul_(modes, age)], 2)


def _states(poles: Tensor, signals: Signals) -> Tensor:
    """Σⱼ Δuⱼ exp(p d) and Σⱼ Δuⱼ d exp(p d) at each move, d being the time since move j, by a parallel scan."""
    times = signals.times.unsqueeze(2)
    gaps = times.diff(prepend=times[..., :1])
    size = (poles.real.unsqueeze(3) * gaps).clamp_min_(FADED).exp_()
    angle = poles.imag.unsqueeze(3) * gaps
    sizes = signals.sizes.unsqueeze(2).to(poles.dtype).expand(*poles.shape, -1)
    states = torch.stack([sizes, sizes * times])
    _scan(torch.complex(size * angle.cos(), size * angle.sin()), states)
    return torch.stack([states[0], states[0] * times - states[1]])


def _scan(decay: Tensor, x: Tensor) -> None:
    """x[k] += decay[k] x[k - 1] for each k in turn, in place: the odd places by recursion, and the even from them."""
    if x.shape[-1] > 1:
        odd = x[..., 1::2]
        odd_decay = decay[..., 1::2]
        odd.addcmul_(odd_decay, x[..., :-1:2])
        _scan(odd_decay * decay[..., :-1:2], odd)
        x[..., 2::2].addcmul_(decay[..., 2::2], x[..., 1:-1:2])


def residues(s: Sections, present: Tensor, integrator: Tensor, powers: int) -> tuple[Tensor, Tensor]:
    """For N = s^j: the residues at the poles (batch, paths, powers, poles), and the weights of 1/s and 1/s²."""
    factors = s.poles.unsqueeze(3) * s.lags.unsqueeze(2) + 1
    factors.diagonal(dim1=2, dim2=3).fill_(-1)
    rows = [present / (factors.prod(3) * torch.where(integrator > 0, s.poles, 1))]
    for _ in range(1, powers):
        rows.append(rows[-1] * s.poles)
    origin = integrator.new_zeros(*integrator.shape[:2], powers, 2)
    origin[:, :, 0] = torch.cat([1 - integrator * (1 + s.a.sum(2, keepdim=True)), integrator], 2)
    origin[:, :, 1:2, 0] = integrator
    return torch.stack(rows, 2), origin


def derivatives(s: Sections, residue: Tensor, origin: Tensor) -> Tensor:
    """The basis's weights in dH/d(log a), dH/d(log b) and dH/d(delay): (batch, paths, parameters, basis).

    `residue` and `origin` are H's own, (batch, paths, 1, ·). dH/dzₖ = pₖ s H / (s − pₖ), in partial fractions.
    """
    column = s.poles.unsqueeze(3)
    (constant, slope) = origin.chunk(2, 3)
    rates = residue * s.poles.unsqueeze(2)
    gaps = s.poles.unsqueeze(2) - column
    gaps.diagonal(dim1=2, dim2=3).fill_(1)
    modes = rates / gaps
    ramp = slope / column
    own = residue.sum(3, keepdim=True) + constant + ramp - modes.sum(3, keepdim=True)
    modes.diagonal(dim1=2, dim2=3).add_(own.squeeze(3))
    weight = s.weight.unsqueeze(2)
    none = torch.zeros_like(ramp)
    rates = rates * weight
    first, second = (torch.cat([modes * weight, -ramp, none, rates.squeeze(2).diag_embed()], 3) * column).chunk(2, 2)
    first_lag, second_lag = s.lags.unsqueeze(3).chunk(2, 2)
    by_a = (first * first_lag - second * second_lag) * (s.a / s.split).unsqueeze(3)
    by_b = (second - first) * (s.b / s.split).unsqueeze(3)
    by_delay = torch.nn.functional.pad(-torch.cat([rates.real, slope], 3), (0, rates.shape[3] + 1))
    return torch.cat([by_a.real, by_b.real, by_delay], 2)
