"""Packs candidates into the tensors that train them, and unpacks the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from kanident.estimation.inputs import FIRST_ROW_STEP, Moves
from kanident.schema.arrays import Floats
from kanident.structures.linear.candidates import Candidate, Path, Structure, slowest_first
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.projection import Projection

SLOWEST = 1e3  # record lengths


@dataclass(frozen=True)
class Objective:
    """The error at bin i is own[i] y[i] - previous[i] y[i - 1] - target[i], y being the model at `time`."""

    time: Floats
    counts: Floats  # of rows
    target: Floats
    own: Floats
    previous: Floats
    moves: tuple[Moves, ...]
    tolerance: float  # a gain in squared error that no longer matters
    floor: float  # the squared error that a right model would leave


@dataclass(frozen=True)
class Jacobian:
    """The model's derivatives at the bins by its free values, as (values, bins); the offset is the last."""

    raw: Floats
    # Each value is (path, "a" or "b" of a section or "delay" or "numerator" or "transient", index).
    labels: list[tuple[int, str, int]]
    sections: list[list[tuple[float, float]]]  # each path's (a, b)


def pair_up(lags: Sequence[complex]) -> list[tuple[float, float]]:
    """Sections (a, b). Real lags that are close share one, so that they can turn into a complex pair."""
    sections = [(2 * lag.real, abs(lag) ** 2) for lag in lags if lag.imag > 0]
    real = sorted(lag.real for lag in lags if not lag.imag)
    while len(real) > 1:
        k = min(range(len(real) - 1), key=lambda k: real[k + 1] / real[k])
        fast = real.pop(k)
        slow = real.pop(k)
        sections.append((fast + slow, fast * slow))
    return sections + [(lag, 0.0) for lag in real]


class _Form(NamedTuple):
    """All that decides which of a path's values are free. A batch has few forms, so each is laid out once."""

    structure: Structure
    transient: bool
    fixed_delay: bool
    fixed_gain: bool


class Packing:
    """Pads every candidate to the largest in the batch. Arrays are (candidates, paths, ...)."""

    def __init__(self, members: Sequence[tuple[Candidate, Objective, Constraints]]) -> None:
        self.members = members
        self.paths = len(members[0][0].paths)
        forms: dict[_Form, int] = {}
        places = []
        values = []
        for candidate, _, constraints in members:
            for j, path in enumerate(candidate.paths):
                delay = constraints.fixed_delay(j, path)
                gain = constraints.fixed_gain(j, path)
                form = _Form(path.structure, candidate.transient, delay is not None, gain is not None)
                places.append(forms.setdefault(form, len(forms)))
                a, b, c, *_ = *pair_up(path.lags), (0.0, 0.0), (0.0, 0.0), (0.0, 0.0)
                values.append((*a, *b, *c, (path.delay or 0.0) if delay is None else delay, gain or 0.0))
        self.copies = 1 + any(form.transient for form in forms)
        self.channels = self.paths * self.copies
        self.sections = max(1, *((form.structure.poles + 1) // 2 for form in forms))
        self.powers = max(1, *(s.poles + s.integrator + 1 if transient else s.zeros + 1 for s, transient, *_ in forms))
        shape = len(members), self.paths, -1
        table = np.array(values).reshape(shape)
        coefficients = table[..., : 2 * self.sections].reshape(*shape, 2).swapaxes(2, 3).reshape(shape)
        self.present = (coefficients > 0) * 1.0
        self.gains = table[..., -1]
        self.start = np.concatenate([np.log(np.where(coefficients > 0, coefficients, 1)), table[..., -2:-1]], 2)
        flags = np.array([self._flags(form) for form in forms])[places].reshape(shape)
        self.integrator = flags[..., :1]
        self.trained = np.concatenate([self.present, flags[..., 1:2]], 2)
        solved = flags[..., 2:].reshape(*shape, self.powers).swapaxes(1, 2).reshape(len(members), -1)
        self.solved = np.column_stack([solved, [constraints.shows_offset(c) for c, _, constraints in members]])

    def _flags(self, form: _Form) -> list[float]:
        """Whether it integrates, whether its delay is trained, and which powers of s are solved for."""
        poles, zeros, integrator, _ = form.structure
        forced = [form.fixed_gain <= power <= zeros for power in range(self.powers)]
        # A transient has every power but the one that would be a constant.
        free = [form.transient and integrator != power <= poles + integrator for power in range(self.powers)]
        return [float(flag) for flag in (integrator, not form.fixed_delay, *forced, *free * (self.copies - 1))]

    def tensors(self, device: str) -> tuple[Projection, torch.Tensor]:
        objectives = {id(objective): objective for _, objective, _ in self.members}
        places = {key: k for k, key in enumerate(objectives)}
        index = torch.tensor([places[id(objective)] for _, objective, _ in self.members], device=device)
        points, signals, limits = (torch.from_numpy(a).to(device)[index] for a in self._data(list(objectives.values())))
        time, target, own, previous = points.transpose(0, 1).contiguous().unsqueeze(2)
        previous = previous[..., 1:] if any(o.previous.any() for o in objectives.values()) else previous[..., :0]
        count = len(self.members)
        (lower, upper) = self._bounds()
        known = np.zeros((count, 1, self.solved.shape[1]))
        known[:, 0, : self.paths * self.powers : self.powers] = self.gains
        arrays = (
            *(np.tile(array, (1, self.copies, 1)) for array in (self.present, self.integrator)),
            self.solved[:, :, None],
            known,
            self.trained.reshape(count, -1, 1),
            lower,
            upper,
            np.clip(self.start.reshape(count, -1), lower, upper),
        )
        *structure, start = (torch.from_numpy(array).to(device) for array in arrays)
        inputs = signals.transpose(0, 1).contiguous()
        return Projection(time, target, own, previous, *inputs, *structure, *limits.T), start

    def _bounds(self) -> tuple[Floats, Floats]:
        """An oscillation above the Nyquist frequency would be an alias of a slower one, which bounds b from below."""
        interval = np.array([constraints.interval for _, _, constraints in self.members])
        lower = np.column_stack([np.log(1e-6 * interval), 2 * np.log(interval / np.pi), 0 * interval])
        upper = np.tile([math.log(SLOWEST), 2 * math.log(SLOWEST), 1], (len(interval), 1))
        upper[:, 2] = [constraints.longest_delay for _, _, constraints in self.members]
        kinds = ([0] * self.sections + [1] * self.sections + [2]) * self.paths
        return lower[:, kinds], upper[:, kinds]

    def _data(self, objectives: list[Objective]) -> tuple[Floats, Floats, Floats]:
        points = np.zeros((len(objectives), 4, max(len(o.time) for o in objectives)))
        most = max(len(moves.times) for o in objectives for moves in o.moves)
        signals = np.zeros((len(objectives), 4, self.channels, most + 1))
        signals[:, 0] = 3.0  # padding moves come after the record
        for k, o in enumerate(objectives):
            points[k, :, : len(o.time)] = o.time, o.target, o.own, o.previous
            for j, moves in enumerate((*o.moves, *[FIRST_ROW_STEP] * (self.channels - self.paths))):
                signals[k, 0, j, 0] = min(moves.times[0], 0) - 2
                signals[k, :2, j, 1 : len(moves.times) + 1] = moves.times, moves.sizes
        signals[:, 2] = signals[:, 1].cumsum(-1)
        signals[:, 3, :, 1:] = (signals[:, 2, :, :-1] * np.diff(signals[:, 0])).cumsum(-1)
        return points, signals, np.array([(o.tolerance, o.floor) for o in objectives])

    def unpack(self, parameters: Floats, extra: Floats, histories: Floats) -> list[Candidate]:
        count = len(extra)
        linear = 1 + self.channels * self.powers
        columns = (
            np.isfinite(extra).all(1),
            extra[:, [0, linear]],
            extra[:, 1:linear].reshape(count, self.channels, -1),
            np.ascontiguousarray(extra[:, linear + 1 :])
            .view(complex)
            .reshape(count, self.channels, -1)[:, : self.paths],
            parameters.reshape(count, self.paths, -1)[..., -1],
            np.isfinite(histories).sum(1),
        )
        fitted = []
        for k, row in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            finite, (cost, offset), numerators, lags, delays, length = row
            candidate = self.members[k][0]
            history = histories[k]
            paths = []
            for j, path in enumerate(candidate.paths if finite else ()):
                # The second of a pair is made the first's exact conjugate.
                found = [
                    z
                    for a, b in zip(lags[j], lags[j][self.sections :], strict=False)
                    for z in (a, a.conjugate() if a.imag else b.real)
                    if z
                ]
                transient = (
                    numerators[self.paths + j][: len(found) + path.integrator + 1] if candidate.transient else ()
                )
                delay = None if path.delay is None else delays[j]
                numerator = tuple(numerators[j][: path.zeros + 1])
                paths.append(
                    Path(slowest_first(found), path.zeros, path.integrator, delay, numerator, tuple(transient))
                )
            fitted.append(
                Candidate(tuple(paths), candidate.transient, offset, cost, history[:length])
                if finite
                else replace(candidate, cost=np.inf)
            )
        return fitted

    def sensitivity(self, k: int, parameters: Floats, raw: Floats) -> Jacobian:
        shapes = [*((name, i) for name in "ab" for i in range(self.sections)), ("delay", 0)]
        labels = [(j, *shape) for j in range(self.paths) for shape in shapes]
        for j in range(self.channels):
            labels += [(j % self.paths, "numerator" if j < self.paths else "transient", i) for i in range(self.powers)]
        labels.append((0, "offset", 0))
        free = np.flatnonzero(np.append(self.trained[k], self.solved[k]))
        objective = self.members[k][1]
        raw = raw[free, : len(objective.time)]
        values = (
            (np.exp(parameters.reshape(self.paths, -1)[:, :-1]) * self.present[k]).reshape(self.paths, 2, -1).tolist()
        )
        sections = [[(a, b) for a, b in zip(*path, strict=True) if a] for path in values]
        return Jacobian(raw, [labels[i] for i in free], sections)
