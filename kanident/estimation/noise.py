"""Tests whether residuals are white noise."""

import numpy as np
from scipy.special import chdtrc

from kanident.schema.arrays import Floats

# A model this close, as a share of the output's range, is exact: the rest is single precision, or the
# cancellation in the partial fractions of a repeated pole.
EXACT = 3e-7
REJECT = 1e-3  # the p-value below which residuals are not white
FEWEST_BLOCKS = 8  # fewer block means than this say nothing


def whiteness(residual: Floats) -> float:
    """A p-value: Ljung and Box's test on the first lags, and a test of block means for what is slower."""
    count = len(residual)
    energy = float(residual @ residual)
    lags = range(1, min(10, max(count // 5, 1)) + 1)
    statistic = count * (count + 2) * sum((residual[k:] @ residual[:-k] / energy) ** 2 / (count - k) for k in lags)
    tails = [chdtrc(blocks, power * count / energy) for power, blocks in _block_powers(residual)]
    return min(1.0, 2 * float(chdtrc(len(lags), statistic)), 2 * len(tails) * float(min(tails)) if tails else 1.0)


def _block_powers(residual: Floats) -> list[tuple[float, int]]:
    """For blocks of 4, 16, ... rows: Σ (block sum)² / size, which is χ² for white noise, and the number of blocks."""
    powers = []
    sums = residual
    size = 1
    while len(sums) >= 2 * FEWEST_BLOCKS:
        factor = 4 if len(sums) >= 4 * FEWEST_BLOCKS else 2
        sums = sums[: len(sums) // factor * factor].reshape(-1, factor) @ np.ones(factor)
        size = size * factor
        powers.append((float(sums @ sums) / size, len(sums)))
    return powers
