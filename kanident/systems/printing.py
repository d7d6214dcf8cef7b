"""Polynomials and transfer functions as text that SymPy reads, as LaTeX, and rounded for a terminal."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from kanident.schema.result import TransferFunction

if TYPE_CHECKING:  # the client prints results without loading SciPy
    from kanident.systems.plant import Plant


def rounded(value: float) -> str:
    """Four figures, in LaTeX."""
    mantissa, _, exponent = f"{value:.4g}".partition("e")
    return f"{mantissa} \\cdot 10^{{{int(exponent)}}}" if exponent else mantissa


class Notation(NamedTuple):
    number: Callable[[float], str]
    times: str
    power: str  # of s, above the first


TEXT = Notation(repr, "*", "s**{}")
LATEX = Notation(rounded, " ", "s^{{{}}}")
BRIEF = Notation("{:.5g}".format, " ", "s^{}")


def signed_sum(terms: Iterable[str]) -> str:
    return " + ".join(terms).replace("+ -", "- ") or "0"


def polynomial(coefficients: Sequence[float], notation: Notation) -> str:
    """In s, with the highest power first."""

    def term(coefficient: float, power: int) -> str:
        number = notation.number(coefficient)
        if not power:
            return number
        variable = "s" if power == 1 else notation.power.format(power)
        return variable if number == "1" else number + notation.times + variable

    return signed_sum(term(c, len(coefficients) - 1 - k) for k, c in enumerate(coefficients) if c)


def transfer_function(plant: Plant) -> TransferFunction:
    above, below = (polynomial(p, TEXT) for p in (plant.numerator, plant.denominator))
    text = f"({above})/({below})" if len(plant.numerator) > 1 else f"{above}/({below})"
    above, below = (polynomial(p, LATEX) for p in (plant.numerator, plant.denominator))
    latex = above if plant.denominator == (1.0,) else f"\\frac{{{above}}}{{{below}}}"
    if plant.delay:
        text = f"{text}*exp(-{plant.delay!r}*s)"
        latex = f"{latex} e^{{-{rounded(plant.delay)} s}}"
    return TransferFunction(
        numerator=list(plant.numerator), denominator=list(plant.denominator), delay=plant.delay, text=text, latex=latex
    )
