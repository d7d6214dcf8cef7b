"""What the estimator needs of a kind of model."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from kanident.estimation.bins import Layout
from kanident.estimation.inputs import Moves
from kanident.estimation.levels import Absolute
from kanident.estimation.observations import Observations
from kanident.schema.arrays import Floats


class Prediction(NamedTuple):
    """The output at the bins is `known + coefficients @ columns`. The last column is the level's."""

    columns: Floats
    known: Floats | float
    jacobian: Callable[[Floats], Floats]  # of the output by the parameters, for given coefficients
    seen: Callable[[Floats], Floats] = np.asarray  # makes further columns of (terms, bins) that add to the output
    # An observer scales the errors up to pay for its determinant. By how much, and the derivatives of that.
    inflation: float = 1.0
    inflation_slopes: Callable[[], Floats] | None = None
    absolute: Absolute | None = None  # where `known` needs no level, and the columns are only the runs' levels


class Parameters(NamedTuple):
    """The values that the output does not depend on linearly."""

    start: Floats
    lower: Floats
    upper: Floats
    scale: Floats  # a large but not absurd change
    predict: Callable[[Floats], Prediction]


class Structure(Protocol):
    """A model of a given form, with values. It is immutable."""

    @property
    def form(self) -> Hashable:
        """Equal for models that differ only in their values."""

    @property
    def size(self) -> int:
        """The number of values that are fitted."""

    @property
    def plant_size(self) -> int:
        """Those of them that are the plant's, and not this record's own."""

    @property
    def price(self) -> float:
        """What its form adds to the criterion: -2 log of its odds before the record is seen."""

    @property
    def plain(self) -> bool:
        """Whether it has no part that could be imitating a disturbance."""

    @property
    def plausible(self) -> bool:
        """Whether its fitted values can be believed at all."""

    def parameters(self, observations: Observations) -> Parameters: ...

    def fitted(self, parameters: Floats, coefficients: Floats) -> Self: ...

    def simulate(self, time: Floats, inputs: Sequence[Moves]) -> Floats:
        """The output, or under feedback its prediction."""

    def retimed(self) -> list[Self]:
        """The same model with its response beginning at other times, where that is a value of its own."""

    def resolved(self, layout: Layout) -> Layout:
        """The layout with the bins that this model's response needs."""

    def unknowable(self) -> float:
        """The time until which the output answers moves from before the log began."""
