"""What a model leaves in its residuals: white noise, first-order correlated noise, or something with structure."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from kanident.schema.arrays import Floats

# A model this close, as a share of the output's range, is exact: the rest is single precision, or the
# cancellation in the partial fractions of a repeated pole.
EXACT = 3e-7
REJECT = 1e-3  # the p-value below which residuals are not white
FEWEST_BLOCKS = 8
MOST_CORRELATION = 0.995


@dataclass(frozen=True)
class Noise:
    kind: Literal["white", "correlated", "structured"]
    rms: float
    variance: float  # of what is left once `colour` is filtered out
    correlation: float  # the correlation from one row to the next, if that explains the residuals, else 0
    long_run: float  # the variance that white noise would need to disturb slow features as much
    whiteness: float  # p-value
    slow_variance: float = 0.0  # the part of rms² that lasts from one row to the next

    @property
    def unit(self) -> float:
        """The squared error of a fit that counts as 1 of χ². Correlated noise is whitened in the fit. Structured
        noise is not, so its slowest part counts."""
        return self.long_run if self.kind == "structured" else self.variance


def characterise(residual: Floats, parameters: int, quantum: float) -> Noise:
    count = len(residual)
    freedom = max(len(residual) - parameters, 1)
    energy = float(residual @ residual)
    rms = (energy / count) ** 0.5
    variance = max(energy / freedom, EXACT**2, quantum**2 / 12)
    p_value = 1.0 if rms < EXACT else whiteness(residual)
    if p_value > REJECT:
        return Noise("white", rms, variance, 0.0, variance, p_value)
    lasting = float(residual[1:] @ residual[:-1]) / count
    correlation = lasting / rms**2
    # Each fitted parameter takes a slow component out of the residuals, which makes them seem less correlated.
    correlation = min(correlation + (parameters + 1) * (1 + correlation) / count, MOST_CORRELATION)
    innovations = whiten(residual, correlation)
    if whiteness(innovations) > REJECT:
        variance = max(float(innovations @ innovations) / freedom, EXACT**2)
        return Noise(
            "correlated", rms, variance, correlation, variance / (1 - correlation) ** 2, p_value, max(lasting, 0)
        )
    slow = [power / max(blocks - parameters, blocks / 3) for power, blocks in _block_powers(residual)]
    return Noise("structured", rms, variance, 0.0, max([variance, *slow]), p_value, max(lasting, 0))


def whiten(residual: Floats, correlation: float) -> Floats:
    if not correlation:
        return residual
    return np.append(residual[0] * (1 - correlation**2) ** 0.5, residual[1:] - correlation * residual[:-1])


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
