"""What linearising an equation gives."""

from kanident.schema.base import Notice, Schema
from kanident.schema.result import Root, TransferFunction


class Linearisation(Schema):
    """The linear model of an equation at one operating point."""

    input: float
    output: float
    transfer_function: TransferFunction
    poles: list[Root]
    gain: float
    """The static gain, or the slope per unit of input where the plant integrates."""
    stable: bool
    notices: list[Notice]
