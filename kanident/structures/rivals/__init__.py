"""The paper's rivals, trained and scored on the same rows as the KAN."""

from kanident.structures.rivals.comparison import compare

__all__ = ["compare"]
