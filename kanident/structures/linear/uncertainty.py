"""Standard errors and 95 % intervals, from the final fit's derivatives and the noise that it leaves."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.linalg.lapack import dtbtrs
from scipy.special import stdtrit

from kanident.estimation.noise import FEWEST_BLOCKS
from kanident.schema.arrays import Floats
from kanident.schema.result import Estimate
from kanident.structures.linear.final import Final

Gradient = Mapping[tuple[str, int], float]  # by a path's fitted values
UNBOUNDED = 20.0  # an interval wider than exp(±this) says nothing
ABSORBED = 2.0  # the fit has taken up about half of a slow disturbance, which the residuals then lack


class Uncertainty:
    def __init__(self, final: Final) -> None:
        noise = final.evidence.noise
        self.sensitivity = final.sensitivity
        self.inputs = final.evidence.inputs
        rows = int(final.evidence.used.sum())
        freedom = {
            "white": rows - len(self.sensitivity.labels),
            "correlated": rows * (1 - noise.correlation),
            "structured": FEWEST_BLOCKS,
        }
        self.quantile = float(stdtrit(max(freedom[noise.kind], 3), 0.975))
        weighed = self.sensitivity.raw * np.sqrt(final.bin_rows)
        sizes = np.linalg.norm(weighed, axis=1, keepdims=True) + 1e-100
        strengths, directions = np.linalg.eigh((weighed / sizes) @ (weighed / sizes).T)
        root = directions / sizes / np.sqrt(np.maximum(strengths, 1e-15))
        # The sandwich formula. It claims nothing for whitening, which helps less at a delay's corner than it seems to.
        disturbance = noise.variance * np.eye(len(root)) * (noise.kind != "correlated")
        if noise.kind == "correlated":
            power = noise.variance / (1 - noise.correlation**2)
            memory = -1 / math.log(max(noise.correlation, 0.1))
            disturbance += power * _slow_part(root.T @ weighed, final.bin_rows, memory)
        elif noise.kind == "structured":
            memory = float(np.clip(noise.long_run / (2 * noise.slow_variance + 1e-300), 1, max(rows / 4, 1)))
            disturbance += ABSORBED * noise.slow_variance * _slow_part(root.T @ weighed, final.bin_rows, memory)
        strengths, directions = np.linalg.eigh(disturbance)
        self.root = root @ directions * np.sqrt(np.maximum(strengths, 0))  # covariance = root rootᵀ

    def band(self) -> Floats:
        """Half the 95 % band of the simulated output, at the bins."""
        band: Floats = self.quantile * np.linalg.norm(self.root.T @ self.sensitivity.raw, axis=0)
        return band

    def error(self, path: int, gradient: Gradient) -> float:
        slopes = [gradient.get((name, k), 0.0) if j == path else 0.0 for j, name, k in self.sensitivity.labels]
        return float(np.linalg.norm(np.array(slopes) @ self.root))

    def estimate(self, value: float, error: float, rival: float = 0.0, least: float = -math.inf) -> Estimate:
        """`rival` is how far from the value another structure that fits about as well puts it."""
        half = math.hypot(self.quantile * error, rival)
        if not math.isfinite(half):
            return Estimate(value=value, std_error=None, ci95=None)
        return Estimate(value=value, std_error=half / self.quantile, ci95=(max(value - half, least), value + half))

    def positive(self, value: float, relative_error: float) -> Estimate:
        half = self.quantile * relative_error
        if not half < UNBOUNDED:
            return Estimate(value=value, std_error=None, ci95=None)
        return Estimate(
            value=value, std_error=value * relative_error, ci95=(value * math.exp(-half), value * math.exp(half))
        )


def _slow_part(directions: Floats, counts: Floats, memory: float) -> Floats:
    """D Σ Dᵀ for bins of a disturbance of unit variance whose correlation falls by e in `memory` rows."""
    widths = counts / memory
    rows = directions * -np.expm1(-widths) / widths * np.sqrt(counts)
    band = np.ones((2, len(counts)), order="F")
    band[1, :-1] = -np.exp(-widths[1:])
    between = rows[:, 1:] @ dtbtrs(band, rows.T, uplo="L", diag="U")[0][:-1]
    within = directions * 2 * counts * (widths + np.expm1(-widths)) / widths**2
    return np.asarray(between + between.T + within @ directions.T)
