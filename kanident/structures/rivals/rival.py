"""What a rival returns."""

from dataclasses import dataclass

from kanident.schema.arrays import Floats


@dataclass(frozen=True)
class Rival:
    structure: str
    parameter_count: int
    simulated: Floats  # at every row
