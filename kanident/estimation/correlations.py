"""The residuals' correlation with themselves and with the inputs."""

import numpy as np
from scipy.special import ndtr

from kanident.estimation.inputs import Moves
from kanident.estimation.noise import EXACT, REJECT
from kanident.schema.arrays import Floats
from kanident.schema.result import ResidualTest
from kanident.schema.traces import Correlation

LAGS = 40
LEADS = 10
BLOCKS = 300  # a long record is averaged down, so that the lags reach across its response
BOUND = 2.576  # 99 %


def autocorrelation(residual: Floats, interval: float) -> Correlation:
    lags = range(1, min(LAGS, len(residual) // 3) + 1)
    energy = float(residual @ residual) or 1.0
    values = [float(residual[k:] @ residual[:-k]) / energy for k in lags]
    return Correlation(
        name="residuals", lag=[k * interval for k in lags], value=values, bound=BOUND / len(residual) ** 0.5
    )


def cross_correlation(name: str, residual: Floats, time: Floats, moves: Moves, span: float) -> Correlation:
    """With the input's changes. Unlike the input itself they are nearly white, so one bound holds for all lags."""
    size = len(residual) // BLOCKS + 1
    count = len(residual) // size
    means = residual[: count * size].reshape(count, size).mean(1)
    blocks = np.clip(np.searchsorted(time[: count * size : size], moves.times, side="right") - 1, 0, None)
    changes = np.bincount(blocks, moves.sizes, count)
    leads = min(LEADS, count // 3)
    lags = min(LAGS, count // 2)
    products = np.correlate(means, changes, "full")[count - 1 - leads : count + lags]
    scale = float(np.linalg.norm(means) * np.linalg.norm(changes)) or 1.0
    # Changes that follow one another, as on a ramp, and residuals that do, widen the bound (Bartlett).
    own = [np.correlate(x, x, "full")[count : count + lags] / (x @ x or 1.0) for x in (means, changes)]
    bound = BOUND * (max(1 + 2 * float(own[0] @ own[1]), 1) / count) ** 0.5
    seconds = np.arange(-leads, lags + 1) * span * (time[-1] - time[0]) / count
    return Correlation(name=name, lag=seconds.tolist(), value=(products / scale).tolist(), bound=bound)


def independence(correlations: list[Correlation], rms: float) -> ResidualTest | None:
    """The largest correlation, against what chance gives among so many."""
    if not correlations:
        return None
    scores = [abs(value) * BOUND / c.bound for c in correlations for value in c.value]
    p_value = 1.0 if rms < EXACT else min(1.0, 2 * len(scores) * float(ndtr(-max(scores))))
    return ResidualTest(p_value=p_value, passed=p_value > REJECT)
