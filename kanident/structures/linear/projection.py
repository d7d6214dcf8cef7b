"""Trains symbolic networks by variable projection: the numerators and the offset are solved for at each step."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import torch
from torch import Tensor

from kanident.estimation.least_squares import Point
from kanident.structures.linear import partial_fractions

LONGEST_STEP = 1.2  # in log a and log b
# A candidate that is far from the noise floor stops when an iteration promises less than this share of the way.
SLOW_PROGRESS = 0.05
STILL_CONVERGING = 0.02  # a gain of this share of the error is taken whatever the tolerance, for records without noise


class Linearised(NamedTuple):
    linear: Tensor  # the response to each linear coefficient, unweighted: (batch, coefficients, points)
    sections: partial_fractions.Sections
    basis: Tensor
    residues: Tensor
    origin: Tensor


@dataclass(frozen=True)
class Projection:
    """A candidate's channels are its paths, then, where initial states are estimated, the same paths again,
    each driven by a step at the first row. Parameters are (batch, paths × (2 sections + 1))."""

    time: Tensor  # (batch, 1, points)
    target: Tensor  # (batch, 1, points)
    own: Tensor  # the error at point i is own[i] y[i] - previous[i] y[i - 1] - target[i]
    previous: Tensor  # has no points where no noise is correlated
    move_times: Tensor
    move_sizes: Tensor
    move_levels: Tensor
    move_integrals: Tensor
    present: Tensor  # (batch, channels, poles)
    integrator: Tensor  # (batch, channels, 1)
    solved: Tensor  # (batch, channels × powers + 1, 1): 1 for each linear coefficient to solve for
    known: Tensor  # (batch, 1, the same): the others' values
    trained: Tensor  # (batch, parameters, 1)
    lower: Tensor  # (batch, parameters)
    upper: Tensor
    tolerance: Tensor  # (batch,)
    floor: Tensor

    def evaluate(self, parameters: Tensor) -> Point:
        model = self.linearise(parameters)
        linear = self.weigh(model.linear)
        target = self.target.baddbmm(self.known, linear, alpha=-1)
        gram = linear @ linear.mT
        scale = (gram.diagonal(dim1=1, dim2=2).unsqueeze(2) + 1e-200).rsqrt() * self.solved
        outer = scale * scale.mT
        gram = gram * outer
        gram.diagonal(dim1=1, dim2=2).fill_(1 + 1e-14)
        inverse = torch.linalg.inv_ex(gram).inverse * outer
        solution = target @ linear.mT @ inverse
        residual = target.baddbmm(solution, linear, beta=-1)
        coefficients = solution + self.known
        jacobian = self.weigh(self.jacobian(model, coefficients))
        jacobian = jacobian.baddbmm(jacobian @ linear.mT @ inverse, linear, alpha=-1)  # Kaufman's simplification
        cost = residual.square().sum(2)
        extra = torch.cat([cost, coefficients[:, 0], torch.view_as_real(model.sections.lags).flatten(1)], 1)
        return Point(cost[:, 0], (jacobian @ residual.mT)[..., 0], jacobian @ jacobian.mT, extra)

    def linearise(self, parameters: Tensor) -> Linearised:
        channels, poles = self.present.shape[1:]
        by_path = parameters.unflatten(1, (-1, poles + 1))
        logarithms = by_path[..., :-1]
        delays = by_path[..., -1:]
        if channels > by_path.shape[1]:
            logarithms = logarithms.repeat(1, 2, 1)
            delays = torch.cat([delays, torch.zeros_like(delays)], 1)
        sections = partial_fractions.sections(logarithms, self.present)
        signals = partial_fractions.Signals(self.move_times, self.move_sizes, self.move_levels, self.move_integrals)
        basis = partial_fractions.basis(sections, signals, self.time - delays)
        residues, origin = partial_fractions.residues(
            sections, self.present, self.integrator, (self.solved.shape[1] - 1) // channels
        )
        weights = torch.cat([(residues * sections.weight.unsqueeze(2)).real, origin], 3)
        linear = torch.cat([(weights @ basis[:, :, : poles + 2]).flatten(1, 2), torch.ones_like(self.time)], 1)
        return Linearised(linear, sections, basis, residues, origin)

    def jacobian(self, model: Linearised, coefficients: Tensor) -> Tensor:
        """By the trained parameters, unweighted: (batch, parameters, points)."""
        numerators = coefficients[:, 0, :-1].unflatten(1, (self.present.shape[1], 1, -1))
        residue = (numerators.mT * model.residues).sum(2, keepdim=True)
        rows = partial_fractions.derivatives(model.sections, residue, numerators @ model.origin) @ model.basis
        if rows.shape[1] * rows.shape[2] > self.trained.shape[1]:
            rows, transients = rows.chunk(2, 1)
            rows[:, :, :-1] += transients[:, :, :-1]
        return rows.flatten(1, 2) * self.trained

    def weigh(self, rows: Tensor) -> Tensor:
        weighed = rows * self.own
        if self.previous.shape[2]:
            weighed[..., 1:].addcmul_(rows[..., :-1], self.previous, value=-1)
        return weighed

    def move(self, parameters: Tensor, step: Tensor) -> Tensor:
        return (parameters - step.clamp(-LONGEST_STEP, LONGEST_STEP)).clamp(self.lower, self.upper)

    def stiffness(self, curvature: Tensor) -> Tensor:
        # Marquardt's scaling, but a lag that hardly shows is held too, or it would be flung far.
        by_path = curvature.reshape(len(curvature), -1, self.present.shape[2] + 1).clone()
        by_path[..., :-1] += 1e-3 * by_path[..., :-1].amax(2, keepdim=True)
        return by_path.flatten(1).add(1e-100)

    def negligible(self, cost: Tensor) -> Tensor:
        return (SLOW_PROGRESS * (cost - self.floor)).maximum(self.tolerance.minimum(STILL_CONVERGING * cost))

    def select(self, members: Tensor) -> Self:
        return type(self)(*(getattr(self, field.name)[members] for field in fields(self)))
