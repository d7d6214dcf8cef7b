"""The symbolic stage's tensor work: trains a batch of candidates, whose edges are fixed functions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import torch

from kanident.estimation.bins import FEWEST_BINS, round_up
from kanident.estimation.least_squares import Solution, minimise
from kanident.structures.linear.candidates import Candidate
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.packing import Jacobian, Objective, Packing
from kanident.structures.linear.projection import Projection

# On a GPU, padding up to these sizes costs less than a further batch's kernel launches.
GPU_PADDED_BINS = 2048
GPU_PADDED_MOVES = 256


class Effort(NamedTuple):
    iterations: int
    damping: float  # at the start
    patience: int


# A search drops most of its candidates, and trains those that it keeps again. The winner starts near its optimum.
SEARCHING = Effort(8, 1e-2, 2)
FINISHING = Effort(14, 1e-6, 3)


@dataclass(frozen=True)
class SymbolicTraining:
    """A request to train candidates, each on its own objective."""

    members: Sequence[tuple[Candidate, Objective]]
    constraints: Constraints
    effort: Effort  # finishing also gives the first member's sensitivity

    @property
    def turn(self) -> int:
        return 1 + (self.effort == FINISHING)

    def shape(self, device: str) -> Hashable:
        objectives = [objective for _, objective in self.members]
        bins = max(len(o.time) for o in objectives)
        moves = max(len(m.times) for m in objectives[0].moves)
        if device == "cpu":
            transient = any(candidate.transient for candidate, _ in self.members)
            return len(objectives[0].moves), round_up(bins, FEWEST_BINS), round_up(moves, 1), transient
        return len(objectives[0].moves), round_up(bins, GPU_PADDED_BINS), round_up(moves, GPU_PADDED_MOVES)

    @classmethod
    def run(cls, batch: Sequence[Self], device: str) -> list[tuple[list[Candidate], Jacobian | None]]:
        packing = Packing([(c, objective, work.constraints) for work in batch for c, objective in work.members])
        firsts = list(accumulate((len(work.members) for work in batch), initial=0))
        with torch.inference_mode():
            problem, start = packing.tensors(device)
            solution = minimise(problem, start, *batch[0].effort)
            fitted = packing.unpack(*(a.cpu().numpy() for a in (solution.parameters, solution.extra, solution.history)))
            found = _sensitivities(packing, problem, solution, firsts[:-1]) if batch[0].effort == FINISHING else {}
        return [(fitted[a:b], found.get(a)) for a, b in pairwise(firsts)]


def _sensitivities(packing: Packing, problem: Projection, solution: Solution, wanted: list[int]) -> dict[int, Jacobian]:
    members = torch.tensor(wanted, device=solution.cost.device)
    part = problem.select(members)
    parameters = solution.parameters[members]
    model = part.linearise(parameters)
    raw = torch.cat([part.jacobian(model, solution.extra[members, None, 1 : 1 + part.known.shape[2]]), model.linear], 1)
    return {
        k: packing.sensitivity(k, *rows)
        for k, *rows in zip(wanted, parameters.cpu().numpy(), raw.cpu().numpy(), strict=True)
    }
