"""The physical shapes that an edge may take, and the search for each one's settings."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from kanident.schema.arrays import Floats
from kanident.schema.equation import Factor, Setting, Shape, Term, Variable
from kanident.systems import equation_kernel as kernel

# Maps p in [0, 1] to a setting, given the lowest and highest value of the variable.
Sweep = Callable[[Floats, float, float], Floats]
ABSOLUTE_ZERO = -273.15  # °C
# A variable this many of its own ranges from 0 is measured from its middle, or its powers would cancel.
FAR_FROM_ZERO = 30.0
# This many ranges from its centre, any power is all but a straight line.
STRAIGHT = 10.0
# A shape's settings are scanned this many times, each time more closely around the best.
ZOOMS = 4
# The points of a scan along each setting, by the number of settings: fewer for two, as they multiply.
ZOOM_POINTS = {0: 1, 1: 17, 2: 9}


def _inside(p: Floats, low: float, high: float) -> Floats:
    return low + (high - low) * (0.02 + 0.96 * p)


def _anywhere(p: Floats, low: float, high: float) -> Floats:
    return (low + high) / 2 + (high - low) / 4 * np.sinh(8 * p - 4)


def _below(p: Floats, low: float, high: float) -> Floats:
    return low - (high - low) * 10 ** (4 * p - 3)


def _above(p: Floats, low: float, high: float) -> Floats:
    return low + high - _below(p, low, high)


def _width(p: Floats, low: float, high: float) -> Floats:
    return (high - low) * 10 ** (2 * p - 2)


def _wavelength(p: Floats, low: float, high: float) -> Floats:
    """A sine turns at most twice over the range. Faster ones would fit anything."""
    return (high - low) / (1 + 6 * p)


def _growth(p: Floats, low: float, high: float) -> Floats:
    return (high - low) / (20 * p - 10.1)


def _exponent(p: Floats, low: float, high: float) -> Floats:
    return 0.15 * 40**p


@dataclass(frozen=True)
class Family:
    """A shape whose settings are each fixed or fitted."""

    shape: Shape
    centre: float | Sweep = 0.0
    scale: float | Sweep = 1.0
    exponent: float | Sweep = 1.0

    @property
    def fitted(self) -> tuple[Setting, ...]:
        names: tuple[Setting, ...] = ("centre", "scale", "exponent")
        return tuple(name for name in names if callable(getattr(self, name)))

    def search(self, variable: Variable, x: Floats, misfit: Callable[[Floats], Floats]) -> tuple[Factor, float]:
        """The member with the least misfit of its values at the increasing points x, on ever finer grids."""
        low = float(x[0])
        high = float(x[-1])
        fitted = self.fitted
        fixed = {name: getattr(self, name) for name in _COLUMNS if name not in fitted} | self._anchor(low, high)
        factor = Factor(variable=variable, shape=self.shape, fitted=fitted, **fixed)
        offsets = _OFFSETS[len(fitted)]
        table = np.repeat(kernel.tabulate([Term(coefficient=1.0, factors=(factor,))]), len(offsets), 0)
        middle = np.full(len(fitted), 0.5)
        for zoom in range(ZOOMS if fitted else 1):
            places = np.clip(middle + offsets * (2.5 / ZOOM_POINTS[len(fitted)]) ** zoom, 0, 1)
            for name, p in zip(fitted, places.T, strict=True):
                table[:, _COLUMNS[name]] = getattr(self, name)(p, low, high)
            misfits = misfit(kernel.shape_values(table, x))
            best = int(np.argmin(misfits))
            middle = places[best]
        found: dict[str, float] = {name: float(table[best, _COLUMNS[name]]) for name in fitted}
        return factor.model_copy(update=found), float(misfits[best])

    def _anchor(self, low: float, high: float) -> dict[Setting, float]:
        """Settings that change only the coefficient, chosen to keep the numbers in range."""
        far = min(abs(low), abs(high)) > FAR_FROM_ZERO * (high - low)
        if self.shape == "exp" or (far and self.shape == "x"):
            return {"centre": (low + high) / 2}
        return {"scale": max(abs(low), abs(high))} if self.shape == "power" else {}


_COLUMNS: dict[Setting, int] = {"centre": kernel.CENTRE, "scale": kernel.SCALE, "exponent": kernel.EXPONENT}
_OFFSETS = {n: np.array([*product(np.linspace(-0.5, 0.5, points), repeat=n)]) for n, points in ZOOM_POINTS.items()}

LINE = Family("x")
LIBRARY = (
    LINE,
    Family("square"),
    Family("square", _anywhere),
    Family("cube"),
    Family("cube", _anywhere),
    Family("quartic"),
    Family("quartic", ABSOLUTE_ZERO),
    Family("quartic", _anywhere),
    Family("sqrt"),
    Family("sqrt", _below),
    Family("sqrt", _above, -1.0),
    Family("power", exponent=_exponent),
    Family("signed_square"),
    Family("signed_square", _inside),
    Family("signed_sqrt"),
    Family("abs"),
    Family("reciprocal", _below),
    Family("sin"),
    Family("sin", scale=_wavelength),
    Family("sin", _inside, _wavelength),
    Family("tanh", scale=_width),
    Family("tanh", _inside, _width),
    Family("exp", scale=_growth),
    Family("saturation", scale=_width),
    Family("saturation", _inside, _width),
    Family("dead_zone", scale=_width),
    Family("dead_zone", _inside, _width),
    Family("ramp", _inside),
    Family("ramp", _inside, -1.0),
    Family("sign"),
)


def families(x: Floats) -> list[Family]:
    """The library, less the fixed shapes that a plainer one stands for over the range of x."""
    low = x.min()
    high = x.max()

    def distinct(family: Family) -> bool:
        if family.fitted or family is LINE or callable(family.centre):
            return True
        if family.shape in ("abs", "sign", "signed_square", "signed_sqrt") and low > -0.01 * (high - low):
            return False
        return family.shape == "sin" or bool(abs(family.centre - (low + high) / 2) < STRAIGHT * (high - low))

    return list(filter(distinct, LIBRARY))
