"""A symbolic network, held as its modes: what the search proposes and the fit returns. In the fit's units."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kanident.estimation.bins import Layout
from kanident.estimation.inputs import FIRST_ROW_STEP, Moves
from kanident.estimation.scaling import ScaledExperiment
from kanident.schema.arrays import Floats
from kanident.systems.plant import Plant


class Structure(NamedTuple):
    poles: int
    zeros: int  # -1 where the path does not exist
    integrator: bool
    delayed: bool

    @property
    def size(self) -> int:
        return self.poles + self.zeros + 1 + self.delayed

    def __str__(self) -> str:
        if self.zeros < 0:
            return "no path"
        counted = [f"{n} {noun}{'s' * (n > 1)}" for n, noun in ((self.poles, "pole"), (self.zeros, "zero")) if n]
        return ", ".join(
            ["integrator"] * self.integrator
            + (counted or ["gain"] * (not self.integrator))
            + ["dead time"] * self.delayed
        )


@dataclass(frozen=True)
class Path:
    """From one input: numerator(s) / (s**integrator Π(1 + lag s)) exp(-delay s)."""

    lags: tuple[complex, ...]  # time constants, -1/pole, slowest first
    zeros: int = 0
    integrator: bool = False
    delay: float | None = None
    # These are linear in the output, so each fit solves for them. Lowest power first.
    numerator: tuple[float, ...] = ()
    transient: tuple[float, ...] = ()  # the numerator whose step response is the decay of the initial state

    @property
    def structure(self) -> Structure:
        return Structure(len(self.lags), self.zeros, self.integrator, self.delay is not None)

    @property
    def jumps(self) -> bool:
        """Whether the input feeds straight through."""
        return self.zeros == len(self.lags) + self.integrator

    @cached_property
    def denominator(self) -> tuple[float, ...]:
        product = [1 + 0j]
        for lag in self.lags:
            product = [lag * high + low for high, low in zip([*product, 0], [0, *product], strict=True)]
        return (*(c.real for c in product), *[0.0] * self.integrator)

    def plant(self, wait: float = 0.0) -> Plant:
        return Plant(self.numerator[::-1] or (0.0,), self.denominator, wait if self.delay is None else self.delay)


NO_HISTORY = np.zeros(0)
ABSENT = Path((), zeros=-1)


def slowest_first(lags: list[complex] | tuple[complex, ...]) -> tuple[complex, ...]:
    return tuple(sorted(map(complex, lags), key=lambda lag: (-abs(lag), -lag.imag)))


@dataclass(frozen=True)
class Candidate:
    paths: tuple[Path, ...]
    transient: bool = False  # whether the initial state is estimated
    offset: float = 0.0
    cost: float = np.inf  # the squared error on the bins
    history: Floats = field(default_factory=lambda: NO_HISTORY, compare=False, repr=False)

    @cached_property
    def structure(self) -> tuple[tuple[Structure, ...], bool]:
        return tuple(path.structure for path in self.paths), self.transient

    @cached_property
    def size(self) -> int:
        return sum(s.size + self.transient * (s.poles + s.integrator) for s in self.structure[0])

    def resolved(self, series: ScaledExperiment, layout: Layout) -> Layout:
        """The layout with the bins that this candidate's ringing and dead times need."""
        poles = [[-1 / lag for lag in path.lags] for path in self.paths]
        pairs = zip(self.paths, series.drives, strict=True)
        delays = [drive.wait if path.delay is None else path.delay for path, drive in pairs]
        return layout.resolving(series, poles, delays, not self.transient)

    def forced(self, series: ScaledExperiment, time: Floats, inputs: Sequence[Moves]) -> Floats:
        total = np.zeros(len(time))
        for path, drive, moves in zip(self.paths, series.drives, inputs, strict=True):
            total += path.plant(drive.wait).respond(time, moves.times, moves.sizes)
        return total

    def simulate(self, series: ScaledExperiment, time: Floats, inputs: Sequence[Moves] | None = None) -> Floats:
        total = self.forced(series, time, inputs or [drive.simple for drive in series.drives]) + self.offset
        for path in self.paths if self.transient else ():
            decay = Plant(path.transient[::-1] or (0.0,), path.denominator)
            total += decay.respond(time, FIRST_ROW_STEP.times, FIRST_ROW_STEP.sizes)
        return total
